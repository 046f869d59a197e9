//! Applies placements and experiments to requests, and counts the responses.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use arc_swap::ArcSwap;

use super::definition::{Definition, Variant};
use super::editor::Editor;
use super::snapshot::Snapshot;
use crate::budget::{Ledger, Reservation};
use crate::catalog::{ArmId, Counter, Served, Trials};
use crate::recommend::{Request, Response, Source};
use crate::store::{Database, sql};

/// New trials change the pages, which would then overlap. So they are read soon after events, which
/// change the pages anyway, and otherwise seldom.
const READ_TRIALS_AFTER_EVENTS: Duration = Duration::from_secs(1);
const READ_TRIALS_EVERY: Duration = Duration::from_secs(60);

pub struct Placer {
    database: Database,
    ledger: Ledger,
    snapshot: ArcSwap<Snapshot>,
    trials: ArcSwap<Trials>,
    followed: tokio::sync::Mutex<Followed>,
    pub counter: Counter,
}

#[derive(Default)]
struct Followed {
    /// That of the snapshot, with its memory.
    stamp: Option<(i64, Reservation)>,
    /// When the trials were read, and how far the event log had come.
    trials_at: Option<(Instant, i64)>,
}

/// What is to be counted of a request, once it is answered.
#[derive(Default)]
pub struct Assignment {
    user: Option<String>,
    is_saved: bool,
    arm_name: Option<String>,
    /// `None` for a request with no user, which gets the control and is not counted.
    arm: Option<ArmId>,
}

impl Placer {
    /// What it holds counts in `ledger`.
    pub async fn open(database: &Database, ledger: &Ledger) -> Result<Self> {
        let (snapshot, trials, followed) = Default::default();
        let counter = Counter::new(database, ledger);
        let placer = Self {
            database: database.clone(),
            ledger: ledger.clone(),
            snapshot,
            trials,
            followed,
            counter,
        };
        placer.follow().await.map(|()| placer)
    }

    /// When this returns, every change committed before the call applies to every request.
    pub async fn follow(&self) -> Result<()> {
        let mut followed = self.followed.lock().await;
        let (stamp, event_offset): (i64, i64) =
            sql("SELECT placements_stamp, activity FROM state").one(&self.database).await?;
        if followed.stamp.as_ref().is_none_or(|(seen, _)| *seen != stamp) {
            let snapshot = Snapshot::read(&self.database).await?;
            // A block must come into force even while requests have all the memory.
            let memory = self.ledger.reserve_regardless("placements", snapshot.bytes);
            self.snapshot.store(Arc::new(snapshot));
            followed.stamp = Some((stamp, memory));
        }
        let is_due = |&(at, offset): &(Instant, i64)| {
            at.elapsed()
                > if offset == event_offset { READ_TRIALS_EVERY } else { READ_TRIALS_AFTER_EVENTS }
        };
        if !self.snapshot.load().explores() {
            followed.trials_at.take().into_iter().for_each(|_| self.trials.store(Arc::default()));
        } else if followed.trials_at.as_ref().is_none_or(is_due)
            && let Some(trials) = Trials::read(&self.database, &self.ledger).await?
        {
            self.trials.store(Arc::new(trials));
            followed.trials_at = Some((Instant::now(), event_offset));
        }
        Ok(())
    }

    /// The request as its placement, and the user's arm, complete it. It writes nothing.
    pub async fn place(&self, request: Request) -> Result<(Request, Assignment)> {
        self.place_in(&self.snapshot.load_full(), request).await
    }

    /// The same, or `None` unless its placement is public.
    pub async fn place_public(&self, request: Request) -> Result<Option<(Request, Assignment)>> {
        let snapshot = self.snapshot.load_full();
        match request.placement.as_ref().and_then(|name| snapshot.placements.get(&name.0)) {
            Some(placement) if placement.is_public => {
                self.place_in(&snapshot, request).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    pub fn has_public(&self) -> bool {
        self.snapshot.load().placements.values().any(|placement| placement.is_public)
    }

    async fn place_in(
        &self,
        snapshot: &Snapshot,
        request: Request,
    ) -> Result<(Request, Assignment)> {
        let user = request.user.as_ref().map(|user| user.0.clone());
        let Some(placement) =
            request.placement.as_ref().and_then(|name| snapshot.placements.get(&name.0))
        else {
            return Ok((request, Assignment { user, ..Assignment::default() }));
        };
        let (mut variant, mut assignment) =
            (&placement.variant, Assignment { user, is_saved: true, ..Assignment::default() });
        if let Some(experiment) = &placement.experiment {
            if let Some(user) = &assignment.user {
                assignment.arm = Some(experiment.split.arm_of(&self.database, user).await?);
            }
            if let Some((name, arm)) =
                experiment.arms.get(assignment.arm.map_or(0, |id| id.arm.into()))
            {
                (variant, assignment.arm_name) = (arm, Some(name.clone()));
            }
        }
        Ok((self.apply(variant, request), assignment))
    }

    /// The request as a placement that is not saved would complete it.
    pub async fn place_as(&self, definition: &Definition, request: Request) -> Result<Request> {
        Ok(self.apply(&Editor::new(&self.database).variant_of(definition).await?, request))
    }

    /// Counts a response that is about to be sent, and gives it its id.
    pub fn count(&self, assignment: &Assignment, response: &mut Response) {
        let items = Vec::from_iter(
            response.items.iter().map(|item| (&*item.id, item.source == Source::Explore)),
        );
        response.recommendation_id = self.counter.serve(&Served {
            placement: response.placement.as_deref(),
            is_saved: assignment.is_saved,
            generation: response.generation,
            user: assignment.user.as_deref(),
            arm: assignment.arm,
            items: &items,
        });
        assignment.name_arm(response);
    }

    fn apply(&self, variant: &Variant, request: Request) -> Request {
        let trials = (variant.merchandising.explore > 0.0).then(|| self.trials.load_full());
        Request { trials, ..variant.apply(request) }
    }
}

impl Assignment {
    pub fn name_arm(&self, response: &mut Response) {
        response.arm.clone_from(&self.arm_name);
    }
}
