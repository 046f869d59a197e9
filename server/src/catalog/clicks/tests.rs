//! Responses and events, through to the report and the arms' sums, on SQLite.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::placement_users::{Days, PlacementUsers};
use super::sums::{DAY_MILLIS, today};
use super::*;
use crate::budget::Ledger;
use crate::catalog::{
    Event, EventPosition, EventRow, EventWeights, Events, ImportedEvent, Item, LiveCall, put_within,
};
use crate::store::{DataDir, Database, now_millis, sql, timestamp};

const EXPERIMENT: u32 = 7;

struct Site {
    database: Database,
    events: Events,
    counter: Counter,
    ledger: Ledger,
    _folder: TempDir,
}

fn event(fields: &Value) -> Event {
    Event::from_object(fields.as_object().unwrap()).unwrap()
}

fn split() -> Split {
    Split { experiment: EXPERIMENT, shares: vec![1.0, 1.0] }
}

impl Site {
    /// It has a running experiment.
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
        let start = sql("INSERT INTO experiments (id, name, placement, json, shares, started_at)
                VALUES ($1, 'e', 'home', '', '[1, 1]', 0)");
        start.bind(EXPERIMENT).execute(&database).await.unwrap();
        let ledger = Ledger::new(12 << 20);
        Self {
            events: Events::new(&database),
            counter: Counter::new(&database, &ledger),
            database,
            ledger,
            _folder: folder,
        }
    }

    /// A page of a mug and a hat, which is explored.
    fn serve(&self, placement: &str, user: Option<&str>, arm: Option<u8>) -> String {
        let arm = arm.map(|arm| ArmId { experiment: EXPERIMENT, arm });
        let items = &[("mug", false), ("hat", true)];
        self.counter.serve(&Served {
            placement: Some(placement),
            is_saved: false,
            generation: 1,
            user,
            arm,
            items,
        })
    }

    async fn send(&self, events: Value) {
        let events = events.as_array().unwrap().iter().map(event).collect();
        self.events.add(events, &EventWeights::default()).await.unwrap();
    }

    async fn send_from_browser(&self, fields: Value) {
        let call = LiveCall { events: vec![event(&fields)], is_from_browser: true };
        self.events.add_calls(vec![call], &EventWeights::default()).await.remove(0).unwrap();
    }

    async fn import(&self, fields: Value, has_local_time: bool) {
        let (event, arrival) = (event(&fields), self.events.reserve_arrivals(1).await.unwrap());
        let place = EventPosition { moment: event.time.unwrap().as_millisecond(), arrival };
        let row = ImportedEvent {
            row: EventRow { has_local_time, ..EventRow::new(event, place, Some(false)) },
            rated: None,
            former: None,
            void: None,
        };
        let mut transaction = self.database.write().await.unwrap();
        self.events
            .add_imported(&mut transaction, vec![row], &EventWeights::default())
            .await
            .unwrap();
        transaction.commit().await.unwrap();
    }

    async fn merge(&self, visitor: &str, user: &str) {
        self.events.merge(visitor, user, &EventWeights::default()).await.unwrap();
    }

    /// Clicked, users, buyers, purchases and revenue.
    async fn figures(&self, placement: &str) -> (i64, i64, i64, i64, f64) {
        self.counter.store().await.unwrap();
        let report = self.counter.report(30).await.unwrap();
        let PlacementReport { total, sales, .. } =
            report.iter().find(|one| one.placement == placement).unwrap();
        (total.clicked, sales.users, sales.buyers, sales.purchases, sales.revenue)
    }

    /// Users, clickers, buyers and revenue.
    async fn arms(&self) -> Vec<(i64, i64, i64, f64)> {
        self.counter.store().await.unwrap();
        let sums = ArmSums::read(&self.database, EXPERIMENT, 2).await.unwrap();
        sums.iter().map(|arm| (arm.users, arm.clickers, arm.buyers, arm.revenue)).collect()
    }

