//! What a ranker is trained on: for each held-out event, the features of its candidates, in files.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use nextup_index::mapped::MappedMut;
use nextup_model::ranker::{Example, RankerNetwork, StoredRanker};
use rand::prelude::*;
use tempfile::TempDir;

use crate::recommend::signals::{Profile, SignalSet};
use crate::recommend::{FIRST_WINDOW, FeatureTable, ResolvedQuery, ScoringContext};
use crate::store::{ArrayWriter, RowSet};

/// Rows drawn at random teach the ranker about the rest of the catalogue, where filters lead.
const RANDOM_ROWS: usize = 12;
/// Most held-out items are not among the candidates. One in this many of those is learnt from.
const MISS_EVERY: u64 = 4;

type Candidates = (FeatureTable, Vec<f32>);

/// Where an example is in the two files, and whether it is for validation.
type Span = (Range<usize>, Range<usize>, bool);

pub struct ExampleWriter {
    features: ArrayWriter<f32>,
    multiplicities: ArrayWriter<f32>,
    spans: Vec<Span>,
    folder: TempDir,
}

pub struct Examples {
    features: MappedMut<f32>,
    multiplicities: MappedMut<f32>,
    spans: Vec<Span>,
    _folder: TempDir,
}

impl ExampleWriter {
    pub fn create(parent: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(parent)?;
        let create = |name| ArrayWriter::create(&folder.path().join(name));
        let (features, multiplicities) = (create("features")?, create("multiplicities")?);
        Ok(Self { features, multiplicities, spans: Vec::new(), folder })
    }

    pub fn push(&mut self, (table, multiplicities): &Candidates, validates: bool) -> Result<()> {
        let starts = (self.features.written(), self.multiplicities.written());
        self.features.extend(table.values())?;
        self.multiplicities.extend(multiplicities)?;
        let ends = (self.features.written(), self.multiplicities.written());
        self.spans.push((starts.0..ends.0, starts.1..ends.1, validates));
        Ok(())
    }

    pub fn finish(self) -> Result<Examples> {
        let (features, multiplicities) = (self.features.finish()?, self.multiplicities.finish()?);
        Ok(Examples { features, multiplicities, spans: self.spans, _folder: self.folder })
    }
}

impl Examples {
    pub fn training(&self) -> Vec<Example<'_>> {
        self.those(|validates| !validates)
    }

    pub fn validation(&self) -> Vec<Example<'_>> {
        self.those(|validates| validates)
    }

    /// In the order in which they were pushed.
    pub fn all(&self) -> Vec<Example<'_>> {
        self.those(|_| true)
    }

    fn those(&self, is_wanted: fn(bool) -> bool) -> Vec<Example<'_>> {
        let example = |(features, multiplicities, _): &Span| Example {
            features: &self.features[features.clone()],
            log_multiplicities: &self.multiplicities[multiplicities.clone()],
        };
        self.spans.iter().filter(|span| is_wanted(span.2)).map(example).collect()
    }
}

pub fn stored(network: RankerNetwork, signals: SignalSet) -> StoredRanker {
    let features = signals.features().map(|feature| feature.name.to_owned());
    StoredRanker { features: features.collect(), network }
}

/// The features and log multiplicities of a history's candidates as serving finds them, with `next`
/// first. `None` if there is nothing to learn from it.
pub fn example(
    scoring: ScoringContext,
    signals: SignalSet,
    rows: &RowSet,
    mut query: ResolvedQuery,
    next: u32,
    seed: u64,
) -> Result<Option<Candidates>> {
    // Dislikes steer a request with fixed weights, apart from the ranker.
    query.history.entries.retain(|entry| entry.weight > 0.0);
    let profile =
        if query.history.seen.contains(next) { None } else { Profile::new(scoring, &query)? };
    let Some(profile) = profile else { return Ok(None) };
    let sources = signals.open(profile)?;
    let eligible = rows.clone().without(&query.history.seen);
    let found = sources.candidates(FIRST_WINDOW, &eligible)?;

    let mut rng = StdRng::seed_from_u64(seed);
    let is_found = |row: u32| found.binary_search(&row).is_ok();
    if !is_found(next) && rng.random_range(0..MISS_EVERY) > 0 {
        return Ok(None);
    }
    let drawn = (0..RANDOM_ROWS).map(|_| rng.random_range(0..scoring.overlay.rows()));
    let drawn = drawn.filter(|&row| eligible.contains(row) && !is_found(row));
    let others = found.iter().copied().chain(drawn).filter(|&row| row != next);
    let rows = Vec::from_iter([next].into_iter().chain(others));
    if rows.len() == 1 {
        return Ok(None);
    }
    let of_drawn = (scoring.overlay.rows() as f32 / RANDOM_ROWS as f32).max(1.0).ln();
    let multiplicities =
        rows.iter().map(|&row| if is_found(row) { 0.0 } else { of_drawn }).collect();
    Ok(Some((FeatureTable::of(&sources, rows)?, multiplicities)))
}

/// Where it stands on a first page, for which the rows drawn at random are no candidates.
pub fn rank_of_held_out(ranker: &RankerNetwork, example: Example) -> Option<u32> {
    let mut candidates = example.candidates();
    let (held_out, _) = candidates.next().filter(|&(_, multiplicity)| multiplicity == 0.0)?;
    let own = ranker.logit(held_out);
    let is_ahead =
        |&(other, multiplicity): &(&[f32], f32)| multiplicity == 0.0 && ranker.logit(other) >= own;
    let ahead = candidates.filter(is_ahead).count();
    (ahead < FIRST_WINDOW).then_some(ahead as u32)
}
