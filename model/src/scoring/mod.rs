//! A bundle's own score: a visitor's taste, and what it makes of an item.

mod als;
mod cases;
mod history;
mod items;
mod user_embedding;

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

pub use self::cases::Replayed;
pub use self::user_embedding::{PendingEmbedding, UserEmbedding};
use crate::bundle::{InputSource, Link};
use crate::stored::hash;
use crate::tower::{InputSources, Tower};
use crate::{Bundle, BundleTables, Error, Fields, Result, Towers};

const USUAL_CANDIDATES: usize = 200;
/// The examples that one caller hands to a graph at once.
const EXAMPLE_BYTES: usize = 1 << 20;

/// One bad item fails in request after request, so ever fewer of them are logged.
static FAILURES: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub bundle: &'a Bundle,
    pub stored: &'a BundleTables,
    /// Needed for whatever takes one of the bundle's graphs.
    pub towers: Option<&'a Towers>,
    /// The width of the items' vectors, without a bias.
    pub dim: usize,
}

/// The items that a model scores, by their rows.
pub trait Rows {
    /// With its bias after it, if the bundle has one. Under cosine its length is 1.
    fn vector(&self, row: u32) -> Option<&[f32]>;

    /// With its `id`.
    fn fields(&self, row: u32) -> Result<Fields>;
}

/// Who is asking.
#[derive(Clone, Default)]
pub struct UserFeatures {
    /// The XXH3 hash of the user's id.
    pub(crate) user: Option<u64>,
    pub(crate) fields: Fields,
    has_context: bool,
}

impl Model<'_> {
    /// The context's fields override the user's stored ones.
    pub fn user_features(&self, user: Option<&str>, context: &Fields) -> Result<UserFeatures> {
        let mut user_features = user
            .map_or(Ok(UserFeatures::default()), |user| self.user_features_by_hash(hash(user)))?;
        for input in self.bundle.manifest().graphs().flat_map(|spec| spec.inputs.values()) {
            let name = input.name.as_ref().filter(|_| input.source == InputSource::UserField);
            if let Some((name, value)) = name.and_then(|name| context.get_key_value(name)) {
                input.check_context(name, value)?;
                user_features.has_context = true;
                user_features.fields.insert(name.clone(), value.clone());
            }
        }
        user_features.fields.extend(user.map(|user| ("id".to_owned(), Value::from(user))));
        Ok(user_features)
    }

    /// For a user of whom only the XXH3 hash of the id is known.
    pub fn user_features_by_hash(&self, user: u64) -> Result<UserFeatures> {
        let mut fields = self.stored.user_fields(user)?;
        fields.retain(|name, _| self.bundle.reads_user_field(name));
        Ok(UserFeatures { user: Some(user), fields, has_context: false })
    }

    /// How many of the best for each query the ranker is to see, if there is one.
    pub fn ranked_candidates(&self) -> Option<usize> {
        let ranker = self.bundle.manifest().ranker.as_ref();
        ranker.map(|spec| spec.candidates.unwrap_or(USUAL_CANDIDATES))
    }

    /// The scores before scale and link. A row is left out if it needs a vector and has none, or
    /// if the ranker fails on it.
    pub fn raw_scores(
        &self,
        user_embedding: &UserEmbedding,
        items: &impl Rows,
        rows: &[u32],
    ) -> Result<Vec<(u32, f32)>> {
        let Some(spec) = &self.bundle.manifest().ranker else {
            let score = |&row: &u32| Some((row, user_embedding.similarity(items.vector(row)?)));
            return Ok(rows.iter().filter_map(score).collect());
        };
        let ranker = self.tower(|towers| &towers.ranker)?;
        let example = |row: u32| {
            let (item_vector, bias) =
                items.vector(row).and_then(|v| v.split_at_checked(self.dim)).unwrap_or_default();
            let fields =
                spec.reads(InputSource::ItemField).then(|| items.fields(row)).transpose()?;
            let sources = InputSources {
                user_features: Some(&user_embedding.user_features),
                item: fields.as_ref(),
                item_vector,
                item_bias: bias.first().copied().unwrap_or(0.0),
                user_vector: user_embedding.queries.first().map_or(&[], Vec::as_slice),
                user_state: &user_embedding.state,
                ..InputSources::default()
            };
            Ok(sources.example(spec, Some(self.stored)))
        };
        let needs_vector = self.bundle.item().is_some();
        let rows = Vec::from_iter(
            rows.iter().copied().filter(|&row| !needs_vector || items.vector(row).is_some()),
        );
        let (mut scores, mut failure) = (Vec::with_capacity(rows.len()), None);
        for some in rows.chunks((EXAMPLE_BYTES / ranker.example_bytes(0)).max(1)) {
            let outputs =
                ranker.run(some.iter().map(|&row| example(row)).collect::<Result<_>>()?)?;
            for (&row, output) in some.iter().zip(outputs) {
                match output {
                    Ok(numbers) => scores.push((row, numbers[0])),
                    Err(error) => _ = failure.get_or_insert((row, error)),
                }
            }
        }
        let Some((row, error)) = failure else { return Ok(scores) };
        let id = items.fields(row)?.remove("id").unwrap_or_default();
        if scores.is_empty() && user_embedding.user_features.has_context {
            return Err(Error::Request(format!(
                "with this context the ranker fails on every item: {error}"
            )));
        } else if scores.is_empty() && rows.len() > 1 {
            return Err(Error::Inference(format!(
                "the ranker fails on every item, such as {id}: {error}"
            )));
        } else if (FAILURES.fetch_add(1, Ordering::Relaxed) + 1).is_power_of_two() {
            tracing::warn!("the ranker gives no score for item {id}; check its fields: {error}");
        }
        Ok(scores)
    }

    /// The score that the training code gives for a raw one.
    pub fn finish(&self, raw: f32) -> f32 {
        let score = &self.bundle.manifest().score;
        let scaled = score.scale * raw;
        match score.link {
            Link::None => scaled,
            Link::Sigmoid => (1.0 + (-scaled).exp()).recip(),
            Link::Exp => scaled.exp(),
        }
    }

    fn towers(&self) -> Result<&Towers> {
        self.towers.ok_or_else(|| Error::Inference("the bundle's graphs are not loaded".into()))
    }

    fn tower(&self, part: fn(&Towers) -> &Option<Tower>) -> Result<&Tower> {
        let tower = part(self.towers()?).as_ref();
        tower.ok_or_else(|| Error::Inference("the loaded graphs are another bundle's".into()))
    }
}
