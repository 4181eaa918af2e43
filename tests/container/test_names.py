import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelarchive.container.names import MemberNames, folded
from modelarchive.util.paths import stays_inside


@pytest.mark.parametrize(
    ("wanted", "given_names"),
    [
        (["encoder.0.weight", "权重", "a b"], ["encoder.0.weight", "权重", "a b"]),
        (["w", "W", "w_2"], ["w", "W_2", "w_2_2"]),
        (["é", "e\u0301"], ["é", "e\u0301_2"]),
        (["a/b", "a\\b", "c:d?"], ["a_b", "a_b_2", "c_d_"]),
        (["..", "", "x."], ["._", "_", "x_"]),
        (["aux.weight", "CON", "auxiliary"], ["_aux.weight", "_CON", "auxiliary"]),
        (["\x1b[2J\n", "\udc80\u202e"], ["_[2J_", "__"]),
        (["a" * 300 + ".bias"], ["a" * 195 + ".bias"]),
    ],
)
def test_tensor_names(wanted, given_names):
    names = MemberNames()
    assert [names.claim(("t",), name) for name in wanted] == [f"t/{n}" for n in given_names]


def test_paths_that_differ_only_in_case_stay_apart():
    names = MemberNames()
    paths = ["s/Net.py", "s/net.py", "s/Data", "s/data/x", "s/data/y", "Manifest.json"]
    assert list(map(names.claim_path, paths)) == [
        *("s/Net.py", "s/net_2.py", "s/Data", "s/data_2/x", "s/data_2/y", "Manifest.json_2")
    ]


@pytest.mark.parametrize("path", ["", "/a", "../a", "a/../../b", "a//b", "C:x", "a\\..\\b", "a\0"])
def test_paths_that_escape(path):
    assert not stays_inside(path)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("aA./\\_2 :é", max_size=6) | st.text(), max_size=12))
def test_no_name_escapes_or_collides(paths):
    names = MemberNames()
    claimed = [folded(names.claim_path(path)) for path in paths]
    assert all(map(stays_inside, claimed))
    assert len(set(claimed)) == len(claimed)
    assert not any(one.startswith(other + "/") for one in claimed for other in claimed)
