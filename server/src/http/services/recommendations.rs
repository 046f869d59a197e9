//! The recommender, behind the checks that every request for it passes.

use std::sync::Arc;

use axum::http::HeaderMap;

use super::readiness::Readiness;
use crate::budget::Reservation;
use crate::http::access::Keys;
use crate::http::problem::ApiResult;
use crate::jobs::Supervisor;
use crate::metrics::Metrics;
use crate::placement::{Assignment, Placer};
use crate::recommend::{Found, Recommender, Request, Response};

pub struct Recommendations {
    recommender: Arc<Recommender>,
    placer: Arc<Placer>,
    readiness: Arc<Readiness>,
    keys: Arc<Keys>,
    metrics: Arc<Metrics>,
    /// It lowers the worker's priority while requests are many.
    supervisor: Supervisor,
}

impl Recommendations {
    pub fn new(
        recommender: &Arc<Recommender>,
        placer: &Arc<Placer>,
        readiness: &Arc<Readiness>,
        keys: &Arc<Keys>,
        metrics: &Arc<Metrics>,
        supervisor: &Supervisor,
    ) -> Self {
        Self {
            recommender: recommender.clone(),
            placer: placer.clone(),
            readiness: readiness.clone(),
            keys: keys.clone(),
            metrics: metrics.clone(),
            supervisor: supervisor.clone(),
        }
    }

    /// Under the request's placement. The page is not counted yet.
    pub async fn recommend(
        &self,
        request: Request,
        headers: &HeaderMap,
        memory: Reservation,
    ) -> ApiResult<(Response, Assignment, Reservation)> {
        let check_key = |request: &Request| {
            request.user.as_ref().map(|_| self.keys.check_for_users(headers)).transpose()
        };
        check_key(&request)?;
        let (request, assignment) = self.placer.place(request).await?;
        // The placement may have named a user.
        check_key(&request)?;
        let (response, memory) = self.answer(request, memory).await?;
        Ok((response, assignment, memory))
    }

    /// For a request that is placed already, from a caller whose key is checked.
    pub async fn answer(
        &self,
        request: Request,
        memory: Reservation,
    ) -> ApiResult<(Response, Reservation)> {
        self.supervisor.count_request();
        if request.generation.is_none() && !self.readiness.is_ready() {
            request.check()?;
            self.readiness.require().await?;
        }
        Ok(self.recommender.recommend(request, memory).await?)
    }

    /// Gives a page that is about to be sent its id, and counts it.
    pub fn count_as_served(&self, assignment: &Assignment, response: &mut Response) {
        let sources = response.items.iter().map(|item| item.source as usize);
        self.metrics.count_page(sources, response.uses_fallback, response.unknown_items.len());
        self.placer.count(assignment, response);
    }

    pub async fn look_up(
        &self,
        words: String,
        limit: usize,
        memory: Reservation,
    ) -> ApiResult<(Found, Reservation)> {
        self.readiness.require().await?;
        Ok(self.recommender.look_up(words, limit, memory).await?)
    }
}
