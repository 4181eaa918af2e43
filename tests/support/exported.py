"""Helpers for the tests of `torch.export`'s programs."""

import copy
import io
import zipfile

import torch

from support.traced import DATA


def _member(release, name):
    with zipfile.ZipFile(DATA / f"exported-{release}.zip") as bundle:
        return io.BytesIO(bundle.read(name))


def exported_file(release, case):
    return _member(release, f"{case}.pt")


def recorded_calls(release, case):
    """The arguments and keywords of each call of the eager model, and what it gave."""
    return torch.load(_member(release, f"{case}.calls"), weights_only=True)


def assert_gives(program, calls):
    for args, kwargs, outputs in copy.deepcopy(calls):
        with torch.no_grad():
            found = program(*args, **kwargs)
        assert isinstance(found, type(outputs))
        torch.testing.assert_close(found, outputs)
