"""The page about the data."""

import re

from browser import region
from playwright.sync_api import expect
from shop import ADMIN_KEY, TINY_ENCODER

from .pages import confirm
from .stock import stock


def test_the_figures_the_imports_and_an_erasure(shop, visit, pictures):
    stock(shop, pictures)
    rows = ["user,item,time", "ann,red-2,2026-01-30", "ann,gone,2026-01-31", "bob,red-2,2026-01-31"]
    (shop.folder / "more.csv").write_text("\n".join([*rows, "ann,red-3,2026-01-31,ann,ann"]))
    assert shop.start("import", "events", "more.csv").wait() == 1
    shop.run("import", "events", "more.csv", "--skip-bad-rows")
    server = shop.serve(*TINY_ENCODER).ready()
    for _ in range(2):
        server.ok("POST", "/v1/recommend", {"limit": 9})
    server.ok("GET", "/v1/admin/placements")

    page = visit(server, f"/#key={ADMIN_KEY}", refusals=[404], prepare=skip_playground)
    page.get_by_role("link", name="Data").click()
    summary, imports = region(page, "Summary"), region(page, "Imports")
    expect(summary.locator("strong")).to_have_text(["31", "45", "2.2%", "29.0%"])
    expect(summary).to_contain_text("such as “gone”")
    expect(region(page, "Events by day")).to_contain_text("42 events with no time")
    expect(region(page, "Events by day").locator(".bar")).to_have_count(2)
    states = ["1 row skipped", "Refused", "Imported", "Imported"]
    expect(imports.locator("summary .badge")).to_have_text(states)
    expect(imports.get_by_role("rowheader")).to_have_text(["Line 5"])

    events = region(page, "A user's events")
    events.get_by_label("User").fill("ann")
    expect(events.get_by_role("rowheader")).to_have_text(["goneUnknown item", "red thing 2"])
    confirm(page, "Erase", "Erase")
    expect(events).to_contain_text("“ann” is erased, with 2 events.")
    assert server.ok("GET", "/v1/users/ann")["events"] == []
    chart = region(page, "Events stored").get_by_role("img")
    expect(chart).to_have_accessible_name(re.compile("and 43 now"))


def skip_playground(page):
    """Its own list would count as recommended."""
    page.route("**/v1/search?*", lambda route: None)


def test_an_attributes_values_follow_writes_and_keep_to_the_servers_filter(shop, pictures):
    stock(shop, pictures)
    server = shop.serve(*TINY_ENCODER, "--filter", '{"price": {"$lte": 3}}').ready()
    server.ok("PATCH", "/v1/items/red-1", {"brand": ["Apex", "Zenith"]})
    server.ok("PATCH", "/v1/items/red-8", {"brand": "Hidden"})
    server.ok("DELETE", "/v1/items/red-3")
    server.ok("PUT", "/v1/items", [{"id": "new", "title": "red", "price": 1, "brand": "Apex"}])
    counts = [("Apex", 5), ("Acme", 4), ("Zenith", 1)]
    values = [{"value": value, "items": items} for value, items in counts]
    facets = server.ok("GET", "/v1/facets?attribute=brand")
    assert facets == {"items": 9, "values": values, "complete": True}
    assert not server.ok("GET", "/v1/facets?attribute=brand&limit=2")["complete"]
    for query in ("attribute=colour", "filter=%7B", "limit=0"):
        assert server.call("GET", f"/v1/facets?{query}")[0] == 400
