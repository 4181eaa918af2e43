"""Requests to a web address, through fsspec's session so that its options hold."""

from __future__ import annotations

import asyncio
import re
import socket
from typing import Any
from urllib.parse import quote

import fsspec.asyn

from modelarchive.files.remote.failures import Interrupted
from modelarchive.files.remote.web import Accept, Headers

try:
    import aiohttp
    import yarl
except ImportError as error:
    raise ImportError("Web addresses need aiohttp: pip install 'modelarchive[http]'") from error

#: Seconds of silence after which a connection counts as dead. A download has no time limit.
_LONGEST_SILENCE = 60
_ORIGIN_AND_REST = re.compile(r"(\w+://[^/?#]*)([^#]*)")


def _as_given(url: str) -> yarl.URL:
    """Escape only what cannot be sent. A signature covers the rest as it is spelled."""
    origin, rest = _ORIGIN_AND_REST.findall(url)[0]
    rest = quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", rest), safe="%/:?[]@!$&'()*+,;=")
    return yarl.URL(str(yarl.URL(origin)).rstrip("/") + rest, encoded=True)


class _Request(aiohttp.ClientRequest):
    """The target of a redirect passes through here too."""

    def __init__(self, method: str, url: yarl.URL, **options: Any) -> None:
        super().__init__(method, _as_given(str(url)), **options)


def with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """The options of fsspec's file system for the web, with ours where the user gave none."""
    if "get_client" in options:
        # The user makes the session, and may not expect these arguments.
        return {"encoded": True, **options}
    silence = aiohttp.ClientTimeout(sock_connect=_LONGEST_SILENCE, sock_read=_LONGEST_SILENCE)
    session = {"timeout": silence, "requote_redirect_url": False, "request_class": _Request}
    return {"encoded": True, **options, "client_kwargs": session | options.get("client_kwargs", {})}


class WebClient:
    def __init__(self, url: str, filesystem: Any) -> None:
        self._filesystem, self._url = filesystem, _as_given(url)

    def request(self, method: str, headers: Headers, accept: Accept) -> None:
        fsspec.asyn.sync(self._filesystem.loop, self._request, method, headers, accept)

    async def _request(self, method: str, headers: Headers, accept: Accept) -> None:
        options = dict(self._filesystem.kwargs)
        options["headers"] = {**(options.get("headers") or {}), **headers}
        session = await self._filesystem.set_session()
        try:
            async with session.request(method, self._url, **options) as reply:
                if receive := accept(reply.status, reply.headers):
                    async for data in reply.content.iter_any():
                        receive(data)
        except (
            aiohttp.ClientConnectionError,
            aiohttp.ClientPayloadError,
            asyncio.TimeoutError,
        ) as error:
            if _is_lasting(error):
                raise
            raise Interrupted(str(error) or "the server fell silent") from None


def _is_lasting(error: Exception) -> bool:
    """A bad certificate or an unknown host is the same a moment later."""
    cause = error.__cause__
    is_unknown = isinstance(cause, socket.gaierror) and cause.errno != socket.EAI_AGAIN
    return is_unknown or isinstance(error, aiohttp.ClientSSLError)
