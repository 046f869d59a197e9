//! Jobs under crashes and cancellation, and the generations that they leave.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn is_running(stage: &'static str, share: f64) -> impl Fn(&Value) -> bool {
    move |job| {
        job["status"] == "running"
            && job["stage"] == stage
            && job["stage_progress"].number() >= share
    }
}

/// For a test that needs a job at work on a graph of several partitions. Others pause the job.
const MANY_ROWS: usize = 12_000;

/// A server on a first generation of three items, with the model `table` for another.
fn with_table(rows: usize) -> (Shop, Server) {
    let shop = Shop::of_numbers(rows, 24).with("NEXTUP_MEMORY_BUDGET", "104MiB");
    shop.write_table("small", "cosine", ["0", "1", "2"].map(|id| (id.into(), vec![1.0])));
    shop.reindex(&["--model", "small"]);
    let server = shop.serve(&[]);
    (shop, server)
}

#[test]
fn a_killed_worker_repeats_one_chunk_of_encoding_at_most() {
    let shop = Shop::new();
    // Enough chunks for the job to be caught between two, however many cores share the work.
    let items = 1100 * (1 + std::thread::available_parallelism().unwrap().get() as u64);
    shop.import((0..items).map(|id| json!({"id": id, "title": format!("hat {id}")})));
    let server = shop.serve(&[]);
    let before = server.job_when(1, |job| job["id"] == 1 && job["items_encoded"].count() > 0);
    server.kill_worker();

    let job = server.job_ends(1, "succeeded");
    let [encoded, reused] = ["items_encoded", "items_reused"].map(|count| job[count].count());
    assert!(reused >= before["items_encoded"].count() && encoded + reused == items, "{job}");
    assert_eq!(job["crashes"], 1);
}

fn has_idle_threads(pid: i32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut stats =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    stats.any(|stat| stat.rsplit_once(") ").unwrap().1.split(' ').nth(38) == Some("5"))
}

#[test]
fn a_job_gives_way_to_many_requests_but_is_not_starved_by_them() {
    let (shop, server) = with_table(MANY_ROWS);
    let pause = shop.pause_jobs_in("graph");
    let id = server.start_job(json!({"model": "table"}));
    server.job_when(id, |job| job["status"] == "running");
    let first = server.worker().unwrap();
    assert!(!has_idle_threads(first));
    // A history would have every row scanned, and a slow machine would never see many requests.
    let send_many = || {
        let requests = vec![json!({"limit": 1}); 100];
        server.ok("POST", "/v1/recommend/batch", json!({"requests": requests}));
    };

    let has_ended = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            eventually("giving way", || {
                send_many();
                has_idle_threads(first).then_some(())
            });
            let second = eventually("a new worker", || server.worker().filter(|&pid| pid != first));
            server.job_when(id, |job| job["status"] == "running");
            // The server looks at its load four times a second.
            let since = Instant::now();
            while since.elapsed() < Duration::from_secs(3) {
                send_many();
            }
            assert!(!has_idle_threads(second));
        });
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !has_ended.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let outcome = watcher.join();
        has_ended.store(true, Relaxed);
        outcome.unwrap();
    });
    drop(pause);
    assert_eq!(server.job_ends(id, "succeeded")["crashes"], 0);
}

#[test]
fn a_killed_server_takes_its_worker_along_and_the_graph_resumes() {
    let (shop, server) = with_table(MANY_ROWS);
    let id = server.start_job(json!({"model": "table"}));
    server.job_when(id, is_running("graph", 0.4));
    let worker = server.worker().unwrap();
    server.signal(Signal::KILL);
    server.wait();
    eventually("the worker's end", || fs::read_link(format!("/proc/{worker}/exe")).err());

    let server = shop.serve(&[]);
    assert_eq!(server.recommend(json!({"history": ["0"]}))["generation"], 1);
    let job = server.job_ends(id, "succeeded");
    assert!(job["sizes"]["graph"]["partitions_resumed"].count() > 0, "{job}");
    assert_eq!(server.status()["generation"], id);
}

#[test]
fn a_job_survives_a_kill_in_each_of_its_stages() {
    let (shop, server) = with_table(3000);
    let stages = ["prepare", "snapshot", "encode", "graph", "behavior", "tune", "check"];
    let pauses = stages.map(|stage| (stage, shop.pause_jobs_in(stage)));
    let id = server.start_job(json!({"model": "table"}));
    for (stage, _pause) in pauses {
        server.job_when(id, is_running(stage, 0.0));
        server.kill_worker();
    }
    assert_eq!(server.job_ends(id, "succeeded")["crashes"], stages.len());
    assert_eq!(server.status()["items_without_vector"], 0);
}

