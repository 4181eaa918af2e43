"""Every class in `torch.nn`, as six old releases saved it. `make test-layers` runs this.

Each case is a whole pickled layer, `RELEASE/CASE.pt`, and a `.npz` of its inputs and of the outputs
that it gave in that release. A class that cannot be called is the attribute `held` of a `Linear`.
"""

import io
import tarfile

import numpy as np
import pytest

import modelarchive
from support.layers import DATA, assert_gives, numbered

pytestmark = pytest.mark.slow

#: These add up to the README's figure.
CASES = {"1.0.0": 276, "1.1.0": 295, "1.4.0": 313, "1.7.1": 323, "1.12.1": 363, "2.1.2": 374}


@pytest.fixture(scope="module")
def files():
    with tarfile.open(DATA / "all_stock.tar.xz") as bundle:
        return {member.name: bundle.extractfile(member).read() for member in bundle}


def check(release, old, recorded):
    modelarchive.migrate(io.BytesIO(old), new := io.BytesIO(), saved_with=f"torch=={release}")
    layer = modelarchive.load(io.BytesIO(new.getvalue()), map_location="cpu")
    arrays = np.load(io.BytesIO(recorded))
    expected = numbered(arrays, "out")
    outputs = assert_gives(layer, numbered(arrays, "in"), expected)
    for output, wanted in zip(outputs, expected, strict=True):
        if output.is_floating_point() or wanted.dtype.kind == "f":
            assert output.numpy().dtype == wanted.dtype
    assert repr(layer)
    assert layer.state_dict().keys() >= dict(layer.named_parameters()).keys()
    held = getattr(layer, "held", None)
    if type(held).__name__.endswith(("List", "Dict")):
        assert len(held) == len(list(held)) == 2


@pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore::FutureWarning:torch")
@pytest.mark.parametrize("release", CASES)
def test_every_layer_gives_its_old_outputs(files, release):
    cases = [name[:-3] for name in files if name.startswith(f"{release}/") and name.endswith(".pt")]
    assert len(cases) == CASES[release]
    failures = []
    for case in cases:
        try:
            check(release, files[f"{case}.pt"], files[f"{case}.npz"])
        except Exception as error:
            failures.append(f"{case}: {error!r}")
    assert not failures, "\n".join(failures)
