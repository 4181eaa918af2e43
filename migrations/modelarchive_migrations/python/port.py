"""Python 2 source, as text. Changes to single names and operators have hooks of their own."""

from modelarchive.hooks import Meta, import_hook
from modelarchive_migrations.python.async_name import rename_async
from modelarchive_migrations.python.two.comprehensions import share_scope
from modelarchive_migrations.python.two.dict_order import keep_hash_order
from modelarchive_migrations.python.two.exec_scope import warn_of_exec
from modelarchive_migrations.python.two.lists import keep_lists
from modelarchive_migrations.python.two.methods import rename_methods
from modelarchive_migrations.python.two.ordering import order_none_first, sort_by_key
from modelarchive_migrations.python.two.relative_imports import make_imports_explicit
from modelarchive_migrations.python.two.special_methods import alias_special_methods
from modelarchive_migrations.python.two.syntax import port_syntax
from modelarchive_migrations.python.two.text import keep_strings_alike

# Lists come before methods, which turns `iteritems()` into an `items()` that was never a list.
_RULES = (
    share_scope,
    keep_hash_order,
    keep_lists,
    rename_methods,
    alias_special_methods,
    sort_by_key,
    order_none_first,
    keep_strings_alike,
    warn_of_exec,
    make_imports_explicit,
)


@import_hook(saved_with="python<3", per="module")
def port_python_2(meta: Meta) -> None:
    """Port Python 2's syntax, imports, lists, dictionaries and special methods."""
    rename_async(meta)
    try:
        meta.module_src = port_syntax(meta)
    except SyntaxError:
        meta.warn(
            f"{meta.module_name} is not valid Python 2, for which it was taken to be written. "
            'If it has been ported, say so with source_for="python==3".'
        )
        return
    source = meta.parse()
    for rule in _RULES:
        if source is not None:
            rule(source)
            if source.commit():
                source = meta.parse()
