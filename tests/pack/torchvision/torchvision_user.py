"""A user's own model, which calls torchvision with the defaults of its time."""

import torchvision.transforms.functional as functional
from torch import nn


class Net(nn.Module):
    def forward(self, x):
        return functional.resize(x, [12, 14]), functional.resize(x, 50, 3)
