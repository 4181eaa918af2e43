"""A user's own models, which reach inside torchvision's."""

from torch import nn


class DenseTap(nn.Module):
    def __init__(self, densenet):
        super().__init__()
        self.stem, self.block = densenet.features.conv0, densenet.features.denseblock1

    def forward(self, x):
        x = self.stem(x)
        return self.block(x).mean((2, 3))[:, :4] + self.block.denselayer1(x).mean((2, 3))[:, :4]


class Walk(nn.Module):
    def __init__(self, inception):
        super().__init__()
        self.net = inception
        for name in [name for name in inception._modules if name.startswith(("Mixed", "fc"))]:
            setattr(inception, name, nn.Sequential())

    def forward(self, x):
        for layer in self.net.children():
            x = layer(x)
        return x
