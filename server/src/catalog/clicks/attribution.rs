//! Credits clicks and purchases to the responses that led to them.
//!
//! A purchase and its click may arrive in either order, or under two ids that are merged later. So
//! each of those is a reason to review the user's purchases, and a stored event says how much of
//! it is credited already.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::experiment_users::{ExperimentUsers, Outcome};
use super::placement_users::{Days, PlacementUsers};
use super::recommendation_id::ResponseId;
use super::sums::{self, CountKey, DAY_MILLIS, Sums, first_day_on_record, today};
use super::trials::{self, Trial};
use crate::catalog::events::write::ROWS_PER_STATEMENT;
use crate::catalog::items::resolve_aliases;
use crate::catalog::user_hash::{UserHash, UserKey};
use crate::catalog::{Event, EventRow, EventWeights};
use crate::store::{Database, Param, Transaction, sql};

/// An event that names a response counts if it arrives within so many days.
pub(super) const DAYS_TO_CLICK: i64 = 30;
/// A purchase is credited to a click on its item that came at most so many days before it.
pub const ATTRIBUTION_DAYS: i64 = 7;
const WINDOW: i64 = ATTRIBUTION_DAYS * DAY_MILLIS;
/// Of one user's purchases, and of the latest clicks before them.
const READ_AT_ONCE: usize = 500;
const LINE: &str =
    "SELECT moment, arrival, item, kind, weight, value, recommendation_id, credited FROM events";
/// It may be a purchase or a refund, and is not credited in full.
const IS_OPEN: &str = "(value IS NOT NULL OR LOWER(kind) = 'purchase')
    AND (credited IS NULL OR credited <> COALESCE(value, 0))";

/// What there is to credit for the events of one transaction.
pub struct Attribution<'a> {
    installation: &'a str,
    weights: &'a EventWeights,
    clicks: Vec<&'a Event>,
    /// For each user, the first and the last moment of the purchases to review.
    reviews: BTreeMap<&'a str, (i64, i64)>,
}

/// A stored purchase or click.
#[derive(sqlx::FromRow)]
struct Line {
    moment: i64,
    arrival: i64,
    item: String,
    kind: Option<String>,
    weight: Option<f64>,
    value: Option<f64>,
    recommendation_id: Option<String>,
    credited: Option<f64>,
}

/// What is to be added to the tables.
#[derive(Default)]
struct Credits {
    sums: BTreeMap<CountKey, Sums>,
    buyers: Vec<(UserKey, CountKey)>,
    /// Each with the experiment, the arm, and whether the response was for this very user.
    outcomes: Vec<((u32, UserKey), u8, bool, Outcome)>,
    trials: BTreeMap<String, Trial>,
}

impl<'a> Attribution<'a> {
    pub fn new(database: &'a Database, weights: &'a EventWeights) -> Self {
        let (clicks, reviews) = Default::default();
        Self { installation: database.installation(), weights, clicks, reviews }
    }

