"""Manifests and changes in words: what the commands print and a notebook shows."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from modelarchive.tensors.dtypes import DTYPES
from modelarchive.util.text import byte_size, counted, one_line, table

_MOST_ROWS = 60
_MOST_NAMES = 12
#: Dots beyond these stay in a row's label, so that drawing a deep graph does not recurse.
_MOST_LEVELS = 24


@dataclass
class _Branch:
    children: dict[str, _Branch] = field(default_factory=dict)
    description: str = ""
    tensors: int = 0
    elements: int = 0
    nbytes: int = 0


def summarise(name: str, manifest: dict[str, Any], everything: bool = False) -> str:
    lines = [
        one_line(name),
        table([[f"  {label}", text] for label, text in facts(manifest, everything)]),
    ]
    if manifest["tensors"]:
        lines += ["", tensor_tree(manifest["tensors"], everything)]
    return "\n".join(lines)


def facts(manifest: dict[str, Any], everything: bool = False) -> list[tuple[str, str]]:
    def listed(names: list[str]) -> str:
        shown = names if everything else names[:_MOST_NAMES]
        return ", ".join(shown) + ("" if shown == names else f" and {len(names) - len(shown)} more")

    history, members = manifest.get("history", {}), manifest["members"]
    codebases = manifest.get("codebases", {})
    modules = [m for code in codebases.values() for m in code.get("modules", {}).values()]
    histories = [history, *(module.get("history", {}) for module in modules)]
    hooks = dict.fromkeys(hook["id"] for h in histories for hook in h.get("applied", ()))
    requirements = manifest.get("requirements", {})
    written_for = history.get("written_for", {})
    libraries = {n: e for code in codebases.values() for n, e in code.get("libraries", {}).items()}
    licenses = {path for each in libraries.values() for path in each.get("license_files", ())}
    files = [path for code in codebases.values() for path in code.get("files", ())]
    is_archive = "seal" in manifest
    reference, base = manifest.get("reference", {}), manifest.get("base", {})
    old = ", ".join(f"{name} {version}" for name, version in reference.get("releases", {}).items())
    proved = f", the first {reference['examples']} on {old}" if reference else ""
    rows = {
        "format": f"modelarchive {manifest['version']}" if is_archive else manifest.get("origin"),
        "base": base and f"{base.get('url') or base['path']}, with the seal {base['seal']}",
        "migrated from": is_archive and manifest.get("origin"),
        "written for": ", ".join(
            f"{library} {release['version']}"
            + f" ({release['basis']})" * (release["basis"] != "recorded")
            for library, release in written_for.items()
            if everything or library in ("python", "torch", "numpy", *requirements)
        ),
        "brought to": ", ".join(map(" ".join, history.get("brought_to", {}).items())),
        "carries": ", ".join(
            library_line(name, each["version"], each.get("license", ""), each.get("provenance", ""))
            + f", put aside for {each.get('replaced_by')}" * ("replaced_by" in each)
            for name, each in libraries.items()
        ),
        "requires": listed(list(requirements)),
        "source": listed(
            [
                module["path"]
                for module in modules
                if module.get("role") != "adapter" and (everything or "part" not in module)
            ]
        ),
        "adapters": sum(module.get("role") == "adapter" for module in modules),
        "data files": listed([path for path in files if everything or path not in licenses]),
        "hooks tried": listed(list(hooks)) if everything else len(hooks),
        "examples": "example_tensors" in manifest and "recorded" + proved,
        "tensors": _totals(manifest["tensors"], members | base.get("blobs", {}), is_archive),
        "metadata": manifest.get("metadata") and json.dumps(manifest["metadata"]),
    }
    doubts = dict.fromkeys(doubt for h in histories for doubt in h.get("doubts", ()))
    return [(k, str(v)) for k, v in rows.items() if v] + [("warning", doubt) for doubt in doubts]


def library_line(name: str, version: str, license: str = "", provenance: str = "") -> str:
    facts = filter(None, [license or "no licence stated", provenance])
    return f"{name} {version} ({'; '.join(facts)})"


def _totals(tensors: dict[str, Any], members: dict[str, Any], is_archive: bool) -> str:
    parts = [
        part for entry in tensors.values() for part in (entry, *entry.get("parts", {}).values())
    ]
    copies = {(part["storage"], part.get("copy")) for part in parts if "storage" in part}
    raw = sum(members[name]["nbytes"] for name, _ in copies)
    stored = sum(members[name].get("size", 0) for name in {name for name, _ in copies})
    return f"{len(tensors):,}, {byte_size(raw)}" + f", stored in {byte_size(stored)}" * is_archive


def _nbytes(entry: dict[str, Any]) -> int:
    dtype = DTYPES.get(entry["dtype"])
    own = math.prod(entry["shape"]) * dtype.itemsize // dtype.packed if dtype else 0
    return own * ("storage" in entry) + sum(map(_nbytes, entry.get("parts", {}).values()))


def _described(entry: dict[str, Any]) -> str:
    words = [f"{entry['dtype']}{entry['shape']}", entry.get("layout"), entry.get("device")]
    return " ".join(filter(None, words)) + "".join(f" = {a}" for a in entry.get("aliases", ())[:3])


def tensor_tree(tensors: dict[str, Any], everything: bool = False) -> str:
    """The tensors by their dotted names, as deep as fits on a screen or two."""
    root = _Branch()
    for name, entry in tensors.items():
        branch, elements, nbytes = root, math.prod(entry["shape"]), _nbytes(entry)
        for step in name.split(".", _MOST_LEVELS):
            branch = branch.children.get(step) or branch.children.setdefault(step, _Branch())
            branch.tensors += 1
            branch.elements += elements
            branch.nbytes += nbytes
        branch.description = _described(entry)
    depth = _MOST_LEVELS + 1 if everything else _depth_that_fits(root)
    rows = list(_rows(root, "", depth, None if everything else _MOST_ROWS))
    return table([["name", "", "elements", "size"], *rows], right_aligned=(2, 3))


def _depth_that_fits(root: _Branch) -> int:
    level, depth, rows = [root], 0, 0
    while level := [child for branch in level for child in branch.children.values()]:
        rows += len(level)
        if rows > _MOST_ROWS and depth:
            break
        depth += 1
    return depth


def _rows(parent: _Branch, indent: str, depth: int, most: int | None) -> Iterator[list[str]]:
    children = list(parent.children.items())
    for index, (label, branch) in enumerate(children[:most]):
        is_last = index == len(children) - 1
        opens = depth > 1 and bool(branch.children)
        words = branch.description or ("" if opens else counted(branch.tensors, "tensor"))
        twig = "└─ " if is_last else "├─ "
        yield [indent + twig + label, words, f"{branch.elements:,}", byte_size(branch.nbytes)]
        if opens:
            yield from _rows(branch, indent + ("   " if is_last else "│  "), depth - 1, most)
    if most is not None and len(children) > most:
        yield [f"{indent}└─ and {len(children) - most:,} more (--all)", "", "", ""]


def change_line(hook: str, file: str, line: int | None, description: str) -> str:
    where = file if line is None else f"{file}:{line}"
    return " ".join(filter(None, [f"{where}:", description, f"[{hook}]"]))
