"""Member names: the fixed ones, and how the rest are kept readable and safe on any system."""

from __future__ import annotations

import re
import unicodedata

MANIFEST = "manifest.json"
#: The first member: the manifest as far as it is known before the tensors are written.
OUTLINE = "modelarchive.outline.zst"
#: The size and digest of each piece of the members that have several.
INDEX = "pieces.bin"
GRAPH = "graph.pkl"
#: The manifest's field for each graph's tensor table, and the folder that holds the graph.
GRAPH_FOLDERS = {"tensors": "", "example_tensors": "examples/", "original_tensors": "original/"}

_LONGEST_PART = 200
_LONGEST_NAME = 800
_PORTABLE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,198}(?<!\.)")
_FORBIDDEN = re.compile(r'[/\\:*?"<>|]|[. ]\Z')
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|\Z)")


def _portable(part: str) -> str:
    if not _PORTABLE.fullmatch(part):
        part = "".join(c if c.isprintable() else "_" for c in part)
        part = part.encode()[-_LONGEST_PART:].decode(errors="ignore")
        part = _FORBIDDEN.sub("_", part) or "_"
    return "_" + part if _WINDOWS_DEVICE.match(part) else part


def folded(name: str) -> str:
    """What a file system that ignores case and accents' encoding takes `name` for."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFKD", name).casefold()


class MemberNames:
    """Gives each member a name that unpacks to a file of its own."""

    def __init__(self) -> None:
        self._last_suffix: dict[str, int] = {}
        self._folders: dict[tuple[str, ...], str] = {(): ""}
        for name in (MANIFEST, OUTLINE, INDEX):
            self.claim((), name)

    def claim(self, folders: tuple[str, ...], stem: str, suffix: str = "") -> str:
        """A free name as near as can be to `folders/stem + suffix`."""
        if folders not in self._folders:
            for depth in range(1, len(folders) + 1):
                if folders[:depth] not in self._folders:
                    parent = self._folders[folders[: depth - 1]]
                    if len(parent.encode()) < _LONGEST_NAME - 2 * _LONGEST_PART:
                        parent = self._free(parent + _portable(folders[depth - 1]), "") + "/"
                    self._folders[folders[:depth]] = parent
        return self._free(self._folders[folders] + _portable(stem), suffix)

    def claim_path(self, path: str) -> str:
        *folders, name = path.split("/")
        suffix = ".py" if name.endswith(".py") else ""
        return self.claim(tuple(folders), name.removesuffix(suffix), suffix)

    def _free(self, stem: str, suffix: str) -> str:
        name = stem + suffix
        key = wanted = folded(name)
        while key in self._last_suffix:
            self._last_suffix[wanted] += 1
            name = f"{stem}_{self._last_suffix[wanted]}{suffix}"
            key = folded(name)
        self._last_suffix[key] = 1
        return name
