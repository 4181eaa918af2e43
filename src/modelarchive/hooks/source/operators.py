"""Rewriting operators, subscripts, and the statements that assign through them."""

from __future__ import annotations

import ast
from itertools import pairwise

from modelarchive.hooks.adapters.guards import as_one_call, has_effects, variable
from modelarchive.hooks.run.conditions import Facts
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.subjects.terms import Form, Invocation, Term
from modelarchive.hooks.targets import (
    BINARY,
    COMPARISONS,
    GETITEM,
    IN_PLACE,
    SETITEM,
    UNARY,
    as_written,
)
from modelarchive.hooks.uses.chain import Chain
from modelarchive.syntax.nodes import NOT_LITERAL, literal_value

Rewritten = tuple[Invocation, Chain]


def rewrite_operator(editor: Editor, node: ast.AST) -> None:
    found = None
    match node:
        case ast.BinOp(left=left, op=op, right=right):
            found = _through_hooks(editor, node, f"operator.{BINARY[type(op)][0]}", left, right)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in UNARY:
            if literal_value(node) is NOT_LITERAL:
                found = _through_hooks(editor, node, f"operator.{UNARY[type(op)][0]}", operand)
        case ast.Subscript(value=value, slice=index, ctx=ast.Load()):
            found = _through_hooks(editor, node, GETITEM, value, index)
        case ast.Compare():
            _comparison(editor, node)
        case ast.AugAssign():
            _in_place(editor, node)
        case ast.Assign():
            _assignment(editor, node)
    if found and isinstance(node, ast.expr):
        editor.write_call(node, *found)


def _through_hooks(editor: Editor, node: ast.AST, target: str, *operands: Term) -> Rewritten | None:
    if not editor.is_hooked(target) or editor.sites.is_annotation(node):
        return None
    trail, chain = editor.branches.trail_at(node), editor.chain(node, Form.CALL)
    terms = [editor.expression(o) if isinstance(o, ast.expr) else o for o in operands]
    use = Invocation(target, tuple(terms))
    outcome = trail and chain.follow(use, trail, Facts())
    if not outcome or not chain.edits:
        return None
    return as_one_call(use, outcome, Form.CALL, editor.store), chain


def _comparison(editor: Editor, node: ast.Compare) -> None:
    pairs = list(zip(node.ops, pairwise([node.left, *node.comparators]), strict=True))
    results = [
        _through_hooks(editor, node, f"operator.{COMPARISONS[type(op)][0]}", *operands)
        if type(op) in COMPARISONS
        else None
        for op, operands in pairs
    ]
    changed = [found for found in results if found]
    if len(pairs) == 1 and changed:
        editor.write_call(node, *changed[0])
    elif changed:
        speller, chain, texts = editor.speller(node), changed[0][1], []
        for (op, operands), found in zip(pairs, results, strict=True):
            # An operand in the middle is evaluated once, by the first comparison that has it.
            middle = operands[1]
            name = None
            if middle is not node.comparators[-1] and has_effects(middle):
                name = editor.imports.fresh("operand")
                editor.splicer.replace(middle, f"({name} := {editor.text_of(middle)})")
            if found:
                texts.append(speller.invocation(found[0]))
                chain.edits += found[1].edits if found[1] is not chain else []
            else:
                sign = ast.unparse(ast.Compare(ast.Name("a"), [op], [ast.Name("b")]))[1:-1]
                texts.append(sign.join(speller.operand(editor.expression(o)) for o in operands))
            if name:
                editor.splicer.replace(middle, name)
        editor.write(node, f"({' and '.join(texts)})", chain)


def _stored_to(editor: Editor, target: ast.Subscript, value: Term) -> Rewritten | None:
    return _through_hooks(editor, target, SETITEM, target.value, target.slice, value)


def _write_target(editor: Editor, target: ast.Subscript, found: Rewritten, value: Term) -> bool:
    """Rewrite `a[i]` of `a[i] = value`, if that is all that the hooks have changed."""
    new, chain = found
    if new.target != SETITEM or len(new.args) != 3 or new.args[2] is not value:
        return False
    editor.write(target, editor.speller(target).subscript(*new.args[:2]), chain)
    return True


