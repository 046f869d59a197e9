//! Why an item was recommended.

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use crate::behavior::{Live, log_strength};
use crate::recommend::features::FeatureTable;
use crate::recommend::query::{Action, CheckedRule, Effect, History, RECENT_DECAY, faded};
use crate::recommend::ranker::{Contributions, is_zero};
use crate::recommend::strategy::ListPlan;
use crate::recommend::vectors::Direction;
use crate::serving::Overlay;

const MOST_CAUSES: usize = 3;

#[derive(Serialize, ToSchema)]
pub struct Explanation {
    /// Their absolute values add up to 1. A negative one spoke against the item.
    pub signals: Contributions,
    pub history: Vec<Cause>,
    /// The sum of the weights of the item's likes. With none, it is not popular at all.
    pub likes: f32,
    /// The product of the boosts that apply.
    pub boost: f32,
    /// The placement's rules that moved it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub rules: Vec<AppliedRule>,
    /// Only if the generation's ranker reads the live signals, and the item has recent events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<LiveCounts>,
}

#[derive(Serialize, ToSchema)]
pub struct AppliedRule {
    /// Its place in `rules`, counted from 0.
    pub index: usize,
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// The users who liked an item, each halved for every half-life since.
#[derive(Serialize, ToSchema)]
pub struct LiveCounts {
    /// From its first event to the site's latest.
    pub age_seconds: i64,
    pub count_10_minutes: f32,
    pub count_1_hour: f32,
    pub count_6_hours: f32,
    pub count_3_days: f32,
}

/// An item of the history that speaks for the recommended one.
#[derive(Serialize, ToSchema)]
pub struct Cause {
    pub id: String,
    /// The cosine of the two.
    pub content: f32,
    /// The cosine of their words and attributes, if those count and it is not 0.
    #[serde(skip_serializing_if = "is_zero")]
    #[schema(required = false)]
    pub words: f32,
    /// The same for their pictures.
    #[serde(skip_serializing_if = "is_zero")]
    #[schema(required = false)]
    pub visual: f32,
    /// How strongly users go from the one to the other.
    pub behavior: f32,
}

impl Explanation {
    /// For an item that no score put on the page.
    pub fn unranked(overlay: &Overlay, row: u32) -> Self {
        let (signals, history, rules) = Default::default();
        Self { signals, history, likes: likes(overlay, row), boost: 1.0, rules, live: None }
    }

    pub fn with(self, rules: impl IntoIterator<Item = AppliedRule>) -> Self {
        Self { rules: rules.into_iter().collect(), ..self }
    }
}

impl AppliedRule {
    pub fn of(rule: &CheckedRule) -> Option<Self> {
        let action = match rule.effect {
            Effect::Pin { .. } => Action::Pin,
            Effect::Boost(..) => Action::Boost,
            Effect::Bury(_) => Action::Bury,
            Effect::Block(_) | Effect::Require(_) => return None,
        };
        Some(Self { index: rule.index?, action, name: rule.name.clone() })
    }
}

pub fn explain(
    overlay: &Overlay,
    history: &History,
    ListPlan { sources, ranker, .. }: &ListPlan,
    row: u32,
    boost: f32,
) -> Result<Explanation> {
    let features = FeatureTable::of(sources, vec![row])?;
    let signals = ranker.contributions(&Vec::from_iter(sources.features()), features.values());
    let (direction, mut causes) = (Direction::of(overlay, row), Vec::new());
    let picture = if signals.visual == 0.0 {
        Direction::default()
    } else {
        Direction::of_picture(overlay, row)
    };
    for like in faded(history.likes(), RECENT_DECAY.sqrt()) {
        let content = Direction::of(overlay, like.row).cosine(direction);
        let behavior = sources.covisitation(like.row, row);
        let sketches =
            overlay.sketch(like.row).zip(overlay.sketch(row)).filter(|_| signals.words != 0.0);
        let words = sketches.map_or(0.0, |(liked, own)| liked.cosine(own));
        let visual = Direction::of_picture(overlay, like.row).cosine(picture);
        let support = signals.content.abs() * content
            + signals.words.abs() * words
            + signals.visual.abs() * visual
            + signals.behavior.abs() * log_strength(behavior);
        if support > 0.0 && causes.iter().all(|&(_, earlier, _)| earlier != like.row) {
            causes.push((
                like.weight * f64::from(support),
                like.row,
                [content, words, visual, behavior],
            ));
        }
    }
    causes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let cause = |&(_, row, [content, words, visual, behavior]): &(f64, u32, [f32; 4])| {
        Ok(Cause { id: overlay.id(row)?, content, words, visual, behavior })
    };
    let history = causes.iter().take(MOST_CAUSES).map(cause).collect::<Result<_>>()?;
    let reads_live = overlay.generation().manifest.blend.reads_live;
    let live = live_counts(overlay.live(), row).filter(|_| reads_live);
    Ok(Explanation { signals, history, likes: likes(overlay, row), boost, rules: Vec::new(), live })
}

fn likes(overlay: &Overlay, row: u32) -> f32 {
    overlay.generation().behavior.popularity(row).count + overlay.live().added(row)
}

fn live_counts(live: &Live, row: u32) -> Option<LiveCounts> {
    let item = live.item(row)?;
    let [count_10_minutes, count_1_hour, count_6_hours, count_3_days] = item.counts(live.now());
    let age_seconds = item.age(live.now())? / 1000;
    Some(LiveCounts { age_seconds, count_10_minutes, count_1_hour, count_6_hours, count_3_days })
}
