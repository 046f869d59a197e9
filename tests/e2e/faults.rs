//! Full disks, exhausted descriptors, damaged files, backups, and data dirs from other versions.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::process::Resource;
use serde_json::{Value, json};
use sqlx::Connection;

use crate::support::*;

fn with_faulty_disk() -> Shop {
    indexed_on_faulty_disk(Shop::of_numbers(20, 4))
}

/// Writes fail as the file `full` says; see tests/fixtures/full_disk.c.
fn indexed_on_faulty_disk(shop: Shop) -> Shop {
    shop.import_events((0..20).map(|item| json!({"user": item % 3, "item": item})));
    shop.reindex(&["--model", "table"]);
    let (library, rule) = (shop.path("full_disk.so"), shop.path("full"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).args([&library, &fixture("full_disk.c")]);
    assert!(compiler.status().unwrap().success());
    shop.with("LD_PRELOAD", library.to_str().unwrap()).with("FULL_DISK", rule.to_str().unwrap())
}

fn run_sql(shop: &Shop, sql: &'static str) {
    let url = format!("sqlite:{}", shop.path("nextup-data/nextup.db").display());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut connection = sqlx::SqliteConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    });
}

#[track_caller]
fn serves_generation(server: &Server, id: u64) {
    let page = server.recommend(json!({"history": [1]}));
    assert_eq!((&page["generation"], ids(&page["items"]).len()), (&json!(id), 10));
}

fn is_read_only(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(mut children) => children.all(|child| is_read_only(&child.unwrap().path())),
        Err(_) => fs::metadata(path).unwrap().permissions().readonly(),
    }
}

fn problems(server: &Server) -> String {
    server.status()["problems"].to_string()
}

#[test]
fn whichever_write_of_a_job_fails_the_old_generation_serves_on_and_the_job_says_why() {
    keep_embedded();
    let shop = with_faulty_disk();
    let server = shop.serve(&["--no-worker"]).ready();
    let mut steps = 0;
    loop {
        shop.write("full", format!("{steps} /generations"));
        let output = shop.run(&["reindex"]);
        if output.status.success() {
            break;
        }
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains("No space left on device"), "step {steps}: {message}");
        serves_generation(&server, 1);
        steps += 1;
    }
    assert!(steps > 20, "only {steps} writes were seen");
    assert_eq!(shop.generation_folders().len(), 2);
}

#[test]
fn a_publication_that_fails_halfway_leaves_no_trace() {
    keep_embedded();
    let shop = Shop::of_numbers(20, 4);
    let server = shop.serve(&["--model", "table"]).ready();
    for trigger in [
        "CREATE TRIGGER fault BEFORE INSERT ON generations BEGIN SELECT RAISE(FAIL, 'bad sector'); END",
        "CREATE TRIGGER fault BEFORE UPDATE OF active_generation ON state BEGIN SELECT RAISE(FAIL, 'bad sector'); END",
        "CREATE TRIGGER fault BEFORE UPDATE OF activated ON jobs BEGIN SELECT RAISE(FAIL, 'bad sector'); END",
    ] {
        run_sql(&shop, trigger);
        let job = server.job_ends(server.start_job(json!({})), "failed");
        assert!(job["error"]["detail"].as_str().unwrap().contains("bad sector"), "{job}");
        assert_eq!(server.generations(), ["1"]);
        serves_generation(&server, 1);
        run_sql(&shop, "DROP TRIGGER fault");
    }
}

#[test]
fn on_a_full_disk_writes_are_refused_whole_and_serving_goes_on() {
    keep_embedded();
    let shop = with_faulty_disk();
    let server = shop.serve(&[]).ready();
    shop.write_lines("more.jsonl", [json!({"id": "imported"})]);
    shop.write("full", "0 /nextup-data");
    server.call("PUT", "/v1/items", json!([{"id": "new"}])).is_problem(500, "disk is full");
    server
        .call("POST", "/v1/events", json!([{"user": 1, "item": 1}]))
        .is_problem(500, "disk is full");
    shop.refuses(&["import", "items", "more.jsonl"], &["No space left on device"]);
    serves_generation(&server, 1);

    fs::remove_file(shop.path("full")).unwrap();
    assert_eq!((&server.status()["items"], &server.status()["events"]), (&json!(20), &json!(20)));
    server.ok("PUT", "/v1/items", json!([{"id": "new"}]));
    server.reindex(json!({}));
}

