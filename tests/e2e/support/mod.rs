//! A folder to work in, the commands that run there, and models small enough to read by eye.

mod json;
mod null_cuda;
mod postgres;
mod server;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use json::Typed;
pub use postgres::keep_embedded;
use rand::prelude::*;
use serde_json::{Value, json};
pub use server::{ADMIN_KEY, Reply, Server};
use tempfile::{TempDir, TempPath};

pub const MIB: u64 = 1 << 20;
/// Its token states are one-hot over red, green, blue, find and thing. "poison" gives NaN.
pub const TINY_ENCODER: [&str; 6] = [
    "--model",
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tiny-encoder"),
    "--pooling",
    "mean",
    "--max-tokens",
    "16",
];

pub struct Shop {
    folder: TempDir,
    environment: Vec<(String, String)>,
    /// Shell commands that set limits, each followed by `&&`.
    limits: String,
}

impl Shop {
    /// On PostgreSQL and an object store if `TEST_POSTGRES_URL` names a server, and else embedded.
    pub fn new() -> Self {
        // The system's temporary folder may be a tmpfs, where mapped files count as memory.
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let shop = Self { folder, environment: Vec::new(), limits: String::new() };
        let shop = (shop.with("NEXTUP_ADMIN_KEY", ADMIN_KEY))
            .with("NEXTUP_DEVICE", "cpu")
            .with("NEXTUP_LISTEN", "127.0.0.1:0");
        let Some(url) = postgres::new_database() else { return shop };
        let objects = format!("file://{}", shop.path("objects").display());
        shop.with("NEXTUP_DATABASE_URL", &url).with("NEXTUP_OBJECT_STORE", &objects)
    }

    /// Three coloured things, indexed with the tiny encoder.
    pub fn of_colors() -> Self {
        let shop = Self::new();
        shop.import(
            ["red", "green", "blue"].map(|color| json!({"id": color, "title": color, "price": 1})),
        );
        shop.reindex(&TINY_ENCODER);
        shop
    }

    /// Items "0", "1" and so on, and a table of random vectors for them in the folder `table`.
    pub fn of_numbers(items: usize, dim: usize) -> Self {
        let (shop, mut rng) = (Self::new(), StdRng::seed_from_u64(1));
        shop.import((0..items).map(|id| json!({"id": id})));
        let rows = (0..items)
            .map(|id| (id.to_string(), (0..dim).map(|_| rng.random_range(-1.0..1.0)).collect()));
        shop.write_table("table", "cosine", rows);
        shop
    }

    /// The catalogue of a folder of tests/fixtures/bundles, and a copy of its bundle in `bundle`.
    pub fn of_bundle(name: &str) -> Self {
        let (shop, source) = (Self::new(), fixture("bundles").join(name));
        shop.text(&["import", "items", source.join("items.jsonl").to_str().unwrap()]);
        shop.copy_folder(&source.join("bundle"), "bundle");
        shop
    }

    pub fn copy_folder(&self, source: &Path, name: &str) {
        fs::create_dir_all(self.path(name)).unwrap();
        for file in fs::read_dir(source).unwrap().map(Result::unwrap) {
            let copy = format!("{name}/{}", file.file_name().display());
            match file.path() {
                folder if folder.is_dir() => self.copy_folder(&folder, &copy),
                file => _ = fs::copy(file, self.path(&copy)).unwrap(),
            }
        }
    }

    /// Replaces the first `old` in a text file.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{name} has no {old}");
        self.write(name, text.replacen(old, new, 1));
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.environment.retain(|(set, _)| set != name);
        self
    }

    /// The kernel then refuses each process more private, writable memory than this.
    pub fn limited_to(self, bytes: u64) -> Self {
        Self { limits: format!("{}ulimit -d {} && ", self.limits, bytes / 1024), ..self }
    }

    /// The kernel then ends a process that has computed for longer.
    pub fn limited_to_cpu_seconds(self, seconds: u64) -> Self {
        Self { limits: format!("{}ulimit -t {seconds} && ", self.limits), ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn write_lines(&self, name: &str, lines: impl IntoIterator<Item = Value>) {
        self.write(name, lines.into_iter().map(|line| format!("{line}\n")).collect::<String>());
    }

    pub fn write_table(
        &self,
        name: &str,
        score: &str,
        rows: impl IntoIterator<Item = (String, Vec<f32>)>,
    ) {
        let (ids, vectors): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let header = format!(
            "{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}",
            ids.len(),
            vectors[0].len()
        );
        let header = [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes()].concat();
        fs::create_dir_all(self.path(name)).unwrap();
        self.write(
            &format!("{name}/items.npy"),
            [&header, bytemuck::cast_slice(&vectors.concat())].concat(),
        );
        self.write(&format!("{name}/items.ids"), ids.join("\n"));
        let item = "kind = 'table'\nids = 'items.ids'\nvectors = 'items.npy'";
        self.write(
            &format!("{name}/bundle.toml"),
            format!("format = 1\n[item]\n{item}\n[score]\nkind = '{score}'"),
        );
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_nextup").as_ref(), arguments)
    }

    pub fn command_of(&self, program: &Path, arguments: &[&str]) -> Command {
        let limit = &self.limits;
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{limit}exec \"$@\""), "sh"]).arg(program).args(arguments);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("NEXTUP_")) {
            command.env_remove(name);
        }
        command.envs(self.environment.clone()).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    #[track_caller]
    pub fn text(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Checks that the command fails with a message that has all of `words`, and returns that.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str], words: &[&str]) -> String {
        let output = self.run(arguments);
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{arguments:?}: {}\n{message}",
            output.status
        );
        assert!(words.iter().all(|word| message.contains(word)), "{words:?} not in: {message}");
        message
    }

    #[track_caller]
    pub fn import(&self, items: impl IntoIterator<Item = Value>) -> Value {
        self.write_lines("items.jsonl", items);
        self.json(&["import", "items", "items.jsonl"])
    }

    #[track_caller]
    pub fn import_events(&self, events: impl IntoIterator<Item = Value>) -> Value {
        self.write_lines("events.jsonl", events);
        self.json(&["import", "events", "events.jsonl"])
    }

    #[track_caller]
    pub fn reindex(&self, arguments: &[&str]) -> Value {
        self.json(&[&["reindex"], arguments].concat())
    }

    #[track_caller]
    pub fn lines(&self, arguments: &[&str]) -> Vec<Value> {
        self.text(arguments).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn export(&self) -> Vec<Value> {
        self.lines(&["export", "items"])
    }

    pub fn export_events(&self) -> Vec<Value> {
        self.lines(&["export", "events"])
    }

    pub fn serve(&self, arguments: &[&str]) -> Server {
        Server::start(self.command(&[&["serve"], arguments].concat()))
    }

    /// No job leaves that stage until the result is dropped. Only a debug build pauses.
    #[must_use]
    pub fn pause_jobs_in(&self, stage: &str) -> TempPath {
        let name = format!("nextup-data/pause-{stage}");
        self.write(&name, "");
        TempPath::try_from_path(self.path(&name)).unwrap()
    }

    pub fn generation_folders(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("nextup-data/generations")).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The ids of a page of items, jobs or generations.
#[track_caller]
pub fn ids(list: &Value) -> Vec<String> {
    let id =
        |entry: &Value| entry["id"].as_str().map_or_else(|| entry["id"].to_string(), String::from);
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter().map(id).collect()
}

/// Waits for a condition. The limit only ends a test that hangs.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(300), "never happened: {what}");
        // Each look takes the cores from the work that is awaited.
        let pause = started.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(10), Duration::from_millis(100)));
    }
}
