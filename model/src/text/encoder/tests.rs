//! The default model, under caps and in sessions.

use ort::session::RunOptions;
use rand::prelude::*;

use super::*;
use crate::batch::Batched;
use crate::{Device, FetchOptions, ModelSource, Pooling, Precision, TextOverrides};

fn fetch(source: &ModelSource, precision: Precision, overrides: TextOverrides) -> Bundle {
    let scratch = &std::env::temp_dir();
    let (device, precision, progress) = (Device::Cpu, Some(precision), Arc::new(|_, _| ()));
    Bundle::fetch(source, FetchOptions { device, precision, overrides, scratch, progress })
        .unwrap()
        .0
}

fn default_model(precision: Precision) -> Bundle {
    fetch(&ModelSource::default(), precision, TextOverrides::default())
}

fn load(bundle: &Bundle, spare_bytes: u64, threads: usize) -> TextEncoder {
    let spec = bundle.item_encoder().text_settings().unwrap();
    let host_bytes = TextEncoder::minimum_host_bytes(bundle, spec).unwrap().on_cpu + spare_bytes;
    TextEncoder::load(bundle, spec, &Limits { host_bytes, threads, gpu: None }).unwrap()
}

fn encode(encoder: &mut TextEncoder, texts: &[String]) -> Vec<f32> {
    encoder.encode(texts, PromptKind::Item, |_| true).unwrap()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4));
}

#[test]
fn a_batch_that_overflows_the_arena_is_split_and_gives_the_same_vectors() {
    let bundle = default_model(Precision::Int8);
    let mut encoder = load(&bundle, 0, 2);
    let texts = Vec::from_iter((0..8).map(|n| format!("chapter {n} ").repeat(150)));

    let planned = encode(&mut encoder, &texts);
    assert_eq!(encoder.stats().split_batches, 0, "calibration should have kept batches inside");
    encoder.runner.remove_limit();
    assert_close(&encode(&mut encoder, &texts), &planned);
    assert!(encoder.stats().split_batches > 0, "the cap did not bind");
}

#[test]
fn sessions_share_the_cap_give_the_same_vectors_and_all_stop_when_canceled() {
    let bundle = default_model(Precision::Fp32);
    let texts = Vec::from_iter((0..150).map(|n| format!("part {n} ").repeat(n % 9 + 1)));
    let mut single = load(&bundle, 0, 3).into_pool(1024).unwrap();
    assert_eq!(single.stats().sessions, 1);
    assert!(!single.runner.cpu.session.lock().spec().packs_weights);
    let expected = encode(&mut single, &texts);

    let roomy = load(&bundle, 300 << 20, 3).into_pool(2 * TEXTS_PER_SESSION - 1).unwrap();
    assert_eq!(roomy.stats().sessions, 1);
    assert!(roomy.runner.cpu.session.lock().spec().packs_weights);
    let cap = roomy.stats().arena_cap_bytes;
    let mut pool = roomy.into_pool(1024).unwrap();
    assert_close(&encode(&mut pool, &texts), &expected);
    assert_eq!(pool.stats().sessions, 3);
    assert!(pool.stats().arena_cap_bytes * 3 < cap);
    assert!(pool.runner.more_on_cpu.iter().any(|pooled| pooled.stats.batches > 0));

    let (before, many) = (pool.stats().batches, vec!["word ".repeat(250); 200]);
    assert!(matches!(pool.encode(&many, PromptKind::Item, |_| false), Err(Error::Canceled)));
    assert!(pool.stats().batches - before < 100);
}

#[test]
fn an_int8_vector_is_the_same_to_the_bit_whatever_shares_its_batch() {
    let shipped = "hf:Xenova/all-MiniLM-L6-v2".parse().unwrap();
    let shipped = fetch(&shipped, Precision::Int8, TextOverrides::default());
    for (bundle, largest_batch) in [(default_model(Precision::Int8), 4), (shipped, 1)] {
        let texts = ["red wool scarf", "cast iron pan", "jazz", "! ! !", "a long blue garden hose"];
        let texts = Vec::from_iter(texts.iter().chain(&["steel tea kettle"]).map(|&of| of.into()));
        let together = encode(&mut load(&bundle, 64 << 20, 2), &texts);
        let mut encoder = load(&bundle, 0, 1);
        let alone = texts.chunks(1).flat_map(|text| encode(&mut encoder, text));
        assert!(alone.eq(together));
        encode(&mut encoder, &texts);
        assert_eq!(encoder.stats().largest_batch, largest_batch);
    }
}

#[test]
fn tokenizing_by_word_gives_the_ids_of_the_whole_text() {
    let overrides = TextOverrides { max_tokens: Some(24), ..TextOverrides::default() };
    let bundle = fetch(&ModelSource::default(), Precision::Int8, overrides);
    let tokens =
        TextTokenizer::load(&bundle, bundle.item_encoder().text_settings().unwrap()).unwrap();
    assert!(tokens.frame.is_some());
    let long = "x".repeat(101);
    let pieces = [
        " ",
        " ",
        " ",
        "  ",
        "\t",
        "\n",
        "\u{a0}",
        "\u{301}",
        "\0",
        "Crème",
        "brûlée",
        "2-pack",
        "ΟΔΟΣ",
        "İ",
        "中文",
        "🙂",
        "[SEP]",
        "[MASK",
        "]",
        "##ing",
        "unbelievably",
        "...",
        &long,
    ];
    let mut rng = StdRng::seed_from_u64(1);
    let mut text =
        |length| String::from_iter((0..length).map(|_| *pieces.choose(&mut rng).unwrap()));
    let texts = Vec::from_iter((0..600).map(|n| text(n % 30)));
    for (text, input) in texts.iter().zip(tokens.tokenize(&texts, PromptKind::Item, 2).0) {
        let whole = tokens
            .tokenizer
            .encode(bundle.item_encoder().text_settings().unwrap().clip(text), true)
            .unwrap();
        assert_eq!(input.unwrap().ids, whole.get_ids(), "{text:?}");
    }
}

#[test]
fn pooling_that_is_added_to_a_graph_gives_what_the_host_pools() {
    let tiny = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/tiny-encoder");
    use Pooling::*;
    for pooling in [Mean, MeanSqrtLen, WeightedMean, Cls, Max, LastToken] {
        let overrides =
            TextOverrides { pooling: Some(pooling), max_tokens: Some(8), ..Default::default() };
        let bundle = fetch(&tiny.parse().unwrap(), Precision::Fp32, overrides);
        let inputs = [(vec![2, 7, 4, 4, 3], 2), (vec![2, 5, 3], 0)];
        let inputs = inputs.map(|(ids, unpooled)| TokenIds { ids, unpooled });
        let run = |pooled: &PooledSession<TextGraph>| {
            let (session, options) =
                (&mut pooled.session.lock().session, RunOptions::new().unwrap());
            pooled.graph.run(session, &inputs.each_ref(), options).unwrap()
        };

        let (on_host, spec) =
            (load(&bundle, 0, 1).runner.cpu, bundle.item_encoder().text_settings().unwrap());
        let file = Footprint::of(&bundle, spec).unwrap().graph;
        let suffix = on_host.graph.pooling_suffix(&file);
        let session = SessionSpec { suffix, ..on_host.session.lock().spec().clone() };
        let in_graph =
            PooledSession::open(&session, |on| TextGraph::bind(spec, &file, &session, on)).unwrap();
        assert!(in_graph.graph.pooling_suffix(&file).is_empty(), "it should pool by now");
        assert_close(&run(&in_graph), &run(&on_host));
    }
}
