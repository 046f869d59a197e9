//! Tests of what spans the folders here, on SQLite.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::store::{DataDir, Database};

struct Store {
    database: Database,
    events: Events,
    folder: TempDir,
}

fn event(fields: Value) -> Event {
    Event::from_object(fields.as_object().unwrap()).unwrap()
}

impl Store {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
        Self { events: Events::new(&database), database, folder }
    }

    async fn send(&self, user: &str, items: impl IntoIterator<Item = impl ToString>) {
        let event = |item: String| event(json!({"user": user, "item": item}));
        let events = items.into_iter().map(|item| event(item.to_string())).collect();
        self.events.add(events, &EventWeights::default()).await.unwrap();
    }

    async fn snapshot(&self) -> EventSnapshot {
        self.events.snapshot(self.folder.path()).await.unwrap()
    }

    async fn logged_after(&self, offset: i64) -> Vec<String> {
        let latest = Catalog::new(&self.database).state().await.unwrap().event_offset;
        let (deltas, _) = self.events.event_log_after(offset, latest).await.unwrap();
        deltas.into_iter().map(|delta| delta.0).collect()
    }
}

async fn rest_of(snapshot: &mut EventSnapshot) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some(page) = snapshot.next_page().await.unwrap() {
        lines.extend(
            page.iter().map(|stored| format!("{} {}", stored.event.user, stored.event.item)),
        );
    }
    lines
}

#[tokio::test]
async fn an_event_is_in_either_a_snapshot_or_the_log_after_it() {
    let (store, weights) = (Store::new().await, EventWeights::default());
    let arrival = store.events.reserve_arrivals(1).await.unwrap();
    store.send("ann", ["before"]).await;
    let dislike = event(json!({"user": "ann", "item": "unlogged", "weight": -1}));
    store.events.add(vec![dislike], &weights).await.unwrap();

    let mut snapshot = store.snapshot().await;
    store.send("bob", ["live"]).await;
    let place = EventPosition { moment: EARLIEST, arrival };
    let row = EventRow::new(event(json!({"user": "cy", "item": "imported"})), place, Some(false));
    let imported = vec![ImportedEvent { row, has_local_time: false, rated: None }];
    let mut transaction = store.database.write().await.unwrap();
    store.events.add_imported(&mut transaction, imported, &weights).await.unwrap();
    transaction.commit().await.unwrap();

    assert_eq!(rest_of(&mut snapshot).await, ["ann before", "ann unlogged"]);
    assert_eq!(store.logged_after(snapshot.event_offset).await, ["live", "imported"]);
    assert_eq!(rest_of(&mut store.snapshot().await).await.len(), 4);
}

#[tokio::test]
async fn merges_during_a_snapshot_neither_double_events_nor_hide_them() {
    let store = Store::new().await;
    store.send("a-visitor", ["read"]).await;
    store.send("bob", 1..PAGE_EVENTS).await;
    store.send("x-visitor", ["first", "second"]).await;
    store.send("y-visitor", ["earlier"]).await;
    store.events.take_from("y-visitor", Some("zoe")).await.unwrap();

    let mut snapshot = store.snapshot().await;
    assert_eq!(snapshot.next_page().await.unwrap().unwrap()[0].event.item, "read");
    store.send("x-visitor", ["later"]).await;
    store.events.take_from("a-visitor", Some("zoe")).await.unwrap();
    store.events.take_from("x-visitor", Some("bob")).await.unwrap();

    assert_eq!(rest_of(&mut snapshot).await, ["zoe earlier", "bob first", "bob second"]);
    assert_eq!(store.logged_after(snapshot.event_offset).await, ["later"]);
}
