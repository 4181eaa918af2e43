"""What each definition of the old release has become in the new."""

from __future__ import annotations

import ast
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from modelarchive.changes.canonical import canonical, nameless, text_of
from modelarchive.changes.library import Definition, Library

#: How alike two texts must be: to be one thing under one name, or to be worth naming at all.
_SAME_THING, _WORTH_NAMING = 0.5, 0.7
#: Shorter texts are equal by chance.
_FEWEST_WORDS = 12


class Successor(NamedTuple):
    #: A name if it is now another library's.
    definition: Definition | str | None
    #: If there is none, what it may have become.
    candidates: tuple[Definition, ...] = ()


class Successors:
    def __init__(self, old: Library, new: Library, is_partial: bool) -> None:
        self.old, self.new, self._is_partial = old, new, is_partial
        self._newcomers = cache(self._newcomers_in)
        self.of, self._words = cache(self._find), cache(self._words_of)

    def label(self, old: Definition) -> str:
        new = self.of(old).definition
        return new.name if isinstance(new, Definition) else new or old.name

    def _find(self, old: Definition) -> Successor:
        for path in self.old.paths(old):
            found = self.new.at(path)
            if found is not None and found not in self.new.modules:
                return Successor(found)
        namesakes = [each for each in self._arrivals(old.word) if each.kind == old.kind]
        if close := self._ranked(old, namesakes, _SAME_THING):
            is_clear = len(close) == 1 or close[0][0] > close[1][0]
            if is_clear:
                return Successor(close[0][1])
        # Beside a part of the old release nearly all is new, and too much to read.
        near = self._newcomers(old.module.name if self._is_partial else "")
        renamed = self._ranked(old, [each for each in near if each.kind == old.kind], _WORTH_NAMING)
        equal = [each for likeness, each in renamed if likeness == 1]
        is_telling = len(self._words(self.old, old)) >= _FEWEST_WORDS and old.kind != "value"
        if len(equal) == 1 and is_telling and not namesakes and not self._has_a_twin(old):
            return Successor(equal[0])
        return Successor(None, (*namesakes, *(each for _, each in renamed))[:3])

    def _arrivals(self, word: str) -> list[Definition]:
        """The new definitions of a name; failing that, old ones into which it may have merged."""
        found = self.new.called(word)
        return [
            each for each in found if not isinstance(self.old.at(each.name), Definition)
        ] or found

    def _newcomers_in(self, module: str) -> list[Definition]:
        """Those whose names the old release lacks: in one module, or in all."""
        words = sorted(self.new.words - self.old.words)
        if module:
            found = (self.new.at(f"{module}.{word}") for word in words)
            return [each for each in found if isinstance(each, Definition)]
        return [each for word in words for each in self.new.called(word)]

    def _has_a_twin(self, old: Definition) -> bool:
        """Where two had one text, they differed by their context, which the text does not show."""
        module, words = old.module, self._words(self.old, old)
        others = (self.old.at(f"{module.name}.{word}") for word in module.table[module.tree])
        return any(
            isinstance(other, Definition) and other != old and self._words(self.old, other) == words
            for other in others
        )

    def _ranked(
        self, old: Definition, others: list[Definition], least: float
    ) -> list[tuple[float, Definition]]:
        matcher = SequenceMatcher(None, b=self._words(self.old, old), autojunk=False)
        ranked = []
        for other in others:
            matcher.set_seq1(self._words(self.new, other))
            is_near = matcher.real_quick_ratio() >= least and matcher.quick_ratio() >= least
            if is_near and (likeness := matcher.ratio()) >= least:
                ranked.append((likeness, other))
        return sorted(ranked, key=lambda pair: -pair[0])

    def _words_of(self, library: Library, definition: Definition) -> list[str]:
        def label(other: Definition) -> str:
            return "_" if other == definition else other.word

        node: ast.AST = canonical(definition.node, library, definition.module, label)
        return text_of(nameless(node)).replace("(", " ( ").replace(",", " ").split()
