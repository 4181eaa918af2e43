"""A fingerprint of what a graph would run, which more training does not change."""

from __future__ import annotations

import hashlib

from modelarchive.graph.nodes import FORMAT_MODULE, Global, Graph, Name, Node, Object, Set, Tensor
from modelarchive.graph.walk import children

_NUMBER = b"number"
_NUMPY_SCALAR = Name(FORMAT_MODULE, "numpy_scalar")
_HOLDERS = (Graph, Object, Tensor, Set, dict, list, tuple)


def fingerprint(*parts: bytes | str) -> bytes:
    """A hash in which the boundaries between `parts` count."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        digest.update(b"%d:%b" % (len(data), data))
    return digest.digest()


def graph_fingerprint(graph: Graph) -> bytes:
    """Covers names, text and structure. Numbers and the contents of tensors are left out.

    So is how often a list or dictionary repeats the same plain data, since a loss history grows.
    """
    #: Each node's hash, and whether it is free of calls.
    done: dict[int, tuple[bytes, bool]] = {}
    depths = {id(graph): 0}
    pending: list[tuple[Node, list[Node], list[tuple[bytes, bool]]]] = [
        (graph, list(children(graph)), [])
    ]
    while pending:
        node, held, hashes = pending[-1]
        if len(hashes) == len(held):
            pending.pop()
            del depths[id(node)]
            done[id(node)] = _combine(node, hashes)
            continue
        child = held[len(hashes)]
        if id(child) in done:
            hashes.append(done[id(child)])
        elif id(child) in depths:
            hashes.append((fingerprint("cycle", str(len(pending) - depths[id(child)])), False))
        elif type(child) in _HOLDERS and not _is_number(child):
            depths[id(child)] = len(pending)
            pending.append((child, list(children(child)), []))
        else:
            done[id(child)] = (_leaf(child), True)
    return done[id(graph)][0]


def _is_number(node: Node) -> bool:
    if type(node) is Object and node.maker_name == _NUMPY_SCALAR:
        match node.args:
            case (str() as descr, bytes()):
                is_bare = all(part is None for part in children(node)[3:])
                return is_bare and descr[1:2] in ("b", "i", "u", "f", "c")
    return type(node) in (bool, int, float)


def _leaf(node: Node) -> bytes:
    if _is_number(node):
        return _NUMBER
    if type(node) is Global:
        return fingerprint("name", node.name.module, node.name.qualname, repr(node.name.codebase))
    if isinstance(node, bytes | bytearray):
        return fingerprint("bytes", bytes(node))
    return b"none" if node is None else fingerprint("text", str(node))


def _combine(node: Node, held: list[tuple[bytes, bool]]) -> tuple[bytes, bool]:
    kind = type(node)
    label = kind.__name__
    if type(node) is Object:
        sizes = [len(part or ()) for part in (node.args, node.items, node.entries)]
        label += repr((node.new, sizes, list(node.kwargs or ())))
    elif type(node) is Tensor:
        label += node.kind
    elif kind is dict:
        pairs = zip(held[::2], held[1::2], strict=True)
        held = [(fingerprint(key[0], value[0]), key[1] and value[1]) for key, value in pairs]
    if kind is dict or kind is list:
        held = [one for i, one in enumerate(held) if not (i and one[1] and one == held[i - 1])]
    is_data = kind is not Object and all(plain for _, plain in held)
    return fingerprint(label, *(digest for digest, _ in held)), is_data
