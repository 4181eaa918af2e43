"""Carrying a library must not take a search of all its code for each of its variables."""

from modelarchive.syntax.slicing.slicer import Slicer
from support.capture import net, save_from_repo
from support.libraries import library


def test_more_variables_take_no_more_searches(tmp_path, monkeypatch):
    searches, running = [], Slicer.running
    monkeypatch.setattr(Slicer, "running", lambda *args: searches.append(1) or running(*args))
    counts = []
    for size in (2, 30):
        names = [f"TABLE{n}" for n in range(size)]
        source = "".join(f"{name} = dict(gain=float(1))\n" for name in names)
        source += f"def scale(x):\n    return x * sum(t['gain'] for t in ({', '.join(names)}))"
        with library(tmp_path / str(size), {"acme/__init__.py": source}) as imported:
            imported().TABLE1["gain"] = 5.0
            files = {"net.py": net("return acme.scale(x)", "import acme")}
            searches.clear()
            saved = save_from_repo(tmp_path / str(size), files)
            counts.append(len(searches))
        saved.assert_comes_back()
    assert 0 < counts[1] <= counts[0]
