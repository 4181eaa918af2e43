"""Which failures are tried again, and how the rest are told."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime

import tenacity

from modelarchive.files.faults import TransferError, replaced
from modelarchive.util.urls import without_secrets

BUSY_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504, 507, 509, *range(520, 530)})

_MOST_ATTEMPTS = 8
#: No attempt begins after this many seconds without a new byte.
_PATIENCE = 150
_backoff = tenacity.wait_exponential(multiplier=0.1, max=5) + tenacity.wait_random(0, 0.1)


class Interrupted(Exception):
    """A reply was busy, cut or never came."""

    def __init__(self, reason: str, retry_after: str | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


def _is_passing(error: BaseException) -> bool:
    # aiohttp's errors have a status, and those of requests and httpx a response.
    response = getattr(error, "response", None)
    status = getattr(error, "status", None) or getattr(response, "status_code", None)
    is_lost = isinstance(error, Interrupted | ConnectionError | TimeoutError)
    return is_lost or status in BUSY_STATUSES


def _seconds_asked(retry_after: str) -> float:
    """The header gives a number of seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = _seconds_asked(getattr(error, "retry_after", None) or "0")
    return min(max(_backoff(state), asked), _PATIENCE - 10)


retried = tenacity.retry(
    retry=tenacity.retry_if_exception(_is_passing),
    stop=tenacity.stop_after_attempt(_MOST_ATTEMPTS) | tenacity.stop_after_delay(_PATIENCE),
    wait=_wait,
    reraise=True,
)


def in_words(error: BaseException) -> str:
    kind = "" if isinstance(error, Interrupted | OSError) else f"{type(error).__name__}: "
    return kind + without_secrets(str(error)).rstrip(".")


@contextmanager
def errors_explained(name: str, *, is_open: bool = False) -> Iterator[None]:
    """Each file system raises its own client's errors, with whole URLs. Callers get `OSError`."""
    try:
        yield
    except (TransferError, ImportError):
        raise
    except Exception as error:
        is_missing = isinstance(error, FileNotFoundError)
        if is_missing and is_open:
            raise replaced(name) from None
        if is_missing:
            reason = in_words(error.__cause__ or error)
            raise FileNotFoundError(f"{name} is not there ({reason}).") from None
        if isinstance(error, PermissionError) and not is_open:
            raise PermissionError(
                f"{name} may not be read ({in_words(error)}). "
                "Check the credentials, and that a signed URL has not expired."
            ) from None
        remedy = " Try again later." * _is_passing(error)
        raise TransferError(f"{name} cannot be read: {in_words(error)}.{remedy}") from None
