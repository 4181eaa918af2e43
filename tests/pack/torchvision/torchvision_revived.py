"""Runs `torchvision_zoo.py` on old releases beside today's torch, which is all that CI has.

python torchvision_revived.py SITE FOLDER NAMES [SITE FOLDER NAMES ...]
"""

import collections.abc
import os
import sys
import traceback
from functools import partial
from pathlib import Path
from types import ModuleType

import PIL
import torch
import torchvision_zoo as zoo


def revive(site):
    """Supply what early releases import and is gone. Their compiled code is for another torch."""
    for compiled in Path(site, "torchvision").glob("*.so"):
        compiled.unlink()
    PIL.PILLOW_VERSION = PIL.__version__
    sys.modules["torch._six"] = torch._six = ModuleType("torch._six")
    torch._six.PY3 = True
    collections.Iterable = collections.abc.Iterable
    sys.modules["torchvision.ops._register_onnx_ops"] = exporter = ModuleType("exporter")
    exporter._register_custom_op = lambda: None
    if not Path(site, "torchvision", "io", "image.py").exists():
        # Until 0.8 they mostly met a torch whose files quote their classes.
        torch.save = partial(torch.save, _use_new_zipfile_serialization=False)
    sys.path.insert(0, site)


def main(*arguments):
    for site, folder, names in zip(*[iter(arguments)] * 3, strict=True):
        # A child imports its own release, and need not import torch again.
        if (child := os.fork()) == 0:
            try:
                revive(site)
                zoo.main(folder, *names.split())
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            sys.exit(f"{site} failed.")


if __name__ == "__main__":
    main(*sys.argv[1:])
