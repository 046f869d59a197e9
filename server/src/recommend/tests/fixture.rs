//! A generation that is written without a job or a database.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use nextup_index::mapped::MappedMut;
use nextup_index::{BuildOptions, IndexWriter, Metric};
use nextup_model::Bundle;
use rand::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::behavior::{
    Behavior, EventRules, HalfLife, HistoryEvent, HistoryWriter, NO_TIME, latest_time,
};
use crate::budget::Ledger;
use crate::catalog::{EventDelta, EventWeights, Item, Record, TextFields, Trials};
use crate::generation::{self, BundleNames, ColumnsWriter, Generation, ItemsWriter, Tuning};
use crate::recommend::query::{
    Filters, Merchandising, Query, Request, Rule, UserHistory, time_from,
};
use crate::recommend::row_cache::RowCache;
use crate::recommend::selector::Selector;
use crate::recommend::{ScoringContext, pipeline};
use crate::serving::Overlay;
use crate::words;

pub const DAY: i64 = 86_400_000;

/// An item's id is its row.
pub struct Shop {
    pub items: Vec<Value>,
    /// An empty one is none.
    pub vectors: Vec<Vec<f32>>,
    pub metric: Metric,
    /// Each user's, oldest first.
    pub histories: Vec<Vec<HistoryEvent>>,
    pub half_life: HalfLife,
}

pub struct Served {
    pub generation: Arc<Generation>,
    pub overlay: Overlay,
    pub trials: Arc<Trials>,
    placement: Option<Arc<Merchandising>>,
    cache: RowCache,
    _folder: TempDir,
}

pub fn like(row: usize) -> HistoryEvent {
    HistoryEvent { time: NO_TIME, basket: 0, row: row as u32, weight: 1.0 }
}

pub fn basket(rows: impl IntoIterator<Item = usize>) -> Vec<HistoryEvent> {
    rows.into_iter().map(|row| HistoryEvent { basket: 1, ..like(row) }).collect()
}

impl Shop {
    pub fn of(vectors: impl IntoIterator<Item = Vec<f32>>) -> Self {
        let vectors = Vec::from_iter(vectors);
        let items = (0..vectors.len()).map(|id| json!({"id": id.to_string()})).collect();
        Self {
            items,
            vectors,
            metric: Metric::Cosine,
            histories: Vec::new(),
            half_life: HalfLife::Tuned,
        }
    }

    pub fn on_a_circle(angles: impl IntoIterator<Item = f32>) -> Self {
        Self::of(angles.into_iter().map(|angle| vec![angle.cos(), angle.sin()]))
    }

    pub fn random(items: usize, dim: usize) -> Self {
        let mut rng = StdRng::seed_from_u64(1);
        Self::of((0..items).map(|_| (0..dim).map(|_| rng.random_range(-1.0..1.0)).collect()))
    }

    pub fn with(self, histories: impl IntoIterator<Item = Vec<HistoryEvent>>) -> Self {
        Self { histories: histories.into_iter().collect(), ..self }
    }

    pub fn serve(&self) -> Served {
        let folder = tempfile::tempdir().unwrap();
        let generation = Arc::new(self.write(folder.path()).unwrap());
        let overlay = Overlay::new(generation.clone(), folder.path()).unwrap();
        let (trials, cache) = (Arc::default(), RowCache::new(u64::MAX));
        Served { generation, overlay, trials, placement: None, cache, _folder: folder }
    }

