"""A list comprehension had no scope of its own: its variables outlived it, and in a class body it
saw the class's names."""

import ast

from modelarchive.hooks import Source

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def share_scope(source: Source) -> None:
    for comprehension in source.nodes(ast.ListComp):
        if isinstance(source.scope(comprehension), ast.ClassDef):
            _pass_class_names(source, comprehension)
            continue
        for clause in comprehension.generators:
            names = [node.id for node in source.nodes(ast.Name, clause.target)]
            leaked = [name for name in names if _is_read_later(source, comprehension, name)]
            if leaked:
                _leak(source, comprehension, clause, leaked)


def _pass_class_names(source: Source, comprehension: ast.ListComp) -> None:
    if any(isinstance(outer, _COMPREHENSIONS) for outer in source.ancestors(comprehension)):
        return
    scope = source.scope(comprehension)
    first = set(ast.walk(comprehension.generators[0].iter))  # which still sees the class
    inner = [node for node in source.nodes(ast.Name, comprehension) if node not in first]
    names = {
        node.id: None
        for node in inner
        if not _is_loop_variable(source, node)
        and any(
            _position(binding) < _position(comprehension)
            for binding in source.variables(scope).get(node.id, ())
        )
    }
    if names:
        listed = ", ".join(names)
        source.wrap(comprehension, f"(lambda {listed}: ", f")({listed})")


def _leak(
    source: Source, comprehension: ast.ListComp, clause: ast.comprehension, names: list[str]
) -> None:
    """Loop over new names, and assign each value to the old name in the enclosing scope."""
    is_nested = any(isinstance(outer, _COMPREHENSIONS) for outer in source.ancestors(comprehension))
    rebinds = [
        node
        for node in source.nodes(ast.Name, comprehension)
        if node.id in names and isinstance(node.ctx, ast.Store)
    ]
    if is_nested or len(rebinds) > len(names):
        source.warn(
            comprehension,
            f"In Python 2 this comprehension also set `{names[0]}` for the code after it. "
            "Python 3 does not, so that code may see another value.",
        )
        return
    for node in rebinds:
        source.replace(node, f"_{node.id}_item")
    assignments = ", ".join(f"{name} := _{name}_item" for name in names)
    end = source.span(clause.iter)[1]
    # Go past parentheses that close around the iterable.
    opened = source.text[source.span(clause.target)[1] : source.span(clause.iter)[0]]
    for _ in range(opened.rpartition("in")[2].count("(")):
        end = source.text.index(")", end) + 1
    source.splice(end, end, f" if [{assignments}]")


def _is_read_later(source: Source, comprehension: ast.ListComp, name: str) -> bool:
    """Whether code outside the comprehension can read the value that it left in `name`."""
    scope = source.scope(comprehension)
    inside = set(ast.walk(comprehension))
    uses = [
        node
        for node in source.nodes(ast.Name, scope)
        if node.id == name
        and node not in inside
        and source.scope(node) is scope
        and not _is_loop_variable(source, node)
    ]
    loops = [
        node for node in source.ancestors(comprehension) if isinstance(node, ast.For | ast.While)
    ]
    loops = [loop for loop in loops if source.scope(loop) is scope]
    reads = [node for node in uses if _reads(source, node)]
    stores = [node for node in uses if not _reads(source, node)]
    for read in reads:
        covering = [store for store in stores if _always_precedes(source, store, read)]
        if _position(read) > _position(comprehension):
            statement = next(n for n in source.ancestors(comprehension) if isinstance(n, ast.stmt))
            if not any(_position(store) >= _position(statement) for store in covering):
                return True
            continue
        for loop in loops:
            body = {node for statement in loop.body for node in ast.walk(statement)}
            if read in body and not any(loop in source.ancestors(store) for store in covering):
                return not any(_is_overwritten(source, comprehension, store) for store in stores)
    return False


def _is_overwritten(source: Source, comprehension: ast.ListComp, store: ast.Name) -> bool:
    return any(
        isinstance(node, ast.Assign) and store in node.targets
        for node in source.ancestors(comprehension)
    )


def _reads(source: Source, node: ast.Name) -> bool:
    parent = source.parents[node]
    return isinstance(node.ctx, ast.Load) or isinstance(parent, ast.AugAssign)


def _always_precedes(source: Source, store: ast.Name, read: ast.Name) -> bool:
    """Whether every path to `read` through the block that holds `store` passes through it."""
    statement = next(node for node in source.ancestors(store) if isinstance(node, ast.stmt))
    if isinstance(statement, ast.For | ast.With):
        block = statement.body
    else:
        blocks = (value for _, value in ast.iter_fields(source.parents[statement]))
        block = next(value for value in blocks if isinstance(value, list) and statement in value)
        block = block[block.index(statement) + 1 :]
    return any(outer in block for outer in source.ancestors(read))


def _is_loop_variable(source: Source, node: ast.Name) -> bool:
    """Whether a comprehension around `node` binds its name."""
    return any(
        target.id == node.id
        for outer in source.ancestors(node)
        if isinstance(outer, _COMPREHENSIONS) and node not in ast.walk(outer.generators[0].iter)
        for clause in outer.generators
        for target in source.nodes(ast.Name, clause.target)
    )


def _position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)
