//! Which columns count interest: a weight, a rating, or a label that says whether there was a click.

use anyhow::{Result, bail};

use super::{Chooser, flag};
use crate::error::quoted;
use crate::import::events::OptionalField;
use crate::import::events::cells::{flag_in, rough_number};
use crate::import::events::table::{Column, Name};

const RATING_NAMES: &str = "rating stars starrating userrating myrating reviewrating reviewscore \
    bookrating movierating ratingvalue ratings star overall";
const LABEL_NAMES: &str = "label click clicked isclick isclicked clk";
const GOODS: &str = "quantity qty shipping unit units grams kg length width height";
/// A larger weight, or one with decimals, is more likely that of a parcel.
const LARGEST_COUNT: f64 = 10.0;
const FEWEST_GRAMS: f64 = 50.0;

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
        basket: Option<&Column>,
        kind: Option<&Column>,
    ) -> Result<Self> {
        let fields = chooser.fields;
        let mut weight =
            chooser.choose(&fields.weight, |chooser| find_weight(chooser, basket, kind))?;
        let rating = (chooser.named(&fields.rating))
            .or(weight.filter(|column| column.name.is(RATING_NAMES)))
            .or_else(|| chooser.best(|column| column.name.rank(RATING_NAMES)));
        let ignores_ratings = fields.rating == OptionalField::Ignored;
        weight.take_if(|weight| {
            !ignores_ratings && rating.is_some_and(|rating| rating.at == weight.at)
        });
        let is_label = |column: &&Column| {
            column.name.is(LABEL_NAMES) && column.share(|text| flag_in(text).is_some()) == 1.0
        };
        let has_other = weight.is_some() || rating.is_some() && !ignores_ratings;
        let label = chooser
            .free()
            .find(is_label)
            .filter(|_| !has_other && fields.weight == OptionalField::Usual);
        chooser.take(rating.into_iter().chain(label));
        Ok(Self { weight, rating, ignores_ratings, label })
    }

    /// `None` if there is none, or its ratings are ignored.
    pub fn used_rating(&self) -> Option<&'a Column> {
        self.rating.filter(|_| !self.ignores_ratings)
    }
}

/// In a file of orders, `weight` is as often what the goods weigh.
fn find_weight<'a>(
    chooser: &mut Chooser<'a>,
    basket: Option<&Column>,
    kind: Option<&Column>,
) -> Result<Option<&'a Column>> {
    let Some(column) = chooser.best(|column| column.name.rank("weight")) else { return Ok(None) };
    let has_goods = chooser.free().any(|other| other.name.has_word(GOODS));
    let has_grams = column.share(|text| rough_number(text) >= Some(FEWEST_GRAMS)) > 0.5
        && chooser.free().any(|other| other.name.has_word("sku"));
    let has_orders =
        has_goods || has_grams || basket.is_some_and(|basket| !basket.name.is("basket"));
    let has_units = column.share(|text| {
        Name::new(&text.replace(|letter: char| letter.is_ascii_digit(), " ")).is("g kg lb lbs oz")
    }) > 0.5;
    let is_count = |text: &str| {
        rough_number(text).is_none_or(|number| number.fract() == 0.0 && number <= LARGEST_COUNT)
    };
    let has_dislikes =
        column.share(|text| rough_number(text).is_some_and(|number| number < 0.0)) > 0.0;
    let has_counts = column.share(is_count) == 1.0 || column.filled == 0;
    let is_of_a_log = !has_orders || has_dislikes || kind.is_some_and(|kind| kind.varies);
    let name = quoted(&column.name.text);
    if has_units || !is_of_a_log && has_goods && !has_counts {
        chooser.warnings.push(format!(
            "{name} seems to be what the goods weigh, and is not used; if it counts interest, pass {}",
            flag("weight", column)
        ));
        Ok(None)
    } else if is_of_a_log
        || has_counts && !has_goods
        || column.share(|text| rough_number(text) != Some(1.0)) == 0.0
    {
        Ok(Some(column))
    } else {
        bail!(
            "{name} may count interest, or be what the goods weigh; say which with {} or --weight-field none",
            flag("weight", column)
        )
    }
}
