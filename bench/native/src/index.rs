//! Nextup's index and plain `hnsw_rs`, built on all cores and searched on one.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::{Args, ValueEnum};
use hnsw_rs::prelude::{Distance, Hnsw};
use nextup_index::kernel::Kernel;
use nextup_index::mapped::Mapped;
use nextup_index::{Beam, BuildOptions, Effort, Index, IndexWriter, Metric};
use rayon::prelude::*;
use serde_json::json;

const K: usize = 10;
/// As the other peers are built.
const M: usize = 16;
const EF_CONSTRUCTION: usize = 100;
/// What a job has for the graph under a budget of 512 MiB.
const BUILD_BYTES: u64 = 200 << 20;

#[derive(Args)]
pub struct Options {
    kind: Kind,
    /// Rows of length 1, as little-endian f32
    vectors: PathBuf,
    queries: PathBuf,
    width: usize,
    /// For the index's files
    folder: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Nextup,
    HnswRs,
}

/// The crate's own is scalar unless it is built for one processor.
struct CosineDistance(&'static Kernel);

impl Distance<f32> for CosineDistance {
    fn eval(&self, a: &[f32], b: &[f32]) -> f32 {
        (1.0 - self.0.dot(a, b)).max(0.0)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let (vectors, width) = (Mapped::<f32>::open_any_length(&options.vectors)?, options.width);
    let (rows, started) = (vectors.len() / width, Instant::now());
    match options.kind {
        Kind::Nextup => {
            let mut writer =
                IndexWriter::create(&options.folder, rows as u32, width, Metric::Cosine)?;
            (0..)
                .zip(vectors.chunks(width))
                .try_for_each(|(row, vector)| writer.set(row, vector))?;
            writer.finish(&BuildOptions { memory_bytes: BUILD_BYTES, progress: &|_| true })?;
            let index = Index::open(&options.folder)?;
            answer(options, started, |query, ef| {
                let hits = index.search(query, K, Effort::Graph(Beam::of_width(ef)), |_| true)?;
                Ok(hits.iter().map(|hit| hit.row as usize).collect())
            })
        }
        Kind::HnswRs => {
            let hnsw = Hnsw::new(M, rows, 16, EF_CONSTRUCTION, CosineDistance(Kernel::best()));
            let points = vectors.par_chunks(width).enumerate();
            points.for_each(|(row, vector)| hnsw.insert_slice((vector, row)));
            answer(options, started, |query, ef| {
                Ok(hnsw.search(query, K, ef).iter().map(|neighbor| neighbor.d_id).collect())
            })
        }
    }
}

fn answer(
    options: &Options,
    build_started: Instant,
    search: impl Fn(&[f32], usize) -> Result<Vec<usize>>,
) -> Result<()> {
    println!("{}", json!({"seconds": build_started.elapsed().as_secs_f64()}));
    let queries = Mapped::<f32>::open_any_length(&options.queries)?;
    for line in std::io::stdin().lines() {
        let (ef, started) = (line?.parse()?, Instant::now());
        let found = queries.chunks(options.width).map(|query| search(query, ef));
        let rows = found.collect::<Result<Vec<_>>>()?;
        println!("{}", json!({"seconds": started.elapsed().as_secs_f64(), "rows": rows}));
    }
    Ok(())
}
