"""Batches, and data frames."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import Proxied

from nextup import NextupError, UploadError


def stopped(upload, rows):
    with pytest.raises(UploadError) as caught:
        upload(rows)
    return caught.value


def views(user, count):
    return [{"user": user, "item": f"mug-{n}"} for n in range(count)]


def test_a_batch_keeps_to_the_count():
    client = Proxied("count,count")
    assert client.add_events({"user": 1, "item": 1} for _ in range(10_001))["added"] == 10_001
    assert client.add_events([])["added"] == 0
    assert client.seen("rows") == [10_000, 1]


@pytest.mark.parametrize(("over", "batches"), [(0, [2]), (1, [1, 1])])
def test_a_batch_keeps_to_the_bytes(over, batches):
    client = Proxied("count,count")
    room = (1 << 20) - len('[{"id":"1"},{"id":""}]')
    client.add_events([{"id": "1"}, {"id": "é" * (room // 2) + "e" * over}])
    assert client.seen("rows") == batches


def test_a_batch_that_is_too_large_is_halved(client, user):
    proxied = Proxied("413")
    assert proxied.add_events(views(user, 5))["added"] == 5
    assert proxied.seen("rows") == [5, 2, 2, 1]
    assert [event["item"] for event in client.list_events(user)] == [f"mug-{n}" for n in range(5)]
    assert stopped(client.add_events, {"id": "e" * (2 << 20)}).code == "too_large"


def test_an_upload_goes_on_from_where_it_stopped(client, user):
    error = stopped(Proxied("413,pass,drop", retries=0).add_events, views(user, 5))
    assert (error.code, error.sent, error.totals["added"]) == ("connection", 2, 2)
    assert client.add_events(error.remaining) == {"added": 1, "duplicates": 2, "erased": 0}


def test_a_bad_row_is_named_by_its_place_in_the_whole(client, user):
    events = views(user, 5)
    events[3]["item"] = None
    error = stopped(Proxied("413").add_events, events)
    assert (error.status, error.sent, error.detail) == (400, 2, "[3]: item is missing")
    events[3]["value"] = float("inf")
    error = stopped(client.add_events, events)
    assert error.detail.startswith("[3]: value") and len(list(error.remaining)) == 5


def test_a_source_that_fails_is_the_cause(client):
    error = stopped(client.put_items, ({"id": 1 // n} for n in (1, 0)))
    assert (error.code, error.sent, type(error.__cause__)) == ("bad_source", 0, ZeroDivisionError)


def test_items_from_pandas(client):
    frame = pd.DataFrame(
        {
            "id": [101.0, 102.0],
            "price": np.array([9.99, np.nan], np.float32),
            "stock": pd.array([2**60 + 1, None], "Int64"),
            "brand": pd.Categorical(["Acme", None]),
            "sale": [True, False],
            "cost": [Decimal("1.5"), Decimal("NaN")],
            "aliases": [np.array([1010.0, np.nan]), None],
            "added": pd.to_datetime(["2026-01-31 09:30", None]).tz_localize("Europe/Berlin"),
        }
    )
    assert client.put_items(frame.set_index("id"))["added"] == 2
    assert client.get_item(np.int64(1010)) == {
        **{"id": "101", "price": 9.99, "stock": 2**60 + 1, "brand": "Acme", "sale": True},
        **{"cost": 1.5, "aliases": ["1010"], "added": "2026-01-31T09:30:00+01:00"},
    }
    assert client.get_item(102.0) == {"id": "102", "sale": False}
    assert client.put_items(frame.set_index("id", drop=False))["unchanged"] == 2


def test_items_from_polars(client):
    frame = pl.DataFrame(
        {
            "id": [201.0, 202.0],
            "price": pl.Series([9.99, float("nan")], dtype=pl.Float32),
            "tags": [["a", None], None],
            "added": [date(2026, 1, 31), None],
        }
    )
    client.put_items(frame)
    assert client.get_item(201) == {
        "id": "201",
        "price": 9.99,
        "tags": ["a"],
        "added": "2026-01-31",
    }
    assert client.get_item(202) == {"id": "202"}
    with pytest.raises(NextupError, match="LazyFrame"):
        client.put_items(frame.lazy())


def test_events_from_pandas(client, user):
    frame = pd.DataFrame(
        {
            "user": user,
            "item": [7, 8],
            "basket": [17, None],
            "id": [None, user],
            "time": pd.to_datetime(["2026-01-31 09:30:00.123456789", None]),
        }
    )
    client.add_events(frame.set_index(["user", "time"]))
    first, second = client.list_events(user)
    assert (first["item"], first["basket"], first["time"]) == (
        "7",
        "17",
        "2026-01-31T09:30:00.123Z",
    )
    assert "basket" not in second and second["id"] == user != first["id"]
    with pytest.raises(NextupError, match="2 columns named 'item'"):
        client.add_events(frame.rename(columns={"basket": "item"}))


def test_a_time_with_no_zone_is_in_utc(client, user):
    times = [date(2026, 1, 31), datetime(2026, 1, 31), np.datetime64("2026-01-31", "ns")]
    times += ["2026-01-31", "2026-01-31 00:00", "2026-01-31T01:00:00+01:00"]
    client.add_events({"user": user, "item": "mug-1", "time": time} for time in times)
    assert [event["time"] for event in client.list_events(user)] == ["2026-01-31T00:00:00Z"] * 6


@pytest.mark.parametrize("item", [float(2**53 + 1), np.float32(2**24 + 1), 1.5])
def test_a_float_that_may_have_lost_digits_is_no_id(client, user, item):
    assert "item must be" in stopped(client.add_events, {"user": user, "item": item}).detail


def test_a_request_takes_arrays_and_series(client):
    page = client.recommend(history=pd.Series(["mug-1"]), exclude=np.arange(2.0), limit=np.int8(2))
    assert len(page["items"]) == 2
