"""Replicas and workers that share a database and an object store, and the traffic on them."""

import contextlib
import itertools
import random
import signal
import threading
import time

from gate import Gate
from services import signal_family
from shop import TINY_ENCODER, Shop, eventually

WORDS = ["red", "green", "blue", "find", "thing"]


def items(count):
    """Their texts differ, so that each has to be encoded."""
    dice = random.Random(1)
    return [
        {"id": f"item-{n}", "title": " ".join([*dice.choices(WORDS, k=12), str(n)]), "price": n % 9}
        for n in range(count)
    ]


def events(count, item_count):
    dice = random.Random(2)
    return [
        {"user": f"user-{n // 20}", "item": f"item-{dice.randrange(item_count)}", "time": 10**9 + n}
        for n in range(count)
    ]


class Machine:
    """A data dir of its own, and a log of all that its processes have said."""

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.folder = cluster.shop.folder / name
        self.log = cluster.shop.folder / f"{name}.log"
        self.environment = cluster.shop.environment | {"NEXTUP_DATA_DIR": str(self.folder)}
        if cluster.s3:
            self.gate = cluster.enter_context(Gate(cluster.s3.port))
            self.environment |= cluster.s3.environment(self.gate.server_port)

    def serve(self, model=TINY_ENCODER[1]):
        with self.log.open("a") as log:
            self.server = self.cluster.shop.serve(
                "--no-worker", "--model", model, *TINY_ENCODER[2:], env=self.environment, stderr=log
            )
        self.process, self.call, self.ok = self.server.process, self.server.call, self.server.ok
        return self

    def work(self):
        with self.log.open("a") as log:
            self.process = self.cluster.shop.start("worker", env=self.environment, stderr=log)
        return self

    def run(self, *arguments):
        """The status, the output and the log of a command."""
        output = self.log.with_suffix(".out")
        with self.log.open("w") as log, output.open("w") as out:
            process = self.cluster.shop.start(
                *arguments, env=self.environment, stdout=out, stderr=log
            )
        return process.wait(timeout=120), output.read_text(), self.said()

    def succeed(self, *arguments):
        status, output, log = self.run(*arguments)
        assert status == 0, log
        return output

    def kill(self):
        signal_family(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @contextlib.contextmanager
    def frozen(self):
        signal_family(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            signal_family(self.process.pid, signal.SIGCONT)

    def said(self):
        return self.log.read_text()

    def served_generation(self):
        status, page = self.call("POST", "/v1/recommend", {"history": ["item-1"]})
        return page["generation"] if status == 200 else None

    def metric(self, name):
        lines = self.ok("GET", "/metrics").splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"nextup_{name} "))


class Cluster(contextlib.ExitStack):
    """With no `s3`, its object store is the folder `objects`."""

    def __init__(self, folder, postgres, s3=None):
        super().__init__()
        self.s3 = s3
        self.url = postgres.new_database()
        self.query = lambda statement: postgres.query(self.url, statement)
        self.shop = self.enter_context(Shop(folder))
        self.shop.environment |= {
            "NEXTUP_DATABASE_URL": self.url,
            "NEXTUP_OBJECT_STORE": f"s3://{s3.bucket.NAME}/shop"
            if s3
            else f"file://{folder}/objects",
            "NEXTUP_LEASE_TIME": "5s",
            "NEXTUP_MEMORY_BUDGET": "512MiB",
        }
        self.operator = Machine(self, "operator")
        self.replicas = []
        self.workers = []

    def stock(self, item_count, event_count):
        for kind, rows in [
            ("items", items(item_count)),
            ("events", events(event_count, item_count)),
        ]:
            self.operator.succeed("import", kind, self.shop.write_lines(f"{kind}.jsonl", rows))

    def ok(self, method, path, body=None):
        return self.replicas[0].ok(method, path, body)

    def reindex(self, **request):
        return self.ok("POST", "/v1/admin/reindex", request)["id"]

    def job(self, number):
        return self.ok("GET", f"/v1/admin/jobs/{number}")

    def finish(self, number):
        eventually(lambda: self.job(number)["status"] not in ("queued", "running"), seconds=180)
        job = self.job(number)
        assert job["status"] == "succeeded", job
        return job

    def settle_on(self, generation):
        for replica in self.replicas:
            eventually(lambda replica=replica: replica.served_generation() == generation, 180)

    def logs(self):
        return {log.name: log.read_text() for log in self.shop.folder.glob("*.log")}


