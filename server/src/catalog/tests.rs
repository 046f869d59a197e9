//! Tests of what spans the folders here, on SQLite.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::store::{DataDir, Database, sql};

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
        self.deltas_after(offset).await.into_iter().map(|delta| delta.0).collect()
    }

    async fn deltas_after(&self, mut offset: i64) -> Vec<EventDelta> {
        let (state, mut all) = (Catalog::new(&self.database).state().await.unwrap(), Vec::new());
        while offset < state.event_offset {
            let page = self.events.event_log_after(offset, state.event_offset).await.unwrap();
            all.extend(page.0);
            offset = page.1;
        }
        all
    }

    /// Each is a user, an item and a time in minutes.
    async fn send_at(&self, events: &[(&str, &str, i64)]) {
        let event = |&(user, item, minutes): &(_, _, i64)| {
            event(json!({"user": user, "item": item, "time": minutes * 60}))
        };
        self.events
            .add(events.iter().map(event).collect(), &EventWeights::default())
            .await
            .unwrap();
    }

    /// Each logged event's item, `+` if it is a repeat, and the items that it forms pairs with.
    async fn links(&self) -> Vec<String> {
        let describe = |EventDelta(item, .., links): EventDelta| {
            let earlier = String::from_iter(links.earlier.into_iter().map(|like| like.0));
            format!("{item}{}<{earlier}", if links.is_repeat { "+" } else { "" })
        };
        self.deltas_after(0).await.into_iter().map(describe).collect()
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
    let imported = vec![ImportedEvent { row, rated: None, former: None, void: None }];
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
    store.events.merge("y-visitor", "zoe", &EventWeights::default()).await.unwrap();

    let mut snapshot = store.snapshot().await;
    assert_eq!(snapshot.next_page().await.unwrap().unwrap()[0].event.item, "read");
    store.send("x-visitor", ["later"]).await;
    store.events.merge("a-visitor", "zoe", &EventWeights::default()).await.unwrap();
    store.events.merge("x-visitor", "bob", &EventWeights::default()).await.unwrap();

    assert_eq!(rest_of(&mut snapshot).await, ["zoe earlier", "bob first", "bob second"]);
    assert_eq!(store.logged_after(snapshot.event_offset).await, ["later"]);
}

#[tokio::test]
async fn a_like_is_onward_soon_after_one_of_another_item_whatever_the_clock() {
    let store = Store::new().await;
    let in_2100 = 130 * 525_960;
    for (user, start) in [("ann", 0), ("bob", in_2100)] {
        for (item, minutes) in [("a", 0), ("a", 1), ("b", 30), ("c", 60), ("a", 61)] {
            store.send_at(&[(user, item, start + minutes)]).await;
        }
    }
    let are_onward =
        Vec::from_iter(store.deltas_after(0).await.iter().map(|delta| delta.4.is_onward));
    assert_eq!(are_onward, [false, false, true, false, true].repeat(2));
}

#[tokio::test]
async fn events_are_linked_by_their_own_times_however_they_are_split_into_calls() {
    let ann =
        [("a", 1), ("b", 2), ("a", 3), ("c", 4), ("d", 5), ("e", 6), ("f", 7), ("g", 8), ("a", 90)];
    let events = Vec::from_iter(ann.map(|(item, minutes)| ("ann", item, minutes)));
    let expected =
        ["a<", "b<a", "a+<b", "c<ab", "d<cab", "e<dcab", "f<edcab", "g<fedca", "a<gfedc"];
    for size in [1, 4, 9] {
        let store = Store::new().await;
        for call in events.chunks(size) {
            store.send_at(call).await;
        }
        store.send_at(&[("ann", "late", 2), ("bob", "b", 2)]).await;
        assert_eq!(store.links().await, [&expected[..], &["late<ba", "b<"]].concat());
    }
}

#[tokio::test]
async fn what_one_user_adds_in_an_hour_is_capped_whatever_their_clock_says() {
    let (store, far_ahead) = (Store::new().await, 60_000_000);
    for (user, start, step) in [("old", 1000, 1), ("ahead", far_ahead, 600)] {
        for n in 0..30 {
            store.send_at(&[(user, user, start + n * step)]).await;
        }
    }
    assert_eq!(store.logged_after(0).await, [["old"; 10], ["ahead"; 10]].concat());

    store.send_at(&Vec::from_iter((0..30).map(|n| ("backdating", "x", n * 120)))).await;
    assert_eq!(store.logged_after(0).await.len(), 30);

    store.send("crawler", 0..links::MOST_LIKES + 5).await;
    store.send("crawler", ["one too many"]).await;
    assert_eq!(store.logged_after(0).await.len(), 30 + links::MOST_LIKES);
}