    async fn arm_of(&self, user: &str) -> u8 {
        split().arm_of(&self.database, user).await.unwrap().arm
    }

    async fn rows_of_users(&self) -> i64 {
        let rows = sql(
            "SELECT (SELECT COUNT(*) FROM placement_users) + (SELECT COUNT(*) FROM experiment_users)",
        );
        rows.value(&self.database).await.unwrap()
    }
}

#[tokio::test]
async fn an_event_counts_only_if_its_item_was_in_the_response_by_id_or_alias() {
    let site = Site::new().await;
    let mut transaction = site.database.write().await.unwrap();
    let hat = Item::from_stored(r#"{"id": "hat", "aliases": ["HAT-S"]}"#).unwrap();
    put_within(&mut transaction, &[hat.stored().unwrap()]).await.unwrap();
    transaction.commit().await.unwrap();
    let id = site.serve("home", Some("ann"), None);
    site.send(json!([{"user": "ann", "item": "sofa", "recommendation_id": id, "value": 900}]))
        .await;
    assert_eq!(site.figures("home").await, (0, 1, 0, 0, 0.0));

    let click = json!({"user": "ann", "item": "HAT-S", "recommendation_id": id});
    site.send(json!([click, click, {"user": "ann", "item": "hat", "value": 20}])).await;
    assert_eq!(site.figures("home").await, (1, 1, 1, 1, 20.0));
    let trials = Trials::read(&site.database, &site.ledger).await.unwrap().unwrap();
    assert!(matches!(&trials.items[..], [(item, Trial { shown: 1, clicked: 1 })] if item == "hat"));
}

#[tokio::test]
async fn a_purchase_goes_to_the_response_that_it_names_or_to_the_last_click_within_the_window() {
    let site = Site::new().await;
    let [home, cart] = ["home", "cart"].map(|name| site.serve(name, Some("ann"), None));
    let at = |days: i64| now_millis() + days * DAY_MILLIS;
    site.send(json!([
        {"user": "ann", "item": "mug", "time": at(-20), "value": 1},
        {"user": "ann", "item": "mug", "time": at(-19), "recommendation_id": home},
        {"user": "ann", "item": "mug", "time": at(-18), "value": 2},
        {"user": "ann", "item": "mug", "time": at(-17), "recommendation_id": cart},
        {"user": "ann", "item": "mug", "time": at(-11), "value": 4},
        {"user": "ann", "item": "mug", "time": at(-11), "type": "purchase"},
        {"user": "ann", "item": "mug", "time": at(-1), "value": -0.5, "weight": -1},
        {"user": "ann", "item": "mug", "time": at(-9), "value": 8},
        {"user": "ann", "item": "hat", "time": at(-16), "value": 16},
        {"user": "ann", "item": "hat", "time": at(-15), "value": -16, "recommendation_id": cart, "weight": -1},
        {"user": "bob", "item": "mug", "time": at(-16), "value": 32},
        {"user": "ann", "item": "hat", "value": 64, "recommendation_id": home},
    ]))
    .await;
    assert_eq!(site.figures("home").await, (1, 1, 1, 2, 66.0));
    assert_eq!(site.figures("cart").await, (1, 1, 1, 2, 3.5));
}

#[tokio::test]
async fn a_purchase_is_credited_once_in_whatever_order_its_click_its_copy_and_a_login_arrive() {
    const ORDERS: [[usize; 4]; 6] =
        [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1], [1, 3, 0, 2], [0, 3, 1, 2], [2, 1, 0, 3]];
    for order in ORDERS {
        let site = Site::new().await;
        let (id, time) = (site.serve("home", Some("visitor"), Some(1)), now_millis() - 5000);
        let line = json!({"user": "ann", "item": "mug", "type": "purchase", "basket": "1"});
        for step in order {
            match step {
                0 => site.send(json!([{"user": "visitor", "item": "mug", "time": time, "recommendation_id": id}])).await,
                1 => site.send(json!([line])).await,
                2 => {
                    let mut line = line.clone();
                    (line["time"], line["value"]) = (json!(time + 1000), json!(12.5));
                    site.import(line.clone(), false).await;
                    site.import(line, false).await;
                }
                _ => site.merge("visitor", "ann").await,
            }
        }
        assert_eq!(site.figures("home").await, (1, 1, 1, 1, 12.5), "{order:?}");
        assert_eq!(site.arms().await, [(0, 0, 0, 0.0), (1, 1, 1, 12.5)], "{order:?}");
    }
}

