//! `/v1/capabilities`: what requests can go on, so that a page offers only what works.

use std::sync::Arc;

use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use crate::behavior::Relation;
use crate::catalog::{Catalog, is_demo};
use crate::error::ErrorCode;
use crate::generation::SpaceName;
use crate::http::body::{RequestMemory, respond};
use crate::http::problem::ApiResult;
use crate::http::services::Readiness;
use crate::serving::{GenerationManager, Overlay};
use crate::store::{Database, blocking};

/// A thousand names, as rows and as JSON.
const NAMES_BYTES: u64 = 256 << 10;
/// Of the items with new events, so many are looked at for a basket.
const ROWS_FOR_BASKETS: usize = 1000;

#[derive(Serialize, ToSchema)]
struct Capabilities {
    generation: i64,
    /// The first thousand names that an attribute has had.
    attributes: Vec<String>,
    /// Whether the data is the demo's, whose events and clicks are simulated.
    simulated: bool,
    has: Signals,
}

#[derive(Serialize, ToSchema)]
#[schema(as = AvailableSignals)]
struct Signals {
    /// A model, for the strategy `model`.
    model: bool,
    /// A model that encodes `text`.
    text: bool,
    /// A like of some item, for `behavior` and `popular`.
    events: bool,
    /// Two items in one basket, for `together`.
    baskets: bool,
    /// The items' pictures, for `visual`.
    pictures: bool,
    /// A model from `nextup train`, for `sequence`.
    sequence: bool,
}

/// What the served generation can go on
#[utoipa::path(get, path = "/v1/capabilities", tag = "Recommend", responses((status = 200, description = "Its attributes and signals", body = Capabilities)))]
pub async fn capabilities(
    State(manager): State<Arc<GenerationManager>>,
    State(readiness): State<Arc<Readiness>>,
    State(database): State<Database>,
    RequestMemory(mut memory): RequestMemory,
) -> ApiResult {
    readiness.require().await?;
    memory.grow(NAMES_BYTES)?;
    let searcher =
        manager.active().ok_or_else(|| ErrorCode::NotReady.because("there is no generation"))?;
    let capabilities = Capabilities {
        generation: searcher.generation.id,
        attributes: Catalog::new(&database).attribute_names().await?,
        simulated: is_demo(&database).await?,
        has: blocking(move || Ok(Signals::of(&searcher.overlay()))).await?,
    };
    respond(&capabilities, memory)
}

impl Signals {
    fn of(overlay: &Overlay) -> Self {
        let (generation, live) = (overlay.generation(), overlay.live());
        let (bundle, behavior) = (&generation.bundle, &generation.behavior);
        let is_in_basket =
            |row| behavior.added_covisits(live, Relation::Basket, row).next().is_some();
        Self {
            model: bundle.vector_space().has_vectors() || bundle.reranker().is_some(),
            text: bundle.item_encoder().encodes_queries() && bundle.reranker().is_none(),
            events: !behavior.is_empty() || live.trend.rows().next().is_some(),
            baskets: !behavior.baskets.is_empty()
                || live.trend.rows().take(ROWS_FOR_BASKETS).any(is_in_basket),
            pictures: generation.spaces.contains_key(&SpaceName::Image),
            sequence: generation.spaces.contains_key(&SpaceName::Sequence),
        }
    }
}
