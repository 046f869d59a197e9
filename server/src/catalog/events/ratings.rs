//! Recognises a rating that is stored with another weight, so that importing its file again
//! corrects the event and does not double it.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::write::{self, ROWS_PER_STATEMENT};
use super::{EventPosition, EventRow, ImportedEvent};
use crate::store::{Param, Transaction, sql};

/// A stored event that came from the same row.
#[derive(sqlx::FromRow)]
struct StoredRating {
    /// Which of the rows in the query.
    at: i64,
    moment: i64,
    arrival: i64,
    digest: i64,
    weight: Option<f64>,
}

/// Gives the stored events of rated rows the weight and the digest that those have now. A row that
/// is stored under several weights keeps one event. Returns how many rows were corrected.
pub async fn correct(transaction: &mut Transaction, events: &[ImportedEvent]) -> Result<u64> {
    let rated = Vec::from_iter(events.iter().filter(|event| event.rated.is_some()));
    let mut corrected = 0;
    for events in rated.chunks(ROWS_PER_STATEMENT) {
        let (mut updates, mut doubles) = (Vec::new(), Vec::new());
        for (at, mut found) in find_stored(transaction, events).await? {
            let row = &events[at].row;
            found.sort_by_key(|stored| stored.digest != row.digest);
            let [kept, others @ ..] = &found[..] else { continue };
            doubles.extend(others.iter().map(|other| (row.event.clone(), other.place())));
            corrected += u64::from(kept.weight != row.event.weight || !others.is_empty());
            if (kept.weight, kept.digest) != (row.event.weight, row.digest) {
                updates.push((row, kept.place()));
            }
        }
        write::delete(transaction, doubles).await?;
        update(transaction, &updates).await?;
    }
    Ok(corrected)
}

/// An export has a rating's weight and not the rating. Removes the rows that are stored as ratings.
pub async fn drop_exported(
    transaction: &mut Transaction,
    events: &mut Vec<ImportedEvent>,
) -> Result<()> {
    let is_weighted = |event: &ImportedEvent| {
        event.rated.is_none() && event.row.event.weight.is_some_and(|weight| weight != 1.0)
    };
    let weighted = Vec::from_iter((0..events.len()).filter(|&at| is_weighted(&events[at])));
    for some in weighted.chunks(ROWS_PER_STATEMENT) {
        let key = |&at: &usize| {
            let event = &events[at].row.event;
            let digest = event.digest_with(None).into();
            [Param::from(&event.user), digest, event.weight.into(), (at as i64).into()]
        };
        let counts = sql("SELECT column4, (SELECT COUNT(*) FROM events
            WHERE user_id = column1 AND digest = column2 AND weight = column3) FROM (VALUES");
        let counts = counts.rows(some.iter().map(key)).push(") AS wanted");
        let counts: Vec<(i64, i64)> =
            counts.kept_if(some.len() == ROWS_PER_STATEMENT).all(&mut *transaction).await?;
        counts.into_iter().for_each(|(at, count)| events[at as usize].row.occurrence -= count);
    }
    events.retain(|event| event.row.occurrence >= 0);
    Ok(())
}

/// By the index of the row. No stored event is given to two rows.
async fn find_stored(
    transaction: &mut Transaction,
    events: &[&ImportedEvent],
) -> Result<BTreeMap<usize, Vec<StoredRating>>> {
    let (mut keys, mut asked) = (Vec::new(), HashSet::new());
    for (at, ImportedEvent { row, rated, .. }) in (0u32..).zip(events) {
        let others = rated.iter().flat_map(|rated| {
            let key = |&weight| (row.event.digest_with(Some(weight)), rated.occurrence);
            rated.other_weights.iter().map(key).filter(|(digest, _)| *digest != row.digest)
        });
        for (digest, occurrence) in others.chain([(row.digest, row.occurrence)]) {
            let user = &row.event.user;
            if asked.insert((user, digest, occurrence)) {
                keys.push([Param::from(user), digest.into(), occurrence.into(), at.into()]);
            }
        }
    }
    let found = sql("SELECT column4 AS at, moment, arrival, digest, weight FROM (VALUES");
    let found = (found.rows(keys))
        .push(") AS wanted CROSS JOIN events")
        .push(" WHERE user_id = column1 AND digest = column2 AND occurrence = column3");
    let mut by_row = BTreeMap::<_, Vec<_>>::new();
    for stored in found.all::<StoredRating>(transaction).await? {
        by_row.entry(stored.at as usize).or_default().push(stored);
    }
    Ok(by_row)
}

async fn update(transaction: &mut Transaction, rows: &[(&EventRow, EventPosition)]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let values = rows.iter().map(|(row, place)| {
        [
            Param::from(&row.event.user),
            place.moment.into(),
            place.arrival.into(),
            row.event.weight.into(),
            row.digest.into(),
            row.occurrence.into(),
        ]
    });
    let update = sql(
        "UPDATE events SET weight = column4, digest = column5, occurrence = column6 FROM (VALUES",
    );
    let update = (update.rows(values))
        .push(") AS corrected WHERE user_id = column1 AND moment = column2 AND arrival = column3")
        .kept_if(rows.len() == ROWS_PER_STATEMENT);
    update.execute(transaction).await.map(drop)
}

impl StoredRating {
    fn place(&self) -> EventPosition {
        EventPosition { moment: self.moment, arrival: self.arrival }
    }
}
