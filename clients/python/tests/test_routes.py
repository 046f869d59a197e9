"""Every method, against the server. A route that the tour leaves out fails the system test."""

from datetime import datetime

import pytest
from conftest import Proxied

from nextup import JobError, NextupError, types


@pytest.fixture
def tour():
    return Proxied(name="python-tour")


def ids(page):
    return [item["id"] for item in page["items"]]


def test_recommendations(tour):
    cheap = {"price": {"$lte": 3}}
    assert sorted(ids(tour.recommend(history=["mug-1"], filter=cheap))) == ["mug-2", "mug-3"]
    page = tour.similar(
        "mug-1", filter=cheap, exclude=["mug-2", "a,b"], fields=["price"], exact=True
    )
    assert [item["fields"] for item in page["items"]] == [{"price": 3}]
    good, bad = tour.recommend_batch([{"limit": 2}, {"limit": 0}], distinct=True)["responses"]
    assert (len(good["items"]), bad["error"]["code"]) == (2, "invalid_request")
    assert ids(tour.search("mug-12 blue", limit=1)) == ["mug-12"]


@pytest.mark.parametrize("name", ["a/b", ".", "..", "../x", "50% + ?#&", "%2F", "größe 😀", 7])
def test_an_item_with_any_id(tour, name):
    assert tour.put_items({"id": name, "title": "red", "sale": True})["added"] == 1
    assert "sale" not in tour.patch_item(name, {"sale": None})
    assert tour.get_item(name) == {"id": str(name), "title": "red"}
    assert tour.delete_item(name) == {"id": str(name), "deleted": True}


@pytest.mark.parametrize("name", ["", None, float("nan"), 1.5, True, "\ud800"])
def test_what_is_no_id_is_not_sent(name):
    client = Proxied()
    with pytest.raises(NextupError, match="invalid_request"):
        client.erase_user(name)
    assert client.seen("path") == []


def test_vectors_reach_the_generation_that_is_named(tour):
    with pytest.raises(NextupError, match="is a table, and that of generation 3 is not"):
        tour.put_vectors({"id": "mug-1", "vector": (0.5, 1)})
    with pytest.raises(NextupError, match="is a table, and that of generation 1 is not"):
        tour.delete_vector("mug-1", generation="python")


def test_pages_are_fetched_as_they_are_needed(tour):
    client = Proxied()
    items = client.list_items(page_size=5)
    assert [next(items)["id"] for _ in range(6)] == [f"mug-{n}" for n in range(1, 7)]
    assert len(client.seen("path")) == 2
    assert len(list(tour.list_items(page_size=5))) == tour.admin.status()["items"]


def test_users(tour, user):
    tour.add_events({"user": f"{user}/visitor", "item": f"mug-{n}"} for n in (1, 2, 3))
    assert tour.merge_user(user, visitor=f"{user}/visitor")["events_merged"] == 3
    events = tour.list_events(user, page_size=2)
    assert [event["item"] for event in events] == ["mug-1", "mug-2", "mug-3"]
    assert tour.erase_user(user)["events_deleted"] == 3


def test_tokens(tour):
    short, usual = tour.create_token("py/user", expires_in=60), tour.create_token("py/user")
    assert short["token"] and short["expires_at"] < usual["expires_at"]
    assert tour.admin.rotate_tokens(revoke=True) == {"revoked": True}


def test_jobs(tour):
    admin = tour.admin
    done = admin.wait_for_job(1)
    assert done["status"] == "succeeded" and types.Job.__required_keys__ <= done.keys()
    job = admin.reindex(full=True)
    assert types.Job.__required_keys__ <= job.keys()
    with pytest.raises(JobError, match="timeout: job .* is still queued"):
        admin.wait_for_job(job, timeout=0)

    def cancel(job):
        if job["status"] == "queued":
            admin.cancel_job(job["id"])

    with pytest.raises(JobError) as caught:
        admin.wait_for_job(job, on_progress=cancel)
    assert (caught.value.code, caught.value.job["id"]) == ("canceled", job["id"])
    assert [job["id"] for job in admin.list_jobs(page_size=2)][-3:] == [3, 2, 1]
    with pytest.raises(JobError, match="model: job 9 failed: it is damaged"):
        Proxied("failed-job").admin.wait_for_job(9)


def test_generations(tour):
    admin = tour.admin
    generation = admin.activate_generation("python")["id"]
    assert [kept["id"] for kept in admin.list_generations() if kept["active"]] == [generation]
    admin.activate_generation("first")
    assert admin.delete_generation("python")["id"] == generation


def test_placements(tour):
    admin = tour.admin
    admin.put_placement("py", {"rules": [{"action": "pin", "items": ["mug-9"], "position": 1}]})
    saved = admin.get_placement("py")
    assert admin.put_placement("py", {**saved, "rules": []})["version"] == 2
    with pytest.raises(NextupError, match="conflict"):
        admin.put_placement("py", saved)
    assert admin.restore_placement("py", 1, if_version=2)["version"] == 3
    assert ids(admin.preview_placement("py", request={"limit": 1})) == ["mug-9"]
    assert [old["version"] for old in admin.list_placement_versions("py")] == [3, 2, 1]
    assert "py" in admin.placement_report(days=1)["saved"]
    with pytest.raises(NextupError, match="precondition_failed"):
        admin.delete_placement("py", if_version=2)
    assert admin.delete_placement("py", if_version=3)["deleted"]


def test_experiments(tour):
    admin = tour.admin
    admin.put_placement("py-trial", {})
    arms = {"old": {"share": 1}, "new": {"share": 1, "request": {"limit": 3}}}
    assert admin.start_experiment("py", {"placement": "py-trial", "arms": arms})["control"] == "old"
    assert [trial["name"] for trial in admin.list_experiments(placement="py-trial")] == ["py"]
    assert admin.stop_experiment("py", keep="new")["kept"] == "new"
    assert admin.get_experiment("py")["arms"]["new"]["request"] == {"limit": 3}
    assert admin.delete_experiment("py")["deleted"]


def test_the_state_of_the_server(tour):
    assert tour.livez()["status"] and tour.readyz()["status"] == "ready"
    assert tour.admin.memory(since=datetime(2999, 1, 1))["samples"] == []
    assert "\nnextup_" in tour.metrics() and "/livez" in tour.openapi()["paths"]


def test_the_figures_about_the_data(tour):
    tour.add_events([{"user": f"py-listed-{n}", "item": f"mug-{m}"} for n in "ab" for m in "12"])
    assert list(tour.list_users(prefix="py-listed", page_size=1)) == ["py-listed-a", "py-listed-b"]
    latest = tour.list_events("py-listed-a", newest_first=True, page_size=1)
    assert [event["item"] for event in latest] == ["mug-2", "mug-1"]
    assert tour.facets("price", filter={"id": "mug-2"})["values"] == [{"value": 2, "items": 1}]
    assert "price" in tour.capabilities()["attributes"]
    assert tour.admin.data()["imports"][-1]["kind"] == "items"
    assert tour.admin.cancel_job(tour.admin.train()["id"])["kind"] == "train"
    job = tour.admin.evaluate(k=5)
    assert tour.admin.cancel_job(job["id"])["kind"] == "evaluate"
