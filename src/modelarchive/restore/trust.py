"""What loading would run, and whether the caller has agreed to it."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace

from modelarchive.contents import ADAPTERS, Codebase, Contents, SourceModule
from modelarchive.environment.installed import is_stray
from modelarchive.graph.digest import fingerprint, graph_fingerprint
from modelarchive.graph.nodes import FORMAT_MODULE, Global, Graph, Name, Node, Object, Tensor
from modelarchive.graph.walk import walk
from modelarchive.restore import allowed, configs, guarded
from modelarchive.syntax.imports import imports_of
from modelarchive.syntax.parse import parse
from modelarchive.util.text import one_line

Trust = bool | str | Iterable[str] | None

_FRACTION = Name("fractions", "Fraction")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


def code_digest(contents: Contents) -> str:
    """Names the code in a file as it was read, before any hook. `spec/trust.md` defines it."""
    parts = []
    for folder, code in sorted(contents.codebases.items()):
        for name, module in sorted(code.modules.items()):
            texts = [module.text] if module.original is None else [module.text, module.original]
            parts.append(fingerprint("module", folder, name, module.path, module.role, *texts))
        parts += [fingerprint("file", folder, *file) for file in sorted(code.files.items())]
        parts.append(fingerprint("absent", folder, *sorted(code.absent)))
    graphs = {
        "graph": contents.graph,
        "examples": contents.examples,
        "original": contents.original_graph,
    }
    parts += [fingerprint(role, graph_fingerprint(g)) for role, g in graphs.items() if g]
    return "sha256:" + fingerprint(*parts).hex()


def is_trusted(trust: Trust, contents: Contents) -> bool:
    if trust is None or isinstance(trust, bool):
        return bool(trust)
    digests = list(trust) if isinstance(trust, Iterable) and not isinstance(trust, str) else [trust]
    for digest in digests:
        if not isinstance(digest, str) or not _DIGEST.fullmatch(digest):
            raise ValueError(
                f"trust={digest!r} is neither True nor a code digest. "
                '`modelarchive audit FILE` prints the digest, as "sha256:" and 64 digits.'
            )
    return bool(digests) and code_digest(contents) in digests


def vetted_codebases(
    contents: Contents, is_pack_adapter: Callable[[SourceModule], bool]
) -> dict[str, Codebase]:
    """Only the modules that an installed pack wrote. With the rest gone, none can be imported."""
    return {
        folder: _self_sufficient(
            {
                name: replace(module, original=None)
                for name, module in code.modules.items()
                if module.role == "adapter" and is_pack_adapter(module)
            }
        )
        for folder, code in contents.codebases.items()
    }


def _self_sufficient(adapters: dict[str, SourceModule]) -> Codebase:
    """Those of `adapters` that import only installed modules and one another."""
    needs = {
        name: {found.module for found in imports_of(parse(module.text), module.package)}
        for name, module in adapters.items()
    }

    def is_lacking(needed: str) -> bool:
        return needed not in needs if needed.startswith(f"{ADAPTERS}.") else is_stray(needed)

    while lacking := [name for name in needs if any(map(is_lacking, needs[name]))]:
        for name in lacking:
            del needs[name]
    return Codebase({name: adapters[name] for name in needs})


def untrusted_uses(
    graphs: Iterable[Graph], vetted: dict[str, Codebase], inert: Container[Global | Object] = ()
) -> list[str]:
    """Everything in `graphs` that needs trust, each said once. `inert` nodes make stand-ins.

    The first graph is the saved object, and any other holds its examples.
    """
    found: dict[str, None] = {}
    for number, graph in enumerate(graphs):
        if graph.setup:
            found["calls that are made before the objects are built"] = None
        nodes = [
            node
            for node in walk(graph)
            if type(node) is Tensor
            or ((type(node) is Global or type(node) is Object) and node not in inert)
        ]
        is_guarded = any(type(node) is Global and node.name in guarded.NAMES for node in nodes)
        excused = guarded.rightly_used(graph) if is_guarded else frozenset()
        for node in nodes:
            if objection := _objection(node, vetted, inert, excused):
                found[one_line(objection)] = None
        if is_guarded:
            objections = _objections_to_configs(graph, nodes, are_examples=number > 0)
            found |= dict.fromkeys(map(one_line, objections))
    return sorted(found)


def _objections_to_configs(
    graph: Graph, nodes: Iterable[Node], are_examples: bool
) -> Iterator[str]:
    holders = [node for node in nodes if type(node) is Object or type(node) is Tensor]
    parts = [n for n in holders if type(n) is Object and n.maker_name in configs.CLASSES]
    if parts and (are_examples or configs.can_be_edited(parts, holders, graph.root)):
        yield "an OmegaConf config in a layer, an example or another place that could change it"
    for text in configs.active_values(parts):
        yield f"the OmegaConf value {text[:100]!r} (resolvers run code and read the environment)"


def _is_adapter(name: Name, vetted: dict[str, Codebase]) -> bool:
    # An adapter's module is named after what it defines; its imports are not on offer.
    code = vetted.get(name.codebase or "")
    module = code.modules.get(name.module) if code else None
    defines = rf"^(def|class) {re.escape(name.qualname)}\b"
    return bool(module and name.qualname.isidentifier() and re.search(defines, module.text, re.M))


def _objection(
    node: Node,
    vetted: dict[str, Codebase],
    inert: Container[Global | Object],
    excused: frozenset[Name],
) -> str | None:
    """Each use of an `excused` name has been checked already."""
    if type(node) is Global:
        name = node.name
        is_listed = name in allowed.ALL or name in excused
        if is_listed and name.module != FORMAT_MODULE and is_stray(name.module):
            return f"{name} (imported, from a file on sys.path that hides the real one)"
        if is_listed or name in allowed.CONSTRUCTORS or _is_adapter(name, vetted):
            return None
        return f"{name} ({'imported' if name.codebase is None else 'archived source'})"
    if type(node) is Tensor and node.subclass is not None:
        return "a subclass of torch.Tensor"
    if type(node) is not Object:
        return None
    maker = node.maker_name
    if maker is None:
        return "a call of an object that the graph itself makes"
    if maker in excused or _objection(node.maker, vetted, (), excused):
        return None
    if type(node.state_setter) is Global and node.state_setter.name in excused:
        node = replace(node, state_setter=None)
    if _is_used_as_allowed(node, maker, inert):
        return None
    return f"{maker}, used in a way that saving never does"


def _is_used_as_allowed(node: Object, maker: Name, inert: Container[Global | Object]) -> bool:
    if node.state_setter is not None or node.kwargs:
        return False
    is_filled = bool(node.items or node.entries)
    if maker in allowed.INSTANCES or maker.codebase is not None:
        return node.new and not node.args and not is_filled and _sets_only_attributes(node.state)
    if maker in allowed.ATTRIBUTE_DICTS:
        return node.new and not node.args and not node.items and node.state is None
    if maker in allowed.CONTAINERS:
        # A `defaultdict` or a `partial` may hold a function that is missing.
        args = tuple(arg for arg in node.args if not (type(arg) is Object and arg in inert))
        return _are_plain(args) and _sets_only_attributes(node.state)
    if maker == _FRACTION and not all(type(a) is int or _is_ratio(a) for a in node.args):
        return False
    is_finished = not is_filled and node.state is None
    return is_finished and (
        maker in allowed.CONSTRUCTORS or (maker in allowed.VALUES and _are_plain(node.args))
    )


def _is_ratio(text: Node) -> bool:
    """`Fraction` would also take "1e999999999", and never return."""
    return type(text) is str and bool(re.fullmatch(r"-?\d+(/\d+)?", text))


def _sets_only_attributes(state: Node) -> bool:
    """A state with slots is applied by `setattr`, which reaches `__class__` and its like."""
    parts = state if type(state) is tuple else ()
    return not any(
        type(key) is Object or (isinstance(key, str) and key.startswith("__"))
        for part in parts
        if type(part) is dict
        for key in part
    )


_TIME_ZONES = (Name("datetime", "timezone"), Name("datetime", "timedelta"))


def _are_plain(args: tuple[Node, ...]) -> bool:
    """Whether iterating over each costs no more than its size in the file, as a range's does."""
    return not any(
        type(arg) is Tensor or (type(arg) is Object and arg.maker_name not in _TIME_ZONES)
        for arg in args
    )
