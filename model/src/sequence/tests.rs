//! Gradients, learning, resuming and the bundle, on a small made-up log.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use rand::prelude::*;
use tempfile::TempDir;

use super::embedding::Network;
use super::items::{Items, OwnRows};
use super::plan::Plan;
use super::shard::Shard;
use super::weights::{HISTORY, NAMES, Random, Transposed, WIDTH, Weights, fill_uniformly};
use super::windows::{Window, Windows};
use super::*;
use crate::tower::{HistoryStep, InputSources};
use crate::{
    Bundle, BundleTables, Copying, Error, Fields, Limits, Model, NameKey, NamePositions, Result,
    Rows,
};

const TOPICS: u32 = 10;
const LIKED: u32 = 100;

/// An item's topic is its row modulo 10, and a user goes from each topic to the next.
/// The rows from 100 on have no events, and every seventh has no content.
struct Log {
    content: Vec<Vec<f32>>,
    histories: Vec<Vec<u32>>,
    ids: Vec<String>,
}

impl Log {
    fn new(content_width: usize) -> Self {
        let mut random = Random::seed_from_u64(3);
        let content = (0..LIKED + TOPICS).map(|row| {
            let mut vector = vec![0.0; content_width];
            fill_uniformly(&mut vector, 0.1, &mut random);
            vector.iter_mut().skip((row % TOPICS) as usize).take(1).for_each(|x| *x = 1.0);
            vector
        });
        let content = content.collect();
        let histories = (0..200).map(|user| {
            let steps = user..user + if user % 50 == 0 { 130 } else { 2 + user % 9 };
            Vec::from_iter(steps.map(|step| step % TOPICS + TOPICS * random.random_range(0..10)))
        });
        let ids = (0..LIKED + TOPICS).map(|row| format!("item {row}")).collect();
        Self { content, histories: histories.collect(), ids }
    }
}

impl Dataset for Log {
    fn items(&self) -> u32 {
        self.content.len() as u32
    }

    fn id(&self, row: u32) -> Result<String> {
        Ok(self.ids[row as usize].clone())
    }

    fn content_width(&self) -> usize {
        self.content[1].len()
    }

    fn content(&self, row: u32) -> Option<&[f32]> {
        (!row.is_multiple_of(7)).then(|| &*self.content[row as usize])
    }

    fn users(&self) -> usize {
        self.histories.len()
    }

    fn likes(&self, user: usize) -> &[u32] {
        self.held_out(user).0
    }

    fn held_out_count(&self) -> usize {
        self.histories.len()
    }

    fn held_out(&self, example: usize) -> (&[u32], u32) {
        let (next, history) = self.histories[example].split_last().unwrap();
        (history, *next)
    }
}

fn settings(folder: &Path) -> Settings<'_> {
    Settings { folder, bytes: 32 << 20, threads: 1, seed: 1, earlier: None }
}

fn train<'a>(log: &'a Log, settings: Settings, passes: usize) -> Trainer<'a> {
    let mut trainer = Trainer::open(log, settings).unwrap().unwrap();
    while trainer.passes().len() < passes && !trainer.is_done() {
        trainer.pass(&mut |_, _| ()).unwrap();
    }
    trainer
}

struct Names(HashMap<NameKey, u64>);

impl NamePositions for Names {
    fn find(&self, key: NameKey) -> Option<u64> {
        self.0.get(&key).copied()
    }
}

fn tables(bundle: &Bundle) -> BundleTables {
    let mut names = HashMap::new();
    let each = |key, position, _: &str, _: &str| -> Result<()> {
        assert!(names.insert(key, position).is_none());
        Ok(())
    };
    bundle.for_each_name(each).unwrap();
    BundleTables::open(bundle, Arc::new(Names(names))).unwrap()
}

struct Vectors(Vec<Option<Vec<f32>>>);

impl Rows for Vectors {
    fn vector(&self, row: u32) -> Option<&[f32]> {
        self.0[row as usize].as_deref()
    }

    fn fields(&self, _: u32) -> Result<Fields> {
        Ok(Fields::new())
    }
}