def _assignment(editor: Editor, statement: ast.Assign) -> None:
    stores = [
        node
        for target in statement.targets
        for node in ast.walk(target)
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    ]
    is_simple = stores == statement.targets and len(stores) == 1
    for target in stores:
        value = editor.expression(statement.value) if is_simple else variable("value")
        found = _stored_to(editor, target, value)
        if found is None or _write_target(editor, target, found, value):
            continue
        if is_simple:
            first = _hoisted(editor, [statement.value] * has_effects(target))
            editor.write(statement, first + editor.speller(target).invocation(found[0]), found[1])
        else:
            message = "an assignment with several targets could not be rewritten."
            editor.unit.doubt(editor.place(target), message, found[1].edits[0])


def _in_place(editor: Editor, statement: ast.AugAssign) -> None:
    target, (name, _) = statement.target, BINARY[type(statement.op)]
    operator = IN_PLACE[f"operator.{name}"]
    computed = _through_hooks(editor, statement, operator, target, statement.value)
    if computed is None:
        _warn_if_only_plain(editor, statement, f"operator.{name}")
    result = variable("result")
    stored = _stored_to(editor, target, result) if isinstance(target, ast.Subscript) else None
    if computed is None and stored is None:
        return
    stays = stored is None or (stored[0].target == SETITEM and stored[0].args[2] is result)
    first = "" if computed is None and stays else _hoisted(editor, _parts_with_effects(target))
    if (
        stored
        and isinstance(target, ast.Subscript)
        and _write_target(editor, target, stored, result)
    ):
        stored = None
    if computed is None and stored is None:
        return
    speller = editor.speller(statement)
    operands = (editor.expression(target), editor.expression(statement.value))
    new, chain = computed or (Invocation(operator, operands), stored[1])  # type: ignore[index]
    if stored:
        chain.edits += stored[1].edits if stored[1] is not chain else []
        args = tuple(new if arg is result else arg for arg in stored[0].args)
        text = speller.invocation(Invocation(stored[0].target, args, stored[0].kwargs))
    elif (sign := _in_place_sign(new)) and getattr(new.args[0], "node", None) is target:
        text = f"{editor.splicer.text(target)} {sign}= {speller.term(new.args[1])}"
    else:
        text = f"{editor.splicer.text(target)} = {speller.invocation(new)}"
    editor.write(statement, first + text, chain)


def _in_place_sign(new: Invocation) -> str | None:
    signs = {IN_PLACE[f"operator.{name}"]: sign for name, sign in BINARY.values()}
    return signs.get(new.target) if isinstance(new.target, str) and len(new.args) == 2 else None


def _warn_if_only_plain(editor: Editor, statement: ast.AugAssign, plain: str) -> None:
    """`a /= b` has a target of its own, which the author of a hook for `a / b` may have missed."""
    index, unit = editor.unit.run.index, editor.unit
    covered = {(m.hook.pack, m.hook.boundary) for m in index.matches(IN_PLACE[plain])}
    operands = (editor.expression(statement.target), editor.expression(statement.value))
    for hook in (match.hook for match in index.matches(plain)):
        # The built-in pack has a hook for each in-place form that changed.
        if hook.pack == "builtin" or (hook.pack, hook.boundary) in covered or not unit.is_due(hook):
            continue
        is_possible = Facts().decide(hook.when, Invocation(plain, operands), Form.CALL) is not False
        if is_possible and editor.branches.trail_at(statement):
            message = (
                f"{as_written(plain)} has changed, and {as_written(IN_PLACE[plain])} here may have "
                "too. It was left as it is. Write it out in full to have it rewritten."
            )
            unit.doubt(editor.place(statement), message, hook)


def _parts_with_effects(node: ast.AST) -> list[ast.expr]:
    """What must be evaluated only once when a target is written out twice."""
    parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    found = []
    for part in filter(has_effects, parts):
        found += _parts_with_effects(part) if isinstance(part, ast.Tuple | ast.Slice) else [part]
    return found


def _hoisted(editor: Editor, parts: list[ast.expr]) -> str:
    """Statements that evaluate `parts` beforehand. Variables take their places."""
    statements = ""
    for part in filter(has_effects, parts):
        name = editor.imports.fresh("operand")
        statements += f"{name} = {editor.text_of(part)}; "
        editor.splicer.replace(part, name)
    return statements
