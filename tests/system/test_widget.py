"""/nextup.js and the example shop, in a real browser, on other origins than the server."""

import gzip
import json
import subprocess
import sys
import urllib.request

import pytest
from browser import PHONE, PageHandler, Tab, button, picture_server
from playwright.sync_api import expect
from shop import DIRECT, ROOT, TINY_ENCODER, eventually, free_port

EXAMPLE = ROOT / "examples/shop"
EXAMPLE_URL = f"http://127.0.0.1:{free_port()}"
MARKUP = '<img src="/x" onerror="window.ran = 1"><b>&amp;'
HOME = '<nextup-widget placement="home"></nextup-widget>'
SPACER = '<svg height="20em" width="0" display="block"></svg>'
COUNT_SHIFTS = """
window.shifts = 0;
new PerformanceObserver((list) => list.getEntries().forEach(({ value }) => (shifts += value)))
  .observe({ type: "layout-shift", buffered: true });
"""
TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
FORBID_STORAGE = """
window.touches = 0;
for (const name of ["localStorage", "sessionStorage", "indexedDB"])
  Object.defineProperty(window, name, { get() { touches++; throw new Error("denied"); } });
"""


@pytest.fixture(scope="module")
def site():
    with picture_server(PageHandler) as site:
        site.files = {"/other.html": "<!doctype html><title>Other</title>"}
        yield site


