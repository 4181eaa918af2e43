"""Migrating a state dict with `build=`."""

import io
import warnings

import numpy as np
import torch

import modelarchive
from support.repos import write_files


def built(folder, checkpoint, call, files, **options):
    """The report of migrating `checkpoint`, which is an object or a file's bytes."""
    source, old = write_files(folder / "repo", files), folder / "weights.pth"
    if isinstance(checkpoint, bytes):
        old.write_bytes(checkpoint)
    else:
        torch.save(checkpoint, old)
    return modelarchive.migrate(old, source=source, build=call, **{"trust": True, **options})


def model_of(report):
    """Loaded without repeating the warnings, which the report has."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", modelarchive.ArchiveWarning)
        return modelarchive.load(report.path, trust=True)


def undated(state):
    """The bytes of a file that shows nothing of the torch that wrote it."""
    file = io.BytesIO()
    np.savez(file, **{key: value.numpy() for key, value in state.items()})
    return file.getvalue()
