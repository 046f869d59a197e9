//! Ranks the open rows: one list, of which a page is a slice.
//!
//! A longer search may find rows that a shorter one missed, and pages would then overlap. So
//! candidates are drawn in stretches whose lengths do not depend on the page.

use std::collections::BinaryHeap;

use anyhow::Result;
use nextup_index::{Hit, Top};

use nextup_model::UserEmbedding;

use super::ScoringContext;
use super::blend::Blended;
use super::habits::{Again, Habits};
use super::history::{History, HistoryEntry};
use super::picking::Picker;
use super::request::{Source, Strategy};
use super::rules::Rules;
use super::scorers::{Content, Linked, Popular, Scorer};
use super::trained::Trained;
use crate::budget::Reservation;

pub const FIRST_WINDOW: usize = 10;
const LARGEST_WINDOW: usize = 4096;
/// Scoring so many rows is as quick as looking for the best of them.
pub const FEW_ROWS: usize = 1000;
/// Rows that a scorer is given at once.
const SCORED_AT_ONCE: usize = 1024;
/// A candidate in the pool, and in the lists on its way there.
const CANDIDATE_BYTES: u64 = 32;

/// What a request is after, in rows and vectors.
#[derive(Default)]
pub struct ResolvedQuery {
    pub history: History,
    /// For buying again, where they take the place of the strategy.
    pub habits: Option<Habits>,
    /// For a trained model.
    pub user_embedding: Option<UserEmbedding>,
    /// The vectors of `text` and `vector`, in the generation's space.
    pub directions: Vec<Vec<f32>>,
    pub negative: Vec<HistoryEntry>,
    pub strategy: Strategy,
    pub exact: bool,
    pub fallback: bool,
}

pub struct Ranked<'a> {
    pub hits: Vec<Hit>,
    pub source: Source,
    pub scorer: Box<dyn Scorer + 'a>,
}

/// The first `count` rows of the list: those of the strategy, and then those of the fallback.
pub fn rank<'a>(
    context: ScoringContext<'a>,
    wish: &ResolvedQuery,
    rules: &mut Rules,
    count: usize,
    memory: &mut Reservation,
) -> Result<Vec<Ranked<'a>>> {
    let personal = personal_scorer(context, wish, rules)?.map(|scorer| (scorer, Source::Personal));
    let wants_popular = wish.fallback || wish.strategy == Strategy::Popular;
    let popular =
        wants_popular.then(|| (Box::new(Popular(context)) as Box<dyn Scorer>, Source::Popular));
    let (mut lists, mut missing, mut picker) = (Vec::new(), count, Picker::new(context.overlay));
    for (scorer, source) in personal.into_iter().chain(popular) {
        if missing > 0 {
            let mut stream = Stream::new(context, &*scorer, rules, wish.exact.then_some(missing));
            let hits = picker
                .pick(missing, rules, memory, &mut |rules, memory| stream.next(rules, memory))?;
            missing -= hits.len();
            lists.push(Ranked { hits, source, scorer });
        }
    }
    Ok(lists)
}

fn personal_scorer<'a>(
    context: ScoringContext<'a>,
    wish: &ResolvedQuery,
    rules: &Rules,
) -> Result<Option<Box<dyn Scorer + 'a>>> {
    if let Some(habits) = &wish.habits {
        return Ok(Some(Box::new(Again { context, habits: habits.clone() })));
    }
    let content =
        || Ok(Content::new(context, wish)?.map(|scorer| Box::new(scorer) as Box<dyn Scorer>));
    match wish.strategy {
        strategy if strategy.asks_model() && context.model().bundle.is_trained() => {
            Ok(match Trained::new(context, wish, !rules.boosts.is_empty())? {
                Some(trained) => Some(Box::new(trained)),
                None if strategy == Strategy::Auto => {
                    Some(Box::new(Linked::in_sequence(context, wish)))
                }
                None => None,
            })
        }
        Strategy::Auto => match Blended::new(context, wish)? {
            Some(blended) => Ok(Some(Box::new(blended))),
            // Knowing only what someone dislikes, the popular items are the better guess.
            None if !context.behavior.is_empty() && wish.directions.is_empty() => Ok(None),
            None => content(),
        },
        Strategy::Model => content(),
        Strategy::Behavior => Ok(Some(Box::new(Linked::in_sequence(context, wish)))),
        Strategy::Together => Ok(Some(Box::new(Linked::together(context, wish)))),
        Strategy::Popular => Ok(None),
    }
}

/// One scorer's rows, from the best down as far as its candidates show.
struct Stream<'a> {
    context: ScoringContext<'a>,
    scorer: &'a dyn Scorer,
    scores_every_row: bool,
    pool: BinaryHeap<Hit>,
    /// How many more may leave the pool before it is refilled.
    due: usize,
    window: usize,
}

impl<'a> Stream<'a> {
    /// An exact order is the same in any stretches, so there the first is as long as is `needed`.
    fn new(
        context: ScoringContext<'a>,
        scorer: &'a dyn Scorer,
        rules: &Rules,
        needed: Option<usize>,
    ) -> Self {
        let open = rules.open.count();
        let can_miss = !scorer.is_exact() || !rules.boosts.is_empty();
        Self {
            context,
            scorer,
            scores_every_row: open <= FEW_ROWS || needed.is_some() && can_miss,
            pool: BinaryHeap::new(),
            due: 0,
            window: if open <= FEW_ROWS { FEW_ROWS } else { needed.unwrap_or(FIRST_WINDOW) },
        }
    }

    fn next(&mut self, rules: &mut Rules, memory: &mut Reservation) -> Result<Option<Hit>> {
        if self.due == 0 || self.pool.is_empty() {
            rules.close_full_groups(self.context.overlay);
            let drawn = self.draw(rules)?;
            memory.grow(drawn.len() as u64 * CANDIDATE_BYTES)?;
            drawn.iter().for_each(|hit| rules.open.remove(hit.row));
            self.pool.extend(drawn);
            (self.due, self.window) = (self.window, (self.window * 4).min(LARGEST_WINDOW));
        }
        self.due -= 1;
        Ok(self.pool.pop())
    }

    fn draw(&self, rules: &Rules) -> Result<Vec<Hit>> {
        let boosted = |rows: &[u32]| {
            let hits = self.scorer.scores(rows)?.into_iter();
            anyhow::Ok(hits.map(|hit| Hit { score: rules.boosted(hit.row, hit.score), ..hit }))
        };
        if self.scores_every_row {
            let (mut top, mut open) = (Top::new(self.window), rules.open.iter().peekable());
            while open.peek().is_some() {
                boosted(&Vec::from_iter(open.by_ref().take(SCORED_AT_ONCE)))?
                    .for_each(|hit| top.offer(hit));
            }
            return Ok(top.into_best_first());
        }
        let mut rows = self.scorer.candidates(self.window, &rules.open)?;
        for favoured in rules.favoured() {
            rows.extend(self.scorer.candidates(self.window, &favoured)?);
        }
        rows.sort_unstable();
        rows.dedup();
        Ok(boosted(&rows)?.collect())
    }
}
