//! Credits a user's stored purchases and refunds to the responses that led to them.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::browser_values;
use super::credits::Credits;
use super::recommendation_id::ResponseId;
use super::sums::{DAY_MILLIS, DAYS_ON_RECORD};
use crate::catalog::EventWeights;
use crate::catalog::events::refunds::is_refund_value;
use crate::catalog::events::write::ROWS_PER_STATEMENT;
use crate::catalog::items::resolve_aliases;
use crate::store::{Param, Transaction, sql};

/// A purchase is credited to a click on its item that came at most so many days before it.
pub const ATTRIBUTION_DAYS: i64 = 7;
const WINDOW: i64 = ATTRIBUTION_DAYS * DAY_MILLIS;
/// A time with no offset may be so far behind UTC.
const MOST_BEHIND: i64 = DAY_MILLIS / 2;
/// A bare date stands for a whole day on top of that.
pub const MOST_EARLY: i64 = MOST_BEHIND + DAY_MILLIS;
/// Of the purchases, and of the latest clicks or credited purchases before them.
const READ_AT_ONCE: usize = 500;
const LINE: &str = "SELECT moment, arrival, item, kind, weight, value, recommendation_id, credited,
    credited_to, has_local_time, is_from_browser FROM events";
/// It may be a purchase or a refund, and is not credited in full. A browser's value is judged once.
const IS_OPEN: &str = "(value IS NOT NULL OR LOWER(kind) = 'purchase')
    AND (credited IS NULL OR credited <> COALESCE(value, 0) AND NOT is_from_browser)";

#[derive(Clone, Copy)]
pub struct Purchases<'a> {
    pub installation: &'a str,
    pub weights: &'a EventWeights,
}

/// A stored purchase, refund or click.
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
    credited_to: Option<String>,
    has_local_time: bool,
    is_from_browser: bool,
}

