//! Pictures, through a model whose vector is a picture's mean colour.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use crate::support::*;

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pictures/mean-color");
const FILES: [&str; 6] =
    ["--image-field", "photo", "--image-model", MODEL, "--image-root", "photos"];

/// The folder `photos` has red.png, orange.png, yellow.png, green.png and blue.png.
fn shop_with_photos() -> Shop {
    let shop = Shop::new();
    shop.copy_folder(&fixture("pictures/colors"), "photos");
    shop
}

/// Serves those pictures. Returns its URL, and the names that it has been asked for.
fn site() -> (String, Arc<Mutex<Vec<String>>>) {
    site_that_is_down(|_| false)
}

/// It answers 503 if `is_down` says so, which is given the number of earlier requests.
fn site_that_is_down(
    is_down: impl Fn(usize) -> bool + Send + 'static,
) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, asked) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let site = (format!("http://{}", listener.local_addr().unwrap()), asked.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let name = head[0].split(' ').nth(1).unwrap().rsplit('/').next().unwrap().to_owned();
            let file = fs::read(fixture(&format!("pictures/colors/{name}.png")));
            let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
            let status = if is_down(asked.lock().len()) { 503 } else { status };
            asked.lock().push(name);
            _ = write!(
                stream,
                "HTTP/1.1 {status} X\r\nRetry-After: 0\r\nConnection: close\r\n\r\n"
            );
            _ = stream.write_all(&body);
        }
    });
    site
}

fn lookalikes(server: &Server, id: &str) -> Vec<String> {
    server.recommended(json!({"history": [id], "strategy": "visual", "fallback": false}))
}

fn put(server: &Server, item: Value) {
    server.ok("PUT", "/v1/items", json!([item]));
    eventually("the picture", || (server.status()["pending_pictures"] == 0).then_some(()));
}

/// Encoded, reused, and without a vector.
fn counts(job: &Value) -> [u64; 3] {
    ["items_encoded", "items_reused", "items_without_vector"]
        .map(|name| job["pictures"][name].as_u64().unwrap())
}

#[test]
fn a_catalogue_of_pictures_alone_is_served_and_its_bad_ones_are_listed_and_tried_again() {
    let shop = shop_with_photos();
    shop.write("photos/broken.png", "<html>");
    fs::copy(shop.path("photos/red.png"), shop.path("outside.png")).unwrap();
    let photos = ["red", "blue", "yellow", "orange", "late", "broken", "../outside"];
    let items = photos
        .iter()
        .zip(0..)
        .map(|(id, price)| json!({"id": id, "price": price, "photo": format!("{id}.png")}));
    shop.import([json!({"id": "bare"})].into_iter().chain(items));
    shop.refuses(
        &["reindex", "--image-field", "image"],
        &["\"image\", which no item has", "photo"],
    );
    shop.refuses(&["reindex", "--image-root", "photos"], &["need --image-field"]);
    shop.refuses(
        &[&["reindex", "--memory-budget", "128MiB"], &FILES[..]].concat(),
        &["for pictures", "smallest"],
    );

    let job = shop.reindex(&FILES);
    assert_eq!(counts(&job), [4, 0, 4]);
    let listed = &job["pictures"]["unencoded_items"];
    assert_eq!(ids(listed), ["late", "broken", "../outside", "bare"]);
    assert_eq!(listed[1]["reason"], "it is no JPEG, PNG or WebP");
    assert_eq!(shop.json(&["plan"])["pictures"]["dim"], 3);

    let server = shop.serve(&[]).ready();
    assert_eq!(lookalikes(&server, "red"), ["orange", "yellow", "blue"]);
    let cheap = json!({"history": ["red"], "strategy": "visual", "filter": {"price": {"$lt": 3}}, "limit": 1});
    assert_eq!(server.recommended(cheap), ["yellow"]);
    let steered =
        json!({"history": ["orange"], "negative": ["red"], "strategy": "visual", "limit": 1});
    assert_eq!(server.recommended(steered), ["yellow"]);
    let varied = server.get("/v1/items/red/similar?strategy=visual&diversity=0.9&limit=2");
    assert_eq!(ids(&varied["items"]), ["orange", "blue"]);
    let blended = server.recommend(json!({"history": ["red"], "explain": true}));
    assert_eq!((ids(&blended["items"]).len(), &blended["items"][0]["id"]), (7, &json!("orange")));
    let explanation = &blended["items"][0]["explain"];
    assert!(explanation["signals"]["visual"].number() > 0.0, "{blended}");
    assert!(explanation["history"][0]["visual"].number() > 0.8, "{blended}");

    fs::copy(shop.path("photos/red.png"), shop.path("photos/late.png")).unwrap();
    assert_eq!(counts(&server.reindex(json!({}))), [1, 4, 3]);
    assert_eq!(lookalikes(&server, "red")[0], "late");

    shop.reindex(&["--image-field", "none"]);
    let request = json!({"history": ["red"], "strategy": "visual"});
    server.call("POST", "/v1/recommend", request).is_problem(400, "--image-field");
}

