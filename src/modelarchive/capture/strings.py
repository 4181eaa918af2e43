"""The strings among which computed names are looked for."""

from __future__ import annotations

from modelarchive.capture.objects.code import CapturedCode
from modelarchive.capture.objects.walker import Walker


class Strings:
    def __init__(self, walker: Walker, code: CapturedCode) -> None:
        self._walker, self._code = walker, code
        self._of_the_object: set[str] = set()
        self._lowered: set[str] = set()

    def note_the_object(self) -> None:
        """Before a library's state adds its own, which name all that the library offers."""
        if self._code.ownership.carried:
            self._of_the_object = set(self._walker.strings())
            self._lowered = {text.lower().strip("_") for text in self._of_the_object} - {""}

    def everywhere(self) -> set[str]:
        return set(self._walker.strings()) | self._in_code(of_libraries=True)

    def of_the_user(self) -> set[str]:
        """Those of the object and of its user's code."""
        return (self._of_the_object or set(self._walker.strings())) | self._in_code(False)

    def spells(self, name: str) -> bool:
        """Whether the object has a name whole, or but for one word, as `f"{kind}_loss"` adds."""
        name = name.lower().strip("_")
        return not self._lowered.isdisjoint([name, name.partition("_")[2], name.rpartition("_")[0]])

    def _in_code(self, of_libraries: bool) -> set[str]:
        return {
            text
            for program in self._code.programs.values()
            for statement, source in program.slicer.kept.items()
            if of_libraries or not source.is_rationed
            for text in statement.strings
        }
