//! `/v1/admin/evaluate`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use serde::Deserialize;
use utoipa::ToSchema;

use super::jobs::accepted;
use crate::catalog::time::date;
use crate::error::{ApiError, ErrorCode, api_bail};
use crate::evaluate::{Protocol, Split, Task};
use crate::generation::registry::Registry;
use crate::http::body::{RequestMemory, read_json};
use crate::http::problem::ApiResult;
use crate::http::services::JobDefaults;
use crate::jobs::{EvaluateRequest, Job, Queue};
use crate::recommend::Name;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Evaluate {
    /// A kept generation, by id or label. By default the active one.
    generation: Option<Name>,
    /// `next-item`, which is the default, `basket-completion` or `next-basket`.
    #[schema(value_type = Option<String>)]
    task: Option<Task>,
    /// `leave-one-out`, `time` or `replay`. By default the first, or `time` for baskets or with a `cutoff`.
    #[schema(value_type = Option<String>)]
    split: Option<Split>,
    /// A date or a time. By default it comes before the latest tenth of the events.
    cutoff: Option<String>,
    /// The length of a page.
    #[schema(minimum = 1, maximum = 1000, default = 10)]
    k: Option<usize>,
    #[schema(minimum = 1, maximum = 200_000, default = 50_000)]
    max_users: Option<usize>,
}

/// Queue a job that measures a generation on held-out events
#[utoipa::path(
    post,
    path = "/v1/admin/evaluate",
    tag = "Jobs and generations",
    request_body(content = Evaluate, example = json!({"task": "next-item", "k": 10})),
    responses((status = 202, description = "The job", body = Job)),
)]
pub async fn evaluate(
    State(queue): State<Queue>,
    State(registry): State<Registry>,
    State(defaults): State<Arc<JobDefaults>>,
    RequestMemory(mut memory): RequestMemory,
    body: Body,
) -> ApiResult {
    let asked: Evaluate = read_json(body, &mut memory).await?;
    let protocol = asked.protocol()?;
    let id = match asked.generation {
        Some(Name(name)) => registry.find(&name).await?.id,
        None => (registry.pointer().await?.active_generation)
            .ok_or_else(|| ErrorCode::NotReady.because("no generation is active yet"))?,
    };
    let request = EvaluateRequest { evaluation: (id, protocol), events: defaults.events.clone() };
    Ok(accepted(queue.submit(&request).await?))
}

impl Evaluate {
    fn protocol(&self) -> Result<Protocol, ApiError> {
        let cutoff = self.cutoff.as_deref().map(date);
        if cutoff == Some(None) {
            api_bail!(InvalidRequest, "cutoff must be a date such as 2026-01-31, or RFC 3339");
        }
        let (task, cutoff) = (self.task.unwrap_or_default(), cutoff.flatten());
        let (k, max_users) = (self.k.unwrap_or(10), self.max_users.unwrap_or(50_000));
        for (field, value, most) in [("k", k, 1000), ("max_users", max_users, 200_000)] {
            if !(1..=most).contains(&value) {
                api_bail!(InvalidRequest, "{field} must be from 1 to {most}, not {value}");
            }
        }
        let is_by_time = cutoff.is_some() || task != Task::NextItem;
        let split = self.split.unwrap_or(if is_by_time { Split::Time } else { Split::LeaveOneOut });
        match split {
            Split::LeaveOneOut if cutoff.is_some() => {
                api_bail!(InvalidRequest, "cutoff is for the split time or replay")
            }
            Split::LeaveOneOut | Split::Replay if task != Task::NextItem => {
                api_bail!(InvalidRequest, "split must be time for baskets")
            }
            _ => Ok(Protocol { task, split, cutoff, k, max_users }),
        }
    }
}
