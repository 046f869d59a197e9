"""The console, as the program embeds it, in a real browser."""

import json
import os
import re
import shutil
import subprocess

import pytest
from browser import PHONE, button, region
from playwright.sync_api import expect
from services import Postgres
from shop import ADMIN_KEY, TINY_ENCODER, eventually

API_KEY = "test-api-key"
MARKUP = '<img src="/x" onerror="window.ran = 1"><b>blue</b> & thing'
AWKWARD_ID = 'it\'s $(touch ran) `touch ran` \\ "é"/..'


def catalogue(pictures):
    items = [
        {
            "id": f"{colour}-{number}",
            "title": f"{colour} thing {number}",
            "brand": "Acme" if number % 2 else "Apex",
            "price": number,
            "sale": number == 3,
        }
        for colour in ("red", "green", "blue")
        for number in range(1, 9)
    ]
    return items + [
        {"id": "named", "Product Name": "green lamp", "Image Src": f"{pictures}/lamp?size=2"},
        {"id": "listed", "title": "green vase", "media": ["none", f"{pictures}/vase.png"]},
        {"id": "broken", "title": "green jug", "image": f"{pictures}/broken.png"},
        {"id": "linked", "title": "green cup", "url": f"{pictures}/cup", "image": "javascript:1"},
        {"id": "untitled", "description": "green find"},
        {"id": "markup", "title": MARKUP, "brand": MARKUP},
        {"id": AWKWARD_ID, "title": "blue awkward " + "w" * 150},
    ]


def events():
    """Each user keeps to a colour, and the first item of each colour is the most popular."""
    return [
        {"user": f"{colour}-user-{user}", "item": f"{colour}-{number}"}
        for colour in ("red", "green", "blue")
        for user in range(2, 9)
        for number in (1, user)
    ]


def stock(shop, pictures):
    shop.run("import", "items", shop.write_lines("items.jsonl", catalogue(pictures.url)))
    shop.run("import", "events", shop.write_lines("events.jsonl", events()))


@pytest.fixture(scope="module")
def server(shared_shop, pictures):
    """Generation 1 is active. Generation 2, a canary, knows the items by their brand."""
    stock(shared_shop, pictures)
    shared_shop.run("reindex", *TINY_ENCODER)
    canary = ["--label", "trial", "--no-activate", "--text-fields", "brand,title", "--force"]
    shared_shop.run("reindex", *canary)
    return shared_shop.serve().ready()


def cards(page):
    return region(page, "Recommendations").get_by_role("listitem")


def find(page, words):
    """The catalogue's only row for the words."""
    page.get_by_label("Search the catalogue").fill(words)
    expect(page.locator("#found-count")).to_have_text("1 result")
    return page.locator(".item-row", has_text=words)


def pick(page, *titles):
    for title in titles:
        page.get_by_label("Search the catalogue").fill(title)
        page.locator(".item-row", has_text=title).click()


def expect_answer_to(scope, server, **request):
    """The list on the page is the one that the API gives."""
    request |= {"limit": 12, "fields": ["title", "Product Name"]}
    items = server.ok("POST", "/v1/recommend", request)["items"]
    titles = [next(iter(item["fields"].values()), item["id"]) for item in items]
    expect(scope.locator(".card .title")).to_have_text(titles)
    return items


def shown_request(page):
    return json.loads(re.search("-d '(.*)'", region(page, "Request").inner_text())[1])


def unlock(page, label, key):
    page.get_by_label(label, exact=True).fill(key)
    page.get_by_label(label, exact=True).press("Enter")


def operations(visit, server, **options):
    page = visit(server, f"/#key={ADMIN_KEY}", **options)
    page.get_by_role("link", name="Operations").first.click()
    expect(region(page, "Status")).to_be_visible()
    return page


def tab_to(page, target):
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}")


