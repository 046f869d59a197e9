//! The fields that a file of events can give, and the names of their columns.

use std::convert::Infallible;
use std::str::FromStr;

use super::RatingScale;
use crate::catalog::{EVENT_FIELDS, usual_name};

/// An event's own fields, and then the rating.
pub const FIELDS: usize = EVENT_FIELDS.len() + 1;
pub const USER: usize = 0;
pub const ITEM: usize = 1;
pub const TIME: usize = 2;
pub const TYPE: usize = 3;
pub const WEIGHT: usize = 4;
pub const BASKET: usize = 5;
pub const ID: usize = 6;
pub const RATING: usize = EVENT_FIELDS.len();
/// Where this is the item, `Name` is the order's.
pub const SHOPIFY_ITEM: &str = "lineitemsku";

/// By field. A quantity is no weight unless the user says so, and an `id` column is as often the
/// number of a row as the name of an event.
pub const USUAL_NAMES: [&[&str]; FIELDS] = [
    &[
        "user",
        "userid",
        "customerid",
        "customer",
        "visitorid",
        "reviewerid",
        "memberid",
        "email",
        "customeremail",
        "sessionid",
    ],
    &[
        "item",
        "itemid",
        "productid",
        "product",
        "movieid",
        "bookid",
        "articleid",
        "newsid",
        "sku",
        "variantsku",
        SHOPIFY_ITEM,
        "parentasin",
        "asin",
        "stockcode",
    ],
    &[
        "time",
        "timestamp",
        "eventtime",
        "datetime",
        "createdat",
        "unixreviewtime",
        "invoicedate",
        "orderdate",
        "purchasedate",
        "eventdate",
        "transactiondate",
        "date",
        "ts",
    ],
    &["eventtype", "type", "event", "eventname", "action"],
    &["weight"],
    &["basket", "basketid", "orderid", "invoice", "invoiceno", "transactionid"],
    &[],
    &["recommendationid"],
    // The value may take several columns.
    &[],
    &[
        "rating",
        "stars",
        "starrating",
        "userrating",
        "myrating",
        "reviewrating",
        "reviewscore",
        "bookrating",
        "movierating",
        "ratingvalue",
        "ratings",
        "star",
        "overall",
    ],
];

/// The columns that the user named.
#[derive(Clone, Default)]
pub struct EventFields {
    pub user: Option<String>,
    pub item: Option<String>,
    pub time: Option<String>,
    pub kind: Option<String>,
    pub weight: Option<String>,
    pub basket: Option<String>,
    pub id: Option<String>,
    pub rating: OptionalField,
    pub value: OptionalField,
    /// By default, each file's ratings show it.
    pub rating_scale: Option<RatingScale>,
    /// The type of every event.
    pub fixed_kind: Option<String>,
}

/// One that is found by its usual names, unless a flag names it or says `none`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum OptionalField {
    #[default]
    Usual,
    Named(String),
    Ignored,
}

impl FromStr for OptionalField {
    type Err = Infallible;

    fn from_str(name: &str) -> Result<Self, Infallible> {
        Ok(if name == "none" { Self::Ignored } else { Self::Named(name.to_owned()) })
    }
}

pub fn field_name(field: usize) -> &'static str {
    EVENT_FIELDS.get(field).unwrap_or(&"rating")
}

impl EventFields {
    /// Whether `names` include the user's column and the item's.
    pub fn are_among(&self, names: &[&str]) -> bool {
        [&self.user, &self.item].into_iter().zip(USUAL_NAMES).all(|(named, usual)| match named {
            Some(named) => names.contains(&named.as_str()),
            None => usual_name(usual, names.iter().copied()).is_some(),
        })
    }
}
