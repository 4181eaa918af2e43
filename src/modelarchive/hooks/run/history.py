"""Questions about the hooks that a graph or a module has already had."""

from __future__ import annotations

from modelarchive.contents import History
from modelarchive.hooks.registry import USER, Hook
from modelarchive.hooks.run.doubts import HOOK_TAG
from modelarchive.hooks.run.units import Run
from modelarchive.releases import Stack


def restate(history: History, given: Stack) -> bool:
    """Take the user's word for the releases. True if that changes any."""
    before = history.written_for
    history.written_for = {**before, **given}
    return history.written_for != before


def is_outdated(history: History, run: Run) -> bool:
    """Whether a hook that it has had is at another revision, or is for a newer library."""
    return any(
        hook.revision > history.applied[hook.id] or not run.has_passed(hook.boundary)
        for hook in run.hooks
        if hook.id in history.applied
    )


def unavailable(history: History, hooks: list[Hook]) -> list[str]:
    """The hooks that it has had, and that migrating again would lose."""
    revisions = {hook.id: hook.revision for hook in hooks}
    # A pack that is installed and no longer has a hook has withdrawn it.
    packs = {hook.pack for hook in hooks} - {USER}
    # A file of hooks may have been published as a pack since, and must not be applied twice.
    subjects = {_subject(hook.id) for hook in hooks if hook.id not in history.applied}
    return [
        applied
        for applied, revision in history.applied.items()
        if (
            revisions[applied] < revision
            if applied in revisions
            else applied.partition(":")[0] not in packs and _subject(applied) not in subjects
        )
    ]


def _subject(id: str) -> str:
    """An id without its pack. One that has no boundary may mean anything to another pack."""
    return id.partition(":")[2] if "<" in id else id


def forget(history: History) -> None:
    history.applied, history.brought_to = {}, {}
    withdraw_doubts(history)


def withdraw_doubts(history: History) -> None:
    history.doubts = [doubt for doubt in history.doubts if not HOOK_TAG.search(doubt)]
