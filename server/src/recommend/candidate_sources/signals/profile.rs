//! What is known of a user, worked out once for all signals.

use std::collections::HashSet;

use anyhow::Result;
use nextup_index::{Effort, Hit};

use crate::recommend::candidate_sources::source::CandidateRequest;
use crate::recommend::context::ScoringContext;
use crate::recommend::query::{
    History, LASTING_DECAY, RECENT_DECAY, ResolvedQuery, TextMatches, WeightedRow, faded,
    mean_vector,
};
use crate::recommend::vectors::{add_scaled, with_length};
use crate::serving::Overlay;
use crate::store::RowSet;

pub const USUAL_NEIGHBORS: usize = 64;
/// The search for those comes across many more, which under most filters saves a second one.
const MOST_NEIGHBORS: usize = 384;
/// How many times the usual candidates a filter may call for.
const MOST_DEPTH: f32 = 3.0;
/// In logits for a cosine of 1. A history speaks through behavior too, so text counts double.
pub const VECTOR_WEIGHT: f32 = 16.0;
const UNWANTED_WEIGHT: f32 = -8.0;

pub struct Profile<'a> {
    pub scoring: ScoringContext<'a>,
    pub query: &'a ResolvedQuery,
    pub history: &'a History,
    /// The like that weighs most. With equal weights it is the latest.
    pub lead: u32,
    /// The likes by the user's recent interest, from the lead down. The lead weighs 1.
    pub recent: Vec<WeightedRow>,
    /// The likes by the lasting interest, the latest first. The strongest weighs 1.
    pub lasting: Vec<WeightedRow>,
    /// The mean of `recent`, as a query.
    pub recent_query: Option<Vec<f32>>,
    /// The unseen rows nearest to that. No rule narrows them, so none changes a row's score. Past
    /// the usual number, many are missing.
    pub neighbors: Vec<Hit>,
    /// The dislikes and the `negative` items.
    pub unwanted: Vec<WeightedRow>,
    /// Towards `text` and `vector`, and away from what is unwanted, in logits.
    pub steering: Option<Vec<f32>>,
    pub text_matches: Option<&'a TextMatches>,
    pub textless: TextlessRows,
}

/// Those of a request's items that have no text, in a catalogue with pictures. All such items have
/// the vector of the empty text, which does not make them alike.
pub struct TextlessRows(HashSet<u32>);

impl TextlessRows {
    fn of(overlay: &Overlay, query: &ResolvedQuery) -> Result<Self> {
        let (generation, mut rows) = (overlay.generation(), HashSet::new());
        let settings = &generation.manifest.settings;
        if settings.pictures.is_some() && generation.bundle.item_encoder().text_settings().is_some()
        {
            for &WeightedRow { row, .. } in query.history.entries.iter().chain(&query.negative) {
                if overlay.vector(row).is_some()
                    && settings.text_fields.fields_of(&overlay.item(row)?).is_empty()
                {
                    rows.insert(row);
                }
            }
        }
        Ok(Self(rows))
    }

    pub fn contains(&self, row: u32) -> bool {
        self.0.contains(&row)
    }

    pub fn mean_of_others(&self, overlay: &Overlay, entries: &[WeightedRow]) -> Option<Vec<f32>> {
        if self.0.is_empty() {
            return mean_vector(overlay, entries);
        }
        let others = entries.iter().copied().filter(|entry| !self.contains(entry.row));
        mean_vector(overlay, &Vec::from_iter(others))
    }
}

impl<'a> Profile<'a> {
    /// `None` if nothing in the history is liked.
    pub fn new(scoring: ScoringContext<'a>, query: &'a ResolvedQuery) -> Result<Option<Self>> {
        let (overlay, history) = (scoring.overlay, &query.history);
        let [mut recent, lasting] = [RECENT_DECAY, LASTING_DECAY].map(|by| relative(history, by));
        recent.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let Some(lead) = recent.first().map(|lead| lead.row) else { return Ok(None) };

        let scaled =
            |vector: &Vec<f32>, by: f32| with_length(vector, by / scoring.blend.vector_length);
        let textless = TextlessRows::of(overlay, query)?;
        let recent_query =
            textless.mean_of_others(overlay, &recent).and_then(|mean| scaled(&mean, 1.0));
        let beam = overlay.generation().manifest.summary.beam();
        let count = if query.is_filtered { MOST_NEIGHBORS } else { USUAL_NEIGHBORS };
        let effort = Effort::Rough { beam, sought: USUAL_NEIGHBORS };
        let search =
            |query| overlay.search(query, count, effort, |row| !history.seen.contains(row));
        let neighbors = recent_query.as_deref().map(search).transpose()?.unwrap_or_default();

        let unwanted = [faded(history.dislikes(), LASTING_DECAY), query.negative.clone()].concat();
        let towards = query.vectors.iter().filter_map(|vector| scaled(vector, VECTOR_WEIGHT));
        let away = textless
            .mean_of_others(overlay, &unwanted)
            .and_then(|mean| scaled(&mean, UNWANTED_WEIGHT));
        let steering = towards.chain(away).reduce(|sum, part| add_scaled(&sum, &part, 1.0));
        Ok(Some(Self {
            scoring,
            query,
            history,
            lead,
            recent,
            lasting,
            recent_query,
            neighbors,
            unwanted,
            steering,
            text_matches: query.text_matches.as_ref(),
            textless,
        }))
    }

    /// A vector as a query whose inner products are on the scale of cosines.
    pub fn as_query(&self, vector: &[f32]) -> Option<Vec<f32>> {
        with_length(vector, self.scoring.blend.vector_length.recip())
    }

    pub fn has_item_with_events(&self) -> bool {
        self.recent.iter().any(|entry| self.scoring.behavior.popularity(entry.row).count > 0.0)
    }

    /// How many of the usual neighbors are eligible, and how many there are.
    pub fn neighbors_among(&self, eligible: &RowSet) -> (usize, usize) {
        let nearest = &self.neighbors[..USUAL_NEIGHBORS.min(self.neighbors.len())];
        (nearest.iter().filter(|hit| eligible.contains(hit.row)).count(), nearest.len())
    }

    /// How many candidates a signal gives that usually gives `factor` for each wanted row.
    pub fn quota(
        &self,
        CandidateRequest { count, eligible, .. }: CandidateRequest,
        factor: usize,
    ) -> usize {
        let (left, all) = self.neighbors_among(eligible);
        // The fewer of the history's neighbors the rules leave, the less any one signal tells.
        let depth = (all as f32 / (left + 1) as f32).sqrt().clamp(1.0, MOST_DEPTH);
        ((count as f32 * depth) as usize * factor).min(count * 2 + factor * 100)
    }
}

/// The likes, faded, with the strongest at 1: only the ratios of a history's weights matter.
fn relative(history: &History, decay: f64) -> Vec<WeightedRow> {
    let mut entries = faded(history.likes(), decay);
    let strongest = entries.iter().fold(f64::MIN_POSITIVE, |most, entry| most.max(entry.weight));
    entries.iter_mut().for_each(|entry| entry.weight /= strongest);
    entries
}
