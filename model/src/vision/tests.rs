//! Tiny models with random weights, against what transformers and Pillow make of the same files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::MIB;
use image::{DynamicImage, ImageFormat};
use rand::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::graph::ImageGraph;
use super::*;
use crate::batch::{Batched, Batching};
use crate::runtime::{CappedSession, SessionSpec};
use crate::{Error, Limits, ModelSource, Result};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/pictures").join(name)
}

fn fetch(source: &Path) -> Result<(ImageModel, TempDir)> {
    let (folder, source) = (TempDir::new().unwrap(), ModelSource::Folder(source.into()));
    Ok((ImageModel::fetch(&source, folder.path(), Arc::new(|_, _| ()))?.0, folder))
}

fn limits(host_bytes: u64) -> Limits {
    Limits { host_bytes, threads: 2, gpu: None }
}

fn prepare(bytes: &[u8], allowed: u64) -> Result<Picture, PictureError> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Preprocessing::parse(&json!({"size": 9, "crop_size": 8}), &json!("dinov2"))
        .unwrap()
        .prepare(&file, allowed)
}

fn png(picture: DynamicImage) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, ImageFormat::Png).unwrap();
    file.into_inner()
}

/// The model's reference vectors, each with its file's name and picture.
fn references(name: &str, model: &ImageModel) -> (Vec<(String, Vec<f32>)>, Vec<Picture>) {
    let mut all: BTreeMap<String, BTreeMap<String, Vec<f32>>> =
        serde_json::from_slice(&fs::read(fixture("vectors.json")).unwrap()).unwrap();
    let vectors = Vec::from_iter(all.remove(name).unwrap());
    let prepare =
        |file: &str| model.preprocessing().prepare(&File::open(fixture(file)).unwrap(), 8 * MIB);
    let pictures = vectors.iter().map(|(file, _)| prepare(file).unwrap()).collect();
    (vectors, pictures)
}

#[track_caller]
fn assert_matches(found: &[f32], expected: &[(String, Vec<f32>)]) {
    assert_eq!(found.len(), expected.len() * 8);
    for (found, (file, expected)) in found.chunks(8).zip(expected) {
        let error = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        // Pillow may take its two passes in the other order, and lossy decoders round differently.
        let allowed = if file.ends_with(".png") { 0.003 } else { 0.02 };
        assert!(error < allowed, "{file}: {found:?} is not {expected:?}");
    }
}

#[test]
fn built_graphs_give_the_vectors_of_transformers_in_every_format_and_orientation() {
    for name in ["dinov2", "vit"] {
        let (model, _folder) = fetch(&fixture(name)).unwrap();
        let (expected, pictures) = references(name, &model);
        let mut encoder = ImageEncoder::load(&model, &limits(256 * MIB), 1000).unwrap();
        let found = encoder.encode(pictures, |_| ()).unwrap();
        assert_matches(&Vec::from_iter(found.into_iter().flat_map(Result::unwrap)), &expected);
        assert_eq!(encoder.stats().sessions, 2);
    }
}

#[test]
fn the_graph_for_cuda_gives_them_too_in_one_batch_on_the_cpu() {
    let (model, folder) = fetch(&fixture("dinov2")).unwrap();
    let spec = SessionSpec {
        graph: folder.path().join(model.spec.cuda_graph.as_ref().unwrap()),
        suffix: Vec::new(),
        weight_bytes: 0,
        packs_weights: true,
        host_bytes: 64 * MIB,
        threads: 1,
        gpu: None,
    };
    let session = &mut CappedSession::open(&spec, |_| Ok(())).unwrap().session;
    let graph = ImageGraph::bind(&model.spec, Batching::Any, &spec, session).unwrap();
    let (expected, pictures) = references("dinov2", &model);
    let options = ort::session::RunOptions::new().unwrap();
    assert_matches(&graph.run(session, &Vec::from_iter(&pictures), options).unwrap(), &expected);
}

#[test]
fn a_supplied_graph_runs_in_the_least_memory_that_it_asks_for() {
    let (model, _folder) = fetch(&fixture("mean-color")).unwrap();
    let least = ImageEncoder::minimum_host_bytes(&model).unwrap().on_cpu;
    let refused = ImageEncoder::load(&model, &limits(least - 1), 1).err();
    assert!(matches!(refused, Some(Error::TooLittleMemory { needed, .. }) if needed == least));
    let mut encoder = ImageEncoder::load(&model, &limits(least), 1000).unwrap();
    let found = encoder.encode(vec![Picture(vec![[255, 0, 51]; 16])], |_| ()).unwrap();
    let found = found[0].as_ref().unwrap().iter().map(|number| (number * 255.0).round());
    assert_eq!(Vec::from_iter(found), [255.0, 0.0, 51.0]);
}

