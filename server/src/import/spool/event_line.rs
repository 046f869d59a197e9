//! An event as a line of a spool: `[moment, arrival, occurrence, event, details]`.

use std::io::{self, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::catalog::{
    Event, EventPosition, EventRow, FormerIdentity, ImportedEvent, MAX_WEIGHT, RatedRow, Void,
    guest_key,
};

/// Starts a line that has the user and the basket of the line before it.
pub(super) const SAME_BASKET: &str = " ";

pub struct EventLine<'a> {
    pub place: EventPosition,
    pub occurrence: i64,
    /// As JSON, with no regard to its rating.
    pub event: &'a str,
    pub details: EventDetails,
    pub continues_basket: bool,
}

/// What the file says beside the event.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EventDetails {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_local_time: bool,
    /// The line is from an export, which does not say how its events arrived.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_be_live: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rating: Option<Rating>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former: Option<FormerIdentity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub void: Option<Void>,
}

#[derive(Serialize, Deserialize)]
pub struct Rating {
    pub value: f64,
    /// `None` if the rating is to be ignored.
    pub weight: Option<f64>,
    /// How many identical rows with this value come before it in its file.
    pub occurrence: i64,
}

/// The spool of an interrupted import of format 1 has no details.
#[derive(Deserialize)]
struct ParsedLine(i64, i64, i64, Event, #[serde(default)] EventDetails);

impl EventLine<'_> {
    pub fn write(&self, spool: &mut impl Write) -> io::Result<()> {
        let Self { place: EventPosition { moment, arrival }, occurrence, event, .. } = self;
        let indent = if self.continues_basket { SAME_BASKET } else { "" };
        let details = serde_json::to_string(&self.details)?;
        writeln!(spool, "{indent}[{moment},{arrival},{occurrence},{event},{details}]")
    }
}

pub(super) fn parse(line: &str) -> Result<ImportedEvent> {
    let ParsedLine(moment, arrival, occurrence, event, details) = serde_json::from_str(line)?;
    let event = with_guest_key(event);
    let is_live = (!details.may_be_live).then_some(false);
    let mut row =
        EventRow { occurrence, ..EventRow::new(event, EventPosition { moment, arrival }, is_live) };
    let rated = details.rating.map(|rating| {
        let own = row.event.weight;
        row.event.weight = weighted(rating.weight, own);
        row.digest = row.event.digest_with(None);
        let other_weights = [Some(rating.value), own, row.event.weight].into_iter().flatten();
        RatedRow { other_weights: other_weights.collect(), occurrence: rating.occurrence }
    });
    row.has_local_time = details.has_local_time;
    Ok(ImportedEvent { row, rated, former: details.former, void: details.void })
}

/// Reads back what an event was written as.
pub fn event_from(json: &str) -> Result<Event> {
    Ok(with_guest_key(serde_json::from_str(json)?))
}

/// The weight of an event whose rating, if it has one, weighs `rated`.
pub fn weighted(rated: Option<f64>, own: Option<f64>) -> Option<f64> {
    rated.map(|weight| times_own(weight, own)).or(own)
}

fn with_guest_key(mut event: Event) -> Event {
    if let Some(basket) = event.basket.as_ref().filter(|_| event.user.is_empty()) {
        event.user = guest_key(basket);
    }
    event
}

/// If either is a dislike, so is the product. A rated item was seen, so it is no impression.
fn times_own(weight: f64, own: Option<f64>) -> f64 {
    let own = own.filter(|own| *own != 0.0).unwrap_or(1.0);
    (weight * own).clamp(-MAX_WEIGHT, MAX_WEIGHT).copysign(weight.min(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_without_details_is_a_plain_event() {
        let parsed = parse(r#"[5,6,1,{"user":"ann","item":"red","weight":2.0}]"#).unwrap();
        assert_eq!((parsed.row.occurrence, parsed.row.event.weight), (1, Some(2.0)));
        assert!(parsed.rated.is_none() && !parsed.row.has_local_time);
    }

    #[test]
    fn a_rows_own_weight_scales_its_rating_and_never_hides_it() {
        let weights = [(1.5, 2.0), (1.5, 0.0), (-1.0, 2.0), (-1.0, -2.0)];
        assert_eq!(weights.map(|(rated, own)| times_own(rated, Some(own))), [3.0, 1.5, -2.0, -2.0]);
    }
}
