"""A program whose first save and load get a signal at each import: `first_calls.py VERB FILE`."""

import io
import os
import signal
import sys
import traceback

import torch

import modelarchive

model = torch.nn.Linear(200, 200)
signals = []


def save():
    modelarchive.save(model, io.BytesIO(), examples=[torch.ones(200)], check=False)


def load():
    assert modelarchive.load(sys.argv[2], check=True).weight.shape == (200, 200)


def checkpoint(*_):
    """In a child, so that the program's own imports are still to come."""
    if not (child := os.fork()):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        try:
            save()
            load()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    signals.append(os.waitpid(child, 0)[1])


class Interrupter:
    @staticmethod
    def find_spec(name, path=None, target=None):
        # A module that imports another is half made.
        if name.startswith("modelarchive") and is_inside_a_module():
            signal.raise_signal(signal.SIGUSR1)


def is_inside_a_module():
    return sum(frame.f_code.co_name == "<module>" for frame, _ in traceback.walk_stack(None)) > 1


signal.signal(signal.SIGUSR1, checkpoint)
sys.meta_path.insert(0, Interrupter)
{"save": save, "load": load}[sys.argv[1]]()
assert set(signals) == {0}, signals