#[test]
fn a_url_is_fetched_once_by_jobs_and_servers_and_never_through_a_proxy_or_unless_allowed() {
    let ((url, asked), (proxy, asked_of_proxy)) = (site(), site());
    let shop = Shop::new().with("HTTP_PROXY", &proxy).with("http_proxy", &proxy);
    let shop = shop.with("NO_PROXY", "").with("no_proxy", "");
    let item = |id: &str, color: &str| json!({"id": id, "photo": format!("{url}/{color}")});
    shop.import([item("red", "red"), item("twin", "red"), item("blue", "blue")]);
    let refused = shop.reindex(&FILES[..4]);
    assert_eq!((counts(&refused), asked.lock().len()), ([0, 0, 3], 0));
    assert!(
        refused["pictures"]["unencoded_items"][1]["reason"]
            .to_string()
            .contains("--image-networks")
    );
    assert_eq!(counts(&shop.reindex(&["--image-networks", "127.0.0.1"])), [3, 0, 0]);

    let server = shop.serve(&[]).ready();
    put(&server, item("new", "orange"));
    assert_eq!(lookalikes(&server, "red"), ["twin", "new", "blue"]);
    put(&server, item("twin", "yellow"));
    put(&server, json!({"id": "new", "photo": format!("{url}/orange"), "price": 1}));
    assert_eq!(lookalikes(&server, "red"), ["new", "twin", "blue"]);
    for id in ["new", "blue"] {
        server.ok("DELETE", &format!("/v1/items/{id}"), Value::Null);
    }
    assert_eq!(lookalikes(&server, "red"), ["twin"]);
    put(&server, item("new", "orange"));
    put(&server, item("blue", "blue"));
    drop(server);

    let server = shop.serve(&[]).ready();
    assert_eq!(lookalikes(&server, "red"), ["new", "twin", "blue"]);
    assert_eq!(counts(&server.reindex(json!({"full": true}))), [0, 4, 0]);
    put(&server, item("twin", "missing"));
    assert_eq!(lookalikes(&server, "red"), ["new", "blue"]);
    asked.lock().sort();
    assert_eq!(*asked.lock(), ["blue", "missing", "orange", "red", "yellow"]);
    assert!(asked_of_proxy.lock().is_empty());
}

#[test]
fn pictures_join_the_text_in_the_blend_and_a_killed_job_encodes_none_again() {
    let shop = shop_with_photos();
    let item =
        |id, title, color| json!({"id": id, "title": title, "photo": format!("{color}.png")});
    shop.import([
        item("seen", "red", "red"),
        item("unlike", "green", "blue"),
        item("alike", "green", "orange"),
        json!({"id": "unpictured", "title": "red"}),
    ]);
    shop.reindex(&TINY_ENCODER);
    let server = shop.serve(&FILES).ready();
    let pause = shop.pause_jobs_in("pictures");
    let id = server.start_job(json!({}));
    server.job_when(id, |job| job["pictures"]["items_encoded"] == 3);
    server.kill_worker();
    fs::remove_file(shop.path("photos/red.png")).unwrap();
    drop(pause);
    assert_eq!(counts(&server.job_ends(id, "succeeded")), [0, 3, 1]);
    assert_eq!(server.recommended(json!({"history": ["seen"]})), ["unpictured", "alike", "unlike"]);
}

