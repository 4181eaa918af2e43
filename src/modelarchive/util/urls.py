"""The text of URLs: their parts, their neighbours, and the form that may be shown."""

from __future__ import annotations

import io
import os
import re
from urllib.parse import quote

_URL = re.compile(r"(\w[\w+.-]*::)*[A-Za-z][\w+.-]+://")
_WEB = re.compile(r"https?://", re.IGNORECASE)
#: A web address is the last link of a chain, and may hold "::" itself.
_LINK = re.compile(r"(?:^|::)(https?://.*|.*?(?=::|$))", re.IGNORECASE | re.DOTALL)
#: Elsewhere a user name is no secret, and in `abfs://container@account` it is not even a user.
_CREDENTIALS = re.compile(r"(?i)((?<=http://)|(?<=https://))[^/?#]*@|(?<=://)[^/]*:[^/]*@")
_WEB_QUERY = re.compile(r"[?#].*", re.DOTALL)
#: In an object store, a question mark can also be part of a name.
_QUERY = re.compile(r"\?[\w-]+=.*", re.DOTALL)
#: This one picks a version of an object, and is no secret.
_VERSION_QUERY = re.compile(r"\?(versionId|generation)=[^&]*", re.IGNORECASE)


def is_url(file: object) -> bool:
    return isinstance(file, str) and _URL.match(file) is not None


def links_of(url: str) -> list[str]:
    """The links of a chain such as `zip://net.pt::s3://models/all.zip`, outermost first."""
    return _LINK.findall(url)


def protocol_of(link: str) -> str:
    protocol, slashes, _ = link.partition("://")
    return protocol.lower() if slashes or re.fullmatch("[a-z]+", link) else "file"


def is_web(link: str) -> bool:
    return _WEB.match(link) is not None


def split_query(link: str) -> tuple[str, str]:
    found = (_WEB_QUERY if is_web(link) else _QUERY).search(link)
    return (link[: found.start()], found[0]) if found else (link, "")


def shown(file: str) -> str:
    """A path as it is, and a URL without the password or query that may let its reader in."""
    if not is_url(file):
        return file
    links = (split_query(_CREDENTIALS.sub("", link)) for link in links_of(file))
    return "::".join(
        path + query if _VERSION_QUERY.fullmatch(query) else path for path, query in links
    )


def without_secrets(text: str) -> str:
    """Another library's message, with each URL in it as `shown` gives it."""
    text = re.sub(r"[A-Za-z][\w+.-]+://\S*[^\s'\",)]", lambda url: shown(url[0]), text)
    # Some give only the path and the query.
    return re.sub(r"\?[\w-]+=\S*[^\s'\",)]", "", text)


def inside(folder: str, name: str) -> str:
    return _joined(folder, name, up=False) if is_url(folder) else os.path.join(folder, name)


def beside(file: str, name: str) -> str:
    if is_url(file):
        return _joined(file, name, up=True)
    return os.path.join(os.path.dirname(file), name)


def _joined(url: str, name: str, *, up: bool) -> str:
    links = links_of(url)
    # A link such as `simplecache` has no path of its own, and passes on that of the next.
    at = next((n for n, link in enumerate(links) if link.partition("://")[2]), 0)
    path, query = split_query(links[at])
    scheme, slashes, path = path.partition("://")
    folder = path[: path.rfind("/") + 1] if up else path and path.removesuffix("/") + "/"
    # An object store has no folders, and would take `..` for a name.
    while name.startswith("../") and folder.count("/") > 1:
        folder, name = folder[: folder.rfind("/", 0, -1) + 1], name.removeprefix("../")
    # On the web a query is the key to the whole folder. Elsewhere it picks one file's version.
    last = quote(name) + query if is_web(links[at]) else name
    links[at] = scheme + slashes + folder + last
    return "::".join(links)


def refuse_the_web(destination: str) -> None:
    """Many sites answer an upload with a page and store nothing, which would pass for success."""
    if is_url(destination) and is_web(links_of(destination)[-1]):
        raise io.UnsupportedOperation(
            f"{shown(destination)} is a web address, and those are only read. "
            "Write to a path, or to an object store's own URL such as s3://bucket/name."
        )