@pytest.fixture(scope="module")
def server(shared_shop, site):
    """As the example's README sets it up."""
    shared_shop.environment |= {"NEXTUP_API_KEY": "test-api-key", "no_proxy": "127.0.0.1"}
    shared_shop.run("import", "items", EXAMPLE / "site/items.jsonl")
    shared_shop.run("import", "events", EXAMPLE / "orders.csv", "--type", "purchase")
    shared_shop.run("import", "placements", EXAMPLE / "placements.jsonl")
    shared_shop.run("reindex", *TINY_ENCODER)
    server = shared_shop.serve("--no-worker", "--cors-origins", f"{site.url},{EXAMPLE_URL}")
    site.policy = (
        f"default-src 'self'; script-src 'self' {server.url}; connect-src {server.url}; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )
    return server.ready()


class Visitor(Tab):
    """Opens pages of the site, and notes what they send to the server."""

    def __init__(self, browser, site, server, **options):
        super().__init__(browser, **options)
        self.site, self.server = site, server
        self.expected, self.calls = [], []
        self.page.on("request", self.note_call)
        self.page.add_init_script(COUNT_SHIFTS)

    def note_call(self, request):
        if "/v1/public/" in request.url:
            self.calls.append((request.url.rpartition("/")[2], json.loads(request.post_data)))

    def open(self, body, settings="", language="en", src=None, wait="load"):
        self.site.files["/page.html"] = (
            f'<!doctype html><html lang="{language}"><title>Page</title>'
            '<meta name="viewport" content="width=device-width">'
            f'<script async src="{src or self.server.url}/nextup.js" {settings}></script>{body}'
        )
        self.calls.clear()
        self.page.goto(f"{self.site.url}/page.html", wait_until=wait)
        return self.page

    def sent(self, route):
        return [body for name, body in self.calls if name == route]

    def events(self):
        return [(e["type"], e["item"]) for body in self.sent("events") for e in body["events"]]

    def settle(self):
        """A recommendation waits for the events before it."""
        self.page.evaluate("nextup.recommend('home')")

    def stored(self):
        return self.page.evaluate("Object.values(localStorage)")

    def hold(self, pattern="**/v1/public/recommend"):
        held = []
        self.page.route(pattern, lambda route: held.append(route))

        def next_request():
            eventually(lambda: self.page.evaluate("1") and held)
            return held.pop(0)

        return next_request

    def answer_with(self, all_fields):
        """Stands in for a catalogue with such items."""
        self.page.route("**/v1/public/recommend", lambda route: answer(route, all_fields))


@pytest.fixture
def visitors(browser, site, server):
    """No page may log an error or break its policy, beyond what its test expects."""
    made = []

    def visitor(**options):
        made.append(Visitor(browser, site, server, **options))
        return made[-1]

    yield visitor
    for tab in made:
        tab.context.close()
    for tab in made:
        assert [e for e in tab.errors if not any(words in e for words in tab.expected)] == []


@pytest.fixture
def visitor(visitors):
    return visitors()


def answer(route, all_fields=(), status=200, **headers):
    items = [{"id": f"i{at}", "fields": fields} for at, fields in enumerate(all_fields)]
    headers |= {"access-control-allow-origin": "*", "access-control-expose-headers": "*"}
    route.fulfill(status=status, json={"items": items}, headers=headers)


def drawn(page, state="ready"):
    expect(page.locator(f"nextup-widget:not([data-state={state}])")).to_have_count(0)
    return page.locator("nextup-widget")


def titles(widget):
    return widget.locator("[part=title]").all_text_contents()


def cards(widget):
    """The title, the price, the picture and the link of each."""
    return widget.locator("[part=card]").evaluate_all("""(cards) => cards.map((card) => [
        card.querySelector("[part=title]").textContent,
        card.querySelector("[part=price]")?.textContent.replaceAll("\\u00a0", " "),
        card.querySelector("img")?.src,
        card.href,
    ])""")


def token_of(server, user):
    return server.ok("POST", f"/v1/users/{user}/token")["token"]


def history_of(server, user):
    status, page = server.call("GET", f"/v1/users/{user}")
    return [(event["type"], event["item"]) for event in page["events"]] if status == 200 else []


def clicked(server, placement):
    rows = server.ok("GET", "/v1/admin/placements")["placements"]
    return sum(row["clicked"] for row in rows if row["placement"] == placement)


def shifts(page):
    page.evaluate(TWO_FRAMES)
    return page.evaluate("shifts")


def test_the_script_is_at_most_10_kb(server):
    request = urllib.request.Request(f"{server.url}/nextup.js", None, {"Accept-Encoding": "gzip"})
    with DIRECT.open(request) as response:
        served = response.read()
    assert len(served) <= 10_000
    assert gzip.decompress(served) == (ROOT / "server/assets/nextup.js").read_bytes()


def test_the_example_shop(shared_shop, server, visitor):
    command = [sys.executable, EXAMPLE / "serve.py", "--port", EXAMPLE_URL.rpartition(":")[2]]
    environment = shared_shop.environment | {"NEXTUP_URL": server.url}
    shared_shop.processes.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
    assert shared_shop.processes[-1].stdout.readline().decode().strip() == EXAMPLE_URL
    page, clicks = visitor.page, clicked(server, "home")
    plants = {"Potted fern", "Small cactus", "Clay plant pot", "Watering can", "Glass plant mister"}

    def go_home():
        page.goto(EXAMPLE_URL)
        return titles(drawn(page))

    popular = go_home()
    assert visitor.stored() == []
    button(page, "Remember me").click()
    page.locator("#catalogue").get_by_role("link", name="Potted fern").click()
    page.wait_for_url("**id=fern")
    similar, more = map(titles, drawn(page).all())
    assert set(similar[:4]) < plants
    assert len({"Potted fern", *similar, *more}) == 11

    personal = go_home()
    assert personal != popular and set(personal[:4]) < plants
    drawn(page).get_by_role("link").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(personal[0])
    item = page.url.partition("=")[2]
    drawn(page)
    button(page, "Add to cart").click()
    button(page, "Log in").click()
    eventually(lambda: len(visitor.stored()) == 1)
    page.get_by_role("link", name="Cart").click()
    expect(page.locator("nextup-widget a.line")).to_have_count(3)
    button(page, "Place the order").click()

    journey = [("view", "fern"), *((kind, item) for kind in ["click", "view", "cart", "purchase"])]
    eventually(lambda: page.evaluate("1") and len(history_of(server, "ann")) >= len(journey))
    assert sorted(history_of(server, "ann")) == sorted(journey)
    eventually(lambda: clicked(server, "home") == clicks + 1)
    go_home()
    expect(page.locator("nextup-widget")).not_to_contain_text(personal[0])
    visitor.calls.clear()
    button(page, "Log out").click()
    eventually(lambda: len(visitor.stored()) == 2)
    assert any("token" not in body for body in visitor.sent("recommend"))


def test_a_page_is_one_visitor_whose_widgets_do_not_repeat_and_store_nothing(visitor, server):
    visitor.page.add_init_script(FORBID_STORAGE)
    again = f'<script defer src="{server.url}/nextup.js"></script>'
    product = '<nextup-widget placement="home" item="fern" exclude="cactus, honey"></nextup-widget>'
    page = visitor.open(f'{HOME}{product}<nextup-event item="fern"></nextup-event>{again}')
    first, second = map(titles, drawn(page).all())
    assert len({*first, *second, "Potted fern"}) == 11
    assert not {"Small cactus", "Wildflower honey"} & set(second)
    assert visitor.events() == [("view", "fern")]
    assert ["token" in body for _, body in visitor.calls] == [False, True, True]
    assert (page.evaluate("touches"), visitor.context.cookies()) == (0, [])

    # Storage that throws is as good as none.
    page.evaluate("nextup.consent(true), nextup.track('cart', 'fern')")
    visitor.settle()
    assert page.evaluate("touches") > 0
    assert all("token" in body for _, body in visitor.calls[1:])


def test_consent_is_given_given_late_and_withdrawn(visitor, site):
    product = '<nextup-widget placement="home" item="{}"></nextup-widget>'.format
    drawn(visitor.open(product("teapot"), 'data-consent="true"'))
    [token] = visitor.stored()

    page = visitor.open(product("honey"))
    drawn(page)
    assert "token" not in visitor.calls[0][1]
    visitor.calls.clear()
    page.evaluate("nextup.consent(true)")
    visitor.settle()
    assert (visitor.calls[0][1]["token"], visitor.events()) == (token, [("view", "honey")])

    # A page that knows it only a little later can make the script wait.
    site.files["/consent.js"] = """(window.nextup ??= []).push(async (nextup) =>
        nextup.consent(await new Promise((done) => setTimeout(done, 50, true))))"""
    drawn(visitor.open(f'{HOME}<script src="/consent.js"></script>'))
    assert ["token" in body for _, body in visitor.calls] == [True]

    other = visitor.context.new_page()
    other.goto(page.url)
    drawn(other)
    other.evaluate("nextup.consent(undefined)")
    eventually(lambda: visitor.stored() == [])
    visitor.calls.clear()
    visitor.settle()
    assert ("token" in visitor.calls[0][1], visitor.stored()) == (False, [])


def test_a_login_merges_and_a_false_token_gives_way_to_a_new_visitor(visitor, server):
    view = '<nextup-event type="view" item="kettle"></nextup-event>'
    drawn(visitor.open(view + HOME, 'data-consent="true"'))
    page = visitor.open(HOME, f'data-consent="true" data-user-token="{token_of(server, "bo")}"')
    drawn(page)
    assert (history_of(server, "bo"), visitor.stored()) == ([("view", "kettle")], [])
    page.evaluate("nextup.track('cart', 'honey'), nextup.logout(), nextup.track('cart', 'fern')")
    visitor.settle()
    assert history_of(server, "bo") == [("view", "kettle"), ("cart", "honey")]

    visitor.expected += ["status of 401", "the user's token was refused"]
    page.evaluate("localStorage.setItem(localStorage.key(0), 'false')")
    drawn(visitor.open(view + HOME, 'data-consent="true" data-user-token="false too"'))
    assert [route for route, body in visitor.calls if "token" not in body] == ["events"]
    assert visitor.stored() == [visitor.sent("recommend")[-1]["token"]]


def test_events_count_once_and_a_bad_one_loses_no_other(visitor, server):
    line = '<nextup-event type="purchase" item="honey" basket="1" value="9"></nextup-event>'
    form = '<form data-nextup-cart="fern" action="/other.html"><input><button>Add</button></form>'
    page = visitor.open(line * 2 + form, f'data-user-token="{token_of(server, "cy")}"')
    visitor.settle()
    page.reload()
    visitor.expected += ["status of 400", "wish", "12,50 is not a number"]
    page.evaluate("nextup.track('wish', 'fern'), nextup.track('cart', 7, {value: '12,50'})")
    visitor.settle()
    page.locator("input").click()
    page.keyboard.press("Enter")
    page.wait_for_url("**/other.html*")
    eventually(lambda: ("cart", "fern") in history_of(server, "cy"))
    assert history_of(server, "cy") == [("purchase", "honey")] * 2 + [
        ("cart", "7"),
        ("cart", "fern"),
    ]

    # With no consent, the server would take a reload for another buyer.
    visitor.site.files["/order.js"] = (
        "(window.nextup ??= []).push((nextup) => nextup.track('purchase', 'fern', {basket: 2}))"
    )
    visitor.open(line + '<script src="/order.js"></script>')
    visitor.settle()
    page.reload()
    visitor.settle()
    assert sorted(visitor.events()) == [("purchase", "fern"), ("purchase", "honey")]


def test_a_refused_event_is_sent_again_as_the_page_is_left(visitor, server):
    page = visitor.open("", f'data-user-token="{token_of(server, "di")}"')
    visitor.expected += ["429"]
    page.route("**/events", lambda route: answer(route, status=429, **{"retry-after": "600"}))
    page.evaluate("nextup.track('cart', 'fern')")
    visitor.settle()
    assert [route for route, _ in visitor.calls] == ["events"]
    page.unroute("**/events")
    page.goto(f"{visitor.site.url}/other.html")
    assert eventually(lambda: history_of(server, "di")) == [("cart", "fern")]


def test_clicks_by_keyboard_and_middle_button_are_reported(visitor, server):
    widget = '<nextup-widget placement="home" heading="For you"></nextup-widget>'
    page = visitor.open(widget, f'data-user-token="{token_of(server, "ed")}"')
    expect(drawn(page)).to_match_aria_snapshot("""
        - heading "For you" [level=2]
        - list "For you":
          - listitem:
            - link /^[A-Z][a-z].+ \\d+\\.\\d\\d$/
    """)
    items = [link.partition("=")[2] for *_, link in cards(drawn(page))]
    page.get_by_role("link").nth(2).click(button="right")
    page.get_by_role("link").nth(0).click(button="middle")
    eventually(lambda: history_of(server, "ed"))
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_url(f"**={items[1]}")
    eventually(lambda: ("click", items[1]) in history_of(server, "ed"))
    assert history_of(server, "ed") == [("click", items[0]), ("click", items[1])]


def test_a_single_page_app_gets_no_stale_answer_and_keeps_its_router(visitor, site):
    next_request = visitor.hold("**/prefix/v1/public/recommend")
    script = (ROOT / "server/assets/nextup.js").read_text()
    page = visitor.page
    page.route("**/prefix/nextup.js", lambda route: route.fulfill(body=script))
    visitor.open("", src=f"{visitor.server.url}/prefix")
    page.evaluate("""() => {
        window.seen = [];
        addEventListener("nextup-render", ({ detail }) => seen.push(detail.items[0].title));
        addEventListener("nextup-navigate", (event) => {
            event.preventDefault();
            seen.push(event.detail.url);
        });
        window.widget = document.body.appendChild(document.createElement("nextup-widget"));
        widget.setAttribute("placement", "home");
        widget.setAttribute("history", "a");
    }""")
    stale = next_request()
    page.evaluate("""widget.setAttribute("history", '["b,c"]')""")
    answer(stale, [{"title": "stale"}])
    answer(next_request(), [{"title": "fresh", "url": "/fresh"}])
    assert [body["history"] for body in visitor.sent("recommend")] == [["a"], ["b,c"]]
    page.route("**/prefix/v1/public/events", lambda route: answer(route))
    page.get_by_role("link").click()
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))")
    answer(next_request(), [{"title": "back", "url": "/back"}])
    expect(page.get_by_role("link", name="back")).to_be_focused()
    assert page.evaluate("seen") == ["fresh", f"{site.url}/fresh", "back"]


