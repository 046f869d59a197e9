//! Links each new like to the earlier ones of its user, and caps what a user adds in an hour.
//!
//! Hours are those of the events' own times, so an old log gives the same at any speed.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::event_log::{EarlierLike, EventDelta, Links};
use super::{EventRow, EventWeights};
use crate::store::{Param, Transaction, now_millis, sql};

pub const HOUR: i64 = 3_600_000;
/// A user's further likes of one item within an hour stay out of the event log.
pub const MOST_REPEATS: usize = 10;
/// So do a user's likes of any items, past this many in an hour.
pub const MOST_LIKES: usize = 256;
/// A like forms pairs with so many earlier items, or with twice as many if it has a basket.
pub const PAIRED_ITEMS: usize = 5;
/// Those items are looked for among so many likes.
const LOOKED_BACK: usize = 16;

/// A longer pause ends a visit. It is the usual bound in web analytics.
const LONGEST_PAUSE: u64 = HOUR as u64 / 2;

/// The most likes that one query returns.
const MOST_READ: usize = 1024;

struct Like {
    /// Its moment and its arrival.
    place: (i64, i64),
    item: String,
    weight: f32,
    basket: Option<String>,
}

/// The likes that users had stored before a call, around the times of its events.
#[derive(Default)]
pub struct StoredLikes {
    by_user: HashMap<String, Vec<Like>>,
}

/// The time of a user's first like in a call, and the time up to which stored ones matter.
struct Span<'a> {
    user: &'a str,
    first: i64,
    until: i64,
}

pub fn in_one_visit(a: i64, b: i64) -> bool {
    a.abs_diff(b) < LONGEST_PAUSE
}

/// Of a user's likes before one of the item `own`, those that it forms pairs with.
pub fn paired<K: PartialEq, T>(
    own: K,
    has_basket: bool,
    latest_first: impl Iterator<Item = (K, T)>,
) -> impl Iterator<Item = T> {
    let mut items = vec![own];
    let distinct = latest_first.take(LOOKED_BACK).filter_map(move |(item, like)| {
        (!items.contains(&item)).then(|| {
            items.push(item);
            like
        })
    });
    distinct.take(PAIRED_ITEMS * (1 + usize::from(has_basket)))
}

impl StoredLikes {
    /// It must come before the rows are inserted.
    pub async fn around(
        transaction: &mut Transaction,
        rows: &[EventRow],
        weights: &EventWeights,
    ) -> Result<Self> {
        let (now, mut spans) = (now_millis(), HashMap::<&str, Span>::new());
        for row in rows.iter().filter(|row| weights.of(&row.event) > 0.0) {
            let (user, first) = (&*row.event.user, row.place.moment.min(now));
            // Times in the future count as now.
            let until = if first + HOUR > now { i64::MAX } else { first + HOUR };
            let span = spans.entry(user).or_insert(Span { user, first, until });
            (span.first, span.until) = (span.first.min(first), span.until.max(until));
        }
        let (mut spans, mut by_user) = (Vec::from_iter(spans.into_values()), HashMap::new());
        // A few likes are enough for most users, and only the others are read again.
        for limit in [2 * LOOKED_BACK, MOST_LIKES] {
            for spans in spans.chunks(MOST_READ / limit) {
                by_user.extend(read(transaction, spans, limit, weights).await?);
            }
            spans.retain(|span| {
                let likes: &Vec<Like> = &by_user[span.user];
                let before = |time| likes.iter().filter(|like| like.place.0 < time).count();
                likes.len() == limit
                    && (before(span.first) < LOOKED_BACK || before(span.first - HOUR) == 0)
            });
        }
        Ok(Self { by_user })
    }

    /// What the event log gets for the rows that were added, in their order.
    pub fn deltas(mut self, added: &[&EventRow], weights: &EventWeights) -> Vec<EventDelta> {
        let mut new = BTreeMap::<&str, Vec<(Like, Option<usize>)>>::new();
        for (at, EventRow { event, place, .. }) in added.iter().enumerate() {
            // A server may weigh an import's types otherwise, so only the event's own weight decides.
            if event.weight.is_none_or(|weight| weight > 0.0) {
                let (item, basket) = (event.item.clone(), event.basket.clone());
                let like = Like {
                    place: (place.moment, place.arrival),
                    item,
                    weight: weights.of(event),
                    basket,
                };
                new.entry(&event.user).or_default().push((like, Some(at)));
            }
        }
        let (now, mut links) = (now_millis(), BTreeMap::new());
        for (user, mut likes) in new {
            let stored = self.by_user.remove(user);
            let is_live = stored.is_some();
            likes.extend(stored.into_iter().flatten().map(|like| (like, None)));
            likes.sort_unstable_by_key(|(like, _)| like.place);
            links.extend(link(&likes, is_live, now));
        }
        let delta = |(at, links): (usize, Links)| {
            let EventRow { event, place, is_live, .. } = added[at];
            let time = event.time.map(|time| time.as_millisecond().min(now));
            let links =
                Links { arrival: (*is_live == Some(true)).then_some(place.arrival), ..links };
            EventDelta(event.item.clone(), event.kind.clone(), event.weight, time, links)
        };
        links.into_iter().map(delta).collect()
    }
}

