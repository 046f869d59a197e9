//! Pictures, through a model whose vector is a picture's mean colour.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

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
            asked.lock().push(name);
            _ = write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n");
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