def test_fields_are_found_by_the_same_names_as_in_the_console(visitor, site, server):
    one, two = f"{site.url}/1.png", f"{site.url}/2?size=2"
    console = (ROOT / "server/assets/console/common/attributes.js").read_text()
    script = (ROOT / "server/assets/nextup.js").read_text()
    for name in ["TITLES", "PRICES", "LINKS", "CURRENCIES", "PICTURE_NAME", "PICTURE_PATH"]:
        assert console.partition(f"const {name} =")[2].partition(";")[0].strip() in script
    items = [
        {
            "Name": "b",
            "Title": "a",
            "Image Alt Text": "c",
            "Image Src": two,
            "Variant Price": [2, 3],
        },
        {"title": " ", "movie_title:token_seq": "d", "media": ["none", one], "Product URL": two},
        {"headline": "e", "file": one, "images": f"{two}, {one}", "sale_price": "on request"},
        {"page": two, "image_alt": "A mug"},
        {"name": "f", "image_position": 1, "thumbnail": "/1.png", "permalink": "/2?size=2"},
        {"title": "g", "price": 20, "sale_price": 9},
        {"title": "h", "price": 20, "sale_price": 0},
    ]
    visitor.answer_with(items)
    shown = cards(drawn(visitor.open(HOME)))
    assert shown == [
        ["a", "2.00", two, None],
        ["d", None, one, two],
        ["e", "on request", two, None],
        ["i3", None, None, None],
        ["f", None, one, two],
        ["g", "9.00", None, None],
        ["h", "20.00", None, None],
    ]
    visitor.page.goto(f"{server.url}/console/icon.svg")
    chosen = visitor.page.evaluate(
        """async (items) => {
            const { cardRoles } = await import("./common/attributes.js");
            return items.map((item) => [...new Set(Object.values(cardRoles(item)))]
                .filter(Boolean));
        }""",
        items,
    )
    assert [len(names) for names in chosen] == [3, 3, 3, 0, 3, 3, 3]
    pairs = zip(items, chosen, strict=True)
    visitor.answer_with([{name: item[name] for name in names} for item, names in pairs])
    assert cards(drawn(visitor.open(HOME))) == shown


