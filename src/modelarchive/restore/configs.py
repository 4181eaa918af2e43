"""Which of OmegaConf's configs are only data.

Reading `${oc.env:KEY}` reads the environment, and programs register resolvers such as `eval`. So
every value is looked at, which takes a config of exactly the shape that OmegaConf pickles.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from modelarchive.graph.nodes import (
    ORDERED_DICT,
    Global,
    Graph,
    Name,
    Node,
    Object,
    Tensor,
    attributes_of,
)
from modelarchive.graph.walk import children, walk
from modelarchive.restore import allowed

_CONTAINERS = frozenset(
    Name(f"omegaconf.{kind.lower()}config", f"{kind}Config") for kind in ("Dict", "List", "Tuple")
)
_VALUES = frozenset(
    Name("omegaconf.nodes", f"{kind}Node")
    for kind in ("Any", "Boolean", "Bytes", "Float", "Integer", "Path", "String")
)
#: A tuple's type is pickled as a call of this, `Tuple[Any, ...]`.
SUBSCRIPT = Name("_operator", "getitem")
_METADATA = frozenset(Name("omegaconf.base", name) for name in ("Metadata", "ContainerMetadata"))
CLASSES = _CONTAINERS | _VALUES | _METADATA
#: These do nothing with what they hold.
_PASSIVE = CLASSES.union(
    allowed.ATTRIBUTE_DICTS,
    {ORDERED_DICT, Name("argparse", "Namespace"), Name("types", "SimpleNamespace")},
)

_ATOMS = (type(None), bool, int, float, str, bytes)
#: Stands for another value of the config. A resolver has a colon.
_REFERENCE = re.compile(r"\$\{[\w.\[\]-]+\}")
#: Where a Lightning checkpoint holds a config's class, and the config that it is called on.
_LIGHTNING_KEYS = {
    f"{owner}hparams_type": f"{owner}hyper_parameters" for owner in ("", "datamodule_")
}
#: Lightning adds what older checkpoints have under these.
OLDER_LIGHTNING_KEYS = ("hparams", "module_arguments")
#: Lightning copies other entries into these when it upgrades an old checkpoint.
_UPGRADED_BY_LIGHTNING = ("callbacks", "loops")


def is_as_pickled(node: Object) -> bool:
    """Whether an object of one of `CLASSES` holds its values only where `_atoms` finds them."""
    state = node.state
    if not node.new or node.args or node.items or node.entries or type(state) is not dict:
        return False
    if node.maker_name in _METADATA:
        made = (v for k, v in state.items() if type(v) is Object and k != "resolver_cache")
        return all(each.maker_name == SUBSCRIPT for each in made)
    held = "_val" if node.maker_name in _VALUES else "_content"
    return (
        state.keys() == {"_metadata", "_parent", held}
        and _is_one_of(state["_metadata"], _METADATA)
        and (state["_parent"] is None or _is_one_of(state["_parent"], _CONTAINERS))
        and all(type(atom) in _ATOMS for atom in _atoms(node))
    )


def _is_one_of(node: Node, classes: frozenset[Name]) -> bool:
    return type(node) is Object and node.maker_name in classes


def _atoms(node: Object) -> Iterator[Node]:
    """The keys and values that `node` holds itself, and not through another node of a config."""
    state = attributes_of(node)
    value, content = state.get("_val"), state.get("_content")
    if type(value) is Object and value.maker_name and value.maker_name.module == "pathlib":
        yield from value.args
    else:
        yield value
    for part in children(content) if type(content) in (dict, list, tuple) else [content]:
        if not _is_one_of(part, _CONTAINERS | _VALUES):
            yield part


def active_values(nodes: Iterable[Object]) -> list[str]:
    """The texts among those of a graph's config nodes that could come to call a resolver."""
    atoms = [atom for node in nodes for atom in _atoms(node)]
    texts = [a.decode("latin-1") if type(a) is bytes else a for a in atoms]
    rests = {text: _REFERENCE.sub("", text) for text in texts if type(text) is str}
    # References could join "$" to "{oc.env:KEY}", and Lightning makes a config of the result.
    sign = "$" if any(text != rest for text, rest in rests.items()) else "${"
    resolvers = [text for text, rest in rests.items() if "${" in rest]
    return resolvers or [text for text, rest in rests.items() if sign in rest]


def can_be_edited(
    parts: Collection[Object], holders: Iterable[Object | Tensor], root: Node
) -> bool:
    """Whether code could write other values into a config, as a layer does into its tables."""
    contents = [attributes_of(part).get("_content") for part in parts]
    mutable = {*map(id, parts), *(id(each) for each in contents if type(each) in (dict, list))}
    active: list[Node] = [
        node
        for node in holders
        if type(node) is not Object or node.args or node.maker_name not in _PASSIVE
    ]
    return any(id(node) in mutable for node in walk(active + _upgraded_by_lightning(root)))


def _upgraded_by_lightning(root: Node) -> list[Node]:
    entries = (root.entries or {}) if type(root) is Object else root if type(root) is dict else {}
    if "pytorch-lightning_version" not in entries and not _has_made_keys(entries):
        return []
    return [v for k, v in entries.items() if type(k) is Object or k in _UPGRADED_BY_LIGHTNING]


def _has_made_keys(entries: dict[Node, Node]) -> bool:
    """A key that is an object here may equal any text once it is built, as NumPy's strings do."""
    return any(type(key) is Object for key in entries)


def held_for_lightning(graph: Graph) -> list[Node]:
    """The classes that a checkpoint keeps for Lightning alone to call, and on a config."""
    root = graph.root
    if type(root) is not dict or _has_made_keys(root) or root.keys() & OLDER_LIGHTNING_KEYS:
        return []
    return [
        cls
        for kind, config in _LIGHTNING_KEYS.items()
        if isinstance(cls := root.get(kind), Global) and cls.name in _CONTAINERS
        if _is_one_of(root.get(config), _CONTAINERS)
    ]
