//! Writes a trained network as a bundle.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use npyz::{WriteOptions, WriterBuilder};
use rand::prelude::*;
use serde_json::json;

use super::embedding::{Embedding, Network};
use super::encoder::Encoder;
use super::graph::user_tower;
use super::items::Items;
use super::kernels::dot;
use super::tensors::{self, named};
use super::weights::{HISTORY, Random, SCALE, WIDTH};
use crate::mapping::Scratch;
use crate::{Bundle, Error, Result};

const ROW_CHUNK: usize = 1024;
/// The lengths of the reference cases' histories.
const CASE_LENGTHS: [usize; 4] = [1, 2, 9, HISTORY];
const CASE_CANDIDATES: usize = 4;

pub fn write(network: Network, folder: &Path, trained_until: Option<i64>) -> Result<Bundle> {
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    let put = |name: &str, bytes: &[u8]| {
        fs::write(folder.join(name), bytes).map_err(Error::io(&folder.join(name)))
    };
    let mut rows = Scratch::zeros(folder, network.items.rows.len())?;
    let listed = write_ids(network.items, &folder.join("items.ids"), &mut rows)?;
    let (rows, mut embedding) = (&rows[..listed], Embedding::default());
    if rows.is_empty() {
        return Err(Error::invalid(folder, "no item's id fits on a line of items.ids"));
    }
    let vectors = rows.chunks(ROW_CHUNK).map(|rows| {
        embedding.add_up(network, rows.iter().copied(), || false);
        embedding.vectors.to_vec()
    });
    write_npy(&folder.join("items.npy"), rows.len(), vectors.flatten())?;
    let projection = &network.weights.projection;
    if !projection.is_empty() {
        write_npy(&folder.join("projection.npy"), projection.rows(), projection.iter().copied())?;
    }
    tensors::write(&folder.join("weights.safetensors"), named("", network.weights), None)?;
    put("user.onnx", &user_tower(network.weights))?;
    put("cases.jsonl", cases(network, rows)?.as_bytes())?;
    put("bundle.toml", manifest(trained_until, !projection.is_empty()).as_bytes())?;
    Bundle::open(folder)
}

fn manifest(trained_until: Option<i64>, has_content: bool) -> String {
    let trained_until =
        trained_until.map_or(String::new(), |time| format!("trained_until = {time}\n"));
    let from_content = if has_content { "from_content = \"projection.npy\"\n" } else { "" };
    format!(
        r#"format = 1
cases = "cases.jsonl"
weights = "weights.safetensors"
{trained_until}
[item]
kind = "table"
ids = "items.ids"
vectors = "items.npy"
{from_content}
[user]
kind = "onnx"
graph = "user.onnx"
history = {{ length = {HISTORY} }}

[user.inputs]
vectors = {{ source = "history-vectors" }}
mask = {{ source = "history-mask" }}
lengths = {{ source = "history-length" }}

[score]
kind = "cosine"
scale = {SCALE:?}
"#
    )
}

/// Puts the rows that it lists at the start of `listed`, and returns their number. An id that would
/// not be read back as it is cannot be listed, so its item is served from its content.
fn write_ids(items: &Items, path: &Path, listed: &mut [u32]) -> Result<usize> {
    let (mut file, mut count) = (BufWriter::new(File::create(path).map_err(Error::io(path))?), 0);
    for &row in items.rows.iter() {
        let id = items.data.id(row)?;
        if !(id.trim().is_empty() || id.contains(['\r', '\n']) || id.starts_with('\u{feff}')) {
            writeln!(file, "{id}").map_err(Error::io(path))?;
            (listed[count], count) = (row, count + 1);
        }
    }
    file.flush().map_err(Error::io(path)).map(|()| count)
}

fn write_npy(path: &Path, rows: usize, numbers: impl Iterator<Item = f32>) -> Result<()> {
    let written = File::create(path).and_then(|file| -> io::Result<()> {
        let options = WriteOptions::new().default_dtype().shape(&[rows as u64, WIDTH as u64]);
        let mut writer = options.writer(BufWriter::new(file)).begin_nd()?;
        writer.extend(numbers)?;
        writer.finish()
    });
    written.map_err(Error::io(path))
}

/// Their items are drawn at random, so they tell nothing of any user.
fn cases(network: Network, rows: &[u32]) -> Result<String> {
    let (mut random, mut lines) = (Random::seed_from_u64(0), String::new());
    let (mut embedding, mut encoder) = (Embedding::default(), Encoder::default());
    for length in CASE_LENGTHS {
        let drawn = Vec::from_iter(
            rows.choose_iter(&mut random)
                .into_iter()
                .flatten()
                .copied()
                .take(length + CASE_CANDIDATES),
        );
        let (history, candidates) = drawn.split_at(length);
        embedding.forward(network, drawn.iter().copied(), || false);
        encoder.forward(network.weights, &embedding, [history].into_iter(), Default::default());
        let score =
            |&row: &u32| SCALE * dot(encoder.queries.row(length - 1), embedding.vector(row));
        let listed = |rows: &[u32]| -> Result<Vec<_>> {
            rows.iter().map(|&row| Ok(json!({"id": network.items.data.id(row)?}))).collect()
        };
        let case = json!({
            "history": listed(history)?,
            "candidates": listed(candidates)?,
            "scores": Vec::from_iter(candidates.iter().map(score)),
        });
        lines += &format!("{case}\n");
    }
    Ok(lines)
}
