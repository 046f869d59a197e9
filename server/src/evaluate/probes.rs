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
const LONGEST_MADE_UP: usize = 8;

/// From real histories, from random ones where those are too few, and from stored users.
pub fn probes(subject: Subject, log: &Histories) -> Result<Vec<Probe>> {
    let (overlay, generation) = (subject.overlay, subject.overlay.generation());
    let context = subject.context(&generation.behavior, &generation.manifest.blend);
    let (model, case) = (context.model(), |user| Case::last_of(log, user));
    let users = sample(log.users().filter(|&user| case(user).is_some()), USER_EMBEDDINGS, |user| {
        log.hash(user)
    });
    let real = users.par_iter().filter_map(|&user| case(user));
    let real = real.map(|case| Ok(case.wish(context, Strategy::Model)?.user_embedding));
    let made_up = (users.len()..USER_EMBEDDINGS).into_par_iter().map(|seed| {
        let mut rng = StdRng::seed_from_u64(seed as u64);
        let history =
            (0..=seed % LONGEST_MADE_UP).map(|_| (rng.random_range(0..overlay.rows()), 1.0));
        Ok(model.user_embedding(model.prepare(UserFeatures::default(), overlay, history)?)?)
    });
    let user_embeddings: Vec<Option<UserEmbedding>> = real.chain(made_up).collect::<Result<_>>()?;
    let user_embeddings =
        user_embeddings.into_iter().flatten().chain(model.stored_user_embeddings(USER_EMBEDDINGS)?);
    let queries =
        user_embeddings.flat_map(|user_embedding| user_embedding.queries).take(2 * USER_EMBEDDINGS);
    Ok(queries
        .map(|query| Probe { vector: generation.index_query(&query), seen: Vec::new() })
        .collect())
}
