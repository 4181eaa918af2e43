"""One-line calls, and what the running torch gives for them."""

from __future__ import annotations

import json
import os
import re
import runpy
import signal
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from . import surface

DATA = Path(__file__).parents[2] / "tests" / "data"
TABLES = ["census/semantics.tsv"]
TABLES += [f"semantics/{name}.tsv" for name in ("recorded", "arguments", "later")]
RAISES, CRASHES = "n/a", "a crash"
#: A probe that takes longer counts as a crash.
_CPU_SECONDS = 10
#: Every function of tensors is tried with each of these. `semantics/probe.py` has the variables.
ARGUMENTS = [
    *("f", "i", "u", "n", "m", "x", "t", "b.bool()", "f.half()", "f[0]", "f[:0]", "f * inf"),
    *("prob(3)", "m @ m.t()", "real(2, 3, 3)", "m, 0", "m, -1", "i, 0", "t, 0", "n, 0", "t, 2"),
    *("x, 2", "x, 2, 1", "m, 1, True", "m, 0, 1", "f, 0.5", "i, 2.5", "i, -2", "u, 300"),
    *("f, real(4)", "i, j", "f, j", "i, f", "n, real(3)", "f, f * 0", "f, b.bool()", "m, m.t()"),
    *("m @ m.t(), real(2, 2)", "prob(2, 3), bits(2, 3)", "m, labels(2)", "x, real(2, 1, 3, 3)"),
    *("f, real(4), prob(4)", "f, b.bool(), 2", "f, -1, 1", "m, 1, labels(2, 2)"),
    "real(2, 3, 4), other(2, 3, 4), prob(2, 3, 4)",
]
#: NumPy cannot hold what these give, so the result is compared as torch prints it.
PRINTED = ["f.bfloat16()", "f * 1j", "f.bfloat16(), 0.3", "f.bfloat16(), 1j", "f.half(), 1j"]
#: The gradient is taken for `a`. These meet ties, bounds and zeros, where it is a convention.
DIFFERENTIATED = ["a", "a * 0", "a, 0", "a, 0.5", "a, f", "f, a", "a, i", "a, -0.5, 0.5"]
_CALLERS = {
    "torch.nn.functional": "F",
    **{name: name for name in ("torch", "torch.fft", "torch.linalg", "torch.special")},
}
#: These give addresses or memory that nothing has written, or iterate for seconds.
_ARBITRARY = re.compile(r"empty|resize|^new$|_ptr$|storage|^set_$|^as_strided|lobpcg|fbgemm_pack")
_run = runpy.run_path(str(DATA / "semantics" / "probe.py"))["run"]


def recorded() -> Iterator[str]:
    """The probes of the pack's tests: the places where torch has changed before."""
    for table in TABLES:
        for line in (DATA / table).read_text("utf-8").splitlines()[1:]:
            yield line.partition("\t")[0]


def swept() -> Iterator[str]:
    """Plain calls of every function of tensors. Most do not fit it, and raise."""
    of_tensors = {id(function) for function in torch.overrides.get_testing_overrides()}
    for dotted, value in surface.public_names():
        owner, _, name = dotted.rpartition(".")
        if _ARBITRARY.search(name) or not (id(value) in of_tensors or _is_operator(name)):
            continue
        yield from _calls(owner, name, ARGUMENTS)
        yield from (f"str({call})" for call in _calls(owner, name, PRINTED))
        if not name.endswith("_"):
            yield from (f"grad(lambda a: {c}, f)" for c in _calls(owner, name, DIFFERENTIATED))


def _calls(owner: str, name: str, arguments: list[str]) -> Iterator[str]:
    for each in arguments:
        first, _, rest = each.partition(", ")
        if owner in _CALLERS:
            yield f"{_CALLERS[owner]}.{name}({each})"
        elif owner == "torch.Tensor" and first.count("(") == first.count(")"):
            yield f"({first}).{name}({rest})"


def _is_operator(name: str) -> bool:
    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    return any(str(each.arguments[0].type) == "Tensor" for each in schemas if each.arguments)


def repeatable(probe: str) -> tuple[str, str]:
    """A probe, seeded if it draws, and its result. One that is not the same twice counts as n/a."""
    state = torch.get_rng_state()
    result = _run(probe)
    if result != RAISES and not state.equal(torch.get_rng_state()):
        *statements, expression = probe.split("; ")
        probe = "; ".join([*statements, f"seeded(lambda: {expression})"])
        result = _run(probe)
    is_stable = result == RAISES or (" at 0x" not in result and result == _run(probe))
    return probe, result if is_stable else RAISES


def as_given(probe: str) -> tuple[str, str]:
    return probe, _run(probe)


def results(probes: list[str], run: Callable[[str], tuple[str, str]]) -> dict[str, str]:
    """Each probe's result. They run in a child, since odd arguments can crash or hang torch."""
    found: list[tuple[str, str]] = []
    while len(found) < len(probes):
        with tempfile.TemporaryFile("w+") as lines:
            if (child := os.fork()) == 0:
                try:
                    signal.signal(signal.SIGPROF, signal.SIG_DFL)
                    for probe in probes[len(found) :]:
                        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
                        print(json.dumps(run(probe)), file=lines, flush=True)
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
            lines.seek(0)
            found += map(json.loads, lines)
        found += [(probe, CRASHES) for probe in probes[len(found) :][:1]]
    return dict(found)
