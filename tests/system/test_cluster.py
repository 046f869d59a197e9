"""Two replicas and two workers on PostgreSQL and S3, under steady traffic, while things break.

Every process reaches the store through a gate of its own. A fault strikes while a request is held
there, so it lands at a known point of the job.
"""

import contextlib
import itertools
import json
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from cluster import Cluster, Machine, Traffic, is_unavailable, items
from console.pages import unlock
from playwright.sync_api import expect
from services import S3, Bucket, Postgres, children
from shop import ADMIN_KEY, ROOT, TINY_ENCODER, eventually

# Three chunks.
ITEMS = 2100
CHUNK_ITEMS = 1024
OFFER = r"^PUT .*/chunks/.*\.in "
DELIVERY = r"^PUT .*/chunks/.*\.out "
# The last upload before a job publishes.
MANIFEST = {"pattern": "^PUT ", "body": b'"checksums"'}
PROMPTS = (f"take {number} " for number in itertools.count())


@pytest.fixture(scope="module")
def postgres():
    # Hashing a password is slow. test_shared_database.py logs in with one.
    with Postgres(authentication="trust") as postgres:
        yield postgres


@pytest.fixture(scope="module")
def s3():
    with Bucket() as bucket, S3(bucket) as s3:
        yield s3


@pytest.fixture(scope="module")
def running(tmp_path_factory, s3, postgres):
    with Cluster(tmp_path_factory.mktemp("cluster"), postgres, s3) as cluster:
        cluster.stock(ITEMS, event_count=1000)
        cluster.replicas = [Machine(cluster, f"replica-{n}").serve() for n in (1, 2)]
        cluster.workers = [Machine(cluster, f"worker-{n}").work() for n in (1, 2)]
        cluster.settle_on(1)
        cluster.finish(1)
        yield cluster


@pytest.fixture
def cluster(running):
    eventually(lambda: len(running.ok("GET", "/v1/admin/status")["workers"]) == 2)
    yield running
    for name, log in running.logs().items():
        print(f"--- {name}\n{log[-5000:]}")
        assert "panicked" not in log and Postgres.PASSWORD not in log and S3.SECRET_KEY not in log


@pytest.fixture
def traffic(cluster):
    with Traffic(cluster.replicas) as traffic:
        yield traffic


def encode_anew(cluster):
    """Starts a job for which no vector can be reused."""
    overrides = {"item_prompt": next(PROMPTS), "pooling": "mean", "max_tokens": 16}
    return cluster.reindex(model=str(TINY_ENCODER[1]), overrides=overrides)


@contextlib.contextmanager
def holding(machines, *rule, **named):
    with contextlib.ExitStack() as stack:
        yield {each: stack.enter_context(each.gate.holding(*rule, **named)) for each in machines}


def first_to_reach(holds):
    return eventually(lambda: [each for each, hold in holds.items() if hold.is_reached()])[0]


@contextlib.contextmanager
def job_in_mid_encoding(cluster):
    """Its worker has delivered one chunk, and both workers are about to deliver another."""
    with holding(cluster.workers, DELIVERY) as deliveries:
        with holding(cluster.workers, OFFER) as offers:
            job = encode_anew(cluster)
            owner = first_to_reach(offers)
        [helper] = set(cluster.workers) - {owner}
        deliveries[owner].admit_one()
        eventually(lambda: all(hold.is_reached() for hold in deliveries.values()))
        assert cluster.job(job)["stage"] == "encode"
        yield job, owner, helper, deliveries


def objects_of(cluster, generation):
    installation = cluster.query("SELECT installation FROM state")
    return cluster.s3.bucket.sizes(f"shop/{installation}/generations/{generation}")


