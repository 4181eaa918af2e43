"""Whether a live function is what a piece of source compiles to."""

from __future__ import annotations

import ast
import dis
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from modelarchive.quiet import without_warnings

#: Instructions that depend on line breaks, or on what else the module imports.
_INCIDENTAL = frozenset({"NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN"})
_KINDS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE


def compiled(tree: ast.Module, flags: int = 0) -> CodeType:
    with without_warnings():
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return compile(tree, "<stored>", "exec", flags, dont_inherit=True)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def is_same_code(live: CodeType, candidate: CodeType) -> bool:
    """Whether the two do the same, wherever they stand in their files."""
    if live.co_name != candidate.co_name:
        return False
    if live == candidate or _fingerprint(live) == _fingerprint(candidate):
        return True
    # pytest rewrites the asserts in a test module, which leaves only the position to go by.
    rewritten = any("@pytest_ar" in code.co_names for code in [live, *nested_code(live)])
    return rewritten and candidate.co_firstlineno == live.co_firstlineno


def _fingerprint(code: CodeType) -> tuple[Any, ...]:
    instructions: list[Any] = []
    positions = {}
    for instruction in dis.get_instructions(code):
        positions[instruction.offset] = len(instructions)
        if instruction.opname not in _INCIDENTAL:
            instructions.append(instruction)
    jumps = {*dis.hasjrel, *dis.hasjabs}
    steps = [
        (
            "LOAD_ATTR" if step.opname == "LOAD_METHOD" else step.opname,
            positions.get(step.argval) if step.opcode in jumps else _operand(step.argval),
        )
        for step in instructions
    ]
    counts = (code.co_argcount, code.co_kwonlyargcount)
    return counts, code.co_varnames[: sum(counts)], code.co_flags & _KINDS, steps


def _operand(value: object) -> object:
    if isinstance(value, CodeType):
        # A class body holds its own line number and qualified name.
        is_function = value.co_flags & inspect.CO_OPTIMIZED
        return _fingerprint(value) if is_function else list(map(_fingerprint, nested_code(value)))
    if isinstance(value, str) and "<locals>" in value:
        return value.rpartition(".")[2]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