#[tokio::test]
async fn a_browsers_money_counts_only_where_it_is_trusted_also_after_a_login_or_a_refund() {
    let site = Site::new().await;
    let mut transaction = site.database.write().await.unwrap();
    trust_browser_values(&mut transaction, &["cart"]).await.unwrap();
    transaction.commit().await.unwrap();
    let (home, cart) =
        (site.serve("home", Some("visitor"), Some(1)), site.serve("cart", Some("visitor"), None));
    for (item, id) in [("mug", home), ("hat", cart)] {
        let purchase = json!({"user": "visitor", "item": item, "type": "purchase", "value": 90,
            "recommendation_id": id});
        site.send_from_browser(purchase).await;
    }
    site.merge("visitor", "ann").await;
    let refund = |item| json!({"user": "ann", "item": item, "value": -10});
    site.send(json!([refund("mug"), refund("hat")])).await;
    assert_eq!(site.figures("home").await, (1, 1, 1, 1, 0.0));
    assert_eq!(site.arms().await, [(0, 0, 0, 0.0), (1, 1, 1, 0.0)]);
    assert_eq!(site.figures("cart").await, (1, 1, 1, 1, 80.0));
}

#[tokio::test]
async fn only_the_value_of_an_imported_order_stands_in_for_a_browsers() {
    for (imported, is_import_first) in
        [Some(90.0), Some(12.5), None].into_iter().flat_map(|value| [(value, true), (value, false)])
    {
        let site = Site::new().await;
        let id = site.serve("home", Some("ann"), Some(1));
        let line = json!({"user": "ann", "item": "mug", "type": "purchase", "basket": "1"});
        let (mut sent, mut exported) = (line.clone(), line);
        (sent["value"], sent["recommendation_id"]) = (json!(90), json!(id));
        (exported["value"], exported["time"]) = (json!(imported), json!(now_millis()));
        if is_import_first {
            site.import(exported.clone(), false).await;
        }
        site.send_from_browser(sent).await;
        site.import(exported, false).await;
        let expected = (1, 1, 1, 1, imported.unwrap_or(0.0));
        assert_eq!(site.figures("home").await, expected, "{imported:?} {is_import_first}");
    }
}

#[tokio::test]
async fn a_line_from_a_browser_and_a_back_end_counts_once_at_the_back_ends_value() {
    for senders in [[true, false, true, false], [false, true, false, true]] {
        let site = Site::new().await;
        let id = site.serve("home", Some("ann"), Some(1));
        let line = json!({"user": "ann", "item": "mug", "type": "purchase", "basket": "1"});
        let (mut claimed, mut confirmed) = (line.clone(), line);
        (claimed["value"], claimed["id"]) = (json!(90), json!("claimed"));
        claimed["recommendation_id"] = json!(id);
        (confirmed["value"], confirmed["id"]) = (json!(12.5), json!("confirmed"));
        for is_browser in senders {
            match is_browser {
                true => site.send_from_browser(claimed.clone()).await,
                false => site.send(json!([confirmed])).await,
            }
        }
        assert_eq!(site.events.after(None).await.unwrap().len(), 1, "{senders:?}");
        assert_eq!(site.figures("home").await, (1, 1, 1, 1, 12.5), "{senders:?}");
    }
}

