"""What a provider's error means for the bill, and asking a service again after one.

The providers' errors share no base class, so they are told apart by HTTP status and by wording.
"""

import re
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import TypeVar

Answer = TypeVar("Answer")

# The waits are not tuned. Longer ones ride out more trouble, and report a dead service later.
PAUSE_SECONDS = 1.0
"""The first wait before asking a service again. It doubles each time, up to the longest."""
_LONGEST_PAUSE_FACTOR = 60
"""The longest wait as a multiple of the first: a minute."""
_MOST_FAULTS = 5
"""The waits for a service that fails: 1 + 2 + 4 + 8 + 16 seconds, or half a minute."""
MOST_WAITS = 20
"""The waits for a service that limits the rate of requests: a quarter of an hour."""
_RECOVERED_SECONDS = 60.0
"""A request that lasts this many seconds before it fails is taken to have reached the service."""
_MOST_CAUSES = 8
"""How far a chain of causes is followed. Not tuned: it only has to end a cycle."""

_RATE_LIMIT = re.compile(
    r"too.?many.?(requests|jobs)|rate.?limit|throttl|quota.?exceeded|per minute|\b429 ",
    re.IGNORECASE,
)
_TOO_MANY_REQUESTS = re.compile(r"too.?many.?requests", re.IGNORECASE)
"""HTTP's status 429 in words, as a client that keeps no number gives it."""
_TOO_LONG = re.compile(r"MaxTimeout|code:? 1305|ran too long|maximum execution time", re.IGNORECASE)
_NOT_FOUND = re.compile(r"not.?found|no such job|unknown job", re.IGNORECASE)
_NETWORK_ERRORS = {"OSError", "TransportError", "ConnectionError", "HTTPClientError"}
"""The base classes of network errors in the standard library, requests, httpx and botocore."""


class Untraceable(Exception):
    """The provider has no way to find this job again."""


class UnreadableResult(Exception):
    """A job finished, with other bits than it was asked for."""


def is_rate_limit(error: BaseException) -> bool:
    """Whether the service asks for fewer requests or jobs."""
    return HTTPStatus.TOO_MANY_REQUESTS in _http_statuses(error) or _mentions(error, _RATE_LIMIT)


def is_transient(error: BaseException) -> bool:
    """Whether an error is the network's or a busy service's, and so says nothing of a job."""
    is_down = any(status >= HTTPStatus.INTERNAL_SERVER_ERROR for status in _http_statuses(error))
    classes = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    return is_down or is_rate_limit(error) or not _NETWORK_ERRORS.isdisjoint(classes)


def is_refusal(error: BaseException) -> bool:
    """Whether the service answered 4xx. After any other error, a job may have been accepted."""
    statuses = _http_statuses(error)
    if not statuses:
        return _mentions(error, _TOO_MANY_REQUESTS)
    if HTTPStatus.REQUEST_TIMEOUT in statuses:  # the request may have arrived all the same
        return False
    return all(400 <= status < 500 for status in statuses)


def is_not_found(error: BaseException) -> bool:
    """Whether the service says that it has no such job or result."""
    if isinstance(error, KeyError) or HTTPStatus.NOT_FOUND in _http_statuses(error):
        return True
    return _mentions(error, _NOT_FOUND)


def ran_too_long(error: BaseException) -> bool:
    """Whether the service stopped a job at its time limit."""
    return _mentions(error, _TOO_LONG)


def pause(n_earlier_pauses: int) -> None:
    """Sleep before asking a service again, with exponential backoff."""
    time.sleep(PAUSE_SECONDS * min(2**n_earlier_pauses, _LONGEST_PAUSE_FACTOR))


def with_retries(
    ask: Callable[[], Answer], is_final: Callable[[Exception], bool] = lambda error: False
) -> Answer:
    """The answer to a question that is free to repeat. An error that `is_final` is not retried."""
    n_faults = 0
    while True:
        start = time.monotonic()
        try:
            return ask()
        except Exception as error:
            if n_faults and time.monotonic() - start > _RECOVERED_SECONDS:
                n_faults = 1  # faults that are hours apart in a long queue must not add up
            most_faults = MOST_WAITS if is_rate_limit(error) else _MOST_FAULTS
            if isinstance(error, Untraceable) or is_final(error) or n_faults >= most_faults:
                raise
        pause(n_faults)
        n_faults += 1


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error and the errors behind it."""
    cause: BaseException | None = error
    for _ in range(_MOST_CAUSES):
        if cause is None:
            return
        yield cause
        cause = _direct_cause(cause)


def _direct_cause(error: BaseException) -> BaseException | None:
    """The error for which this one was raised, wherever its client keeps that."""
    if error.__cause__ is not None:
        return error.__cause__
    kept_by_ionq = getattr(error, "_cause", None)
    if kept_by_ionq:
        return kept_by_ionq
    if error.__suppress_context__:  # IBM's client hides the cause with `raise ... from None`
        return error.__context__
    return None


def _mentions(error: BaseException, pattern: re.Pattern[str]) -> bool:
    """Whether the pattern is in the class name or the message of the error or of a cause."""
    return any(pattern.search(f"{type(cause).__name__} {cause}") for cause in _causes(error))


def _http_statuses(error: BaseException) -> set[int]:
    """The HTTP status codes that the error and its causes carry."""
    found = set()
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):  # boto3's
            found.add(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        found.add(getattr(cause, "status_code", None))
        found.add(getattr(response, "status_code", None))
    return {status for status in found if isinstance(status, int) and status > 0}
