"""Turns the source that a plain pickle carries into codebases, without running any of it."""

from __future__ import annotations

from modelarchive.container import read_contents
from modelarchive.contents import MAIN_CODEBASE, Contents
from modelarchive.errors import CorruptArchiveError
from modelarchive.files.inputs import Input
from modelarchive.files.streams import MemoryInput
from modelarchive.formats.generated import unused_name
from modelarchive.graph.nodes import Global, Name, Node, Object
from modelarchive.graph.walk import globals_in, rewrite

_MODULE = "modelarchive.persistent"


def unpack(contents: Contents, input: Input) -> None:
    if any(node.name.module == _MODULE for node in globals_in(contents.graph)):
        _Unpacker(contents, input).run()


class _Unpacker:
    def __init__(self, contents: Contents, input: Input) -> None:
        self._contents, self._input = contents, input
        self._classes: dict[Object, dict[Node, Node]] = {}
        self._prefixes: dict[str, str] = {}

    def run(self) -> None:
        rewrite(self._contents.graph, self._edit)
        for node in globals_in(self._contents.graph):
            prefix, _, module = node.name.module.partition(".")
            if node.name.codebase is None and prefix in self._prefixes:
                node.name = Name(module, node.name.qualname, self._prefixes[prefix])

    def _edit(self, node: Node) -> Node:
        if type(node) is not Object or (name := node.maker_name) is None:
            return node
        if name.module != _MODULE or name.codebase is not None:
            return node
        match name.qualname, node.args:
            case "code", (bytes() as archive, str() | None as prefix):
                self._classes[node] = self._merge(archive, prefix)
            case "shell", (carrier, str() as key):
                node.maker, node.args, node.new = self._class(carrier, key), (), True
            case "new", (carrier, str() as key, tuple() as args, *state):
                node.maker, node.args, node.new = self._class(carrier, key), args, True
                node.state = state[0] if state else node.state
            case "after", (carrier, str() as key, tuple() as args):
                node.maker, node.args = self._class(carrier, key), args
            case "after", (_, Global() | Object() as function, tuple() as args):
                node.maker, node.args = function, args
            case _:
                raise self._damaged(f"a call of {name} has the wrong arguments")
        return node

    def _class(self, carrier: Node, key: str) -> Node:
        found = self._classes.get(carrier, {}).get(key) if type(carrier) is Object else None
        if type(found) not in (Global, Object):
            raise self._damaged(f"the source that it carries lacks {key}")
        return found

    def _merge(self, archive: bytes, prefix: str | None) -> dict[Node, Node]:
        outer, name = self._contents, f"the source in {self._input.name}"
        inner = read_contents(MemoryInput(archive, name, self._input))
        if type(inner.graph.root) is not dict:
            raise self._damaged("the source that it carries has no classes")
        keys: dict[str | None, str] = {}
        for key, codebase in inner.codebases.items():
            free = unused_name(MAIN_CODEBASE, outer.codebases)
            outer.codebases[free], keys[key] = codebase, free

        def moved(name: Name) -> Name:
            return name._replace(codebase=keys.get(name.codebase, name.codebase))

        for node in globals_in(inner.graph):
            node.name = moved(node.name)
        outer.classes |= {moved(c): tuple(map(moved, bases)) for c, bases in inner.classes.items()}
        outer.requirements = inner.requirements | outer.requirements
        outer.graph.setup += inner.graph.setup
        # The process that wrote the archive wrote the pickle, so its versions need no guessing.
        given = {n: r for n, r in outer.history.written_for.items() if r.basis == "given"}
        outer.history.written_for |= inner.history.written_for | given
        if prefix is not None and MAIN_CODEBASE in keys:
            self._prefixes[prefix] = keys[MAIN_CODEBASE]
        return inner.graph.root

    def _damaged(self, fault: str) -> CorruptArchiveError:
        return self._input.corrupt(f"is damaged: {fault}")
