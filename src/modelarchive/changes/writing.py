"""Changes as the source of hooks. A release's text enters it only as comments and literals."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from modelarchive.changes.attributes import AttributeEdits
from modelarchive.changes.canonical import plain, text_of, variable
from modelarchive.changes.comparison import Change
from modelarchive.changes.signatures import CallEdits
from modelarchive.fit.methods import own_attribute
from modelarchive.syntax.nodes import literal_value
from modelarchive.util.text import counted, one_line

_MOST_DIFF_LINES = 60
_WIDTH = 100
_NAMES = (
    "checked",
    "register_functional_loader",
    "register_module_loader",
    "register_op_loader",
    "rename",
    "unchecked",
)
_MOVE = '''\
def move(module, old, new):
    """Give an attribute, a tensor or a submodule its new name."""
    for held in (module.state, module.tensors, module.submodules):
        if old in held:
            held[new] = held.pop(old)
'''
_HOW_TO_FINISH = """\
# Nothing below is mended yet. A model that reaches an `unchecked` name keeps its own copy of the
# library, or else gets a warning. For each one, read the diff, and then either
#   - change `unchecked` to `checked`, if the outputs stay the same; or
#   - write a hook, and delete the `unchecked` line. An adapter puts back the old behaviour:
#         @modelarchive.adapter("its.old.name", saved_with=BEFORE)
#         def old_name(x): ...
# Docstrings, annotations and comments are left out of the diffs."""


def literal(name: str) -> str:
    return f'"{name}"' if re.fullmatch(r"[\w.:<+!-]+", name) else repr(name)


def pack(old: str, new: str, boundary: str, packages: dict[str, str], changes: list[Change]) -> str:
    """A whole file. `old` and `new` say what was compared."""
    renames = [_call("rename", [literal(a), literal(b)], "BEFORE") for a, b in packages.items()]
    stubs = [stub(change, "BEFORE") for change in changes if change.open]
    sections = {
        "Moved modules": ["\n".join(renames)] * bool(renames),
        "Renamed names, and changed arguments and attributes": mending(changes, "BEFORE"),
        f"To do: {counted(len(stubs), 'definition')}": [_HOW_TO_FINISH, *stubs] * bool(stubs),
    }
    blocks = [
        block for title, parts in sections.items() if parts for block in [_heading(title), *parts]
    ]
    body = "\n\n\n".join(blocks) or "# Nothing is left to do."
    about = f"Hooks that take models from {one_line(old)} to {one_line(new)}."
    start = (
        f"# {about}\n\n{imports(body)}\n\n"
        "# The hooks apply to every release before this one. If a change came earlier, give its\n"
        f"# hook the release that made it.\nBEFORE = {literal(boundary)}"
    )
    return "\n\n\n".join(filter(None, [start, _MOVE.strip() * ("    move(" in body), body])) + "\n"


def suggestion(change: Change, boundary: str) -> str:
    """What to paste for one definition, as the draft would have it."""
    hook = "\n\n\n".join(mending([change], literal(boundary)))
    remarks = [
        _comment(line) for lines in change.open.values() for line in lines[:_MOST_DIFF_LINES]
    ]
    remarks[:0] = ["# Its code has changed too, which this does not mend:"] * bool(remarks)
    parts = [imports(hook), _MOVE.strip() * ("    move(" in hook), "\n".join([*remarks, hook])]
    return "\n\n".join(filter(None, parts)) + "\n"


def to_fill_in(kind: str | None, name: str, boundary: str | None, notes: list[str]) -> str:
    """What to paste for a name of which nothing is known but that it is gone."""
    hook = skeleton(kind, name, boundary and literal(boundary), "its.new.name")
    return "\n".join([imports(hook), "", *map(_comment, notes), hook, ""])


def imports(body: str) -> str:
    names = [
        n
        for n in _NAMES
        if re.search(rf"(?m)^(# )?@?{n}\(", body) or n == "checked" * ("unchecked(" in body)
    ]
    lines = ["from torch import nn\n"] * ("submodules.setdefault(" in body)
    line = f"from modelarchive import {', '.join(names)}"
    wrapped = "from modelarchive import (\n" + "".join(f"    {name},\n" for name in names) + ")"
    return "\n".join(lines + [line if len(line) <= _WIDTH else wrapped] * bool(names))


def _heading(title: str) -> str:
    return f"# --- {title} ".ljust(_WIDTH, "-")


def _comment(line: str) -> str:
    return f"# {one_line(line)}".rstrip()


def _call(function: str, arguments: list[str], boundary: str) -> str:
    arguments = [*arguments, f"saved_with={boundary}"]
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= _WIDTH:
        return line
    return f"{function}(\n" + "".join(f"    {each},\n" for each in arguments) + ")"


def _listed(names: list[str]) -> str:
    line = ", ".join(map(literal, names))
    if len(line) > _WIDTH - 8 and len(names) > 1:
        return "[\n" + "".join(f"        {literal(name)},\n" for name in names) + "    ]"
    return line if len(names) == 1 else f"[{line}]"


class _Hook(NamedTuple):
    kind: str
    body: tuple[str, ...]