#[test]
fn with_no_room_for_its_own_files_a_server_starts_and_applies_every_write_that_it_stores() {
    keep_embedded();
    // The job's share of this budget has no room for the live signals of so many items.
    let (shop, unknown_items) = (with_faulty_disk().with("NEXTUP_MEMORY_BUDGET", "101MiB"), 16_000);
    // The kernel shows a nameless file as `#` and its inode.
    shop.write("full", "0 /nextup-data/#");
    let has_worker = |server: &Server| !server.status()["memory"].has_null("worker_bytes");
    let has_changes = |server: &Server| {
        let all = server.recommended(json!({"limit": 100}));
        assert!(all.len() == 20 && !all.contains(&"3".into()), "{all:?}");
        assert_eq!(server.recommended(json!({"filter": {"price": 5}})), ["new"]);
    };
    let server = shop.serve(&["--no-worker"]).ready();
    server.ok("DELETE", "/v1/items/3", Value::Null);
    server.ok("PUT", "/v1/items", json!([{"id": "new", "price": 5}]));
    let unknown = (0..unknown_items).map(|at| json!({"user": at, "item": format!("unknown-{at}")}));
    let latest = (0..9).map(|user| json!({"user": user, "item": "new"}));
    for events in Vec::from_iter(unknown.chain(latest)).chunks(1000) {
        server.ok("POST", "/v1/events", json!(events));
    }
    has_changes(&server);
    drop(server);

    let server = shop.serve(&[]).ready();
    let has_events = || server.recommended(json!({"strategy": "popular"}))[0] == "new";
    has_changes(&server);
    assert!(problems(&server).contains("disk is full") && !has_worker(&server) && !has_events());
    fs::remove_file(shop.path("full")).unwrap();
    eventually("the return to the disk", || (problems(&server) == "[]").then_some(()));
    has_changes(&server);
    assert!(has_events());
    eventually("a worker", || has_worker(&server).then_some(()));
}

#[test]
fn a_server_starts_with_no_room_for_the_vectors_of_new_items() {
    keep_embedded();
    let (shop, items, dim) = (Shop::of_numbers(20, 4), 2000, 1024);
    let vector = |id: usize| (0..dim).map(|at| ((id * at) as f32).cos()).collect();
    shop.write_table("table", "cosine", (0..items).map(|id| (id.to_string(), vector(id))));
    let shop = indexed_on_faulty_disk(shop).with("NEXTUP_MEMORY_BUDGET", "101MiB");
    // These take most of the memory that stands in for the disk, and leave less than the vectors need.
    let filler = ".".repeat(12_000);
    shop.import((20..items).map(|id| json!({"id": id, "note": filler})));
    shop.write("full", "0 /nextup-data/#");
    let server = shop.serve(&["--no-worker"]).ready();
    serves_generation(&server, 1);
    assert_ne!(server.status()["pending_items"].as_u64().unwrap(), 0);
}

#[test]
fn a_server_starts_with_no_room_to_try_a_model_that_it_does_not_serve_yet() {
    let shop = with_faulty_disk();
    shop.copy_folder(&shop.path("table"), "other");
    fs::create_dir(shop.path("temporary")).unwrap();
    shop.write("full", "0 /temporary/");
    let temporary = shop.path("temporary");
    let shop = shop.with("TMPDIR", temporary.to_str().unwrap());
    shop.refuses(&["doctor", "--model", "other"], &["No space left on device"]);
    serves_generation(&shop.serve(&["--model", "other"]).ready(), 1);
}

#[test]
fn a_file_that_cannot_be_opened_for_lack_of_descriptors_is_not_damaged() {
    keep_embedded();
    let shop = Shop::of_numbers(20, 4);
    shop.reindex(&["--model", "table"]);
    shop.reindex(&[]);
    let server = shop.serve(&["--no-worker"]).ready();
    server.limit(Resource::Nofile, Some(3));
    assert_eq!(server.call("POST", "/v1/recommend", json!({"generation": 1})).status, 500);
    server.limit(Resource::Nofile, None);
    assert_eq!(problems(&server), "[]");
    assert_eq!(server.recommend(json!({"generation": 1}))["generation"], 1);
    drop(server);

    let server = Server::start_after("ulimit -n 200", &shop, &["--no-worker"]).ready();
    let _idle = Vec::from_iter((0..250).map(|_| server.connect()));
    // Its connection is accepted after all of those.
    let mut last = server.connect();
    let (route, key) = ("POST /v1/admin/generations/1/activate", ADMIN_KEY);
    write!(last, "{route} HTTP/1.0\r\nauthorization: Bearer {key}\r\n\r\n").unwrap();
    // The idle connections would time out after twice as long.
    last.set_read_timeout(Some(std::time::Duration::from_secs(10))).unwrap();
    let answer = std::io::read_to_string(last).unwrap();
    assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
}

