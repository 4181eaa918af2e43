"""`module.calls`: the calls that traced graphs make of an instance."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from modelarchive.graph.nodes import FORMAT_MODULE, Global, Name, Node, Object, mapping_of
from modelarchive.hooks.registry import Hook
from modelarchive.hooks.source.rewriter import Rewriter
from modelarchive.hooks.subjects.calls import Call, Context
from modelarchive.hooks.subjects.terms import Form
from modelarchive.hooks.uses.arguments import Showing

_TRACED_MODULE = Name(FORMAT_MODULE, "traced_module")


class TracedCalls:
    def __init__(self, nodes: list[Node], rewriter_of: Callable[[Name], Rewriter | None]) -> None:
        """`rewriter_of` gives that of the module which defines a name, if the module is traced."""
        self._nodes, self._rewriter_of = nodes, rewriter_of
        self._edited: set[tuple[ast.Call, Hook]] = set()

    @cached_property
    def _sites(self) -> dict[Object, list[tuple[Rewriter, ast.Call]]]:
        sites = defaultdict(list)
        for node in self._nodes:
            if type(node) is not Object:
                continue
            name = node.maker_name
            if name == _TRACED_MODULE and node.args and type(node.args[0]) is Global:
                name = node.args[0].name
            if name and name.codebase and (rewriter := self._rewriter_of(name)):
                for call, callee in _submodule_calls(rewriter.editor.tree, name.qualname, node):
                    sites[callee].append((rewriter, call))
        return sites

    def __call__(
        self, instance: Object, hook: Hook, context: Context
    ) -> tuple[list[Call], Callable[[], bool]]:
        shown = []
        for rewriter, call in self._sites.get(instance, ()):
            editor = rewriter.editor
            if call not in rewriter.submodule_calls:
                use = editor.invocation(hook.name, call)
                rewriter.submodule_calls[call] = (use, use, editor.chain(call, Form.CALL))
            # Several instances may share one traced graph, which is edited once.
            if (call, hook) not in self._edited:
                current = rewriter.submodule_calls[call][1]
                showing = Showing(current, Form.CALL, hook, context, editor.unit.run.libraries)
                shown.append((rewriter, call, showing))

        def keep() -> bool:
            is_changed = False
            for rewriter, call, showing in shown:
                use, current, chain = rewriter.submodule_calls[call]
                new = showing.read_back(lambda nested: nested)
                if new.target != current.target:
                    raise TypeError("set module.target to change what module.calls call")
                self._edited.add((call, hook))
                if not new.has_arguments_of(current):
                    rewriter.submodule_calls[call] = (use, new, chain)
                    rewriter.editor.unit.fired[hook] = None
                    chain.edits.append(hook)
                    is_changed = True
            return is_changed

        return [showing.call for _, _, showing in shown], keep


def _submodule_calls(
    tree: ast.Module, name: str, owner: Object
) -> Iterator[tuple[ast.Call, Object]]:
    for definition in tree.body:
        if getattr(definition, "name", None) == name:
            for node in ast.walk(definition):
                if isinstance(node, ast.Call) and (callee := _submodule(node.func, owner)):
                    yield node, callee


def _submodule(node: ast.expr, owner: Object) -> Object | None:
    match node:
        case ast.Name(id="self"):
            return owner
        case ast.Attribute(value=holder, attr=key):
            pass
        case ast.Call(func=ast.Name(id="getattr"), args=[holder, ast.Constant(value=str() as key)]):
            pass
        case _:
            return None
    parent = _submodule(holder, owner)
    state = parent.state if parent and type(parent.state) is dict else {}
    child = (mapping_of(state.get("_modules")) or {}).get(key)
    return parent if key == "forward" else child if type(child) is Object else None
