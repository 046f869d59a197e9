//! Matches the copies of a line: in a shop's export, from its back end, and from a browser.
//!
//! They seldom agree on the time. So they match by user, basket, type and item, one to one. An
//! event with no basket never matches, since nothing tells it from a repeat.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;

use super::EventRow;
use super::refunds::is_refund_value;
use super::write::ROWS_PER_STATEMENT;
use crate::catalog::items::resolve_aliases;
use crate::store::{Param, Transaction, sql};

/// The stored events that are held at once. A larger basket is matched in part.
const MOST_LINES: usize = 2000;

/// A stored event of a basket.
#[derive(sqlx::FromRow)]
struct StoredLine {
    /// Which of the baskets in the query.
    basket: i64,
    moment: i64,
    arrival: i64,
    item: String,
    kind: Option<String>,
    weight: Option<f64>,
    value: Option<f64>,
    id: Option<String>,
    digest: i64,
    occurrence: i64,
    is_live: Option<bool>,
    is_from_browser: bool,
}

/// What is not matched yet of one user's basket.
struct Basket {
    /// Indexes into the new rows.
    new: Vec<usize>,
    stored: Vec<StoredLine>,
}

/// Removes and returns the imported rows that were sent live before. The stored event takes a row's
/// identity, so that the next import knows it even if the alias that they matched by is gone.
pub async fn take_sent_live(
    transaction: &mut Transaction,
    rows: &mut Vec<EventRow>,
) -> Result<Vec<EventRow>> {
    let narrow = |basket: &mut Basket| {
        basket.leave_out_identical(rows);
        basket.stored.retain(|line| line.is_live != Some(false));
    };
    let matches = find_matches(transaction, rows, |_| true, narrow).await?;
    for (&at, &place) in matches.iter().filter(|(at, _)| rows[**at].is_live == Some(false)) {
        mark_imported(transaction, &rows[at], place).await?;
    }
    let mut at = 0..;
    Ok(rows.extract_if(.., |_| at.next().is_some_and(|at| matches.contains_key(&at))).collect())
}

/// Removes and returns the live rows that are stored already from another source.
pub async fn take_known(
    transaction: &mut Transaction,
    rows: &mut Vec<EventRow>,
) -> Result<Vec<EventRow>> {
    let mut taken = Vec::new();
    for is_from_browser in [false, true] {
        let may_match =
            |row: &EventRow| row.is_live == Some(true) && row.is_from_browser == is_from_browser;
        let is_of_other_source = |line: &StoredLine| {
            line.is_live == Some(false) || line.is_from_browser != is_from_browser
        };
        let narrow = |basket: &mut Basket| basket.stored.retain(is_of_other_source);
        let matches = find_matches(transaction, rows, may_match, narrow).await?;
        for (at, mut row) in std::mem::take(rows).into_iter().enumerate() {
            match matches.get(&at) {
                Some(&place) if absorb(transaction, &mut row, place).await? => taken.push(row),
                _ => rows.push(row),
            }
        }
    }
    Ok(taken)
}

