//! `nextup demo`: a server over a catalogue that is built into the program, with a simulated audience.

mod audience;
mod traffic;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rand::prelude::*;
use serde_json::json;

use self::audience::{Audience, FILMS, Film};
use self::traffic::Traffic;
use super::output::Output;
use super::recommend::table;
use super::serve::{self, StartupFiles};
use super::settings::Settings;
use crate::behavior::HalfLife;
use crate::budget::Ledger;
use crate::catalog::{Catalog, is_demo, mark_as_demo};
use crate::http::Components;
use crate::recommend::Request;
use crate::store::{Database, files};

const GENRES: [&str; 3] = ["Science fiction", "Animation", "Crime"];
const FILMS_SEEN: usize = 3;
/// Short enough to watch a trend come and go.
const POPULAR_HALF_LIFE: HalfLife = HalfLife::Seconds(120.0);
const SIMULATED: &str = "All viewers are simulated: their past, and the traffic that now runs through \
    five placements and an experiment.";

pub async fn run(settings: &Settings, output: Output) -> Result<()> {
    let (scratch, mut settings) =
        (tempfile::tempdir().context("cannot make a temporary folder")?, settings.clone());
    (settings.database_url, settings.object_store) = (None, None);
    settings.popular_half_life.get_or_insert(POPULAR_HALF_LIFE);
    // A key that ends with the demo is no secret from whoever started it.
    let shows_key = settings.data_dir.is_none() && settings.admin_key.is_none();
    settings.data_dir.get_or_insert_with(|| scratch.path().join("data"));
    let audience = Audience::new()?;
    let has_events = check_data_dir(&settings, &audience.films[0]).await?;
    let items = vec![write(scratch.path(), "films.jsonl", FILMS)?];
    let mut events = Vec::new();
    if !has_events {
        let past = audience.past_events(Timestamp::now().as_second());
        let lines = String::from_iter(past.iter().map(|event| format!("{event}\n")));
        events.push(write(scratch.path(), "simulated-events.jsonl", &lines)?);
    }
    serve::run(&settings, output, StartupFiles::of(items, events), async |server, url| {
        let traffic = Traffic::new(&audience, url, server.keys.admin())?;
        let database = Database::open(&settings.dir()?).await?;
        // What someone has changed in an earlier run stays.
        if !is_demo(&database).await? {
            traffic.set_up().await?;
            mark_as_demo(&database).await?;
        }
        let key = if shows_key { format!("#key={}", server.keys.admin()) } else { String::new() };
        show_examples(server, &audience, url, &format!("{url}/{key}"), output).await?;
        traffic.run().await;
        Ok(())
    })
    .await
}

/// `NEXTUP_DATA_DIR` may well name the user's real data. Returns whether it has events.
async fn check_data_dir(settings: &Settings, film: &Film) -> Result<bool> {
    let dir = settings.dir()?;
    if !dir.database().exists() {
        return Ok(false);
    }
    let catalog = Catalog::new(&Database::open(&dir).await?);
    let state = catalog.state().await?;
    ensure!(
        state.items + state.events == 0 || catalog.get(&film.id).await?.is_some(),
        "{} holds another catalogue; give the demo its own --data-dir",
        dir.path().display()
    );
    Ok(state.events > 0)
}

fn write(folder: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    files::write_atomically(&path, text.as_bytes()).map(|()| path)
}

async fn show_examples(
    server: &Components,
    audience: &Audience,
    url: &str,
    console: &str,
    output: Output,
) -> Result<()> {
    let (ledger, mut rng) =
        (Ledger::new(server.budget.split().serving.request_bytes), StdRng::seed_from_u64(1));
    let (mut histories, mut text) = (Vec::new(), String::new());
    for liked in GENRES {
        let is_liked = |film: &&Film| film.genres.iter().any(|genre| genre == liked);
        let seen = audience.films.iter().filter(is_liked).sample(&mut rng, FILMS_SEEN);
        let request = Request {
            history: Some(seen.iter().map(|film| film.id.clone().into()).collect()),
            fields: Some(vec!["title".into()]),
            limit: Some(5),
            ..Request::default()
        };
        let (response, _) =
            server.recommender.recommend(request, ledger.reserve("request", 0)?).await?;
        let searcher = server.manager.active().context("the generation is gone")?;
        text += &format!(
            "\nA simulated viewer who likes {liked} has seen: {}\n{}",
            Vec::from_iter(seen.iter().map(|film| &*film.title)).join("; "),
            table(&searcher, &response.items)
        );
        histories.push(Vec::from_iter(seen.iter().map(|film| &film.id)));
    }
    let body = json!({"history": histories[0], "limit": 5, "fields": ["title"]});
    let curl = format!("curl {url}/v1/recommend -H 'content-type: application/json' -d '{body}'");
    let result = json!({
        "simulated_histories": histories, "simulated_traffic": true, "curl": curl, "console": console,
    });
    output.print(&result, || {
        format!("{text}\n{curl}\n\n{SIMULATED}\nOpen the console, and stop the demo with Ctrl-C:\n\n{console}")
    })
}
