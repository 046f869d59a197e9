//! `kill -9` at random moments, against a model of what must have been stored.
//!
//! bench/crashes.sh runs more rounds.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use std::time::Duration;

use rand::prelude::*;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const ITEMS: usize = 200;
const IMPORTED_ITEMS: usize = 3000;

#[derive(Default)]
struct Reference {
    /// For each item the versions that it may have, with 0 for none. A write that was not answered
    /// leaves two.
    versions: BTreeMap<String, BTreeSet<u64>>,
    events: BTreeSet<String>,
    writes: u64,
}

impl Reference {
    /// False once the server is gone.
    fn write(&mut self, server: &Server, rng: &mut StdRng) -> bool {
        self.writes += 1;
        let (id, version) = (rng.random_range(0..ITEMS).to_string(), self.writes);
        let (path, older) = (format!("/v1/items/{id}"), rng.random_range(0..2));
        let (status, version) = match rng.random_range(0..20) {
            0..8 => (
                server.try_call("PUT", "/v1/items", json!([{"id": id, "version": version}])),
                version,
            ),
            8..11 => (server.try_call("PATCH", &path, json!({"version": version})), version),
            11..13 => (server.try_call("DELETE", &path, Value::Null), 0),
            13..18 => {
                let event = json!([{"user": version % 7, "item": id, "id": version}]);
                let answer = server.try_call("POST", "/v1/events", event);
                self.events.extend(
                    answer
                        .as_ref()
                        .filter(|reply| reply.status == 200)
                        .map(|_| version.to_string()),
                );
                return answer.is_some();
            }
            18 => return server.try_call("POST", "/v1/admin/reindex", json!({})).is_some(),
            _ => {
                let Some(kept) = server.try_call("GET", "/v1/admin/generations", Value::Null)
                else {
                    return false;
                };
                let path = format!(
                    "/v1/admin/generations/{}/activate",
                    kept.json["generations"][older]["id"]
                );
                return server.try_call("POST", &path, Value::Null).is_some();
            }
        };
        let (status, possible) =
            (status.map(|reply| reply.status), self.versions.entry(id).or_default());
        match status {
            Some(200) => *possible = [version].into(),
            Some(404) => assert!(possible.contains(&0), "{path} is lost"),
            Some(other) => panic!("{path}: {other}"),
            None => _ = possible.insert(version),
        }
        status.is_some()
    }

    /// Returns the round whose import is stored.
    fn check(&mut self, shop: &Shop, server: &Server) -> Option<u64> {
        let items = shop.export();
        let (imported, written): (Vec<_>, Vec<_>) =
            items.iter().partition(|item| item["round"].is_u64());
        for (id, possible) in &mut self.versions {
            let stored = written.iter().find(|item| item["id"] == **id);
            let version = stored.map_or(0, |item| item["version"].count());
            assert!(possible.contains(&version), "item {id} is at {version}, not {possible:?}");
            *possible = [version].into();
        }
        assert!(self.events.is_subset(&ids(&shop.export_events().into()).into_iter().collect()));

        let all = json!({"limit": 1000, "filter": {"version": {"$exists": true}}, "fields": ["id", "version"]});
        let page = server.recommend(all);
        let served =
            page["items"].as_array().unwrap().iter().map(|item| item["fields"].to_string());
        assert_eq!(
            BTreeSet::from_iter(served),
            BTreeSet::from_iter(written.iter().map(ToString::to_string))
        );

        let rounds = BTreeSet::from_iter(imported.iter().map(|item| item["round"].count()));
        let is_whole = [(0, 0), (IMPORTED_ITEMS, 1)].contains(&(imported.len(), rounds.len()));
        assert!(is_whole, "{} items of the imports {rounds:?}", imported.len());
        rounds.first().copied()
    }
}

#[test]
fn no_answered_write_is_lost_and_the_server_always_starts() {
    let rounds = std::env::var("CRASH_ROUNDS").map_or(6, |rounds| rounds.parse().unwrap());
    let (shop, mut rng, mut reference) =
        (Shop::of_numbers(ITEMS, 4), StdRng::seed_from_u64(7), Reference::default());
    shop.import((0..ITEMS).map(|id| json!({"id": id, "version": 1})));
    reference.versions.extend((0..ITEMS).map(|id| (id.to_string(), [1].into())));
    shop.reindex(&["--model", "table"]);
    let mut finished_import = None;
    for round in 0..=rounds {
        // This completes an import that was cut off.
        shop.export();
        let server = shop.serve(&[]).ready();
        assert!(reference.check(&shop, &server) >= finished_import, "round {round}");
        assert_eq!(server.status()["problems"], json!([]));

        shop.write_lines(
            "import.jsonl",
            (0..IMPORTED_ITEMS).map(|id| json!({"id": format!("i{id}"), "round": round})),
        );
        let mut import = shop.command(&["import", "items", "import.jsonl"]);
        let mut import = import.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut pauses =
            [0; 3].map(|_| Duration::from_millis(rng.random_range(0..500))).into_iter();
        let mut writer_rng = StdRng::seed_from_u64(round);
        std::thread::scope(|scope| {
            scope.spawn(|| while reference.write(&server, &mut writer_rng) {});
            std::thread::sleep(pauses.next().unwrap());
            import.kill().unwrap();
            std::thread::sleep(pauses.next().unwrap());
            if round % 2 == 1 {
                server.kill_worker();
            }
            std::thread::sleep(pauses.next().unwrap());
            server.signal(Signal::KILL);
        });
        server.wait();
        finished_import = import.wait().unwrap().success().then_some(round).or(finished_import);
    }
    assert!(!reference.events.is_empty());
}
