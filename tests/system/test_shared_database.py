"""What holds when machines share PostgreSQL and a folder as their object store."""

import hashlib
import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from cluster import Cluster, Machine, events, items, stock_seen_by
from services import Pooler, Postgres, spare_port
from shop import ROOT, TINY_ENCODER, eventually


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def empty(tmp_path, postgres):
    with Cluster(tmp_path, postgres) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres):
    with Cluster(tmp_path_factory.mktemp("cluster"), postgres) as cluster:
        cluster.stock(200, event_count=200)
        cluster.workers = [Machine(cluster, "worker").work()]
        cluster.replicas = [Machine(cluster, f"replica-{n}").serve() for n in (1, 2)]
        cluster.settle_on(1)
        yield cluster


def test_replicas_start_together_on_an_empty_database_and_queue_one_job(empty):
    with ThreadPoolExecutor(4) as pool:
        empty.replicas = list(pool.map(lambda n: Machine(empty, f"replica-{n}").serve(), range(4)))
    assert empty.query("SELECT COUNT(*) FROM state") == "1"
    empty.ok("PUT", "/v1/items", items(50))
    eventually(lambda: sum("queued job 1 " in log for log in empty.logs().values()) > 0)
    Machine(empty, "worker").work()
    empty.settle_on(1)
    assert [job["id"] for job in empty.ok("GET", "/v1/admin/jobs")["jobs"]] == [1]


def test_a_database_of_format_1_is_migrated_whole(empty):
    schema = (ROOT / "migrations/postgres/0001_schema.sql").read_bytes()
    empty.query(f"""{schema.decode()};
        CREATE TABLE _sqlx_migrations (version BIGINT PRIMARY KEY, description TEXT NOT NULL,
            installed_on TIMESTAMPTZ NOT NULL DEFAULT now(), success BOOLEAN NOT NULL,
            checksum BYTEA NOT NULL, execution_time BIGINT NOT NULL);
        INSERT INTO _sqlx_migrations
            VALUES (1, 'schema', now(), TRUE, '\\x{hashlib.sha384(schema).hexdigest()}', 0);
        UPDATE state SET revision = 7, items = 4, events = 2, arrivals = 2""")
    # That release wrote the same rows to either database.
    fixture = ROOT / "tests/fixtures/data-dirs/format-1/nextup.db"
    with closing(sqlite3.connect(f"file:{fixture}?immutable=1", uri=True)) as released:
        released.row_factory = sqlite3.Row
        for table in "items", "aliases", "attribute_names", "events":
            rows = json.dumps([dict(row) for row in released.execute(f"SELECT * FROM {table}")])
            empty.query(f"""INSERT INTO {table} OVERRIDING SYSTEM VALUE
                SELECT * FROM json_populate_recordset(NULL::{table}, $rows${rows}$rows$)""")

    job = json.loads(empty.operator.succeed("reindex", "--json", *TINY_ENCODER))
    assert (job["items"], job["events"]) == (4, 2)
    line = {"user": "ann", "time": "2026-01-01", "basket": "1"}
    lines = [line | {"item": item} for item in ("red", "blue", "green")]
    again = empty.shop.write_lines("events.jsonl", lines)
    imported = json.loads(empty.operator.succeed("import", "events", again, "--json"))
    assert (imported["added"], imported["duplicates"]) == (1, 2)


def test_it_all_works_through_a_pooler_that_keeps_sessions(empty, postgres):
    with Pooler(postgres) as pooler:
        url = empty.url.replace(f":{postgres.port}/", f":{pooler.port}/")
        replica, worker = Machine(empty, "replica"), Machine(empty, "worker")
        for machine in replica, worker:
            machine.environment["NEXTUP_DATABASE_URL"] = url
        empty.replicas = [replica.serve()]
        empty.ok("PUT", "/v1/items", items(50))
        worker.work()
        empty.settle_on(1)
        assert empty.finish(1)["items"] == 50
        assert "login attempt" in (pooler.folder / "log").read_text()


