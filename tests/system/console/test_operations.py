"""The page about operations."""

import re
import shutil
import signal
import subprocess

import numpy
import pytest
from browser import button, region
from playwright.sync_api import expect
from services import Postgres
from shop import ADMIN_KEY, ROOT, TINY_ENCODER, eventually

from .pages import cards, choose, confirm, expect_answer_to, operations, tab_to, unlock
from .stock import catalogue, stock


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
    expect(dialog.get_by_role("alert")).to_contain_text("A label has up to 64 letters")
    dialog.get_by_label("Label").fill("unwanted")
    button(dialog, "Start").click()
    expect(jobs.first).to_contain_text(re.compile("Job 2.*Queued.*unwanted"))
    pause = shop.folder / "nextup-data/pause-graph"
    pause.touch()
    shop.start("worker")
    expect(playground.locator("[aria-current=step]")).to_have_text("Graph")
    button(page, "Cancel job 2").click()
    button(dialog, "Cancel job").click()
    expect(jobs.first).to_contain_text("Canceled")

    pause.unlink()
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
    expect(region(playground, "Recommendations")).to_contain_text("Generation 1")
    confirm(page, "Activate generation 3", "Activate")
    expect(region(page, "Status")).not_to_contain_text("A rollback is in force")


def test_older_jobs_are_on_further_pages(visit, server):
    for _ in range(6):
        last = server.ok("POST", "/v1/admin/reindex")["id"]
        server.ok("POST", f"/v1/admin/jobs/{last}/cancel")
    page = operations(visit, server)
    jobs = region(page, "Jobs").locator("summary strong")
    expect(jobs).to_have_text([f"Job {last - n}" for n in range(6)])
    button(page, "Older jobs").click()
    expect(jobs).to_have_text(["Job 2", "Job 1"])
    expect(button(page, "Older jobs")).to_be_disabled()
    button(page, "Newer jobs").click()
    expect(jobs).to_have_count(6)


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


def test_an_evaluation_and_a_training_job_show_their_results(shop, visit):
    import_numbers(shop, 40)
    write_table(shop, "table", numpy.random.default_rng(1).normal(size=(40, 4)))
    events = [{"user": user, "item": (user + n) % 40} for user in range(150) for n in range(8)]
    shop.run("import", "events", shop.write_lines("events.jsonl", events))
    server = shop.serve("--model", "table").ready()
    page = operations(visit, server)
    jobs = region(page, "Jobs")
    confirm(page, "Evaluate generation 1", "Start")
    scores = finished(server, 2)["evaluation"]["strategies"]["behavior"]
    cells = jobs.get_by_role("row").filter(has_text="Chosen next").get_by_role("cell")
    expect(cells).to_contain_text([f"{scores[name]:.4f}" for name in ("recall", "ndcg")])
    expect(jobs).to_contain_text("Generation 1. Each user's last item: 150 users.")

    confirm(page, "Train", "Start")
    training = finished(server, 3)["training"]
    expect(jobs).to_contain_text(training["verdict"])
    last = training["passes"][-1]["held_out_loss"]
    expect(jobs.get_by_role("img")).to_have_accessible_name(re.compile(f"to {last:.2f}$"))

    server.ok("POST", "/v1/admin/generations/3/activate")
    page.get_by_role("link", name="Playground").click()
    page.get_by_label("Stored user").fill("7")
    choose(page, "Predicted next")
    expect_answer_to(page, server, user="7", strategy="sequence")


def test_memory_is_charted_against_the_budget(visit, server):
    memory = region(operations(visit, server), "Memory")
    budget = server.ok("GET", "/v1/admin/memory")["budget_bytes"]
    label = memory.get_by_role("img").get_attribute("aria-label")
    size, unit = re.search(r"budget of ([\d.]+) (\w+)", label).groups()
    assert float(size) * {"MiB": 2**20, "GiB": 2**30}[unit] == pytest.approx(budget, rel=0.05)
    consumers = ["Server", "Worker", "Model", "Requests", "Connections"]
    expect(memory.get_by_role("term")).to_have_text(consumers)
    expect(memory.get_by_role("definition").first).to_contain_text("MiB")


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
    expect(rows.get_by_role("rowheader").nth(1)).to_contain_text("Generation 2trial")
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

        server.ok("POST", "/v1/recommend", {"limit": 20})
        data = visit(server, "/#data?user=red-user-2", refusals=[503])
        unlock(data, "Admin key", ADMIN_KEY)
        expect(region(data, "Summary").locator("strong")).to_have_text(["31", "42", "0%", "64.5%"])
        expect(region(data, "Imports").locator("summary")).to_have_count(2)
        expect(region(data, "A user's events").get_by_role("rowheader")).to_have_count(2)
        expect(data.locator("#data-users option")).to_have_count(1)
        postgres.stop()
        expect(region(page, "Status").get_by_role("alert")).to_contain_text("database")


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


def write_table(shop, name, vectors, towers=""):
    """A model that has a vector for each of the ids 0, 1 and so on."""
    folder = shop.folder / name
    folder.mkdir()
    numpy.save(folder / "items.npy", vectors.astype("float32"))
    (folder / "items.ids").write_text("\n".join(map(str, range(len(vectors)))))
    item = "kind = 'table'\nids = 'items.ids'\nvectors = 'items.npy'"
    bundle = f"format = 1\n[item]\n{item}\n{towers}\n[score]\nkind = 'cosine'"
    (folder / "bundle.toml").write_text(bundle)
    return folder