#[test]
fn every_gradient_agrees_with_finite_differences() {
    let (log, folder, mut random) =
        (Log::new(13), TempDir::new().unwrap(), Random::seed_from_u64(1));
    let items = Items::count(&log, folder.path()).unwrap();
    let mut own = OwnRows::zeros(&items, folder.path()).unwrap().vectors.to_vec();
    fill_uniformly(own.as_flattened_mut(), 0.2, &mut random);
    let mut weights = Weights::zeros(13);
    weights.tensors_mut().into_iter().for_each(|tensor| fill_uniformly(tensor, 0.2, &mut random));
    let mut shard = Shard::new(13);
    let long = log.likes(0).split_at(20);
    shard.windows = vec![
        Window { earlier: &[], likes: log.likes(4) },
        Window { earlier: long.0, likes: &long.1[..=HISTORY] },
        Window { earlier: &[], likes: log.likes(1) },
        Window { earlier: &[], likes: log.likes(17) },
    ];
    let mut transposed = Transposed::default();
    transposed.update(&weights);
    shard.run(Network { items: &items, own: &own, weights: &weights }, &transposed, 0.2);
    let mut of_own = vec![[0.0; WIDTH]; own.len()];
    shard.row_gradients().for_each(|(slot, gradient)| of_own[slot].copy_from_slice(gradient));
    let of_weights = shard.gradient.clone();

    let gradients =
        of_weights.tensors().map(|tensor| &**tensor).into_iter().chain([of_own.as_flattened()]);
    for (at, (name, gradient)) in NAMES.into_iter().chain(["own"]).zip(gradients).enumerate() {
        let length = gradient.iter().map(|x| x * x).sum::<f32>().sqrt();
        assert!(length > 0.1, "{name}");
        // Along a random direction, each number of the gradient counts.
        for _ in 0..6 {
            let mut direction = vec![0.0; gradient.len()];
            fill_uniformly(&mut direction, 0.002, &mut random);
            let [up, down] = [1.0, -1.0].map(|sign| {
                let (mut weights, mut own) = (weights.clone(), own.clone());
                let tensor = weights.tensors_mut().into_iter().nth(at);
                let numbers = tensor.map_or(own.as_flattened_mut(), |tensor| &mut **tensor);
                numbers.iter_mut().zip(&direction).for_each(|(x, step)| *x += sign * step);
                shard.run(Network { items: &items, own: &own, weights: &weights }, &transposed, 0.2)
            });
            let expected: f32 = gradient.iter().zip(&direction).map(|(a, b)| a * b).sum();
            let found = (up - down) as f32 / 2.0;
            assert!((found - expected).abs() < 0.01 * 0.002 * length, "{name}: {found} {expected}");
        }
    }
}

#[test]
fn a_sample_stands_for_all_items_and_has_each_once() {
    let (log, folder, mut random) =
        (Log::new(0), TempDir::new().unwrap(), Random::seed_from_u64(1));
    let items = Items::count(&log, folder.path()).unwrap();
    let (mut sample, mut sums) = (Vec::new(), [0.0; LIKED as usize]);
    for _ in 0..2000 {
        items.sample(60, &mut random, &mut sample);
        assert!(sample.is_sorted_by(|a, b| a.row < b.row));
        sample.iter().for_each(|drawn| sums[drawn.row as usize] += drawn.log_weight.exp() / 2000.0);
    }
    assert!(sums.iter().all(|sum| (sum - 1.0).abs() < 0.12), "{sums:?}");
}

#[test]
fn the_windows_predict_each_event_once() {
    let (mut log, folder, mut random) =
        (Log::new(0), TempDir::new().unwrap(), Random::seed_from_u64(1));
    log.histories = [1, 2, 3, 52, 53, 54, 102, 103, 400].map(|length| (0..length).collect()).into();
    let mut expected =
        Vec::from_iter((0..log.users()).flat_map(|user| log.likes(user).iter().skip(1)));
    expected.sort();
    let mut windows = Windows::new(&log, folder.path()).unwrap();
    for _ in 0..200 {
        windows.shuffle(&mut random);
        assert!(windows.iter().all(|window| (1..=HISTORY).contains(&window.inputs().len())));
        assert!(windows.iter().all(|window| window.earlier.len() as u32 == window.likes[0]));
        let mut targets = Vec::from_iter(windows.iter().flat_map(Window::targets));
        targets.sort();
        assert_eq!(targets, expected);
    }
}