def test_two_workers_share_a_reindex_and_a_rollback_reaches_every_replica(cluster, traffic):
    before = cluster.replicas[0].served_generation()
    with job_in_mid_encoding(cluster) as (job, _, helper, deliveries):
        deliveries[helper].release()
        done = f"SELECT COUNT(*) FROM chunks WHERE job = {job} AND status = 'done'"
        eventually(lambda: int(cluster.query(done)) >= 2)
    report = cluster.finish(job)
    assert len(report["chunks_by_worker"]) == 2 and report["crashes"] == 0
    assert report["items_encoded"] == report["items"] >= ITEMS
    cluster.settle_on(job)
    assert not any("/chunks/" in key for key in objects_of(cluster, job))

    cluster.replicas[1].ok("POST", f"/v1/admin/generations/{before}/activate")
    cluster.settle_on(before)
    eventually(
        lambda: (
            [replica["generation"] for replica in cluster.ok("GET", "/v1/admin/status")["replicas"]]
            == [before, before]
        )
    )


def test_a_replica_links_the_files_that_it_has_already(cluster):
    ids = []
    for _ in range(2):
        ids.append(cluster.finish(cluster.reindex())["generation"])
        cluster.settle_on(ids[-1])
    for replica in cluster.replicas:
        older, newer = (replica.folder / f"generations/{id}/index/vectors.f32" for id in ids)
        assert older.samefile(newer)


def test_the_job_of_a_killed_worker_resumes_from_its_checkpoint(cluster, traffic):
    with job_in_mid_encoding(cluster) as (job, owner, helper, deliveries):
        owner.kill()
        try:
            eventually(lambda: f"taking job {job} over in its encode stage" in helper.said())
        finally:
            owner.work()
    report = cluster.finish(job)
    assert report["crashes"] == 1 and report["items_reused"] >= CHUNK_ITEMS
    cluster.settle_on(job)


def test_a_worker_frozen_past_its_lease_cannot_publish(cluster, traffic):
    with holding(cluster.workers, **MANIFEST) as manifests:
        job = cluster.reindex()
        sleeper = first_to_reach(manifests)
        [successor] = set(cluster.workers) - {sleeper}
        with sleeper.frozen():
            manifests[sleeper].release()
            eventually(manifests[successor].is_reached)
        # It wakes with a whole generation in the store, while the job is still unpublished.
        eventually(lambda: f"leaving job {job}" in sleeper.said())
        report = cluster.job(job)
        assert (report["status"], report["generation"]) == ("running", None)
    assert cluster.finish(job)["crashes"] == 1
    assert f"job {job} built" not in sleeper.said()
    cluster.settle_on(job)
    # The copy of the events that it had made names users. A worker cleans up once a minute, and may
    # have just done so when the job was published.
    eventually(lambda: not (sleeper.folder / f"generations/{job}/log").exists(), seconds=120)


@pytest.mark.parametrize("outage", [Postgres.stopped, Postgres.frozen], ids=["restart", "freeze"])
def test_replicas_and_a_job_outlast_the_database(cluster, traffic, postgres, outage):
    serving = cluster.replicas[0].served_generation()
    with job_in_mid_encoding(cluster) as (job, _, _, deliveries):
        traffic.expects_refusals = True
        with outage(postgres):
            for hold in deliveries.values():
                hold.release()
            for replica in cluster.replicas:
                assert is_unavailable(replica.call("PATCH", "/v1/items/item-1", {"price": 1}))
                assert is_unavailable(replica.call("POST", "/v1/recommend", {"user": "user-1"}))
                assert replica.call("GET", "/livez")[0] == replica.call("GET", "/readyz")[0] == 200
                assert replica.metric("database_up") == 0
                assert replica.served_generation() == serving
    for replica in cluster.replicas:
        eventually(lambda replica=replica: replica.metric("database_up") == 1)
    assert cluster.finish(job)["crashes"] == 0
    cluster.settle_on(job)


