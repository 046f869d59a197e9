//! Which column says what the user did, and what that means for the event's weight.

use super::Chooser;
use crate::import::events::table::{Column, Name};

pub const USUAL_NAMES: &str = "eventtype type event eventname action";
const OTHER_NAMES: &str = "feedbacktype interactiontype actiontype behaviortype behaviourtype \
    activitytype behavior behaviour interaction";
const ACTIONS: &str = "view viewed views pageview pv click clicked purchase purchased buy bought order \
    ordered cart add added addtocart like liked dislike star read watch watched play played rate rated \
    fav favorite favourite wishlist share checkout conversion transaction sale impression refund return";
/// What trackers call their kinds of message, whatever the user did.
const ENVELOPES: &str =
    "track page screen identify group alias event interaction ranking item user";
const NO_TYPES: &str = "status state source page placement title name text label";
const PURCHASES: &str =
    "purchase purchased order ordered ordercompleted buy bought transaction sale";
const DISLIKES: &str = "dislike disliked thumbsdown thumbdown downvote notinterested return returned \
    refund refunded orderrefunded productreturned";
const IMPRESSIONS: &str = "impression impressions viewitemlist productlistviewed viewpromotion";
const CANCELLATIONS: &str = "cancel cancelled canceled cancellation ordercancelled ordercanceled";

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Purchase,
    Dislike,
    /// The item was only shown.
    Impression,
    Cancellation,
    Other,
}

impl Meaning {
    pub fn of(kind: &str) -> Self {
        let name = Name::new(kind);
        let lists = [
            (PURCHASES, Self::Purchase),
            (DISLIKES, Self::Dislike),
            (IMPRESSIONS, Self::Impression),
            (CANCELLATIONS, Self::Cancellation),
        ];
        lists
            .into_iter()
            .find(|(names, _)| name.is(names))
            .map_or(Self::Other, |(_, meaning)| meaning)
    }
}

/// Of the columns with a type's name, the one that names actions. Else any that has only those.
pub fn find<'a>(chooser: &Chooser<'a>) -> Option<&'a Column> {
    let actions = |column: &Column| column.share(|text| Name::new(text).has_word(ACTIONS));
    let by_name = |column: &Column| {
        let name = &column.name;
        let other =
            || name.is(OTHER_NAMES) || name.ends_in("type action event") && actions(column) > 0.5;
        let rank = name.rank(USUAL_NAMES).or_else(|| other().then_some(usize::MAX))?;
        let is_envelope = column.share(|text| Name::new(text).is(ENVELOPES)) == 1.0;
        Some((column.filled == 0, is_envelope, actions(column) == 0.0, !column.varies, rank))
    };
    let by_values = |column: &Column| {
        let has_only_actions = || {
            column.share(|text| Name::new(text).has_only_words(&[ACTIONS, "to item product"]))
                == 1.0
                && actions(column) == 1.0
        };
        (column.varies && !column.name.has_word(NO_TYPES) && has_only_actions()).then_some(())
    };
    let is_single = |column: &Column| !column.has_lists || column.name.is(USUAL_NAMES);
    (chooser.best(|column| by_name(column).filter(|_| is_single(column))))
        .or_else(|| chooser.best(|column| by_values(column).filter(|()| is_single(column))))
}
