//! `nextup recommend`: the same answer as over HTTP, from the data dir itself.

use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;

use super::items::open_complete;
use super::output::{Output, plain};
use super::settings::Settings;
use crate::budget::{Ledger, ModelNeeds};
use crate::catalog::item::elements;
use crate::catalog::no_such_item;
use crate::live::{Library, Live};
use crate::recommend::{Name, Recommended, Recommender, Request, Source};

#[derive(Args)]
pub struct Recommend {
    /// A history, oldest first
    #[arg(value_name = "ID", required_unless_present = "text")]
    history: Vec<String>,
    /// A free-text query
    #[arg(long)]
    text: Option<String>,
    /// How many items [default: 10]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Attributes to show [default: the start of each item's text]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    fields: Option<Vec<String>>,
    /// A kept generation, by id or label
    #[arg(long, value_name = "G")]
    generation: Option<String>,
    /// Score every item
    #[arg(long)]
    exact: bool,
}

pub async fn run(settings: &Settings, output: Output, arguments: Recommend) -> Result<()> {
    let Recommend { history, text, limit, fields, generation, exact } = arguments;
    let (dir, budget) = (settings.dir()?, settings.budget());
    budget.require(ModelNeeds::default())?;
    let library = Arc::new(Library::new(&open_complete(&dir).await?, &dir, budget).await?);
    let live = match &generation {
        Some(name) => Some(library.named(name).await?),
        None => library.follow_pointer().await.map(|()| library.active())?,
    };
    let Some(live) = live else { bail!("there is no generation yet; run `nextup reindex`") };
    // A running server encodes them, and a second model would break the budget.
    if !dir.has_server()? {
        library.encode_pending(&live).await?;
    }
    if live.counts().pending > 0 {
        tracing::warn!("{} new or edited items wait for a vector", live.counts().pending);
    }

    let (history, generation) =
        (Some(history.into_iter().map(Into::into).collect()), generation.map(Name));
    let request = Request {
        history,
        text,
        limit,
        fields,
        generation,
        exact: Some(exact),
        ..Request::default()
    };
    let share = budget.split().serving;
    let memory = Ledger::new(share.request_bytes).reserve("request", 0)?;
    let (response, _memory) = Recommender::new(library, share).recommend(request, memory).await?;
    response.unknown_items.iter().for_each(|id| tracing::warn!("{}", no_such_item(id)));
    output.print(&response, || table(&live, &response.items))
}

pub fn table(live: &Live, items: &[Recommended]) -> String {
    let width = items.iter().map(|item| item.id.chars().count()).max().unwrap_or(0);
    let line = |item: &Recommended| {
        let score = if item.source == Source::Personal {
            format!("{:.3}", item.score)
        } else {
            "popular".into()
        };
        plain(&format!("{score:>7}  {:width$}  {}", item.id, caption(live, item))) + "\n"
    };
    items.iter().map(line).collect()
}

fn caption(live: &Live, item: &Recommended) -> String {
    if let Some(fields) = &item.fields {
        let text = |value: &serde_json::Value| {
            value.as_str().map_or_else(|| value.to_string(), String::from)
        };
        return Vec::from_iter(fields.values().flat_map(elements).map(text)).join(", ");
    }
    let view = live.view();
    let stored = view.resolve(&item.id).and_then(|row| view.item(row).ok());
    let text = stored.map(|stored| live.generation.manifest.recipe.text_fields.text_of(&stored));
    text.unwrap_or_default().chars().take(80).collect()
}