def listed(replica, path, kind):
    page = replica.ok("GET", f"{path}?limit=1000")
    yield from page[kind]
    while page["next_cursor"]:
        page = replica.ok("GET", f"{path}?limit=1000&cursor={page['next_cursor']}")
        yield from page[kind]


def stock_seen_by(replica, ids):
    """The `stock` of items in the replica's own view, from which it recommends."""
    request = {"candidates": list(ids), "limit": 1000, "fields": ["stock"], "strategy": "popular"}
    page = replica.ok("POST", "/v1/recommend", request)
    return {item["id"]: item["fields"].get("stock") for item in page["items"]}


class Traffic:
    """Steady requests and writes on every replica. At its end it checks that no history request
    failed, that no acknowledged write was lost, and that the replicas have converged."""

    numbers = itertools.count()

    def __init__(self, replicas):
        self.replicas = replicas
        self.user = f"shopper-{next(self.numbers)}"
        self.answered = 0
        self.stock = {}
        self.event_ids = set()
        self.failures = []
        # From the first outage of the database on, a write may be refused.
        self.expects_refusals = False
        self.is_over = threading.Event()
        self.threads = [
            threading.Thread(target=self.repeat, args=(step, replica, pause))
            for replica in replicas
            for step, pause in [(self.recommend, 0.1), (self.put, 0.5), (self.record, 0.5)]
        ]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, kind, *_):
        try:
            if kind is None:
                self.flow()
        finally:
            self.is_over.set()
            for thread in self.threads:
                thread.join()
        assert self.failures == []
        if kind is None:
            self.check_writes()

    def flow(self):
        """Returns once some more requests and writes have been answered."""
        answered, writes = self.answered, (len(self.stock), len(self.event_ids))
        eventually(lambda: self.answered > answered + 10)
        eventually(lambda: len(self.stock) > writes[0] and len(self.event_ids) > writes[1])

    def check_writes(self):
        for replica in self.replicas:
            stored = listed(replica, f"/v1/users/{self.user}", "events")
            assert self.event_ids <= {event["id"] for event in stored}
            eventually(lambda replica=replica: stock_seen_by(replica, self.stock) == self.stock)

    def repeat(self, step, replica, pause):
        while not self.is_over.is_set():
            try:
                step(replica, next(self.numbers))
            except (AssertionError, OSError) as failure:
                self.failures.append(f"{step.__name__}: {failure!r}")
            time.sleep(pause)

    def recommend(self, replica, number):
        request = {"history": [f"item-{number % 100}"]}
        if number % 2:
            request |= {"filter": {"price": {"$gt": 2}}, "fields": ["title"], "placement": "home"}
        page = replica.ok("POST", "/v1/recommend", request)
        assert len(page["items"]) == 10 and page["unknown_items"] == [], page
        self.answered += 1

    def put(self, replica, number):
        item = {"id": f"new-{number}", "title": f"red thing {number}", "stock": number}
        if self.is_stored(replica.call("PUT", "/v1/items", [item])):
            self.stock[item["id"]] = number

    def record(self, replica, number):
        event = {"id": f"event-{number}", "user": self.user, "item": f"item-{number % 100}"}
        if self.is_stored(replica.call("POST", "/v1/events", [event])):
            self.event_ids.add(event["id"])

    def is_stored(self, answer):
        assert answer[0] == 200 or (self.expects_refusals and is_unavailable(answer)), answer
        return answer[0] == 200


def is_unavailable(answer):
    status, problem = answer
    return status == 503 and problem["code"] == "unavailable" and "database" in problem["detail"]
