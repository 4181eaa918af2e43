"""What to say of the libraries that an archive needs and does not carry."""

from __future__ import annotations

import json

from modelarchive.contents import Contents
from modelarchive.environment.installed import distributions, is_platform, locate
from modelarchive.environment.well_known import can_be_fetched
from modelarchive.releases import public


def saved_release(contents: Contents, module: str) -> str:
    """The library of a module as it was saved with, as "timm 0.6.13". Empty if that is unknown."""
    for name, tops in contents.requirements.items():
        release = contents.history.written_for.get(name)
        if module.partition(".")[0] in tops and release and release.basis != "inferred":
            return f"{name} {release.version}"
    return ""


def absent(contents: Contents) -> list[str]:
    return [
        name
        for name, tops in sorted(contents.requirements.items())
        if any(locate(top) is None for top in tops)
    ]


def pin(contents: Contents, name: str) -> str:
    release = contents.history.written_for.get(name)
    return f"{name}=={public(release.version)}" if release and release.basis != "inferred" else name


def advice(contents: Contents) -> str:
    """How to get the releases that it was saved with. Empty if they are all here."""
    missing, installed = absent(contents), distributions()
    moved = [
        name
        for name, tops in sorted(contents.requirements.items())
        if name in installed and name not in missing and not all(map(is_platform, tops))
        if pin(contents, name) not in (name, f"{name}=={public(installed[name].version)}")
    ]
    parts = []
    if missing:
        pins = " ".join(pin(contents, name) for name in missing)
        parts.append(f"It was saved with these, which are missing: pip install {pins}")
    if moved:
        found = ", ".join(f"{name} {installed[name].version}" for name in moved)
        pins = " ".join(pin(contents, name) for name in moved)
        parts.append(f"It was saved with other releases than {found}: pip install {pins}")
    tops = {name: contents.requirements[name] for name in [*missing, *moved]}
    if names := [n for n in tops if all(can_be_fetched(t) and not is_platform(t) for t in tops[n])]:
        parts.append(f"Or have the archive carry them: migrate with fetch={json.dumps(names)}.")
    return "\n".join(parts)
