"""What a provider's error means for the bill. Their errors share no base class."""

import re
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

Answer = TypeVar("Answer")
PAUSE_SECONDS = 1.0
"""The wait before asking a service again. It doubles each time, up to a minute."""
_MOST_FAULTS = 5
MOST_WAITS = 20
"""For a service that limits the rate of requests: a quarter of an hour."""
_LONG_WAIT = 60.0
_RATE = re.compile(
    r"too.?many.?(requests|jobs)|rate.?limit|throttl|quota.?exceeded|per minute|\b429 ", re.I
)
_ANSWER_429 = re.compile(r"too.?many.?requests", re.I)
"""That status in words, as a client that keeps no number gives it."""
_TOO_LONG = re.compile(r"MaxTimeout|code:? 1305|ran too long|maximum execution time", re.I)
# The bases of the standard library, requests, httpx and botocore.
_NETWORK = {"OSError", "TransportError", "ConnectionError", "HTTPClientError"}
_NOT_FOUND = re.compile(r"not.?found|no such job|unknown job", re.I)


class Untraceable(Exception):
    """The provider has no way to find this job again."""


class UnreadableResult(Exception):
    """A job finished, with other bits than it was asked for."""


def is_rate_limit(error: BaseException) -> bool:
    return 429 in _http_statuses(error) or _says(error, _RATE)


def is_passing(error: BaseException) -> bool:
    """Whether it is the network's or a busy service's, and so says nothing of a job."""
    names = (kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__)
    is_down = any(status >= 500 for status in _http_statuses(error))
    return is_down or is_rate_limit(error) or not _NETWORK.isdisjoint(names)


def is_refusal(error: BaseException) -> bool:
    """Whether the service answered 4xx. After any other error, a job may have been accepted."""
    if statuses := _http_statuses(error):
        return all(400 <= status < 500 and status != 408 for status in statuses)
    return _says(error, _ANSWER_429)


def is_not_found(error: BaseException) -> bool:
    return 404 in _http_statuses(error) or isinstance(error, KeyError) or _says(error, _NOT_FOUND)


def ran_too_long(error: BaseException) -> bool:
    return _says(error, _TOO_LONG)


def pause(n_before: int) -> None:
    time.sleep(PAUSE_SECONDS * min(2**n_before, 60))


def asking_again(
    ask: Callable[[], Answer], is_final: Callable[[Exception], bool] = lambda error: False
) -> Answer:
    """The answer to a question that is free to repeat."""
    n_faults = 0
    while True:
        start = time.monotonic()
        try:
            return ask()
        except Exception as error:
            if time.monotonic() - start > _LONG_WAIT and n_faults:  # the service was back meanwhile
                n_faults = 1
            most = MOST_WAITS if is_rate_limit(error) else _MOST_FAULTS
            if isinstance(error, Untraceable) or is_final(error) or n_faults >= most:
                raise
        pause(n_faults)
        n_faults += 1


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it. IBM's client hides one, and IonQ's keeps one in `_cause`."""
    for _ in range(8):
        if error is None:
            return
        yield error
        hidden = error.__context__ if error.__suppress_context__ else None
        error = error.__cause__ or getattr(error, "_cause", None) or hidden


def _says(error: BaseException, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(f"{type(cause).__name__} {cause}") for cause in _causes(error))


def _http_statuses(error: BaseException) -> set[int]:
    found = set()
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):  # boto3's
            found.add(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        found |= {getattr(holder, "status_code", None) for holder in (cause, response)}
    return {status for status in found if isinstance(status, int) and status > 0}
