//! `nextup demo`: a server over a catalogue that is built into the program.

use std::collections::HashMap;

use anyhow::{Context, Result};
use rand::prelude::*;
use serde_json::json;

use super::output::Output;
use super::recommend::table;
use super::serve;
use super::settings::Settings;
use crate::budget::Ledger;
use crate::catalog::item::elements;
use crate::catalog::{Catalog, Item};
use crate::http::Components;
use crate::recommend::Request;
use crate::store::{Database, files};

const FILMS: &str = include_str!("../../assets/films.jsonl");
const GENRES: [&str; 3] = ["Science fiction", "Animation", "Crime"];
const FILMS_SEEN: usize = 3;

pub async fn run(settings: &Settings, output: Output) -> Result<()> {
    let (scratch, mut settings) =
        (tempfile::tempdir().context("cannot make a temporary folder")?, settings.clone());
    (settings.database_url, settings.object_store) = (None, None);
    // A key that ends with the demo is no secret from whoever started it.
    let shows_key = settings.data_dir.is_none() && settings.admin_key.is_none();
    settings.data_dir.get_or_insert_with(|| scratch.path().join("data"));
    refuse_other_catalog(&settings).await?;
    let file = scratch.path().join("films.jsonl");
    files::write_atomically(&file, FILMS.as_bytes())?;
    serve::run(&settings, output, serve::StartupFiles::of_items(file), async |server, url| {
        let key = if shows_key { format!("#key={}", server.keys.admin()) } else { String::new() };
        show_examples(server, url, &format!("{url}/{key}"), output).await
    })
    .await
}

/// `NEXTUP_DATA_DIR` may well name the user's real data.
async fn refuse_other_catalog(settings: &Settings) -> Result<()> {
    let dir = settings.dir()?;
    if dir.database().exists() {
        let catalog = Catalog::new(&Database::open(&dir).await?);
        let is_demo =
            catalog.state().await?.items == 0 || catalog.get(&films()?[0].id).await?.is_some();
        anyhow::ensure!(
            is_demo,
            "{} holds another catalogue; give the demo its own --data-dir",
            dir.path().display()
        );
    }
    Ok(())
}

fn films() -> Result<Vec<Item>> {
    FILMS.lines().map(Item::from_stored).collect()
}

/// A simulated viewer has seen a few films of one genre, drawn at random.
fn simulated_history<'a>(films: &'a [Item], liked: &str, rng: &mut StdRng) -> Vec<&'a str> {
    let is_liked =
        |film: &&Item| elements(&film.attributes["genres"]).iter().any(|genre| genre == liked);
    films.iter().filter(is_liked).map(|film| film.id.as_str()).sample(rng, FILMS_SEEN)
}

async fn show_examples(
    server: &Components,
    url: &str,
    console: &str,
    output: Output,
) -> Result<()> {
    let (films, mut rng) = (films()?, StdRng::seed_from_u64(1));
    let titles: HashMap<_, _> =
        films.iter().map(|film| (&*film.id, film.attributes["title"].as_str())).collect();
    let histories = GENRES.map(|liked| simulated_history(&films, liked, &mut rng));
    let (ledger, mut text) =
        (Ledger::new(server.budget.split().serving.request_bytes), String::new());
    for (liked, history) in GENRES.iter().zip(&histories) {
        let request = Request {
            history: Some(history.iter().map(|&id| id.to_owned().into()).collect()),
            fields: Some(vec!["title".into()]),
            limit: Some(5),
            ..Request::default()
        };
        let (response, _) =
            server.recommender.recommend(request, ledger.reserve("request", 0)?).await?;
        let seen = Vec::from_iter(history.iter().filter_map(|id| titles[id])).join("; ");
        let searcher = server.manager.active().context("the generation is gone")?;
        text += &format!(
            "\nA simulated viewer who likes {liked} has seen: {seen}\n{}",
            table(&searcher, &response.items)
        );
    }
    let body = json!({"history": histories[0], "limit": 5, "fields": ["title"]});
    let curl = format!("curl {url}/v1/recommend -H 'content-type: application/json' -d '{body}'");
    output.print(
        &json!({"simulated_histories": histories, "curl": curl, "console": console}),
        || {
            format!(
                "{text}\n{curl}\n\nOpen the console, and stop the demo with Ctrl-C:\n\n{console}"
            )
        },
    )
}
