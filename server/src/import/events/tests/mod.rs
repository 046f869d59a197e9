//! Imports into SQLite.

mod columns;
mod earlier;
mod former;
mod nested;
mod orders;
mod signals;
mod stored;
mod times;

use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::catalog::{Added, Event, EventWeights, Item, is_guest_key};
use crate::import::Files;

struct Store {
    database: Database,
    events: Events,
    dir: DataDir,
    folder: TempDir,
}

impl Store {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let dir = DataDir::new(&folder.path().join("data")).unwrap();
        let database = Database::open(&dir).await.unwrap();
        Self { events: Events::new(&database), database, dir, folder }
    }

    async fn with_catalog() -> Self {
        let store = Self::new().await;
        let items = json!([
            {"id": "1"}, {"id": "2"}, {"id": "3"}, {"id": "101", "aliases": ["MUG-1"]},
            {"id": "102", "aliases": ["SHELF-1"]}, {"id": "103", "aliases": ["SCARF-1"]},
        ]);
        let stored = |item: &Value| Item::from_stored(&item.to_string()).unwrap().stored().unwrap();
        let items = Vec::from_iter(items.as_array().unwrap().iter().map(stored));
        Catalog::new(&store.database).put(&items).await.unwrap();
        store
    }

    async fn clear(&self) {
        for statement in [
            "DELETE FROM events",
            "DELETE FROM event_files",
            "UPDATE state SET events = 0, rating_scale = NULL",
        ] {
            sql(statement).execute(&self.database).await.unwrap();
        }
    }

    /// `source` is the name of a fixture, or the content of a file.
    async fn import_as(&self, source: &str, flags: &[&str]) -> Result<ImportedEvents> {
        let mut path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/imports").join(source);
        if source.contains(['\n', '{']) {
            path = self.folder.path().join("file");
            std::fs::write(&path, source).unwrap();
        }
        let (mut files, mut fields) =
            (Files { paths: vec![path], ..Files::default() }, EventFields::default());
        for flag in flags {
            let (name, value) = flag.split_once(' ').unwrap_or((flag, ""));
            let (value, field) = (value.trim_matches('\''), |value: &str| value.parse().unwrap());
            match name {
                "--user-field" => fields.user = field(value),
                "--item-field" => fields.item = Some(value.into()),
                "--time-field" => fields.time = field(value),
                "--weight-field" => fields.weight = field(value),
                "--rating-field" => fields.rating = field(value),
                "--status-field" => fields.status = field(value),
                "--guest-id" => fields.guest_id = field(value),
                "--type" => fields.fixed_kind = Some(value.into()),
                "--date-order" => files.date_order = value.parse().ok(),
                "--columns" => files.columns = Some(value.split(',').map(String::from).collect()),
                "--skip-bad-rows" => files.skip_bad_rows = true,
                "--dry-run" => files.dry_run = true,
                _ => panic!("{flag}"),
            }
        }
        self.run(files, fields).await
    }

    /// Each file gives these events, and then no more, and nor does their export.
    async fn reads(&self, cases: &[(&str, &[&str])]) {
        for (source, expected) in cases {
            self.reads_with(source, &[], expected).await;
        }
    }

    async fn reads_with(&self, source: &str, flags: &[&str], expected: &[&str]) -> ImportedEvents {
        self.clear().await;
        let imported = self
            .import_as(source, flags)
            .await
            .map_err(|error| format!("{source}: {error:#}"))
            .unwrap();
        assert_eq!(self.lines().await, expected, "{source}");
        let again = self.import_as(source, flags).await.unwrap();
        let exported = self.import(&self.export().await).await;
        assert_eq!(
            [again.added, again.corrected, again.removed, exported.added],
            [0; 4],
            "{source}"
        );
        imported
    }

    /// The import stops and names each flag, which then gives these events.
    async fn asks(&self, source: &str, answers: &[(&str, &[&str])]) {
        let error = format!("{:#}", self.import_as(source, &[]).await.err().expect(source));
        for (flag, expected) in answers {
            assert!(error.contains(flag), "{error}");
            self.reads_with(source, &[flag], expected).await;
        }
    }

    async fn try_import(&self, files: &[&[u8]], fields: EventFields) -> Result<ImportedEvents> {
        let write = |(number, content): (usize, &&[u8])| {
            let path = self.folder.path().join(number.to_string());
            std::fs::write(&path, content).map(|()| path).unwrap()
        };
        let paths = files.iter().enumerate().map(write).collect();
        self.run(Files { paths, ..Files::default() }, fields).await
    }

    async fn run(&self, files: Files, fields: EventFields) -> Result<ImportedEvents> {
        let files = Files { memory_bytes: 1 << 20, ..files };
        let import = EventImport { files, fields, ..EventImport::default() };
        import.run(&self.database, &self.dir, Arc::new(|_, _, _| ())).await
    }

    async fn import_with(&self, content: &str, fields: EventFields) -> ImportedEvents {
        self.try_import(&[content.as_bytes()], fields).await.unwrap()
    }

    async fn import(&self, content: &str) -> ImportedEvents {
        self.import_with(content, EventFields::default()).await
    }

    async fn send(&self, events: Value) -> Added {
        let event = |fields: &Value| Event::from_object(fields.as_object().unwrap()).unwrap();
        let events = events.as_array().unwrap().iter().map(event).collect();
        self.events.add(events, &EventWeights::default()).await.unwrap()
    }

    async fn stored<T>(&self, part: impl Fn(Event) -> T) -> Vec<T> {
        let stored = self.events.after(None).await.unwrap();
        let counted = Catalog::new(&self.database).state().await.unwrap().events;
        assert_eq!(counted, stored.len() as i64);
        stored.into_iter().map(|stored| part(stored.event)).collect()
    }

    async fn owners(&self) -> Vec<String> {
        self.stored(|event| format!("{} {}", event.user, event.item)).await
    }

    async fn weights(&self) -> Vec<Option<f64>> {
        self.stored(|event| event.weight).await
    }

    /// Each event as the fields that it has, with `-` for no user.
    async fn lines(&self) -> Vec<String> {
        let line = |event: Event| {
            let time = event.time.map(|time| time.to_string().replace("T00:00:00Z", ""));
            let user = if is_guest_key(&event.user) { "-".into() } else { event.user };
            let [weight, value] = [("w", event.weight), ("$", event.value)]
                .map(|(sign, number)| Some(format!("{sign}{}", number?)));
            let fields =
                [Some(user), Some(event.item), time, event.kind, event.basket, weight, value];
            Vec::from_iter(fields.into_iter().flatten()).join(" ")
        };
        self.stored(line).await
    }

    async fn export(&self) -> String {
        self.stored(|event| serde_json::to_string(&event).unwrap()).await.join("\n")
    }
}
