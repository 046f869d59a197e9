"""Makes a call, and tries it again where that is safe."""

import http.client
import itertools
import random
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ._answers import value_of
from ._errors import NextupError
from ._pool import NotSent, Pool, Request
from ._values import encode, plain, query_string

# None stands for no answer at all.
_PASSING_STATUSES = (None, 408, 429, 502, 503, 504)
FIRST_PAUSE_SECONDS = 0.25
MOST_BACKOFF_SECONDS = 8
# If the server asks for a longer wait, the caller decides.
MOST_RETRY_AFTER_SECONDS = 60


@dataclass(frozen=True)
class Transport:
    pool: Pool
    headers: Mapping[str, str] = field(repr=False)
    timeout: float
    retries: int

    def __post_init__(self) -> None:
        if not self.timeout > 0 or not self.retries >= 0:
            raise ValueError("timeout must be over 0, and retries 0 or more")

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        once: bool = False,
        if_version: int | None = None,
        if_gone: Any = None,
        as_text: bool = False,
    ) -> Any:
        """A call that is `once` is tried again only if it certainly had no effect.

        `if_gone` is the result of a deletion whose first answer was lost.
        """
        headers = dict(self.headers)
        if body is not None:
            body = body if isinstance(body, bytes) else encode(plain(body))
            headers["content-type"] = "application/json"
        if if_version is not None:
            headers["if-match"] = f'"{if_version}"'
        request = Request(method, path + query_string(query or {}), headers, body, not once)
        may_be_done = False
        for attempt in itertools.count():
            try:
                return self._try(request, as_text)
            except NextupError as error:
                if may_be_done and if_gone and error.code == "not_found":
                    return if_gone
                may_be_done |= not (error.status == 429 or isinstance(error.__cause__, NotSent))
                asked = error.retry_after or 0
                is_worth_it = is_passing(error) and asked <= MOST_RETRY_AFTER_SECONDS
                if not is_worth_it or attempt >= self.retries or (once and may_be_done):
                    raise
            backoff = min(FIRST_PAUSE_SECONDS * 2 ** min(attempt, 10), MOST_BACKOFF_SECONDS)
            time.sleep(asked + backoff * random.uniform(0.5, 1))

    def pages(self, path: str, entries: str, **query: Any) -> Iterator[Any]:
        while True:
            page = self.call("GET", path, query=query)
            yield from page[entries]
            if page.get("next_cursor") is None:
                return
            query["cursor"] = page["next_cursor"]

    def _try(self, request: Request, as_text: bool) -> Any:
        url = self.pool.url
        try:
            response = self.pool.exchange(request, self.timeout)
        except NotSent as error:
            raise NextupError("connection", f"cannot connect to {url}: {error}") from error
        except TimeoutError as error:
            raise NextupError("timeout", f"{url} did not answer in {self.timeout} s") from error
        except (OSError, http.client.HTTPException) as error:
            raise NextupError("connection", f"the connection to {url} broke: {error!r}") from error
        return value_of(response, as_text)


def is_passing(error: NextupError) -> bool:
    """Whether the same call may succeed later."""
    return error.status in _PASSING_STATUSES
