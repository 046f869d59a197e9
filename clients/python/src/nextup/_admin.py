"""The routes under /v1/admin."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from . import types
from ._errors import JobError
from ._transport import Transport
from ._values import segment

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Admin:
    """It is `Client.admin`, and needs the admin key."""

    def __init__(self, http: Transport) -> None:
        self._http = http

    def status(self) -> types.ServerStatus:
        return self._http.call("GET", "/v1/admin/status")

    def data(self) -> types.DataReport:
        """Items and events over time, unknown and recommended items, and the latest imports."""
        return self._http.call("GET", "/v1/admin/data")

    def memory(self, *, since: str | datetime | None = None) -> types.MemoryHistory:
        return self._http.call("GET", "/v1/admin/memory", query={"since": since})

    def rotate_tokens(self, **request: Unpack[types.Rotation]) -> types.Rotated:
        """Signs tokens with a new secret. With `revoke`, the earlier ones stop working."""
        return self._http.call("POST", "/v1/admin/tokens/rotate", request, once=True)

    def reindex(self, **request: Unpack[types.Reindex]) -> types.Job:
        """Queues a job that builds a new generation."""
        return self._http.call("POST", "/v1/admin/reindex", request, once=True)

    def train(self, **request: Unpack[types.Train]) -> types.Job:
        """Queues a job that trains a sequence model, and serves it if it improves the blend."""
        return self._http.call("POST", "/v1/admin/train", request, once=True)

    def evaluate(self, **request: Unpack[types.Evaluate]) -> types.Job:
        """Queues a job that measures a generation on held-out events."""
        return self._http.call("POST", "/v1/admin/evaluate", request, once=True)

    def list_jobs(self, *, page_size: int | None = None) -> Iterator[types.Job]:
        """Newest first."""
        return self._http.pages("/v1/admin/jobs", "jobs", limit=page_size)

    def get_job(self, job: int) -> types.Job:
        return self._http.call("GET", f"/v1/admin/jobs/{segment(job)}")

    def cancel_job(self, job: int) -> types.Job:
        return self._http.call("POST", f"/v1/admin/jobs/{segment(job)}/cancel", once=True)

    def wait_for_job(
        self,
        job: int | types.Job,
        *,
        timeout: float = math.inf,
        on_progress: Callable[[types.Job], object] | None = None,
    ) -> types.Job:
        """The job, once it has succeeded. Any other end, or the timeout, raises `JobError`."""
        number = job["id"] if isinstance(job, Mapping) else job
        deadline, pause = time.monotonic() + timeout, 0.1
        while True:
            job = self.get_job(number)
            if on_progress:
                on_progress(job)
            if job["status"] == "succeeded":
                return job
            left = deadline - time.monotonic()
            if job["status"] not in ("queued", "running") or left <= 0:
                raise _job_error(job)
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, 2)

    def list_generations(self) -> Iterator[types.Generation]:
        return self._http.pages("/v1/admin/generations", "generations")

    def activate_generation(self, generation: types.Name) -> types.Generation:
        """By its id or its label."""
        return self._http.call("POST", f"/v1/admin/generations/{segment(generation)}/activate")

    def delete_generation(self, generation: types.Name) -> types.DeletedI64:
        """By its id or its label."""
        return self._http.call("DELETE", f"/v1/admin/generations/{segment(generation)}", once=True)

    def placement_report(self, *, days: int | None = None) -> types.PlacementList:
        """The clicks, users and revenue of each placement, and the names of the saved ones."""
        return self._http.call("GET", "/v1/admin/placements", query={"days": days})

    def get_placement(self, name: str) -> types.SavedPlacement:
        return self._http.call("GET", _placement(name))

    def put_placement(
        self, name: str, placement: types.PlacementEdit | types.SavedPlacement
    ) -> types.SavedPlacement:
        """With a `version`, it is refused if someone else has saved since."""
        has_version = placement.get("version") is not None
        return self._http.call("PUT", _placement(name), placement, once=has_version)

    def delete_placement(self, name: str, *, if_version: int | None = None) -> types.DeletedString:
        gone = {"id": name, "deleted": True}
        return self._http.call("DELETE", _placement(name), if_version=if_version, if_gone=gone)

    def preview_placement(
        self, name: str, **preview: Unpack[types.Preview]
    ) -> types.RecommendResponse:
        """Nothing is saved or counted."""
        return self._http.call("POST", f"{_placement(name)}/preview", preview)

    def list_placement_versions(self, name: str) -> Iterator[types.PlacementVersion]:
        """Newest first."""
        return self._http.pages(f"{_placement(name)}/versions", "versions")

    def restore_placement(
        self, name: str, version: int, *, if_version: int | None = None
    ) -> types.SavedPlacement:
        """Saves an earlier version again, as the newest."""
        path, body = f"{_placement(name)}/restore", {"version": version}
        return self._http.call("POST", path, body, if_version=if_version, once=True)

    def list_experiments(self, *, placement: str | None = None) -> Iterator[types.Experiment]:
        """The running ones, and then the newest."""
        return self._http.pages("/v1/admin/experiments", "experiments", placement=placement)

    def get_experiment(self, name: str) -> types.Experiment:
        return self._http.call("GET", _experiment(name))

    def start_experiment(
        self, name: str, experiment: types.ExperimentDefinition
    ) -> types.Experiment:
        return self._http.call("PUT", _experiment(name), experiment)

    def stop_experiment(self, name: str, **request: Unpack[types.Stop]) -> types.Experiment:
        """The arm to `keep` becomes the placement."""
        return self._http.call("POST", f"{_experiment(name)}/stop", request, once=True)

    def delete_experiment(self, name: str) -> types.DeletedString:
        return self._http.call("DELETE", _experiment(name), if_gone={"id": name, "deleted": True})


def _placement(name: str) -> str:
    return f"/v1/admin/placements/{segment(name)}"


def _experiment(name: str) -> str:
    return f"/v1/admin/experiments/{segment(name)}"


def _job_error(job: types.Job) -> JobError:
    if job["status"] == "canceled":
        error = JobError("canceled", f"job {job['id']} was canceled")
    elif job["status"] == "failed":
        cause = job.get("error") or {"code": "internal", "detail": "it gave no reason"}
        error = JobError(cause["code"], f"job {job['id']} failed: {cause['detail']}")
    else:
        error = JobError("timeout", f"job {job['id']} is still {job['status']}")
    error.job = job
    return error