#[test]
fn a_job_that_keeps_crashing_fails_with_the_reason_and_serving_goes_on() {
    let (shop, server) = with_table(3);
    // Reading from a pipe that nobody writes to holds the job at its first step.
    fs::create_dir(shop.path("stuck")).unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(shop.path("stuck/bundle.toml"))
            .status()
            .unwrap()
            .success()
    );
    let id = server.start_job(json!({"model": "stuck"}));
    let job = eventually("the failure", || {
        let job = server.job_when(id, |job| job["status"] != "queued");
        if job["status"] == "running" {
            std::thread::sleep(std::time::Duration::from_millis(800));
            server.kill_worker();
        }
        (job["status"] == "failed").then_some(job)
    });
    assert_eq!((&job["error"]["code"], &job["crashes"]), (&json!("worker_crashed"), &json!(3)));
    assert!(job["error"]["detail"].as_str().unwrap().contains("SIGKILL"), "{job}");
    assert_eq!(server.recommend(json!({"history": ["0"]}))["generation"], 1);
}

#[test]
fn jobs_run_one_at_a_time_and_a_canceled_one_leaves_nothing() {
    let (shop, server) = with_table(300);
    let pause = shop.pause_jobs_in("graph");
    let running = server.start_job(json!({"model": "table"}));
    server.job_when(running, is_running("graph", 0.0));
    let [first, same, other] =
        [json!({}), json!({}), json!({"label": "b"})].map(|request| server.start_job(request));
    assert!(first == same && first != other);
    server
        .call("POST", "/v1/admin/reindex", json!({"label": "b", "force": true}))
        .is_problem(409, "taken");
    assert_eq!(server.get(&format!("/v1/admin/jobs/{first}"))["status"], "queued");

    for id in [other, running] {
        assert_eq!(
            server.ok("POST", &format!("/v1/admin/jobs/{id}/cancel"), Value::Null)["status"],
            "canceled"
        );
    }
    drop(pause);
    server.job_ends(first, "succeeded");
    assert_eq!(shop.generation_folders(), ["1", "3"]);
    server.call("POST", "/v1/admin/jobs/3/cancel", Value::Null).is_problem(409, "succeeded");
    let page = server.get("/v1/admin/jobs?limit=3");
    assert_eq!((ids(&page["jobs"]).join(""), &page["next_cursor"]), ("432".into(), &json!("2")));
}

#[test]
fn a_file_damaged_before_the_check_is_never_published() {
    let (shop, server) = with_table(300);
    let pause = shop.pause_jobs_in("graph");
    let id = server.start_job(json!({"model": "table"}));
    server.job_when(id, is_running("graph", 0.0));
    let path = shop.path(&format!("nextup-data/generations/{id}/items/json.utf8"));
    std::os::unix::fs::FileExt::write_at(
        &fs::File::options().write(true).open(path).unwrap(),
        b"X",
        7,
    )
    .unwrap();
    drop(pause);
    let job = server.job_ends(id, "failed");
    assert_eq!(
        (&job["error"]["code"], server.generations()),
        (&json!("integrity_check"), vec!["1".into()])
    );
}

#[test]
fn text_is_encoded_once_until_no_generation_has_it() {
    let shop = Shop::of_colors();
    let encoded_after = |title: &str, price| {
        shop.import([json!({"id": "red", "title": title, "price": price})]);
        let job = shop.reindex(&[]);
        assert_eq!(job["items_encoded"].count() + job["items_reused"].count(), 3);
        job["items_encoded"].count()
    };
    let steps = [("red", 2), ("find", 2), ("red", 2), ("thing", 2), ("thing", 3), ("red", 3)];
    assert_eq!(steps.map(|(title, price)| encoded_after(title, price)), [0, 1, 0, 1, 0, 1]);
    assert_eq!(shop.generation_folders(), ["6", "7"]);
}

#[test]
fn an_item_that_cannot_be_encoded_is_named() {
    let shop = Shop::new();
    shop.import([
        json!({"id": "good", "title": "red"}),
        json!({"id": "bad-apple", "title": "poison"}),
    ]);
    shop.refuses(&[&["reindex"], &TINY_ENCODER[..]].concat(), &["bad-apple", "NaN", "--force"]);
    for job in [shop.reindex(&[&["--force"], &TINY_ENCODER[..]].concat()), shop.reindex(&[])] {
        assert_eq!(
            (ids(&job["unencoded_items"]), &job["items_without_vector"]),
            (vec!["bad-apple".into()], &json!(1))
        );
    }
    let server = shop.serve(&[]);
    server.ok(
        "PUT",
        "/v1/items",
        json!([{"id": "worse", "title": "poison poison"}, {"id": "fine", "title": "blue"}]),
    );
    server.wait_until_nothing_is_pending();
    assert_eq!(server.status()["items_without_vector"], 2);
    assert_eq!(server.recommended(json!({"history": ["good"], "fallback": false})), ["fine"]);
}

