//! Training, one pass over the events at a time.

use std::fs;
use std::path::Path;

use rand::prelude::*;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::checkpoint::Checkpoints;
use super::dataset::Dataset;
use super::earlier::Earlier;
use super::embedding::Network;
use super::export;
use super::items::{Items, OwnRows};
use super::optimizer::{Rates, State};
use super::plan::Plan;
use super::schedule::{self, Pass};
use super::shard::Shard;
use super::validation::Validation;
use super::weights::{Random, Transposed, Weights};
use super::windows::Windows;
use crate::{Bundle, Error, Result};

const DROPOUT: f32 = 0.15;
/// The average of the weights reaches back about so many passes.
const AVERAGED_PASSES: f32 = 2.0;

pub struct Settings<'a> {
    /// For the checkpoints and for nameless working files.
    pub folder: &'a Path,
    /// The most heap that training may take.
    pub bytes: u64,
    pub threads: usize,
    pub seed: u64,
    pub earlier: Option<Earlier<'a>>,
}

/// The same data, seed, threads and budget give the same weights, with or without a resume.
pub struct Trainer<'a> {
    items: Items<'a>,
    windows: Windows<'a>,
    validation: Validation,
    state: State,
    shards: Vec<Shard<'a>>,
    pool: ThreadPool,
    plan: Plan,
    seed: u64,
    checkpoints: Checkpoints,
    passes: Vec<Pass>,
    /// Another run's passes, which take the place of validation.
    followed: Option<Vec<Pass>>,
}

impl<'a> Trainer<'a> {
    /// Resumes if the folder has a checkpoint. `None` if no user has two likes, or if no held-out
    /// example can be scored.
    pub fn open(data: &'a dyn Dataset, settings: Settings) -> Result<Option<Self>> {
        let Settings { folder, bytes, threads, seed, earlier } = settings;
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let (items, content_width) = (Items::count(data, folder)?, data.content_width());
        let plan = Plan::new(bytes, threads, items.events, content_width)?;
        let mut random = Random::seed_from_u64(seed);
        let validation = Validation::new(&items, folder, &mut random)?;
        let Some(validation) = validation.filter(|_| items.events > 0) else { return Ok(None) };

        let weights = Weights::random(content_width, items.content_length(), &mut random);
        let mut state = State::new(weights, OwnRows::zeros(&items, folder)?);
        let checkpoints = Checkpoints { folder: folder.to_owned() };
        let passes = checkpoints.resume(&mut state, &items)?;
        if passes.is_empty() {
            state.own.start(&items, &mut random);
            earlier.map(|earlier| earlier.load(&items, &mut state)).transpose()?;
        }
        let pool =
            ThreadPoolBuilder::new().num_threads(plan.threads).thread_name(|_| "train".into());
        Ok(Some(Self {
            items,
            windows: Windows::new(data, folder)?,
            validation,
            state,
            shards: (0..plan.threads).map(|_| Shard::new(content_width)).collect(),
            pool: pool.build().map_err(|error| Error::io(folder)(std::io::Error::other(error)))?,
            plan,
            seed,
            checkpoints,
            passes,
            followed: None,
        }))
    }

    /// Repeats another run up to its best pass, slowing where that did. It validates nothing, so it may
    /// learn from the events that the other held out.
    pub fn following(self, passes: &[Pass]) -> Self {
        let count = schedule::best(passes).map_or(0, |best| best.number as usize);
        Self { followed: Some(passes.iter().take(count).copied().collect()), ..self }
    }

    /// How many passes the run may come to.
    pub fn most_passes(&self) -> usize {
        self.followed.as_ref().map_or(schedule::MOST_PASSES as usize, Vec::len)
    }

    /// All the finished passes, including those before a resume.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// Whether the held-out events have stopped improving.
    pub fn is_done(&self) -> bool {
        match &self.followed {
            Some(followed) => self.passes.len() >= followed.len(),
            None => schedule::is_done(&self.passes, self.items.events),
        }
    }

    /// Trains on every event once, validates, and saves a checkpoint. `progress` gets the events
    /// done and their total. After an error, open the trainer again.
    pub fn pass(&mut self, progress: &mut dyn FnMut(u64, u64)) -> Result<Pass> {
        let number = self.passes.len() as u32 + 1;
        let loss = self.train(number, progress);
        let pass = match self.followed.as_ref().and_then(|passes| passes.get(self.passes.len())) {
            Some(&followed) => Pass { loss, ..followed },
            None => self.validate(number, loss),
        };
        if !(loss + pass.held_out_loss).is_finite() {
            let cause = "the loss is not finite, so a content vector or an earlier weight is not";
            return Err(Error::Request(cause.into()));
        }
        self.checkpoints.save(&self.state, &self.items, &[&self.passes[..], &[pass]].concat())?;
        self.passes.push(pass);
        Ok(pass)
    }

    fn validate(&mut self, number: u32, loss: f64) -> Pass {
        let Self { items, state, validation, shards, plan, .. } = self;
        let network = Network { items, own: &state.own.vectors, weights: &state.average };
        let held_out = self.pool.install(|| validation.run(network, shards, plan.shard_events));
        let best = schedule::best(&self.passes);
        Pass {
            number,
            loss,
            held_out_loss: held_out.loss,
            held_out_ndcg: held_out.ndcg,
            held_out_gain: held_out.gain,
            is_best: best.is_none_or(|best| held_out.gain > best.held_out_gain),
        }
    }

    /// Returns the mean loss.
    fn train(&mut self, number: u32, progress: &mut dyn FnMut(u64, u64)) -> f64 {
        let Self { items, state, shards, plan, .. } = self;
        let mut random = Random::seed_from_u64(self.seed ^ u64::from(number) << 32);
        self.windows.shuffle(&mut random);
        let steps = items.events as f32 / (plan.threads * plan.shard_events) as f32;
        let rates = Rates {
            share: schedule::rate_share(&self.passes, items.events),
            averaging: (AVERAGED_PASSES * steps).recip().min(1.0),
            content_length: items.content_length(),
            events_per_item: items.events as f32 / items.rows.len() as f32,
        };
        let (mut windows, mut transposed) = (self.windows.iter().peekable(), Transposed::default());
        let (mut loss, mut done) = (0.0, 0);
        while windows.peek().is_some() {
            let mut events = 0;
            for shard in shards.iter_mut() {
                shard.seed = random.random();
                shard.windows.clear();
                let limit = events + plan.shard_events;
                while let Some(window) =
                    windows.next_if(|next| events + next.targets().len() <= limit)
                {
                    events += window.targets().len();
                    shard.windows.push(window);
                }
            }
            loss += self.pool.install(|| {
                transposed.update(&state.weights);
                let network = Network { items, own: &state.own.vectors, weights: &state.weights };
                let each =
                    shards.par_iter_mut().map(|shard| shard.run(network, &transposed, DROPOUT));
                let losses: Vec<f64> = each.collect();
                state.step(shards, events, rates);
                losses.iter().sum::<f64>()
            });
            done += events as u64;
            progress(done, items.events);
        }
        loss / items.events as f64
    }

    /// Writes the weights of the best pass so far. `trained_until` is in Unix seconds.
    pub fn write_bundle(&self, folder: &Path, trained_until: Option<i64>) -> Result<Bundle> {
        let best = schedule::best(&self.passes);
        let best = best.ok_or_else(|| Error::Request("no pass has been trained yet".into()))?;
        let trained = self.checkpoints.trained(best, &self.items)?;
        let (own, weights) = (trained.own(&self.items)?, &trained.weights);
        export::write(Network { items: &self.items, own, weights }, folder, trained_until)
    }
}