def test_the_list_follows_the_history_and_gives_its_reasons(visit, server):
    page = visit(server)
    expect(cards(page).locator(".reason")).to_have_text(["Popular"] * 12)

    pick(page, "red thing 2")
    first = expect_answer_to(page, server, history=["red-2"], explain=True)[0]
    assert first["id"].startswith("red-")
    expect(cards(page).first).to_contain_text("Because of red thing 2")
    signal, share = max(first["explain"]["signals"].items(), key=lambda entry: entry[1])
    expect(cards(page).first).to_contain_text(f"{signal.capitalize()} {share:.0%}")
    assert shown_request(page)["placement"] == "console"

    cards(page).first.click()
    expect_answer_to(page, server, history=["red-2", first["id"]])
    history = region(page, "History")
    button(history, "Dislike red thing 2").click()
    expect(button(history, "Dislike red thing 2")).to_have_attribute("aria-pressed", "true")
    assert shown_request(page)["history"] == [{"id": "red-2", "weight": -1}, first["id"]]
    button(history, "Remove red thing 2").click()
    expect_answer_to(page, server, history=[first["id"]])
    button(history, "Clear").click()
    expect(cards(page).locator(".reason")).to_have_text(["Popular"] * 12)


def test_each_option_reaches_the_request(visit, server):
    page = visit(server, refusals=[400])
    pick(page, "red thing 2", "blue thing 3")
    history = ["red-2", "blue-3"]

    page.get_by_label("Diversity").fill("0.8")
    expect_answer_to(page, server, history=history, diversity=0.8)
    assert shown_request(page)["diversity"] == 0.8
    page.get_by_label("Diversity").fill("0")
    page.get_by_label("Buy again").check()
    assert len(expect_answer_to(page, server, history=history, only_seen=True)) == 2
    page.get_by_label("Buy again").uncheck()
    page.get_by_role("radio", name="Behavior").check()
    expect_answer_to(page, server, history=history, strategy="behavior")

    page.get_by_label("Describe what you want").fill("green")
    _, problem = server.call("POST", "/v1/recommend", {"text": "green", "strategy": "behavior"})
    expect(page.get_by_role("alert")).to_have_text(problem["detail"])
    page.get_by_role("radio", name="Auto").check()
    expect_answer_to(page, server, history=history, text="green")


def test_a_filter_is_built_from_conditions_or_typed_as_json(visit, server):
    page = visit(server, refusals=[400])
    button(page, "Filter").click()
    as_json = page.get_by_label("Filter as JSON")

    def add(attribute, operator, value):
        page.get_by_role("combobox", name="Attribute").select_option(attribute)
        page.get_by_role("combobox", name="Condition").select_option(label=operator)
        page.get_by_label("Value").fill(value)
        button(page, "Add").click()

    add("brand", "is", "Acme")
    add("price", "at most", "3")
    add("price", "is not", "1")
    add("sale", "is", "true")
    wanted = {"brand": "Acme", "price": {"$lte": 3, "$ne": 1}, "sale": True}
    assert json.loads(as_json.input_value()) == wanted
    assert len(expect_answer_to(page, server, filter=wanted)) == 3
    add("brand", "is", "Apex")
    button(page, "Remove the condition sale is true").click()
    wanted = {"brand": {"$in": ["Acme", "Apex"]}, "price": {"$lte": 3, "$ne": 1}}
    assert len(expect_answer_to(page, server, filter=wanted)) == 6

    as_json.fill('{"price": ')
    expect(page.get_by_role("alert")).to_contain_text("not JSON")
    expect(cards(page)).to_have_count(6)
    as_json.fill('{"$or": [{"price": 8}, {"id": "red-1"}]}')
    expect(cards(page)).to_have_count(4)
    as_json.fill('{"colour": "red"}')
    expect(page.get_by_role("alert")).to_contain_text("colour")
    button(page, "Remove the condition colour is red").click()
    expect(cards(page)).to_have_count(12)


