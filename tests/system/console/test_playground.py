"""The playground."""

import json
import re

from browser import PHONE, button, region
from playwright.sync_api import expect
from shop import ADMIN_KEY, TINY_ENCODER, eventually

from .pages import (
    add_condition,
    cards,
    choose,
    expect_answer_to,
    find,
    pick,
    shown_request,
    tab_to,
    unlock,
)
from .stock import AWKWARD_ID, MARKUP, catalogue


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
    page = visit(server)
    pick(page, "red thing 2", "blue thing 3")
    history = ["red-2", "blue-3"]

    page.get_by_label("Diversity").fill("0.8")
    expect_answer_to(page, server, history=history, diversity=0.8)
    assert shown_request(page)["diversity"] == 0.8
    page.get_by_label("Diversity").fill("0")
    choose(page, "Buy again")
    assert len(expect_answer_to(page, server, history=history, only_seen=True)) == 2
    choose(page, "For you")
    page.get_by_label("Describe what you want").fill("green")
    expect_answer_to(page, server, history=history, text="green")

    choose(page, "Chosen next")
    expect(page.get_by_label("Describe what you want")).to_be_disabled()
    expect_answer_to(page, server, history=history, strategy="behavior", fallback=False)
    choose(page, "For you")
    expect_answer_to(page, server, history=history, text="green")
    names = ["For you", "Similar", "Bought together", "Buy again", "Trending", "Chosen next"]
    expect(page.get_by_role("radiogroup").locator("label")).to_have_text(names)


def test_a_filter_is_built_from_conditions_or_typed_as_json(visit, server):
    page = visit(server, refusals=[400])
    button(page, "Filter").click()
    as_json = page.get_by_label("Filter as JSON")

    add_condition(page, "brand", "is", "Acme")
    add_condition(page, "price", "at most", "3")
    add_condition(page, "price", "is not", "1")
    add_condition(page, "sale", "is", "true")
    wanted = {"brand": "Acme", "price": {"$lte": 3, "$ne": 1}, "sale": True}
    assert json.loads(as_json.input_value()) == wanted
    assert len(expect_answer_to(page, server, filter=wanted)) == 3
    add_condition(page, "brand", "is", "Apex")
    button(page, "Remove the condition sale is true").click()
    wanted = {"brand": {"$in": ["Acme", "Apex"]}, "price": {"$lte": 3, "$ne": 1}}
    assert len(expect_answer_to(page, server, filter=wanted)) == 6

    as_json.fill('{"price": ')
    expect(page.get_by_role("alert")).to_contain_text("not a whole filter in JSON")
    expect(cards(page)).to_have_count(6)
    as_json.fill('{"$or": [{"price": 8}, {"id": "red-1"}]}')
    expect(cards(page)).to_have_count(4)
    as_json.fill('{"colour": "red"}')
    expect(page.get_by_role("alert")).to_contain_text("No item has an attribute named “colour”.")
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
    expect(page.locator("#found .item-row .title")).to_have_text([MARKUP])
    page.locator("#found .item-row").click()
    expect(region(page, "History").locator(".title")).to_have_text(MARKUP)
    expect(cards(page).first.locator(".reason")).to_have_text(f"Because of {MARKUP}")
    choose(page, "Buy again")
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
    expect(page.locator("#found .item-row .title")).to_have_text(["blue thing 5"])

    for route in held:
        route.fulfill(response=route.fetch())
    page.wait_for_timeout(300)
    expect_answer_to(page, server, text="blue")
    expect(page.locator("#found .item-row .title")).to_have_text(["blue thing 5"])


def test_two_generations_stand_side_by_side(visit, server):
    page = visit(server, refusals=[404])
    pick(page, "green thing 4")
    page.get_by_label("Compare generations").check()
    left, right = (page.get_by_role("group", name=f"{side} list") for side in ("Left", "Right"))
    page.get_by_label("Right generation").fill("absent")
    expect(right.get_by_role("alert")).to_contain_text("There is no generation “absent”.")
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