def test_a_page_names_its_fields_and_prices_follow_its_language(visitor, site):
    visitor.answer_with(
        [
            {"title": "no", "label": "a", "net": 1234.5, "slug": "a b?", "shot": "a.x"},
            {"label": "b", "net": "9.50 USD"},
            {"label": "c", "net": 500, "currency": "JPY"},
        ]
    )
    names = 'title-field="label" price-field="net" picture-field="shot" link-pattern="/p/{slug}"'
    widget = f'<nextup-widget placement="home" {names}></nextup-widget>'
    assert cards(drawn(visitor.open(widget, 'data-currency="EUR"', language="de_DE"))) == [
        ["a", "1.234,50 €", f"{site.url}/a.x", f"{site.url}/p/a%20b%3F"],
        ["b", "9,50 $", None, None],
        ["c", "500 ¥", None, None],
    ]


def test_text_stays_text_and_only_the_web_is_linked(visitor):
    bad = ["javascript:ran=1", " \x01JaVa\nScript:ran=1", "data:text/html,x", "blob:x", "http://["]
    visitor.answer_with([{"title": MARKUP, "price": MARKUP, "url": u, "image": u} for u in bad])
    widget = drawn(visitor.open('<nextup-widget placement="home" picture-field="image">'))
    assert cards(widget) == [[MARKUP, MARKUP, None, None]] * len(bad)

    page = visitor.open("""<nextup-widget placement="home" template="card"></nextup-widget>
        <template id="card">
          <a data-nextup-href="url" data-nextup-text="title"></a><img data-nextup-src="image">
          <a data-nextup-href="link" data-nextup-text="constructor"></a>
          <input data-nextup-value="id">
          <button data-nextup-cart>Add</button>
        </template>""")
    expect(drawn(page).locator("a")).to_have_text([MARKUP, ""] * len(bad))
    expect(page.locator("body [href], body [src], b")).to_have_count(0)
    expect(page.locator("input").last).to_have_value("i4")
    button(page, "Add").last.click()
    visitor.settle()
    assert sorted(visitor.events()) == [("cart", "i4"), ("click", "i4")]