#[test]
fn a_generation_is_read_only_and_a_server_comes_back_after_a_mapped_file_is_cut_short() {
    let shop = Shop::of_numbers(500, 16);
    shop.reindex(&["--model", "table"]);
    shop.reindex(&[]);
    assert!(is_read_only(&shop.path("nextup-data/generations")));
    assert!(!is_read_only(&shop.path("table/items.npy")));

    let (server, request) = (shop.serve(&[]).ready(), json!({"history": [1], "exact": true}));
    let (expected, path) = (
        server.recommended(request.clone()),
        shop.path("nextup-data/generations/2/index/vectors.f32"),
    );
    fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
    fs::write(&path, "").unwrap();
    let page = eventually("an answer", || {
        assert!(server.is_running());
        server
            .try_call("POST", "/v1/recommend", request.clone())
            .filter(|reply| reply.status == 200)
    });
    assert_eq!(ids(&page.json["items"]), expected);
    server.reindex(json!({}));
}

#[test]
fn a_damaged_generation_is_reported_and_gives_way_to_a_kept_one_or_is_rebuilt() {
    keep_embedded();
    let shop = Shop::of_numbers(20, 4);
    let damage = |file: &str, change: fn(&mut Vec<u8>)| {
        let path = shop.path("nextup-data/generations").join(file);
        let mut bytes = fs::read(&path).unwrap();
        change(&mut bytes);
        // A new file, since generations share some.
        fs::remove_file(&path).unwrap();
        fs::write(&path, bytes).unwrap();
    };
    let becomes = |server: &Server, id: u64| {
        eventually("the replacement", || (server.status()["generation"] == id).then_some(()));
        serves_generation(server, id);
    };
    shop.reindex(&["--model", "table"]);
    damage("1/model/items.npy", |bytes| bytes.truncate(200));
    // The first repair fails, since it cannot get the model either.
    fs::rename(shop.path("table"), shop.path("away")).unwrap();
    let server = shop.serve(&[]);
    server.job_ends(2, "failed");
    fs::rename(shop.path("away"), shop.path("table")).unwrap();
    becomes(&server, 3);
    assert!(problems(&server).contains("items.npy"));
    server.reindex(json!({}));
    drop(server);

    damage("4/index/vectors.f32", |bytes| bytes[5] ^= 1);
    let server = shop.serve(&["--no-worker"]);
    becomes(&server, 3);
    assert!(problems(&server).contains("vectors.f32"));
    assert!(server.send("GET", "/metrics", None, "").text.contains("nextup_generation_damaged 1"));
    server.job_when(5, |job| job["status"] == "queued");
    drop(server);
    becomes(&shop.serve(&[]), 5);
}

#[test]
fn a_repair_rebuilds_the_damaged_generations_model_whichever_serves_or_was_named_at_the_start() {
    keep_embedded();
    let shop = Shop::of_numbers(20, 4);
    shop.write_table("other", "cosine", (0..20).map(|id| (id.to_string(), vec![1.0, id as f32])));
    shop.reindex(&["--model", "table"]);
    shop.reindex(&["--model", "other"]);
    let server = shop.serve(&["--model", "table"]).ready();
    let is_rebuilt_as = |id: u64| {
        eventually("the replacement", || (server.status()["generation"] == id).then_some(()));
        server.job_ends(id, "succeeded");
        let manifest = shop.path(&format!("nextup-data/generations/{id}/generation.json"));
        let manifest: Value = serde_json::from_slice(&fs::read(manifest).unwrap()).unwrap();
        assert_eq!(manifest["summary"]["dim"], 2);
    };
    fs::remove_dir_all(shop.path("nextup-data/generations/2")).unwrap();
    is_rebuilt_as(3);
    // Now there is nothing to fall back on.
    for id in shop.generation_folders() {
        fs::remove_dir_all(shop.path("nextup-data/generations").join(id)).unwrap();
    }
    is_rebuilt_as(4);
}

