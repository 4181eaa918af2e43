"""What the edits to Python 2 source look like, and what they leave alone."""

import pytest

from modelarchive.testing import migrate_source

PYTHON_2 = "python==2.7"

EDITS = {
    "print 'a', 1  # note": "print('a', 1)  # note",
    "half = len(xs) / 2": "half = len(xs) // 2",
    "order = range(4)": "order = list(range(4))",
    "for i in xrange(3): pass": "for i in range(3): pass",
    "for k, v in d.iteritems(): pass": "for k, v in d.items(): pass",
    "if d.has_key('é'): first = d.keys()[0]": "if 'é' in d: first = list(d.keys())[0]",
    "x = 1\r\nprint x\r\ny = zip(a, b)\r\n": "x = 1\r\nprint(x)\r\ny = list(zip(a, b))\r\n",
    "x = x.cuda(0, async=True)": "x = x.cuda(0, non_blocking=True)",
}

UNCHANGED = [
    "print('a %d' % 1)",
    "from __future__ import print_function\nprint('a', end='')",
    "from __future__ import division\nhalf = len(xs) / 2",
    "ratio = len(xs) / 2.0, 1. / n, float(n) / m",
    "for i, (a, b) in enumerate(zip(range(3), d.values())): pass",
    "total = sum(map(abs, xs)) + len(d.keys())",
    "h, w = map(int, size)",
    "layers = Sequential(*map(Block, widths))",
    "from six.moves import range\norder = range(4)",
    "for k, v in six.iteritems(d): pass",
    "def f(x):\n\tif x:\n\t\treturn 1",
    "def f(xs):\n    xs = [x for x in xs]\n    for x in xs:\n        g(x)",
    "def f(x):\n    x = [x + 1 for x in x]\n    return x",
    "def f(a):\n    return [i for i in a], [i + 1 for i in a]",
    "def f(p=None):\n    if p is None:\n        p = 1\n    return p > 0",
    "table = {'a': 1, 'b': 2}\nfor k in sorted(table):\n    g(table[k])",
    "values, order = x.sort(1)",
    "y = self.decode(z), self.next(x), args.func_name",
    "text = 'print x / 2, xrange'  # async=True",
]


@pytest.mark.parametrize(("before", "after"), EDITS.items())
def test_edits_are_small(before, after):
    assert migrate_source(before, saved_with=PYTHON_2).source == after


@pytest.mark.parametrize("text", UNCHANGED)
def test_code_that_was_right_stays(text):
    assert migrate_source(text, saved_with=PYTHON_2).source == text


def test_python_3_source_keeps_its_meaning():
    text = "order = range(4), len(xs) / 2, round(2.5)\nasync def f(): await g()\n"
    assert migrate_source(text, saved_with="python==3.6").source == text


def test_async_is_renamed_whatever_the_release():
    migrated = migrate_source("y = x.cuda(async=True)\n", saved_with="python==3.7")
    assert migrated.source == "y = x.cuda(non_blocking=True)\n"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("def f():\n    exec 'x = 1'\n    return x", "local variable"),
        ("class A:\n    def __cmp__(self, other): pass", "A.__cmp__"),
        ("same = mode == b'max'", "bytes literal"),
        ("def f(a):\n    b = [[x for x in r] for r in a]\n    return x", "also set `x`"),
    ],
)
def test_warns_of_what_cannot_be_kept(text, warning):
    (message,) = migrate_source(text, saved_with=PYTHON_2).report.warnings
    assert warning in message


@pytest.mark.parametrize(
    ("header", "expected"),
    [("", "sibling"), ("from __future__ import absolute_import\n", "top")],
)
def test_siblings_come_first_unless_imports_are_absolute(header, expected):
    modules = {
        "utils": "WHERE = 'top'",
        "net.utils": "WHERE = 'sibling'",
        "net.model": header
        + "import os, utils as u\nfrom utils import WHERE\nBOTH = u.WHERE, WHERE",
    }
    model = migrate_source(modules, saved_with=PYTHON_2).load("net.model")
    assert (expected, expected) == model.BOTH


def test_dotted_sibling_import_binds_its_package():
    modules = {"net.ops.conv": "SIZE = 3", "net.model": "import ops.conv\nSIZE = ops.conv.SIZE"}
    assert migrate_source(modules, saved_with=PYTHON_2).load("net.model").SIZE == 3