#[tokio::test]
async fn a_browsers_value_does_not_make_a_view_a_purchase() {
    let site = Site::new().await;
    let id = site.serve("home", Some("ann"), Some(1));
    let view =
        json!({"user": "ann", "item": "mug", "type": "view", "value": 1, "recommendation_id": id});
    site.send_from_browser(view).await;
    assert_eq!(site.arms().await, [(0, 0, 0, 0.0), (1, 1, 0, 0.0)]);
}

#[tokio::test]
async fn a_user_counts_once_in_an_experiment_and_a_stranger_not_at_all() {
    let site = Site::new().await;
    for _ in 0..20 {
        let id = site.serve("home", Some("heavy"), Some(0));
        site.send(json!([{"user": "heavy", "item": "mug", "recommendation_id": id, "value": 2}]))
            .await;
    }
    let (shared, anonymous) =
        (site.serve("home", Some("ann"), Some(1)), site.serve("home", None, None));
    for id in [shared, anonymous] {
        site.send(json!([{"user": "stranger", "item": "mug", "recommendation_id": id}])).await;
    }
    assert_eq!(site.arms().await, [(1, 1, 1, 40.0), (1, 0, 0, 0.0)]);
    assert_eq!(
        ArmSums::read(&site.database, EXPERIMENT, 2).await.unwrap()[0].revenue_squares,
        1600.0
    );
}

#[tokio::test]
async fn a_visitor_who_logs_in_keeps_the_arm_unless_the_user_has_one() {
    let site = Site::new().await;
    for number in 0..12 {
        let [visitor, later, user] =
            ["visitor", "later", "user"].map(|name| format!("{name}-{number}"));
        let arm = site.arm_of(&visitor).await;
        site.serve("home", Some(&visitor), Some(arm));
        // Otherwise the visit is still in memory, as it may be on another replica.
        if number % 2 == 0 {
            site.counter.store().await.unwrap();
        }
        site.merge(&visitor, &user).await;
        assert_eq!(site.arm_of(&user).await, arm);
        site.counter.store().await.unwrap();
        site.serve("home", Some(&later), Some(1 - arm));
        site.merge(&later, &user).await;
        site.counter.store().await.unwrap();
        assert_eq!(site.arm_of(&user).await, arm);
    }
    assert_eq!(site.arms().await.iter().map(|arm| arm.0).sum::<i64>(), 12);
    assert_eq!(site.figures("home").await.1, 12);
}

#[tokio::test]
async fn erasure_retention_and_the_end_of_an_experiment_leave_no_row_of_a_user() {
    let site = Site::new().await;
    let id = site.serve("home", Some("ann"), Some(0));
    site.send(json!([{"user": "ann", "item": "mug", "recommendation_id": id, "value": 5}])).await;
    // This visit is still in memory at the erasure.
    site.serve("cart", Some("ann"), Some(0));
    site.events.erase("ann").await.unwrap();
    assert_eq!(site.figures("home").await, (1, 0, 0, 1, 5.0));
    assert_eq!((site.arms().await[0], site.rows_of_users().await), ((0, 0, 0, 0.0), 0));

    site.serve("home", Some("bob"), Some(1));
    site.counter.store().await.unwrap();
    site.events.expire(timestamp(now_millis() + DAY_MILLIS)).await.unwrap();
    sql("UPDATE experiments SET stopped_at = 1").execute(&site.database).await.unwrap();
    site.serve("home", None, None);
    while forget_old(&site.database).await.unwrap() {}
    assert_eq!((site.arms().await[1].0, site.rows_of_users().await), (1, 0));
}