def test_the_playground_works_by_keyboard_alone(visit, server):
    page = visit(server)
    expect(cards(page)).to_have_count(12)
    page.keyboard.press("/")
    page.keyboard.type("thing 7")
    expect(page.locator("#found .item-row")).to_have_count(3)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    row = page.locator("#found .item-row").nth(1)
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


def test_the_address_holds_every_choice_and_back_undoes_one(visit, server):
    page = visit(server)
    pick(page, "blue awkward", "red thing 2")
    button(region(page, "History"), "Dislike red thing 2").click()
    button(page, "Filter").click()
    add_condition(page, "brand", "is", "Acme")
    page.get_by_label("Describe what you want").press_sequentially("green")
    choose(page, "Similar")
    history = [AWKWARD_ID, {"id": "red-2", "weight": -1}]
    request = {"history": history, "filter": {"brand": "Acme"}}
    expect_answer_to(page, server, **request, text="green", strategy="model")

    colleague = visit(server, page.url.removeprefix(server.url))
    expect_answer_to(colleague, server, **request, text="green", strategy="model")
    expect(region(colleague, "History").locator(".title").last).to_have_text("red thing 2")
    expect(colleague.get_by_role("radio", name="Similar")).to_be_checked()
    expect(colleague.get_by_text("Goes by the model alone.")).to_be_visible()

    page.go_back()
    expect(page.get_by_role("radio", name="For you")).to_be_checked()
    page.go_back()
    expect(page.get_by_label("Describe what you want")).to_have_value("")
    expect_answer_to(page, server, **request)
    page.get_by_role("link", name="Data").click()
    page.get_by_role("link", name="Playground").click()
    expect_answer_to(page, server, **request)


def test_a_stored_user_is_asked_for_and_shown(visit, server):
    page = visit(server, refusals=[404])
    page.get_by_label("Stored user").fill("red-user-3")
    expect_answer_to(page, server, user="red-user-3")
    expect(cards(page).first).to_contain_text("Because of red thing")
    unlock(page, "Admin key", ADMIN_KEY)
    stored = page.get_by_role("list", name="Stored events").locator(".title")
    expect(stored).to_have_text(["red thing 3", "red thing 1"])
    choose(page, "Buy again")
    assert len(expect_answer_to(page, server, user="red-user-3", only_seen=True)) == 2
    page.get_by_label("Stored user").fill("nobody")
    expect(region(page, "Recommendations")).to_contain_text("“nobody” has no stored event.")
    server.ok("POST", "/v1/events", [{"user": "stranger", "item": "gone"}])
    page.get_by_label("Stored user").fill("stranger")
    expect(region(page, "Recommendations")).to_contain_text("The catalogue has none of the items")
    page.get_by_label("Stored user").fill("..")
    expect(page.get_by_role("alert")).to_contain_text("A browser takes “..” for a folder")


def test_a_double_click_adds_one_item(visit, server):
    page = visit(server)
    history = region(page, "History").get_by_role("listitem")
    row = find(page, "green lamp")
    row.dblclick()
    expect_answer_to(page, server, history=["named"])
    first = cards(page).first.locator(".title").inner_text()
    cards(page).first.click()
    expect(cards(page).first.locator(".title")).not_to_have_text(first)
    # The second half of a slow one, which lands on the card that has moved up.
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(history).to_have_text(["green lamp", first])