def test_titles_and_pictures_are_found_under_any_usual_name(visit, server, pictures):
    page = visit(server)
    for title, path in [("green lamp", "/lamp?size=2"), ("green vase", "/vase.png")]:
        picture = find(page, title).locator("img")
        expect(picture).to_have_attribute("src", pictures.url + path)
        expect(picture).to_have_css("opacity", "1")
    jug = find(page, "green jug")
    expect(jug.locator("img")).to_have_js_property("complete", True)
    expect(jug.locator("img")).to_have_css("opacity", "0")
    expect(jug.locator(".cover svg")).to_be_visible()
    cup = find(page, "green cup")
    expect(cup).to_be_visible()
    expect(cup.locator("img")).to_have_count(0)
    expect(find(page, "untitled").locator(".title")).to_have_text("untitled")

    page.get_by_label("Describe what you want").fill("green")
    expect(cards(page).filter(has_text="green lamp").locator("img")).to_have_css("opacity", "1")
    sent = {name.lower() for headers in pictures.headers_seen for name in headers}
    assert "host" in sent and not sent & {"referer", "authorization"}


def test_markup_in_items_stays_text(visit, server):
    page = visit(server)
    page.get_by_label("Search the catalogue").fill("markup")
    expect(page.locator(".item-row .title")).to_have_text([MARKUP])
    page.locator(".item-row").click()
    expect(region(page, "History").locator(".title")).to_have_text(MARKUP)
    expect(cards(page).first.locator(".reason")).to_have_text(f"Because of {MARKUP}")
    page.get_by_label("Buy again").check()
    expect(cards(page).locator(".title")).to_have_text([MARKUP])
    assert page.locator("b, img[src='/x']").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_late_answer_does_not_replace_a_newer_one(visit, server):
    page = visit(server)
    expect(cards(page)).to_have_count(12)
    held = []

    def hold_red(route):
        if "red" in route.request.url + (route.request.post_data or ""):
            held.append(route)
        else:
            route.continue_()

    page.route("**/v1/**", hold_red)
    for words in ("red", "blue"):
        page.get_by_label("Describe what you want").fill(words)
        page.get_by_label("Search the catalogue").fill(f"{words} thing 5")
        eventually(lambda: page.wait_for_timeout(20) or len(held) == 2)
    expect_answer_to(page, server, text="blue")
    expect(page.locator(".item-row .title")).to_have_text(["blue thing 5"])

    for route in held:
        route.fulfill(response=route.fetch())
    page.wait_for_timeout(300)
    expect_answer_to(page, server, text="blue")
    expect(page.locator(".item-row .title")).to_have_text(["blue thing 5"])


def test_two_generations_stand_side_by_side(visit, server):
    page = visit(server, refusals=[404])
    pick(page, "green thing 4")
    page.get_by_label("Compare generations").check()
    left, right = (page.get_by_role("group", name=f"{side} list") for side in ("Left", "Right"))
    page.get_by_label("Right generation").fill("absent")
    expect(right.get_by_role("alert")).to_contain_text("no generation has the id or label")
    with page.expect_response(lambda response: "trial" in (response.request.post_data or "")):
        page.get_by_label("Right generation").fill("trial")
    active = expect_answer_to(left, server, history=["green-4"])
    canary = expect_answer_to(right, server, history=["green-4"], generation="trial")
    shared = {item["id"] for item in active} & {item["id"] for item in canary}
    expect(region(page, "Recommendations")).to_contain_text(f"{len(shared)} of 12 in common")
    expect(right.get_by_text("Only here")).to_have_count(12 - len(shared))

    page = visit(server, f"/#key={ADMIN_KEY}")
    page.get_by_label("Compare generations").check()
    chosen = page.get_by_role("combobox", name="Right generation").locator(":checked")
    expect(chosen).to_contain_text("2 · trial")
    expect(cards(page)).to_have_count(24)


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
    expect(cards(visit(server, f"/#key={ADMIN_KEY}", refusals=[401]))).to_have_count(12)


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


