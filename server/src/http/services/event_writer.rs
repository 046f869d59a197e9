//! Stores the events of calls that wait together in one transaction, so that they share its sync.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};

use crate::budget::Reservation;
use crate::catalog::{Added, Event, EventWeights, Events, LiveCall};
use crate::error::{ApiError, ErrorCode};
use crate::store::Database;

/// A group takes no further call past this, since other writers wait for it.
const MOST_EVENTS: usize = 500;

/// The queue is bounded by the memory that its calls hold.
pub struct EventWriter {
    queue: mpsc::UnboundedSender<Waiting>,
}

struct Waiting {
    call: LiveCall,
    memory: Reservation,
    answer: oneshot::Sender<(Result<Added, ApiError>, Reservation)>,
}

impl EventWriter {
    pub fn start(
        database: &Database,
        weights: impl Fn() -> EventWeights + Send + 'static,
    ) -> Arc<Self> {
        let (queue, mut waiting) = mpsc::unbounded_channel();
        let events = Events::new(database);
        tokio::spawn(async move {
            let mut held_back = None;
            while let Some(first) = match held_back.take() {
                None => waiting.recv().await,
                first => first,
            } {
                let group;
                (group, held_back) = gather(first, || waiting.try_recv().ok());
                // A panic then fails its own group, and not every later call.
                _ = tokio::spawn(store(events.clone(), group, weights())).await;
            }
        });
        Arc::new(Self { queue })
    }

    /// Returns once the events are durable. All are stored or none.
    pub async fn add(
        &self,
        call: LiveCall,
        memory: Reservation,
    ) -> Result<(Added, Reservation), ApiError> {
        let (answer, answered) = oneshot::channel();
        _ = self.queue.send(Waiting { call, memory, answer });
        let failed = |_| ErrorCode::Internal.because("storing the events failed");
        let (added, memory) = answered.await.map_err(failed)?;
        Ok((added?, memory))
    }
}

/// A group, and the call that must wait for the next. The copies of a basket's line are matched
/// only against what is stored, so two calls about one basket are never in one group.
fn gather(
    first: Waiting,
    mut next: impl FnMut() -> Option<Waiting>,
) -> (Vec<Waiting>, Option<Waiting>) {
    let baskets_of = |waiting: &Waiting| {
        let basket = |event: &Event| Some((event.user.clone(), event.basket.clone()?));
        HashSet::<_>::from_iter(waiting.call.events.iter().filter_map(basket))
    };
    let (mut count, mut group) = (first.call.events.len(), vec![first]);
    if count >= MOST_EVENTS {
        return (group, None);
    }
    let mut baskets = baskets_of(&group[0]);
    while let Some(waiting) = next() {
        count += waiting.call.events.len();
        if count > MOST_EVENTS {
            return (group, Some(waiting));
        }
        let own = baskets_of(&waiting);
        if !own.is_disjoint(&baskets) {
            return (group, Some(waiting));
        }
        baskets.extend(own);
        group.push(waiting);
    }
    (group, None)
}

async fn store(events: Events, mut group: Vec<Waiting>, weights: EventWeights) {
    group.retain(|waiting| !waiting.answer.is_closed());
    let (calls, callers): (Vec<_>, Vec<_>) =
        group.into_iter().map(|Waiting { call, memory, answer }| (call, (answer, memory))).unzip();
    let outcomes = events.add_calls(calls, &weights).await;
    for ((answer, memory), outcome) in callers.into_iter().zip(outcomes) {
        _ = answer.send((outcome, memory));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::budget::Ledger;

    fn waiting(count: usize, basket: Option<&str>) -> Waiting {
        let fields = json!({"user": "ann", "item": "mug", "basket": basket});
        let event = Event::from_object(fields.as_object().unwrap()).unwrap();
        Waiting {
            call: LiveCall { events: vec![event; count], is_from_browser: false },
            memory: Ledger::new(1).reserve("request", 0).unwrap(),
            answer: oneshot::channel().0,
        }
    }

    #[test]
    fn a_group_ends_before_too_many_events_and_before_a_basket_that_it_has() {
        let sizes = |calls: &[(usize, Option<&str>)]| {
            let mut calls = calls.iter().map(|&(count, basket)| waiting(count, basket));
            let (group, held_back) = gather(calls.next().unwrap(), || calls.next());
            (group.len(), held_back.into_iter().count() + calls.count())
        };
        assert_eq!(sizes(&[(1, None), (1, Some("a")), (2, Some("b")), (1, None)]), (4, 0));
        assert_eq!(sizes(&[(1, Some("a")), (1, None), (1, Some("a")), (1, None)]), (2, 2));
        assert_eq!(sizes(&[(1, None), (MOST_EVENTS, None)]), (1, 1));
        assert_eq!(sizes(&[(2 * MOST_EVENTS, None), (1, None)]), (1, 1));
    }
}
