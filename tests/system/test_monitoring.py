"""The dashboard and the alerts, against a real Prometheus that scrapes a live server."""

import json
import math
import random
import re
import subprocess
import urllib.parse

import pytest
import yaml
from shop import DIRECT, ROOT, TINY_ENCODER, eventually, free_port

SETTINGS = ROOT / "docker/prometheus"
DASHBOARD = json.loads((ROOT / "docker/grafana/dashboards/nextup.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
GROUPS = yaml.safe_load((SETTINGS / "alerts.yml").read_text())["groups"]
ALERTS = [rule for group in GROUPS for rule in group["rules"]]
COLORS = ["red", "green", "blue"]
ITEMS = 60
# The same server, scraped as if it were two replicas that each get all of its requests.
TWO_REPLICAS = "nextup-twice"


class Prometheus:
    def __init__(self, url):
        self.url = url

    def get(self, path, **parameters):
        with DIRECT.open(f"{self.url}{path}?{urllib.parse.urlencode(parameters)}") as response:
            return json.load(response)["data"]

    def answers(self):
        try:
            return bool(self.values("up"))
        except OSError:
            return False

    def values(self, expression, job="nextup"):
        """The numbers by their labels, with variables filled in as Grafana would."""
        for variable, value in {"$job": job, "$placement": ".*", "$__rate_interval": "5m"}.items():
            expression = expression.replace(variable, value)
        result = self.get("/api/v1/query", query=expression)["result"]
        values = {tuple(row["metric"].items()): float(row["value"][1]) for row in result}
        return {labels: value for labels, value in values.items() if math.isfinite(value)}

    def wait_until_all_targets(self, expression):
        eventually(lambda: len(self.values(expression)) == 3)


def promtool(*arguments, **options):
    subprocess.run(["promtool", *arguments], cwd=SETTINGS, text=True, check=True, **options)


def metrics_in(text):
    return set(re.findall(r"\bnextup_\w+", text))


def is_about_the_gpu(text):
    return "nextup_gpu_" in text


def visit(server):
    """One of each kind of request that the dashboard has a line for."""
    for placement in ["home", "home", "cart"]:
        request = {"history": ["item-1", "no-such-item"], "placement": placement}
        page = server.ok("POST", "/v1/recommend", request)
    click = {"user": "visitor", "item": page["items"][0]["id"]}
    server.ok("POST", "/v1/events", [click | {"recommendation_id": page["recommendation_id"]}])
    server.ok("POST", "/v1/recommend", {"user": "stranger"})
    server.ok("POST", "/v1/recommend/batch", {"requests": [{"user": "user-1"}, {"text": "red"}]})
    # Asking for the report stores what was served.
    server.ok("GET", "/v1/admin/placements")
    assert server.call("POST", "/v1/recommend", {"limit": -1})[0] == 400
    assert server.call("POST", "/v1/public/recommend", {"placement": "home"})[0] == 404


@pytest.fixture(scope="module")
def server(shared_shop):
    rng = random.Random(1)
    items = [
        {"id": f"item-{n}", "title": " ".join(rng.choices(COLORS, k=1 + n % 8))}
        for n in range(ITEMS)
    ]
    # Enough users for a job to measure NDCG.
    events = [
        {"user": f"user-{user}", "item": f"item-{(user + step * rng.choice([1, 2])) % ITEMS}"}
        for user in range(600)
        for step in range(4)
    ]
    server = shared_shop.serve(
        *("--items", shared_shop.write_lines("items.jsonl", items)),
        *("--events", shared_shop.write_lines("events.jsonl", events)),
        *TINY_ENCODER,
    ).ready()
    eventually(lambda: server.ok("GET", "/v1/admin/jobs")["jobs"][0]["status"] == "succeeded")
    server.ok("PUT", "/v1/admin/placements/home", {})
    arms = {"a": {"share": 1}, "b": {"share": 1}}
    server.ok("PUT", "/v1/admin/experiments/trial", {"placement": "home", "arms": arms})
    visit(server)
    return server


@pytest.fixture(scope="module")
def prometheus(shared_shop, server):
    """It has the shipped settings, but for the targets and the pace."""
    settings = yaml.safe_load((SETTINGS / "prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [str(SETTINGS / name) for name in settings["rule_files"]]
    targets = [server.url.removeprefix("http://")]
    [job] = settings["scrape_configs"]
    twice = [{"targets": targets, "labels": {"instance": name}} for name in "ab"]
    settings["scrape_configs"] = [
        job | {"static_configs": [{"targets": targets}]},
        job | {"static_configs": twice, "job_name": TWO_REPLICAS},
    ]
    (shared_shop.folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=samples"]
    command += [f"--web.listen-address={address}", "--log.level=warn"]
    shared_shop.processes.append(subprocess.Popen(command, cwd=shared_shop.folder))
    prometheus = Prometheus(f"http://{address}")
    eventually(prometheus.answers)

    # A rate needs a sample from before the requests and one from after them.
    prometheus.wait_until_all_targets("up == 1")
    visit(server)
    prometheus.wait_until_all_targets('nextup_http_requests_total{status="400"} == 2')
    prometheus.wait_until_all_targets('nextup_placement_served{placement="(none)"} == 6')
    return prometheus


def test_the_metrics_follow_the_conventions(server):
    promtool("check", "metrics", input=server.ok("GET", "/metrics"))


def test_the_settings_and_the_rules_are_valid():
    promtool("check", "config", "prometheus.yml")
    promtool("check", "rules", "--lint-fatal", "alerts.yml")


def test_each_alert_says_what_to_do_and_fires_when_it_should():
    expected = re.findall(r'alertname="(\w+)"', (SETTINGS / "alerts.test.yml").read_text())
    assert set(expected) == {rule["alert"] for rule in ALERTS}
    assert all(rule["annotations"].keys() == {"summary", "action"} for rule in ALERTS)
    promtool("test", "rules", "alerts.test.yml")


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_each_query_of_the_dashboard_returns_data(prometheus, panel):
    for target in panel["targets"]:
        values = prometheus.values(target["expr"])
        assert bool(values) != is_about_the_gpu(target["expr"]), target["expr"]
        in_legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        assert all(in_legend <= dict(labels).keys() for labels in values), target


def test_the_variables_of_the_dashboard_have_choices(prometheus):
    choices = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            choices[variable["name"]] = {dict(found)[label] for found in prometheus.values(series)}
    assert choices == {"job": {"nextup", TWO_REPLICAS}, "placement": {"home", "cart", "(none)"}}


def test_the_dashboard_adds_up_requests_over_replicas_and_nothing_that_they_share(prometheus):
    targets = [(panel["title"], target["expr"]) for panel in PANELS for target in panel["targets"]]
    for title, expression in targets:
        one, two = (prometheus.values(expression, job) for job in ["nextup", TWO_REPLICAS])
        if any("instance" in dict(labels) for labels in one):
            assert len(two) == 2 * len(one), expression
        elif "rate(" in expression:
            # Each target is scraped at moments of its own, so only the form can be compared.
            assert expression.count("rate(") == len(
                re.findall(r"sum( by \(.+?\) )?\(rate\(", expression)
            )
            assert one.keys() == two.keys(), expression
        elif title == "Ready servers":
            assert two == {labels: 2 * value for labels, value in one.items()}, expression
        elif re.search("age_seconds|reserved_bytes", expression):
            # These change between scrapes.
            assert expression.startswith("max") and one.keys() == two.keys(), expression
        else:
            assert one == two, expression


def test_the_dashboard_gives_the_figures_of_the_api(prometheus, server):
    [table] = [panel for panel in PANELS if panel["type"] == "table"]
    columns = [prometheus.values(target["expr"]) for target in table["targets"]]
    placements = server.ok("GET", "/v1/admin/placements?days=7")["placements"]
    [cart] = [placement for placement in placements if placement["placement"] == "cart"]
    row = [column[("generation", "1"), ("placement", "cart")] for column in columns]
    assert row == pytest.approx([2, 2, cart["click_through"], *cart["interval"]])


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_each_alert_selects_series_that_exist(prometheus, rule):
    # No server error or overload is provoked here.
    expression = re.sub(r', status=~?"(5\.\.|429)"', "", rule["expr"])
    for series in re.findall(r"\b(?:nextup_\w+|up\b)(?:{.*?})?", expression):
        assert bool(prometheus.values(series)) != is_about_the_gpu(series), series


def test_a_sound_server_raises_no_alert(prometheus):
    firing = {rule["alert"] for rule in ALERTS if prometheus.values(rule["expr"])}
    # Half of the requests of a visit name an unknown item.
    assert firing <= {"NextupUnknownItems"}
    groups = prometheus.get("/api/v1/rules")["groups"]
    assert [rule["health"] for group in groups for rule in group["rules"]] == ["ok"] * len(ALERTS)


def test_the_names_of_the_gpu_metrics_are_those_in_the_source():
    source = "".join(path.read_text() for path in (ROOT / "server/src").rglob("*.rs"))
    names = set(filter(is_about_the_gpu, metrics_in(json.dumps([DASHBOARD, ALERTS]))))
    assert names
    assert [name for name in names if f'"{name.removeprefix("nextup_")}"' not in source] == []
