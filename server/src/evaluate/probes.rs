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

/// From real histories, from random ones where those are too few, and from stored users.
pub fn probes(subject: Subject, file: &Histories) -> Result<Vec<Probe>> {
    let (overlay, generation) = (subject.overlay, subject.overlay.generation());
    let scoring = subject.scoring(&generation.behavior, &generation.manifest.blend);
    let (model, case) = (scoring.model(), |user| Case::last_of(file, user));
    let users =
        sample(file.users().filter(|&user| case(user).is_some()), USER_EMBEDDINGS, |user| {
            file.hash(user)
        });
    let real = users.par_iter().filter_map(|&user| case(user));
    let real = real.map(|case| Ok(case.query(scoring, Strategy::Model)?.user_embedding));
    let synthetic = (users.len()..USER_EMBEDDINGS).into_par_iter().map(|seed| {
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