#[test]
fn a_backup_taken_under_writes_and_jobs_restores_to_one_moment() {
    keep_embedded();
    let shop = Shop::of_numbers(20, 4).without("NEXTUP_ADMIN_KEY");
    shop.write("nextup-data/admin.key", ADMIN_KEY);
    let (server, is_over) = (shop.serve(&["--model", "table"]).ready(), AtomicBool::new(false));
    let write = |version: u64| {
        server.ok(
            "PUT",
            "/v1/items",
            (0..20).map(|id| json!({"id": id, "version": version})).collect(),
        );
        server.ok("POST", "/v1/events", json!([{"user": "ann", "item": 1}]));
        server.start_job(json!({}));
    };
    write(1);
    let backup = std::thread::scope(|scope| {
        scope.spawn(|| (2..).take_while(|_| !is_over.load(Relaxed)).for_each(write));
        let output = shop.run(&["backup", "copy", "--json"]);
        is_over.store(true, Relaxed);
        serde_json::from_slice::<Value>(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    });
    shop.refuses(&["backup", "copy"], &["not empty"]);
    drop(server);
    fs::remove_dir_all(shop.path("nextup-data")).unwrap();
    fs::remove_dir_all(shop.path("table")).unwrap();
    fs::rename(shop.path("copy"), shop.path("nextup-data")).unwrap();

    let (server, items, events) =
        (shop.serve(&[]).ready(), shop.export(), backup["events"].count());
    let version = items[0]["version"].count();
    assert!(
        items.iter().all(|item| item["version"] == version)
            && [events, events + 1].contains(&version)
    );
    assert_eq!(
        server.recommended(json!({"user": "ann", "filter": {"version": version}})).len(),
        10
    );
    server.reindex(json!({}));
    assert_eq!(problems(&server), "[]");

    fs::remove_dir_all(shop.path("nextup-data/generations").join(&server.generations()[1]))
        .unwrap();
    assert!(shop.json(&["backup", "partial"])["warnings"].to_string().contains("damaged"));
}

#[test]
fn a_backup_taken_while_a_job_cleans_up_has_its_generation() {
    keep_embedded();
    let shop = Shop::of_numbers(20, 4).with("NEXTUP_LEASE_TIME", "5s");
    let pause = shop.pause_jobs_in("clean");
    let server = shop.serve(&["--model", "table"]).ready();
    server.job_when(1, |job| job["stage"] == "clean");
    assert_eq!(shop.json(&["backup", "copy"])["generations"], json!([1]));
    drop((pause, server));

    let server = shop.serve(&["--data-dir", "copy"]).ready();
    serves_generation(&server, 1);
    server.job_ends(1, "succeeded");
}

/// Each folder of tests/fixtures/data-dirs was written by the version that had its format.
#[test]
fn the_data_dirs_of_every_format_open_whole() {
    keep_embedded();
    let folders = fs::read_dir(fixture("data-dirs")).unwrap().map(|entry| entry.unwrap().path());
    let folders = Vec::from_iter(folders.filter(|path| path.is_dir()));
    assert_eq!(folders.len(), nextup::generation::FORMAT as usize);
    for folder in folders {
        let shop = Shop::new();
        shop.copy_folder(&folder, "nextup-data");
        let server = shop.serve(&[]).ready();
        assert_eq!(ids(&shop.export().into()), ["red", "green", "blue", "crimson"]);
        assert_eq!(server.get("/v1/users/ann")["events"].as_array().unwrap().len(), 2);
        server.wait_until_nothing_is_pending();
        for _ in 0..2 {
            assert_eq!(
                server.recommended(json!({"history": ["SKU-1"], "strategy": "model"}))[0],
                "crimson"
            );
            assert_eq!(
                server.recommended(json!({"history": ["red"], "strategy": "together"}))[0],
                "blue"
            );
            assert_eq!(
                server.recommended(json!({"user": "ann", "filter": {"price": {"$gt": 8}}})),
                ["green"]
            );
            assert_eq!(
                server.recommended(json!({"text": "blue", "generation": "first"}))[0],
                "blue"
            );
            assert_eq!(ids(&server.get("/v1/search?q=crim")["items"]), ["crimson"]);
            assert_eq!(server.reindex(json!({}))["status"], "succeeded");
        }
        assert_eq!(problems(&server), "[]");
    }
}

#[test]
fn a_newer_format_is_refused_plainly_and_left_as_it_is() {
    keep_embedded();
    let shop = Shop::of_numbers(20, 4);
    shop.reindex(&["--model", "table"]);
    let manifest = "nextup-data/generations/1/generation.json";
    fs::set_permissions(shop.path(manifest), PermissionsExt::from_mode(0o644)).unwrap();
    shop.edit(manifest, "\"format\": 2", "\"format\": 99");
    shop.refuses(&["serve"], &["format 99", "newer Nextup"]);
    run_sql(&shop, "INSERT INTO _sqlx_migrations VALUES (9999, 'later', 0, TRUE, x'00', 0)");
    shop.refuses(&["export", "items"], &["newer Nextup"]);
    assert_eq!(shop.generation_folders(), ["1"]);
}
