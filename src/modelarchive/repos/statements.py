"""What is doubtful about running the kept top-level statements of an old file's source again."""

from __future__ import annotations

from collections.abc import Iterator

from modelarchive.report.doubts import HERE, Doubt
from modelarchive.repos.command_line import parses_command_line
from modelarchive.repos.modules import RepoModule, TrainingScript
from modelarchive.syntax.parse import words_of
from modelarchive.syntax.slicing.modules import DRAWS, reads_outside
from modelarchive.syntax.slicing.registrations import changes_torch, last_words
from modelarchive.syntax.slicing.statements import Statement


def doubts_about_effects(source: RepoModule, kept: list[Statement]) -> Iterator[Doubt]:
    for statement in kept:
        place = source.place(statement.node.lineno)
        if changes_torch(source, statement):
            yield Doubt(
                place,
                f"{HERE} changes torch itself, so loading the model does that to the whole "
                "process.",
            )
        if _installs(statement):
            yield Doubt(
                place,
                f"{HERE} may install packages as the model is loaded. Take that out of the source.",
            )


def doubts_about_variables(script: TrainingScript, running: list[Statement]) -> Iterator[Doubt]:
    for name, statement in script.unsettled.items():
        yield Doubt(
            script.place(statement.node.lineno),
            f"The model reads the variable {name}, which {HERE} sets while training. That is not "
            "run, so give the variable its final value there.",
        )
    for statement in running:
        draws = any(DRAWS.fullmatch(call.rpartition(".")[2]) for call in statement.eager.calls)
        if draws or (reads_outside(statement) and not parses_command_line(statement.node)):
            yield Doubt(
                script.place(statement.node.lineno),
                f"The model depends on {HERE}, which "
                f"{'draws random numbers' if draws else 'reads from outside the script'} anew on "
                "every load. The file does not record the value that it had. If you know that "
                "value, write it into the source.",
            )


def _installs(statement: Statement) -> bool:
    """As `os.system("pip install ...")` does where an import has failed."""
    starts = last_words(statement.eager.calls) & {"system", "run", "call", "check_call", "Popen"}
    return bool(starts) and {"pip", "install"} <= words_of(" ".join(statement.strings))
