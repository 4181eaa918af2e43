"""What `random.sample`, `random.shuffle` and `random.seed` took until Python 3.11."""

import ast
import math
from collections.abc import Sequence, Set
from typing import Any

from modelarchive.hooks import Call, Expression, Kind, register_functional_loader
from modelarchive_migrations.python._classes import last_name

_SETS = ("set", "frozenset", "keys", "items", "union", "difference", "intersection")
_SEQUENCES = ("list", "range", "sorted", "tuple")


def sequence_if_set(population: Any) -> Any:
    is_set = isinstance(population, Set) and not isinstance(population, Sequence)
    return tuple(population) if is_set else population


def shuffle_by(x: Any, random: Any) -> None:
    last = len(x) - 1
    while last > 0:
        chosen = math.floor(random() * (last + 1))
        x[last], x[chosen] = x[chosen], x[last]
        last -= 1


def hash_unless_plain(seed: Any) -> Any:
    is_plain = seed is None or isinstance(seed, int | float | str | bytes | bytearray)
    # An unsigned word, since `seed` would drop the sign of a negative number.
    return seed if is_plain else hash(seed) % 2**64


@register_functional_loader("random.sample", saved_with="python<3.11", harmless=True)
def sample_from_sets(call: Call) -> None:
    """The population may be a set, or a dictionary's keys."""
    population = call.args[0] if call.is_explicit and call.args else None
    if not isinstance(population, Expression):
        return
    nodes = [each.node for each in population.definitions or [population]]
    is_set = any(
        isinstance(node, ast.Set | ast.SetComp)
        or last_name(node.left if isinstance(node, ast.BinOp) else node) in _SETS
        for node in nodes
    )
    is_sequence = all(
        isinstance(node, ast.List | ast.ListComp | ast.Tuple) or last_name(node) in _SEQUENCES
        for node in nodes
    )
    if is_set or not (is_sequence or call.library):
        call.args[0] = call.nested(sequence_if_set, population)


@register_functional_loader("random.shuffle", saved_with="python<3.11", harmless=True)
def shuffle_with_a_function(call: Call) -> None:
    """A second argument gives the random numbers."""
    if call.is_explicit and len(call.args) + len(call.kwargs) == 2:
        old = call.bind("x", "random")
        if old["random"] is None:
            call.args, call.kwargs = [old["x"]], {}
        else:
            call.target = shuffle_by


@register_functional_loader("random.seed", "random.Random", saved_with="python<3.11", harmless=True)
def seed_with_a_hash(call: Call) -> None:
    """A seed may be a NumPy integer or a tuple."""
    seed = call.args[0] if isinstance(call.node, ast.Call) and call.is_explicit and call.args else 0
    if isinstance(seed, Expression):
        is_doubtful = seed.kind & (Kind.NUMPY | Kind.SHAPE) and call.library is None
    else:
        is_doubtful = isinstance(seed, tuple)
    if is_doubtful:
        call.args[0] = call.nested(hash_unless_plain, seed)