    fn write(&self, root: &Path) -> anyhow::Result<Generation> {
        let (rows, dim) = (self.items.len() as u32, self.vectors[0].len());
        let [model, items, index, behavior] =
            [generation::MODEL, generation::ITEMS, generation::INDEX, generation::BEHAVIOR]
                .map(|name| root.join(name));
        [&model, &items, &index, &behavior].into_iter().try_for_each(fs::create_dir)?;
        write_table(&model, dim)?;
        BundleNames::write(&root.join(generation::NAMES), &Bundle::open(&model)?)?;

        let (mut writer, mut columns) =
            (ItemsWriter::create(&items)?, ColumnsWriter::create(&items)?);
        for json in self.items.iter().map(Value::to_string) {
            writer.push(&Item::from_stored(&json)?, &json)?;
            columns.push(&Item::from_stored(&json)?)?;
        }
        writer.finish().and(columns.finish(&items))?;

        let item_of = |row: u32| Item::from_stored(&self.items[row as usize].to_string());
        if self.items.iter().any(|item| item.get("title").is_some()) {
            let folder = root.join(generation::WORDS);
            fs::create_dir(&folder)?;
            words::write(&folder, rows, &item_of, &TextFields::default(), u64::MAX)?;
        }

        let mut writer = IndexWriter::create(&index, rows, dim, self.metric)?;
        for (row, vector) in (0..).zip(&self.vectors).filter(|(_, vector)| !vector.is_empty()) {
            writer.set(row, vector)?;
        }
        writer.finish(&BuildOptions { memory_bytes: 1 << 30, progress: &|_| true })?;
        MappedMut::<u128>::create(&root.join(generation::INPUT_KEYS), rows as usize)?.finish()?;

        let mut writer = HistoryWriter::create(&root.join("histories"))?;
        for (user, history) in (0..).zip(&self.histories) {
            history.iter().try_for_each(|&event| writer.push(user, event))?;
        }
        let histories = writer.finish(rows)?;
        let half_life = Behavior::write(&behavior, &histories.whole()?, self.half_life, &|_| ())?;

        let manifest = json!({
            "format": generation::FORMAT, "revision": 1, "checksums": {},
            "popular_at": latest_time(&histories.whole()?),
            "blend": {"vector_length": 1, "behavior_weight": 0},
            "recipe": {
                "model": "hf:a/b", "fingerprint": "", "known_since": 0, "text_fields": [], "whitening": false,
                "events": EventRules { half_life: self.half_life, ..EventRules::default() },
            },
            "summary": {
                "model": "hf:a/b", "device": "cpu", "items": rows, "items_without_vector": 0, "dim": dim,
                "metric": self.metric, "ef": 96, "recall": 1, "disk_bytes": 0, "whitened": false, "events": 0,
                "popular_half_life_seconds": half_life, "tuning": Tuning::default(),
            },
        });
        Generation::with(serde_json::from_value(manifest)?, 1, root)
    }
}

/// Requests read vectors from the index, so one row will do.
fn write_table(folder: &Path, dim: usize) -> std::io::Result<()> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': (1, {dim}), }}");
    let header = format!("{header:117}\n");
    let npy = [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &vec![0; 4 * dim]].concat();
    fs::write(folder.join("items.npy"), npy)?;
    fs::write(folder.join("items.ids"), "unused")?;
    let item = "kind = 'table'\nids = 'items.ids'\nvectors = 'items.npy'";
    fs::write(
        folder.join("bundle.toml"),
        format!("format = 1\n[item]\n{item}\n[score]\nkind = 'cosine'"),
    )
}

impl Served {
    /// For all further requests.
    pub fn place(&mut self, rules: Value, explore: f64) {
        let rules: Vec<Rule> = serde_json::from_value(rules).unwrap();
        self.placement =
            Some(Arc::new(Merchandising::new(rules.iter(), None, None, 100, explore).unwrap()));
    }

    pub fn selector(&self) -> Selector<'_> {
        Selector { overlay: &self.overlay, cache: &self.cache }
    }

    /// The response's items, or the error's message. The request may have `at`, as a preview does.
    pub fn try_items(&self, request: Value) -> anyhow::Result<Vec<Value>> {
        self.try_items_for(request, UserHistory::default())
    }

    pub fn try_items_for(
        &self,
        mut request: Value,
        user_history: UserHistory,
    ) -> anyhow::Result<Vec<Value>> {
        let at = request.as_object_mut().unwrap().remove("at");
        let request = Request {
            at: at.map(|at| time_from("at", at.as_str().unwrap()).unwrap()),
            merchandising: self.placement.clone(),
            trials: Some(self.trials.clone()),
            ..serde_json::from_value(request)?
        };
        request.check()?;
        let filters = Filters::parse(&request, None)?;
        let query = Query {
            request,
            filters,
            user_history,
            text: None,
            user_embedding: None,
            sequence_query: None,
        };
        let (scoring, ledger) = (ScoringContext::of(&self.overlay, None), Ledger::new(u64::MAX));
        let response =
            pipeline::answer(scoring, &query, &self.cache, &mut ledger.reserve("request", 0)?)?;
        Ok(response.items.iter().map(|item| json!(item)).collect())
    }

    pub fn items(&self, request: Value) -> Vec<Value> {
        self.try_items(request).unwrap()
    }

    pub fn page(&self, request: Value) -> Vec<usize> {
        self.items(request)
            .iter()
            .map(|item| item["id"].as_str().unwrap().parse().unwrap())
            .collect()
    }

    /// `None` deletes it.
    pub fn put(&mut self, id: usize, item: Option<&Value>) {
        let (id, revision) = (id.to_string(), self.overlay.revision() + 1);
        let record = Record { position: 0, id, revision, json: item.map(Value::to_string) };
        self.overlay.apply(&record).unwrap();
    }

    pub fn view(&mut self, id: usize, time: i64) {
        let event = EventDelta(id.to_string(), None, None, Some(time), Default::default());
        self.overlay.add_event(&event, &EventWeights::default()).unwrap();
    }
}
