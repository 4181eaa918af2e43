"""A module made from the class statements that old files quote. They quote no imports."""

from __future__ import annotations

import ast
import builtins
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

from modelarchive.graph.nodes import Name
from modelarchive.repos.comparison import class_statement
from modelarchive.repos.hints import ClassText
from modelarchive.repos.modules import FoundModule
from modelarchive.syntax.nodes import first_line
from modelarchive.syntax.parse import split_lines
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"from {module} import {name}" for name in names.split()}


#: What each name means in nearly all code that uses it. `sqrt` and `pi` have no such meaning.
_CONVENTIONS = {
    "torch": "import torch",
    "th": "import torch as th",
    "numpy": "import numpy",
    "np": "import numpy as np",
    "nn": "import torch.nn as nn",
    "F": "import torch.nn.functional as F",
    "init": "import torch.nn.init as init",
    "device": 'device = torch.device("cuda" if torch.cuda.is_available() else "cpu")',
    **_from("torch", "autograd optim Tensor FloatTensor LongTensor ByteTensor"),
    **_from("torch.autograd", "Variable Function"),
    **_from("torch.nn", "functional"),
    **_from("torch.nn.modules.utils", "_single _pair _triple"),
    **_from("torch.nn.utils", "weight_norm spectral_norm"),
    **_from("torch.nn.utils.rnn", "pack_padded_sequence pad_packed_sequence pad_sequence"),
    **_from("torch.distributions", "Bernoulli Categorical MultivariateNormal Normal"),
    **_from("collections", "OrderedDict defaultdict namedtuple"),
    **_from("copy", "deepcopy"),
    **_from("functools", "partial"),
    **_from("typing", "Any Callable Dict List Optional Sequence Tuple Union"),
}
#: The common classes of `torch.nn`. They are listed, since reading a file needs no torch.
_LAYER = re.compile(
    r"(Module|Parameter)(List|Dict)?|Sequential|DataParallel|Linear|Bilinear|Embedding(Bag)?"
    r"|(Conv(Transpose)?|(Batch|Instance)Norm|(Adaptive)?(Max|Avg)Pool|MaxUnpool)[123]d"
    r"|(Constant|Reflection|Replication|Zero)Pad[123]d|(Layer|Group)Norm|Dropout([23]d)?"
    r"|(RNN|LSTM|GRU)(Cell)?|RNN(Cell)?Base|(Leaky|P|R)?ReLU|ReLU6|S?ELU|Tanh|Hardtanh|Softplus"
    r"|(Log)?(Sigmoid|Softmax)|Upsample|Upsampling(Nearest|Bilinear)2d|PixelShuffle"
    r"|MultiheadAttention|Transformer((En|De)coder(Layer)?)?|CosineSimilarity|PairwiseDistance"
    r"|(MSE|L1|SmoothL1|NLL|BCE|BCEWithLogits|CrossEntropy|KLDiv)Loss"
)
_PYTHON_2_BUILTINS = frozenset(
    {"basestring", "cmp", "long", "raw_input", "reduce", "unichr", "unicode", "xrange"}
)
#: Python's modules whose names are as likely to be a variable's.
_COMMON_WORDS = frozenset({"code", "token", "test", "resource", "parser", "trace", "select"})


@dataclass
class Reconstruction:
    found: FoundModule
    #: The statements that were added to the quoted text.
    assumed: list[str] = field(default_factory=list)
    #: Names that nothing accounts for, by when they are read: when the module is imported, when
    #: the model runs, or only in constructors and other methods.
    at_import: list[str] = field(default_factory=list)
    in_forward: list[str] = field(default_factory=list)
    elsewhere: list[str] = field(default_factory=list)
    #: Whether the running model uses `/`, which a `__future__` import may have changed.
    divides: bool = False


