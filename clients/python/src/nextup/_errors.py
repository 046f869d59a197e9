"""The errors that a call raises."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from .types import ErrorCode, Job, Problem

Code = ErrorCode | Literal["connection", "bad_response", "bad_source", "canceled"]


class NextupError(Exception):
    """A call failed. `code` says how, and `detail` says why."""

    # These are None if no answer came, or if it did not have them.
    status: int | None = None
    request_id: str | None = None
    retry_after: float | None = None
    problem: Problem | None = None

    def __init__(self, code: Code, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class UploadError(NextupError):
    """An upload stopped part of the way."""

    sent: int
    """The server has confirmed this many rows, from the first on."""
    totals: Mapping[str, int]
    """What became of those."""
    remaining: Iterator[Any]
    """The other rows. Uploading them goes on from there, and doubles no event."""

    def __str__(self) -> str:
        return f"{super().__str__()} (the upload stopped after {self.sent} rows)"


class JobError(NextupError):
    """A job failed or was canceled, or the wait for it ran out."""

    job: Job
