"""What all pages share: keys, phones, proxies, and the description of the API."""

import json
import os
import subprocess

from browser import PHONE, PLAIN_HOST, button, region
from playwright.sync_api import expect
from shop import ADMIN_KEY, TINY_ENCODER, Server

from .pages import cards, expect_answer_to, pick, unlock
from .stock import API_KEY, AWKWARD_ID, stock


def test_a_key_is_asked_for_and_stays_out_of_a_curl_line_that_runs(shop, visit, pictures):
    stock(shop, pictures)
    shop.environment["NEXTUP_API_KEY"] = API_KEY
    server = shop.serve(*TINY_ENCODER).ready()
    permissions = ["clipboard-read", "clipboard-write"]
    page = visit(server, refusals=[401, 403], permissions=permissions)
    unlock(page, "API key", "wröng ✓")
    expect(page.get_by_role("alert")).to_contain_text("That key was refused")
    unlock(page, "API key", API_KEY)
    expect(page.get_by_label("Search the catalogue")).to_be_focused()

    pick(page, "blue awkward")
    items = expect_answer_to(page, server, history=[AWKWARD_ID])
    button(page, "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()")
    assert API_KEY not in command + page.content()
    environment = {"PATH": os.environ["PATH"], "NEXTUP_API_KEY": API_KEY}
    output = subprocess.check_output(["sh", "-c", command], env=environment, cwd=shop.folder)
    answer = json.loads(output)
    assert answer["unknown_items"] == [] and not (shop.folder / "ran").exists()
    assert [item["id"] for item in answer["items"]] == [item["id"] for item in items]

    page.get_by_role("link", name="Operations").click()
    unlock(page, "Admin key", API_KEY)
    expect(page.get_by_role("alert")).to_contain_text("needs the admin key")

    # Under this name the page is not a secure context, and so has no `navigator.clipboard`.
    by_name = Server(server.process, server.url.replace("127.0.0.1", PLAIN_HOST))
    plain = visit(by_name, f"/#key={ADMIN_KEY}", refusals=[401])
    expect(cards(plain)).to_have_count(12)
    assert plain.evaluate("navigator.clipboard") is None
    button(plain, "Copy").click()
    expect(button(plain, "Copied")).to_be_visible()
    shown = region(plain, "Request").locator("pre").inner_text()
    assert page.evaluate("navigator.clipboard.readText()").strip() == shown != command


def test_the_admin_key_leaves_the_address_and_lasts_as_long_as_the_tab(visit, server):
    page = visit(server, f"/#key={ADMIN_KEY}")
    expect(page).to_have_url(server.url + "/")
    page.get_by_role("link", name="Operations").click()
    page.reload()
    expect(region(page, "Status")).to_contain_text("Items31")
    expect(region(page, "Machines")).to_be_hidden()
    assert page.evaluate("Object.values(sessionStorage)") == [ADMIN_KEY]
    assert page.context.storage_state() == {"cookies": [], "origins": []}

    button(page, "Forget key").click()
    expect(page.get_by_label("Admin key", exact=True)).to_be_focused()
    expect(region(page, "Status")).to_be_hidden()
    assert page.evaluate("sessionStorage.length") == 0


def test_nothing_overflows_a_phone(visit, server):
    page = visit(server, f"/#key={ADMIN_KEY}", color_scheme="dark", **PHONE)

    def width():
        return page.evaluate("document.documentElement.scrollWidth")

    pick(page, "blue awkward")
    button(page, "Filter").tap()
    page.get_by_label("Filter as JSON").fill(json.dumps({"brand": {"$ne": "w" * 200}}))
    expect(page.locator(".condition")).to_be_visible()
    expect(cards(page).first).to_contain_text("Because of")
    assert width() == 360
    page.get_by_label("Compare generations").tap()
    expect(cards(page)).to_have_count(24)
    assert width() == 360

    server.ok("POST", "/v1/recommend", {"placement": "w" * 64})
    page.get_by_role("link", name="Operations").tap()
    expect(region(page, "Placements")).to_contain_text("w" * 64)
    expect(region(page, "Generations")).to_contain_text("trial")
    expect(region(page, "Memory").get_by_role("img")).to_be_visible()
    assert width() == 360
    page.get_by_role("link", name="Data").tap()
    region(page, "A user's events").get_by_label("User").fill("red-user-2")
    expect(region(page, "A user's events")).to_contain_text("red thing 2")
    assert width() == 360


def test_it_works_under_a_proxys_prefix(visit, server):
    prefix, strays = f"{server.url}/shop/nextup/", []

    def proxy(route):
        url = route.request.url
        if not url.startswith(prefix):
            strays.append(url)
        route.continue_(url=url.replace(prefix, f"{server.url}/"))

    address = f"/shop/nextup/#key={ADMIN_KEY}"
    page = visit(server, address, prepare=lambda page: page.route(f"{server.url}/**", proxy))
    expect(page).to_have_url(prefix)
    expect(cards(page)).to_have_count(12)
    expect(region(page, "Request")).to_contain_text(f"curl '{prefix}v1/recommend'")
    expect(page.get_by_role("link", name="API")).to_have_js_property("href", f"{prefix}docs/")
    page.get_by_role("link", name="Operations").click()
    expect(region(page, "Generations")).to_contain_text("trial")
    assert strays == []


def test_the_api_page_has_examples_that_work_and_leads_back(visit, server):
    page = visit(server, f"/#key={ADMIN_KEY}", **PHONE)
    page.get_by_role("link", name="API").tap()
    for path in ("/v1/items/{id}/similar", "/v1/users/{id}"):
        route = page.locator(".opblock-get", has=page.locator(f'[data-path="{path}"]'))
        route.locator(".opblock-summary-control").tap()
        button(route, "Try it out").tap()
        with page.expect_response(lambda response: "/v1/" in response.url) as answered:
            button(route, "Execute").tap()
        answer = answered.value.json()
        assert answer.get("items") or answer["events"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    paths = page.evaluate(
        """async (item) => {
          const { adaptExamples } = await import("../console/docs/examples.js");
          const spec = await (await fetch("../openapi.json")).json();
          adaptExamples(spec, { item, user: "red-user-2" });
          return spec.paths;
        }""",
        server.ok("GET", "/v1/items/red-1"),
    )
    examples = paths["/v1/recommend"]["post"]["requestBody"]["content"]["application/json"]
    for example in examples["examples"].values():
        answer = server.ok("POST", "/v1/recommend", example["value"])
        assert answer["items"] and not answer["unknown_items"]
    changed_ids = {
        parameter["example"]
        for path, methods in paths.items()
        for method, operation in methods.items()
        for parameter in operation.get("parameters", [])
        if method != "get" and parameter["in"] == "path" and not path.endswith("/preview")
    }
    assert all(id == 0 or id.startswith("example-") for id in changed_ids), changed_ids
    page.get_by_role("link", name="Playground").tap()
    expect(cards(page)).to_have_count(12)