def test_a_job_and_a_fetch_outlast_the_store(cluster, traffic, s3, visit):
    before = cluster.replicas[0].served_generation()
    console = visit(cluster.replicas[0].server, "/#operations")
    with holding(cluster.replicas, r"^GET .*/generations/", after=3) as fetches:
        with job_in_mid_encoding(cluster) as (job, _, _, deliveries), s3.stopped():
            for hold in deliveries.values():
                hold.release()
            eventually(lambda: cluster.job(job)["waits_for_store"])
            unlock(console, "Admin key", ADMIN_KEY)
            expect(console.get_by_text("The job is waiting for the object store.")).to_be_visible()
            console.close()
            traffic.flow()
        assert cluster.finish(job)["crashes"] == 0

        eventually(lambda: all(hold.is_reached() for hold in fetches.values()))
        with s3.stopped():
            for hold in fetches.values():
                hold.release()
            for replica in cluster.replicas:
                eventually(lambda replica=replica: replica.metric("object_store_up") == 0)
                assert replica.call("GET", "/readyz")[0] == 200
                assert replica.served_generation() == before
            traffic.flow()
    cluster.settle_on(job)
    assert [replica.metric("object_store_up") for replica in cluster.replicas] == [1, 1]


def test_clean_up_leaves_what_a_replica_is_fetching(cluster, traffic):
    slow = cluster.replicas[1]
    with slow.gate.holding(r"^GET .*/generations/", after=3) as fetch:
        fetched = cluster.finish(cluster.reindex())["generation"]
        eventually(fetch.is_reached)
        objects = objects_of(cluster, fetched)
        *_, unfetched = kept = cluster.ok("GET", "/v1/admin/generations")["generations"]
        assert len(kept) > 1 and objects_of(cluster, unfetched["id"])

        cluster.ok("POST", f"/v1/admin/generations/{unfetched['id']}/activate")
        cluster.ok("DELETE", f"/v1/admin/generations/{fetched}")
        latest = cluster.finish(cluster.reindex())["generation"]
        assert objects_of(cluster, fetched) == objects
    eventually(lambda: f"fetched generation {fetched}," in slow.said())
    cluster.settle_on(latest)

    # A worker cleans up whenever it starts.
    cluster.workers[0].kill()
    cluster.workers[0].work()
    eventually(lambda: objects_of(cluster, fetched) == {})
    eventually(lambda: not (slow.folder / f"generations/{fetched}").exists())


def test_a_damaged_checkpoint_is_built_again(cluster):
    with job_in_mid_encoding(cluster) as (job, owner, helper, _):
        for key, size in objects_of(cluster, job).items():
            cluster.s3.bucket.request("PUT", key, bytes(size))
        owner.kill()
        try:
            eventually(lambda: f"job {job} starts again" in helper.said())
        finally:
            owner.work()
    cluster.finish(job)
    cluster.settle_on(job)


@pytest.mark.parametrize(
    "name, value, advice",
    [
        ("AWS_SECRET_ACCESS_KEY", "another-test-key", "s3://nextup/shop refuses"),
        ("AWS_ALLOW_HTTP", "false", "set AWS_ALLOW_HTTP=true"),
        ("NEXTUP_OBJECT_STORE", "s3://absent/shop", "does not exist; create it"),
    ],
)
def test_a_wrong_setting_of_the_store_is_not_taken_for_an_outage(cluster, name, value, advice):
    stranger = Machine(cluster, "stranger")
    stranger.environment[name] = value
    status, _, log = stranger.run("worker")
    assert status == 1 and advice in log, log


def test_a_damaged_chunk_is_encoded_all_the_same(cluster):
    with holding(cluster.workers, r"^GET .*/chunks/.*\.in ") as claims:
        job = encode_anew(cluster)
        eventually(lambda: all(hold.is_reached() for hold in claims.values()))
        for key in objects_of(cluster, job):
            if key.endswith(".in"):
                cluster.s3.bucket.request("PUT", key, b"rubbish")
    report = cluster.finish(job)
    assert report["items_encoded"] == report["items"] and report["items_without_vector"] == 0
    cluster.settle_on(job)


