"""A member that is looked up by a computed name, as in `getattr(torch, self.name)`.

The lookup stays, behind one test at run time for each hooked name that it may be given. So the edit
is right whichever name comes.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from modelarchive.hooks.adapters.guards import as_one_call, bound_method, has_effects
from modelarchive.hooks.operands.kinds import Kind
from modelarchive.hooks.run.conditions import Facts
from modelarchive.hooks.run.units import AppliedHooks
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.source.sites import owner_of_table
from modelarchive.hooks.subjects.terms import Form
from modelarchive.hooks.targets import last_part
from modelarchive.hooks.uses.chain import Chain


@dataclass(frozen=True)
class Lookup:
    node: ast.expr
    #: What has the member. None for the module's own globals.
    owner: ast.expr | None
    name: ast.expr
    #: It only asks whether there is such a member.
    is_test: bool = False


def lookup_at(editor: Editor, node: ast.AST) -> Lookup | None:
    def called(call: ast.Call) -> str | None:
        return editor.program.name(editor.scopes, call.func)

    def in_table(
        at: ast.expr, table: ast.expr, name: ast.expr, test: bool = False
    ) -> Lookup | None:
        owner = owner_of_table(table, editor.name_of)
        is_globals = isinstance(table, ast.Call) and called(table) == "builtins.globals"
        return Lookup(at, owner, name, test) if owner or is_globals else None

    match node:
        case ast.Call(args=[owner, name, *_]) if called(node) == "builtins.getattr":
            is_spelled = editor.program.meaning(editor.scopes, node) is not None
            return None if is_spelled else Lookup(node, owner, name)
        case ast.Call(args=[owner, name]) if called(node) == "builtins.hasattr":
            return Lookup(node, owner, name, is_test=True)
        case ast.Call(func=ast.Call(args=[name]) as getter, args=[owner]):
            return Lookup(node, owner, name) if called(getter) == "operator.attrgetter" else None
        case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[name, *_]):
            return in_table(node, table, name)
        case ast.Subscript(value=table, slice=name, ctx=ast.Load()):
            return in_table(node, table, name)
        case ast.Compare(left=name, ops=[ast.In() | ast.NotIn()], comparators=[table]):
            return in_table(node, table, name, test=True)
    return None


class Lookups:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor

    def rewrite(self, node: ast.AST) -> bool:
        """Returns whether `node` is a lookup that was rewritten."""
        editor = self._editor
        # Generated source names every operator that it calls.
        lookup = lookup_at(editor, node) if editor.unit.role == "module" else None
        if lookup is None or (trail := editor.branches.trail_at(node)) is None:
            return False
        # A test of a spelled name chooses between versions of the code, as `Branches` knows.
        if lookup.is_test and isinstance(lookup.name, ast.Constant):
            return False
        owner = editor.name_of(lookup.owner) if lookup.owner else editor.module.name
        is_value = lookup.owner is not None and self._is_value(lookup.owner)
        if is_value and not lookup.is_test:
            found = self._methods(lookup, trail)
        else:
            found = self._members(lookup, owner, trail) if owner else iter(())
        cases, whole = {}, editor.chain(node, Form.VALUE)
        for name, text, chain in found:
            cases[name] = text
            whole.edits += chain.edits
        if cases:
            editor.write(node, self._choice(lookup, cases), whole)
        return bool(cases)

    def _is_value(self, owner: ast.expr) -> bool:
        """Whether it may be a tensor or an array, and is not a module or a class."""
        editor = self._editor
        if name := editor.name_of(owner):
            home, rest = editor.program.split(name)
            if not (home and rest) or editor.program.class_named(name):
                return False
        return bool(editor.kind_of(owner) & (Kind.TENSOR | Kind.NUMPY))

    @cached_property
    def _words(self) -> set[str]:
        return {last_part(hook.name) for hook in self._editor.unit.run.hooks}

    def _members(
        self, lookup: Lookup, owner: str, trail: AppliedHooks
    ) -> Iterator[tuple[str, str, Chain]]:
        editor, node = self._editor, lookup.node
        home, _ = editor.program.split(owner)
        if home is None and not editor.unit.run.index.under(owner.partition(".")[0]):
            return
        # Libraries look up a dtype by its name, and their text spells nearly any word.
        if editor.module.part and "dtype" in ast.unparse(lookup.name):
            return
        words = self._words.union(home.table[home.tree] if home else ())
        is_named = editor.sites.form_of(node) is Form.MENTION and not lookup.is_test
        form = Form.MENTION if is_named else Form.VALUE
        for name in sorted(s for s in editor.strings_of(lookup.name) if last_part(s) in words):
            meaning = editor.program.follow(f"{owner}.{name}")
            if meaning.aliased or not editor.is_hooked(meaning.name):
                continue
            if lookup.is_test and not editor.is_gone(meaning.name):
                continue
            chain, use = self._chain(node, form), editor.invocation(meaning.name, None)
            chain.is_quiet = lookup.is_test
            outcome = chain.follow(use, trail, Facts())
            if chain.edits and lookup.is_test:
                is_negated = isinstance(getattr(node, "ops", [None])[0], ast.NotIn)
                yield name, str(not is_negated), chain
            elif chain.edits:
                new = as_one_call(use, outcome, form, editor.store)
                yield name, editor.spell(new.target, node), chain

    def _methods(self, lookup: Lookup, trail: AppliedHooks) -> Iterator[tuple[str, str, Chain]]:
        editor, node = self._editor, lookup.node
        if lookup.owner is None or not editor.sites.may_be_called(node):
            return
        # Any object's members are looked up so, and any text spells words such as "mode".
        for name in sorted(editor.strings_of(lookup.name, in_source=False) & self._words):
            if editor.is_hooked(f".{name}"):
                chain = self._chain(node, Form.VALUE)
                use = editor.invocation(name, None, lookup.owner)
                outcome = chain.follow(use, trail, Facts())
                if chain.edits:
                    new, speller = bound_method(use, outcome, editor.store), editor.speller(node)
                    yield (
                        name,
                        (speller.callee if new.is_method else speller.invocation)(new),
                        chain,
                    )

    def _chain(self, node: ast.expr, form: Form) -> Chain:
        chain = self._editor.chain(node, form)
        if self._editor.is_alias(node):
            chain.node = None  # Unlike those of an alias, the calls of this variable are not found.
        return chain

    def _choice(self, lookup: Lookup, cases: dict[str, str]) -> str:
        editor, name = self._editor, self._editor.text_of(lookup.name)
        if isinstance(lookup.name, ast.Constant):
            return cases[str(lookup.name.value)]
        if is_repeatable := not has_effects(lookup.name):
            variable = editor.speller(lookup.node).operand(editor.expression(lookup.name))
            otherwise = editor.text_of(lookup.node)
        else:
            variable = editor.imports.fresh("name")
            otherwise = self._with_name(lookup, variable)
        tests = "".join(f"{text} if {variable} == {key!r} else " for key, text in cases.items())
        choice = tests + otherwise
        return f"({choice})" if is_repeatable else f"(lambda {variable}: {choice})({name})"

    def _with_name(self, lookup: Lookup, variable: str) -> str:
        splicer = self._editor.splicer
        (start, end), (left, right) = splicer.span(lookup.node), splicer.span(lookup.name)
        return splicer.between(start, left) + variable + splicer.between(right, end)
