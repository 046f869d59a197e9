//! The ways in which indexing is known to run out of memory, each under a limit that the kernel
//! enforces. That limit is on address space, so it also counts the unused part of threads' stacks.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::*;

fn stacks() -> u64 {
    (48 + 10 * std::thread::available_parallelism().unwrap().get() as u64) * MIB
}

/// The shop under the smallest budget that it names, with the job's share of that.
fn at_smallest_budget(shop: Shop, model: &[&str]) -> (Shop, u64) {
    let refusal =
        shop.refuses(&[&["doctor", "--memory-budget", "1MiB"], model].concat(), &["the smallest"]);
    let smallest: u64 =
        refusal.rsplit(' ').next().unwrap().trim().strip_suffix("MiB").unwrap().parse().unwrap();
    shop.refuses(
        &[&["doctor", "--memory-budget", &format!("{}MiB", smallest - 1)], model].concat(),
        &["too small"],
    );
    let shop = shop.with("NEXTUP_MEMORY_BUDGET", &format!("{smallest}MiB"));
    let share = shop.json(&[&["plan"], model].concat())["memory"]["job"]["total_bytes"].count();
    (shop.limited_to(share + stacks()), share)
}

#[track_caller]
fn peak_within(job: &Value, share: u64) -> u64 {
    let peak = job["peak_memory_bytes"].count();
    assert!((1..=share).contains(&peak), "{peak} of {share}: {job}");
    peak
}

fn long_text(seed: usize) -> String {
    format!("chapter {seed} of a tale ").repeat(400)
}

#[test]
fn the_table_of_all_vectors_never_has_to_fit() {
    let (shop, share) = at_smallest_budget(Shop::of_numbers(2, 4096), &["--model", "table"]);
    let items = (share + stacks()) as usize / (4096 * 4) * 3 / 2;
    shop.import((0..items).map(|id| json!({"id": id})));
    // Points on a circle keep the graph quick to build.
    let on_circle = |id: usize| [(id as f32 * 1e-3).sin(), (id as f32 * 1e-3).cos()].repeat(2048);
    shop.write_table("table", "cosine", (0..items).map(|id| (id.to_string(), on_circle(id))));

    let server = shop.serve(&["--model", "table"]);
    let job = server.job_ends(1, "succeeded");
    peak_within(&job, share);
    assert!(job["sizes"]["graph"]["partitions"].count() > 1);
    // From an object store, this generation may arrive after the job's answer.
    assert_eq!(server.ready().recommended(json!({"history": ["77"], "exact": true})).len(), 10);
}

#[test]
fn long_texts_late_in_the_run_do_not_raise_the_batch_past_the_limit() {
    let (shop, share) = at_smallest_budget(Shop::new(), &[]);
    let title = |id: usize| if id < 1100 { format!("hat {}", id % 300) } else { long_text(id) };
    shop.import((0..1130).map(|id| json!({"id": id, "title": title(id)})));
    let job = shop.reindex(&[]);
    peak_within(&job, share);
    assert_eq!(
        (&job["items_encoded"], &job["sizes"]["encoder"]["split_batches"]),
        (&json!(1130), &json!(0))
    );
}

#[test]
fn every_path_that_runs_the_model_obeys_the_one_budget() {
    let items =
        |ids: std::ops::Range<usize>| ids.map(|id| json!({"id": id, "title": long_text(id)}));
    let (shop, share) = at_smallest_budget(Shop::new(), &[]);
    peak_within(&shop.json(&["doctor"]), share);
    shop.import(items(0..8));
    let server = shop.serve(&[]).ready();
    let job = server.job_ends(1, "succeeded");
    peak_within(&job, share);
    let derived = |name: &str| job["sizes"]["encoder"][name].count();
    let sizes = ["longest_input_bytes", "batch_limit_bytes", "arena_cap_bytes"].map(derived);
    assert!(sizes[0] > 0 && sizes.is_sorted() && sizes[2] < share, "{sizes:?}");

    server.ok("PUT", "/v1/items", items(8..32).collect());
    std::thread::scope(|scope| {
        for seed in 0..12 {
            let server = &server;
            scope.spawn(move || {
                assert_eq!(
                    server.recommended(json!({"text": long_text(seed), "limit": 8})).len(),
                    8
                )
            });
        }
    });
    server.wait_until_nothing_is_pending();
    let memory = &server.status()["memory"];
    assert!(
        memory["server_bytes"].count() <= memory["split"]["serving"]["total_bytes"].count(),
        "{memory}"
    );
    assert_eq!(server.status()["items_without_vector"], 0);
}

