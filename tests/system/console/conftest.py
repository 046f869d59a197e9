"""These tests share one browser and one server, which are dear to start."""

import pytest
from browser import chromium, picture_server
from shop import TINY_ENCODER, Shop

from .stock import stock


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def pictures():
    with picture_server() as server:
        yield server


@pytest.fixture(scope="package")
def server(tmp_path_factory, pictures):
    """Generation 1 is active. Generation 2, a canary, knows the items by their brand."""
    with Shop(tmp_path_factory.mktemp("console")) as shop:
        stock(shop, pictures)
        shop.run("reindex", *TINY_ENCODER)
        canary = ["--label", "trial", "--no-activate", "--text-fields", "brand,title", "--force"]
        shop.run("reindex", *canary)
        yield shop.serve("--no-worker").ready()
