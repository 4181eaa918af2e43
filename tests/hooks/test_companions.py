"""A file's torch dates its torchvision."""

import pytest

from modelarchive.hooks.run.companions import companion_of
from modelarchive.releases import Release


@pytest.mark.parametrize(
    ("torch", "likeliest", "earliest", "before"),
    [
        (Release("0.4.1", "given"), "0.2", "0.2", "0.3"),
        (Release("1.1.0", "given"), "0.3", "0.3", "0.4"),
        (Release("1.3.1", "given"), "0.4", "0.4", "0.5"),
        (Release("1.13.1+cpu"), "0.14", "0.14", "0.15"),
        (Release("2.0.0"), "0.15", "0.15", "0.16"),
        (Release("1.7", "inferred", "1.6", "1.8"), "0.8", "0.7", "0.9"),
        (Release("1.7", "inferred", "1.6", "1.8.1"), "0.8", "0.7", "0.10"),
        (Release("1.0", "inferred", None, "1.2"), "0.2", None, "0.4"),
        (Release("2.1", "inferred", "2.1", None), "0.16", "0.16", None),
    ],
)
def test_each_torch_has_its_torchvision(torch, likeliest, earliest, before):
    found = companion_of(torch)
    assert (found.version, found.earliest, found.before) == (likeliest, earliest, before)
    assert found.basis == "inferred"
