"""tests/system/test_clients.py starts the server and the proxy, and runs these tests."""

import json
import os
import time
import urllib.request
import uuid

import pytest

from nextup import Client

KEY = os.environ["NEXTUP_ADMIN_KEY"]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Proxied(Client):
    """Its requests meet the `faults` of clients/fault_proxy.py, one each."""

    def __init__(self, faults="pass", name=None, **options):
        self.log = f"{os.environ['PROXY_URL']}/{name or uuid.uuid4()}"
        super().__init__(f"{self.log}/{faults}/", key=KEY, **options)

    def seen(self, field):
        with DIRECT.open(self.log) as answer:
            return [request[field] for request in json.load(answer)]


@pytest.fixture
def client():
    with Client(os.environ["SERVER_URL"], key=f"{KEY}\n") as client:
        yield client


@pytest.fixture
def user():
    return f"user-{uuid.uuid4()}"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The client's pauses are noted, and take no time."""
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    return pauses