#[test]
fn it_learns_stops_and_its_bundle_scores_alike_even_for_new_items() {
    let (log, folder) = (Log::new(13), TempDir::new().unwrap());
    let trainer = train(&log, settings(folder.path()), usize::MAX);
    let best = *trainer.passes().iter().rfind(|pass| pass.is_best).unwrap();
    // A perfect model has 0.45, and chance gives 0.045.
    assert!(best.held_out_ndcg > 0.38, "{best:?}");
    assert!((best.number + 1..MOST_PASSES).contains(&(trainer.passes().len() as u32)));

    let written = trainer.write_bundle(&folder.path().join("bundle"), Some(77)).unwrap();
    let bundle = written.copy_to(&folder.path().join("copy"), Copying::Bytes).unwrap();
    let mode = |file| fs::metadata(written.folder().join(file)).unwrap().permissions();
    assert_eq!(mode("weights.safetensors"), mode("items.npy"));
    let stored = tables(&bundle);
    assert_eq!((bundle.trained_until(), stored.content_width()), (Some(77), Some(13)));
    assert_eq!((stored.item_shape(), stored.item_from_content(&[1.0])), (Some((100, WIDTH)), None));
    let loaded =
        bundle.load(Some(WIDTH), &Limits { host_bytes: 1 << 28, threads: 1, gpu: None }).unwrap();
    let model = Model { bundle: &bundle, stored: &stored, towers: loaded.towers(), dim: WIDTH };
    assert_eq!(model.replay_cases(&*loaded).unwrap().passed, 4);

    let vector = |row: u32| {
        let listed = stored.item([&*log.ids[row as usize]].into_iter()).unwrap();
        Some(model.as_scored(listed.or_else(|| stored.item_from_content(log.content(row)?))?))
    };
    let items = Vectors((0..log.items()).map(vector).collect());
    let ranked = |history: &[u32], rows: &[u32]| {
        let pending =
            model.prepare(Default::default(), &items, history.iter().rev().map(|&row| (row, 1.0)));
        let user = model.user_embedding(pending.unwrap()).unwrap().unwrap();
        let mut scores = model.raw_scores(&user, &items, rows).unwrap();
        scores.sort_by(|a, b| b.1.total_cmp(&a.1));
        Vec::from_iter(scores.into_iter().map(|(row, _)| row))
    };
    let gain = |(history, next): &(&[u32], u32)| {
        let competes = |row: &u32| history.contains(next) || !history.contains(row);
        let rows = ranked(history, &Vec::from_iter((0..LIKED).filter(competes)));
        (rows.iter().position(|row| row == next).unwrap() as f64 + 2.0).log2().recip()
    };
    let served = (0..200).map(|example| gain(&log.held_out(example))).sum::<f64>() / 200.0;
    assert!((served - best.held_out_gain).abs() < 1e-3, "{served} {best:?}");

    let tower = model.tower(|towers| &towers.user).unwrap();
    let input = |user: usize| {
        let rows = log.likes(user).iter().take(HISTORY);
        let step = |&row: &u32| HistoryStep {
            vector: items.vector(row).unwrap(),
            weight: 1.0,
            fields: Fields::new(),
        };
        let sources = InputSources { steps: &Vec::from_iter(rows.map(step)), ..Default::default() };
        sources.tower_input(tower.spec(), None)
    };
    for (user, padded) in tower.run((0..9).map(input).collect()).unwrap().into_iter().enumerate() {
        let alone = tower.run(vec![input(user)]).unwrap().remove(0).unwrap();
        assert!(padded.unwrap().iter().zip(alone).all(|(a, b)| (a - b).abs() < 1e-4));
    }

    let (native, mut random) = (NativeTower::open(&bundle).unwrap(), Random::seed_from_u64(1));
    for length in (0..90).step_by(3) {
        let mut event = |_| (random.random_range(90..110), f64::from(random.random_range(-1..30)));
        let history = Vec::from_iter((0..length).map(&mut event));
        let pending = model.prepare(Default::default(), &items, history.iter().copied());
        let of_graph = model.user_embedding(pending.unwrap()).unwrap();
        let of_graph = of_graph.map(|mut user| user.queries.remove(0)).unwrap_or_default();
        let own = native.query(|row| items.vector(row), history.into_iter()).unwrap_or_default();
        assert_eq!(own.len(), of_graph.len());
        assert!(own.iter().zip(of_graph).all(|(a, b)| (a - b).abs() < 1e-4), "{length}");
    }

    // Row 105 has neither events nor content.
    for new in [101, 102, 103, 107, 108, 109] {
        assert_eq!(ranked(&[new - 1], &Vec::from_iter(LIKED..log.items()))[0], new);
    }
}

