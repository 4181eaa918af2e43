"""What hooks can ask about the source, and what happens where it cannot be known."""

import ast

import pytest

from modelarchive import MigrationError, import_hook, register_functional_loader
from modelarchive.hooks import Kind
from modelarchive.testing import migrate_source


@pytest.mark.parametrize("test", [bool, lambda x: x == 1, lambda x: x < 1])
def test_a_hook_that_needs_a_value_leaves_the_call_with_a_warning(test):
    @register_functional_loader("math.floor")
    def _(call):
        call.target = "math.ceil" if test(call.args[0]) else "math.trunc"

    source = "import math\ndef f(x): return math.floor(x)\n"
    migrated = migrate_source(source)
    [warning] = migrated.report.warnings
    assert (migrated.source, "the value of `x`" in warning) == (source, True)


def test_an_expression_knows_its_name_kind_and_uses():
    seen = []

    @register_functional_loader("math.floor")
    def _(call):
        [size] = call.args
        seen.append((call.resolve(call.node.func), size.kind, call.expression(call.node).uses()))

    migrate_source("from math import floor as f\ndef g(x):\n    n = f(len(x))\n    x.view(n)\n")
    assert seen == [("math.floor", Kind.INT, {"view:1"})]


def test_an_import_hook_finds_a_name_through_another_module():
    @import_hook(per="module")
    def _(meta):
        source = meta.parse()
        for call in source.nodes(ast.Call):
            if source.resolve(call.func) == "math.floor":
                source.wrap(call, "float(", ")")
        source.commit()

    modules = {
        "a": "from b import *\nx = low(1), min(1, 2)\n",
        "b": "from math import floor as low",
    }
    assert migrate_source(modules).source == "from b import *\nx = float(low(1)), min(1, 2)\n"


def test_an_import_hook_that_breaks_the_syntax_is_named():
    @import_hook(per="module", id="breaker")
    def _(meta):
        meta.module_src += "def ("

    with pytest.raises(MigrationError, match=r"not valid Python.*breaker"):
        migrate_source("x = 1\n")
