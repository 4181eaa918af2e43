"""From the evidence in a file to the stack that wrote it."""

from __future__ import annotations

from itertools import accumulate, pairwise

from modelarchive.formats.evidence import Evidence, Sign
from modelarchive.releases import RELEASED, Release, Stack, release_numbers
from modelarchive.report import Report

#: Months by which the release in common use trails the newest.
_LAG = {"python": 12, "numpy": 0}
#: A library's release, and the first torch that was built for it.
_FIRST_TORCH = (
    ("python", "3.8", "1.4"),
    ("python", "3.9", "1.7"),
    ("python", "3.10", "1.10"),
    ("python", "3.11", "1.13"),
    ("python", "3.12", "2.2"),
    ("python", "3.13", "2.5"),
    ("numpy", "2", "2.3"),
)


def infer_stack(evidence: Evidence, given: Stack, report: Report) -> Stack:
    """The releases that wrote a file. What the user says wins, with a warning if it cannot be."""
    if evidence.python2:
        evidence.add("python", "it holds Python 2's strings", before="3")
        evidence.add("torch", "Python 2 wrote it", before="1.6")
        evidence.add("numpy", "Python 2 wrote it", before="1.17")
    elif evidence.pickled:
        evidence.add("python", "it holds none of Python 2's strings", "3")
    stack: Stack = {}
    for library in dict.fromkeys([*RELEASED, *evidence.signs, *evidence.recorded, *given]):
        found = [] if library in evidence.recorded else evidence.signs.get(library, [])
        signs = _consistent(library, found, report)
        if library in given:
            stack[library] = given[library]
            _check_given(library, given[library], signs, evidence.recorded.get(library), report)
        elif library in evidence.recorded:
            stack[library] = Release(evidence.recorded[library])
        else:
            stack[library] = _inferred(library, signs, evidence.suggestions.get(library, []), stack)
        if library == "torch":
            _follow_torch(stack["torch"], evidence)
    return stack


def _follow_torch(torch: Release, evidence: Evidence) -> None:
    """What a release of torch says of the libraries beside it."""
    for library, boundary, first_torch in _FIRST_TORCH:
        older = torch.precedes(first_torch) and not torch.straddles(first_torch)
        floors = [release_numbers(sign.earliest or "") for sign in evidence.signs.get(library, ())]
        if older and max(floors, default=()) < release_numbers(boundary):
            evidence.add(library, f"torch is older than {first_torch}", before=boundary)
    if not (torch.precedes("1.6") or torch.straddles("1.6") or evidence.python2):
        evidence.add("python", "torch is 1.6 or later", "3")


def _consistent(library: str, signs: list[Sign], report: Report) -> list[Sign]:
    """The signs that set the range. Objects keep old traits when a newer release saves them."""
    lower = max(
        (sign for sign in signs if sign.earliest),
        key=lambda sign: release_numbers(sign.earliest or ""),
        default=None,
    )
    floor = release_numbers(lower.earliest or "") if lower else ()
    uppers = sorted(
        (sign for sign in signs if sign.before), key=lambda s: release_numbers(s.before or "")
    )
    stale = [sign for sign in uppers if release_numbers(sign.before or "") <= floor]
    if stale:
        report.warnings.append(
            f"The file shows two releases of {library}: {stale[0]}, yet {lower}. It was probably "
            "loaded and saved again, and is taken to be written for the later one. If the model "
            f'last ran correctly on the earlier one, pass saved_with="{library}==<that release>".'
        )
    return list(dict.fromkeys(filter(None, [lower, *uppers[len(stale) :][:1]])))


def _check_given(
    library: str, given: Release, signs: list[Sign], recorded: str | None, report: Report
) -> None:
    against = [str(sign) for sign in signs if not sign.allows(given.version)]
    if recorded and release_numbers(recorded)[:2] != release_numbers(given.version)[:2]:
        against.append(f"it records {recorded}")
    if against:
        says = "The reference has" if given.evidence else "saved_with says"
        report.warnings.append(
            f"{says} {library} {given.version}, which is used, but the file disagrees: "
            f"{'; '.join(against)}. Check that {given.version} is the release that wrote it."
        )


def _inferred(library: str, signs: list[Sign], suggestions: list[Sign], stack: Stack) -> Release:
    earliest = signs[0].earliest if signs else None
    before = signs[-1].before if signs else None
    reasons = list(map(str, signs))
    allowed = [v for v in RELEASED.get(library, ()) if all(sign.allows(v) for sign in signs)]
    for suggestion in suggestions:
        likelier = list(filter(suggestion.allows, allowed))
        if likelier and likelier != allowed:
            allowed = likelier
            reasons.append(suggestion.reason)
    if not allowed:
        version = earliest or "0"
    elif library == "torch":
        version = _median(allowed)
    else:
        version = _contemporary(library, allowed, stack["torch"])
    return Release(version, "inferred", earliest, before, tuple(reasons))


def _median(allowed: list[str]) -> str:
    """The release that was newest at the middle of their time.

    Whichever boundary a hook asks about, the median is on its likelier side.
    """
    dates = RELEASED["torch"]
    months = {version: dates[later] - dates[version] for version, later in pairwise(dates)}
    months["1.4"] += 3  # As the last for Python 2 on most systems, it stayed in use for longer.
    totals = list(accumulate(months.get(version, 3) for version in allowed))
    return next(v for v, total in zip(allowed, totals, strict=True) if 2 * total >= totals[-1])


def _contemporary(library: str, allowed: list[str], torch: Release) -> str:
    dates = RELEASED["torch"]
    then = max([date for v, date in dates.items() if not torch.precedes(v)], default=0)
    in_use = [v for v in allowed if RELEASED[library][v] + _LAG[library] <= then]
    return in_use[-1] if in_use else allowed[0]


def describe(library: str, release: Release) -> str:
    """The note that says what was assumed of one library, and why."""
    known = Sign("", release.earliest, release.before)
    certain = f"Possible releases: {known.range if any(known) else 'any'}"
    reasons = f". Evidence: {'; '.join(release.evidence)}" if release.evidence else ""
    return f"Assumed {library} {release.version}. {certain}{reasons}."
