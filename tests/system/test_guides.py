"""Runs the guides' own blocks on small, made-up files, and checks what each page promises."""

import contextlib
import csv
import json
import os
import shlex
import signal
import subprocess
from datetime import UTC, datetime, timedelta

from shop import PROGRAM, ROOT, TINY_ENCODER, eventually, free_port
from test_docs import ADDRESS, blocks

NOW = datetime.now(UTC)


class Terminal:
    """One bash session that follows a guide, and ends at the first command that fails."""

    def __init__(self, shop, guide, **variables):
        self.sections = blocks(ROOT / "docs/guides" / guide)
        self.unread = set(self.sections)
        self.folder = shop.folder
        self.address = f"127.0.0.1:{free_port()}"
        (self.folder / "bin").mkdir()
        (self.folder / "bin/nextup").symlink_to(PROGRAM)
        variables |= {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "NEXTUP_LISTEN": self.address,
            "no_proxy": "127.0.0.1",
        }
        self.shell = subprocess.Popen(
            ["bash", "-eu", "-o", "pipefail"],
            cwd=self.folder,
            env=shop.environment | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # The server is a background job of the shell, and so in its group.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.wait()
        for log in self.folder.glob("*.log"):
            print(log.read_text())

    def type(self, script):
        (self.folder / "typed.sh").write_text(script.replace(ADDRESS, self.address))
        print("source typed.sh < /dev/null > output; echo $?", file=self.shell.stdin, flush=True)
        status, output = self.shell.stdout.readline(), (self.folder / "output").read_text()
        assert status == "0\n", f"{script}\nfailed after printing:\n{output}"
        return output

    def follow(self, heading):
        """The JSON answers that the section's commands print."""
        self.unread.discard(heading)
        output = self.type("".join(text for _, text in self.sections[heading]))
        return [json.loads(line) for line in output.splitlines() if line.startswith("{")]

    def ask(self, path, body=None):
        data = [] if body is None else ["-d", json.dumps(body)]
        return json.loads(self.type(shlex.join(["admin", path, *data])))

    def items_of(self, user):
        return [event["item"] for event in self.ask(f"/v1/users/{user}")["events"]]


def ids(page):
    return [item["id"] for item in page["items"]]


def sources(page):
    return [item["source"] for item in page["items"]]


def write_table(path, columns, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])


# By handle, the stock of each variant's SKU.
PRODUCTS = {
    "enamel-mug": {"MUG-RED": 0, "MUG-BLUE": 3},
    "enamel-camping-mug": {"MUG-CAMP": 0},
    "stoneware-mug": {"MUG-STONE": 7},
    "coffee-dripper": {"DRIPPER-1": 5},
    "paper-filters": {"FILTERS-1": 40},
    "coffee-beans": {"BEANS-1": 12},
    "hand-grinder": {"GRINDER-1": 0},
    "wool-scarf": {"SCARF-1": 4},
    "wool-hat": {"HAT-1": 4},
    "leather-gloves": {"GLOVES-1": 2},
    "desk-lamp": {"LAMP-1": 6},
    "canvas-bag": {"BAG-1": 90},
    "unreleased-mug": {"MUG-SECRET": 9},
}
NOT_FOR_SALE = {"enamel-camping-mug", "hand-grinder", "unreleased-mug"}
ANN = "ann@example.com"
# The customer, how many days ago, and the lines.
ORDERS = [
    (ANN, 30, ["BEANS-1", "MUG-RED"]),
    (ANN, 20, ["BEANS-1", "GRINDER-1"]),
    (ANN, 10, ["BEANS-1"]),
    (ANN, 8, ["LAMP-1"]),
    *((f"brewer{n}@example.com", n, ["DRIPPER-1", "FILTERS-1", "GRINDER-1"]) for n in range(1, 6)),
    *((f"walker{n}@example.com", n, ["BAG-1"]) for n in range(1, 20)),
    ("", 3, ["HAT-1"]),
    ("tipper@example.com", 2, [""]),
]


def write_exports(folder, products, orders):
    columns = ["Handle", "Title", "Body (HTML)", "Published", "Variant SKU"]
    columns += ["Variant Inventory Qty", "Variant Price"]
    rows = []
    for handle, variants in products.items():
        title = handle.replace("-", " ").capitalize()
        product = [title, f"<p>{title}</p>", str(handle != "unreleased-mug").lower()]
        for sku, stock in variants.items():
            rows.append([handle, *product, sku, stock, "12.50"])
            # Only a product's first row describes it.
            product = [""] * len(product)
    write_table(folder / "products_export.csv", columns, rows)

    columns = ["Name", "Email", "Created at", "Lineitem quantity", "Lineitem price", "Lineitem sku"]
    rows = [
        [f"#{number}", email, f"{NOW - timedelta(days):%Y-%m-%d %H:%M:%S %z}", 1, 12.5, sku]
        for number, (email, days, skus) in enumerate(orders, 1001)
        for sku in skus
    ]
    write_table(folder / "orders_export.csv", columns, rows)


