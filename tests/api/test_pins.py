"""What users say of the releases that wrote a file."""

import contextlib
import io
import random
import re

import pytest
import torch

import modelarchive
from modelarchive.releases import parse_stack


def versions(pins):
    return {name: release.version for name, release in parse_stack(pins).items()}


@pytest.mark.parametrize(
    "pin",
    [
        *("1.4.0", " 1.4.0\r\n", "torch==1.4.0", "torch == 1.4.0", "torch===1.4.0"),
        *("Torch 1.4.0", "PyTorch version: 1.4.0", "torch-1.4.0", "pytorch1.4.0", "torch: 1.4.0"),
        *("pytorch-cpu==1.4.0", "pytorch_gpu=1.4.0", "  - pytorch::pytorch=1.4.0"),
        *("torch==1.4.0.*", "torch[opt-einsum]==1.4.0", "torch==1.4.0  # the last that works"),
        "pytorch=1.4.0=py3.7_cuda10.1.243_cudnn7.6.3_0",
        "pytorch      1.4.0      py3.7_cuda10.1.243_cudnn7.6.3_0    pytorch",
        "torch        1.4.0      pypi_0    pypi",
    ],
)
def test_the_spellings_that_people_paste(pin):
    assert versions(pin) == {"torch": "1.4.0"}


@pytest.mark.parametrize(
    "pins",
    [
        "torch==1.4+cu92 python==3.6 numpy==1.18",
        "PyTorch 1.4+cu92, Python 3.6; NumPy 1.18",
        "pytorch 1.4+cu92 python3.6 numpy-base 1.18",
        ["1.4+cu92", "# Name Version\npython 3.6 h0371630_0\nnumpy 1.18 py36h4f9e942_0"],
    ],
)
def test_several_pins(pins):
    assert versions(pins) == {"torch": "1.4+cu92", "python": "3.6", "numpy": "1.18"}


def test_a_name_keeps_its_digits_and_its_own_suffixes():
    pins = "h5py==2.10, detectron2 0.6, tensorflow-gpu=1.15, pytorch-lightning-1.0, 3to2==1"
    assert set(versions(pins)) == {
        "h5py",
        "detectron2",
        "tensorflow-gpu",
        "pytorch-lightning",
        "3to2",
    }


@pytest.mark.parametrize(
    "pin",
    ["torch", "torch>=1.4", "torch<1.5", "torch~=1.4", "torch 1.4 1.5", "1,4", "torch==1.4 or so"],
)
def test_what_is_not_one_release_is_refused(pin):
    with pytest.raises(ValueError, match="does not name one release"):
        parse_stack(pin)


def test_a_number_is_refused_since_it_loses_its_zeros():
    with pytest.raises(TypeError, match="takes text"):
        parse_stack(1.10)


def test_any_text_gives_its_own_versions_or_is_refused():
    rng = random.Random(0)
    parts = ["torch", "py3", "1.4", "0", "v", *"=-_.: *[]#,+\n", "==", "::", "cpu"]
    for _ in range(5000):
        text = "".join(rng.choices(parts, k=rng.randint(1, 8)))
        with contextlib.suppress(ValueError):
            found = versions(text)
            assert all(version in text for version in found.values())
            assert found or not re.sub(r"#.*|[\s,]", "", text)


def doubts(**pins):
    file = io.BytesIO()
    torch.save(torch.nn.Linear(2, 2), file)
    return modelarchive.migrate(io.BytesIO(file.getvalue()), dry_run=True, **pins).warnings


@pytest.mark.parametrize("argument", ["saved_with", "source_for"])
def test_a_pin_that_names_no_library_is_a_warning(argument):
    [warning] = doubts(**{argument: "troch==1.4, numpy==1.26, pytest==7"})
    assert "troch==1.4. Did you mean 'torch'" in warning
    assert not doubts(**{argument: "numpy==1.26, pytest==7"})
