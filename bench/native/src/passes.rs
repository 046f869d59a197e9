//! Trains the sequence model on a log in flat files, and reports each pass.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Args;
use nextup_index::mapped::Mapped;
use nextup_model::sequence::{Dataset, MOST_PASSES, Settings, Trainer};
use serde_json::json;

/// The last like is for the caller to test on, and the one before it is for validation.
const HELD_OUT: usize = 2;

#[derive(Args)]
pub struct Options {
    /// Has likes.u32, ends.u64 and content.f32. Each user has three likes or more
    log: PathBuf,
    items: u32,
    /// For the checkpoints, and then for the folder `bundle`
    folder: PathBuf,
    #[arg(long)]
    bytes: u64,
    #[arg(long)]
    threads: usize,
    #[arg(long, default_value_t = MOST_PASSES as usize)]
    passes: usize,
}

struct Log {
    items: u32,
    likes: Mapped<u32>,
    /// Where each user's likes end.
    ends: Mapped<u64>,
    content: Mapped<f32>,
}

impl Log {
    fn open(folder: &Path, items: u32) -> Result<Self> {
        Ok(Self {
            items,
            likes: Mapped::open_any_length(&folder.join("likes.u32"))?,
            ends: Mapped::open_any_length(&folder.join("ends.u64"))?,
            content: Mapped::open_any_length(&folder.join("content.f32"))?,
        })
    }
}

impl Dataset for Log {
    fn items(&self) -> u32 {
        self.items
    }

    fn id(&self, row: u32) -> nextup_model::Result<String> {
        Ok(row.to_string())
    }

    fn content_width(&self) -> usize {
        self.content.len() / self.items as usize
    }

    fn content(&self, row: u32) -> Option<&[f32]> {
        let width = self.content_width();
        self.content.get(row as usize * width..)?.get(..width)
    }

    fn users(&self) -> usize {
        self.ends.len()
    }

    fn likes(&self, user: usize) -> &[u32] {
        let start = user.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.likes[start as usize..self.ends[user] as usize - HELD_OUT]
    }

    fn held_out_count(&self) -> usize {
        self.users()
    }

    fn held_out(&self, user: usize) -> (&[u32], u32) {
        (self.likes(user), self.likes[self.ends[user] as usize - HELD_OUT])
    }
}

pub fn run(options: &Options) -> Result<()> {
    let Options { ref log, items, ref folder, bytes, threads, passes } = *options;
    let log = Log::open(log, items)?;
    let settings = Settings { folder, bytes, threads, seed: 0, earlier: None };
    let mut trainer = Trainer::open(&log, settings)?.context("there is nothing to train on")?;
    while !trainer.is_done() && trainer.passes().len() < passes {
        let (started, mut training) = (Instant::now(), 0.0);
        let pass = trainer.pass(&mut |_, _| training = started.elapsed().as_secs_f64())?;
        let seconds = started.elapsed().as_secs_f64();
        println!("{}", json!({"pass": pass, "seconds": seconds, "training_seconds": training}));
    }
    trainer.write_bundle(&folder.join("bundle"), None)?;
    Ok(())
}
