"""Keeps what the model's code writes, such as a log or a checkpoint, out of the user's folders.

It guards against code that does so as it is imported, and is no sandbox.
"""

from __future__ import absolute_import

import io
import os
import shutil
import sys

import torch

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

_builtins = sys.modules["builtins" if sys.version_info[0] > 2 else "__builtin__"]  # type: Any
_TEXTS = (str, type(b"".decode()))


class _Overlay(object):
    def __init__(self, spared, folder):
        # type: (list[str], str) -> None
        self._spared = [os.path.join(os.path.realpath(path), "") for path in spared]
        self._folder = os.path.join(os.path.realpath(folder), "")
        self._copies = {}  # type: dict[str, str]

    def _real(self, path):
        # type: (Any) -> str | None
        """None unless it is a path that is to be spared."""
        path = path.__fspath__() if hasattr(path, "__fspath__") else path
        if not isinstance(path, _TEXTS):
            return None
        real = os.path.realpath(path)  # type: str
        is_spared = any(os.path.join(real, "").startswith(each) for each in self._spared)
        return real if is_spared and not real.startswith(self._folder) else None

    def place(self, path, mode):
        # type: (Any, str) -> Any
        real = self._real(path)
        if real is not None and real not in self._copies and set(mode) & set("wax+"):
            copy = os.path.join(self._folder, "written-%d" % len(self._copies))
            if "w" not in mode and os.path.isfile(real):
                shutil.copyfile(real, copy)
            self._copies[real] = copy
        return self._copies.get(real or "", path)

    def opener(self, real_open):
        # type: (Any) -> Any
        def open(file, mode="r", *args, **kwargs):
            # type: (Any, str, Any, Any) -> Any
            return real_open(self.place(file, mode), mode, *args, **kwargs)

        return open

    def skipping(self, change):
        # type: (Any) -> Any
        def skip(*args, **kwargs):
            # type: (Any, Any) -> Any
            return None if any(map(self._real, args[:2])) else change(*args, **kwargs)

        return skip


def spare(paths, folder):
    # type: (list[str], str) -> None
    """From now on, a file under one of `paths` is written in `folder`, and none is removed."""
    overlay, save = _Overlay(paths, folder), torch.save
    _builtins.open = overlay.opener(_builtins.open)
    vars(io)["open"] = overlay.opener(io.open)
    vars(torch)["save"] = lambda obj, f, *a, **k: save(obj, overlay.place(f, "w"), *a, **k)
    for name in ("mkdir", "remove", "unlink", "rename", "replace", "rmdir"):
        if hasattr(os, name):
            setattr(os, name, overlay.skipping(getattr(os, name)))
    vars(shutil)["rmtree"] = overlay.skipping(shutil.rmtree)
