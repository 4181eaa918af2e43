"""Writes the files beside it. Needs torch 2.14."""

from pathlib import Path

import torch

import modelarchive

pairs = torch.arange(12.0).bfloat16().view(2, 6).view(torch.bcomplex32)
saved = {"pairs": pairs, "turned": pairs.t()}
torch.save(saved, Path(__file__).with_name("saved.pt"))
modelarchive.save(saved, Path(__file__).with_name("saved.marz"))