def _function_for(change: Change) -> _Hook | None:
    calls = change.calls
    if change.old.kind == "class":
        body = list(_attribute_lines(change.attributes, change.is_a_layer))
        if calls:
            body += ["for call in module.constructions:", *(f"    {s}" for s in _call_lines(calls))]
        return _Hook("module", tuple(body)) if body else None
    if not (calls.defaults or calls.moved):
        return None
    # A function can have only one hook for a release, so this one renames it too.
    target = [f"call.target = {literal(change.public)}"] * bool(change.lost)
    return _Hook("functional", (*target, *_call_lines(calls)))


def _rename_for(change: Change, boundary: str) -> str | None:
    if change.old.kind == "class" or not change.calls:
        arguments = [_listed(change.lost), literal(change.public)] if change.lost else []
    elif _function_for(change) is None:
        keywords = ", ".join(f"{literal(a)}: {literal(b)}" for a, b in change.calls.renamed.items())
        arguments = [_listed(change.paths), literal(change.public), f"keywords={{{keywords}}}"]
    else:
        return None
    return _call("rename", arguments, boundary) if arguments else None


def mending(changes: list[Change], boundary: str) -> list[str]:
    """The hooks for what is mechanical. Definitions that need the same one share it."""
    changes = [change for change in changes if change.new is not None]
    targets: dict[_Hook, list[str]] = {}
    for change in changes:
        if hook := _function_for(change):
            targets.setdefault(hook, []).extend(change.paths)
    blocks = ["\n".join(filter(None, (_rename_for(change, boundary) for change in changes)))]
    for (kind, body), names in targets.items():
        decorator = _call(f"@register_{kind}_loader", list(map(literal, names)), boundary)
        parameter = "module" if kind == "module" else "call"
        blocks.append(
            f"{decorator}\ndef _({parameter}):\n" + textwrap.indent("\n".join(body), "    ")
        )
    return list(filter(None, blocks))


def _call_lines(edits: CallEdits) -> Iterator[str]:
    for name, (value, position) in edits.defaults.items():
        keeping = f"call.kwargs.setdefault({literal(name)}, {_value(value)})"
        yield from (
            [keeping]
            if position is None
            else [f"if len(call.args) <= {position}:", f"    {keeping}"]
        )
    for old, new in edits.renamed.items():
        yield f"if {literal(old)} in call.kwargs:"
        yield f"    call.kwargs[{literal(new)}] = call.kwargs.pop({literal(old)})"
    if edits.moved:
        names = ", ".join(map(literal, edits.moved))
        yield f"call.kwargs.update(zip([{names}], call.args[{edits.first_moved}:]))"
        yield f"del call.args[{edits.first_moved}:]"
    for name, value in edits.added.items():
        yield f"call.kwargs.setdefault({literal(name)}, {_value(value)})"


def _value(text: str) -> str:
    return re.sub(r"^'([\w .-]*)'$", r'"\1"', text)


def _attribute_lines(edits: AttributeEdits, is_a_layer: bool) -> Iterator[str]:
    def saved(node: ast.AST) -> ast.AST | None:
        name = own_attribute(node)
        return variable(f"module.state[{literal(name)}]") if name else None

    for name, value in edits.added.items():
        if isinstance(value, ast.Call):
            layer = text_of(value.func).removeprefix("torch.")
            rates = [
                literal_value(each) for each in [*value.args, *(k.value for k in value.keywords)]
            ]
            made = f"{layer}({'0.0' * ('Dropout' in layer and bool(rates))})"
            holder = "submodules" if is_a_layer else "state"
            yield f"module.{holder}.setdefault({literal(name)}, {made})"
        else:
            computed = _value(text_of(plain(value, saved)))
            yield f"module.state.setdefault({literal(name)}, {computed})"
    for old, new in edits.renamed.items():
        yield f"move(module, {literal(old)}, {literal(new)})"


def stub(change: Change, boundary: str) -> str:
    """What is left to a person: the diffs, a hook to fill in, and the mark that it is not done."""
    lines = []
    for name, remarks in change.open.items():
        more = len(remarks) - _MOST_DIFF_LINES
        shown = remarks[:_MOST_DIFF_LINES] + [f"... and {counted(more, 'more line')}"] * (more > 0)
        lines += [_comment(name), *(_comment(f"  {line}") for line in shown)]
    if change.candidates:
        lines.append(_comment(f"  It may have become {' or '.join(change.candidates)}."))
    if change.new is None or change.calls.problems or change.attributes.unknown:
        new = None if change.new else next(iter(change.candidates), "its.new.name")
        kind = {"class": "module", "function": "functional"}.get(change.old.kind)
        if (kind or new) and not (change.calls or change.attributes):
            lines += [
                "#",
                *map(_comment, skeleton(kind, change.old.name, boundary, new).split("\n")),
            ]
    return "\n".join([*lines, _call("unchecked", list(map(literal, change.open)), boundary)])


def skeleton(kind: str | None, name: str, boundary: str | None, new: str | None) -> str:
    """A hook to fill in. `kind` is "module", "functional" or "op", or None for a rename."""
    since = f", saved_with={boundary}" if boundary else ""
    if kind is None:
        return f"rename({literal(name)}, {literal(new or name)}{since})"
    subject = "module" if kind == "module" else "call"
    parts = "module.state and module.tensors" if kind == "module" else "call.args and call.kwargs"
    body = f"...  # Edit {parts}, or set {subject}.target to an adapter."
    if new:
        body = f"{subject}.target = {literal(new)}  # Edit {parts} too, if they have changed."
    return f"@register_{kind}_loader({literal(name)}{since})\ndef _({subject}):\n    {body}"
