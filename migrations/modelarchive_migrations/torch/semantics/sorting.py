"""Orders that were never promised and came from algorithms that are gone."""

from modelarchive import register_functional_loader
from modelarchive.hooks import Call, Kind
from modelarchive_migrations.operands import kind_of, uses_of

from ._sites import doubt, may_equal, spellings
from .ties import uses_indices


def _may_order_a_tensor(call: Call) -> bool:
    input = call.args[0] if call.args else call.kwargs.get("input")
    return bool(kind_of(input) & Kind.TENSOR and uses_of(call))


def _gives_indices(call: Call) -> bool:
    return _may_order_a_tensor(call) and uses_indices(call)


_TIES = "Equal values and NaNs may come in another order today, and so may their indices."
doubt(_TIES, *spellings("topk"), before="1.2", where=_gives_indices)
doubt(_TIES, *spellings("sort"), before="1.7", where=_gives_indices)
doubt(_TIES, *spellings("argsort"), before="1.7", where=_may_order_a_tensor)
doubt(_TIES, *spellings("mode"), before="1.9", where=_gives_indices)

_UNSORTED = (
    "unique gave its values in the order of a hash table, and now sorts them. "
    "Outputs that depend on their order, or on the inverse indices, will differ."
)


@register_functional_loader(*spellings("unique"), saved_with="torch<1.1")
def _(call: Call) -> None:
    """Warns that `unique` did not sort by default. Its fourth argument was `dim`."""
    if not call.is_explicit or (len(call.args) == 1 and "sorted" not in call.kwargs):
        call.warn(_UNSORTED)
    elif len(call.args) == 4:
        call.kwargs["dim"] = call.args.pop()


def _may_be_unsorted(call: Call) -> bool:
    return may_equal(call.args[1] if len(call.args) > 1 else call.kwargs.get("sorted"), False)


doubt(_UNSORTED, *spellings("unique"), before="2.5", where=_may_be_unsorted)