#[tokio::test]
async fn neither_an_erased_nor_an_expired_like_stays_in_the_event_log() {
    let store = Store::new().await;
    let others = Vec::from_iter((0..600).map(|user| user.to_string()));
    let mut events = Vec::from_iter(others.iter().map(|user| (&**user, "x", 50)));
    events.extend([("visitor", "secret", 50), ("bob", "old", 1), ("bob", "b", 50)]);
    store.send_at(&events).await;
    store.events.merge("visitor", "ann", &EventWeights::default()).await.unwrap();
    store.send_at(&[("ann", "a", 51), ("bob", "c", 51)]).await;
    assert_eq!(store.links().await[600..], ["secret<", "old<", "b<old", "a<secret", "c<bold"]);

    store.events.erase("ann").await.unwrap();
    store.events.expire(crate::store::timestamp(10 * 60_000)).await.unwrap();
    assert_eq!(store.links().await[600..], ["b<", "c<b"]);
}

#[tokio::test]
async fn a_live_purchase_that_a_merge_matched_with_its_import_leaves_the_event_log() {
    let (store, weights) = (Store::new().await, EventWeights::default());
    let line = |user| event(json!({"user": user, "item": "bought", "basket": "1"}));
    let arrival = store.events.reserve_arrivals(1).await.unwrap();
    let row = EventRow::new(line("ann"), EventPosition { moment: EARLIEST, arrival }, Some(false));
    let imported = vec![ImportedEvent { row, rated: None, former: None, void: None }];
    let mut transaction = store.database.write().await.unwrap();
    store.events.add_imported(&mut transaction, imported, &weights).await.unwrap();
    transaction.commit().await.unwrap();
    store.send("visitor", ["secret"]).await;
    store.events.add(vec![line("visitor")], &weights).await.unwrap();

    store.events.merge("visitor", "ann", &EventWeights::default()).await.unwrap();
    store.events.erase("ann").await.unwrap();
    assert_eq!(store.links().await, ["bought<"]);
}

#[tokio::test]
async fn each_call_of_a_group_has_its_own_outcome_and_a_bad_one_fails_alone() {
    let store = Store::new().await;
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON events WHEN NEW.item = 'bad'
        BEGIN SELECT RAISE(ABORT, 'refused'); END";
    sql(refuse).execute(&store.database).await.unwrap();
    let add = async |calls: &[&[&str]]| {
        let event = |item: &&str| event(json!({"user": "ann", "item": item, "id": item}));
        let call = |items: &&[&str]| LiveCall {
            events: items.iter().map(event).collect(),
            is_from_browser: false,
        };
        let weights = EventWeights::default();
        let outcomes = store.events.add_calls(calls.iter().map(call).collect(), &weights).await;
        let counts = |added: Added| (added.added, added.duplicates);
        Vec::from_iter(outcomes.into_iter().map(|outcome| outcome.ok().map(counts)))
    };
    let outcomes = add(&[&["a", "b"], &[], &["b", "c"], &["a"]]).await;
    assert_eq!(outcomes, [(2, 0), (0, 0), (1, 1), (0, 1)].map(Some));
    let outcomes = add(&[&["d"], &["e", "bad"], &["f", "a"]]).await;
    assert_eq!(outcomes, [Some((1, 0)), None, Some((1, 1))]);
    assert_eq!(store.logged_after(0).await, ["a", "b", "c", "d", "f"]);
}

#[tokio::test]
async fn a_mark_holds_until_an_event_of_its_user_changes_and_an_erasure_leaves_no_id() {
    let store = Store::new().await;
    store.send("ann", ["a"]).await;
    let mark = async || store.events.mark_history("ann").await.unwrap();
    let added = async |mark| store.events.added_after("ann", mark).await.unwrap();
    let first = mark().await.unwrap();
    store.send_at(&[("ann", "b", 1), ("bob", "c", 1)]).await;
    store.events.erase("bob").await.unwrap();
    sql("UPDATE events SET value = 1, weight = weight").execute(&store.database).await.unwrap();
    let (page, second) = added(first).await.unwrap();
    assert_eq!(Vec::from_iter(page.iter().map(|row| &*row.2)), ["b"]);
    assert_eq!((mark().await, added(second).await), (Some(second), Some((Vec::new(), second))));

    sql("UPDATE events SET weight = -1").execute(&store.database).await.unwrap();
    assert!(mark().await.is_some() && added(second).await.is_none());
    store.send("ann", ["d"]).await;
    store.events.erase("ann").await.unwrap();
    assert_eq!(mark().await, None);
    let left =
        "SELECT user_id FROM long_histories UNION SELECT user_id FROM long_history_additions";
    assert_eq!(sql(left).values::<String>(&store.database).await.unwrap(), [""; 0]);
}