#[test]
fn a_model_that_would_be_computed_differently_is_refused_by_name() {
    for (file, changes, word) in [
        ("config.json", json!({"model_type": "swin"}), "preprocessor_config.json is not supported"),
        ("config.json", json!({"use_swiglu_ffn": true}), "use_swiglu_ffn"),
        ("config.json", json!({"num_attention_heads": 3}), "3 heads"),
        ("config.json", json!({"patch_size": 0}), "not from 1"),
        ("config.json", json!({"image_size": 32}), "position_embeddings"),
        ("preprocessor_config.json", json!({"resample": 0}), "resample is 0"),
        ("preprocessor_config.json", json!({"do_pad": true}), "do_pad"),
        ("preprocessor_config.json", json!({"crop_size": 21}), "crop_size is 21"),
        ("preprocessor_config.json", json!({"crop_size": 3}), "one patch"),
        ("preprocessor_config.json", json!({"do_center_crop": false}), "no fixed size"),
        ("preprocessor_config.json", json!({"image_std": [1, 0, 1]}), "image_std"),
    ] {
        let source = TempDir::new().unwrap();
        for entry in fs::read_dir(fixture("dinov2")).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), source.path().join(entry.file_name())).unwrap();
        }
        let path = source.path().join(file);
        let mut json: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        json.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        fs::write(path, json.to_string()).unwrap();
        let message = fetch(source.path()).unwrap_err().to_string();
        assert!(message.contains(word), "{message}");
    }
}

#[test]
fn what_is_too_large_is_refused_before_it_is_decoded() {
    let refusal = |bytes: &[u8], allowed| prepare(bytes, allowed).err().unwrap();
    assert_eq!(refusal(b"GIF89a", 8 * MIB), PictureError::OtherFormat);
    assert_eq!(refusal(&vec![0; MOST_PICTURE_BYTES as usize + 1], 0), PictureError::TooManyBytes);
    let line = png(DynamicImage::new_luma8(1, 20_000));
    assert_eq!(refusal(&line, 64 * MIB), PictureError::TooManyPixels(1, 20_000));

    let with_size = |name, side: u16| {
        let mut jpeg = fs::read(fixture(name)).unwrap();
        let frame = jpeg.windows(2).position(|pair| matches!(pair, [0xFF, 0xC0 | 0xC2])).unwrap();
        jpeg[frame + 5..][..4].copy_from_slice(&[side.to_be_bytes(); 2].concat());
        refusal(&jpeg, 8 * MIB)
    };
    assert_eq!(with_size("baseline.jpg", 8000), PictureError::TooManyPixels(8000, 8000));
    for (name, bytes_per_pixel) in [("baseline.jpg", 3), ("progressive.jpg", 9)] {
        let PictureError::TooLittleMemory { needed } = with_size(name, 4096) else {
            panic!("{name}")
        };
        assert_eq!(needed / (4096 * 4096), bytes_per_pixel);
    }

    let mut webp = fs::read(fixture("transparent.webp")).unwrap();
    let frame = webp.windows(3).position(|code| code == [0x9D, 0x01, 0x2A]).unwrap();
    webp[frame + 3..][..4].copy_from_slice(&[0xFF, 0x3F, 0xFF, 0x3F]);
    assert!(refusal(&webp, 8 * MIB).to_string().contains("larger than the picture"));
}

#[test]
fn any_shape_and_depth_is_read_and_transparency_is_white() {
    for (picture, color) in [
        (DynamicImage::new_rgb8(1, 1), 0),
        (DynamicImage::new_luma16(16_384, 1), 0),
        (DynamicImage::new_rgba16(2, 3000), 255),
    ] {
        assert_eq!(prepare(&png(picture), 8 * MIB).unwrap().0, [[color; 3]; 64]);
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused_and_no_damage_panics() {
    let mut rng = StdRng::seed_from_u64(1);
    for name in
        ["baseline.jpg", "progressive.jpg", "palette.png", "transparent.webp", "animated.webp"]
    {
        let whole = fs::read(fixture(name)).unwrap();
        for _ in 0..30 {
            let cut = rng.random_range(0..whole.len() - 30);
            assert!(prepare(&whole[..cut], 8 * MIB).is_err(), "{name} cut at {cut}");
            let mut damaged = whole.clone();
            damaged[rng.random_range(0..whole.len().min(300))] = rng.random();
            assert!(prepare(&damaged, 8 * MIB).map_or(true, |picture| picture.0.len() == 64));
        }
    }
}