/// `likes` are one user's, oldest first. The new ones have a number, which comes back with their
/// links unless they are past a cap. Only live events form pairs.
fn link(likes: &[(Like, Option<usize>)], is_live: bool, now: i64) -> Vec<(usize, Links)> {
    // By item, the moments of its likes, and how many of the new ones are linked.
    let mut items = HashMap::<&str, (Vec<i64>, usize)>::new();
    for (like, _) in likes.iter().filter(|(_, number)| number.is_none()) {
        items.entry(&like.item).or_default().0.push(like.place.0.min(now));
    }
    let (mut liked, mut linked) = (Vec::<&Like>::new(), Vec::new());
    for (like, number) in likes {
        if let Some(number) = *number {
            let (moment, (others, count)) =
                (like.place.0.min(now), items.entry(&like.item).or_default());
            let is_near = |other: i64| other.min(now).abs_diff(moment) < HOUR as u64;
            let latest = others.iter().rev().take(MOST_LIKES + MOST_REPEATS);
            let repeats = latest.filter(|&&other| is_near(other)).count();
            others.extend((like.weight > 0.0).then_some(moment));
            let before = liked.iter().rev().take(if is_live { MOST_LIKES } else { 0 });
            let is_crawler =
                before.clone().nth(MOST_LIKES - 1).is_some_and(|other| is_near(other.place.0));
            // Counting this call's likes too keeps times that are hours apart from evading the cap.
            if repeats.max(*count) < MOST_REPEATS && !is_crawler {
                let before = before.map(|other| (&other.item, other));
                let earlier = paired(&like.item, like.basket.is_some(), before).map(|other| {
                    let is_in_basket = like.basket.is_some() && other.basket == like.basket;
                    EarlierLike(other.item.clone(), other.weight, other.place.0, is_in_basket)
                });
                let moments = liked.iter().rev().map(|other| (&other.item, other.place.0));
                let latest = paired(&like.item, false, moments).next();
                let is_onward = latest.is_some_and(|latest| in_one_visit(latest, like.place.0));
                let (is_repeat, earlier) = (repeats > 0, earlier.collect());
                linked.push((number, Links { arrival: None, is_repeat, is_onward, earlier }));
                *count += 1;
            }
        }
        liked.extend((like.weight > 0.0).then_some(like));
    }
    linked
}

/// For each span, its user's latest likes, in any order.
async fn read(
    transaction: &mut Transaction,
    spans: &[Span<'_>],
    limit: usize,
    weights: &EventWeights,
) -> Result<HashMap<String, Vec<Like>>> {
    let unliked =
        Vec::from_iter(weights.types().filter(|kind| weights.of_parts(Some(kind), None) <= 0.0));
    let columns = "moment, arrival, item, kind, weight, basket";
    let mut query = sql(format!(
        "SELECT column3, (SELECT {} FROM (SELECT {columns} FROM events
            WHERE user_id = column1 AND moment <= column2 AND COALESCE(weight, 1) > 0",
        transaction.rows_as_json(columns)
    ));
    if !unliked.is_empty() {
        query = query.push(" AND COALESCE(kind, '') NOT IN").list(unliked.iter().copied());
    }
    let wanted = (0u32..)
        .zip(spans)
        .map(|(at, span)| [Param::from(span.user), span.until.into(), at.into()]);
    let query = (query.push(" ORDER BY moment DESC, arrival DESC LIMIT ?").bind(limit as i64))
        .push(") AS likes) FROM (VALUES")
        .rows(wanted)
        .push(") AS wanted")
        .kept_if([1, MOST_READ / limit].contains(&spans.len()));
    let like = |(moment, arrival, item, kind, weight, basket): (_, _, _, Option<String>, _, _)| {
        let weight = weights.of_parts(kind.as_deref(), weight);
        Like { place: (moment, arrival), item, weight, basket }
    };
    let of_user = |(at, json): (i64, String)| {
        let rows: Vec<_> = serde_json::from_str(&json)?;
        Ok((spans[at as usize].user.to_owned(), rows.into_iter().map(like).collect()))
    };
    query.all(transaction).await?.into_iter().map(of_user).collect()
}
