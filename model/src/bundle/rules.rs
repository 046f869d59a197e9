//! Checks that the parts of a manifest fit together, before any graph is loaded.

use super::manifest::{BundleManifest, ScoreKind, stays_inside};
use super::towers::{Axis, GraphSpec, InputSource, InputSpec, ItemTower, UserTower};

pub const MOST_STEPS: usize = 10_000;
const MOST_TOKENS: usize = 1 << 17;
const MOST_CANDIDATES: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum TowerKind {
    Item,
    User,
    Reranker,
}

pub fn check(manifest: &BundleManifest) -> Result<(), String> {
    let BundleManifest { item, user, reranker, score, .. } = manifest;
    let is_mean = matches!(user, UserTower::Mean {});
    let has_bias = manifest.tables().any(|table| table.bias.is_some());
    let stored_bias = manifest.item_graph().and_then(|spec| spec.stored.as_ref()?.bias.as_ref());
    let projections = manifest.tables().filter(|table| table.from_content.is_some()).count();
    let may_project = matches!(item, Some(ItemTower::Table(table)) if table.bias.is_none() && table.from_content.is_some());
    first_fault([
        (item.is_none() && reranker.is_none(), "it needs an [item] tower or a [ranker]"),
        (item.is_none() && !is_mean, "a [user] tower needs an [item] tower"),
        (
            matches!(item, Some(ItemTower::Text(_))) && (!is_mean || reranker.is_some()),
            "an [item] of kind text takes no [user] tower and no [ranker]; use kind onnx",
        ),
        (
            matches!(item, Some(ItemTower::None {})) && (!is_mean || reranker.is_some()),
            "an [item] of kind none takes no [user] tower and no [ranker]",
        ),
        (has_bias && score.kind != ScoreKind::Dot, "a bias needs a [score] of kind dot"),
        (stored_bias.is_some(), "[item.stored] takes no bias, since the graph gives none"),
        (
            projections > usize::from(may_project),
            "from_content needs an [item] of kind table with no bias",
        ),
        (!(score.scale.is_normal() && score.scale > 0.0), "[score] scale must be above 0"),
    ])?;
    let parts = [
        ("item", TowerKind::Item, manifest.item_graph()),
        ("user", TowerKind::User, manifest.user_graph()),
        ("ranker", TowerKind::Reranker, reranker.as_ref()),
    ];
    for (title, part, spec) in parts {
        let Some(spec) = spec else { continue };
        check_graph(part, spec).map_err(|fault| format!("[{title}] {fault}"))?;
        for (name, input) in &spec.inputs {
            check_input(manifest, part, spec, input)
                .map_err(|fault| format!("[{title}.inputs] {name}, a {}, {fault}", input.source))?;
        }
    }
    match manifest.files().find(|file| !stays_inside(file)) {
        Some(file) => Err(format!("{file} is outside the bundle's folder")),
        None => Ok(()),
    }
}

fn check_graph(part: TowerKind, spec: &GraphSpec) -> Result<(), String> {
    let is_outside = |count: Option<usize>, most| count.is_some_and(|n| !(1..=most).contains(&n));
    let lacks_room = spec.recipes().any(|recipe| {
        !(recipe.prefix.len() + recipe.suffix.len() + 1..=MOST_TOKENS).contains(&recipe.max_tokens)
    });
    let most_tokens = spec.tokens.as_ref().map_or(0, |recipe| recipe.max_tokens);
    first_fault([
        (spec.inputs.is_empty(), "binds no inputs"),
        (part != TowerKind::Item && spec.stored.is_some(), "takes no stored"),
        (part != TowerKind::Item && spec.query_tokens.is_some(), "takes no query_tokens"),
        (part != TowerKind::User && spec.history.is_some(), "takes no history"),
        (part != TowerKind::User && spec.state.is_some(), "takes no state"),
        (part != TowerKind::Reranker && spec.candidates.is_some(), "takes no candidates"),
        (
            spec.tokens.is_some() && !spec.reads(InputSource::TokenIds),
            "has tokens, but no token-ids",
        ),
        (
            part == TowerKind::User && spec.tokens.is_some() && spec.history.is_none(),
            "needs history, to say of which items its tokens are",
        ),
        (lacks_room, "max_tokens must exceed the prefix and suffix, and be at most 131072"),
        (
            spec.query_tokens.as_ref().is_some_and(|recipe| recipe.max_tokens > most_tokens),
            "query_tokens may have no more max_tokens than tokens",
        ),
        (
            is_outside(spec.history.map(|history| history.length), MOST_STEPS),
            "history.length must be from 1 to 10000",
        ),
        (is_outside(spec.candidates, MOST_CANDIDATES), "candidates must be from 1 to 10000"),
    ])
}

fn check_input(
    manifest: &BundleManifest,
    part: TowerKind,
    spec: &GraphSpec,
    input: &InputSpec,
) -> Result<(), String> {
    use InputSource::*;
    let source = input.source;
    let is_of_history = source.axis() == Some(Axis::Steps) || source == HistoryLength;
    let is_available = match source {
        ItemField => part != TowerKind::User,
        UserField => part != TowerKind::Item,
        ItemVector | ItemBias | UserVector | UserState => part == TowerKind::Reranker,
        _ if is_of_history => part == TowerKind::User,
        _ => part != TowerKind::Reranker,
    };
    let is_field = matches!(source, HistoryField | ItemField | UserField);
    let has_field_keys = input.name.is_some() || input.vocabulary.is_some() || input.missing != 0.0;
    let has_state = manifest.user_graph().is_some_and(|user| user.state.is_some());
    first_fault([
        (!is_available, "has no place in this part"),
        (source.axis() == Some(Axis::Tokens) && spec.tokens.is_none(), "needs a tokens recipe"),
        (is_of_history && spec.history.is_none(), "needs history"),
        (is_field && input.name.is_none(), "needs a name"),
        (!is_field && has_field_keys, "takes no name, vocabulary or missing"),
        (!input.missing.is_finite(), "needs a finite number as missing"),
        (input.length.is_some() && !matches!(source, ItemField | UserField), "takes no length"),
        (
            input.length.is_some_and(|n| !(1..=MOST_STEPS).contains(&n)),
            "may have 1 to 10000 values",
        ),
        (
            matches!(source, ItemVector | ItemBias | UserVector) && manifest.item.is_none(),
            "needs an [item] tower",
        ),
        (source == UserState && !has_state, "needs a [user] tower with a state"),
    ])
}

fn first_fault<const N: usize>(faults: [(bool, &str); N]) -> Result<(), String> {
    faults.into_iter().find(|&(is_fault, _)| is_fault).map_or(Ok(()), |(_, text)| Err(text.into()))
}
