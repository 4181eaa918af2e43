"""Results that depended on how a tensor lies in memory. The values are those of each release."""

import pytest
import torch

from modelarchive.testing import migrate_source

TIES = """
def f(x):
    views = [(x, 1), (x.t(), 0), (x[:, ::2], 1), (x[:, :4], 1)]
    return [int(v.max(d)[1][0]) for v, d in views], [int(v.argmin(d)[0]) for v, d in views]
"""


@pytest.mark.parametrize(
    ("release", "of_max", "of_argmin"),
    [
        ("1.2.0", [6, 0, 0, 0], [6, 0, 0, 0]),
        ("1.3.1", [6, 0, 0, 0], [6, 6, 3, 3]),
        ("1.5.1", [6, 0, 0, 0], [6, 6, 3, 3]),
        ("1.6.0", [0, 0, 0, 0], [6, 6, 3, 3]),
        ("1.7.1", [0, 0, 0, 0], [0, 0, 0, 0]),
    ],
)
def test_the_first_tie_won_in_a_view_that_is_not_contiguous(release, of_max, of_argmin):
    f = migrate_source(TIES, saved_with=f"torch=={release}").load().f
    assert f(torch.ones(5, 7)) == (of_max, of_argmin)


def test_ties_warn_where_the_old_layout_is_unknown():
    text = "def f(x): return x.t().abs().max(0)[1]"
    with pytest.warns(UserWarning, match="equal values"):
        migrate_source(text, saved_with="torch==1.4.0").load().f(torch.ones(5, 7))


@pytest.mark.parametrize("shape", ["2, -1", "[2, -1]", "[2, x.size(0)]"])
def test_a_copy_of_a_transposed_tensor_can_be_viewed(shape):
    text = f"def f(x): return x.t().clone().view({shape})"
    f = migrate_source(text, saved_with="torch==1.4.0").load().f
    assert f(torch.arange(6).view(3, 2)).tolist() == [[0, 2, 4], [1, 3, 5]]


def test_the_frobenius_norm_of_a_whole_tensor():
    text = "import torch\ndef f(x): return torch.frobenius_norm(x)"
    assert migrate_source(text, saved_with="torch==1.7.1").load().f(torch.ones(2, 2)) == 2
