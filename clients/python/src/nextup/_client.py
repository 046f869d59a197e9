"""The client, with the routes for recommendations, items, events and users."""

from __future__ import annotations

import copy
import dataclasses
import ssl
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from . import types
from ._admin import Admin
from ._errors import NextupError
from ._pool import Pool
from ._rows import DataFrame, as_event, as_item, as_row, rows_of
from ._transport import Transport, is_passing
from ._upload import Upload
from ._values import segment

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Client:
    """Calls one server. Make one and share it, also between threads.

    `timeout` is in seconds for each try, and `retries` counts the tries after the first.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8080",
        *,
        key: str | None = None,
        timeout: float = 30,
        retries: int = 3,
        headers: Mapping[str, str] | None = None,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        sent = {"user-agent": "nextup-python"}
        # A key that was read from a file ends with a line break.
        if key := (key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise ValueError("the key must be one line of ASCII")
            sent["authorization"] = f"Bearer {key}"
        sent |= {name.lower(): value for name, value in (headers or {}).items()}
        self._http = Transport(Pool(url, ssl_context), sent, timeout, retries)

    @property
    def admin(self) -> Admin:
        """The routes under /v1/admin."""
        return Admin(self._http)

    def with_options(self, *, timeout: float | None = None, retries: int | None = None) -> Client:
        """A client with other limits, on the same connections."""
        client = copy.copy(self)
        client._http = dataclasses.replace(
            self._http,
            timeout=self._http.timeout if timeout is None else timeout,
            retries=self._http.retries if retries is None else retries,
        )
        return client

    def close(self) -> None:
        """Closes the idle connections."""
        self._http.pool.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def recommend(self, **request: Unpack[types.RecommendRequest]) -> types.RecommendResponse:
        return self._http.call("POST", "/v1/recommend", request)

    def recommend_batch(
        self, requests: Iterable[types.RecommendRequest], *, distinct: bool | None = None
    ) -> types.BatchResponse:
        """A request that fails has `{"error": problem}` in its place."""
        body = {"requests": requests, "distinct": distinct}
        return self._http.call("POST", "/v1/recommend/batch", body)

    def similar(
        self, item: types.Name, **request: Unpack[types.RecommendRequest]
    ) -> types.RecommendResponse:
        return self._http.call("GET", f"/v1/items/{segment(item)}/similar", query=request)

    def search(self, words: str, *, limit: int | None = None) -> types.SearchResult:
        return self._http.call("GET", "/v1/search", query={"q": words, "limit": limit})

    def facets(
        self,
        attribute: str | None = None,
        *,
        filter: Mapping[str, Any] | None = None,
        limit: int | None = None,
    ) -> types.Facets:
        """How many items pass the filter, and their commonest values of the attribute."""
        query = {"attribute": attribute, "filter": filter, "limit": limit}
        return self._http.call("GET", "/v1/facets", query=query)

    def capabilities(self) -> types.Capabilities:
        """What the served generation can go on."""
        return self._http.call("GET", "/v1/capabilities")

    def get_item(self, item: types.Name) -> types.Item:
        return self._http.call("GET", f"/v1/items/{segment(item)}")

    def list_items(self, *, page_size: int | None = None) -> Iterator[types.Item]:
        return self._http.pages("/v1/items", "items", limit=page_size)

    def put_items(self, items: types.Item | Iterable[types.Item] | DataFrame) -> types.Written:
        """Adds or replaces whole items, in as many batches as it takes."""
        totals = {"added": 0, "replaced": 0, "unchanged": 0}
        upload = Upload(lambda body: self._http.call("PUT", "/v1/items", body), totals)
        return upload.run(rows_of(items), as_item)

    def patch_item(self, item: types.Name, changes: Mapping[str, Any]) -> types.Item:
        """Sets attributes. None removes one."""
        return self._http.call("PATCH", f"/v1/items/{segment(item)}", changes)

    def delete_item(self, item: types.Name) -> types.DeletedString:
        gone = {"id": str(item), "deleted": True}
        return self._http.call("DELETE", f"/v1/items/{segment(item)}", if_gone=gone)

    def put_vectors(
        self,
        vectors: types.ItemVector | Iterable[types.ItemVector] | DataFrame,
        *,
        generation: types.Name | None = None,
    ) -> types.VectorsWritten:
        """For a model that is a table, by default the active generation's."""
        query = {"generation": generation}
        totals = {"stored": 0, "unchanged": 0, "without_item": 0, "waiting": 0}
        upload = Upload(
            lambda body: self._http.call("PUT", "/v1/vectors", body, query=query), totals
        )
        return upload.run(rows_of(vectors), as_row)

    def delete_vector(
        self, item: types.Name, *, generation: types.Name | None = None
    ) -> types.DeletedString:
        """The item gets its row of the table back, if it has one."""
        path, gone = f"/v1/vectors/{segment(item)}", {"id": str(item), "deleted": True}
        return self._http.call("DELETE", path, query={"generation": generation}, if_gone=gone)

    def add_events(
        self, events: types.NewEvent | Iterable[types.NewEvent] | DataFrame
    ) -> types.Added:
        """Stores events, in as many batches as it takes. A retry doubles none of them."""
        totals = {"added": 0, "duplicates": 0, "erased": 0}
        upload = Upload(lambda body: self._http.call("POST", "/v1/events", body), totals)
        return upload.run(rows_of(events), as_event)

    def list_users(self, *, prefix: str = "", page_size: int | None = None) -> Iterator[str]:
        """The ids of those who have events, in order."""
        return self._http.pages("/v1/users", "users", prefix=prefix, limit=page_size)

    def list_events(
        self, user: types.Name, *, newest_first: bool | None = None, page_size: int | None = None
    ) -> Iterator[types.Event]:
        """A user's events, by default oldest first."""
        path = f"/v1/users/{segment(user)}"
        return self._http.pages(path, "events", newest_first=newest_first, limit=page_size)

    def merge_user(self, user: types.Name, *, visitor: types.Name) -> types.Merged:
        """Gives a visitor's events to a user who has logged in."""
        return self._http.call("POST", f"/v1/users/{segment(user)}/merge", {"from": visitor})

    def erase_user(self, user: types.Name) -> types.Erased:
        return self._http.call("DELETE", f"/v1/users/{segment(user)}")

    def create_token(
        self, user: types.Name, **request: Unpack[types.TokenRequest]
    ) -> types.UserToken:
        """A token for the browser of a user who has logged in. `expires_in` is in seconds."""
        return self._http.call("POST", f"/v1/users/{segment(user)}/token", request)

    def livez(self) -> types.Health:
        """It is not tried again."""
        return self.with_options(retries=0)._http.call("GET", "/livez")

    def readyz(self) -> types.Health:
        """Fails with `not_ready` until the server can recommend. It is not tried again."""
        return self.with_options(retries=0)._http.call("GET", "/readyz")

    def wait_until_ready(self, *, timeout: float = 600) -> types.Health:
        """Once the time is up, it fails with the last error."""
        deadline = time.monotonic() + timeout
        while True:
            left = max(deadline - time.monotonic(), 1)
            try:
                return self.with_options(timeout=min(left, self._http.timeout)).readyz()
            except NextupError as error:
                if not is_passing(error) or time.monotonic() >= deadline:
                    raise
            time.sleep(0.25)

    def metrics(self) -> str:
        """In the text format of Prometheus."""
        return self._http.call("GET", "/metrics", as_text=True)

    def openapi(self) -> dict[str, Any]:
        return self._http.call("GET", "/openapi.json")
