//! Queries like those that a trained model sends to the index.
//!
//! A user tower's vectors lie elsewhere than the items', and need a wider beam than blends of items.

use anyhow::Result;
use nextup_index::Probe;
use nextup_model::{Taste, Visitor};
use rand::prelude::*;
use rayon::prelude::*;

use super::Subject;
use super::holdout::{Case, sample};
use crate::behavior::Part;
use crate::recommend::Strategy;

const TASTES: usize = 300;
const LONGEST_MADE_UP: usize = 8;

/// From real histories, from random ones where those are too few, and from stored users.
pub fn probes(subject: Subject, log: &Part) -> Result<Vec<Probe>> {
    let (view, generation) = (subject.view, subject.view.generation());
    let scene = subject.scene(&generation.behavior, &generation.manifest.blend);
    let (model, case) = (scene.model(), |user| Case::last_of(log, user));
    let users =
        sample(log.users().filter(|&user| case(user).is_some()), TASTES, |user| log.hash(user));
    let real = users.par_iter().filter_map(|&user| case(user));
    let real = real.map(|case| Ok(case.wish(scene, Strategy::Model)?.taste));
    let made_up = (users.len()..TASTES).into_par_iter().map(|seed| {
        let mut rng = StdRng::seed_from_u64(seed as u64);
        let history = (0..=seed % LONGEST_MADE_UP).map(|_| (rng.random_range(0..view.rows()), 1.0));
        Ok(model.taste(model.prepare(Visitor::default(), view, history)?)?)
    });
    let tastes: Vec<Option<Taste>> = real.chain(made_up).collect::<Result<_>>()?;
    let tastes = tastes.into_iter().flatten().chain(model.stored_tastes(TASTES)?);
    let queries = tastes.flat_map(|taste| taste.queries).take(2 * TASTES);
    Ok(queries
        .map(|query| Probe { vector: generation.index_query(&query), seen: Vec::new() })
        .collect())
}