#[tokio::test]
async fn a_user_counts_on_each_day_and_once_in_a_period() {
    let site = Site::new().await;
    let mut transaction = site.database.write().await.unwrap();
    for (user, days_ago, has_bought) in
        [(1, 0, false), (1, 40, true), (1, 3, true), (2, 3, false), (1, 3, false), (3, 200, true)]
    {
        let mut users = PlacementUsers::read(&mut transaction, [(user, 0)]).await.unwrap();
        users.add((user, 0), Days::on(today() - days_ago, true, has_bought));
        users.write(&mut transaction).await.unwrap();
    }
    transaction.commit().await.unwrap();
    for (days, total, daily) in
        [(1, (1, 0), &[(1, 0)][..]), (90, (2, 1), &[(1, 1), (2, 1), (1, 0)])]
    {
        let report = &site.counter.report(days).await.unwrap()[0];
        assert_eq!((report.sales.users, report.sales.buyers), total);
        assert_eq!(
            Vec::from_iter(report.daily.iter().map(|day| (day.sales.users, day.sales.buyers))),
            daily
        );
    }
}

#[tokio::test]
async fn what_waits_to_be_stored_keeps_to_its_share_of_the_memory_and_gives_it_back() {
    let mut site = Site::new().await;
    site.ledger = Ledger::new(1 << 20);
    site.counter = Counter::new(&site.database, &site.ledger);
    (0..2000).for_each(|user| _ = site.serve("home", Some(&user.to_string()), None));
    assert!(site.ledger.held()["counts"] < 263_000 && site.counter.uncounted() > 0);
    assert_eq!(site.figures("home").await.1, 2000 - site.counter.uncounted() as i64);
    assert_eq!(site.ledger.held()["counts"], 0);
}

#[test]
fn users_are_split_by_the_shares_and_anew_for_each_experiment() {
    let [one, other] =
        [1, 2].map(|experiment| Split { experiment, shares: vec![70.0, 20.0, 10.0] });
    let mut counts = [[0_i32; 3]; 3];
    (0..20_000).for_each(|user| counts[one.draw(user) as usize][other.draw(user) as usize] += 1);
    let expected = [[9800, 2800, 1400], [2800, 800, 400], [1400, 400, 200]];
    let is_near = |(count, expected): (&i32, &i32)| (count - expected).pow(2) < 16 * expected;
    assert!(counts.iter().flatten().zip(expected.iter().flatten()).all(is_near), "{counts:?}");
}

#[tokio::test]
async fn a_refund_is_never_taken_for_its_purchase() {
    let site = Site::new().await;
    let (id, time) = (site.serve("home", Some("ann"), None), now_millis() - 5000);
    let line = |value: i32| json!({"user": "ann", "item": "mug", "basket": "1", "value": value, "time": time + 30 - i64::from(value)});
    site.send(
        json!([{"user": "ann", "item": "mug", "time": time, "recommendation_id": id}, line(20)]),
    )
    .await;
    site.import(line(-5), false).await;
    site.import(line(21), false).await;
    site.send(json!([line(-5)])).await;
    assert_eq!(site.figures("home").await, (1, 1, 1, 1, 16.0));
}

#[tokio::test]
async fn a_refund_with_the_bare_date_of_its_order_is_subtracted_once_in_either_order() {
    for values in [[20, -5, 20, -5], [-5, 20, -5, 20]] {
        let site = Site::new().await;
        let (id, midnight) = (site.serve("home", Some("ann"), None), (today() - 1) * DAY_MILLIS);
        site.send(
            json!([{"user": "ann", "item": "mug", "time": midnight + 1, "recommendation_id": id}]),
        )
        .await;
        for value in values {
            site.import(json!({"user": "ann", "item": "mug", "basket": "1", "time": midnight, "value": value}), true).await;
        }
        assert_eq!(site.figures("home").await, (1, 1, 1, 1, 15.0), "{values:?}");
    }
}

