"""The manual: its examples run as printed, its links lead somewhere, and it leaves nothing out."""

import itertools
import json
import re
import subprocess
import sys
from unittest.mock import ANY

import pytest
from playwright.sync_api import expect
from shop import ADMIN_KEY, ROOT, Server, eventually

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
API = ROOT / "docs/api.md"
COMMANDS = ROOT / "docs/reference/commands.md"
ADDRESS = "127.0.0.1:8080"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(page):
    """For each heading, the language and the text of the blocks of code under it."""
    found, heading = {}, None
    pattern = rf"{FENCE.pattern}|^#+ ([^\n]+)"
    for language, text, title in re.findall(pattern, page.read_text(), FENCE.flags):
        heading = title or heading
        if text:
            found.setdefault(heading, []).append((language, text))
    return found


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)]+)\)", prose(page)):
        if not target.startswith("https://"):
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.fixture(scope="module")
def demo(shared_shop):
    """It has `printed`, the lines up to the console's address."""
    shared_shop.environment |= {"NEXTUP_API_KEY": "test-api-key", "no_proxy": "127.0.0.1"}
    # It is killed, and so cannot remove its temporary folder.
    shared_shop.environment["TMPDIR"] = str(shared_shop.folder)
    process = shared_shop.start("demo", "--listen", "127.0.0.1:0", stdout=subprocess.PIPE)
    server = Server(process, process.stdout.readline().split()[-1])
    server.printed = list(itertools.takewhile(lambda line: line[:5] != "http:", process.stdout))
    return server


@pytest.fixture
def example(shared_shop, demo):
    def run(heading, program, file):
        """What the example prints, and what the page says that it does."""
        (_, code), (_, printed) = blocks(API)[heading]
        assert ADDRESS in code
        (shared_shop.folder / file).write_text(code.replace(ADDRESS, demo.url.split("//")[1]))
        options = {"cwd": shared_shop.folder, "env": shared_shop.environment, "timeout": 120}
        return subprocess.check_output([program, file], text=True, **options), printed

    return run


def test_the_curl_example(example):
    answer, printed = map(json.loads, example("curl", "bash", "example.sh"))
    # The id is random, and the score moves with the demo's traffic.
    assert len(answer.pop("recommendation_id")) == len(printed.pop("recommendation_id"))
    for item in printed["items"]:
        item["score"] = ANY
    assert answer == printed


def test_the_python_example(example, demo):
    output, printed = example("Python", sys.executable, "example.py")
    assert output == printed
    report = demo.ok("GET", "/v1/admin/placements")["placements"]
    assert [row["clicked"] for row in report if row["placement"] == "home"] == [1]


def test_the_javascript_example(example):
    output, printed = example("JavaScript", "node", "example.mjs")
    assert output == printed


def test_the_demo_needs_no_input_and_prints_a_request_that_works(demo, shared_shop):
    assert sum("simulated viewer" in line for line in demo.printed) == 3
    assert not any("popular" in line for line in demo.printed), "a simulated history is empty"
    [curl] = [line for line in demo.printed if line.startswith("curl ")]
    page = demo.ok("POST", "/v1/recommend", json.loads(curl.split("'")[-2]))
    assert (page["items"][4]["source"], page["unknown_items"]) == ("personal", [])
    page = demo.ok("POST", "/v1/recommend", {"text": "a mafia family", "limit": 5})
    assert "the-godfather-1972" in [item["id"] for item in page["items"]]
    assert not (shared_shop.folder / "nextup-data").exists()


def test_the_demos_traffic_is_called_simulated_and_reaches_every_widget(demo, visit):
    assert any("All viewers are simulated" in line for line in demo.printed)
    widgets = {"for-you", "similar", "bought-together", "buy-again", "trending"}

    def has_served_all():
        report = demo.ok("GET", "/v1/admin/placements")["placements"]
        [experiment] = demo.ok("GET", "/v1/admin/experiments")["experiments"]
        are_clicked = all(arm["click_through"] for arm in experiment["arms"].values())
        return are_clicked and widgets <= {row["placement"] for row in report}

    eventually(has_served_all)
    page = visit(demo, f"/#key={ADMIN_KEY}", refusals=[401])
    expect(page.get_by_text("All viewers, events and clicks are simulated.")).to_be_visible()


def test_every_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert set(others) - {target for target, _ in links(readme)} == set()


def test_the_settings_are_those_of_the_help(shop):
    listed = shop.run("--help").partition("\nSettings")[2]
    settings = set(re.findall(r"^ +(--[a-z-]+)", listed, re.M))
    documented = re.findall(r"`(--[a-z-]+)", prose(COMMANDS).partition("\n## Settings")[2])
    assert settings and settings == set(documented)


def test_the_commands_are_those_of_the_help(shop):
    def commands(*parents):
        listed = shop.run(*parents, "--help").partition("Commands:\n")[2].partition("\n\n")[0]
        names = set(re.findall(r"^  ([a-z-]+)", listed, re.M)) - {"help"}
        return {leaf for name in names for leaf in commands(*parents, name)} or {parents}

    rows = re.findall(r"^\| `nextup ([a-z-]+)(?: ([a-z\\|]+))?", prose(COMMANDS), re.M)
    documented = {
        tuple(filter(None, [command, choice]))
        for command, choices in rows
        for choice in choices.split("\\|")
    }
    assert commands() == documented


def test_the_routes_and_a_requests_fields_are_those_of_the_openapi_document(demo):
    document = demo.ok("GET", "/openapi.json")
    routes = {
        f"{method.upper()} {path}"
        for path, methods in document["paths"].items()
        for method in methods
    }
    pages = {"GET /", "GET /docs/", "GET /nextup.js"}
    table = prose(API).partition("\n## Routes")[2].partition("\n## ")[0]
    assert routes | pages == set(re.findall(r"`([A-Z]+ /\S*)`", table))

    table = prose(API).partition("\n| field |")[2].partition("\n\n")[0]
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.+?) \|", table, re.M)))
    fields = document["components"]["schemas"]["RecommendRequest"]["properties"]
    assert set(fields) == set(documented)