def reconstruct(
    module: str,
    quoted: dict[str, ClassText],
    others: Iterable[Name],
    start: FoundModule | None = None,
) -> Reconstruction:
    """The module of the `quoted` classes, after the text `start`. `others` are the graph's names.

    Raises SyntaxError if a text cannot be parsed.
    """
    texts = {name: class_statement(each.text) for name, each in quoted.items()}
    head = _replaced(start, texts).rstrip() + "\n\n\n" if start else ""
    body = "\n\n".join(_bases_first(texts))
    source = SlicedModule(module, FoundModule(head + body, "quoted").copy.text)
    slicer = Slicer(lambda name: source if name == module else None)
    for name in quoted:
        slicer.want(source, (name,))
    slicer.solve()

    result = Reconstruction(FoundModule("", "quoted"))
    homes = {name.qualname: name.module for name in others if name.module != module}
    guesses: dict[str, str | None] = {}
    for need in slicer.needs:
        name = need.path[0] if need.path else "__name__"
        if source.binders(name) or source.stars() or _is_given(name):
            continue
        attributes = [n.path[1] for n in slicer.needs if n.path[:1] == (name,) and n.path[1:]]
        if guesses.setdefault(name, _guess(name, attributes, homes)) is None:
            running = result.in_forward if need.ring is Ring.FORWARD else result.elsewhere
            unknown = running if need.deferred else result.at_import
            unknown += [name] * (name not in unknown)
    if "device" in guesses:
        guesses["torch"] = _CONVENTIONS["torch"]
    order = ("import", "from", "device")
    result.assumed = sorted(
        filter(None, guesses.values()), key=lambda line: (order.index(line.split()[0]), line)
    )
    text = head + ("\n".join(result.assumed) + "\n\n\n" if result.assumed else "") + body
    is_package = any(each.file.endswith("__init__.py") for each in quoted.values())
    result.found = FoundModule(text, "quoted", is_package)
    if start:
        result.found = FoundModule(text, start.origin, start.is_package, start.file)
    result.divides = any(
        isinstance(part, ast.Div)
        for method in ast.walk(source.tree)
        if isinstance(method, ast.FunctionDef) and method.name != "__init__"
        for part in ast.walk(method)
    )
    return result


def _replaced(start: FoundModule, texts: dict[str, str]) -> str:
    """Its text with `texts` in place of its own classes. Those are taken out of `texts`."""
    lines = split_lines(start.text)
    for node in reversed(start.tree.body):
        if isinstance(node, ast.ClassDef) and node.name in texts:
            text = texts.pop(node.name)
            first = first_line(node) if text.startswith("@") else node.lineno
            lines[first - 1 : node.end_lineno] = [text]
    return "".join(lines)


def _is_given(name: str) -> bool:
    return hasattr(builtins, name) or name in _PYTHON_2_BUILTINS or name.startswith("__")


def _bases_first(texts: dict[str, str]) -> list[str]:
    """A class comes after those that its statement reads, as a base or as a default."""
    reads = {
        name: {
            path[0]
            for statement in SlicedModule(name, FoundModule(text, "quoted").copy.text).statements
            for path, _ in statement.eager.uses
        }
        for name, text in texts.items()
    }
    ordered: list[str] = []
    while rest := [name for name in texts if name not in ordered]:
        ready = [name for name in rest if reads[name].isdisjoint(set(rest) - {name})]
        ordered += ready or rest
    return [texts[name] for name in ordered]


def _guess(name: str, attributes: list[str], homes: dict[str, str]) -> str | None:
    """The statement that most likely bound `name`, from which `attributes` are taken."""
    if name in homes and not homes[name].startswith("torch."):
        return f"from {homes[name]} import {name}"
    if name in _CONVENTIONS:
        return _CONVENTIONS[name]
    if name in sys.stdlib_module_names and attributes and name not in _COMMON_WORDS:
        return f"import {name}"
    if _LAYER.fullmatch(name) or homes.get(name, "").startswith("torch.nn."):
        return f"from torch.nn import {name}"
    if name.lower() in ("f", "fn", "func", "nnf") and attributes:
        return f"import torch.nn.functional as {name}"
    owners = {homes.get(attribute) for attribute in attributes}
    if len(owners) == 1 and (owner := owners.pop()) and not owner.startswith("torch."):
        return f"import {owner} as {name}"
    return None