/// A rating also gives the stored event its weight.
async fn mark_imported(
    transaction: &mut Transaction,
    row: &EventRow,
    (moment, arrival): (i64, i64),
) -> Result<()> {
    let update =
        sql("UPDATE events SET digest = $4, occurrence = $5, weight = COALESCE($6, weight)
        WHERE user_id = $1 AND moment = $2 AND arrival = $3 AND NOT EXISTS
            (SELECT 1 FROM events WHERE user_id = $1 AND digest = $4 AND occurrence = $5)");
    let update = update.bind(&row.event.user).bind(moment).bind(arrival).bind(row.digest);
    let update = update.bind(row.occurrence).bind(row.event.weight.filter(|_| row.is_rating()));
    update.execute(transaction).await.map(drop)
}

/// The stored event takes the row's credit, unless it has one. From a back end it also takes the id,
/// so that a retry is known, and counts as live, so that it matches only once. A browser's value
/// gives way to the shop's, and stays only as far as it has been credited.
///
/// False if `row` is a retry: its id is stored already.
async fn absorb(
    transaction: &mut Transaction,
    row: &mut EventRow,
    (moment, arrival): (i64, i64),
) -> Result<bool> {
    let value = match row.is_from_browser {
        true => row.credited.filter(|&credited| credited != 0.0),
        false => row.event.value,
    };
    let has_credit = sql("SELECT credited IS NOT NULL FROM events
        WHERE user_id = $1 AND moment = $2 AND arrival = $3");
    let has_credit = has_credit.bind(&row.event.user).bind(moment).bind(arrival);
    let are_both_credited = row.credited.is_some() && has_credit.value(&mut *transaction).await?;
    let update = sql("UPDATE events
        SET is_live = is_live OR NOT $9, id = CASE WHEN $9 THEN id ELSE COALESCE($4, id) END,
            recommendation_id = COALESCE($5, recommendation_id), is_from_browser = FALSE,
            value = CASE WHEN is_from_browser THEN COALESCE($6, NULLIF(credited, 0))
                ELSE COALESCE(value, $6) END,
            credited = COALESCE(credited, $7), credited_to = COALESCE(credited_to, $8)
        WHERE user_id = $1 AND moment = $2 AND arrival = $3
            AND NOT EXISTS (SELECT 1 FROM events WHERE id = $4)");
    let update = update.bind(&row.event.user).bind(moment).bind(arrival);
    let update = update.bind(row.event.id.as_ref()).bind(row.event.recommendation_id.as_ref());
    let update = update.bind(value).bind(row.credited).bind(row.credited_to.as_ref());
    let is_marked = update.bind(row.is_from_browser).execute(transaction).await? > 0;
    if is_marked && !are_both_credited {
        (row.credited, row.credited_to) = (None, None);
    }
    Ok(is_marked)
}

/// For each row that matches, the moment and the arrival of its stored event.
async fn find_matches(
    transaction: &mut Transaction,
    rows: &[EventRow],
    may_match: impl Fn(&EventRow) -> bool,
    narrow: impl Fn(&mut Basket),
) -> Result<HashMap<usize, (i64, i64)>> {
    let mut by_basket = BTreeMap::<(&str, &str), Vec<usize>>::new();
    for (at, row) in rows.iter().enumerate().filter(|(_, row)| may_match(row)) {
        if let Some(basket) = &row.event.basket {
            by_basket.entry((&row.event.user, basket)).or_default().push(at);
        }
    }
    let (keys, mut matches) = (Vec::from_iter(by_basket.keys().copied()), HashMap::new());
    let mut rest = &keys[..];
    while !rest.is_empty() {
        let mut baskets = Vec::new();
        for stored in read_next(transaction, rest).await? {
            let mut basket = Basket { new: by_basket.remove(&rest[0]).unwrap_or_default(), stored };
            narrow(&mut basket);
            // Equal names go first, so that two variants of one item each find their own.
            basket.take_matches(rows, &HashMap::new(), &mut matches);
            baskets.extend((!basket.new.is_empty() && !basket.stored.is_empty()).then_some(basket));
            rest = &rest[1..];
        }
        let names = BTreeSet::from_iter(baskets.iter().flat_map(|basket| basket.items(rows)));
        let ids = resolve_aliases(transaction, &Vec::from_iter(names)).await?;
        baskets.iter_mut().for_each(|basket| basket.take_matches(rows, &ids, &mut matches));
    }
    Ok(matches)
}

/// The stored events of the first baskets, as many as fit and at least one.
async fn read_next<'a>(
    transaction: &mut Transaction,
    baskets: &[(&'a str, &'a str)],
) -> Result<Vec<Vec<StoredLine>>> {
    let mut count = baskets.len().min(ROWS_PER_STATEMENT);
    loop {
        let row = |(at, &(user, basket)): (u32, &(&'a str, &'a str))| {
            [Param::from(user), basket.into(), at.into()]
        };
        let lines =
            sql("SELECT column3 AS basket, moment, arrival, item, kind, weight, value, id, digest,
            occurrence, is_live, is_from_browser FROM (VALUES");
        let lines = (lines.rows((0..).zip(&baskets[..count]).map(row)))
            .push(") AS wanted CROSS JOIN events")
            .push(" WHERE user_id = column1 AND events.basket = column2 LIMIT ?")
            .bind(MOST_LINES as i64)
            .kept_if([1, ROWS_PER_STATEMENT].contains(&count));
        let mut lines: Vec<StoredLine> = lines.all(&mut *transaction).await?;
        if lines.len() < MOST_LINES || count == 1 {
            lines.sort_unstable_by_key(|line| (line.moment, line.arrival));
            let mut by_basket = Vec::from_iter((0..count).map(|_| Vec::new()));
            lines.into_iter().for_each(|line| by_basket[line.basket as usize].push(line));
            return Ok(by_basket);
        }
        count /= 2;
    }
}

impl Basket {
    /// A row that is stored as it stands is that event, and no other row can be.
    fn leave_out_identical(&mut self, rows: &[EventRow]) {
        let mut identical = HashSet::new();
        let lines = || self.stored.iter().enumerate();
        let by_content = HashMap::<_, _>::from_iter(
            lines().map(|(at, line)| ((line.digest, line.occurrence), at)),
        );
        let by_id = HashMap::<_, _>::from_iter(
            lines().filter_map(|(at, line)| Some((line.id.as_ref()?, at))),
        );
        self.new.retain(|&at| {
            let EventRow { event, digest, occurrence, .. } = &rows[at];
            let line = by_content.get(&(*digest, *occurrence));
            let line = line.or_else(|| by_id.get(event.id.as_ref()?));
            identical.extend(line.copied());
            line.is_none()
        });
        let mut at = 0..;
        self.stored.retain(|_| at.next().is_some_and(|at| !identical.contains(&at)));
    }

    /// Items are compared by their entry in `ids`, or else by name.
    fn take_matches(
        &mut self,
        rows: &[EventRow],
        ids: &HashMap<String, String>,
        matches: &mut HashMap<usize, (i64, i64)>,
    ) {
        if self.stored.is_empty() {
            return;
        }
        // A refund is not the purchase. Its weight, its value or its type may say that it is one.
        let key =
            |item: &String, kind: &Option<String>, weight: Option<f64>, value: Option<f64>| {
                let is_refund = is_refund_value(value)
                    || kind.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case("refund"));
                let weight = if is_refund { -1.0 } else { weight.unwrap_or(1.0) };
                (ids.get(item).unwrap_or(item).clone(), kind.clone(), weight.partial_cmp(&0.0))
            };
        let mut unmatched = BTreeMap::<_, Vec<StoredLine>>::new();
        for line in self.stored.drain(..) {
            unmatched
                .entry(key(&line.item, &line.kind, line.weight, line.value))
                .or_default()
                .push(line);
        }
        // The last of identical rows match, so that those that are stored count from 0.
        for &at in self.new.iter().rev() {
            let (row, event) = (&rows[at], &rows[at].event);
            let mut take = |weight| {
                unmatched.get_mut(&key(&event.item, &event.kind, weight, event.value))?.pop()
            };
            // A purchase with one star is still that purchase.
            let line = take(event.weight).or_else(|| row.is_rating().then(|| take(None))?);
            matches.extend(line.map(|line| (at, (line.moment, line.arrival))));
        }
        self.new.retain(|at| !matches.contains_key(at));
        self.stored.extend(unmatched.into_values().flatten());
    }

    fn items<'a>(&'a self, rows: &'a [EventRow]) -> impl Iterator<Item = &'a str> {
        let new = self.new.iter().map(|&at| &*rows[at].event.item);
        new.chain(self.stored.iter().map(|line| &*line.item))
    }
}
