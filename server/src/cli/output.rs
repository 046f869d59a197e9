//! Results go to stdout. Progress and logs go to stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use serde::Serialize;
use tracing_subscriber::EnvFilter;

const STEPS: u64 = 1000;
const LOG_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn print(self, result: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let line = if self.json { serde_json::to_string(result)? } else { text() };
        Ok(writeln!(io::stdout(), "{}", line.trim_end())?)
    }
}

static LOGS_JSON: AtomicBool = AtomicBool::new(false);

/// Unlike `eprintln!`, this does not panic when nobody reads any more.
pub fn tell_failure(error: &anyhow::Error) {
    if LOGS_JSON.load(Relaxed) {
        tracing::error!("{error:#}");
    } else {
        _ = writeln!(io::stderr(), "error: {error:#}");
    }
}

pub fn start_logging(json: bool) {
    LOGS_JSON.store(json, Relaxed);
    let filter = EnvFilter::try_from_env("NEXTUP_LOG")
        .unwrap_or_else(|_| "warn,nextup=info,sqlx=error".into());
    let is_terminal = io::stderr().is_terminal();
    let writer = move || {
        // A progress bar, of this process or of its parent, may stand on the line.
        _ = is_terminal.then(|| io::stderr().write_all(b"\r\x1b[2K"));
        io::stderr()
    };
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_ansi(is_terminal);
    let logger = logger.log_internal_errors(false).with_writer(writer);
    if json {
        logger.json().flatten_event(true).with_span_list(false).init();
    } else {
        logger.init();
    }
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// A user's text for a terminal, without the control characters that would drive it.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A progress bar on a terminal. Elsewhere, a log line every few seconds.
#[derive(Clone)]
pub struct Meter {
    bar: ProgressBar,
    logged: Arc<Mutex<Instant>>,
}

impl Meter {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{prefix:>11} [{bar:30}] {percent:>3}% {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        Self {
            bar: ProgressBar::new(STEPS).with_style(style),
            logged: Arc::new(Mutex::new(Instant::now())),
        }
    }

    pub fn show(&self, label: &str, fraction: f64, detail: String) {
        if self.bar.is_hidden() {
            let mut logged = self.logged.lock();
            if logged.elapsed() >= LOG_EVERY {
                *logged = Instant::now();
                tracing::info!("{label}: {:.0}% {detail}", fraction * 100.0);
            }
        } else {
            self.bar.set_prefix(label.to_owned());
            self.bar.set_message(detail);
            self.bar.set_position((fraction * STEPS as f64) as u64);
        }
    }

    pub fn for_downloads(&self) -> nextup_model::DownloadProgress {
        let meter = self.clone();
        Arc::new(move |done, total| {
            meter.show(
                "downloading",
                done as f64 / total.max(1) as f64,
                bytesize::ByteSize(done).to_string(),
            );
        })
    }
}
