"""No release before 1.0 can be installed, so these values follow from those releases' source."""

import pytest

from support.semantics import failures

ALIGNED = "float32[4] 0,0.33333,0.66667,1"


@pytest.mark.parametrize(
    ("release", "recorded"),
    [
        (
            "0.3.1",
            {
                "F.upsample(x[0, :, :1, :2], scale_factor=2, mode='linear')[0, 0]": ALIGNED,
                "k = 'linear'; F.upsample(x[0, :, :1, :2], 4, None, k)[0, 0]": ALIGNED,
                "F.pairwise_distance(m, m * 0)": "float32[2,1] 3.7417,7.2284",
            },
        ),
        ("0.4.0", {"torch.arange(3) / 2": "float32[3] 0,0.5,1"}),
        (
            "0.4.1",
            {
                "torch.arange(3) / 2": "int64[3] 0,0,1",
                "torch.randint(1, (2,))": "float32[2] 0,0",
                "F.dropout(f, 1)": "float32[4] -2.5,-0.5,0.5,3.5",
                "k = F.dropout2d; k(x, 1).sum()": "float32[] 120",
            },
        ),
        ("1.0.0", {"F.dropout(f, 1)": "float32[4] 0,0,0,0"}),
    ],
)
def test_changes_before_1_0(release, recorded):
    assert failures(recorded, release) == []