#[test]
fn scheduled_builds_undo_no_rollback_and_evict_no_canary() {
    let shop = Shop::of_colors();
    shop.reindex(&["--label", "keep"]);
    shop.reindex(&[]);
    shop.write_table("table", "cosine", [("red".into(), vec![1.0]), ("blue".into(), vec![-1.0])]);
    let canary = shop.reindex(&["--model", "table", "--no-activate"])["generation"].clone();
    assert_eq!(shop.json(&["activate", "keep"])["id"], 2);

    let server = shop.serve(&["--reindex-every", "100ms"]);
    assert_eq!(server.job_ends(8, "succeeded")["activated"], false);
    assert_eq!(
        (&server.status()["generation"], &server.status()["rolled_back"]),
        (&json!(2), &json!(true))
    );
    assert!(
        server.generations().ends_with(&["4", "3", "2"].map(String::from))
            && !server.generations().contains(&"5".into())
    );
    let page = server.recommend(json!({"history": ["red"], "generation": canary}));
    assert_eq!((&page["generation"], &page["items"][0]["score"]), (&canary, &json!(-1.0)));
    server.call("DELETE", "/v1/admin/generations/keep", Value::Null).is_problem(409, "served");

    let by_hand = server.reindex(json!({}))["id"].count();
    assert_eq!(server.job_ends(by_hand + 3, "succeeded")["activated"], true);
    assert!(server.generations().ends_with(&["4", "2"].map(String::from)));
    server.ok("DELETE", "/v1/admin/generations/keep", Value::Null);
    assert!(!shop.generation_folders().contains(&"2".into()));
}

fn copy_tiny_encoder(shop: &Shop, name: &str) {
    fs::create_dir(shop.path(name)).unwrap();
    for file in ["model.onnx", "tokenizer.json"] {
        fs::copy(fixture("tiny-encoder").join(file), shop.path(name).join(file)).unwrap();
    }
}

#[test]
fn a_canary_has_its_own_settings_spares_the_active_vectors_and_is_promoted_without_a_rollback() {
    let shop = Shop::of_colors();
    copy_tiny_encoder(&shop, "other");
    let server = shop.serve(&TINY_ENCODER);
    server.ok("PUT", "/v1/items", json!([{"id": "new", "title": "thing"}]));
    server.wait_until_nothing_is_pending();

    let undeclared = server.job_ends(server.start_job(json!({"model": "other"})), "failed");
    assert!(undeclared["error"]["detail"].as_str().unwrap().contains("--pooling"));
    let overrides = json!({"pooling": "max", "max_tokens": 16});
    server.reindex(
        json!({"model": "other", "overrides": overrides, "label": "trial", "activate": false}),
    );
    assert_eq!(server.reindex(json!({}))["items_encoded"], 0);
    server.ok("POST", "/v1/admin/generations/trial/activate", Value::Null);
    assert_eq!(
        (&server.status()["generation"], &server.status()["rolled_back"]),
        (&json!(3), &json!(false))
    );
}

#[test]
fn a_first_build_that_failed_for_a_passing_reason_is_tried_again() {
    let shop = Shop::new();
    shop.write_table("table", "cosine", [("a".into(), vec![1.0])]);
    let server = shop.serve(&["--model", "table"]);
    fs::rename(shop.path("table"), shop.path("away")).unwrap();
    server.ok("PUT", "/v1/items", json!([{"id": "a"}]));
    server.job_ends(1, "failed");
    fs::rename(shop.path("away"), shop.path("table")).unwrap();
    server.job_ends(2, "succeeded");
}

#[test]
fn a_server_outlives_a_worker_that_cannot_be_started() {
    let shop = Shop::of_colors();
    let link = || fs::hard_link(env!("CARGO_BIN_EXE_nextup"), shop.path("program")).unwrap();
    link();
    let server = Server::start(shop.command_of(&shop.path("program"), &["serve"]));
    eventually("a worker", || server.worker());
    fs::remove_file(shop.path("program")).unwrap();
    // A job that keeps the whole index loads no model, and so needs no second worker.
    let id = server.start_job(json!({"full": true}));
    server.job_when(id, is_running("graph", 0.0));
    eventually("the worker's end", || server.worker().is_none().then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(200));
    link();
    server.job_ends(id, "succeeded");
}
