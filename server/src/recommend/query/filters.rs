//! The parsed filters of a request.

use jiff::Timestamp;
use serde_json::Value;

use super::request::Request;
use crate::error::ApiError;
use crate::filter::{Filter, MAX_DEPTH, Parser};
use crate::keyed::Keyed;
use crate::serving::Overlay;
use crate::store::RowSet;

pub struct Filters {
    required: Vec<Filter>,
    pub boosts: Vec<(Filter, f32)>,
    /// Those that the request names.
    pub attributes: Vec<String>,
}

impl Filters {
    /// `standing` is the filter of the settings.
    pub fn parse(request: &Request, standing: Option<&Value>) -> Result<Self, ApiError> {
        let now = Timestamp::now();
        let mut parser = Parser::new(now);
        let own = request.filter.as_ref().map(|filter| parser.parse("filter", filter));
        let standing = standing.map(|filter| Parser::new(now).parse("--filter", filter));
        let required = own.into_iter().chain(standing).collect::<Result<_, _>>()?;
        let mut boosts = Vec::new();
        for (at, Keyed(boost)) in request.boost.iter().flatten().enumerate() {
            boosts
                .push((parser.parse(&format!("boost[{at}].filter"), &boost.filter)?, boost.factor));
        }
        let attributes = parser.attributes.into_iter().chain(request.group_by.clone()).collect();
        Ok(Self { required, boosts, attributes })
    }

    /// The most row sets that they hold at once.
    pub fn row_sets(&self) -> usize {
        let is_empty = self.required.is_empty() && self.boosts.is_empty();
        if is_empty { 0 } else { self.boosts.len() + 2 * MAX_DEPTH }
    }

    pub fn passing(&self, overlay: &Overlay) -> RowSet {
        self.required
            .iter()
            .fold(overlay.existing_rows(), |rows, filter| rows.and(&overlay.select(filter)))
    }
}
