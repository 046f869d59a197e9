//! Reads encoder folders and runs them. The tiny encoder's token states are one-hot.

#![cfg(test)]

use std::fs;
use std::path::Path;
use std::sync::Arc;

use nextup_model::*;
use serde_json::{Value, json};
use tempfile::TempDir;

const WORDS: [&str; 9] =
    ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "red", "green", "blue", "find", "thing"];

fn folder(declarations: &[(&str, Value)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/tiny-encoder");
    for file in ["model.onnx", "tokenizer.json"] {
        fs::copy(fixture.join(file), folder.path().join(file)).unwrap();
    }
    fs::create_dir(folder.path().join("1_Pooling")).unwrap();
    for (file, content) in declarations {
        fs::write(folder.path().join(file), content.to_string()).unwrap();
    }
    folder
}

fn declared(pooling: Value, model: Value) -> TempDir {
    folder(&[
        ("1_Pooling/config.json", pooling),
        ("sentence_bert_config.json", json!({"max_seq_length": 8, "do_lower_case": true})),
        ("config_sentence_transformers.json", model),
    ])
}

fn mean_pooled() -> TempDir {
    declared(json!({"pooling_mode": "mean"}), json!({}))
}

fn bundle(folder: &TempDir, overrides: TextOverrides) -> Result<Bundle> {
    let source = ModelSource::Folder(folder.path().into());
    let (device, scratch, progress) = (Device::Cpu, folder.path(), Arc::new(|_, _| ()));
    Ok(Bundle::fetch(
        &source,
        FetchOptions { device, precision: None, overrides, scratch, progress },
    )?
    .0)
}

fn load(bundle: &Bundle, host_bytes: u64) -> Result<TextEncoder> {
    TextEncoder::load(
        bundle,
        bundle.item_encoder().text_settings().unwrap(),
        &Limits { host_bytes, threads: 1, gpu: None },
    )
}

fn encoder(folder: &TempDir) -> TextEncoder {
    load(&bundle(folder, TextOverrides::default()).unwrap(), 1 << 28).unwrap()
}

/// The weight of each word in the vector of `text`, which shares its batch with a longer text.
fn weights(encoder: &mut TextEncoder, text: &str, role: PromptKind) -> Vec<(&'static str, f32)> {
    let vectors = encoder.encode(&[text, "blue blue blue blue blue"], role, |_| true).unwrap();
    WORDS.into_iter().zip(vectors).filter(|&(_, weight)| weight != 0.0).collect()
}

fn rejection(folder: &TempDir) -> String {
    bundle(folder, TextOverrides::default()).unwrap_err().to_string()
}

#[test]
fn pooling_follows_the_files_and_never_reads_padding() {
    let cases = [
        (
            json!({"pooling_mode_mean_tokens": true}),
            vec![("[CLS]", 0.25), ("[SEP]", 0.25), ("red", 0.5)],
        ),
        (
            json!({"pooling_mode_max_tokens": true}),
            vec![("[CLS]", 1.0), ("[SEP]", 1.0), ("red", 1.0)],
        ),
        (
            json!({"pooling_mode_cls_token": true, "pooling_mode_max_tokens": false}),
            vec![("[CLS]", 1.0)],
        ),
        (
            json!({"pooling_mode_weightedmean_tokens": true}),
            vec![("[CLS]", 0.1), ("[SEP]", 0.4), ("red", 0.5)],
        ),
        (
            json!({"pooling_mode_mean_sqrt_len_tokens": true}),
            vec![("[CLS]", 0.5), ("[SEP]", 0.5), ("red", 1.0)],
        ),
        (json!({"pooling_mode": "lasttoken"}), vec![("[SEP]", 1.0)]),
    ];
    for (pooling, expected) in cases {
        let mut encoder = encoder(&declared(pooling.clone(), json!({})));
        assert_eq!(weights(&mut encoder, "red RED", PromptKind::Item), expected, "{pooling}");
    }
}

#[test]
fn the_length_limit_is_the_models_and_not_the_tokenizer_files() {
    let text = "red red red red red red green green";
    assert_eq!(
        weights(&mut encoder(&mean_pooled()), text, PromptKind::Item),
        [("[CLS]", 0.125), ("[SEP]", 0.125), ("red", 0.75)]
    );
}

#[test]
fn items_and_queries_get_their_own_prompts() {
    let prompts = json!({"prompts": {"query": "find ", "document": "", "passage": "thing "}});
    let mut encoder = encoder(&declared(json!({"pooling_mode": "mean"}), prompts));
    assert!(weights(&mut encoder, "red", PromptKind::Query).contains(&("find", 0.25)));
    assert!(weights(&mut encoder, "red", PromptKind::Item).contains(&("thing", 0.25)));
}

#[test]
fn a_prompt_can_stay_out_of_the_pooling() {
    let pooling = json!({"pooling_mode": "mean", "include_prompt": false});
    let mut encoder = encoder(&declared(pooling, json!({"prompts": {"query": "find "}})));
    assert_eq!(weights(&mut encoder, "red", PromptKind::Query), [("[SEP]", 0.5), ("red", 0.5)]);
}

#[test]
fn what_the_files_leave_out_takes_a_setting() {
    let bare = folder(&[("tokenizer_config.json", json!({"model_max_length": 1e30}))]);
    assert!(rejection(&bare).contains("--pooling"));

    let pooling = TextOverrides { pooling: Some(Pooling::Cls), ..Default::default() };
    assert!(bundle(&bare, pooling.clone()).unwrap_err().to_string().contains("--max-tokens"));

    let complete = bundle(&bare, TextOverrides { max_tokens: Some(12), ..pooling }).unwrap();
    let spec = complete.item_encoder().text_settings().unwrap();
    assert_eq!((spec.pooling, spec.max_tokens), (Pooling::Cls, 12));
}

#[test]
fn what_cannot_be_reproduced_is_refused_by_name() {
    let joined = declared(json!({"pooling_mode": ["cls", "mean"]}), json!({}));
    assert!(rejection(&joined).contains("cls and mean"));

    let dense = mean_pooled();
    let modules = json!([{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]);
    fs::write(dense.path().join("modules.json"), modules.to_string()).unwrap();
    assert!(rejection(&dense).contains("models.Dense"));

    let untokenized = mean_pooled();
    fs::remove_file(untokenized.path().join("tokenizer.json")).unwrap();
    assert!(rejection(&untokenized).contains("tokenizer.json"));
}

#[test]
fn a_vector_that_is_not_finite_names_its_text() {
    for mode in ["mean", "max"] {
        let mut encoder = encoder(&declared(json!({"pooling_mode": mode}), json!({})));
        let error =
            encoder.encode(&["red", "red poison", "red red red"], PromptKind::Item, |_| true);
        assert!(matches!(error, Err(Error::NotFinite { input: 1 })), "{mode}: {error:?}");
    }
}

#[test]
fn a_text_that_makes_the_graph_fail_takes_no_other_with_it() {
    let folder = mean_pooled();
    let path = folder.path().join("tokenizer.json");
    let mut tokenizer: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    tokenizer["model"]["vocab"]["beyond"] = 99.into();
    fs::write(path, tokenizer.to_string()).unwrap();

    let mut encoder = encoder(&folder);
    let texts = encoder.tokenizer().tokenize(&["red", "beyond", "blue"], PromptKind::Item, 1);
    let outcomes = encoder.encode_each(texts, |_| true).unwrap();
    assert!(matches!(outcomes[..], [Ok(_), Err(Error::Rejected { input: 1, .. }), Ok(_)]));
}

#[test]
fn too_little_memory_is_refused_with_a_figure_that_works() {
    let folder = mean_pooled();
    let bundle = bundle(&folder, TextOverrides::default()).unwrap();
    let Err(Error::TooLittleMemory { needed, .. }) = load(&bundle, 1 << 20) else {
        panic!("one MiB was accepted");
    };
    assert!(load(&bundle, needed).is_ok());
    assert!(load(&bundle, needed - 1).is_err());
}

#[test]
fn the_fingerprint_survives_a_copy_and_follows_the_settings() {
    let (folder, elsewhere) = (mean_pooled(), TempDir::new().unwrap());
    let original = bundle(&folder, TextOverrides::default()).unwrap();
    let copy = original.copy_to(elsewhere.path(), Copying::Bytes).unwrap();
    assert_eq!(copy.fingerprint().unwrap(), original.fingerprint().unwrap());

    let prompt = TextOverrides { item_prompt: Some("thing ".into()), ..Default::default() };
    assert_ne!(
        copy.with_overrides(&prompt).fingerprint().unwrap(),
        original.fingerprint().unwrap()
    );
}

#[test]
fn a_graph_at_the_top_comes_before_the_weights_and_those_before_a_graph_in_onnx() {
    let folder = mean_pooled();
    let (at, fixtures) = (|file| folder.path().join(file), Path::new("../tests/fixtures"));
    for file in ["config.json", "model.safetensors"] {
        fs::copy(fixtures.join("tiny-bert").join(file), at(file)).unwrap();
    }
    fs::create_dir(at("onnx")).unwrap();
    fs::copy(at("model.onnx"), at("onnx/model_quantized.onnx")).unwrap();
    let graph = || {
        bundle(&folder, TextOverrides::default())
            .unwrap()
            .item_encoder()
            .text_settings()
            .unwrap()
            .graph
            .clone()
    };

    assert_eq!(graph(), "model.onnx");
    fs::remove_file(at("model.onnx")).unwrap();
    assert_eq!(graph(), "cpu.onnx");
    fs::remove_file(at("model.safetensors")).unwrap();
    assert_eq!(graph(), "onnx/model_quantized.onnx");
}

#[test]
fn weights_that_are_cut_short_or_of_other_sizes_are_refused_by_name() {
    let folder = mean_pooled();
    let (at, bert) = (|file| folder.path().join(file), Path::new("../tests/fixtures/tiny-bert"));
    fs::remove_file(at("model.onnx")).unwrap();
    let config = fs::read_to_string(bert.join("config.json")).unwrap();
    let weights = fs::read(bert.join("model.safetensors")).unwrap();
    for (old, new, bytes, words) in [
        ("", "", weights.len() - 1, "not a whole safetensors file"),
        ("size\": 32", "size\": 4000000000", weights.len(), "config.json says [4000000000, 16]"),
        ("layers\": 1", "layers\": 2", weights.len(), "no tensor encoder.layer.1."),
    ] {
        fs::write(at("config.json"), config.replacen(old, new, 1)).unwrap();
        fs::write(at("model.safetensors"), &weights[..bytes]).unwrap();
        assert!(rejection(&folder).contains(words), "{}", rejection(&folder));
    }
}

/// Vectors are stored under it, so a released generation's would otherwise all be encoded again.
#[test]
fn a_released_bundle_keeps_its_fingerprint() {
    let folder = Path::new("../tests/fixtures/data-dirs/format-1/generations/1");
    let manifest: Value =
        serde_json::from_slice(&fs::read(folder.join("generation.json")).unwrap()).unwrap();
    let bundle = Bundle::open(&folder.join("model")).unwrap();
    assert_eq!(manifest["recipe"]["fingerprint"], bundle.fingerprint().unwrap());
}
