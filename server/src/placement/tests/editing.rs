//! Saving placements and experiments, and what they make of a request, on SQLite.

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::budget::Ledger;
use crate::catalog::{Item, put_within};
use crate::error::ErrorCode;
use crate::placement::{Editor, Expected, Experiments, Placer};
use crate::recommend::{Request, Strategy};
use crate::store::{DataDir, Database};

struct Site {
    database: Database,
    editor: Editor,
    experiments: Experiments,
    _folder: TempDir,
}

impl Site {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
        let mut transaction = database.write().await.unwrap();
        let item = Item::from_stored(r#"{"id": "mug", "price": 1}"#).unwrap();
        put_within(&mut transaction, &[item.stored().unwrap()]).await.unwrap();
        transaction.commit().await.unwrap();
        Self {
            editor: Editor::new(&database),
            experiments: Experiments::new(&database),
            database,
            _folder: folder,
        }
    }

    async fn put(&self, definition: Value, seen: Option<i64>) -> Result<i64> {
        let expected = seen.map(|version| Expected(version, ErrorCode::Conflict));
        Ok(self.editor.put("home", serde_json::from_value(definition)?, expected).await?.version)
    }

    async fn start(&self, name: &str, arms: Value) -> Result<()> {
        let experiment = serde_json::from_value(json!({"placement": "home", "arms": arms}))?;
        self.experiments.start(name, experiment).await.map(drop)
    }

    async fn place(&self, mut request: Value) -> Request {
        request["placement"] = "home".into();
        let placer = Placer::open(&self.database, &Ledger::new(u64::MAX)).await.unwrap();
        placer.place(serde_json::from_value(request).unwrap()).await.unwrap().0
    }

    async fn saved(&self) -> Value {
        json!(self.editor.get("home").await.unwrap())
    }
}

#[track_caller]
fn is_refused<T>(outcome: Result<T>, words: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("no error about {words}"));
    assert!(
        error.to_string().contains(words) && ErrorCode::of(&error) != ErrorCode::Internal,
        "{words} not in: {error}"
    );
}

#[tokio::test]
async fn a_placement_that_cannot_work_is_refused_with_its_field() {
    let site = Site::new().await;
    for (rule, words) in [
        (
            json!({"action": "block", "filter": {"colour": 1}}),
            "rules[0].filter names the attribute \"colour\"",
        ),
        (json!({"action": "bury", "filter": {"price": {"$item": "cost"}}}), "\"cost\""),
        (json!({"action": "bury", "filter": {"price": {"$near": 1}}}), "rules[0].filter"),
        (json!({"action": "pin", "items": ["mug"], "position": 7}), "rules[0].position"),
        (json!({"action": "pin", "items": ["mug"], "position": 0}), "rules[0].position"),
        (json!({"action": "pin", "filter": {}}), "rules[0].items"),
        (json!({"action": "boost", "items": ["mug"]}), "rules[0].factor"),
        (json!({"action": "block"}), "rules[0].filter"),
        (
            json!({"action": "block", "items": [1], "from": "2026-12-02", "until": "2026-12-01"}),
            "rules[0].until",
        ),
        (json!({"action": "block", "items": [1], "from": "1 December"}), "rules[0].from"),
    ] {
        is_refused(site.put(json!({"request": {"limit": 6}, "rules": [rule]}), None).await, words);
    }
    for (request, words) in [
        (json!({"limit": 0}), "request.limit"),
        (json!({"limits": 1}), "request.limits"),
        (json!({"group_by": "colour"}), "request.group_by"),
        (json!({"fields": ["id", "colour"]}), "request.fields"),
        (json!({"filter": {"colour": 1}}), "request.filter"),
        (json!({"generation": "trial"}), "request.generation"),
        (json!({"placement": "other"}), "request.placement"),
        (json!({"exclude": vec!["x".repeat(100); 700]}), "bytes"),
    ] {
        is_refused(site.put(json!({"request": request}), None).await, words);
    }
    is_refused(site.put(json!({"explore": 1.5}), None).await, "explore");
    assert!(site.editor.names().await.unwrap().is_empty());
}

