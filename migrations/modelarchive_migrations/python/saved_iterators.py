"""Until Python 3.14, the iterators of `itertools` could be pickled half way through."""

import itertools
from typing import Any

from modelarchive.hooks import Module, register_module_loader


class ResumedCycle:
    def __init__(self, iterable: Any) -> None:
        self.rest, self.is_complete = iter(iterable), False
        self.items: list[Any] = []

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)
        else:
            self.items, self.is_complete = state

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        for item in self.rest:
            self.items += [] if self.is_complete else [item]
            return item
        if not self.items:
            raise StopIteration
        self.rest, self.is_complete = iter(self.items), True
        return next(self.rest)


class ResumedChain:
    def __init__(self) -> None:
        self.iterables: Any = iter(())
        self.current: Any = iter(())

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)
        else:
            self.iterables, self.current = (*state, self.current)[:2]

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        while True:
            for item in self.current:
                return item
            self.current = iter(next(self.iterables))


class ResumedSlice:
    def __init__(self, iterable: Any, start: int, stop: Any = 0, step: int = 1) -> None:
        self.rest, self.wanted, self.stop, self.step = iter(iterable), start, stop, step
        self.taken = 0

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {"taken": state})

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if self.stop is not None and self.wanted >= self.stop:
            raise StopIteration
        item = next(itertools.islice(self.rest, self.wanted - self.taken, None))
        self.taken, self.wanted = self.wanted + 1, self.wanted + self.step
        return item


_RESUMED = {
    "itertools.chain": ResumedChain,
    "itertools.cycle": ResumedCycle,
    "itertools.islice": ResumedSlice,
}


@register_module_loader(*_RESUMED, saved_with="python<3.14", harmless=True)
def resume_iterators(module: Module) -> None:
    """A saved iterator goes on from where it was."""
    if module.is_instance and module.class_name in _RESUMED:
        module.target = _RESUMED[module.class_name]
