"""`Meta`: what an import hook is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from modelarchive.contents import SourceModule
from modelarchive.hooks.subjects.calls import Context, Subject
from modelarchive.hooks.subjects.source import Source
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.scopes import Scopes


class Meta(Subject):
    """An archived module's text, and one instance of a class that it defines.

    The hook may change `module_src`, `class_name` and `state`.
    """

    def __init__(
        self,
        context: Context,
        module: SourceModule,
        modules: frozenset[str],
        version: int,
        use: Callable[[Any], str],
        class_name: str | None = None,
        state: Any = None,
        names: NameResolver | None = None,
    ) -> None:
        super().__init__(context)
        #: "class" for an instance; "module" for a hook with `per="module"`.
        self.type = "module" if class_name is None else "class"
        #: The version of the format that carried the source.
        self.version = version
        #: The module's dotted name.
        self.module_name = module.name
        #: Its whole text.
        self.module_src = module.text
        #: Whether it is an `__init__.py`.
        self.is_package = module.is_package
        #: The names of the archived modules that this one can import.
        self.modules = modules
        #: The instance's class, within the module. None with `per="module"`.
        self.class_name = class_name
        #: The instance's attributes. None with `per="module"`.
        self.state = state
        self._use, self._package = use, module.package
        self._names = names or NameResolver(lambda name: None)

    @property
    def is_guessed(self) -> bool:
        """Whether the side of the boundary is a guess, so that an edit brings a warning."""
        return self._context.is_guessed

    def parse(self, text: str | None = None) -> Source | None:
        """`module_src`, or another text for it, to search and edit. None if it does not parse."""
        text = self.module_src if text is None else text
        if (known := self._names.load(self.module_name)) and known.text == text:
            return Source(self, known, self._names)
        try:
            module = Scopes(self.module_name, text, self._package)
        except SyntaxError:
            return None
        return Source(self, module, self._names.including(module))

    def use(self, adapter: Callable[..., Any]) -> str:
        """A name by which `module_src` may refer to an adapter. Its import is added."""
        return self._use(adapter)

    def warn(self, message: str, line: int | None = None) -> None:
        """Record a doubt about the outputs. Every later load repeats it."""
        self._context.warnings.append((message, line))
