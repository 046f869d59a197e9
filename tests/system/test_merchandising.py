"""The console's placements page, as someone who writes no JSON uses it, in a real browser."""

from urllib.parse import quote

import pytest
from browser import PHONE, button, region
from playwright.sync_api import expect
from shop import ADMIN_KEY, TINY_ENCODER

ADDRESS = f"/#key={ADMIN_KEY}"
MARKUP = "<img src=x onerror=alert(1)>/é?"


@pytest.fixture(scope="module")
def server(shared_shop):
    """The lower an item's number and price, the more popular it is."""
    items = [
        {"id": f"i{n}", "title": f"red thing {n}", "price": n, "sale": n == 2} for n in range(1, 10)
    ]
    items.append({"id": "tree", "title": "green tree", "price": 80})
    events = [{"user": f"u{user}", "item": f"i{n}"} for n in range(1, 10) for user in range(10 - n)]
    shared_shop.run("import", "items", shared_shop.write_lines("items.jsonl", items))
    shared_shop.run("import", "events", shared_shop.write_lines("events.jsonl", events))
    shared_shop.run("reindex", *TINY_ENCODER)
    return shared_shop.serve("--no-worker").ready()


def placements(visit, server, refusals=(), **options):
    page = visit(server, ADDRESS, refusals=refusals, **options)
    page.get_by_role("link", name="Placements").click()
    return page


def titles(page, side):
    return region(page, side).locator(".title")


def things(*numbers):
    return [f"red thing {number}" for number in numbers]


def add_condition(scope, attribute, condition, value, compared_with="a value"):
    scope.get_by_label("Attribute").fill(attribute)
    scope.get_by_role("combobox", name="Condition").select_option(label=condition)
    scope.get_by_label("Compared with").select_option(label=compared_with)
    scope.locator("[name=operand]").fill(value)
    button(scope, "Add condition").click()


def add_rule(page, action, number):
    button(page, f"Add a rule to {action}").click()
    return page.get_by_role("group", name=f"Rule {number}")


def confirm(page, verb):
    button(page.get_by_role("dialog"), verb).click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_campaign_is_edited_previewed_saved_and_undone(visit, server):
    page = placements(visit, server, refusals=[400])
    button(page, "New placement").click()
    page.get_by_role("dialog").get_by_label("Name").fill("christmas")
    confirm(page, "Create")
    page.get_by_label("Number of items").fill("3")
    button(page, "Save").click()
    expect(titles(page, "Live")).to_have_text(things(1, 2, 3))

    pin = add_rule(page, "pin", 1)
    pin.get_by_label("Find an item to pin").fill("tree")
    pin.locator(".item-row", has_text="green tree").click()
    pin.get_by_label("Position").fill("4")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Rule 1: position must be from 1 to 3")
    pin.get_by_label("Position").fill("2")
    pin.get_by_label("First day").fill("2100-12-01")
    add_condition(add_rule(page, "block", 2), "sale", "is", "true")
    expect(titles(page, "Draft")).to_have_text(things(1, 3, 4))
    region(page, "Preview").get_by_label("Day").fill("2100-12-24")
    expect(titles(page, "Draft")).to_have_text(["red thing 1", "green tree", "red thing 3"])
    expect(region(page, "Draft")).to_contain_text("Pinned")
    expect(titles(page, "Live")).to_have_text(things(1, 2, 3))
    # This user has seen the first seven.
    region(page, "Preview").get_by_label("User").fill("u2")
    expect(titles(page, "Live").filter(has_text="red thing 8")).to_be_visible()

    button(page, "Save").click()
    expect(region(page, "Changes")).to_contain_text("2 rules")
    assert server.ok("GET", "/v1/admin/placements/christmas")["rules"] == [
        {"action": "pin", "items": ["tree"], "position": 2, "from": "2100-12-01"},
        {"action": "block", "filter": {"sale": True}},
    ]
    button(page, "Go back to version 1").click()
    confirm(page, "Go back")
    expect(region(page, "Rules").get_by_role("group")).to_have_count(0)
    assert server.ok("GET", "/v1/admin/placements/christmas")["rules"] == []

    button(page, "Delete").click()
    confirm(page, "Delete")
    expect(region(page, "Changes")).to_contain_text("Deleted")
    with page.expect_response("**/versions"):
        button(page, "Go back to version 2").click()
    confirm(page, "Go back")
    expect(region(page, "Rules").get_by_role("group")).to_have_count(2)


def test_a_half_made_rule_is_not_previewed(visit, server):
    server.ok("PUT", "/v1/admin/placements/half", {"request": {"limit": 1}})
    page = placements(visit, server)
    button(page, "half").click()

    def draft_says(words):
        expect(region(page, "Draft")).to_contain_text(words)
        # The draft would be previewed together with the live page.
        with page.expect_response("**/preview"):
            region(page, "Preview").get_by_label("User").press("x")

    add_rule(page, "pin", 1)
    draft_says("Rule 1 needs an item.")
    button(page, "Remove rule 1").click()
    boost = add_rule(page, "boost", 1)
    draft_says("Rule 1 needs a condition or an item.")
    add_condition(boost, "sale", "is", "true")
    boost.get_by_label("Factor").fill("")
    draft_says("Rule 1 needs a factor.")
    boost.get_by_label("Factor").fill("100")
    expect(titles(page, "Draft")).to_have_text(things(2))


