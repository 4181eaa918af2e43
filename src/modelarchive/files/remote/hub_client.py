"""Requests for a file of the Hugging Face Hub.

Its file system hides the headers that say which version a reply is of, and asking for them
apart would double the requests that count against the user's quota.
"""

from __future__ import annotations

from typing import Any

from huggingface_hub import constants, get_session
from huggingface_hub.utils import build_hf_headers

from modelarchive.files.remote.failures import Interrupted
from modelarchive.files.remote.web import Accept, Headers


class HubClient:
    def __init__(self, filesystem: Any, path: str) -> None:
        self._url = filesystem.url(path)
        self._headers = build_hf_headers(token=filesystem.token)

    def request(self, method: str, headers: Headers, accept: Accept) -> None:
        try:
            reply = get_session().request(
                method,
                self._url,
                headers={**self._headers, **headers},
                timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
            )
        except Exception as error:
            # Which library's errors these are depends on the release of huggingface_hub.
            raise Interrupted(f"{type(error).__name__}: {error}") from None
        if receive := accept(reply.status_code, reply.headers):
            receive(reply.content)
