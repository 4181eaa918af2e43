"""A user's own model, which makes and extends transforms with the defaults of its time."""

from torch import nn
from torchvision import transforms

SHRINK = transforms.Resize(20)


class Thumbnail(transforms.Resize):
    def __init__(self):
        super().__init__((7, 9))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.thumbnail = Thumbnail()

    def forward(self, x):
        return SHRINK(x), transforms.Resize((11, 8), 3)(x), self.thumbnail(x), Thumbnail()(x)
