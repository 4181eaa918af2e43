"""A user's own model, made of torchvision's blocks under the names that they had until 0.8."""

from torch import nn
from torchvision.models.mobilenet import ConvBNReLU, InvertedResidual, _make_divisible
from torchvision.models.resnet import model_urls
from torchvision.models.utils import load_state_dict_from_url


class Depthwise(ConvBNReLU):
    def __init__(self, width):
        super().__init__(width, width, 3, 2, width)


class Net(nn.Module):
    def __init__(self, pretrained=False):
        super().__init__()
        width = _make_divisible(7, 8)
        self.stem = nn.Sequential(ConvBNReLU(in_planes=3, out_planes=width), Depthwise(width))
        self.block = InvertedResidual(width, width, 1, 2)
        if pretrained:
            self.load_state_dict(load_state_dict_from_url(model_urls["resnet18"]))

    def forward(self, x):
        return self.block(self.stem(x) * 9)
