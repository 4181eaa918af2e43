"""Files of torch 2.14 with a dtype that earlier releases lack."""

import runpy
from pathlib import Path

import pytest
import torch

import modelarchive

TESTS = Path(__file__).parents[1]
FILES = [TESTS / "data" / "formats" / "bcomplex32" / f"saved.{kind}" for kind in ("pt", "marz")]
PARTS = torch.arange(12.0).bfloat16().view(2, 6)
HAS_IT = hasattr(torch, "bcomplex32")

pytestmark = pytest.mark.filterwarnings("ignore:It was written with torch 2.14")


@pytest.mark.skipif(not HAS_IT, reason="needs torch 2.14")
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.suffix)
def test_a_torch_that_has_it_loads_the_same_bits(file):
    loaded = modelarchive.load(file)
    assert loaded["pairs"].dtype == torch.bcomplex32
    assert loaded["pairs"].view(torch.bfloat16).equal(PARTS)
    assert loaded["turned"].t().is_set_to(loaded["pairs"])


@pytest.mark.skipif(HAS_IT, reason="needs a torch before 2.14")
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.suffix)
def test_a_torch_that_lacks_it_says_so(file):
    with pytest.raises(modelarchive.MigrationError, match=r"(?s)bcomplex32 tensors.*newer torch"):
        modelarchive.load(file)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.suffix)
def test_any_torch_migrates_it(file, tmp_path):
    modelarchive.migrate(file, new := tmp_path / "new.marz")
    archive = runpy.run_path(str(TESTS.parent / "spec" / "reader.py"))["Reader"](new)
    assert archive.manifest["required_features"] == ["bcomplex32"]
    assert archive.storage("tensors/pairs") == PARTS.view(torch.int16).numpy().tobytes()
