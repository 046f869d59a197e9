//! `nextup recommend`: the same answer as over HTTP, from the data dir itself.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;
use serde::Serialize;

use super::import::open_complete;
use super::output::{Output, plain};
use super::settings::Settings;
use crate::budget::{Ledger, ModelNeeds};
use crate::catalog::item::elements;
use crate::catalog::{EventPosition, Events, PAGE_EVENTS, no_such_item};
use crate::error::quoted;
use crate::generation::Generation;
use crate::metrics::Metrics;
use crate::placement::{Editor, Placer};
use crate::recommend::{Name, Recommended, Recommender, Request, Response, Source, Strategy};
use crate::serving::{GenerationManager, Searcher};
use crate::store::blocking;

#[derive(Args)]
pub struct Recommend {
    /// A history, oldest first
    #[arg(value_name = "ID", required_unless_present_any = ["text", "user", "all_users", "placement"])]
    history: Vec<String>,
    /// This user's stored events come before the history
    #[arg(long)]
    user: Option<String>,
    /// Write every user's list as JSON Lines
    #[arg(long, conflicts_with_all = ["user", "history", "text"])]
    all_users: bool,
    /// auto, model, behavior, together or popular [default: auto]
    #[arg(long, value_parser = strategy)]
    strategy: Option<Strategy>,
    /// With --json, each signal's share and the history items behind it
    #[arg(long)]
    explain: bool,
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
    /// Buy again: only items of the history
    #[arg(long)]
    only_seen: bool,
    /// Apply this placement's defaults and rules, and count the lists under its name
    #[arg(long, value_name = "NAME")]
    placement: Option<String>,
    /// Score every item
    #[arg(long)]
    exact: bool,
}

#[derive(Serialize)]
struct UsersList {
    user: String,
    #[serde(flatten)]
    response: Response,
}

pub async fn run(settings: &Settings, output: Output, arguments: Recommend) -> Result<()> {
    let Recommend {
        history,
        user,
        all_users,
        strategy,
        explain,
        text,
        limit,
        fields,
        generation,
        only_seen,
        placement,
        exact,
    } = arguments;
    let (dir, budget) = (settings.dir()?, settings.budget());
    budget.require(ModelNeeds::default())?;
    let database = open_complete(&dir).await?;
    let manager = Arc::new(
        GenerationManager::new(
            &database,
            &dir,
            budget,
            settings.device.unwrap_or_default(),
            settings.policy().event_weights,
            settings.choice().pictures,
        )
        .await?,
    );
    let searcher = match &generation {
        Some(name) => Some(manager.named(name).await?),
        None => manager.follow_pointer().await.map(|()| manager.active())?,
    };
    let Some(searcher) = searcher else {
        bail!("there is no generation yet; run `nextup reindex`")
    };
    // A running server encodes them, and a second model would break the budget.
    if !dir.has_server()? {
        manager.encode_pending_items(&searcher).await?;
        manager.encode_pending_pictures(&searcher).await?;
    }
    if searcher.counts().pending > 0 {
        tracing::warn!("{} new or edited items wait for a vector", searcher.counts().pending);
    }

    // What is not given is left to the placement.
    let history = (!history.is_empty()).then(|| history.into_iter().map(Into::into).collect());
    let generation = generation.map(Name);
    let request = Request {
        history,
        user: user.map(Name),
        strategy,
        explain: explain.then_some(true),
        text,
        limit,
        fields,
        generation,
        only_seen: only_seen.then_some(true),
        placement: placement
            .clone()
            .map(|name| serde_json::Value::from(name).try_into())
            .transpose()?,
        exact: exact.then_some(true),
        ..Request::default()
    };
    let share = budget.split().serving;
    let (recommender, ledger) = (
        Recommender::new(manager, &database, settings.policy(), share, Arc::new(Metrics::new()?))?,
        Ledger::new(share.request_bytes),
    );
    recommender.check_policy().await?;
    let placer = Placer::open(&database, &ledger).await?;
    let saved = Editor::new(&database).names().await?;
    if let Some(name) = placement.as_ref().filter(|name| !saved.is_empty() && !saved.contains(name))
    {
        tracing::warn!(
            "no placement is saved as {}, so no rules apply; there are {saved:?}",
            quoted(name)
        );
    }
    let answer = async |request| {
        if placer.counter.has_many() {
            placer.counter.store().await?;
            placer.follow().await?;
        }
        let (request, assignment) = placer.place(request).await?;
        let (mut response, _) =
            recommender.recommend(request, ledger.reserve("request", 0)?).await?;
        match placement {
            Some(_) => placer.count(&assignment, &mut response),
            // Its clicks would be credited to responses that were never counted.
            None => response.recommendation_id = format!("{:032x}", rand::random::<u128>()),
        }
        Ok(response)
    };

    if all_users {
        let answer = async |user| answer(Request { user: Some(user), ..request.clone() }).await;
        for_all_users(&Events::new(&database), searcher.generation.clone(), answer).await?;
        return placer.counter.store().await;
    }
    let response = answer(request).await?;
    placer.counter.store().await?;
    response.unknown_items.iter().for_each(|id| tracing::warn!("{}", no_such_item(id)));
    output.print(&response, || table(&searcher, &response.items))
}