def test_a_public_placement_has_a_snippet_and_keeps_its_settings(visit, server):
    name = '"><b>&amp;'
    path = f"/v1/admin/placements/{quote(name, safe='')}"
    server.ok("PUT", path, {})
    page = placements(visit, server, permissions=["clipboard-read", "clipboard-write"])
    button(page, name).click()
    browsers = region(page, "Browsers")
    fields = browsers.get_by_label("Fields that come with each item")
    expect(fields).to_contain_text("sale")
    browsers.get_by_role("switch", name="Public").check()
    browsers.get_by_role("switch", name="Count the money").check()
    fields.select_option("sale")
    button(browsers, "Remove price").click()
    expect(button(browsers, "Copy")).to_be_hidden()
    expect(button(page, "Start an experiment")).to_be_hidden()
    button(page, "Save").click()

    button(browsers, "Copy").click()
    expect(button(browsers, "Copied")).to_be_visible()
    pasted = page.evaluate("""async () => {
        const snippet = await navigator.clipboard.readText();
        const pasted = new DOMParser().parseFromString(snippet, "text/html");
        const values = [...pasted.body.firstChild.attributes].map(({ value }) => value);
        return [pasted.scripts[0].src, ...values];
    }""")
    assert pasted == [f"{server.url}/nextup.js", name, "/products/{id}"]

    page.reload()
    button(page, name).click()
    page.get_by_label("Number of items").fill("2")
    button(page, "Save").click()
    expect(region(page, "Changes")).to_contain_text("Version 3")
    saved = server.ok("GET", path)
    assert saved["request"] == {"fields": ["title", "sale"], "limit": 2}
    assert (saved["public"], saved["trust_browser_values"]) == (True, True)


def test_saving_drops_nothing_that_is_typed(visit, server):
    path = "/v1/admin/placements/typed"
    server.ok("PUT", path, {"rules": [{"action": "pin", "items": ["tree"]}]})
    page = placements(visit, server)
    button(page, "typed").click()
    region(page, "Settings").get_by_label("Attribute").fill("price")
    region(page, "Settings").locator("[name=operand]").fill("3")
    page.get_by_label("Last day").press_sequentially("11")
    button(page, "Save").click()
    expect(page.get_by_label("Last day")).to_be_focused()
    assert server.ok("GET", path)["version"] == 1

    page.get_by_label("Last day").fill("2100-11-30")
    button(page, "Save").click()
    expect(region(page, "Changes")).to_contain_text("Version 2")
    saved = server.ok("GET", path)
    assert (saved["request"], saved["rules"][0]["until"]) == (
        {"filter": {"price": 3}},
        "2100-11-30",
    )


def test_a_price_band_follows_the_item_in_view_and_no_editor_overwrites_another(visit, server):
    path = "/v1/admin/placements/similar"
    server.ok("PUT", path, {"request": {"fallback": True}})
    page = placements(visit, server, refusals=[412])
    button(page, "similar").click()
    add_condition(region(page, "Settings"), "price", "at most", "1.3", "the viewed item's")
    page.get_by_label("Item in view").fill("thing 4")
    region(page, "Preview").locator("button.item-row", has_text="red thing 4").click()
    expect(titles(page, "Draft")).to_have_count(4)
    button(page, "Save").click()
    expect(region(page, "Changes")).to_contain_text("Version 2")
    band = {"price": {"$lte": {"$item": "price", "times": 1.3}}}
    assert server.ok("GET", path)["request"] == {"fallback": True, "filter": band}

    page.get_by_label("Number of items").fill("2")
    server.ok("PUT", path, {"request": {"limit": 7}})
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Someone else has changed")
    button(page, "Discard changes").click()
    expect(page.get_by_label("Number of items")).to_have_value("7")


def test_an_experiment_is_started_read_and_kept_on_a_phone(visit, server):
    page = placements(visit, server, **PHONE)
    button(page, "New placement").click()
    page.get_by_role("dialog").get_by_label("Name").fill(MARKUP)
    confirm(page, "Create")
    button(page, "Save").click()
    expect(region(page, "Changes")).to_be_visible()
    page.get_by_label("Number of items").fill("2")
    add_condition(add_rule(page, "block", 1), "sale", "is", "true")
    button(page, "Start an experiment").click()
    page.get_by_label("What decides").select_option(label="Revenue per user")
    confirm(page, "Start")
    experiment = region(page, "Experiment")
    expect(experiment).to_contain_text("No user has been counted yet")

    expect(experiment).to_contain_text("“draft” has limit 2; its own rules (block).")
    expect(page.get_by_text("does not reach its users")).to_be_visible()

    requests = [{"placement": MARKUP, "user": f"buyer-{n}"} for n in range(200)]
    answers = server.ok("POST", "/v1/recommend/batch", {"requests": requests})["responses"]
    expect(experiment).to_contain_text("No winner yet: after 200 users")
    purchases = [
        {"user": request["user"], "item": answer["items"][0]["id"], "value": 12.5}
        | {"recommendation_id": answer["recommendation_id"]}
        for request, answer in zip(requests, answers, strict=True)
        if answer["arm"] == "draft"
    ]
    server.ok("POST", "/v1/events", purchases)
    sentence = "“draft” wins: with it a user brought 12.50, against 0.00 with “live”."
    expect(experiment).to_contain_text(sentence)
    expect(experiment.get_by_role("img", name="draft: 12.50, from")).to_be_visible()
    expect(region(page, "Earnings")).to_contain_text(f"{12.5 * len(purchases):,.2f}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    button(page, "Keep draft").click()
    confirm(page, "Keep")
    expect(experiment).to_contain_text("“draft” was kept.")
    expect(page.get_by_label("Number of items")).to_have_value("2")
    assert len(server.ok("POST", "/v1/recommend", {"placement": MARKUP})["items"]) == 2
