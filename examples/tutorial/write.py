"""Writes the tutorial's checkpoint. Run it with torch 1.1, from the top of the repository.

It is the corpus's file, saved again without the text of torch's own classes, which that release
quotes in each file. So the wheel ships no code but ours.
"""

import inspect
import sys

import torch

CASE = "tests/data/corpus/torch1.1-grid-sample"


def our_file(cls, find=inspect.getsourcefile):
    if cls.__module__.startswith("torch."):
        raise OSError("left out")
    return find(cls)


sys.path.insert(0, CASE + "/src")
model = torch.load(CASE + "/model.pt")
inspect.getsourcefile = our_file
torch.save(model, "examples/tutorial/model.pt")