def test_from_an_empty_catalogue_to_a_rollback(shop, visit, pictures):
    server = shop.serve("--no-worker", *TINY_ENCODER)
    playground = visit(server, refusals=[503])
    expect(playground.get_by_role("heading", name="The catalogue is empty")).to_be_visible()
    expect(playground.get_by_text("nextup import items")).to_be_visible()

    server.ok("PUT", "/v1/items", catalogue(pictures.url))
    expect(playground.get_by_role("heading", name="Building the first index")).to_be_visible()
    expect(playground.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "0")
    expect(playground.locator("[aria-current=step]")).to_have_text("Prepare")

    page = operations(visit, server, refusals=[400, 503])
    dialog, jobs = page.get_by_role("dialog"), region(page, "Jobs").locator("summary")
    button(page, "Re-index").click()
    dialog.get_by_label("Label").fill("not a label")
    button(dialog, "Start").click()
    expect(dialog.get_by_role("alert")).to_contain_text("label must be")
    dialog.get_by_label("Label").fill("unwanted")
    button(dialog, "Start").click()
    expect(jobs.first).to_contain_text(re.compile("Job 2.*Queued.*unwanted"))
    button(page, "Cancel job 2").click()
    button(dialog, "Cancel job").click()
    expect(jobs.first).to_contain_text("Canceled")

    shop.start("worker")
    expect(cards(playground)).to_have_count(12)
    button(page, "Re-index").click()
    button(dialog, "Start").click()
    expect(jobs.first).to_contain_text(re.compile("Job 3.*Succeeded"))
    expect(region(page, "Jobs").locator("details[open] [data-state=done]")).to_have_count(9)
    newest = server.ok("GET", "/v1/admin/generations")["generations"][0]
    row = region(page, "Generations").get_by_role("row").nth(1)
    expect(row).to_contain_text(re.compile(f"^3.*Too few events{newest['recall']:.1%}.*Active"))

    button(page, "Roll back to generation 1").click()
    button(dialog, "Cancel").click()
    assert server.ok("GET", "/readyz")["generation"] == 3
    button(page, "Roll back to generation 1").click()
    button(dialog, "Roll back").click()
    expect(region(page, "Status")).to_contain_text("A rollback is in force")
    expect(button(page, "Activate generation 3")).to_be_visible()
    expect(region(playground, "Recommendations")).to_contain_text("Generation 1")


def test_the_same_model_is_the_active_one_and_a_canary_is_no_rollback(shop, visit, pictures):
    stock(shop, pictures)
    other = shutil.copytree(TINY_ENCODER[1], shop.folder / "other")
    shop.run("reindex", *TINY_ENCODER, "--no-activate", "--label", "canary")
    shop.run("reindex", "--model", other, *TINY_ENCODER[2:])
    server = shop.serve(*TINY_ENCODER).ready()
    page = operations(visit, server)
    expect(button(page, "Activate generation 1")).to_be_visible()

    button(page, "Re-index").click()
    button(page.get_by_role("dialog"), "Start").click()
    expect(button(page, "Roll back to generation 2")).to_be_visible()
    assert server.ok("GET", "/v1/admin/status")["model"] == str(other)


def test_memory_is_charted_against_the_budget(visit, server):
    memory = region(operations(visit, server), "Memory")
    budget = server.ok("GET", "/v1/admin/memory")["budget_bytes"]
    label = memory.get_by_role("img").get_attribute("aria-label")
    size, unit = re.search(r"budget of ([\d.]+) (\w+)", label).groups()
    assert float(size) * {"MiB": 2**20, "GiB": 2**30}[unit] == pytest.approx(budget, rel=0.05)
    consumers = ["Server", "Worker", "Model", "Requests", "Connections"]
    expect(memory.get_by_role("term")).to_have_text(consumers)
    expect(memory.get_by_role("definition").first).to_contain_text("MiB")
    edge = memory.locator("[data-series=Server] .edge")
    expect(edge).not_to_have_attribute("d", edge.get_attribute("d"))


