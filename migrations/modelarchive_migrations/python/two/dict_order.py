"""A Python 2 dictionary kept its keys in the order of their hashes.

A dictionary in a file was saved in that order. One that the code makes is put in it here.
"""

import ast
from typing import Any

from modelarchive.hooks import Source

_VIEWS = ("keys", "values", "items", "iterkeys", "itervalues", "iteritems")
_WORD = 2**64


def python2_hash(key: str | int) -> int:
    """What 64-bit CPython 2.7 gave for `hash(key)`, as an unsigned number."""
    if isinstance(key, int):
        value = key % _WORD
    else:
        value = ord(key[0]) << 7 if key else 0
        for character in key:
            value = (value * 1000003 ^ ord(character)) % _WORD
        value ^= len(key)
    return _WORD - 2 if value == _WORD - 1 else value


def hash_table(keys: list[Any], room: int) -> list[Any]:
    """The slots of CPython 2.7's smallest table with more than `room`, after inserting `keys`."""
    table: list[Any] = [None] * max(8, 1 << room.bit_length())
    for count, key in enumerate(keys, 1):
        slot = perturbation = python2_hash(key)
        while table[slot % len(table)] is not None:
            slot = 5 * slot + perturbation + 1
            perturbation >>= 5
        table[slot % len(table)] = key
        if count * 3 >= len(table) * 2:
            present = [key for key in table if key is not None]
            table = hash_table(present, count * (2 if count > 50000 else 4))
    return table


def in_hash_order(mapping: Any, listed: int = 0, keywords: int = 0) -> Any:
    """A dictionary in Python 2's order, which depended on how many entries it was made with:
    `listed` in a display, or given to `dict` as `keywords`."""
    if type(mapping) is not dict or not all(isinstance(key, str | int) for key in mapping):
        return mapping
    keys = list(mapping)
    if keywords:  # They were gathered last to first in one dictionary, then copied to another.
        keys[:keywords] = [key for key in hash_table(keys[:keywords][::-1], 0) if key is not None]
        listed = 2 * keywords if keywords > 5 else 0
    return {key: mapping[key] for key in hash_table(keys, listed) if key is not None}


def keep_hash_order(source: Source) -> None:
    iterated = [node for node in source.nodes(ast.expr) if _is_order_used(source, node)]
    attributes = {node.attr for node in iterated if isinstance(node, ast.Attribute)}
    for node in iterated:
        if _is_dictionary(source, node):
            _reorder(source, node, node)
        elif isinstance(node, ast.Name):
            origins = source.definitions(node.id, node)
            values = [
                each.value
                for each in origins
                if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name)
            ]
            if (
                values
                and len(values) == len(origins)
                and all(_is_dictionary(source, v) for v in values)
            ):
                _reorder(source, node, values[0])
    # An attribute may come from the file instead, so it is ordered where it is made.
    for assignment in source.nodes(ast.Assign):
        value = assignment.value
        if not _is_dictionary(source, value) or ast.unparse(value) in ("{}", "dict()"):
            continue
        target = assignment.targets[0]
        in_class = isinstance(source.scope(assignment), ast.ClassDef)
        is_attribute = in_class or isinstance(target, ast.Attribute)
        if is_attribute and ast.unparse(target).rpartition(".")[2] in attributes:
            _reorder(source, value, value)


def _reorder(source: Source, node: ast.expr, origin: ast.expr) -> None:
    made = ""
    if isinstance(origin, ast.Dict) and len(origin.keys) > 5:  # Five fit the smallest table.
        made = f", listed={len(origin.keys)}"
    elif isinstance(origin, ast.Call) and origin.keywords and not origin.args:
        made = f", keywords={len(origin.keywords)}"
    source.wrap(node, f"{source.meta.use(in_hash_order)}(", f"{made})")


def _is_dictionary(source: Source, node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return source.is_builtin(node.func, "dict")
    return isinstance(node, ast.Dict | ast.DictComp)


def _is_order_used(source: Source, node: ast.expr) -> bool:
    """Whether `node`, if it is a dictionary, is gone through in its own order."""
    user = source.parents[node]
    if isinstance(user, ast.Attribute) and user.attr in _VIEWS:
        call = source.parents[user]
        if not isinstance(call, ast.Call):
            return False
        user = source.parents[call]
        is_sorted = isinstance(user, ast.Call) and source.is_builtin(
            user.func, "sorted", "len", "set"
        )
        return not is_sorted and not isinstance(user, ast.Compare)
    if isinstance(user, ast.Call) and node in user.args:
        name = ast.unparse(user.func).rpartition(".")[2]
        return name in ("OrderedDict", "enumerate", "iter", "list", "map", "tuple", "zip")
    return isinstance(user, ast.For | ast.comprehension) and user.iter is node
