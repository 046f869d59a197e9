//! The one stage of a job that evaluates a generation. It builds none.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::behavior::read_log;
use super::{Build, Checkpoint};
use crate::evaluate::{Protocol, evaluate};
use crate::generation::Generation;
use crate::serving::Overlay;
use crate::store::files;

impl Build {
    /// False if the GPU has failed, and a new process is to do it on the CPU.
    pub fn evaluate(&self, id: i64, folder: &Path, protocol: Protocol) -> Result<bool> {
        self.minding_gpu(&mut Checkpoint::default(), |_| self.run_evaluation(id, folder, protocol))
    }

    fn run_evaluation(&self, id: i64, folder: &Path, protocol: Protocol) -> Result<()> {
        let generation = Arc::new(Generation::open(id, folder)?);
        let rules = self.event_choice.over(generation.manifest.settings.events.clone());
        let reading = |done| self.progress.advance(0.2 * done);
        let (log, _) =
            read_log(self, &generation.items, &generation.bundle, &rules.weights, &reading)?;
        let (overlay, scoring) = (Overlay::new(generation, &self.folder)?, |done| {
            self.progress.advance(0.2 + 0.8 * done)
        });
        let evaluation = self.with_subject(&overlay, |subject| {
            evaluate(subject, &log, rules.half_life, protocol, &scoring)
        })?;
        self.progress.update(|report| report.evaluation = Some(evaluation));
        files::remove_folder(&self.folder)
    }
}
