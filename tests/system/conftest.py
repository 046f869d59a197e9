import pytest
from browser import Tab, chromium, picture_server
from shop import Shop


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path) as shop:
        yield shop


@pytest.fixture(scope="module")
def shared_shop(tmp_path_factory):
    with Shop(tmp_path_factory.mktemp("shop")) as shop:
        yield shop


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def pictures():
    with picture_server() as server:
        yield server


@pytest.fixture
def visit(browser, pictures):
    """Opens the console. No visit may log an error, beyond the `refusals`, or call elsewhere."""
    visits = []

    def visit(server, address="/", refusals=(), prepare=None, **options):
        tab = Tab(browser, **options)
        visits.append((tab, server, refusals))
        if prepare:
            prepare(tab.page)
        tab.page.goto(server.url + address)
        return tab.page

    yield visit
    for tab, *_ in visits:
        tab.context.close()
    for tab, server, refusals in visits:
        assert tab.errors_beyond(refusals) == []
        assert tab.origins() - {pictures.url} == {server.url}