def finished(server, job):
    """A worker has a low priority, so on a busy machine a job takes longer than a page may."""
    eventually(lambda: server.ok("GET", f"/v1/admin/jobs/{job}")["finished_at"], seconds=180)
    return server.ok("GET", f"/v1/admin/jobs/{job}")


def import_numbers(shop, count):
    shop.run("import", "items", shop.write_lines("items.jsonl", [{"id": n} for n in range(count)]))


def test_a_frozen_server_is_noticed_and_leaves_a_gap_in_the_chart(visit, server):
    page = operations(visit, server, refusals=[400])
    edge, dialog = page.locator("[data-series=Server] .edge"), page.get_by_role("dialog")
    runs = edge.get_attribute("d").count("M")
    button(page, "Re-index").click()
    dialog.get_by_label("Label").fill("not a label")
    server.process.send_signal(signal.SIGSTOP)
    try:
        button(dialog, "Start").click()
        expect(button(dialog, "Cancel")).to_be_disabled()
        page.keyboard.press("Escape")
        # The console's own timers take eight seconds.
        expect(page.locator("#silence")).to_contain_text("has not answered since", timeout=15_000)
        expect(page.locator("#readiness")).to_have_text("Not answering")
        expect(dialog).to_contain_text("too late to cancel")
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(dialog.get_by_role("alert")).to_contain_text("A label has up to 64 letters")
    button(dialog, "Cancel").click()
    expect(page.locator("#silence")).to_be_empty()
    expect(edge).to_have_attribute("d", re.compile(f"(M.*){{{runs + 1}}}"))


def test_a_small_click_through_has_its_digits(visit, server):
    def answer(route):
        report = route.fetch().json()
        rate = {"served": 90_000, "clicked": 27, "click_through": 3e-4, "interval": [2e-4, 4.4e-4]}
        placement = rate | {"placement": "a", "generations": [rate | {"generation": 2}]}
        route.fulfill(json=report | {"placements": [placement]})

    page = operations(visit, server, prepare=lambda page: page.route("**/placements?*", answer))
    clicks = region(page, "Placements")
    expect(clicks.get_by_role("rowheader")).to_have_text("ageneration 2trial")
    expect(clicks.get_by_role("cell")).to_contain_text(["0.030%", "0.020% to 0.044%"])
    expect(clicks.locator(".axis span")).to_have_text(["0%", "0.03%", "0.06%"])


def test_a_failed_check_is_overruled_and_a_generation_is_deleted(shop, visit):
    """Each user keeps to two items that no one else has met, so only `good` can tell the last."""
    random = numpy.random.default_rng(1)
    write_table(shop, "good", random.normal(size=(250, 16)).repeat(2, axis=0))
    noise = write_table(shop, "noise", random.normal(size=(500, 16)))
    import_numbers(shop, 500)
    events = [{"user": item // 2, "item": item} for item in range(500)]
    shop.run("import", "events", shop.write_lines("events.jsonl", events))
    server = shop.serve("--model", "good").ready()
    page = operations(visit, server)
    jobs = region(page, "Jobs")

    button(page, "Re-index").click()
    page.get_by_label("Model:").fill(str(noise))
    button(page.get_by_role("dialog"), "Start").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    comparison = finished(server, 2)["comparison"]
    expect(jobs.locator("[data-state=failed]")).to_have_text(re.compile("^Check"))
    figures = [f"{comparison[name]:.4f}" for name in ("old_ndcg", "new_ndcg")]
    expect(jobs.get_by_role("definition")).to_contain_text(figures)
    confirm(page, "Activate anyway", "Activate")
    expect(jobs).to_contain_text("It has been activated by hand.")
    assert server.ok("GET", "/readyz")["generation"] == 2

    expect(button(page, "Delete generation 2")).to_be_disabled()
    confirm(page, "Delete generation 1", "Delete")
    expect(region(page, "Generations").get_by_role("rowheader")).to_have_text(["2"])


def test_the_memory_of_a_gpu_has_a_chart_of_its_own(shop, visit):
    build = [ROOT / "tests/null-cuda/build", ROOT / "target/tmp/null-cuda"]
    card = dict(line.split("=", 1) for line in subprocess.check_output(build, text=True).split())
    towers = "[user]\nkind = 'onnx'\ngraph = 'user.onnx'\n"
    towers += "inputs.vectors.source = 'history-vectors'\nhistory = {length = 2, fixed = true}"
    folder = write_table(shop, "flat", numpy.random.default_rng(1).normal(size=(9, 4)), towers)
    shutil.copy(ROOT / "tests/fixtures/flat-towers/user.onnx", folder)
    import_numbers(shop, 9)
    shop.run("reindex", "--model", "flat")
    # The tower gives only ones, and so must the card.
    shop.environment |= card | {"NULL_CUDA_ONES_BYTES": str(2**60), "NULL_CUDA_CONTEXT_MIB": "500"}
    server = shop.serve("--no-worker", "--device", "cuda", "--memory-budget", "4GiB").ready()
    server.ok("POST", "/v1/recommend", {"history": ["1"]})
    memory = region(operations(visit, server), "Memory")
    chart = memory.get_by_role("img", name="GPU memory")
    expect(chart).to_have_accessible_name(re.compile(r"with a peak of [56]\d\d MiB"))
    expect(memory.locator(".legend [data-series=GPU]")).to_have_text(re.compile(r"[56]\d\d MiB"))
