"""The retry policy for requests to object stores and HTTP servers."""

import re
from collections.abc import Callable
from typing import TypeVar

import tenacity

Result = TypeVar("Result")

RETRY_TIMEOUT_SECONDS = 120
# A server that has never responded more likely has a mistyped address than an outage.
MAX_FIRST_CONTACT_ATTEMPTS = 3
_BACKOFF = tenacity.wait_exponential(multiplier=0.25, max=5)

# Arrow raises a plain `OSError` for every failure, so only the message identifies a transient one.
_CONNECTION_FAILURE = re.compile(r"NETWORK_CONNECTION")
_TRANSIENT_RESPONSE = re.compile(
    r"SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT|THROTTLING|HTTP status (5\d\d|408|429)"
)


def call_with_retry(request: Callable[[], Result], *, is_first_contact: bool = False) -> Result:
    """Call `request`, retrying transient failures with exponential backoff for `RETRY_TIMEOUT_SECONDS`.

    Args:
        request: Must be safe to repeat.
        is_first_contact: The server is not yet known to exist, so a connection failure is final after
            `MAX_FIRST_CONTACT_ATTEMPTS`. A response such as 503 is still retried until the timeout.

    Raises:
        Exception: Whatever the last attempt raised.
    """

    def should_retry(state: tenacity.RetryCallState) -> bool:
        error = state.outcome.exception() if state.outcome else None
        if not isinstance(error, OSError):
            return False
        if isinstance(error, ConnectionError) or _CONNECTION_FAILURE.search(str(error)):
            return not is_first_contact or state.attempt_number < MAX_FIRST_CONTACT_ATTEMPTS
        return _TRANSIENT_RESPONSE.search(str(error)) is not None

    stop = tenacity.stop_after_delay(RETRY_TIMEOUT_SECONDS)
    return tenacity.Retrying(retry=should_retry, stop=stop, wait=_BACKOFF, reraise=True)(request)
