//! Which column says what the user did.

use super::meaning::{ACTIONS, FILLERS, Meaning};
use super::{Chooser, items};
use crate::import::events::table::{Column, Name};

pub const USUAL_NAMES: &str = "eventtype type event eventname action";
const OTHER_NAMES: &str = "feedbacktype interactiontype actiontype behaviortype behaviourtype \
    activitytype behavior behaviour interaction";
/// What trackers call their kinds of message, whatever the user did.
const ENVELOPES: &str =
    "track page screen identify group alias event interaction ranking item user";
const NO_TYPES: &str = "status state source page placement title text label reason method";
/// Their types may sound like actions: a customer's `Return`, a payment's `Invoice`.
const OTHER_THINGS: &str = "customer visitor payment billing shipping product price";
const PRODUCT_TYPES: &str = "simple variable variation configurable bundle grouped virtual \
    downloadable physical digital";

/// The column that names actions, and of those the one with a type's name.
pub fn find<'a>(chooser: &Chooser<'a>, basket: Option<&Column>) -> Option<&'a Column> {
    let rows = u64::from(chooser.table.count());
    let has_orders =
        basket.is_some_and(|basket| !basket.name.is("basket") && basket.filled * 2 > rows);
    let is_action = |text: &str| Meaning::of(text) != Meaning::Other;
    let actions = |column: &Column| column.share(is_action);
    let by_name = |column: &Column| {
        let name = &column.name;
        let is_other = || {
            let ends_well = name.ends_in("action event verb activity")
                || name.ends_in("type") && !name.has_word(OTHER_THINGS);
            name.is(OTHER_NAMES) || ends_well && actions(column) > 0.5
        };
        let is_of_goods = || {
            has_orders && !column.values().into_iter().any(is_action)
                || column.share(|text| Name::new(text).is(PRODUCT_TYPES)) > 0.5
        };
        let rank = name.rank(USUAL_NAMES).or_else(|| is_other().then_some(usize::MAX))?;
        (chooser.table.is_own_form || !(name.is("type") && is_of_goods())).then_some(rank)
    };
    let has_only_actions = |column: &Column| {
        let is_only_action = |text: &str| match Meaning::of(text) {
            Meaning::Interest => Name::new(text).has_only_words(&[ACTIONS, FILLERS, "to"]),
            meaning => meaning != Meaning::Other,
        };
        column.varies
            && !items::is_named(&column.name)
            && ![NO_TYPES, OTHER_THINGS].iter().any(|words| column.name.has_word(words))
            && column.sample.iter().all(|text| is_only_action(text))
            // A note that says only `returned` or `cancelled` is no type.
            && column.share(|text| matches!(Meaning::of(text), Meaning::Interest | Meaning::Purchase)) > 0.0
    };
    chooser.best(|column| {
        let rank = by_name(column);
        let is_single = !column.has_lists || column.name.is(USUAL_NAMES);
        (is_single && (rank.is_some() || has_only_actions(column))).then(|| {
            let is_envelope = column.share(|text| Name::new(text).is(ENVELOPES)) == 1.0;
            let is_unnamed = rank.is_none();
            (
                column.filled == 0,
                is_envelope,
                actions(column) == 0.0,
                is_unnamed,
                !column.varies,
                rank,
            )
        })
    })
}