#[test]
fn a_run_resumed_from_a_copy_of_its_checkpoint_ends_as_an_unbroken_one() {
    let mut log = Log::new(13);
    log.histories = [&log.histories[..]; 11].concat();
    let [whole, first, second] = [(); 3].map(|()| TempDir::new().unwrap());
    let settings = |folder| Settings { threads: 2, ..settings(folder) };
    let unbroken = train(&log, settings(whole.path()), 3);
    for name in super::checkpoint::files(train(&log, settings(first.path()), 2).passes()) {
        fs::copy(first.path().join(&name), second.path().join(&name)).unwrap();
    }
    fs::create_dir(second.path().join("unfinished")).unwrap();
    fs::write(second.path().join("unfinished/pass-3.safetensors"), "cut short").unwrap();
    let mut resumed = train(&log, settings(second.path()), 0);
    let mut reports = Vec::new();
    assert_eq!(resumed.pass(&mut |done, total| reports.push((done, total))).unwrap().number, 3);
    assert!(reports.is_sorted() && reports.last().is_some_and(|(done, total)| done == total));
    assert_eq!(resumed.passes(), unbroken.passes());
    let last = |folder: &TempDir| fs::read(folder.path().join("pass-3.safetensors")).unwrap();
    assert!(last(&whole) == last(&second));

    let error = Trainer::open(&Log::new(13), settings(whole.path())).err().unwrap().to_string();
    assert!(error.contains("pass-3.safetensors: it is of"), "{error}");
}

#[test]
fn a_run_that_follows_another_has_its_rates_and_ends_at_its_best_pass() {
    let (log, [first, second]) = (Log::new(13), [(); 2].map(|()| TempDir::new().unwrap()));
    let mut passes = train(&log, settings(first.path()), 3).passes().to_vec();
    (passes[1].is_best, passes[2].is_best) = (true, false);
    let unlike = Vec::from_iter(passes.iter().map(|&pass| Pass { loss: 0.0, ..pass }));
    let mut again = train(&log, settings(second.path()), 0).following(&unlike);
    while !again.is_done() {
        again.pass(&mut |_, _| ()).unwrap();
    }
    assert_eq!(again.passes(), &passes[..2]);
}

#[test]
fn a_later_run_starts_from_the_earlier_weights_whatever_became_of_rows_and_content() {
    let (log, folder) = (Log::new(13), TempDir::new().unwrap());
    let trainer = train(&log, settings(folder.path()), 6);
    let bundle = &trainer.write_bundle(&folder.path().join("bundle"), None).unwrap();
    let [first, .., last] = trainer.passes() else { panic!() };
    for width in [13, 20, 0] {
        let mut moved = Log::new(width);
        moved.content.reverse();
        moved.ids.reverse();
        moved.histories.iter_mut().flatten().for_each(|row| *row = log.items() - 1 - *row);
        let row_of =
            &|id: &str| moved.ids.iter().position(|other| other == id).map(|row| row as u32);
        let (folder, earlier) =
            (TempDir::new().unwrap(), Earlier { bundle, row_of, same_content: width == 13 });
        let later =
            train(&moved, Settings { earlier: Some(earlier), ..settings(folder.path()) }, 1);
        let [next] = later.passes() else { panic!() };
        assert!(next.loss < (first.loss + last.loss) / 2.0, "{first:?} {last:?} {next:?}");
        let stored = tables(&later.write_bundle(&folder.path().join("bundle"), None).unwrap());
        assert_eq!(stored.content_width(), (width > 0).then_some(width));
    }
}

