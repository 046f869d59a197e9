//! The recommender, behind the checks that every request for it passes.

use std::sync::Arc;

use axum::http::HeaderMap;

use super::readiness::Readiness;
use crate::budget::Reservation;
use crate::http::access::Keys;
use crate::http::problem::ApiResult;
use crate::jobs::Supervisor;
use crate::recommend::{Found, Recommender, Request, Response};

pub struct Recommendations {
    recommender: Arc<Recommender>,
    readiness: Arc<Readiness>,
    keys: Arc<Keys>,
    /// It lowers the worker's priority while requests are many.
    supervisor: Supervisor,
}

impl Recommendations {
    pub fn new(
        recommender: &Arc<Recommender>,
        readiness: &Arc<Readiness>,
        keys: &Arc<Keys>,
        supervisor: &Supervisor,
    ) -> Self {
        Self {
            recommender: recommender.clone(),
            readiness: readiness.clone(),
            keys: keys.clone(),
            supervisor: supervisor.clone(),
        }
    }

    pub async fn recommend(
        &self,
        request: Request,
        headers: &HeaderMap,
        memory: Reservation,
    ) -> ApiResult<(Response, Reservation)> {
        self.supervisor.count_request();
        if request.user.is_some() {
            self.keys.check_for_users(headers)?;
        }
        if request.generation.is_none() && !self.readiness.is_ready() {
            request.check()?;
            self.readiness.require().await?;
        }
        Ok(self.recommender.recommend(request, memory).await?)
    }

    /// Gives a page that is about to be sent its id, and counts it.
    pub fn count_as_served(&self, response: &mut Response) {
        self.recommender.count_as_served(response);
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
