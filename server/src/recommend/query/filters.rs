//! The parsed filters of a request.

use jiff::Timestamp;
use serde_json::Value;

use super::request::Request;
use crate::budget::Reservation;
use crate::catalog::Attributes;
use crate::error::ApiError;
use crate::filter::{Filter, Parser};
use crate::keyed::Keyed;
use crate::recommend::selector::Selector;
use crate::store::RowSet;

pub struct Filters {
    required: Vec<Filter>,
    pub boosts: Vec<(Filter, f32)>,
    /// Those that the request names.
    pub attributes: Vec<String>,
    pub now: Timestamp,
    /// If one has `$item`, they are parsed again once the item in view is known.
    pub uses_item: bool,
    /// Kept for that alone.
    standing: Option<Value>,
}

impl Filters {
    /// `standing` is the filter of the settings.
    pub fn parse(request: &Request, standing: Option<&Value>) -> Result<Self, ApiError> {
        Self::parse_about(request, standing, request.at.unwrap_or_else(Timestamp::now), None)
    }

    /// The same filters, with `$item` standing for this item.
    pub fn about(&self, request: &Request, item: Option<&Attributes>) -> Result<Self, ApiError> {
        Self::parse_about(request, self.standing.as_ref(), self.now, item)
    }

    /// The most that are held at once while the rows that pass are found.
    pub fn row_sets(&self) -> usize {
        self.required.iter().map(Filter::row_sets).max().unwrap_or(0)
    }

    pub fn require_anything(&self) -> bool {
        !self.required.is_empty()
    }

    pub fn passing(&self, selector: Selector, memory: &Reservation) -> RowSet {
        let existing = selector.overlay.existing_rows();
        self.required.iter().fold(existing, |rows, one| rows.and(&selector.select(one, memory)))
    }

    fn parse_about(
        request: &Request,
        standing: Option<&Value>,
        now: Timestamp,
        item: Option<&Attributes>,
    ) -> Result<Self, ApiError> {
        let [mut parser, mut of_settings] = [(); 2].map(|()| Parser::new(now, item));
        let own = request.filter.as_ref().map(|filter| parser.parse("filter", filter));
        let parsed = standing.map(|filter| of_settings.parse("--filter", filter));
        let required = own.into_iter().chain(parsed).collect::<Result<_, _>>()?;
        let mut boosts = Vec::new();
        for (at, Keyed(boost)) in request.boost.iter().flatten().enumerate() {
            boosts
                .push((parser.parse(&format!("boost[{at}].filter"), &boost.filter)?, boost.factor));
        }
        let uses_item = parser.uses_item || of_settings.uses_item;
        let attributes = parser.attributes.into_iter().chain(request.group_by.clone()).collect();
        let standing = standing.filter(|_| uses_item).cloned();
        Ok(Self { required, boosts, attributes, now, uses_item, standing })
    }
}
