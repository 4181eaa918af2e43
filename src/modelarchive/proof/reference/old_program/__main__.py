"""Does the task in the folder that it is given, and leaves the answer there."""

import gc
import json
import os
import signal
import sys
import threading

#: The folder of these files, which led `sys.path`.
_HOME = sys.path[0]


def _end_with_parent():
    # type: () -> None
    """The parent holds our standard input open for as long as it lives."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait():
        # type: () -> None
        os.read(lifeline, 1)
        os._exit(1)

    watcher = threading.Thread(target=wait)
    watcher.daemon = True
    watcher.start()


def _describe(folder):
    # type: (str) -> None
    import torch

    releases = {"python": ".".join(map(str, sys.version_info[:3])), "torch": torch.__version__}
    try:
        import numpy

        releases["numpy"] = numpy.__version__
    except ImportError:
        pass
    with open(os.path.join(folder, "answer"), "w") as file:
        json.dump({"releases": releases, "path": [entry for entry in sys.path if entry]}, file)


def _main():
    # type: () -> None
    verb, folder = sys.argv[1:]
    # The model's code may read the command line, and import a module named as one of ours.
    del sys.argv[1:]
    sys.path.remove(_HOME)
    _end_with_parent()
    # An interrupt shows where it hangs, and a background job would inherit a way to ignore that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Collecting during this import is slow, and frees next to nothing.
    gc.disable()
    __import__("torch")
    gc.enable()
    if verb == "describe":
        _describe(folder)
    else:
        import types

        package = sys.modules["_old_program"] = types.ModuleType("_old_program")
        package.__path__ = [_HOME]
        __import__("_old_program.running", fromlist=["run"]).run(folder)
    sys.stdout.flush()
    sys.stderr.flush()
    # A thread that the model's code started must not keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    # Python 2 empties a module that leaves `sys.modules`, as this one does for the user's script.
    sys.modules["_old_main"] = sys.modules[__name__]
    _main()