#[test]
fn an_id_that_does_not_fit_on_a_line_shifts_no_other() {
    let (mut log, folder) = (Log::new(13), TempDir::new().unwrap());
    let trained = |log: &Log, name: &str| {
        let trainer = train(log, settings(folder.path()), 1);
        tables(&trainer.write_bundle(&folder.path().join(name), None).unwrap())
    };
    let plain = trained(&log, "plain");
    log.ids[..4].clone_from_slice(&["\u{feff}item 9", "a\nb", " ", "item 9\r"].map(String::from));
    let odd = trained(&log, "odd");
    assert_eq!(odd.item_shape(), Some((96, WIDTH)));
    let [plain, odd] =
        [plain, odd].map(|stored| stored.item(["item 9"].into_iter()).unwrap().unwrap());
    assert_eq!(plain, odd);
}

#[test]
fn data_that_cannot_be_trained_on_is_refused_with_its_cause() {
    let outcome = |change: fn(&mut Log)| {
        let (mut log, folder) = (Log::new(13), TempDir::new().unwrap());
        change(&mut log);
        let trainer = Trainer::open(&log, settings(folder.path()));
        let pass =
            trainer.and_then(|trainer| trainer.map(|mut one| one.pass(&mut |_, _| ())).transpose());
        pass.map(|pass| pass.is_some()).map_err(|error| error.to_string())
    };
    assert_eq!(outcome(|log| log.histories.clear()), Ok(false));
    assert_eq!(outcome(|log| log.histories = vec![vec![1, 2]]), Ok(false));
    assert_eq!(outcome(|log| log.histories = vec![vec![1, 2, 105]]), Ok(false));
    assert_eq!(outcome(|log| log.histories = vec![vec![1, 1, 1]]), Ok(true));
    assert!(outcome(|log| log.histories[3][0] = 110).unwrap_err().contains("row 110"));
    assert!(outcome(|log| log.content[3].push(0.0)).unwrap_err().contains("row 3 has width 14"));
    assert!(outcome(|log| log.content[3][0] = f32::NAN).unwrap_err().contains("not finite"));
}

#[test]
fn a_smaller_budget_gives_smaller_steps_and_fewer_threads_and_then_an_error() {
    let plan = |mebibytes: u64| Plan::new(mebibytes << 20, 4, 1 << 20, 384);
    let [roomy, tight] = [200, 16].map(|mebibytes| plan(mebibytes).unwrap());
    assert_eq!((roomy.threads, tight.threads), (4, 1));
    assert!((HISTORY..roomy.threads * roomy.shard_events).contains(&tight.shard_events));
    assert!(matches!(plan(4), Err(Error::TooLittleMemory { .. })));
}

#[test]
fn a_from_content_that_does_not_fit_its_table_is_refused() {
    let (log, folder) = (Log::new(13), TempDir::new().unwrap());
    let bundle = train(&log, settings(folder.path()), 1)
        .write_bundle(&folder.path().join("bundle"), None)
        .unwrap();
    let fault = || {
        let opened = Bundle::open(bundle.folder());
        let stored =
            opened.and_then(|one| BundleTables::open(&one, Arc::new(Names(HashMap::new()))));
        stored.err().unwrap().to_string()
    };
    let (matrix, manifest) =
        (bundle.folder().join("projection.npy"), bundle.folder().join("bundle.toml"));
    let mut bytes = fs::read(&matrix).unwrap();
    let width = bytes.windows(7).position(|text| text == b"13, 128").unwrap() + 4;
    bytes[width..width + 3].copy_from_slice(b"127");
    fs::write(matrix, bytes).unwrap();
    assert!(fault().contains("projection.npy: its shape is [13, 127]"), "{}", fault());
    let text = fs::read_to_string(&manifest).unwrap();
    fs::write(
        manifest,
        text.replace("cosine", "dot").replace("from_content", "bias = 'items.npy'\nfrom_content"),
    )
    .unwrap();
    assert!(fault().contains("from_content needs"), "{}", fault());
}