def test_nothing_moves_on_a_phone_when_the_script_and_the_items_come_late(visitors):
    visitor = visitors(**PHONE)
    script, request = visitor.hold("**/nextup.js"), visitor.hold()
    widget = f'<nextup-widget placement="home" heading="For you">\n{SPACER}\n</nextup-widget>'
    page = visitor.open(f"<h1>Shop</h1>{widget}<p>Below</p>", wait="domcontentloaded")
    assert shifts(page) == 0
    place = page.get_by_text("Below").bounding_box()
    script().continue_()
    long = {"title": "w" * 200, "price": "1" * 40, "url": "/other.html", "image": "/1.png"}
    answer(request(), [long, {"title": "a", "image": "/broken.png"}] * 4)
    drawn(page)
    assert (shifts(page), page.get_by_text("Below").bounding_box()) == (0, place)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(page.get_by_role("link").last).to_be_in_viewport(ratio=0.99)


def test_a_server_that_is_down_or_hangs_shows_nothing_and_moves_nothing(visitor):
    widget = f'<nextup-widget placement="home" heading="For you">{SPACER}</nextup-widget>'
    body = f"{widget}<p>Below</p>{SPACER * 3}{widget}"
    visitor.expected += ["ERR_CONNECTION_REFUSED"]
    visitor.page.route("**/v1/public/*", lambda route: route.abort("connectionrefused"))
    page = visitor.open(body)
    widgets = drawn(page, "empty")
    assert page.locator("body").aria_snapshot().replace("- img", "").strip() == "- paragraph: Below"
    # Only the one that nobody sees gives up its place.
    expect(widgets.last).to_be_hidden()
    assert (shifts(page), widgets.first.bounding_box()["height"]) == (0, 320)

    visitor.hold()
    page.add_init_script("AbortSignal.timeout = AbortSignal.timeout.bind(AbortSignal, 100)")
    drawn(visitor.open(body), "empty")
    assert len(visitor.calls) == 1
