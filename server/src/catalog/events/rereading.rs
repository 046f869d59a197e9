//! Mends what an earlier import stored for a row that is read otherwise now: its ids were spelled
//! another way, other columns were taken, or its order has been cancelled since.

use std::collections::HashSet;

use anyhow::Result;

use super::write::{self, ROWS_PER_STATEMENT};
use super::{Event, EventPosition, EventRow, FormerIdentity, ImportedEvent, Void};
use crate::store::{Param, Transaction, sql};

#[derive(Default)]
pub struct Mended {
    /// How many stored events were replaced by their rows as they are read now.
    pub replaced: u64,
    /// The stored events of void rows, and those that were stored twice.
    pub removed: Vec<EventRow>,
    pub voided: u64,
}

/// The user, digest and occurrence of a stored event, and whether only format 1 can have stored it.
type Wanted<'a> = (&'a str, i64, i64, bool);

/// Takes the void rows out of `events`. An event that was sent live is never touched.
pub async fn mend(
    transaction: &mut Transaction,
    events: &mut Vec<ImportedEvent>,
) -> Result<Mended> {
    let mut mended = Mended::default();
    let formers = events.iter().filter_map(|event| {
        let FormerIdentity { user, digest, occurrence, is_certain, .. } = event.former.as_ref()?;
        // A merge may have given it the user that the row has now.
        let is_own =
            (user, *digest) == (&event.row.event.user, event.row.digest) && event.void.is_none();
        (!is_own).then_some((event, (&**user, *digest, *occurrence, !is_certain)))
    });
    let wanted = Vec::from_iter(formers.chain(events.iter().filter_map(with_spelt_item)));
    for (event, stored) in take_stored(transaction, wanted).await? {
        if event.void.is_some() {
            mended.voided += 1;
            mended.removed.push(stored);
            continue;
        }
        mended.replaced += 1;
        // It keeps its credit and its place in the event log, so that it does not count again.
        let row = EventRow {
            place: EventPosition { arrival: stored.place.arrival, ..event.row.place },
            log_offset: stored.log_offset,
            credited: stored.credited,
            credited_to: stored.credited_to.clone(),
            ..event.row.clone()
        };
        if write::insert(transaction, &[row]).await?.is_empty() {
            mended.removed.push(stored);
        }
    }

    let identity = |row: &EventRow| (row.event.user.clone(), row.digest, row.occurrence);
    let cancelled = events.iter().filter(|event| event.void == Some(Void::Cancelled));
    let identities = HashSet::<_>::from_iter(cancelled.clone().map(|event| identity(&event.row)));
    let wanted = cancelled.map(|event @ ImportedEvent { row, .. }| {
        (event, (&*row.event.user, row.digest, row.occurrence, false))
    });
    for (_, stored) in take_stored(transaction, Vec::from_iter(wanted)).await? {
        mended.voided += 1;
        mended.removed.push(stored);
    }
    // Another file of the import may have the order as it was before.
    events.retain(|event| {
        event.void.is_none()
            && (identities.is_empty() || !identities.contains(&identity(&event.row)))
    });
    Ok(mended)
}

/// While the catalogue had an item only as `101.0`, its rows were stored with that spelling.
fn with_spelt_item(event: &ImportedEvent) -> Option<(&ImportedEvent, Wanted<'_>)> {
    let item = event.former.as_ref()?.spelt_item.clone()?;
    let (row, spelt) = (&event.row, Event { item, ..event.row.event.clone() });
    let digest = spelt.digest_with(spelt.weight.filter(|_| event.rated.is_none()));
    let wanted = (&*row.event.user, digest, row.occurrence, false);
    (event.void != Some(Void::NeverCounted)).then_some((event, wanted))
}

/// Deletes and returns the stored events that there are.
async fn take_stored<'a>(
    transaction: &mut Transaction,
    wanted: Vec<(&'a ImportedEvent, Wanted<'a>)>,
) -> Result<Vec<(&'a ImportedEvent, EventRow)>> {
    let mut taken = Vec::new();
    for wanted in wanted.chunks(ROWS_PER_STATEMENT) {
        let keys = (0u32..).zip(wanted).map(|(at, (_, (user, digest, occurrence, _)))| {
            [Param::from(*user), (*digest).into(), (*occurrence).into(), at.into()]
        });
        let found = (sql("SELECT column4, moment, arrival, is_live FROM (VALUES").rows(keys))
            .push(") AS wanted CROSS JOIN events")
            .push(" WHERE user_id = column1 AND digest = column2 AND occurrence = column3")
            .kept_if(wanted.len() == ROWS_PER_STATEMENT);
        let found: Vec<(i64, i64, i64, Option<bool>)> = found.all(&mut *transaction).await?;
        for (at, moment, arrival, is_live) in found {
            let (imported, (user, .., is_of_format_1)) = wanted[at as usize];
            if is_live.is_some_and(|is_live| is_live || is_of_format_1) {
                continue;
            }
            let mut event = imported.row.event.clone();
            user.clone_into(&mut event.user);
            let place = EventPosition { moment, arrival };
            let deleted = write::delete(transaction, [(event, place)]).await?;
            taken.extend(deleted.into_iter().map(|stored| (imported, stored)));
        }
    }
    Ok(taken)
}
