//! Runs the stages of a re-index, up to the one that publishes.

use anyhow::Result;

use super::checkpoint::{Checkpoint, ReindexStage};
use super::state::Build;
use super::train::Trained;
use super::{
    behavior, check, encode, gpu_fault, graph, pictures, prepare, sequence, snapshot, train,
};
use crate::generation::{self, Checksums, Fit};
use crate::store::files;

impl Build {
    /// Runs the checkpoint's stage, and moves the checkpoint on to the next.
    ///
    /// False if the process must end first, since ONNX Runtime and CUDA cannot be unloaded.
    pub fn advance(&self, checkpoint: &mut Checkpoint) -> Result<bool> {
        let mut after = checkpoint.clone();
        let outcome = self.run_stage(&mut after);
        if let Some(fault) = self.job.gpu_fault(&outcome) {
            return gpu_fault::fall_back(self, fault, checkpoint).map(|()| false);
        }
        *checkpoint = outcome.map(|()| after)?;
        let needs_whole_share = matches!(
            checkpoint.stage,
            ReindexStage::Pictures | ReindexStage::Graph | ReindexStage::Refit
        );
        Ok(!needs_whole_share || nextup_model::runtime_description().is_none())
    }

    fn run_stage(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        use ReindexStage::*;
        let (outcome, next) = match checkpoint.stage {
            Prepare => (prepare::run(self, checkpoint), Snapshot),
            Snapshot => (snapshot::run(self, checkpoint), Encode),
            Encode if checkpoint.settings()?.pictures.is_some() => {
                (encode::run(self, checkpoint), Pictures)
            }
            Encode => (encode::run(self, checkpoint), Graph),
            Pictures => (pictures::run(self, checkpoint), Graph),
            Graph => {
                let of_text = graph::run(self, checkpoint);
                (of_text.and_then(|()| pictures::build_graph(self, checkpoint)), Behavior)
            }
            Behavior => (behavior::build_tables(self, checkpoint), self.after_behavior()),
            Train => {
                let trained = train::run(self, checkpoint)?;
                checkpoint.is_abandoned = matches!(trained, Trained::TooFewEvents);
                (Ok(()), if matches!(trained, Trained::Done) { Sequence } else { Train })
            }
            Sequence => (sequence::run(self, checkpoint), Tune),
            Tune => {
                behavior::tune(self, checkpoint)?;
                (Ok(()), if sequence::is_refitted(self, checkpoint)? { Refit } else { Check })
            }
            Refit if self.trains && !train::can_refit(self, checkpoint) => {
                (files::remove_folder(&self.job.folder.join(Fit::Refitted.part(""))), Check)
            }
            Refit if self.trains && !train::refit(self, checkpoint)? => (Ok(()), Refit),
            Refit => (sequence::add_refitted(self, checkpoint), Check),
            Check => (check::run(self, checkpoint), Publish),
            Publish | Clean => return Ok(()),
        };
        outcome?;
        checkpoint.stage = next;
        files::sync(&self.job.folder)
    }

    fn after_behavior(&self) -> ReindexStage {
        if self.trains {
            ReindexStage::Train
        } else if self.sequence_from.is_some() {
            ReindexStage::Sequence
        } else {
            ReindexStage::Tune
        }
    }

    /// What another machine needs to go on from the checkpoint, or to serve its generation.
    pub fn files(&self, checkpoint: &Checkpoint) -> Result<Checksums> {
        let mut files = checkpoint.checksums.clone();
        let rest = if checkpoint.stage < ReindexStage::Publish { "" } else { generation::MANIFEST };
        files.seal(&self.job.folder, rest).map(|()| files)
    }
}