def test_concurrent_writers_make_no_replica_skip_a_revision(cluster):
    # Some commits are slow, so that later writes would overtake them if they could.
    cluster.query("""
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.25); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON items INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.id LIKE 'rush-%00') EXECUTE FUNCTION dawdle()""")

    def write(number):
        replica, name = cluster.replicas[number % 2], f"rush-{number}"
        replica.ok("PUT", "/v1/items", [{"id": name, "title": "blue thing", "stock": number}])
        if number % 3 == 0:
            replica.ok("PATCH", f"/v1/items/{name}", {"stock": -number})
        if number % 7 == 0:
            replica.ok("DELETE", f"/v1/items/{name}")

    numbers = range(0, 600, 5)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, numbers))
    expected = {f"rush-{n}": n if n % 3 else -n for n in numbers if n % 7}
    ids = [f"rush-{n}" for n in numbers]
    for replica in cluster.replicas:
        eventually(lambda replica=replica: stock_seen_by(replica, ids) == expected)


def test_an_item_reaches_the_other_replica_and_gets_its_vector_there(cluster):
    writer, reader = cluster.replicas

    def nearest():
        request = {"text": "blue", "limit": 1, "strategy": "model", "exact": True}
        return reader.ok("POST", "/v1/recommend", request)["items"][0]["id"]

    writer.ok("PUT", "/v1/items", [{"id": "bluest", "title": "blue"}])
    eventually(lambda: nearest() == "bluest")
    writer.ok("DELETE", "/v1/items/bluest")
    eventually(lambda: nearest() != "bluest")


def test_replicas_follow_a_database_that_has_lost_its_last_writes(cluster):
    def stock():
        return [stock_seen_by(replica, ["lost", "later"]) for replica in cluster.replicas]

    cluster.ok("PUT", "/v1/items", [{"id": "lost", "title": "red", "stock": 1}])
    eventually(lambda: stock() == [{"lost": 1}] * 2)
    # As after a failover to a standby that lagged.
    cluster.query("""DELETE FROM items WHERE id = 'lost';
        UPDATE state SET revision = revision - 1, items = items - 1""")
    eventually(lambda: stock() == [{}] * 2)
    cluster.ok("PUT", "/v1/items", [{"id": "later", "title": "red", "stock": 2}])
    eventually(lambda: stock() == [{"later": 2}] * 2)


def test_a_replica_follows_a_restore_that_new_writes_have_overtaken(empty, postgres):
    empty.operator.succeed("import", "items", empty.shop.write_lines("items.jsonl", items(20)))
    empty.operator.succeed("reindex", *TINY_ENCODER)
    empty.replicas = [replica := Machine(empty, "replica").serve()]
    empty.settle_on(1)
    dump = postgres.dump(empty.url)

    def views(item, count):
        return [{"user": f"user-{n}", "item": item} for n in range(count)]

    def served():
        page = replica.ok("POST", "/v1/recommend", {"strategy": "popular", "limit": 1})
        return page["items"][0]["id"], stock_seen_by(replica, ["lost", "later"])

    replica.ok("PUT", "/v1/items", [{"id": "lost", "title": "red", "stock": 1}])
    replica.ok("POST", "/v1/events", views("item-1", 5))
    eventually(lambda: served() == ("item-1", {"lost": 1}))

    # The other replica takes the counters past where they were, while this one is not looking.
    with replica.frozen():
        # It may have frozen in a query, whose locks would hold up the restore.
        empty.query("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = 'nextup'""")
        postgres.restore(empty.url, dump)
        other = Machine(empty, "other").serve()
        other.ok("PUT", "/v1/items", [{"id": "later", "title": "red", "stock": 2}])
        other.ok("POST", "/v1/events", views("item-2", 4) + views("item-3", 2))
    eventually(lambda: served() == ("item-2", {"later": 2}))

    # As after a failover to a standby that lagged by some events only.
    empty.query("DELETE FROM activity; DELETE FROM events; UPDATE state SET activity = 0")
    replica.ok("POST", "/v1/events", views("item-4", 1))
    eventually(lambda: served() == ("item-4", {"later": 2}))


