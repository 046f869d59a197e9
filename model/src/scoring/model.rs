//! A bundle together with its tables and its loaded graphs.

use serde_json::Value;

use super::user_embedding::UserEmbedding;
use crate::bundle::{InputSource, Link};
use crate::pooling::normalize;
use crate::stored::hash;
use crate::tower::Tower;
use crate::{Bundle, BundleTables, Error, Fields, Result, ScoreKind, Towers, UserFeatures};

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

    /// The user embedding that consists of these queries, given end to end.
    pub fn embedding_of(&self, queries: &[f32]) -> UserEmbedding {
        let queries = queries.chunks(self.dim.max(1)).map(|query| self.as_scored(query.to_vec()));
        UserEmbedding {
            queries: queries.collect(),
            bias: 0.0,
            state: Vec::new(),
            user_features: UserFeatures::default(),
        }
    }

    /// The queries of at most `count` of the users in the bundle's table.
    pub fn stored_user_embeddings(&self, count: usize) -> Result<Vec<UserEmbedding>> {
        Ok(self
            .stored
            .some_users(count)?
            .iter()
            .map(|row| self.embedding_of(&row[..self.dim]))
            .collect())
    }

    /// Normalises the vector if the model scores by cosine.
    pub fn as_scored(&self, mut vector: Vec<f32>) -> Vec<f32> {
        if self.bundle.score() == ScoreKind::Cosine {
            normalize(&mut vector);
        }
        vector
    }

    /// Applies the scale and the link to a raw score, as the training code does.
    pub fn finish(&self, raw: f32) -> f32 {
        let score = &self.bundle.manifest().score;
        let scaled = score.scale * raw;
        match score.link {
            Link::None => scaled,
            Link::Sigmoid => (1.0 + (-scaled).exp()).recip(),
            Link::Exp => scaled.exp(),
        }
    }

    pub(crate) fn towers(&self) -> Result<&Towers> {
        self.towers.ok_or_else(|| Error::Inference("the bundle's graphs are not loaded".into()))
    }

    pub(crate) fn tower(&self, part: fn(&Towers) -> &Option<Tower>) -> Result<&Tower> {
        let tower = part(self.towers()?).as_ref();
        tower.ok_or_else(|| Error::Inference("the loaded graphs are another bundle's".into()))
    }
}