def test_a_canary_is_judged_by_its_clicks(visit, server):
    for generation, clicks in [(1, 2), (2, 30)]:
        request = {"placement": "<i>home</i>", "generation": generation}
        answers = server.ok("POST", "/v1/recommend/batch", {"requests": [request] * 40})
        click = {"user": "visitor", "item": answers["responses"][0]["items"][0]["id"]}
        ids = [answer["recommendation_id"] for answer in answers["responses"][:clicks]]
        server.ok("POST", "/v1/events", [click | {"recommendation_id": id} for id in ids])
    page = operations(visit, server)
    rows = region(page, "Placements").get_by_role("row").filter(has_text="<i>home</i>")
    expected = [
        ["80", "32", "40.0%", "30.0% to 51.0%", ""],
        ["40", "30", "75.0%", "59.8% to 85.8%", "Better"],
        ["40", "2", "5.0%", "1.4% to 16.5%", ""],
    ]
    expect(rows.get_by_role("cell")).to_have_text([cell for row in expected for cell in row])
    with page.expect_request("**/placements?days=7"):
        page.get_by_role("radio", name="7 days").check()


def test_replicas_and_workers_are_listed_and_an_outage_is_told(shop, visit, pictures):
    with Postgres() as postgres:
        shop.environment["NEXTUP_DATABASE_URL"] = postgres.url()
        shop.environment["NEXTUP_OBJECT_STORE"] = (shop.folder / "store").as_uri()
        stock(shop, pictures)
        server = shop.serve("--no-worker", *TINY_ENCODER)
        shop.start("worker", "--data-dir", "worker")
        page = operations(visit, server.ready(), refusals=[503])
        rows = region(page, "Machines").get_by_role("row")
        expect(rows).to_contain_text(["Name", "Replica1", "Worker"])
        postgres.stop()
        expect(region(page, "Status").get_by_role("alert")).to_contain_text("database")


def test_the_playground_works_by_keyboard_alone(visit, server):
    page = visit(server)
    expect(cards(page)).to_have_count(12)
    page.keyboard.press("/")
    page.keyboard.type("thing 7")
    expect(page.locator(".item-row")).to_have_count(3)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    row = page.locator(".item-row").nth(1)
    expect(row).to_have_attribute("aria-pressed", "true")
    expect(row).to_be_focused()
    expect(row).to_have_css("outline-style", "solid")
    expect(cards(page).first).to_contain_text("Because of")
    expect(page.locator("#announcement")).to_have_text("12 recommendations from generation 1")

    # The card that is picked leaves the list, and the one in its place takes the focus.
    second = cards(page).nth(1).locator(".pick")
    tab_to(page, second)
    picked = second.inner_text()
    page.keyboard.press("Enter")
    expect(second).not_to_have_text(picked)
    expect(second).to_be_focused()

    history = region(page, "History")
    tab_to(page, button(history, f"Remove {picked}"))
    page.keyboard.press("Space")
    expect(history.get_by_role("button", name="Remove")).to_be_focused()
    page.keyboard.press("Space")
    expect(history).to_be_focused()


def test_polling_keeps_the_focus_and_a_click_under_way(visit, server):
    page = visit(server, "/#operations")
    tab_to(page, page.get_by_label("Admin key", exact=True))
    page.keyboard.type(ADMIN_KEY + "\n")
    expect(page.get_by_role("heading", name="Operations")).to_be_focused()
    activate = button(page, "Activate generation 2")
    tab_to(page, activate)
    page.keyboard.press("Enter")
    expect(button(page.get_by_role("dialog"), "Cancel")).to_be_focused()
    page.keyboard.press("Escape")

    activate.hover()
    page.mouse.down()
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: "generations" in request.url)
    expect(activate).to_be_focused()
    page.mouse.up()
    expect(page.get_by_role("dialog")).to_contain_text("Activate generation 2?")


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