def test_a_replica_that_cannot_swap_serves_on_after_a_restore_if_its_generation_is_known(empty):
    empty.operator.succeed("import", "items", empty.shop.write_lines("items.jsonl", items(20)))
    empty.operator.succeed("reindex", *TINY_ENCODER)
    empty.replicas = [replica := Machine(empty, "replica").serve()]
    empty.settle_on(1)
    empty.query("""CREATE TEMPORARY TABLE lost AS SELECT * FROM generations;
        UPDATE lost SET id = 99, files = NULL;
        INSERT INTO generations SELECT * FROM lost;
        UPDATE state SET active_generation = 99""")
    # It rewrites the table, as a restore does.
    empty.query("VACUUM FULL state")
    replica.ok("DELETE", "/v1/items/item-2")
    assert list(stock_seen_by(replica, ["item-2", "item-3"])) == ["item-3"]

    empty.query("DELETE FROM generations WHERE id = 1")
    empty.query("VACUUM FULL state")
    empty.settle_on(None)


def test_placements_add_up_over_replicas(cluster):
    request = {"history": ["item-1"], "placement": "cart"}
    for replica, other, count in zip(
        cluster.replicas, cluster.replicas[::-1], (7, 13), strict=True
    ):
        *_, page = [replica.ok("POST", "/v1/recommend", request) for _ in range(count)]
        click = {"user": "ann", "item": page["items"][0]["id"]}
        click["recommendation_id"] = page["recommendation_id"]
        other.ok("POST", "/v1/events", [click])
        replica.ok("POST", "/v1/events", [click])

    def counts(replica):
        placements = replica.ok("GET", "/v1/admin/placements")["placements"]
        return [(row["served"], row["clicked"]) for row in placements if row["placement"] == "cart"]

    eventually(lambda: [counts(replica) for replica in cluster.replicas] == [[(20, 2)]] * 2)


def test_replicas_follow_a_placement_and_agree_on_each_users_arm(cluster):
    one, other = cluster.replicas
    rules = [{"action": "pin", "items": ["item-7"]}]
    one.ok("PUT", "/v1/admin/placements/campaign", {"rules": rules})
    experiment = {"placement": "campaign", "arms": {"a": {"share": 1}, "b": {"share": 1}}}
    one.ok("PUT", "/v1/admin/experiments/split", experiment)
    eventually(lambda: "arm" in other.ok("POST", "/v1/recommend", {"placement": "campaign"}))

    def arms(replica, prefix):
        requests = [{"placement": "campaign", "user": f"{prefix}-{n}"} for n in range(20)]
        pages = replica.ok("POST", "/v1/recommend/batch", {"requests": requests})["responses"]
        assert {page["items"][0]["id"] for page in pages} == {"item-7"}
        return [page["arm"] for page in pages]

    of_visitors = arms(one, "visitor")
    assert arms(other, "visitor") == of_visitors
    for n in range(20):
        other.ok("POST", f"/v1/users/member-{n}/merge", {"from": f"visitor-{n}"})
    assert arms(one, "member") == of_visitors

    def users(replica):
        figures = replica.ok("GET", "/v1/admin/experiments/split")["arms"]
        return [figures[arm]["users"] for arm in "ab"]

    users(one)
    assert users(other) == [of_visitors.count(arm) for arm in "ab"]

    one.ok("DELETE", "/v1/admin/experiments/split")
    left = "SELECT (SELECT COUNT(*) FROM experiment_users) + (SELECT COUNT(*) FROM experiments)"
    eventually(lambda: int(cluster.query(left)) == 0)


def test_replicas_learn_the_same_pairs_from_events_that_either_gets(cluster):
    for number in range(6):
        for step, item in enumerate(["item-11", f"item-{12 + number % 3 // 2}"]):
            event = {"user": f"reader-{number}", "item": item}
            cluster.replicas[(number + step) % 2].ok("POST", "/v1/events", [event])
    request = {"history": ["item-11"], "strategy": "behavior", "fallback": False}

    def agree():
        one, other = (r.ok("POST", "/v1/recommend", request)["items"] for r in cluster.replicas)
        return one == other and [item["id"] for item in one[:2]] == ["item-12", "item-13"]

    eventually(agree)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda _: b""],
    ids=["flipped", "emptied"],
)
def test_a_damaged_object_is_refused_and_its_generation_replaced(empty, damage):
    empty.stock(50, event_count=50)
    empty.operator.succeed("reindex", *TINY_ENCODER)
    empty.operator.succeed("reindex")
    objects = empty.shop.folder.glob("objects/*/generations/2/*")
    largest = max(objects, key=lambda path: path.stat().st_size)
    largest.write_bytes(damage(largest.read_bytes()))

    empty.replicas = [replica := Machine(empty, "replica").serve()]
    empty.settle_on(1)
    assert re.search("cannot fetch generation 2: .* has changed", replica.said())
    assert not (replica.folder / "generations/2").exists()
    Machine(empty, "worker").work()
    empty.settle_on(3)


