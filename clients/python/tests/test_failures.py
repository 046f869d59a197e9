"""Retries, timeouts, errors and connections."""

import os
import pickle
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import Proxied

from nextup import Client, NextupError


def failure(call, *arguments, **options):
    with pytest.raises(NextupError) as caught:
        call(*arguments, **options)
    return caught.value


def test_an_error_has_what_the_server_said(client):
    error = pickle.loads(pickle.dumps(failure(client.get_item, "nothing")))
    assert (error.code, error.status, error.problem["status"]) == ("not_found", 404, 404)
    assert "nothing" in str(error) and error.request_id
    assert failure(Client(os.environ["SERVER_URL"]).admin.status).code == "unauthorized"


@pytest.mark.parametrize(
    ("fault", "code", "tries"),
    [
        *[(status, "bad_response", 1) for status in ("200", "404", "500", "moved")],
        ("403", "forbidden", 1),
        ("502", "unavailable", 2),
        ("504", "timeout", 2),
        ("drop", "connection", 2),
        ("cut", "connection", 2),
    ],
)
def test_what_a_proxy_does_has_a_code(fault, code, tries):
    client = Proxied(f"{fault},{fault}", retries=1)
    assert (failure(client.get_item, "mug-1").code, len(client.seen("path"))) == (code, tries)


@pytest.mark.parametrize("fault", ["stall", "drip"])
def test_the_timeout_covers_the_whole_answer(fault):
    client = Proxied(fault)
    assert failure(client.with_options(timeout=0.2, retries=0).recommend).code == "timeout"
    assert client.recommend()["items"]


def test_pauses_grow_and_honour_retry_after(pauses):
    assert Proxied("busy,503,503").recommend()["items"]
    assert 1 < pauses[0] <= 1.25 and 0.25 <= pauses[1] <= 0.5 <= pauses[2] <= 1


def test_a_long_retry_after_is_left_to_the_caller(pauses):
    assert 3000 < failure(Proxied("closed-today").recommend).retry_after <= 3600
    assert pauses == []


def test_lost_answers_double_no_event(client, user):
    event = {"user": user, "item": "mug-1"}
    assert Proxied("drop,cut").add_events([event, event])["duplicates"] == 2
    assert len(list(client.list_events(user))) == 2
    assert event == {"user": user, "item": "mug-1"}


@pytest.mark.parametrize("fault", ["drop", "503"])
def test_a_job_is_queued_again_only_after_a_refusal(fault):
    client = Proxied(f"429,{fault}")
    failure(client.admin.reindex)
    assert len(client.seen("path")) == 2


def test_a_deletion_whose_answer_was_lost_succeeds(client):
    client.put_items({"id": "py-gone"})
    assert Proxied("drop").delete_item("py-gone")["deleted"]
    assert failure(Proxied("429").delete_item, "py-gone").code == "not_found"


def test_any_call_is_tried_again_if_it_could_not_connect(pauses):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{unused.getsockname()[1]}")
        assert (failure(client.admin.reindex).code, len(pauses)) == ("connection", 3)


def test_waiting_until_the_server_is_ready():
    assert failure(Proxied("503").readyz).code == "unavailable"
    assert Proxied("drop,503,503,503,503").wait_until_ready()["status"] == "ready"
    assert failure(Proxied("503").wait_until_ready, timeout=0).code == "unavailable"


def test_a_connection_is_kept_until_the_other_side_closes_it():
    client = Proxied("pass,404,close", retries=0)
    client.livez(), failure(client.livez), client.livez()
    select.select([client._http.pool._idle[0][0].sock], [], [], 60)
    client.livez()
    first, second, third, fourth = client.seen("port")
    assert first == second == third != fourth


def test_threads_get_their_own_answers(client):
    names = [f"mug-{n % 12 + 1}" for n in range(60)]
    with ThreadPoolExecutor(8) as threads:
        items = threads.map(client.with_options(retries=0).get_item, names)
    assert [item["id"] for item in items] == names


def test_a_forked_process_opens_its_own_connection():
    client = Proxied()
    client.livez()
    if (child := os.fork()) == 0:
        try:
            client.livez()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    client.livez()
    before, in_child, after = client.seen("port")
    assert before == after != in_child


@pytest.mark.parametrize(
    "options",
    [{"url": "localhost:8080"}, {"url": "http://a:secret@b"}, {"key": "a\nsecret"}, {"timeout": 0}],
)
def test_bad_options_are_refused_and_not_repeated(options):
    with pytest.raises(ValueError, match="must be") as caught:
        Client(**options)
    assert "secret" not in str(caught.value)