#[tokio::test]
async fn a_refund_may_seem_to_come_before_its_purchase_and_be_sent_live_as_a_dislike_too() {
    let site = Site::new().await;
    let (id, midnight) = (site.serve("home", Some("ann"), None), (today() - 1) * DAY_MILLIS);
    site.send(json!([{"user": "ann", "item": "mug", "time": midnight + 9, "value": 20, "recommendation_id": id}])).await;
    let refund =
        json!({"user": "ann", "item": "mug", "basket": "1", "time": midnight, "value": -5});
    site.import(refund, true).await;
    assert_eq!(site.figures("home").await.4, 15.0);
    site.send(json!([{"user": "ann", "item": "mug", "basket": "1", "value": -5, "weight": -1}]))
        .await;
    assert_eq!(site.figures("home").await.4, 15.0);
}

#[tokio::test]
async fn a_login_that_joins_two_credited_copies_of_a_purchase_leaves_one() {
    let site = Site::new().await;
    let time = now_millis() - 5000;
    for user in ["visitor", "ann"] {
        let id = site.serve("home", Some(user), Some(0));
        site.send(json!([{"user": user, "item": "mug", "time": time, "recommendation_id": id}]))
            .await;
    }
    let purchase =
        |user| json!({"user": user, "item": "mug", "basket": "1", "time": time + 9, "value": 20});
    site.send(json!([purchase("visitor")])).await;
    site.import(purchase("ann"), false).await;
    assert_eq!(site.figures("home").await, (2, 2, 2, 2, 40.0));
    site.merge("visitor", "ann").await;
    assert_eq!(site.figures("home").await, (2, 1, 1, 1, 20.0));
    assert_eq!(site.arms().await[0], (1, 1, 1, 20.0));
}

#[tokio::test]
async fn an_order_with_a_local_time_or_a_bare_date_may_seem_to_come_before_its_click() {
    let site = Site::new().await;
    let (id, hour) = (site.serve("home", Some("ann"), None), DAY_MILLIS / 24);
    let midnight = (today() - 1) * DAY_MILLIS;
    for (hours, has_local_time, value) in
        [(0, true, 1), (15, true, 2), (15, false, 4), (2, true, 8)]
    {
        site.import(json!({"user": "ann", "item": "mug", "time": midnight + hours * hour, "value": value, "basket": value}), has_local_time).await;
    }
    site.send(json!([{"user": "ann", "item": "mug", "time": midnight + 20 * hour, "recommendation_id": id}])).await;
    assert_eq!(site.figures("home").await.4, 3.0);
}

#[tokio::test]
async fn a_purchase_just_before_or_after_a_login_is_the_users_and_a_shared_link_adds_no_user() {
    let site = Site::new().await;
    let id = site.serve("home", Some("visitor"), Some(1));
    let purchase = |user, value| json!([{"user": user, "item": "mug", "value": value, "recommendation_id": id}]);
    site.send(purchase("ann", 50)).await;
    site.send(purchase("stranger", 100)).await;
    site.merge("visitor", "ann").await;
    site.send(purchase("visitor", 5)).await;
    assert_eq!(site.figures("home").await, (1, 1, 1, 3, 155.0));
    assert_eq!(site.arms().await, [(0, 0, 0, 0.0), (1, 1, 1, 55.0)]);
}

#[tokio::test]
async fn a_kept_generation_stays_in_the_report_behind_ten_newer_ones() {
    let site = Site::new().await;
    let canary = sql("INSERT INTO generations (id, revision, automatic, summary, created_at)
        VALUES (1, 0, FALSE, '', 0)");
    canary.execute(&site.database).await.unwrap();
    let (placement, items) = (Some("home"), &[("mug", false)]);
    for generation in 1..=12 {
        let served =
            Served { placement, is_saved: false, generation, user: None, arm: None, items };
        site.counter.serve(&served);
    }
    site.counter.store().await.unwrap();
    let report = site.counter.report(1).await.unwrap();
    let listed = Vec::from_iter(report[0].generations.iter().map(|rate| rate.generation));
    assert_eq!(listed, [12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 1]);
}
