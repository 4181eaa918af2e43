"""A digest of all but the file itself that a result depends on."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from blake3 import blake3

import modelarchive
from modelarchive.batch.stamps import stamp
from modelarchive.environment.installed import distributions
from modelarchive.proof.reference.interpreter import Interpreter
from modelarchive.repos.folders import code_files


def digest_of_settings(verb: str, arguments: dict[str, Any], hook_files: Iterable[Path]) -> str:
    source = [Path(path).expanduser().resolve() for path in arguments["source"] or ()]
    # Storage options are for URLs, and may hold secrets.
    options = arguments | {"source": source, "examples": None, "storage_options": None}
    settings = [
        verb,
        sorted(options.items()),
        _saved(arguments.get("examples")),
        _old_stack(arguments),
        arguments.get("base") and stamp(arguments["base"]),
        # Those that were not read count too: a new or mended one may be chosen next time.
        [(file, stamp(file)) for path in source for file in code_files(path)],
        [(file.resolve(), file.read_bytes()) for file in hook_files],
        sorted((found.name, found.version) for found in distributions().values()),
        modelarchive.__version__,
        sys.version,
    ]
    return blake3(ascii(settings).encode()).hexdigest()


def _old_stack(arguments: dict[str, Any]) -> object:
    """Asking also stops a run whose reference does not work, before each file fails in turn."""
    if arguments.get("reference") is None:
        return None
    old = Interpreter(arguments["reference"], arguments["reference_timeout"])
    return sorted((old.platform | old.libraries()).items())


def _saved(examples: list[modelarchive.Example] | None) -> str | None:
    """Equal values give equal archives, which is not so of pickles of tensors."""
    if not examples:
        return None
    archive = io.BytesIO()
    modelarchive.save([vars(example) for example in examples], archive, compression=None)
    return blake3(archive.getbuffer()).hexdigest()
