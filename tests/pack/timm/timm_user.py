"""A user's own models around timm's."""

import timm
from timm.models.vision_transformer import VisionTransformer
from torch import nn


class Classifier(nn.Module):
    """The usual way to fine-tune."""

    def __init__(self):
        super().__init__()
        self.body = timm.create_model("vit_tiny_patch16_224", img_size=64, num_classes=0)
        self.body.blocks = self.body.blocks[:1]
        self.last = nn.Linear(self.body.num_features, 2)

    def forward(self, x):
        return self.last(self.body(x))


class Tokens(nn.Module):
    """It holds a Swin, and also its parts under other names."""

    def __init__(self, body):
        super().__init__()
        self.body, self.embed, self.stages = body, body.patch_embed, body.layers

    def forward(self, x):
        return self.stages(self.embed(x)).mean(1)


class Features(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x):
        return self.body.forward_features(x)


class Averaging(VisionTransformer):
    def forward_features(self, x):
        return self.blocks(self.patch_embed(x)).mean(1)


class TwoWays(nn.Module):
    """Its stem is made of the body's own layers."""

    def __init__(self, body):
        super().__init__()
        self.body, self.stem = body, nn.Sequential(body.conv_stem, body.bn1, body.act1)

    def forward(self, x):
        return self.body(x).sum() + self.stem(x)