def test_an_empty_list_names_its_cause(visit, server):
    page = visit(server, "/#playground?strategy=together")
    results = region(page, "Recommendations")
    expect(results).to_contain_text("This list goes by a history.")
    pick(page, "green lamp")
    expect(results).to_contain_text("Nobody has gone from an item of this history")
    pick(page, "red thing 2")
    expect(results).to_contain_text("No basket is known that has two items")
    expect(cards(page).locator(".title")).to_have_text(["red thing 1"])

    button(page, "Filter").click()
    for filter, strategy, cause in [
        ({"price": 8}, "Chosen next", "the filter lets none of them through. It passes 3 items"),
        ({"price": 8, "brand": "Acme"}, "Chosen next", "No item passes the filter."),
        ({"id": "red-2"}, "For you", "Every item that passes the filter is in the history"),
    ]:
        page.get_by_label("Filter as JSON").fill(json.dumps(filter))
        choose(page, strategy)
        expect(results).to_contain_text(cause)


def test_with_no_events_nothing_is_called_popular_until_a_trend_comes(shop, visit, pictures):
    shop.run("import", "items", shop.write_lines("items.jsonl", catalogue(pictures.url)))
    server = shop.serve(*TINY_ENCODER).ready()
    page = visit(server, "/#playground?strategy=together&like=red-1")
    results = region(page, "Recommendations")
    expect(results).to_contain_text("No item of the catalogue has been liked yet")
    expect(cards(page)).to_have_count(0)
    choose(page, "Trending")
    expect(results).to_contain_text("they stand in no particular order")
    expect(cards(page).locator(".reason")).to_have_text(["Has no likes yet"] * 12)
    expect(page.get_by_text(re.compile("Popular"))).to_have_count(0)

    last = server.ok("POST", "/v1/recommend", {"history": ["red-1"], "strategy": "popular"})
    server.ok("POST", "/v1/events", [{"user": "ann", "item": last["items"][5]["id"]}])
    expect(cards(page).locator(".reason")).to_have_text(["Popular"] + ["Has no likes yet"] * 11)
    expect(cards(page).first).to_contain_text("Up 5")


def test_a_filter_offers_values_and_warns_of_one_that_no_item_has(visit, server):
    page = visit(server)
    button(page, "Filter").click()
    add_condition(page, "brand", "is not", "Acmee")
    note = 'No item has the value "Acmee" for brand, so “is not” leaves nothing out.'
    expect(page.locator("#unmatched")).to_have_text(f'{note} Did you mean "Acme"?')
    button(page, "Remove the condition brand is not Acmee").click()
    page.get_by_label("Value", exact=True).fill("ap")
    offered = page.get_by_role("group", name="Values to choose from").get_by_role("button")
    expect(offered).to_have_text(["Apex 12"])
    offered.click()
    expect_answer_to(page, server, filter={"brand": {"$ne": "Apex"}})
    expect(page.locator("#unmatched")).to_be_empty()
    add_condition(page, "price", "at most", "cheap")
    expect(page.get_by_role("alert")).to_contain_text("“at most” needs a number")


def test_a_search_has_the_exact_title_first_and_counts_all_matches(visit, server):
    page = visit(server)
    page.get_by_label("Search the catalogue").fill("thing")
    expect(page.locator("#found-count")).to_have_text("25 results")
    page.get_by_label("Search the catalogue").fill("green find")
    expect(page.locator("#found .item-row .title").first).to_have_text("untitled")


def test_on_a_phone_a_change_of_the_list_is_in_sight(visit, server):
    page = visit(server, **PHONE)
    pick(page, "red thing 2")
    expect_answer_to(page, server, history=["red-2"])
    peek = page.locator("#peek")
    title = cards(page).first.locator(".title")
    expect(page.locator(".card:first-child, #peek:visible").last).to_be_in_viewport(ratio=0.9)
    button(page, "Filter").tap()
    add_condition(page, "brand", "is", "Apex")
    expect_answer_to(page, server, history=["red-2"], filter={"brand": "Apex"})
    page.evaluate("scrollTo(0, 0)")
    expect(peek).to_be_in_viewport(ratio=1)
    expect(peek).to_contain_text(title.inner_text())
    peek.tap()
    expect(title).to_be_in_viewport()
    expect(peek).to_be_hidden()
