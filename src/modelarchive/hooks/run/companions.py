"""Dates torchvision, each release of which is built for one torch, by a file's torch."""

from __future__ import annotations

from modelarchive.releases import Release, release_numbers

COMPANION = "torchvision"


def companion_of(torch: Release | None) -> Release | None:
    """The releases of torchvision that go with those of torch."""
    if torch is None:
        return None
    likeliest, is_range = _minor(torch.version), torch.basis == "inferred"
    first = torch.earliest if is_range else torch.version
    end: int | None = likeliest + 1
    if is_range and torch.before:
        # A range that stops short of a patch release still holds some of that series.
        end = max(likeliest + 1, _minor(torch.before) + (len(release_numbers(torch.before)) > 2))
    elif is_range:
        end = None
    return Release(
        f"0.{likeliest}",
        "inferred",
        earliest=f"0.{_minor(first)}" if first else None,
        before=f"0.{end}" if end else None,
        evidence=("it is built for the file's torch",),
    )


def _minor(torch: str) -> int:
    """The second number of the torchvision that came out with this torch."""
    major, minor, *_ = (*release_numbers(torch), 0, 0)
    if major >= 2:
        return 15 + minor + 100 * (major - 2)
    return 2 if major == 0 else minor + (2 if minor < 3 else 1)