#[test]
fn the_tenth_re_index_peaks_no_higher_than_the_first() {
    const JITTER: u64 = 2 * MIB;
    let (shop, share) = at_smallest_budget(Shop::of_numbers(600, 16), &["--model", "table"]);
    let server = shop.serve(&["--model", "table"]).ready();
    let round = |number: usize| {
        server.ok(
            "PUT",
            "/v1/items",
            (0..500).map(|id| json!({"id": id, "price": number})).collect(),
        );
        let peak = peak_within(&server.reindex(json!({"full": true})), share);
        server.recommend(json!({"history": ["1"], "limit": 500, "fields": ["price"]}));
        [peak, server.status()["memory"]["server_bytes"].count()]
    };
    let rounds: Vec<_> = (0..10).map(round).collect();
    assert!((0..2).all(|process| rounds[9][process] <= rounds[0][process] + JITTER), "{rounds:?}");
}

#[test]
fn one_very_long_history_raises_the_peak_of_neither_a_job_nor_an_evaluation() {
    const JITTER: u64 = 3 * MIB;
    let (shop, share) = at_smallest_budget(Shop::of_numbers(300, 4), &["--model", "table"]);
    let peaks = || {
        let jobs = [shop.reindex(&["--model", "table"]), shop.json(&["evaluate"])];
        jobs.map(|job| peak_within(&job, share))
    };
    shop.import_events((0..2000).map(|n| json!({"user": n / 5, "item": n * n % 300})));
    let before = peaks();
    shop.import_events((0..150_000).map(|n| json!({"user": "crawler", "item": n % 300})));
    let after = peaks();
    assert!((0..2).all(|job| after[job] <= before[job] + JITTER), "{before:?} {after:?}");
}

#[test]
fn an_answer_too_large_for_the_budget_is_refused() {
    let (shop, _) = at_smallest_budget(Shop::of_numbers(200, 2), &["--model", "table"]);
    let share = &shop.json(&["plan", "--model", "table"])["memory"]["serving"]["request_bytes"];
    let manual = "x".repeat(share.count() as usize / 200 + 1);
    shop.import((0..200).map(|id| json!({"id": id, "manual": manual})));
    let server = shop.serve(&["--model", "table"]).ready();
    let request =
        |limit| server.call("POST", "/v1/recommend", json!({"limit": limit, "fields": ["manual"]}));
    request(200).is_problem(413, "--memory-budget");
    assert_eq!(request(10).status, 200);
}

#[test]
fn commands_take_the_servers_budget_and_it_serves_no_model_that_is_over_it() {
    let shop = Shop::of_numbers(2, 2);
    shop.import([json!({"id": 0, "title": "red"})]);
    shop.reindex(&["--model", "table"]);
    let server = shop.serve(&["--no-worker", "--memory-budget", "110MiB"]);
    shop.refuses(&[&["reindex"], &TINY_ENCODER[..]].concat(), &["110.0 MiB is too small"]);

    let id = server.start_job(
        json!({"model": TINY_ENCODER[1], "overrides": {"pooling": "mean", "max_tokens": 16}}),
    );
    let mut worker = shop.command(&["worker", "--memory-budget", "1GiB"]).spawn().unwrap();
    server.job_ends(id, "succeeded");
    worker.kill().unwrap();
    worker.wait().unwrap();
    let status = server.status();
    assert!(
        status["generation"] == 1 && status["problems"][0].as_str().unwrap().contains("too small"),
        "{status}"
    );
}

#[test]
fn idle_connections_and_stalled_uploads_leave_room_for_requests() {
    let (shop, _) = at_smallest_budget(Shop::of_numbers(20, 2), &["--model", "table"]);
    let server = shop.serve(&["--model", "table"]).ready();
    // A pooled connection would be the oldest, and could be closed just as it is used.
    server.send_with("GET", "/livez", &[("connection", "close")], "");
    let connect = |head: &str| {
        let mut connection = TcpStream::connect(server.url.replace("http://", "")).unwrap();
        connection.write_all(head.as_bytes()).unwrap();
        connection
    };
    let _idle = Vec::from_iter((0..400).map(|_| connect("GET /livez HTTP/1.1\r\n\r\n")));
    let _stalled = Vec::from_iter(
        (0..40).map(|_| connect("POST /v1/recommend HTTP/1.1\r\ncontent-length: 1000000\r\n\r\n{")),
    );

    assert_eq!(server.recommended(json!({"history": ["1"]})).len(), 10);
    let memory = &server.status()["memory"];
    let (held, share) =
        (&memory["reserved_bytes"]["connection"], &memory["split"]["serving"]["request_bytes"]);
    assert!(held.count() <= share.count() / 2, "{memory}");
}
