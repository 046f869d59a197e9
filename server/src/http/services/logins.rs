//! Gives a visitor's events and arms to the user who has logged in.

use std::sync::Arc;

use anyhow::Result;

use crate::budget::Reservation;
use crate::catalog::{Events, PAGE_EVENTS};
use crate::placement::Placer;
use crate::recommend::Recommender;
use crate::store::Database;

/// A page of ordinary events, on its way from one user to the other.
const PAGE_BYTES: u64 = PAGE_EVENTS as u64 * 512;

pub struct Logins {
    events: Events,
    recommender: Arc<Recommender>,
    placer: Arc<Placer>,
}

impl Logins {
    pub fn new(database: &Database, recommender: &Arc<Recommender>, placer: &Arc<Placer>) -> Self {
        let events = Events::new(database);
        Self { events, recommender: recommender.clone(), placer: placer.clone() }
    }

    /// Returns how many events have moved.
    pub async fn merge(&self, visitor: &str, user: &str, memory: &mut Reservation) -> Result<u64> {
        if visitor == user {
            return Ok(0);
        }
        memory.grow(PAGE_BYTES)?;
        // A user who was served a moment ago has an arm already.
        if self.placer.counter.has_pending_arm(user) {
            self.placer.counter.store().await?;
        }
        self.events.merge(visitor, user, &self.recommender.event_weights()).await
    }
}
