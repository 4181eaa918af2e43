"""Applying hooks to one module's source, from its innermost expressions outwards."""

from __future__ import annotations

import ast
from dataclasses import replace

from modelarchive.hooks.adapters.guards import as_one_call, bound_method, variable
from modelarchive.hooks.run.conditions import Facts
from modelarchive.hooks.run.units import Applicability
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.source.imports import repair_import
from modelarchive.hooks.source.indirect import doubt_indirect_uses
from modelarchive.hooks.source.lookups import Lookups
from modelarchive.hooks.source.operators import rewrite_operator
from modelarchive.hooks.source.sites import NameSite
from modelarchive.hooks.subjects.terms import (
    AdapterSource,
    CannotRewrite,
    Form,
    Invocation,
    Outcome,
)
from modelarchive.hooks.targets import OPERATORS, REFLECTED_METHODS, SPECIAL_METHODS
from modelarchive.hooks.uses.chain import Chain


class Rewriter:
    def __init__(self, editor: Editor) -> None:
        self.editor, self.sites = editor, editor.sites
        #: The calls of submodules that module hooks have edited, in a traced graph.
        self.submodule_calls: dict[ast.Call, tuple[Invocation, Invocation, Chain]] = {}

    def rewritten(self) -> str:
        editor, nodes = self.editor, self.editor.scopes.nodes
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                repair_import(editor, node)
        names = {site.node: site for node in nodes if (site := self._hooked_name(node))}
        patterns = {
            n for case in nodes if isinstance(case, ast.match_case) for n in ast.walk(case.pattern)
        }
        lookups = Lookups(editor)
        for node in reversed(nodes):
            if node in patterns:
                continue
            try:
                if not lookups.rewrite(node):
                    self._visit(node, names.get(node))  # type: ignore[call-overload]
            except (CannotRewrite, ValueError) as error:
                editor.unit.run.problems.append(
                    f"{editor.place(node)}: cannot be rewritten: {error}"
                )
        doubt_indirect_uses(editor)
        return editor.result()

    def _visit(self, node: ast.AST, site: NameSite | None) -> None:
        if site is not None:
            self._name(site)
        elif node in self.submodule_calls:
            use, new, chain = self.submodule_calls[node]
            self._arguments(node, use, Outcome([], new), chain)
        elif isinstance(node, ast.Call):
            if not self._inherited(node) and isinstance(node.func, ast.Attribute):
                self._method(node.func, node)
        elif isinstance(node, ast.Attribute):
            if isinstance(node.ctx, ast.Load) and not self.sites.call_of(node):
                self._method(node, None)
        else:
            rewrite_operator(self.editor, node)

    def _hooked_name(self, node: ast.AST) -> NameSite | None:
        is_read = isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
        if not (is_read or isinstance(node, ast.Call)):
            return None
        sites = self.sites.names_ending_at(node)  # type: ignore[arg-type]
        return next((site for site in sites if self.editor.is_hooked(site.meaning.name)), None)

    def _name(self, site: NameSite) -> None:
        editor, meaning, node = self.editor, site.meaning, site.node
        call = node if node is not site.spelling and isinstance(node, ast.Call) else None
        trail = editor.branches.trail_at(node)
        # An alias holds whatever its assignment was rewritten to.
        if trail is None or (meaning.aliased and site.form is not Form.CALL):
            return
        # `try: xrange` must still fail, so that its handler defines the name for the rest.
        is_probe = isinstance(node, ast.Name) and isinstance(editor.scopes.parents[node], ast.Expr)
        if is_probe and editor.branches.is_tentative(node):
            return
        chain, use = editor.chain(node, site.form), editor.invocation(meaning.name, call)
        if meaning.ambiguous:
            match = chain.next_match(use, trail)
            is_assigned = meaning.binding is None or meaning.binding.imported is None
            if match and not (meaning.aliased or is_assigned) and match.hook.kind != "module":
                message = f"this may or may not be {meaning.name}, and was left as it is."
                editor.unit.doubt(editor.place(node), message, match.hook)
            return
        outcome = chain.follow(use, trail, Facts())
        binding = meaning.binding
        is_rebound = binding is not None and (binding.node, binding.name) in editor.rebound
        if not chain.edits:
            return
        new = as_one_call(use, outcome, site.form, editor.store)
        if meaning.aliased and new.has_arguments_of(use):
            return
        if call is None:
            editor.write(node, editor.spell(new.target, node), chain)
            return
        self._check(outcome, chain)
        is_spelled = new.target == use.target and not (meaning.aliased or is_rebound)
        callee = editor.text_of(site.spelling) if is_spelled else ""
        if new.has_arguments_of(use) and not new.is_method and new.target not in OPERATORS:
            editor.write(site.spelling, editor.spell(new.target, node), chain)
        else:
            editor.write_call(call, new, chain, callee)

    def _check(self, outcome: Outcome, chain: Chain) -> None:
        """Hold a rewritten call against today's signature."""
        new, hook = outcome.certain, chain.edits[-1]
        reason = chain.misfit(new) if new and chain.form is Form.CALL else None
        if new is not None and reason is not None:
            # Where the arguments are still the file's own, the call may be dead code.
            is_faulty = hook.kind not in ("adapter", "rename") and not isinstance(
                new.target, AdapterSource
            )
            is_sure = self.editor.unit.applicability(hook, "") is Applicability.APPLY
            if is_faulty and is_sure:
                self.editor.unit.problem(f"{chain.place}: {reason}.", hook)
            else:
                self.editor.unit.doubt(chain.place, f"{reason}.", hook)

    def _method(self, spelling: ast.Attribute, call: ast.Call | None) -> None:
        editor, method, node = self.editor, spelling.attr, call or spelling
        operator = SPECIAL_METHODS.get(method) or REFLECTED_METHODS.get(method)
        if not editor.is_hooked(operator or f".{method}") or not self.sites.is_method(spelling):
            return
        form, trail = self.sites.form_of(spelling), editor.branches.trail_at(node)
        use = editor.invocation(method, call, spelling.value)
        if operator and form is Form.CALL and len(use.args) == OPERATORS[operator]:
            use = Invocation(operator, use.args[:: -1 if method in REFLECTED_METHODS else 1])
        if trail is None or form is Form.MENTION or (not call and self.sites.is_data(spelling)):
            return
        chain = editor.chain(node, form if call else Form.VALUE)
        chain.is_quiet = not (call or self.sites.may_be_called(spelling))
        outcome = chain.follow(use, trail, Facts())
        if not chain.edits:
            return
        if call is not None:
            editor.write_call(call, as_one_call(use, outcome, form, editor.store), chain)
            return
        new, speller = bound_method(use, outcome, editor.store), editor.speller(node)
        editor.write(node, speller.callee(new) if new.is_method else speller.invocation(new), chain)

    def _inherited(self, call: ast.Call) -> bool:
        """`super().method(...)`, and the calls that reach the constructor of a base class."""
        editor, found = self.editor, self.sites.inherited_call(call)
        if found is None:
            return False
        base, method, skipped = found
        target = base if method == "__init__" else f"{base}.{method}"
        trail = editor.branches.trail_at(call) if editor.is_hooked(target) else None
        if trail is None:
            return False
        form = self.sites.form_of(call.func)
        chain, use = editor.chain(call, form), editor.invocation(target, call)
        if method != "__init__":
            enclosing = editor.scopes.enclosing_class(call)
            parameters = enclosing[1].args.args if enclosing else []
            use = replace(
                use, args=(variable(parameters[0].arg if parameters else "self"), *use.args)
            )
            outcome = chain.follow(use, trail, Facts())
            if chain.edits:
                editor.write_call(call, as_one_call(use, outcome, form, editor.store), chain)
            return True
        instance, use = use.args[:skipped], replace(use, args=use.args[skipped:])
        self._arguments(call, use, chain.follow(use, trail, Facts()), chain, instance)
        return True

    def _arguments(
        self,
        call: ast.Call,
        use: Invocation,
        outcome: Outcome,
        chain: Chain,
        first: tuple[object, ...] = (),
    ) -> None:
        """Rewrite a call's arguments. What it calls is named, and so migrated, elsewhere."""
        editor, new = self.editor, outcome.certain
        if new is not None and new.has_arguments_of(use):
            return
        if new is None or as_one_call(use, outcome, Form.CALL, editor.store) is not new:
            message = "the arguments of this call could not be rewritten in their order."
            editor.unit.doubt(chain.place, message, chain.edits[-1])
            return
        rewritten = Invocation("the.callee", (*first, *new.args), new.kwargs)
        editor.write_call(call, rewritten, chain, editor.text_of(call.func))
