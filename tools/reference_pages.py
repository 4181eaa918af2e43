"""Writes docs/api.md and docs/cli.md from the docstrings and the commands' help."""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

import typer

from modelarchive.cli import app
from modelarchive.cli.outcome import EXIT_CODES_HELP

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by tools/reference_pages.py. -->"

#: The public names, by section. One with no module is in `modelarchive` itself.
API = {
    "Verbs": "save async_save load migrate verify open",
    "Arguments and results": "Example Limits Archive Report Change StandIn",
    "Hooks": "register_functional_loader register_tensor_method_loader register_op_loader "
    "register_module_loader import_hook rename adapter checked unchecked register_reducer "
    "hooks.without_warnings",
    "What hooks are given": "hooks.Subject hooks.Call hooks.Module hooks.Meta hooks.Expression "
    "hooks.Kind hooks.Reference hooks.Source",
    "Testing hooks": "testing.scoped_hooks testing.migrate_source testing.assert_migrates "
    "testing.Migrated",
    "Persistent classes": "persistent_class is_persistent upgrade",
    "Plug-ins": "distributed.ArchiveWriter distributed.ArchiveReader lightning.ArchiveCheckpointIO "
    "lightning.load_from_checkpoint",
    "Errors": "ArchiveError UnsupportedFormatError CorruptArchiveError UntrustedArchiveError "
    "CaptureError MigrationError ArchiveWarning",
}
#: Users make these themselves. The other classes are only handed to them.
CONSTRUCTED = {"Example", "Limits", "ArchiveWriter", "ArchiveReader", "ArchiveCheckpointIO"}


def call_form(name, thing):
    signature = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    text = f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"
    text = re.sub(r"<object object at \w+>", "...", text)
    return textwrap.fill(text, 100, subsequent_indent="    ")


def prose(thing):
    """A docstring as Markdown: `Args:` and its like become lists."""
    text = re.sub(r"\n {8}(?=\S)", " ", inspect.getdoc(thing) or "")
    text = re.sub(r"^ {4}(\w+): ", r"- `\1`: ", text, flags=re.M)
    return re.sub(r"^(Args|Raises|Attributes):$", r"\1:\n", text, flags=re.M)


def members(cls):
    """The documented fields, properties and methods that a class defines."""
    source = textwrap.dedent(inspect.getsource(cls))
    commented = re.findall(r"((?:^ +#: .*\n)+) +(?:self\.)?([a-z]\w*)", source, flags=re.M)
    for comment, name in commented:
        yield name, " ".join(re.sub(r" +#:", "", comment).split())
    for node in ast.parse(source).body[0].body:
        is_public = isinstance(node, ast.FunctionDef) and node.name[0] != "_"
        if is_public and ast.get_docstring(node) and cls.__name__ != "Limits":
            call = "" if node.decorator_list else "()"
            yield node.name + call, " ".join(ast.get_docstring(node).split("\n\n")[0].split())


def api_page():
    parts = ["# API", NOTICE, "`file` is a path, a URL or a binary file object."]
    for section, names in API.items():
        parts.append(f"## {section}")
        for dotted in names.split():
            module, _, name = f"modelarchive.{dotted}".rpartition(".")
            thing = getattr(import_module(module), name)
            parts.append(f"### `{dotted}`")
            if name in CONSTRUCTED or not inspect.isclass(thing):
                parts.append(f"```text\n{call_form(name, thing)}\n```")
            parts.append(prose(thing))
            if inspect.isclass(thing) and not module.endswith(("distributed", "lightning")):
                parts.append("\n".join(f"- `{name}`: {text}" for name, text in members(thing)))
    return "\n\n".join(filter(None, parts)) + "\n"


def cli_page():
    parts = [
        "# Command line",
        NOTICE,
        "`python -m modelarchive` is the same command. `modelarchive --install-completion` sets up "
        "completion for your shell.",
        EXIT_CODES_HELP,
    ]
    commands = typer.main.get_command(app).commands
    options = {
        name: {option_row(p) for p in command.params if is_option(p)}
        for name, command in commands.items()
    }
    shared = {row for rows in options.values() for row in rows if is_shared(row, options)}
    for name, command in commands.items():
        arguments = [p.metavar or p.name.upper() for p in command.params if not is_option(p)]
        parts += [f"## `{' '.join([name, *arguments])}`", inspect.cleandoc(command.help)]
        parts.append(table(sorted(options[name] - shared)))
        if also := sorted(re.search(r"--[\w-]+", row[0])[0] for row in options[name] & shared):
            parts.append("Shared options: " + ", ".join(f"`{flag}`" for flag in also) + ".")
    parts += ["## Shared options", table(sorted(shared))]
    return "\n\n".join(filter(None, parts)) + "\n"


def is_option(parameter):
    return parameter.param_type_name == "option"


def is_shared(row, options):
    return sum(row in rows for rows in options.values()) > 1


def option_row(option):
    flags = " / ".join(option.opts + option.secondary_opts)
    return flags if option.is_flag else f"{flags} {option.metavar}", option.help


def table(rows):
    lines = ["| `{}` | {} |".format(flag.replace("|", r"\|"), text) for flag, text in rows]
    return "\n".join(["| Option | Meaning |", "|---|---|", *lines]) if rows else ""


PAGES = {"api.md": api_page, "cli.md": cli_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (DOCS / page).write_text(write())
