"""The main flows again, in Firefox."""

from shop import ADMIN_KEY

from .firefox import firefox


def test_each_page_works(server, tmp_path):
    def expect_answer_to(**request):
        items = server.ok("POST", "/v1/recommend", request | {"limit": 12, "fields": ["title"]})
        page.expect(".card .title", [item["fields"]["title"] for item in items["items"]])

    def confirm(opener, verb):
        page.click(f'[aria-label="{opener}"]')
        page.click("dialog button", verb)
        page.expect("dialog", [])

    with firefox(tmp_path) as page:
        page.call("Navigate", url=f"{server.url}/#key={ADMIN_KEY}")
        page.type("#search", "red thing 2")
        page.expect("#found .title", ["red thing 2"])
        page.click("#found button")
        page.click("#filter-toggle")
        page.type("#condition select", "brand")
        page.click("#values button", "Apex")
        page.click("#strategy [value=model]")
        request = {"history": ["red-2"], "filter": {"brand": "Apex"}}
        expect_answer_to(**request, strategy="model")
        page.call("Refresh")
        expect_answer_to(**request, strategy="model")
        page.call("Back")
        page.expect("#strategy label:has(:checked)", ["For you"])
        expect_answer_to(**request)

        page.click("nav a", "Placements")
        page.click("button", "New placement")
        page.type("dialog input", "from-firefox")
        page.click("dialog button", "Create")
        page.type("[aria-label=Settings] input", "3")
        page.click(".toolbar button", "Save")
        page.find(".toolbar .badge", "Live")
        assert server.ok("GET", "/v1/admin/placements/from-firefox")["request"] == {"limit": 3}

        server.ok("POST", "/v1/events", [{"user": "fox", "item": "untitled", "weight": 0}])
        page.click("nav a", "Data")
        page.find('[aria-label="Items stored"] .edge')
        page.type(".user-search input", "fox")
        page.find("#data th", "untitled")
        page.click(".user-search button", "Erase")
        page.click("dialog button", "Erase")
        page.find("#data .empty", "erased, with 1 event.")

        page.click("nav a", "Operations")
        page.find("#memory .edge")
        confirm("Activate generation 2", "Activate")
        confirm("Roll back to generation 1", "Roll back")
        page.expect("#readiness", ["Serving generation 1"])

        page.click("nav a", "API")
        page.find(".opblock-summary-path", "/v1/recommend")
