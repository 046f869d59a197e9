//! Which columns count interest: a weight, a rating, or a label that says whether there was a click.

use anyhow::Result;

use super::{Chooser, labels, weight_column};
use crate::import::events::OptionalField;
use crate::import::events::cells::{label_in, rough_number};
use crate::import::events::table::{Column, Name};

const RATING_NAMES: &str = "rating stars starrating userrating myrating reviewrating reviewscore \
    bookrating movierating ratingvalue ratings star overall";
const RATING_WORDS: &str = "rating stars bewertung";
/// Not `product` or `item`, whose rating is the average of all users'.
const RATING_FILLERS: &str = "user customer my your review reviews ratings star overall score value \
    given out of to event properties data payload";

pub struct WeightColumns<'a> {
    pub weight: Option<&'a Column>,
    /// With `--rating-field none` it is still read, since an earlier import may have stored the rows by it.
    pub rating: Option<&'a Column>,
    pub ignores_ratings: bool,
    pub label: Option<&'a Column>,
}

impl<'a> WeightColumns<'a> {
    pub fn choose(
        chooser: &mut Chooser<'a>,
        items: &[&Column],
        basket: Option<&Column>,
        kind: Option<&Column>,
    ) -> Result<Self> {
        let fields = chooser.fields;
        let mut weight = chooser
            .choose(&fields.weight, |chooser| weight_column::find(chooser, items, basket, kind))?;
        let rating = (chooser.named(&fields.rating))
            .or(weight.filter(|column| rating_rank(column).is_some()))
            .or_else(|| chooser.best(rating_rank));
        let ignores_ratings = fields.rating == OptionalField::Ignored;
        weight.take_if(|weight| {
            !ignores_ratings && rating.is_some_and(|rating| rating.at == weight.at)
        });
        // A label is no part of a row's identity, so naming one corrects the rows that are stored.
        let named_label = weight.take_if(|column| {
            let are_labels = column.values().into_iter().all(|text| label_in(text).is_some());
            are_labels && !column.name.is("weight") && (rating.is_none() || !column.has_numbers())
        });
        let has_other = weight.is_some() || rating.is_some() && !ignores_ratings;
        let is_wanted = !has_other && fields.weight == OptionalField::Usual;
        let label = named_label.or_else(|| labels::find(chooser).filter(|_| is_wanted));
        chooser.take(rating.into_iter().chain(label));
        let has_types = kind.is_some_and(|kind| kind.varies);
        if !has_other && !has_types && label.is_none() && basket.is_none() {
            labels::check_unused(chooser)?;
        }
        Ok(Self { weight, rating, ignores_ratings, label })
    }

    /// `None` if there is none, or its ratings are ignored.
    pub fn used_rating(&self) -> Option<&'a Column> {
        self.rating.filter(|_| !self.ignores_ratings)
    }
}

pub fn names_rating(name: &Name) -> bool {
    name.is(RATING_NAMES)
        || name.has_word(RATING_WORDS) && name.has_only_words(&[RATING_WORDS, RATING_FILLERS])
}

/// Under an unusual name, it must have whole or half numbers, which an average does not.
fn rating_rank(column: &Column) -> Option<usize> {
    let is_step =
        |text: &str| rough_number(text).is_some_and(|number| (number * 2.0).fract() == 0.0);
    let is_other =
        || names_rating(&column.name) && !column.has_lists && column.share(is_step) > 0.9;
    column.name.rank(RATING_NAMES).or_else(|| is_other().then_some(usize::MAX))
}
