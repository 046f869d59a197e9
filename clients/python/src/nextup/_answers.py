"""Reads a response: its value, or the error that it stands for."""

import contextlib
import json
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from ._errors import Code, NextupError
from ._pool import Response

# For a proxy's answers. Its 404 must not pass for "no such item".
_CODES: dict[int, Code] = {
    401: "unauthorized",
    403: "forbidden",
    408: "timeout",
    413: "too_large",
    429: "overloaded",
    502: "unavailable",
    503: "unavailable",
    504: "timeout",
}


def value_of(response: Response, as_text: bool) -> Any:
    is_success = 200 <= response.status < 300
    if is_success and as_text:
        return response.body.decode(errors="replace")
    value: Any = None
    with contextlib.suppress(ValueError):
        value = json.loads(response.body)
    if is_success and isinstance(value, dict):
        return value
    raise _error_of(response, value)


def _error_of(response: Response, value: Any) -> NextupError:
    if isinstance(value, dict) and all(isinstance(value.get(f), str) for f in ("code", "detail")):
        problem: Any = value
        error = NextupError(problem["code"], problem["detail"])
        error.problem = problem
    else:
        location = response.headers["Location"]
        start = " ".join(response.body[:200].decode(errors="replace").split())
        said = f"redirects to {location}" if location else f"is not Nextup's: {start!r}"
        code = _CODES.get(response.status, "bad_response")
        error = NextupError(code, f"the answer, with status {response.status}, {said}")
    error.status, error.request_id = response.status, response.headers["x-request-id"]
    error.retry_after = _seconds(response.headers.get("Retry-After", "").strip())
    return error


def _seconds(retry_after: str) -> float | None:
    if retry_after.isdecimal():
        return float(retry_after)
    with contextlib.suppress(ValueError, OverflowError):
        if moment := parsedate_tz(retry_after):
            return max(0, mktime_tz(moment) - time.time())
    return None