#[test]
fn a_card_that_gives_noise_for_pictures_leaves_them_to_the_cpu() {
    let shop = shop_with_photos().with_null_card();
    shop.import(["red", "blue"].map(|id| json!({"id": id, "photo": format!("{id}.png")})));
    let model = fixture("pictures/dinov2");
    let flags = ["--image-field", "photo", "--image-root", "photos", "--image-model"];
    let job = shop.reindex(&[&flags[..], &[model.to_str().unwrap()]].concat());
    assert!(job["gpu_fault"].to_string().contains("computes wrongly"), "{job}");
    assert_eq!((counts(&job), &job["pictures"]["device"]), ([2, 0, 0], &json!("cpu")));
}

fn from_loopback() -> Vec<&'static str> {
    [&FILES[..4], &["--image-networks", "127.0.0.1"]].concat()
}

#[test]
fn a_job_waits_for_a_host_that_is_down_and_gets_the_pictures_that_a_server_could_not() {
    // Each picture is tried three times, so the first outage lasts until the host is given up on.
    let (url, _) = site_that_is_down(|earlier| (4..52).contains(&earlier));
    let shop = Shop::new();
    shop.import((0..40).map(|id| json!({"id": id, "photo": format!("{url}/{id}/red")})));
    assert_eq!(counts(&shop.reindex(&from_loopback())), [40, 0, 0]);

    let (url, _) = site_that_is_down(|earlier| earlier < 3);
    let server = shop.serve(&[]).ready();
    put(&server, json!({"id": "new", "photo": format!("{url}/blue")}));
    assert_eq!(counts(&server.job_ends(2, "succeeded")), [1, 40, 0]);

    // After a job that failed on one, the next comes only after a rest.
    put(&server, json!({"id": "lost", "photo": format!("{url}/missing")}));
    let paused = shop.pause_jobs_in("prepare");
    let job = server.start_job(json!({}));
    std::thread::sleep(Duration::from_millis(500));
    drop(paused);
    assert_eq!(counts(&server.job_ends(job, "succeeded")), [0, 41, 1]);
    let (url, requests) = site_that_is_down(|_| true);
    server.ok("PUT", "/v1/items", json!([{"id": "newer", "photo": format!("{url}/green")}]));
    eventually("the server's last try", || (requests.lock().len() >= 3).then_some(()));
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(server.start_job(json!({})), job + 1);
}

#[test]
fn a_refresh_asks_again_for_a_picture_whose_host_was_down_and_not_for_a_missing_one() {
    keep_embedded();
    let is_down = Arc::new(AtomicBool::new(true));
    let ((shaky, _), (steady, asked)) = (
        site_that_is_down({
            let is_down = is_down.clone();
            move |_| is_down.load(SeqCst)
        }),
        site(),
    );
    let shop = Shop::new();
    let photos = [format!("{steady}/red"), format!("{steady}/missing"), format!("{shaky}/blue")];
    shop.import(photos.iter().zip(0..).map(|(photo, id)| json!({"id": id, "photo": photo})));
    let job = shop.reindex(&from_loopback());
    assert_eq!(counts(&job), [1, 0, 2]);
    assert!(job["pictures"]["unencoded_items"][1]["reason"].to_string().contains("503"), "{job}");

    is_down.store(false, SeqCst);
    let server = shop.serve(&["--no-worker"]).ready();
    let id = server.start_job(json!({}));
    drop(server);
    // A server would wait a minute before it queued a refresh.
    let database = format!("sqlite:{}", shop.path("nextup-data/nextup.db").display());
    let edit = "UPDATE jobs SET request = json_set(request, '$.refresh', json('true')) WHERE status = 'queued'";
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut connection = SqliteConnection::connect(&database).await.unwrap();
        sqlx::query(edit).execute(&mut connection).await.unwrap();
    });
    let server = shop.serve(&[]).ready();
    assert_eq!(counts(&server.job_ends(id, "succeeded")), [1, 1, 1]);
    assert_eq!(asked.lock().len(), 2);
}

