"""What users' programs and files can name, as lines of text that later releases must still give."""

import ast
import hashlib
import inspect
import re
import runpy
import sys
from importlib import import_module, metadata
from pathlib import Path

import typer

from modelarchive.cli import app
from modelarchive.formats.pretrained import calls
from modelarchive.hooks import registry
from modelarchive.hooks.adapters import store
from modelarchive.restore import allowed
from modelarchive.restore.build import Builder

ROOT = Path(__file__).parents[2]
RELEASES = ROOT / "tests" / "data" / "released"
PACK = "modelarchive_migrations"

PUBLIC_MODULES = ("", ".hooks", ".testing", ".distributed", ".lightning")
#: Private names that archives or users' own pickles hold.
PICKLED_NAMES = (
    "modelarchive.persistent.code",
    "modelarchive.persistent.new",
    "modelarchive.persistent.shell",
    "modelarchive.persistent.after",
    "modelarchive.restore.persistence.Keywords",
    "modelarchive.restore.missing.stand_in.StandIn",
    "modelarchive.proof.example.Example",
    "modelarchive.report.Report",
    "modelarchive.report.Change",
    "modelarchive.limits.Limits",
    f"{PACK}.transformers.models.rebuild_config",
    f"{PACK}.transformers.models.rebuild_model",
    f"{PACK}.transformers.alterations.apply",
    f"{PACK}.peft.rebuild_config",
    f"{PACK}.peft.rebuild_model",
    f"{PACK}.transformers.tokenizer.finish_tokenizer",
    f"{PACK}.transformers.tokenizer.set_attributes",
    f"{PACK}.sentence_transformers.finish_model",
    *(str(name) for key, name in vars(calls).items() if key.isupper()),
)
_PAGES = runpy.run_path(str(ROOT / "tools" / "reference_pages.py"))
_REQUIRES = " requires:"


def signature_facts(name, function):
    required = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind, label = parameter.kind, parameter.name
        if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{name} takes any {'keywords' if kind is parameter.VAR_KEYWORD else 'values'}"
            continue
        if kind is not parameter.KEYWORD_ONLY:
            yield f"{name} takes {label} at {position}"
        if kind is not parameter.POSITIONAL_ONLY:
            yield f"{name} takes {label}="
        if parameter.default is parameter.empty:
            required.append(label)
        elif type(parameter.default) is not object:
            yield f"{name} defaults {label} to {parameter.default!r}"
    yield " ".join([name + _REQUIRES, *required])


def _class_facts(name, cls):
    for base in cls.__mro__[1:-1]:
        if issubclass(cls, BaseException) or not base.__module__.startswith("modelarchive"):
            yield f"{name} is a {base.__name__}"
    is_ours = [base for base in cls.__mro__ if base.__module__.startswith("modelarchive")]
    is_plug_in = name.startswith(("modelarchive.distributed", "modelarchive.lightning"))
    # A plug-in's methods are its host's interface, and change with the host.
    for member, _ in (m for base in is_ours if not is_plug_in for m in _PAGES["members"](base)):
        yield f"{name}.{member.removesuffix('()')}"
        if member.endswith("()"):
            yield from signature_facts(f"{name}.{member[:-2]}", getattr(cls, member[:-2]))
    is_made_by_users = cls.__name__ in {*_PAGES["CONSTRUCTED"], "Reference", "Report", "Change"}
    if is_made_by_users or issubclass(cls, import_module("modelarchive").ArchiveError):
        yield from signature_facts(name, cls)


def api():
    for module in (import_module("modelarchive" + name) for name in PUBLIC_MODULES):
        for member in getattr(module, "__all__", None) or _documented_in(module):
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            yield name
            if inspect.isclass(value):
                yield from _class_facts(name, value)
            elif callable(value):
                yield from signature_facts(name, value)
    package = metadata.distribution("modelarchive")
    yield from (f"entry point {e.group} {e.name}" for e in package.entry_points)
    extras = package.metadata.get_all("Provides-Extra")
    yield from (f"extra {extra}" for extra in extras if not extra.startswith("dev"))


def _documented_in(module):
    prefix = module.__name__.removeprefix("modelarchive.") + "."
    names = " ".join(_PAGES["API"].values()).split()
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def command_line():
    group = typer.main.get_command(app)
    commands = {f"modelarchive {name}": command for name, command in group.commands.items()}
    for name, command in {"modelarchive": group, **commands}.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield from (f"{name} takes an argument at {at}" for at in range(len(arguments)))
        required = [str(at) for at, argument in enumerate(arguments) if argument.required]
        for option in (p for p in command.params if p not in arguments):
            required += option.opts[:1] if option.required else []
            choices = option.metavar.split("|") if "|" in (option.metavar or "") else []
            for flag in option.opts + option.secondary_opts:
                yield f"{name} {flag}" + ("" if option.is_flag else " VALUE")
                if option.multiple:
                    yield f"{name} {flag} can be repeated"
                yield from (f"{name} {flag} {c}" for c in choices)
        yield " ".join([name + _REQUIRES, *required])


def pickled_names():
    for name in PICKLED_NAMES:
        module, _, member = name.rpartition(".")
        value = getattr(import_module(module), member)
        yield name
        if inspect.isfunction(value):
            yield from signature_facts(name, value)
    yield from (f"modelarchive.format.{name}" for name in Builder({})._constructors)
    yield from (f"{name} needs no trust" for name in {*allowed.ALL, *allowed.CONSTRUCTORS})


def hook_ids():
    for hook in registry.registered():
        if hook.pack == "builtin":
            # A revision may rise and never fall, so a hook stands for its earlier ones too.
            yield from (f"{hook.id} revision {n}" for n in range(1, hook.revision + 1))


def _defined_in(body):
    for statement in body:
        if isinstance(statement, ast.If):
            yield from _defined_in(statement.body + statement.orelse)
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            yield from (name.id for name in names if isinstance(name.ctx, ast.Store))


def adapters():
    """The digest of each definition in the pack that a hook could copy into an archive."""
    registry.load_packs()
    for home in [name for name in sys.modules if name.startswith(PACK + ".")]:
        for name in _defined_in(ast.parse(inspect.getsource(sys.modules[home])).body):
            text = store._present_text(f"{home}.{name}")
            # Code that reads syntax trees is part of a hook, and runs while migrating.
            if text and not re.search(r"^(import|from) ast\b", text, re.M):
                yield f"{hashlib.sha256(text.encode()).hexdigest()}  {home}.{name}"


SURFACES = {
    "api.txt": api,
    "command-line.txt": command_line,
    "pickled-names.txt": pickled_names,
    "hook-ids.txt": hook_ids,
    "adapters.sha256": adapters,
}


def broken(released, today):
    """The released facts that no longer hold."""
    today = set(today)
    required = {
        name: set(arguments.split())
        for name, found, arguments in (fact.partition(_REQUIRES) for fact in today)
        if found
    }
    retired = getattr(sys.modules.get(PACK), "RETIRED_ADAPTERS", ())

    def holds(fact):
        name, is_requirement, arguments = fact.partition(_REQUIRES)
        if is_requirement:
            return name in required and required[name] <= set(arguments.split())
        return fact in today or fact.partition(" ")[0] in retired

    return [fact for fact in released if not holds(fact)]