/// The users that have events, and then those that only the model's bundle stores.
async fn for_all_users(
    events: &Events,
    generation: Arc<Generation>,
    answer: impl AsyncFn(Name) -> Result<Response>,
) -> Result<()> {
    let (mut stdout, mut has_written) = (BufWriter::new(std::io::stdout()), false);
    let mut write = async |user: String| {
        let response = answer(Name(user.clone())).await?;
        has_written = true;
        anyhow::Ok(writeln!(stdout, "{}", serde_json::to_string(&UsersList { user, response })?)?)
    };
    let mut users = events.users_after("").await?;
    while let Some(last) = users.last().cloned() {
        for user in users {
            write(user).await?;
        }
        users = events.users_after(&last).await?;
    }

    let (sender, mut stored) = tokio::sync::mpsc::channel(PAGE_EVENTS as usize);
    let reading = blocking(move || {
        let send = |user: &str| anyhow::Ok(sender.blocking_send(user.to_owned())?);
        generation.stored.for_each_user(&generation.bundle, send)
    });
    let writing = async move {
        while let Some(user) = stored.recv().await {
            let has_events =
                !events.of_user_after(&user, EventPosition::START, 1).await?.is_empty();
            if !has_events && events.erased_among(&[&user]).await?.is_empty() {
                write(user).await?;
            }
        }
        Ok(())
    };
    tokio::try_join!(writing, reading)?;
    if !has_written {
        bail!("no user has stored events; see `nextup import events`, or name one with --user");
    }
    Ok(stdout.flush()?)
}

fn strategy(name: &str) -> Result<Strategy> {
    Ok(serde_json::from_value(name.into())?)
}

pub fn table(searcher: &Searcher, items: &[Recommended]) -> String {
    let width = items.iter().map(|item| item.id.chars().count()).max().unwrap_or(0);
    let line = |item: &Recommended| {
        let score = match item.source {
            Source::Personal => format!("{:.3}", item.score),
            Source::Popular => "popular".into(),
            Source::Pinned => "pinned".into(),
            Source::Explore => "explore".into(),
        };
        plain(&format!("{score:>7}  {:width$}  {}", item.id, caption(searcher, item))) + "\n"
    };
    items.iter().map(line).collect()
}

fn caption(searcher: &Searcher, item: &Recommended) -> String {
    if let Some(fields) = &item.fields {
        let text = |value: &serde_json::Value| {
            value.as_str().map_or_else(|| value.to_string(), String::from)
        };
        return Vec::from_iter(fields.values().flat_map(elements).map(text)).join(", ");
    }
    let overlay = searcher.overlay();
    let stored = overlay.resolve(&item.id).and_then(|row| overlay.item(row).ok());
    let text =
        stored.map(|stored| searcher.generation.manifest.settings.text_fields.text_of(&stored));
    text.unwrap_or_default().chars().take(80).collect()
}