#[test]
fn a_repair_has_the_pictures_of_the_damaged_generation_or_none_if_that_had_none() {
    keep_embedded();
    let shop = shop_with_photos();
    shop.import(["red", "blue"].map(|id| json!({"id": id, "photo": format!("{id}.png")})));
    shop.write_table("table", "dot", ["red", "blue"].map(|id| (id.into(), vec![1.0, 2.0])));
    shop.reindex(&["--model", "table"]);
    let repair = |damaged: u64| {
        let index = shop.path(&format!("nextup-data/generations/{damaged}/index"));
        fs::remove_dir_all(index).unwrap();
        let server = shop.serve(&[]);
        eventually("the repair", || (server.status()["generation"] == damaged + 1).then_some(()));
        server.job_ends(damaged + 1, "succeeded")
    };
    shop.reindex(&FILES);
    assert_eq!(counts(&repair(2))[2], 0);
    shop.reindex(&["--image-field", "none"]);
    assert_eq!(repair(4)["pictures"], Value::Null);
}

#[test]
fn a_servers_own_networks_and_root_bind_it_and_its_jobs_whatever_the_generation_allows() {
    let ((url, asked), shop) = (site(), shop_with_photos());
    shop.import(["red", "blue"].map(|id| json!({"id": id, "photo": format!("{id}.png")})));
    shop.reindex(&[&FILES[..], &["--image-networks", "127.0.0.1"]].concat());
    shop.copy_folder(&fixture("pictures/colors"), "fewer");
    fs::remove_file(shop.path("fewer/green.png")).unwrap();

    let own = ["--image-networks", "none", "--image-root", "fewer"];
    let server = shop.serve(&[&own[..], &["--reindex-every", "never"]].concat()).ready();
    put(&server, json!({"id": "remote", "photo": format!("{url}/orange")}));
    put(&server, json!({"id": "green", "photo": "green.png"}));
    put(&server, json!({"id": "yellow", "photo": "yellow.png"}));
    assert_eq!(lookalikes(&server, "red"), ["yellow", "blue"]);
    let kept = server.reindex(json!({"keep_model": true, "activate": false}));
    assert_eq!(counts(&kept)[2], 2);
    drop(server);

    let server = shop.serve(&[&own[..], &["--reindex-every", "1s"]].concat()).ready();
    eventually("an automatic job", || (server.status()["generation"] != 1).then_some(()));
    assert_eq!(counts(&server.job_ends(3, "succeeded"))[2], 2);
    assert!(asked.lock().is_empty());
}

#[test]
fn deleting_a_sent_vector_waits_for_no_picture() {
    let (shop, host) = (shop_with_photos(), TcpListener::bind("127.0.0.1:0").unwrap());
    shop.import([json!({"id": "red", "photo": "red.png"})]);
    shop.write_table("table", "dot", [("red".into(), vec![1.0, 2.0])]);
    let flags = [&FILES[..], &["--model", "table", "--image-networks", "127.0.0.1"]].concat();
    let server = shop.serve(&flags).ready();
    server.ok("PUT", "/v1/vectors", json!([{"id": "red", "vector": [2, 1]}]));
    let photo = format!("http://{}/slow", host.local_addr().unwrap());
    server.ok("PUT", "/v1/items", json!([{"id": "slow", "photo": photo}]));
    let _unanswered = host.accept().unwrap();

    server.ok("DELETE", "/v1/vectors/red", Value::Null);
    host.set_nonblocking(true).unwrap();
    assert!(host.accept().is_err(), "the call has asked for the picture itself");
}

#[test]
fn having_no_text_does_not_make_items_alike() {
    let shop = shop_with_photos();
    shop.import([
        json!({"id": "seen", "photo": "red.png"}),
        json!({"id": "unlike", "photo": "yellow.png"}),
        json!({"id": "alike", "title": "green", "photo": "orange.png"}),
    ]);
    let server = shop.serve(&[&TINY_ENCODER[..], &FILES].concat()).ready();
    let page = server.recommend(json!({"history": ["seen"], "explain": true}));
    assert_eq!(ids(&page["items"]), ["alike", "unlike"]);
    assert_eq!(page["items"][1]["explain"]["signals"]["content"].number(), 0.0, "{page}");
}
