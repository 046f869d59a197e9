//! Queries like those that a trained model sends to the index.
//!
//! A user tower's vectors lie elsewhere than the items', and need a wider beam than blends of items.

use anyhow::Result;
use nextup_index::Probe;
use nextup_model::{UserEmbedding, UserFeatures};
use rand::prelude::*;
use rayon::prelude::*;

use super::Subject;
use super::holdout::{Case, sample};
use crate::behavior::Histories;
use crate::recommend::Strategy;

const USER_EMBEDDINGS: usize = 300;
const LONGEST_SYNTHETIC: usize = 8;

/// The sequence model's, from real histories.
pub fn sequence_probes(subject: Subject, file: &Histories) -> Result<Vec<Probe>> {
    let generation = subject.overlay.generation();
    let scoring = subject.scoring(&generation.behavior, &generation.manifest.blend);
    let queries =
        sampled_cases(file).into_par_iter().map(|case| case.query(scoring, Strategy::Sequence));
    let queries = queries.map(|query| Ok(query?.sequence_query)).collect::<Result<Vec<_>>>()?;
    Ok(queries.into_iter().flatten().map(|vector| Probe { vector, seen: Vec::new() }).collect())
}

fn sampled_cases<'a>(file: &Histories<'a>) -> Vec<Case<'a>> {
    let case = |user| Case::last_of(file, user);
    let users = file.users().filter(|&user| case(user).is_some());
    sample(users, USER_EMBEDDINGS, |user| file.hash(user)).into_iter().filter_map(case).collect()
}

/// From real histories, from random ones where those are too few, and from stored users.
pub fn probes(subject: Subject, file: &Histories) -> Result<Vec<Probe>> {
    let (overlay, generation) = (subject.overlay, subject.overlay.generation());
    let scoring = subject.scoring(&generation.behavior, &generation.manifest.blend);
    let (model, cases) = (scoring.model(), sampled_cases(file));
    let real =
        cases.par_iter().map(|case| Ok(case.query(scoring, Strategy::Model)?.user_embedding));
    let synthetic = (cases.len()..USER_EMBEDDINGS).into_par_iter().map(|seed| {
        let mut rng = StdRng::seed_from_u64(seed as u64);
        let history =
            (0..=seed % LONGEST_SYNTHETIC).map(|_| (rng.random_range(0..overlay.rows()), 1.0));
        Ok(model.user_embedding(model.prepare(UserFeatures::default(), overlay, history)?)?)
    });
    let user_embeddings: Vec<Option<UserEmbedding>> =
        real.chain(synthetic).collect::<Result<_>>()?;
    let user_embeddings =
        user_embeddings.into_iter().flatten().chain(model.stored_user_embeddings(USER_EMBEDDINGS)?);
    let queries =
        user_embeddings.flat_map(|user_embedding| user_embedding.queries).take(2 * USER_EMBEDDINGS);
    Ok(queries
        .map(|query| Probe { vector: generation.space.index_query(&query), seen: Vec::new() })
        .collect())
}
