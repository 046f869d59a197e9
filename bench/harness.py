"""Runs the real binary, and watches its memory and latency from outside."""

import argparse
import http.client
import json
import os
import platform
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

MIB = 1 << 20
CORES = len(os.sched_getaffinity(0))
ADMIN_KEY = "benchmark"
Json = dict[str, Any]


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--budget", default="512MiB")
    parser.add_argument("--binary", type=Path, default=Path("target/release/nextup"))
    parser.add_argument("--scratch", type=Path, default=Path("target"), help="not on tmpfs")


class Client:
    """One kept-alive connection. Any answer but a success raises."""

    def __init__(self, address: str) -> None:
        self.connection = http.client.HTTPConnection(address, timeout=300)

    def call(self, method: str, path: str, body: object = None) -> Json:
        answer: Json = json.loads(self.send(method, path, body))
        return answer

    def send(self, method: str, path: str, body: object = None) -> bytes:
        payload = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Content-Type": "application/json"}
        self.connection.request(method, path, payload, headers)
        response = self.connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {answer.decode()}")
        return answer

    def wait_for_job(self, job_id: int) -> Json:
        while True:
            job = self.call("GET", f"/v1/admin/jobs/{job_id}")
            if job["status"] == "succeeded":
                return job
            if job["status"] in ("failed", "canceled"):
                raise RuntimeError(f"job {job_id}: {job['error']}")
            time.sleep(0.5)


class Nextup:
    """The commands of one data dir."""

    def __init__(self, binary: Path, data_dir: Path, budget: str) -> None:
        self.binary = binary
        self.data_dir = data_dir.resolve()
        self.settings = ["--data-dir", str(self.data_dir), "--memory-budget", budget, "--json"]

    def run(self, *arguments: str | Path) -> Json:
        command = [self.binary, *arguments, *self.settings]
        result: Json = json.loads(subprocess.check_output(command))
        return result

    def export(self, what: str) -> list[Json]:
        lines = subprocess.check_output([self.binary, "export", what, *self.settings])
        return [json.loads(line) for line in lines.splitlines()]

    @contextmanager
    def serve(self, prefix: Sequence[str] = ()) -> Iterator[str]:
        """Yields the address of a server that is listening. `prefix` is a command that runs it."""
        command = [*prefix, str(self.binary), "serve", "--listen", "127.0.0.1:0", *self.settings]
        environment = {**os.environ, "NEXTUP_ADMIN_KEY": ADMIN_KEY}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
            try:
                assert server.stdout is not None
                yield json.loads(server.stdout.readline())["url"].removeprefix("http://")
            finally:
                server.terminate()

    @contextmanager
    def serve_when_ready(self, prefix: Sequence[str] = ()) -> Iterator[str]:
        with self.serve(prefix) as address:
            while True:
                with suppress(RuntimeError):
                    Client(address).call("GET", "/readyz")
                    break
                time.sleep(0.1)
            yield address


def descendants(pid: int) -> Iterator[int]:
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            yield child
            yield from descendants(child)


def held_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    held = (line for line in lines if line.startswith(("RssAnon:", "RssShmem:")))
    return sum(int(line.split()[1]) for line in held) * 1024


def server_bytes() -> int:
    """What the servers hold that this process has started, without their workers."""
    held = 0
    for pid in descendants(os.getpid()):
        with suppress(FileNotFoundError, ProcessLookupError):
            if "serve" in Path(f"/proc/{pid}/cmdline").read_text().split("\0"):
                held += held_bytes(pid)
    return held


@contextmanager
def repeating(step: Callable[[], None], interval: float) -> Iterator[None]:
    """Calls `step` on another thread for the length of the block, and passes its error on."""
    stop = threading.Event()
    errors: list[Exception] = []

    def loop() -> None:
        try:
            while not stop.wait(interval):
                step()
        except Exception as error:  # noqa: BLE001
            errors.append(error)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if errors:
        raise errors[0]


@contextmanager
def measured(figures: Json, phase: str) -> Iterator[Json]:
    """Records the block's seconds, and the peak of RssAnon + RssShmem over all child processes."""
    peak, own = 0, Path("/proc/self/cmdline").read_bytes()

    def has_started(pid: int) -> bool:
        """Until then a child is a copy of this script, with all of its memory."""
        return Path(f"/proc/{pid}/cmdline").read_bytes() != own

    def sample() -> None:
        nonlocal peak
        try:
            peak = max(peak, sum(map(held_bytes, filter(has_started, descendants(os.getpid())))))
        except (FileNotFoundError, ProcessLookupError):
            return  # A process ended while it was being read.

    started = time.perf_counter()
    figures[phase] = {}
    with repeating(sample, 0.05):
        yield figures[phase]
    figures[phase] |= {
        "seconds": round(time.perf_counter() - started, 2),
        "peak_mib": round(peak / MIB, 1),
    }


@contextmanager
def paced(figures: Json, name: str, request: Callable[[], object], pause: float) -> Iterator[None]:
    """Repeats `request` during the block and records its latency. One failure fails the run."""
    seconds: list[float] = []

    def timed() -> None:
        started = time.perf_counter()
        request()
        seconds.append(time.perf_counter() - started)

    with repeating(timed, pause):
        yield
    seconds.sort()
    shares = {"p50_ms": 0.5, "p99_ms": 0.99, "max_ms": 1.0}
    figures[name] = {"count": len(seconds)} | {
        key: round(seconds[round(share * (len(seconds) - 1))] * 1000, 1)
        for key, share in shares.items()
        if seconds
    }


def recall_at_10(client: Client, queries: Iterable[Json]) -> float:
    """Against `exact: true`. An item that ties with the tenth exact one counts."""
    shares = []
    for query in queries:
        found = client.call("POST", "/v1/recommend", query)["items"]
        exact = client.call("POST", "/v1/recommend", query | {"exact": True})["items"]
        if len(found) != len(exact):
            raise RuntimeError(f"a page has {len(found)} items, and the exact one {len(exact)}")
        hits = [item["score"] >= exact[-1]["score"] for item in found]
        shares += [sum(hits) / len(hits)] if hits else []
    return round(statistics.mean(shares), 4)


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{CORES} x {names[0] if names else platform.machine()}"
