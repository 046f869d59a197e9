"""A real PostgreSQL and a real S3 server, on loopback, for tests to use and to break.

`python services.py COMMAND...` runs a command with a fresh PostgreSQL, whose superuser's URL is in
TEST_POSTGRES_URL, and exits with the command's status.
"""

import contextlib
import itertools
import json
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

LOOPBACK = "127.0.0.1"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Below those that the kernel hands out, so that no client takes one while its server is stopped.
PORTS = iter(random.sample(range(10_000, 32_000), 22_000))


def spare_port() -> int:
    for port in PORTS:
        with contextlib.suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    raise RuntimeError("no port is free")


def children(pid: int) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


def signal_family(pid: int, number: signal.Signals) -> None:
    """Signals a process and its children, which may be in groups of their own."""
    os.kill(pid, signal.SIGSTOP)
    for child in children(pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, number)
    os.kill(pid, number)
    if number != signal.SIGSTOP:
        os.kill(pid, signal.SIGCONT)


class Service:
    """Runs within `with`, and keeps its data and its port from one start to the next."""

    stop_signal = signal.SIGKILL

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="nextup-service-"))
        self.port = spare_port()
        self.process: subprocess.Popen[bytes] | None = None
        self.process_options: dict[str, Any] = {"cwd": self.folder}

    def __enter__(self) -> Self:
        try:
            self.install()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def install(self) -> None:
        """Writes what the first start needs."""

    def command(self) -> list[str]:
        raise NotImplementedError

    def answers(self) -> bool:
        raise NotImplementedError

    def start(self) -> None:
        log, deadline = self.folder / "log", time.monotonic() + 120
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), stdout=output, stderr=output, **self.process_options
            )
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.command()[0]} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.05)

    def stop(self) -> None:
        if self.process and self.process.poll() is None:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Connections are cut, and new ones refused."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Connections stay open and nothing answers, as when a network drops packets."""
        assert self.process
        signal_family(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            signal_family(self.process.pid, signal.SIGCONT)


class Postgres(Service):
    USER = "nextup"
    PASSWORD = "test-database-password"
    # An immediate shutdown: the next start recovers from the log, as after a crash.
    stop_signal = signal.SIGQUIT

    def __init__(self, authentication: str = "scram-sha-256") -> None:
        versions = Path("/usr/lib/postgresql").glob("*/bin/postgres")
        newest = max(versions, key=lambda program: float(program.parts[-3]), default=None)
        if newest is None:
            raise RuntimeError("install PostgreSQL 15 or later: apt-get install postgresql")
        super().__init__()
        self.programs, self.authentication = newest.parent, authentication
        self.numbers = itertools.count(1)
        self.process_options["env"] = {"LC_ALL": "C.UTF-8"}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            self.process_options |= identity

    def install(self) -> None:
        password = self.folder / "password"
        password.write_text(self.PASSWORD)
        password.chmod(0o644)
        # As on most servers, and unlike in SQLite, text does not sort by its bytes.
        locale = ["--encoding=UTF8", "--locale-provider=icu", "--icu-locale=en-US"]
        access = [
            f"--username={self.USER}",
            f"--pwfile={password}",
            f"--auth={self.authentication}",
        ]
        initdb = [str(self.programs / "initdb"), "--pgdata=data", "--no-sync", *locale, *access]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self.process_options)

    def command(self) -> list[str]:
        return [
            *(str(self.programs / "postgres"), "-D", "data", f"--port={self.port}"),
            *(f"--listen_addresses={LOOPBACK}", "--unix_socket_directories="),
            *("--fsync=off", "--max_connections=500"),
        ]

    def answers(self) -> bool:
        probe = [str(self.programs / "pg_isready"), "--quiet", f"--dbname={self.url()}"]
        return subprocess.run(probe).returncode == 0

    def url(self, database: str = "postgres") -> str:
        return f"postgres://{self.USER}:{self.PASSWORD}@{LOOPBACK}:{self.port}/{database}"

    def new_database(self) -> str:
        """Returns its URL."""
        name = f"test_{next(self.numbers)}"
        self.query(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def dump(self, url: str) -> bytes:
        return subprocess.check_output([self.programs / "pg_dump", "--format=custom", url])

    def restore(self, url: str, dump: bytes) -> None:
        options = ["--clean", "--single-transaction", "--no-owner", f"--dbname={url}"]
        subprocess.run([self.programs / "pg_restore", *options], input=dump, check=True)

    def query(self, url: str, statement: str) -> str:
        psql = [str(self.programs / "psql"), "--no-psqlrc", "--tuples-only", "--no-align"]
        asked = [*psql, f"--dbname={url}", f"--command={statement}"]
        return subprocess.run(asked, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Pooler(Service):
    """PgBouncer in session mode, with no other setting of note."""

    def __init__(self, postgres: Postgres) -> None:
        super().__init__()
        self.postgres = postgres
        self.process_options = postgres.process_options | self.process_options

    def install(self) -> None:
        self.folder.chmod(0o755)
        (self.folder / "users").write_text(f'"{Postgres.USER}" "{Postgres.PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={LOOPBACK} port={self.postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {self.port}\n"
            "unix_socket_dir =\npool_mode = session\nauth_type = plain\nauth_file = users\n"
        )

    def command(self) -> list[str]:
        return ["/usr/sbin/pgbouncer", "pgbouncer.ini"]

    def answers(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((LOOPBACK, self.port)):
            return True
        return False


class Seaweed(Service):
    """A process of SeaweedFS, each of whose `parts` has a port for gRPC."""

    def __init__(self, *parts: str) -> None:
        program = shutil.which("weed")
        if program is None:
            raise RuntimeError("put SeaweedFS's `weed` on PATH; conda-forge has it as seaweedfs")
        super().__init__()
        self.weed = [program, "-logtostderr"]
        self.grpc_ports = {part: spare_port() for part in parts}
        self.process_options["env"] = {"HOME": str(self.folder), "TMPDIR": str(self.folder)}

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        # No flag moves these sockets.
        for part, port in self.grpc_ports.items():
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)


class Bucket(Seaweed):
    """The files behind the S3 server, where a test can look at them and damage them."""

    NAME = "nextup"

    def __init__(self) -> None:
        super().__init__("master", "volume", "filer")

    def command(self) -> list[str]:
        return [
            *(*self.weed, "server", f"-dir={self.folder}", "-master.telemetry=false"),
            *(f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-filer.localSocket=filer.sock"),
            *("-filer", f"-filer.port={self.port}"),
            *(f"-master.port={spare_port()}", f"-volume.port={spare_port()}"),
            *(f"-{part}.port.grpc={port}" for part, port in self.grpc_ports.items()),
            *("-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0"),
        ]

    def answers(self) -> bool:
        # The first write makes the bucket, and shows that there is a volume for it.
        with contextlib.suppress(OSError):
            return bool(self.request("PUT", "probe", b"probe"))
        return False

    def request(self, method: str, key: str, body: bytes | None = None) -> bytes:
        url = f"http://{LOOPBACK}:{self.port}/buckets/{self.NAME}/{key}"
        headers = {"Accept": "application/json", "Content-Type": "application/octet-stream"}
        request = urllib.request.Request(url, body, headers, method=method)
        with DIRECT.open(request, timeout=30) as response:
            return bytes(response.read())

    def sizes(self, folder: str) -> dict[str, int]:
        """Those of all objects below a folder, by key."""
        try:
            listing = json.loads(self.request("GET", f"{folder}/?limit=10000"))
        except urllib.error.HTTPError as error:
            if error.code == 404:
                return {}
            raise
        found: dict[str, int] = {}
        for entry in listing["Entries"] or []:
            key = entry["FullPath"].removeprefix(f"/buckets/{self.NAME}/")
            is_folder = entry["Mode"] >> 31
            found |= self.sizes(key) if is_folder else {key: entry["FileSize"]}
        return found


class S3(Seaweed):
    """A process apart from its bucket's, which holds writes back for 20 s after each start."""

    ACCESS_KEY = "test-access-key"
    SECRET_KEY = "test-secret-key"

    def __init__(self, bucket: Bucket) -> None:
        super().__init__("s3")
        self.bucket = bucket

    def install(self) -> None:
        keys = {"accessKey": self.ACCESS_KEY, "secretKey": self.SECRET_KEY}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def command(self) -> list[str]:
        filer = f"{LOOPBACK}:{self.bucket.port}.{self.bucket.grpc_ports['filer']}"
        return [
            *(*self.weed, "s3", f"-filer={filer}", "-config=s3.json", "-iam=false"),
            *(f"-ip.bind={LOOPBACK}", f"-port={self.port}", f"-port.grpc={self.grpc_ports['s3']}"),
            *("-port.iceberg=0", "-localSocket=s3.sock"),
        ]

    def answers(self) -> bool:
        url = f"http://{LOOPBACK}:{self.port}/healthz"
        with contextlib.suppress(OSError), DIRECT.open(url, timeout=5):
            return True
        return False

    def environment(self, port: int | None = None) -> dict[str, str]:
        """What a client needs. `port` is that of a proxy in between."""
        return {
            "AWS_ENDPOINT": f"http://{LOOPBACK}:{port or self.port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": self.ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET_KEY,
            "NO_PROXY": LOOPBACK,
        }


def main(command: list[str]) -> int:
    if not command:
        sys.exit(__doc__)
    # So that the server is stopped then too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Hashing a password, on either side, would take much of a short command's time.
    with Postgres(authentication="trust") as postgres:
        environment = os.environ | {"TEST_POSTGRES_URL": postgres.url()}
        status = subprocess.run(command, env=environment).returncode
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