def test_a_database_that_is_slow_to_connect_to_is_reached_in_the_end(tmp_path):
    with Postgres() as postgres, Cluster(tmp_path, postgres) as cluster:
        replica = Machine(cluster, "replica").serve()
        # Longer than a request waits for a connection.
        cluster.query("ALTER SYSTEM SET pre_auth_delay = 6")
        cluster.query("""SELECT pg_reload_conf(), pg_sleep(0.5);
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE application_name = 'nextup'""")
        eventually(lambda: "the database answers again" in replica.said())


def test_export_and_import_move_a_shop_to_postgresql_and_back(empty):
    first, last = Machine(empty, "first"), Machine(empty, "last")
    for embedded in first, last:
        del embedded.environment["NEXTUP_DATABASE_URL"], embedded.environment["NEXTUP_OBJECT_STORE"]
    odd = {"id": "Zoë's?", "title": "red \0 $1", "aliases": ["z"], "sale": True, "price": 0.1}
    stock = empty.shop.write_lines("stock.jsonl", [*items(30), odd])
    rich = {"item": "z", "type": "buy", "weight": -0.5, "basket": "b"}
    history = [
        *events(60, 30),
        *({"user": user, "id": user} | rich for user in ("Zed", "éva", "a")),
    ]
    history = empty.shop.write_lines("history.jsonl", history + history[:1])
    first.succeed("import", "items", stock)
    first.succeed("import", "events", history)
    first.serve().ok("DELETE", "/v1/users/user-1")
    first.ok("POST", "/v1/users/a/merge", {"from": "user-2"})
    first.kill()

    def export(machine):
        return {kind: machine.succeed("export", kind) for kind in ("items", "events", "departures")}

    exported = original = export(first)
    counts = {kind: len(lines.splitlines()) for kind, lines in original.items()}
    assert counts == {"items": 31, "events": 44, "departures": 2}
    for machine in empty.operator, last:
        for kind, lines in exported.items():
            (empty.shop.folder / "moved.jsonl").write_text(lines)
            machine.succeed("import", kind, "moved.jsonl")
        exported = export(machine)
        assert exported == original

    empty.operator.succeed("import", "events", history)
    users = {json.loads(line)["user"] for line in export(empty.operator)["events"].splitlines()}
    assert users == {"user-0", "Zed", "éva", "a"}


def test_no_error_shows_the_password(empty, postgres):
    wrong = f"{Postgres.PASSWORD}-not"
    for url, reason in [
        (empty.url.replace(Postgres.PASSWORD, wrong), "password authentication failed"),
        (postgres.url("absent"), "does not exist"),
        (empty.url.replace(f":{postgres.port}/", f":{spare_port()}/"), "refused"),
        (empty.url.replace(f":{postgres.port}/", ":port/"), "port"),
        (empty.url.replace("postgres:", "mysql:"), "expected postgres://"),
        (f"{empty.url}?sslmode=sometimes", "sometimes"),
    ]:
        status, output, log = empty.operator.run("export", "items", "--database-url", url)
        assert status != 0 and reason in log and Postgres.PASSWORD not in output + log, log
    (empty.shop.folder / "nextup.toml").write_text(f'database_url = "{empty.url}"')
    for command in ["serve", "--help"], ["serve", "--help", "--config", "nextup.toml"], ["plan"]:
        assert Postgres.PASSWORD not in "".join(empty.operator.run(*command)[1:])


def test_a_data_dir_keeps_to_its_database(empty, postgres):
    empty.stock(5, event_count=5)
    status, _, log = empty.operator.run(
        "export", "items", "--database-url", postgres.new_database()
    )
    assert status == 1 and "belongs to another database" in log