def test_the_shop(shop):
    write_exports(shop.folder, PRODUCTS, ORDERS)
    with Terminal(shop, "shop.md") as terminal:
        for heading in ["Settings", "The nightly refresh", "Serving", "The placements"]:
            terminal.follow(heading)

        for_you, similar, together, again = pages = terminal.follow("The widgets")
        assert NOT_FOR_SALE.isdisjoint(item for page in pages for item in ids(page))
        assert sources(for_you) == sources(similar) == ["personal"] * 4
        assert set(ids(for_you)).isdisjoint(ids(again))
        assert ids(similar)[0] == "stoneware-mug"
        assert ids(together) == ["paper-filters"]
        assert ids(again) == ["coffee-beans", "desk-lamp", "enamel-mug"]

        terminal.follow("Selling out")
        pages = terminal.follow("The widgets")
        assert "paper-filters" not in [item for page in pages for item in ids(page)]
        assert ids(pages[2]) == []

        purchases = terminal.items_of(ANN)
        terminal.follow("Logging in")
        assert terminal.items_of(ANN) == [*purchases, "wool-scarf"]
        assert terminal.items_of("visitor-8c1f") == []
        for_you, _, _, still_again = terminal.follow("The widgets")
        assert "wool-hat" in ids(for_you)
        assert ids(still_again) == ids(again)

        *_, report = terminal.follow("Clicks and revenue")
        figures = ["served", "clicked", "users", "revenue"]
        counts = {row["placement"]: [row[name] for name in figures] for row in report["placements"]}
        assert counts == {
            "for-you": [4, 1, 2, 25],
            "similar": [3, 0, 0, 0],
            "cart": [1, 0, 0, 0],
            "buy-again": [3, 0, 1, 0],
        }

        _, page = terminal.follow("A campaign")
        assert (ids(page)[0], sources(page)[0]) == ("leather-gloves", "pinned")
        _, page, running, stopped = terminal.follow("An experiment")
        assert ("pinned" in sources(page)) == (page["arm"] == "pinned")
        assert running["arms"][page["arm"]]["users"] == 1 and stopped["kept"] == "plain"

        terminal.follow("Purchases")
        terminal.follow("Erasing a customer")
        events = terminal.ask("/v1/admin/status")["events"]
        products = PRODUCTS | {"hand-grinder": {"GRINDER-1": 8}, "steel-kettle": {"KETTLE-1": 3}}
        del products["stoneware-mug"]
        order = ("bo@example.com", 0, ["DRIPPER-1", "KETTLE-1"])
        write_exports(shop.folder, products, [*ORDERS, order])
        terminal.follow("The nightly refresh")

        assert terminal.items_of(ANN) == []
        assert terminal.ask("/v1/admin/status")["events"] == events + 1
        assert sorted(terminal.items_of("bo@example.com")) == ["KETTLE-1", "coffee-dripper"]
        _, similar, together, again = terminal.follow("The widgets")
        assert "stoneware-mug" not in ids(similar)
        assert set(ids(together)) == {"paper-filters", "hand-grinder", "steel-kettle"}
        assert ids(again) == []
        assert terminal.unread == set()


# The words that the tiny encoder knows stand for the desks.
DESKS = ["red", "green", "blue"]


def article(number, age):
    return {
        "id": f"a-{number}",
        "headline": DESKS[number % len(DESKS)],
        "teaser": "thing",
        "language": ["de", "en"][number % 2],
        "published": (NOW - age).isoformat(),
    }


def read(user, number, age):
    return {"user": user, "item": f"a-{number}", "time": (NOW - age).isoformat()}


def test_the_news_site(shop):
    # Of the archive, only the last article is recent enough to be shown.
    archive = [article(n, timedelta(days=4)) for n in range(59)] + [article(59, timedelta(days=2))]
    shop.write_lines("archive.jsonl", archive)
    new = {f"a-{n}": article(n, timedelta(minutes=n)) for n in range(100, 600)}
    (shop.folder / "new.json").write_text(json.dumps(list(new.values())))
    reads = [
        read(f"reader-{user}", number, timedelta(days=1))
        for user in range(20)
        for number in [user, user + 3, 59]
    ]
    reads += [read("bo", 2, timedelta(days=31)), read("bo", 5, timedelta(days=29))]
    write_table(shop.folder / "reads.csv", list(reads[0]), [row.values() for row in reads])

    flags, values = TINY_ENCODER[::2], map(str, TINY_ENCODER[1::2])
    names = [f"NEXTUP_{flag[2:].upper().replace('-', '_')}" for flag in flags]
    with Terminal(shop, "news.md", **dict(zip(names, values, strict=True))) as terminal:
        terminal.follow("Serving")
        assert terminal.items_of("bo") == ["a-5"]

        def trending():
            return ids(*terminal.follow("Trending"))

        assert trending() == ["a-59"]

        terminal.follow("Publishing")
        eventually(lambda: terminal.ask("/v1/admin/status")["pending_items"] == 0)
        _, page = terminal.follow("For you")
        assert sources(page) == ["personal"] * 10
        shown = {(new[item]["headline"], new[item]["language"]) for item in ids(page)}
        assert shown == {(archive[1]["headline"], "de")}

        # So few reads fade slowly, and reloads count as ten.
        reads = [{"user": f"reader-{user}", "item": "a-500"} for user in range(12)]
        reads += [{"user": "restless", "item": "a-300"}] * 50
        reads += [{"user": f"reader-{user}", "item": "a-400"} for user in range(2)]
        terminal.ask("/v1/events", reads)
        eventually(lambda: trending()[:4] == ["a-59", "a-500", "a-300", "a-400"])

        assert [job["id"] for job in terminal.ask("/v1/admin/jobs")["jobs"]] == [1]
        assert terminal.unread == set()