    pub fn of_new(&mut self, rows: &[&'a EventRow]) {
        self.clicks.extend(
            rows.iter().map(|row| &row.event).filter(|event| event.recommendation_id.is_some()),
        );
        self.of_moved(rows);
    }

    /// For events that a merge has given to another user.
    pub fn of_moved(&mut self, rows: &[&'a EventRow]) {
        for EventRow { event, place, .. } in rows.iter().copied() {
            if event.recommendation_id.is_some() {
                self.review(&event.user, place.moment, place.moment.saturating_add(WINDOW));
            } else if event.value.is_some() || is_purchase_type(&event.kind) {
                self.review(&event.user, place.moment, place.moment);
            }
        }
    }

    /// For live events that were found to be imported already, with some other time.
    pub fn of_matched(&mut self, rows: &'a [EventRow]) {
        for EventRow { event, .. } in rows {
            self.clicks.extend(event.recommendation_id.is_some().then_some(event));
            self.review(&event.user, i64::MIN, i64::MAX);
        }
    }

    pub fn review(&mut self, user: &'a str, first: i64, last: i64) {
        let span = self.reviews.entry(user).or_insert((first, last));
        *span = (span.0.min(first), span.1.max(last));
    }

    /// The events must be stored by now.
    pub async fn credit(self, transaction: &mut Transaction) -> Result<()> {
        let mut credits = Credits::default();
        self.credit_clicks(transaction, &mut credits).await?;
        for reviews in Vec::from_iter(&self.reviews).chunks(ROWS_PER_STATEMENT) {
            let spans = (0u32..).zip(reviews).map(|(at, &(&user, &(first, last)))| {
                [Param::from(user), first.into(), last.into(), at.into()]
            });
            let open = (sql("SELECT column4 FROM (VALUES").rows(spans))
                .push(
                    ") AS wanted WHERE EXISTS (SELECT 1 FROM events WHERE user_id = column1
                        AND recommendation_id IS NOT NULL AND moment <= column3)
                    AND EXISTS (SELECT 1 FROM events WHERE user_id = column1
                        AND moment BETWEEN column2 AND column3 AND ",
                )
                .push(IS_OPEN)
                .push(")")
                .kept_if([1, ROWS_PER_STATEMENT].contains(&reviews.len()));
            for at in open.values::<i64>(&mut *transaction).await? {
                let (user, &span) = reviews[at as usize];
                self.credit_purchases(transaction, user, span, &mut credits).await?;
            }
        }
        credits.write(transaction).await
    }

    /// A response counts as clicked once, however many events name it. So does an explored item.
    async fn credit_clicks(
        &self,
        transaction: &mut Transaction,
        credits: &mut Credits,
    ) -> Result<()> {
        let liked = self.clicks.iter().filter(|event| self.weights.of(event) > 0.0);
        let mut clicks = Vec::from_iter(liked.filter_map(|&event| {
            Some((event, self.response(&event.recommendation_id, today() - DAYS_TO_CLICK)?))
        }));
        let unmatched = clicks.iter().filter(|(event, id)| !id.showed(&event.item));
        let unmatched =
            Vec::from_iter(BTreeSet::from_iter(unmatched.map(|(event, _)| &*event.item)));
        let ids = resolve_aliases(transaction, &unmatched).await?;
        clicks.retain(|(event, id)| id.showed(id_of(&ids, &event.item)));

        let mut marks = BTreeMap::<String, (CountKey, Option<&str>)>::new();
        for (event, id) in &clicks {
            let head = ResponseId::head(event.recommendation_id.as_deref().unwrap_or_default());
            let item = id_of(&ids, &event.item);
            marks.insert(head.to_owned(), (id.key, None));
            if id.explored(item) {
                marks.insert(
                    format!("{head}{:016x}", xxh3_64(item.as_bytes())),
                    (id.key, Some(item)),
                );
            }
            credits.add_outcome(&event.user, id, Outcome { clicked: true, ..Outcome::SERVED });
        }
        for some in Vec::from_iter(marks.keys()).chunks(ROWS_PER_STATEMENT) {
            let new = sql("INSERT INTO clicks (recommendation_id) VALUES")
                .rows(some.iter().map(|&mark| [mark.into()]))
                .push(" ON CONFLICT DO NOTHING RETURNING recommendation_id")
                .kept_if(some.len() == 1);
            for mark in new.values::<String>(&mut *transaction).await? {
                match marks[&mark] {
                    (_, Some(item)) => {
                        credits.trials.entry(item.to_owned()).or_default().clicked += 1
                    }
                    (key, None) => credits.sums.entry(key).or_default().clicked += 1,
                }
            }
        }
        Ok(())
    }

    async fn credit_purchases(
        &self,
        transaction: &mut Transaction,
        user: &str,
        (first, last): (i64, i64),
        credits: &mut Credits,
    ) -> Result<()> {
        let mut after = (first, i64::MIN);
        loop {
            let open = sql(format!(
                "{LINE} WHERE user_id = $1 AND (moment, arrival) > ($2, $3)
                AND moment <= $4 AND {IS_OPEN} ORDER BY moment, arrival LIMIT {READ_AT_ONCE}"
            ));
            let open: Vec<Line> = open
                .bind(user)
                .bind(after.0)
                .bind(after.1)
                .bind(last)
                .all(&mut *transaction)
                .await?;
            let (Some(earliest), Some(latest)) = (open.first(), open.last()) else { return Ok(()) };
            let clicks = sql(format!(
                "{LINE} WHERE user_id = $1 AND recommendation_id IS NOT NULL
                AND moment BETWEEN $2 AND $3 AND time IS NOT NULL AND COALESCE(weight, 1) > 0
                ORDER BY moment DESC, arrival DESC LIMIT {READ_AT_ONCE}"
            ));
            let clicks =
                clicks.bind(user).bind(earliest.moment.saturating_sub(WINDOW)).bind(latest.moment);
            let clicks: Vec<Line> = clicks.all(&mut *transaction).await?;
            let names = BTreeSet::from_iter(open.iter().chain(&clicks).map(|line| &*line.item));
            let ids = resolve_aliases(transaction, &Vec::from_iter(names)).await?;

            for line in open.iter().filter(|line| {
                self.is_purchase(line) || line.is_refund() || line.credited.is_some()
            }) {
                let Some(id) = self.cause(line, &clicks, &ids) else { continue };
                let value = line.value.unwrap_or(0.0);
                let bought = line.credited.is_none() && self.is_purchase(line);
                let revenue = value - line.credited.unwrap_or(0.0);
                let sums = credits.sums.entry(id.key).or_default();
                (sums.purchases, sums.revenue) =
                    (sums.purchases + i64::from(bought), sums.revenue + revenue);
                credits
                    .buyers
                    .extend((bought && id.has_user()).then(|| (UserHash::of(user).key(), id.key)));
                credits.add_outcome(user, &id, Outcome { bought, revenue, ..Outcome::SERVED });
                let update = sql(
                    "UPDATE events SET credited = $4 WHERE user_id = $1 AND moment = $2 AND arrival = $3",
                );
                update
                    .bind(user)
                    .bind(line.moment)
                    .bind(line.arrival)
                    .bind(value)
                    .execute(&mut *transaction)
                    .await?;
            }
            if open.len() < READ_AT_ONCE {
                return Ok(());
            }
            after = (latest.moment, latest.arrival);
        }
    }

    /// The response that the purchase names, or else that of the last click on its item.
    fn cause(
        &self,
        purchase: &Line,
        clicks: &[Line],
        ids: &HashMap<String, String>,
    ) -> Option<ResponseId> {
        let item = id_of(ids, &purchase.item);
        let in_window = purchase.moment.saturating_sub(WINDOW)..=purchase.moment;
        let clicks = clicks.iter().filter(|click| {
            click.arrival != purchase.arrival
                && in_window.contains(&click.moment)
                && id_of(ids, &click.item) == item
                && self.weight(click) > 0.0
        });
        // An export may be imported long after its purchases were made.
        let mut clicked = clicks
            .filter_map(|click| self.response(&click.recommendation_id, first_day_on_record()));
        let named = self.response(&purchase.recommendation_id, today() - DAYS_TO_CLICK);
        named.filter(|id| id.showed(item)).or_else(|| clicked.find(|id| id.showed(item)))
    }

    /// One of ours that was served on `first_day` or later.
    fn response(&self, id: &Option<String>, first_day: i64) -> Option<ResponseId> {
        // Another machine's clock may be a little ahead.
        let days = first_day..=today() + 1;
        ResponseId::read(id.as_ref()?, self.installation).filter(|id| days.contains(&id.key.day))
    }

    fn is_purchase(&self, line: &Line) -> bool {
        let value = line.value.unwrap_or(0.0);
        self.weight(line) >= 0.0 && (value > 0.0 || value == 0.0 && is_purchase_type(&line.kind))
    }

    fn weight(&self, line: &Line) -> f32 {
        self.weights.of_parts(line.kind.as_deref(), line.weight)
    }
}

impl Line {
    fn is_refund(&self) -> bool {
        self.value.is_some_and(|value| value < 0.0)
    }
}

impl Credits {
    fn add_outcome(&mut self, user: &str, id: &ResponseId, outcome: Outcome) {
        if let Some(arm) = id.arm {
            let user = UserHash::of(user).key();
            self.outcomes.push(((arm.experiment, user), arm.arm, id.is_for(user), outcome));
        }
    }

    async fn write(self, transaction: &mut Transaction) -> Result<()> {
        sums::add(transaction, self.sums).await?;
        trials::add(transaction, &self.trials).await?;

        let keys = Vec::from_iter(self.buyers.iter().map(|(user, key)| (*user, key.code)));
        let mut users = PlacementUsers::read(transaction, keys).await?;
        self.buyers
            .iter()
            .for_each(|(user, key)| users.add((*user, key.code), Days::on(key.day, true)));
        users.write(transaction).await?;

        let keys = Vec::from_iter(self.outcomes.iter().map(|outcome| outcome.0));
        let mut users = ExperimentUsers::read(transaction, keys).await?;
        for (key, arm, is_own, outcome) in self.outcomes {
            // The response's own user may still wait to be stored. Anyone else must be in the
            // experiment already, as a merged visitor is and the reader of a shared link is not.
            if is_own || users.has(key) {
                users.add(key, arm, outcome);
            }
        }
        users.write(transaction).await
    }
}

fn is_purchase_type(kind: &Option<String>) -> bool {
    kind.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case("purchase"))
}

fn id_of<'a>(ids: &'a HashMap<String, String>, name: &'a str) -> &'a str {
    ids.get(name).map_or(name, String::as_str)
}
