//! `nextup evaluate`.

use anyhow::{Context, Result, bail};
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use serde::Serialize;

use super::import::open_complete;
use super::job;
use super::output::Output;
use super::settings::Settings;
use crate::catalog::time::date;
use crate::evaluate::{Accuracy, Evaluation, Method, Protocol, Scores, Split, Task};
use crate::generation::registry::Registry;
use crate::jobs::EvaluateRequest;

#[derive(Args)]
pub struct Evaluate {
    /// A kept generation, by id or label [default: the active one]
    #[arg(long, value_name = "G")]
    generation: Option<String>,
    /// What is to be predicted
    #[arg(long, default_value = "next-item")]
    task: Task,
    /// Which events are held out [default: leave-one-out, or time for baskets]
    #[arg(long)]
    split: Option<SplitArgument>,
    /// Split at this date or time [default: before the latest tenth of the events, or of the baskets' lines]
    #[arg(long, value_name = "TIME", value_parser = cutoff)]
    cutoff: Option<Timestamp>,
    /// The length of a page
    #[arg(long, short, default_value_t = 10, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
    k: usize,
    /// Ask for no more users than this, drawn at random, or in a replay for no more events
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = RangedU64ValueParser::<usize>::new().range(1..=200_000))]
    max_users: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum SplitArgument {
    /// Each user's last
    LeaveOneOut,
    /// All from a cutoff on
    Time,
    /// The same, but each is learnt once it has been predicted, as on a live site
    Replay,
}

#[derive(Serialize)]
struct Evaluated<'a> {
    #[serde(flatten)]
    evaluation: &'a Evaluation,
    peak_memory_bytes: u64,
}

pub async fn run(settings: &Settings, output: Output, arguments: Evaluate) -> Result<()> {
    let Evaluate { generation, task, split, cutoff, k, max_users } = arguments;
    let split = match (split, cutoff) {
        (Some(SplitArgument::LeaveOneOut), Some(_)) => {
            bail!("--cutoff is for --split time or replay")
        }
        (Some(SplitArgument::LeaveOneOut | SplitArgument::Replay), _) if task != Task::NextItem => {
            bail!("baskets are split by time")
        }
        (Some(SplitArgument::Replay), _) => Split::Replay,
        (Some(SplitArgument::Time), _) | (_, Some(_)) => Split::Time,
        _ if task != Task::NextItem => Split::Time,
        _ => Split::LeaveOneOut,
    };
    let dir = settings.dir()?;
    let database = open_complete(&dir).await?;
    let registry = Registry::new(&database, &dir);
    let id = match generation {
        Some(name) => registry.find(&name).await?.id,
        None => registry
            .pointer()
            .await?
            .active_generation
            .context("there is no generation yet; run `nextup reindex`")?,
    };
    let request = EvaluateRequest {
        evaluation: (id, Protocol { task, split, cutoff, k, max_users }),
        events: settings.event_choice(),
    };
    let job = job::run(settings, &database, &request).await?;
    job::require_success(&job)?;
    let evaluation = job.report.evaluation.as_ref().context("the job has no result")?;
    let evaluated = Evaluated { evaluation, peak_memory_bytes: job.report.peak_memory_bytes };
    output.print(&evaluated, || describe(evaluation))
}

fn describe(evaluation: &Evaluation) -> String {
    let Evaluation { generation, k, users, cold_users, events_in_tables, note, .. } = evaluation;
    let is_replay = evaluation.split == Split::Replay;
    let split = match evaluation.cutoff {
        Some(cutoff) if is_replay => format!("replayed from {cutoff}"),
        Some(cutoff) => format!("split at {cutoff}"),
        None => "leave-one-out".into(),
    };
    let (asked, ranked) = match evaluation.task {
        _ if is_replay => (
            format!("events, {cold_users} of them on an item"),
            "All items are ranked but those seen before. The last two columns are the recall for items that are so new",
        ),
        Task::NextItem => (
            format!("users, {cold_users} of whom went on to an item"),
            "All items are ranked but those seen before",
        ),
        Task::BasketCompletion => (
            format!("baskets, {cold_users} of which lack an item"),
            "All items are ranked but the basket's others",
        ),
        Task::NextBasket => (
            format!("baskets, {cold_users} of which hold only items"),
            "Items that were bought before are ranked too",
        ),
    };
    let mut text = format!(
        "generation {generation}, {split}: {users} {asked} with no events; {events_in_tables} events in the tables\n\n{:16}",
        ""
    );
    let at_k = |name| format!("{name}@{k}");
    let last = if is_replay { ["under 1 h", "under 1 day"] } else { ["cold recall", "cold NDCG"] };
    for heading in [&at_k("recall"), &at_k("NDCG"), &at_k("MRR"), "coverage", last[0], last[1]] {
        text += &format!("{heading:>13}");
    }
    for (
        strategy,
        Scores { all: Accuracy { recall, ndcg, mrr }, coverage, cold, under_an_hour, under_a_day },
    ) in &evaluation.strategies
    {
        let name = match strategy {
            Method::OnlySeen => "buy again",
            Method::Auto => "the blend",
            Method::Model => "model alone",
            Method::Sequence => "sequence alone",
            Method::Behavior => "behavior alone",
            Method::Together => "together",
            Method::MostRecent => "most recent",
            Method::MostFrequent => "most frequent",
            Method::Popular => "popularity",
            Method::Bestsellers => "bestsellers",
            Method::Frozen => "frozen tables",
            Method::LastHour => "the last hour",
            Method::LastDay => "the last day",
        };
        text += &format!("\n{name:16}");
        let all = [recall, ndcg, mrr, coverage].map(|&figure| Some(figure));
        let last = if is_replay {
            [under_an_hour, under_a_day].map(|new| new.map(|new| new.recall))
        } else {
            [cold.map(|cold| cold.recall), cold.map(|cold| cold.ndcg)]
        };
        for figure in all.into_iter().chain(last) {
            text += &figure.map_or(format!("{:>13}", "-"), |figure| format!("{figure:13.4}"));
        }
    }
    format!("{text}\n\n{ranked}. Note that {note}.")
}

fn cutoff(text: &str) -> Result<Timestamp> {
    date(text).context("expected a date such as 2026-01-31, or RFC 3339")
}
