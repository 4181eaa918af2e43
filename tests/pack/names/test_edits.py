"""What the hooks for removed names edit, leave alone and warn of."""

import warnings

import numpy as np
import pytest
import torch

from modelarchive.testing import migrate_source

HEADER = "import numpy as np\nimport torch\nfrom torch.autograd import Variable\n\n\n"
OLD = ["torch==1.7.1", "numpy==1.19", "python==3.8"]


def migrated(body, saved_with=OLD):
    return migrate_source(f"{HEADER}def f(x, y=None):\n    {body}\n", saved_with=saved_with)


def run(module, *inputs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return module.load().f(*inputs)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.linspace(0, x)", "torch.linspace(0, x, steps=100)"),
        ("Variable(x, volatile=True)", "Variable(x)"),
        ("np.product(x) + np.float(1)", "np.prod(x) + float(1)"),
        ("np.hstack(map(abs, x))", "np.hstack(list(map(abs, x)))"),
    ],
)
def test_small_changes_stay_small(before, after):
    assert migrated(f"return {before}").source.endswith(f"    return {after}\n")


@pytest.mark.parametrize(
    "body",
    [
        "return x + y * 2 - x[0] ** 2",
        "return x * np.sqrt(2) + np.pi * np.arange(3)",
        "return int(np.prod(x.shape)) + float(np.sqrt(2))",
        "return torch.from_numpy(np.zeros(3, np.float32)) * 2",
        "return torch.linspace(0, 1, 5), torch.logspace(0, 1, steps=y)",
        "return torch.stft(x, 4, return_complex=True)",
        "return torch.fft.rfft(x), np.linalg.eig(x), np.linalg.lstsq(x, y)",
        "return np.array([1, 2], np.uint8), np.linspace(0, 1, 3), np.floor(2.5)",
        "return 'torch.symeig', x.data[0]",
    ],
)
def test_what_means_the_same_today_is_left_alone(body):
    result = migrated(body)
    assert (result.report.changes, result.report.warnings) == ([], [])


def test_a_static_function_keeps_its_base():
    method = "    @staticmethod\n    def forward(ctx): pass\n"
    text = f"{HEADER}class F(torch.autograd.Function):\n{method}"
    assert migrate_source(text, saved_with="torch==1.1.0").source == text


@pytest.mark.parametrize(
    ("call", "doubt"),
    [
        ("torch.symeig(x, True)", "opposite sign"),
        ("x.symeig(eigenvectors=y)", "opposite sign"),
        ("torch.eig(*x)", "opposite sign"),
        ("torch.irfft(x, 3)", "not Hermitian"),
        ("torch.symeig(x), torch.eig(x, False), torch.irfft(x, 2)", None),
    ],
)
def test_what_cannot_be_reproduced_is_a_warning(call, doubt):
    found = migrated(f"return {call}").report.warnings
    assert [doubt in warning for warning in found] == ([True] if doubt else [])


def test_ties_that_depended_on_the_cpu_are_a_warning():
    (warning,) = migrated("return np.argsort(x)", "numpy==1.26").report.warnings
    assert "AVX-512" in warning


def test_arrays_are_followed_across_modules():
    sources = {
        "levels": "import numpy as np\ndef brightest():\n    return np.uint8(200)\n",
        "model": "import levels\ndef f():\n    return levels.brightest() + 100\n",
    }
    assert migrate_source(sources, saved_with=OLD).load("model").f() == 300


@pytest.mark.parametrize("spelling", ["x.sum().data[0]", "x.sum().data.cpu().numpy()[0]"])
def test_the_first_item_of_a_loss_is_its_number(spelling):
    module = migrated(f"return {spelling}, x.data[0]", "torch==0.3.1")
    total, row = run(module, torch.ones(2, 3))
    assert (total, row.tolist()) == (6.0, [1.0, 1.0, 1.0])


def test_reductions_kept_their_dimension():
    body = "return x.sum(1), torch.mean(x, dim=0), x.max(1)[0], x.norm(2, 1), x.sum(), x.norm(2)"
    shapes = [part.shape for part in run(migrated(body, "torch==0.1.12"), torch.ones(2, 3))]
    assert shapes == [(2, 1), (1, 3), (2, 1), (2, 1), (), ()]


@pytest.mark.parametrize(
    "call",
    [
        "torch.symeig(x @ x.t())[0]",
        "torch.solve(x, x + 9 * torch.eye(4))[0]",
        "x.lstsq(x + 9 * torch.eye(4))[0]",
        "torch.irfft(torch.rfft(x, 2) * x[:, :3, None], 2, signal_sizes=(4, 4))",
        "torch.stft(x, 4)",
    ],
)
def test_adapters_compile_and_trace_to_the_same_values_or_raise(call):
    function = migrated(f"return {call}").load().f
    x = torch.from_numpy(np.random.default_rng(0).normal(size=(4, 4))).float()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = function(x)
        torch.testing.assert_close(torch.compile(function, backend="eager")(x), expected)
        try:
            traced = torch.fx.symbolic_trace(lambda x: function(x))
        except (torch.fx.proxy.TraceError, RuntimeError):
            return
        torch.testing.assert_close(traced(x), expected)
