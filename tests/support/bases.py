"""A model's weights, and what training makes of them."""

import torch


def pretrained(rows=64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return {name: torch.randn(rows, 64, generator=generator) for name in ("embed", "body", "head")}


def tuned(weights, *names, seed=1):
    generator = torch.Generator().manual_seed(seed)
    return weights | {
        name: weights[name] + torch.randn(weights[name].shape, generator=generator) / 9999
        for name in names
    }


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
