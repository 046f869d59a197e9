//! The command line: parse, call, print.

mod backup;
mod config;
mod demo;
mod doctor;
mod evaluate;
mod export;
mod import;
mod install_runtime;
mod job;
mod output;
mod plan;
mod recommend;
mod reindex;
mod serve;
mod settings;
mod train;
mod worker;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use nextup_index::kernel::Kernel;

use self::output::Output;
use self::settings::Settings;

/// A self-hosted recommendation server that keeps to a memory budget
#[derive(Parser)]
#[command(name = "nextup", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a sample catalogue of films
    Demo,
    /// Serve recommendations, building a first generation if there is none
    Serve(Box<serve::StartupFiles>),
    /// Add items, events or placements from files
    #[command(subcommand)]
    Import(import::ImportCommand),
    /// Write the items, the events or the placements to stdout as JSON Lines
    #[command(subcommand)]
    Export(export::ExportCommand),
    /// Build a new generation, and wait for it
    Reindex(reindex::ReindexCommand),
    /// Train a sequence model on the events, and serve it if it improves the blend
    Train(train::TrainCommand),
    /// Serve another kept generation: roll back or forward
    Activate {
        /// Its id or label
        generation: String,
    },
    /// Try a history, or write every user's list
    Recommend(recommend::Recommend),
    /// Measure recommendations on held-out events, beside simple baselines
    Evaluate(evaluate::Evaluate),
    /// Show the memory and disk that a re-index and serving will take
    Plan(plan::PlanArguments),
    /// Check the runtime, device, model and budget by running them
    Doctor(doctor::Doctor),
    /// Install ONNX Runtime now, so that no later command has to download it
    InstallRuntime(install_runtime::InstallRuntime),
    /// Copy the data dir as it stands at one moment, also while it is being served
    Backup {
        /// A new or empty folder, which can then be used as --data-dir
        folder: PathBuf,
    },
    /// Write a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
    /// Take jobs from the queue
    Worker {
        /// Run one job as a supervisor's child, and end when stdin closes
        #[arg(long, hide = true)]
        attached: bool,
    },
}

pub fn run() -> ExitCode {
    match parse().and_then(execute) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell_failure(&error);
            ExitCode::FAILURE
        }
    }
}

fn parse() -> Result<Cli> {
    Kernel::chosen()?;
    let mut command = config::with_environment(Cli::command());
    let mut cli = Cli::from_arg_matches(&command.clone().get_matches())?;
    if let Some(path) = &cli.settings.config {
        command = config::with_file(command, path)?;
        let from_file = |error: clap::Error| {
            let message = error.to_string();
            let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
            anyhow::anyhow!("{}: {cause}", path.display())
        };
        cli = Cli::from_arg_matches(&command.try_get_matches().map_err(from_file)?)?;
    }
    Ok(cli)
}

fn execute(Cli { command, json, mut settings }: Cli) -> Result<()> {
    output::start_logging(settings.logs_json());
    let is_worker = matches!(command, Command::Worker { attached: true });
    if is_worker {
        worker::lower_priority();
    }
    let serves = matches!(command, Command::Serve(_) | Command::Demo);
    settings.names_a_budget = settings.memory_budget.or(settings.gpu_memory_budget).is_some();
    if !serves {
        settings.adopt_server_budget()?;
    }
    let threads =
        if serves { settings.budget().split().serving.parallel_searches.max(2) } else { 1 };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .max_blocking_threads(threads + crate::budget::PARALLEL_USER_EMBEDDINGS + 8)
        .enable_all()
        .build()?;
    let (settings, output) = (&settings, Output { json });
    let outcome = runtime.block_on(async {
        match command {
            Command::Demo => demo::run(settings, output).await,
            Command::Serve(files) => {
                serve::run(settings, output, *files, async |_, _| Ok(())).await
            }
            Command::Import(command) => import::run(settings, output, command).await,
            Command::Export(command) => export::run(settings, command).await,
            Command::Reindex(arguments) => reindex::run(settings, output, arguments).await,
            Command::Train(arguments) => train::run(settings, output, arguments).await,
            Command::Activate { generation } => {
                reindex::activate(settings, output, &generation).await
            }
            Command::Recommend(arguments) => recommend::run(settings, output, arguments).await,
            Command::Evaluate(arguments) => evaluate::run(settings, output, arguments).await,
            Command::Plan(arguments) => plan::run(settings, output, arguments).await,
            Command::Doctor(arguments) => doctor::run(settings, output, arguments).await,
            Command::InstallRuntime(arguments) => install_runtime::run(settings, output, arguments),
            Command::Backup { folder } => backup::run(settings, output, &folder).await,
            Command::Completions { shell } => completions(shell),
            Command::Worker { attached } => worker::run(settings, attached).await,
        }
    });
    if is_worker {
        worker::end(outcome);
    }
    runtime.shutdown_timeout(std::time::Duration::from_secs(2));
    outcome
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut config::with_environment(Cli::command()),
        "nextup",
        &mut script,
    );
    Ok(std::io::stdout().write_all(&script)?)
}