def test_a_large_file_goes_in_parts_and_its_download_resumes(tmp_path, postgres, s3):
    model = shutil.copytree(TINY_ENCODER[1], tmp_path / "model")
    with (model / "tokenizer.json").open("a") as tokenizer:
        tokenizer.write(" " * (17 << 20))
    with Cluster(tmp_path, postgres, s3) as cluster:
        # The budget that a tokenizer needs goes by its size.
        cluster.shop.environment["NEXTUP_MEMORY_BUDGET"] = "2GiB"
        worker, replica = Machine(cluster, "worker"), Machine(cluster, "replica")
        cluster.replicas = [replica.serve(model)]
        with (
            worker.gate.holding("^PUT .*partNumber=", after=1) as upload,
            replica.gate.holding(r"^GET .* bytes=[1-9]") as second_range,
        ):
            cluster.ok("PUT", "/v1/items", items(20))
            worker.work()
            for machine, hold in (worker, upload), (replica, second_range):
                eventually(hold.is_reached)
                if machine is replica:
                    status, problem = replica.call("GET", "/readyz")
                    assert status == 503 and "generation 1 is being fetched" in problem["detail"]
                with s3.stopped():
                    hold.release()
                    eventually(lambda machine=machine: "cannot be used" in machine.said())
        cluster.settle_on(1)
        [key] = [key for key, size in objects_of(cluster, 1).items() if size > 17 << 20]
        assert sum(f"{key} bytes=0-" in line for line in replica.gate.lines) == 1


def write_flat_encoder(folder, width):
    """A BERT whose last layer makes ones of any text, as the null card can."""
    shutil.copytree(ROOT / "tests/fixtures/tiny-bert", folder)
    modules = [{"type": "sentence_transformers.models.Dense", "path": "flat"}]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "flat").mkdir()
    config = {"out_features": width, "activation_function": "torch.nn.Identity"}
    (folder / "flat/config.json").write_text(json.dumps(config))
    ends = [width * 64, width * 68]
    tensors = {
        "linear.weight": {"dtype": "F32", "shape": [width, 16], "data_offsets": [0, ends[0]]},
        "linear.bias": {"dtype": "F32", "shape": [width], "data_offsets": ends},
    }
    header = json.dumps(tensors).encode()
    numbers = bytes(ends[0]) + struct.pack("<f", 1) * width
    (folder / "flat/model.safetensors").write_bytes(
        struct.pack("<Q", len(header)) + header + numbers
    )
    return folder


def test_a_helper_whose_card_goes_wrong_withdraws_its_chunks(tmp_path, postgres, s3):
    build = [ROOT / "tests/null-cuda/build", ROOT / "target/tmp/null-cuda"]
    card = dict(line.split("=", 1) for line in subprocess.check_output(build, text=True).split())
    with Cluster(tmp_path, postgres, s3) as cluster:
        cluster.stock(2900, event_count=1)
        owner, helper = Machine(cluster, "owner"), Machine(cluster, "helper")
        # Its trial takes 8 MB of results, and each chunk 4.
        helper.environment |= card | {"NULL_CUDA_ONES_BYTES": str(14 * 10**6)}
        helper.environment |= {"NEXTUP_DEVICE": "auto", "NEXTUP_MEMORY_BUDGET": "4GiB"}
        model = ["--model", write_flat_encoder(tmp_path / "model", 1024), "--precision", "fp32"]
        del cluster.operator.environment["NEXTUP_DEVICE"]
        with owner.gate.holding(DELIVERY) as delivery:
            owner.work()
            eventually(lambda: cluster.query("SELECT COUNT(*) FROM members") == "1")
            job = cluster.shop.start(
                "reindex", *model, "--whitening", "off", env=cluster.operator.environment
            )
            eventually(delivery.is_reached)
            helper.work()
            eventually(lambda: "chunks of job 1" in helper.said())
            assert "computes wrongly" in helper.said()
            # It had delivered chunk 1, found the fault in chunk 2, and gone on with the CPU.
            statuses = cluster.query("SELECT status FROM chunks WHERE number > 0 ORDER BY number")
            assert statuses.split() == ["claimed", "claimed", "done"]
        assert job.wait(timeout=120) == 0


def test_no_argument_list_holds_the_password(cluster):
    for worker in cluster.workers:
        [child] = eventually(lambda worker=worker: children(worker.process.pid))
        arguments = Path(f"/proc/{child}/cmdline").read_text()
        assert "worker" in arguments and Postgres.PASSWORD not in arguments