#[tokio::test]
async fn each_change_is_kept_and_a_stale_one_is_refused() {
    let site = Site::new().await;
    let limit = |limit: u32| json!({"request": {"limit": limit}});
    assert_eq!(site.put(limit(1), Some(0)).await.unwrap(), 1);
    assert_eq!(site.put(limit(2), Some(1)).await.unwrap(), 2);
    assert_eq!(site.put(limit(2), None).await.unwrap(), 2);
    is_refused(site.put(limit(3), Some(1)).await, "is at version 2");
    is_refused(site.put(limit(3), Some(0)).await, "is at version 2");
    site.editor.delete("home", None).await.unwrap();
    is_refused(site.put(limit(3), Some(2)).await, "does not exist");
    is_refused(site.editor.restore("home", 3, None).await, "deletion");
    assert_eq!(site.editor.restore("home", 1, None).await.unwrap().version, 4);
    assert_eq!(site.place(json!({})).await.limit, Some(1));

    site.put(json!({"rules": [{"action": "block", "items": [1], "until": "now+1d"}]}), None)
        .await
        .unwrap();
    assert!(site.saved().await["rules"][0]["until"].as_str().unwrap().ends_with('Z'));
}

#[tokio::test]
async fn the_callers_fields_win_and_no_default_makes_its_request_invalid() {
    let site = Site::new().await;
    let defaults = json!({"limit": 6, "diversity": 0.5, "event_types": ["purchase"], "only_seen": true, "strategy": "popular"});
    site.put(json!({"request": defaults}), None).await.unwrap();
    let placed = site.place(json!({"limit": 2, "user": "ann"})).await;
    assert_eq!(
        (placed.limit, placed.diversity, placed.strategy),
        (Some(2), Some(0.5), Some(Strategy::Popular))
    );
    assert!(placed.event_types.is_some());
    site.place(json!({"exclude_seen": true, "text": "blue"})).await.check().unwrap();
}

#[tokio::test]
async fn an_experiment_guards_its_placement_and_the_arm_that_is_kept_becomes_it() {
    let site = Site::new().await;
    let pin = json!([{"action": "pin", "items": ["mug"], "position": 5}]);
    let arms = json!({"z": {"share": 1}, "b": {"share": 3, "request": {"diversity": null, "exact": true}, "rules": pin}});
    is_refused(site.start("e", arms.clone()).await, "placement");
    site.put(json!({"request": {"limit": 6, "diversity": 0.5}}), None).await.unwrap();
    is_refused(site.start("e", json!({"a": {"share": 1}})).await, "arms");
    is_refused(
        site.start("e", json!({"a": {"share": 1}, "b": {"share": 0}})).await,
        "arms.b.share",
    );
    is_refused(
        site.start("e", json!({"a": {"share": 1}, "b": {"share": 1, "request": {"limit": 0}}}))
            .await,
        "arms.b.request.limit",
    );
    site.start("e", arms.clone()).await.unwrap();
    site.start("e", arms.clone()).await.unwrap();
    is_refused(site.start("e", json!({"a": {"share": 1}, "b": {"share": 1}})).await, "exists");
    is_refused(site.start("other", arms.clone()).await, "runs on that placement");
    is_refused(site.editor.delete("home", None).await, "runs on it");
    is_refused(site.put(json!({"request": {"limit": 4}}), None).await, "arms.b.rules[0].position");
    assert_eq!(site.place(json!({})).await.diversity, Some(0.5));

    is_refused(site.experiments.stop("e", Some("c")).await, "keep");
    assert_eq!(site.experiments.stop("e", Some("b")).await.unwrap().control, "z");
    let saved = site.saved().await;
    assert_eq!((&saved["request"], &saved["rules"]), (&json!({"limit": 6, "exact": true}), &pin));
    is_refused(site.experiments.stop("e", Some("z")).await, "has ended");
    site.experiments.delete("e").await.unwrap();
    site.start("e", arms).await.unwrap();
}
