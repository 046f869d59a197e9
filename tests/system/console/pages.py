"""The steps that a user takes on the console's pages."""

import json
import re

import pytest
from browser import button, region
from playwright.sync_api import expect
from shop import ADMIN_KEY


def cards(page):
    return region(page, "Recommendations").get_by_role("listitem")


def find(page, words):
    """The catalogue's only row for the words."""
    page.get_by_label("Search the catalogue").fill(words)
    expect(page.locator("#found-count")).to_have_text("1 result")
    return page.locator("#found .item-row", has_text=words)


def pick(page, *titles):
    for title in titles:
        page.get_by_label("Search the catalogue").fill(title)
        page.locator("#found .item-row", has_text=title).click()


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


def choose(page, strategy):
    page.get_by_role("radio", name=strategy).check()


def add_condition(page, attribute, operator, value):
    page.get_by_role("combobox", name="Attribute").select_option(attribute)
    page.get_by_role("combobox", name="Condition").select_option(label=operator)
    page.get_by_label("Value", exact=True).fill(value)
    button(page, "Add").click()


def confirm(page, opener, verb):
    button(page, opener).click()
    button(page.get_by_role("dialog"), verb).click()
    expect(page.get_by_role("dialog")).to_be_hidden()
