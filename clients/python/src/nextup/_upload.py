"""Sends any number of rows, in batches that the server takes."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ._errors import NextupError, UploadError
from ._rows import Row
from ._values import encode

# The limits for events. Items may have more, but proxies often stop at this size.
MOST_BYTES = 1 << 20
MOST_ROWS = 10_000
# How the server's message names the rows of a batch.
_POSITIONS = re.compile(r"^\[\d+\]( and \[\d+\])?")


class Upload:
    def __init__(self, send: Callable[[bytes], Mapping[str, int]], totals: dict[str, int]) -> None:
        self._send = send
        self._totals = totals
        self._sent = 0
        self._most_bytes = MOST_BYTES
        # The rows that are read and not confirmed, their JSON, and its size as an array.
        self._rows: list[Any] = []
        self._texts: list[bytes] = []
        self._bytes = 1

    def run(self, source: Iterator[Any], prepare: Callable[[Any], Row]) -> Any:
        """The sums of the server's answers."""
        try:
            for row in source:
                self._add(row, prepare)
                while self._bytes > self._most_bytes or len(self._texts) > MOST_ROWS:
                    self._send_batch()
            while self._texts:
                self._send_batch()
        except Exception as error:
            raise self._stopped(error, source) from error
        return self._totals

    def _add(self, row: Any, prepare: Callable[[Any], Row]) -> None:
        self._rows.append(row)
        try:
            self._rows[-1] = prepare(row)
            self._texts.append(encode(self._rows[-1]))
        except NextupError as error:
            raise NextupError(error.code, f"[{len(self._texts)}]: {error.detail}") from None
        self._bytes += len(self._texts[-1]) + 1

    def _send_batch(self) -> None:
        ends = itertools.accumulate(len(text) + 1 for text in self._texts[:MOST_ROWS])
        count = max(1, sum(end < self._most_bytes for end in ends))
        body = b"[" + b",".join(self._texts[:count]) + b"]"
        try:
            answer = self._send(body)
        except NextupError as error:
            if error.status != 413 or count == 1:
                raise
            # A small memory budget or a proxy allows less. Nothing of the batch was stored.
            self._most_bytes = len(body) // 2
            return
        for name in self._totals:
            self._totals[name] += answer[name]
        del self._rows[:count], self._texts[:count]
        self._bytes -= len(body) - 1
        self._sent += count

    def _stopped(self, cause: Exception, source: Iterator[Any]) -> UploadError:
        if isinstance(cause, NextupError):
            error = UploadError(cause.code, _POSITIONS.sub(self._in_whole_upload, cause.detail))
            error.status, error.request_id = cause.status, cause.request_id
            error.retry_after, error.problem = cause.retry_after, cause.problem
        else:
            error = UploadError("bad_source", f"the rows could not be read: {cause!r}")
        error.sent, error.totals = self._sent, self._totals
        error.remaining = itertools.chain(self._rows, source)
        return error

    def _in_whole_upload(self, positions: re.Match[str]) -> str:
        return re.sub(r"\d+", lambda at: str(int(at[0]) + self._sent), positions[0])
