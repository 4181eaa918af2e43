"""Whether some code fits a file. Nothing is run."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from modelarchive.fit.classes import ClassShape, Definition, Use
from modelarchive.fit.misfits import Kind, Misfit
from modelarchive.fit.saved import Instances
from modelarchive.graph.nodes import Name, attributes_of
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import FunctionNode, dotted_name, parameters
from modelarchive.syntax.scopes import Scopes

_CALLED = ("forward", "__call__")
_PREDICTING = ("predict", "predict_proba", "transform")
#: What it counts for, beside one saved value, that a class has a `forward`.
_IF_CALLABLE = 10
#: By weight norm, spectral norm, pruning, parametrization and quantization.
_ADDED_BY_TORCH = re.compile(
    r"\w+_([guv]|orig|mask|fake_quant)|parametrizations|activation_post_process|qconfig"
)
_PLAIN = (str, bool, int, float, type(None))


class Check:
    """`load` gives the code's modules. `is_set_outside` tells whether an attribute is assigned
    from outside its object, as in `model.names = names`, by a module that may not get loaded."""

    def __init__(
        self,
        load: Callable[[str], Scopes | None],
        is_set_outside: Callable[[str], bool] = lambda name: False,
        entry_points: Collection[str] = (),
    ) -> None:
        self.names = NameResolver(cache(load))
        self.shape = cache(self._shape)
        self._is_set_outside, self._entries = cache(is_set_outside), (*_CALLED, *entry_points)

    def _shape(self, cls: Name) -> ClassShape | None:
        found = self.names.class_named(str(cls)) if self.names.load(cls.module) else None
        return ClassShape(self.names, Definition(*found)) if found else None

    def of_names(self, names: Iterable[Name]) -> Iterator[Misfit]:
        """A pickle names each thing by the module that defines it."""
        for name in names:
            if self.names.load(name.module) is None or self.names.lacks(str(name)):
                yield Misfit(Kind.UNDEFINED, str(name))
            elif self._may_be_another(name):
                yield Misfit(Kind.MOVED, str(name))

    def _may_be_another(self, name: Name) -> bool:
        """Whether its module imports it, or may replace it as in `Mish = nn.Mish`."""
        module = self.names.load(name.module)
        bindings = self.names.globals_named(module, name.qualname) if module else []
        return name.qualname[:1].isupper() and any(
            each.imported or dotted_name(each.value or each.node) for each in bindings
        )

    def of_use(self, name: str, keywords: Iterable[str], is_needed: bool) -> Iterator[Misfit]:
        """For a name that other code takes from this, and the keywords that it calls it with."""
        if self.names.lacks(name):
            yield Misfit(Kind.UNDEFINED if is_needed else Kind.UNOFFERED, name)
            return
        module, rest = self.names.split(self.names.follow(name).name)
        bindings = self.names.globals_named(module, rest[0]) if module and len(rest) == 1 else []
        match [binding.node for binding in bindings]:
            case [function] if isinstance(function, FunctionNode) and is_needed:
                if not (function.args.kwarg or _may_be_wrapped(function)):
                    unknown = set(keywords) - {each.arg for each in parameters(function)}
                    yield from (Misfit(Kind.KEYWORD, name, each) for each in sorted(unknown))

    def of_instances(self, alike: Instances) -> Iterator[Misfit]:
        if (shape := self.shape(alike.cls)) is None:
            return

        def misfit(kind: Kind, name: str, use: Use) -> Misfit:
            return Misfit(kind, str(alike.cls), name, use.module, use.method, tuple(alike.nodes))

        # A fitted estimator has attributes such as `coef_`, and needs all that `fit` sets.
        is_fitted = "fit" in shape.methods() and any(
            n[-1:] == "_" != n[0] for n in alike.attributes
        )
        # A method that is replaced on the instance may never run.
        hidden = shape.methods() & alike.attributes
        entries = [*self._entries, *(_PREDICTING if is_fitted else ())]
        called = shape.reads(name for name in entries if name not in hidden)
        constructed = shape.constructed.keys() - shape.reads(sorted(hidden)).keys()
        for name in sorted((called.keys() | constructed) - alike.attributes):
            if found := self._lack(shape, name, called.get(name), is_fitted):
                yield misfit(found[0], name, found[1])
        own = Use(shape.lineage[0].module.name, "")
        for name in sorted(alike.attributes) if shape.is_whole else ():
            is_member = name in alike.members
            # Each release of torch gives its modules other private attributes.
            is_free = not shape.names_its_members if is_member else name.startswith("_")
            is_free = is_free or bool(_ADDED_BY_TORCH.fullmatch(name))
            if not (is_free or shape.knows(name) or self._is_set_outside(name)):
                yield misfit(Kind.UNUSED_MEMBER if is_member else Kind.UNKNOWN, name, own)

    def _lack(
        self, shape: ClassShape, name: str, read: Use | None, is_fitted: bool
    ) -> tuple[Kind, Use] | None:
        made = shape.constructed.get(name)
        if made is None:
            is_set = name in shape.expected_absent if is_fitted else shape.may_set(name)
            is_provided = shape.redirects or is_set or shape.knows_from_torch(name)
            if read and read.is_certain and shape.is_whole and not is_provided:
                is_lacking = not (shape.defines(name) or self._is_set_outside(name))
                return (Kind.READ if is_fitted else Kind.NEEDED, read) if is_lacking else None
            return None
        if shape.may_store_otherwise(name):
            return None
        is_ready = name in shape.expected_absent or name in shape.set_later
        if is_ready or shape.redirects or shape.defines(name):
            return Kind.UNREAD, made
        if read and read.is_certain and not self._is_set_outside(name):
            return Kind.NEEDED, read
        read = read or shape.reads(sorted(shape.methods())).get(name)
        return (Kind.READ, read) if read else (Kind.UNREAD, made)

    def likeness(self, instances: Iterable[Instances]) -> int:
        """How many saved values are defaults or words of the code. It only decides a tie."""
        count = 0
        for alike in instances:
            shape = self.shape(alike.cls)
            count += _IF_CALLABLE * bool(shape and "forward" in shape.methods())
            for name, value in attributes_of(alike.nodes[0]).items():
                if shape and type(value) in _PLAIN:
                    count += type(value) is str and value in shape.strings
                    count += shape.defaults.get(str(name), ...) == value
        return count


def _may_be_wrapped(function: FunctionNode) -> bool:
    return any(isinstance(each, ast.Call | ast.Name) for each in function.decorator_list)
