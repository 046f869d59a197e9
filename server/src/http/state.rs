//! The parts that a handler can ask for, each as `State<Part>`.

use std::sync::Arc;

use axum::extract::FromRef;

use super::access::Keys;
use super::services::{
    EventWriter, Gate, ItemWriter, JobDefaults, Logins, MemoryMonitor, Overview, Readiness,
    Recommendations,
};
use crate::budget::{Budget, Ledger};
use crate::catalog::{Catalog, Events};
use crate::generation::registry::Registry;
use crate::jobs::{Queue, Supervisor};
use crate::metrics::Metrics;
use crate::placement::{Editor, Experiments, Placer};
use crate::recommend::Recommender;
use crate::serving::GenerationManager;
use crate::store::{DataDir, Database};

/// What a server's routes share with its background tasks.
pub struct Components {
    pub manager: Arc<GenerationManager>,
    pub recommender: Arc<Recommender>,
    pub placer: Arc<Placer>,
    pub request_memory: Ledger,
    pub supervisor: Supervisor,
    pub keys: Arc<Keys>,
    pub gate: Arc<Gate>,
    pub metrics: Arc<Metrics>,
    pub job_defaults: Arc<JobDefaults>,
    pub budget: Budget,
}

#[derive(Clone)]
pub struct AppState(Arc<Parts>);

/// Declares the parts, and lets axum extract each by its type.
macro_rules! parts {
    ($($name:ident: $part:ty,)+) => {
        struct Parts {
            $($name: $part,)+
        }

        $(impl FromRef<AppState> for $part {
            fn from_ref(state: &AppState) -> Self {
                Clone::clone(&state.0.$name)
            }
        })+
    };
}

parts! {
    database: Database,
    catalog: Catalog,
    events: Events,
    registry: Registry,
    queue: Queue,
    manager: Arc<GenerationManager>,
    recommender: Arc<Recommender>,
    placer: Arc<Placer>,
    editor: Editor,
    experiments: Experiments,
    keys: Arc<Keys>,
    gate: Arc<Gate>,
    logins: Arc<Logins>,
    metrics: Arc<Metrics>,
    job_defaults: Arc<JobDefaults>,
    request_memory: Ledger,
    readiness: Arc<Readiness>,
    recommendations: Arc<Recommendations>,
    item_writer: Arc<ItemWriter>,
    event_writer: Arc<EventWriter>,
    memory_monitor: Arc<MemoryMonitor>,
    overview: Arc<Overview>,
}

impl AppState {
    pub fn new(components: &Components, database: &Database, dir: &DataDir) -> Self {
        let Components {
            manager,
            recommender,
            placer,
            request_memory,
            supervisor,
            keys,
            gate,
            metrics,
            job_defaults,
            budget,
        } = components;
        let readiness = Arc::new(Readiness::new(manager, database, dir));
        let monitor = MemoryMonitor::new(*budget, request_memory, supervisor, &manager.model);
        let weigher = recommender.clone();
        Self(Arc::new(Parts {
            database: database.clone(),
            catalog: Catalog::new(database),
            events: Events::new(database),
            registry: Registry::new(database, dir),
            queue: Queue::new(database),
            manager: manager.clone(),
            recommender: recommender.clone(),
            placer: placer.clone(),
            editor: Editor::new(database),
            experiments: Experiments::new(database),
            keys: keys.clone(),
            gate: gate.clone(),
            logins: Arc::new(Logins::new(database, recommender, placer)),
            metrics: metrics.clone(),
            job_defaults: job_defaults.clone(),
            recommendations: Arc::new(Recommendations::new(
                recommender,
                placer,
                &readiness,
                keys,
                metrics,
                supervisor,
            )),
            item_writer: Arc::new(ItemWriter::new(manager, database)),
            event_writer: EventWriter::start(database, move || weigher.event_weights()),
            memory_monitor: Arc::new(monitor),
            overview: Arc::new(Overview::new(database, dir, supervisor)),
            request_memory: request_memory.clone(),
            readiness,
        }))
    }
}