impl Purchases<'_> {
    /// Each user comes with the moment of the first purchase to look at.
    pub async fn credit(
        self,
        transaction: &mut Transaction,
        users: &[(&str, i64)],
        credits: &mut Credits,
    ) -> Result<()> {
        for users in users.chunks(ROWS_PER_STATEMENT) {
            let rows = (0u32..).zip(users).map(|(at, &(user, first))| {
                let oldest_click =
                    first.saturating_sub(WINDOW + i64::from(DAYS_ON_RECORD) * DAY_MILLIS);
                [Param::from(user), first.into(), oldest_click.into(), at.into()]
            });
            let open = (sql("SELECT column4 FROM (VALUES").rows(rows))
                .push(") AS wanted WHERE EXISTS (SELECT 1 FROM events WHERE user_id = column1 AND moment >= column2 AND ")
                .push(IS_OPEN)
                .push(") AND EXISTS (SELECT 1 FROM events")
                .push(transaction.index_hint(" INDEXED BY events_with_response"))
                .push(" WHERE user_id = column1 AND moment >= column3 AND recommendation_id IS NOT NULL)")
                .kept_if([1, ROWS_PER_STATEMENT].contains(&users.len()));
            for at in open.values::<i64>(&mut *transaction).await? {
                let (user, first) = users[at as usize];
                let mut after = Some((first, i64::MIN));
                while let Some(place) = after {
                    after = self.credit_page(transaction, user, place, credits).await?;
                }
            }
        }
        Ok(())
    }

    /// Any response that is still on record, since an export may be imported long after its
    /// purchases were made.
    pub fn on_record(self, id: &str) -> Option<ResponseId> {
        ResponseId::read_recent(id, self.installation, DAYS_ON_RECORD - 1)
    }

    /// Returns the place of the last line, if there may be more.
    async fn credit_page(
        self,
        transaction: &mut Transaction,
        user: &str,
        (moment, arrival): (i64, i64),
        credits: &mut Credits,
    ) -> Result<Option<(i64, i64)>> {
        let open = sql(format!(
            "{LINE} WHERE user_id = $1 AND (moment, arrival) > ($2, $3)
            AND {IS_OPEN} ORDER BY moment, arrival LIMIT {READ_AT_ONCE}"
        ));
        let mut open: Vec<Line> =
            open.bind(user).bind(moment).bind(arrival).all(&mut *transaction).await?;
        let (Some(first), Some(last)) = (open.first(), open.last()) else { return Ok(None) };
        let clicks = self.clicks(transaction, user, first.moment, last.moment).await?;
        let mut credited = Vec::<Line>::new();
        if open.iter().any(Line::is_refund) {
            let latest = sql(format!(
                "{LINE} WHERE user_id = $1 AND moment BETWEEN $2 AND $3 AND credited >= 0
                ORDER BY moment DESC LIMIT {READ_AT_ONCE}"
            ));
            let since = first.moment.saturating_sub(i64::from(DAYS_ON_RECORD) * DAY_MILLIS);
            let until = last.moment.saturating_add(MOST_EARLY);
            credited = latest.bind(user).bind(since).bind(until).all(&mut *transaction).await?;
        }
        let next = (open.len() == READ_AT_ONCE).then_some((last.moment, last.arrival));
        let names = BTreeSet::from_iter(
            open.iter().chain(&clicks).chain(&credited).map(|line| &*line.item),
        );
        let ids = resolve_aliases(transaction, &Vec::from_iter(names)).await?;

        // A refund may seem to come before its purchase.
        open.sort_by_key(Line::is_refund);
        for mut line in open {
            let (item, value) = (id_of(&ids, &line.item), line.value.unwrap_or(0.0));
            let is_alike = |other: &&Line| id_of(&ids, &other.item) == item;
            let response = if line.credited.is_some() {
                line.credited_to.as_ref()
            } else if line.is_refund() {
                let latest = line.moment.saturating_add(line.doubt());
                let earlier =
                    credited.iter().filter(is_alike).filter(|other| other.moment <= latest);
                earlier
                    .max_by_key(|other| other.moment)
                    .filter(|other| !other.has_ignored_value())
                    .and_then(|other| other.credited_to.as_ref())
            } else if self.weight(&line) >= 0.0 && (value > 0.0 || is_purchase_type(&line.kind)) {
                self.cause(&line, item, clicks.iter().filter(is_alike))
            } else {
                None
            };
            let Some(response) = response.cloned() else { continue };
            let Some(id) = self.on_record(&response) else {
                continue;
            };
            let is_counted = !line.is_from_browser
                || browser_values::are_trusted_by(transaction, id.key.code).await?;
            if !is_counted && !is_purchase_type(&line.kind) {
                // Only its value would make it a purchase.
                continue;
            }
            let value = if is_counted { value } else { 0.0 };
            let is_new = line.credited.is_none() && !line.is_refund();
            credits.add_purchase(user, &id, is_new, value - line.credited.unwrap_or(0.0));
            let update = sql("UPDATE events SET credited = $4, credited_to = $5
                WHERE user_id = $1 AND moment = $2 AND arrival = $3");
            let update = update.bind(user).bind(line.moment).bind(line.arrival).bind(value);
            update.bind(&response).execute(&mut *transaction).await?;
            (line.credited, line.credited_to) = (Some(value), Some(response));
            credited.extend(is_new.then_some(line));
        }
        Ok(next)
    }

    /// Those that purchases between two moments may be credited to, the latest first.
    async fn clicks(
        self,
        transaction: &mut Transaction,
        user: &str,
        first: i64,
        last: i64,
    ) -> Result<Vec<Line>> {
        let no_likes =
            self.weights.types().filter(|kind| self.weights.of_parts(Some(kind), None) <= 0.0);
        let clicks = (sql(LINE).push(transaction.index_hint(" INDEXED BY events_with_response")))
            .push(" WHERE user_id = ? AND moment BETWEEN ? AND ? AND recommendation_id IS NOT NULL")
            .bind(user)
            .bind(first.saturating_sub(WINDOW))
            .bind(last.saturating_add(MOST_EARLY))
            .push(" AND time IS NOT NULL AND COALESCE(weight, 1) > 0 AND (kind IS NULL OR kind NOT IN")
            // No type is empty, and a list must not be.
            .list(Vec::from_iter(no_likes.chain([""])))
            .push(") ORDER BY moment DESC LIMIT ?")
            .bind(READ_AT_ONCE as i64);
        let mut clicks: Vec<Line> = clicks.kept_if(true).all(transaction).await?;
        clicks.sort_by_key(|click| std::cmp::Reverse((click.moment, click.arrival)));
        Ok(clicks)
    }

    /// The response that the purchase names, or else that of the last click on its item.
    fn cause<'a>(
        self,
        purchase: &'a Line,
        item: &str,
        clicks: impl DoubleEndedIterator<Item = &'a Line> + Clone,
    ) -> Option<&'a String> {
        let response = |line: &'a Line| {
            let showed = |text: &&String| self.on_record(text).is_some_and(|id| id.showed(item));
            line.recommendation_id.as_ref().filter(showed)
        };
        let between = |first: i64, last: i64| {
            let span = purchase.moment.saturating_add(first)..=purchase.moment.saturating_add(last);
            clicks.clone().filter(move |click| {
                click.arrival != purchase.arrival && span.contains(&click.moment)
            })
        };
        let mut clicked = between(-WINDOW, 0).chain(between(1, purchase.doubt()).rev());
        response(purchase).or_else(|| clicked.find_map(response))
    }

    fn weight(self, line: &Line) -> f32 {
        self.weights.of_parts(line.kind.as_deref(), line.weight)
    }
}

impl Line {
    /// How much later than its moment it may have happened.
    fn doubt(&self) -> i64 {
        match self.has_local_time {
            true if self.moment % DAY_MILLIS == 0 => MOST_EARLY,
            true => MOST_BEHIND,
            false => 0,
        }
    }

    /// Its refund would then take away what was never added.
    fn has_ignored_value(&self) -> bool {
        self.is_from_browser && self.credited == Some(0.0)
    }

    fn is_refund(&self) -> bool {
        is_refund_value(self.value)
    }
}

pub fn is_purchase_type(kind: &Option<String>) -> bool {
    kind.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case("purchase"))
}

/// `ids` has those of the names that are aliases.
pub fn id_of<'a>(ids: &'a HashMap<String, String>, name: &'a str) -> &'a str {
    ids.get(name).map_or(name, String::as_str)
}
