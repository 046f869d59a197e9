//! Splits the rows into overlapping groups of near rows, each small enough to build alone.

use std::path::Path;

use rand::prelude::*;
use rayon::prelude::*;

use super::options::BuildOptions;
use super::row_list::collect_rows;
use super::space::{Centroids, Space};
use crate::mapped::MappedMut;
use crate::{Hit, Result, Top};

/// The share of rows, those nearest to a border, that also join their second cluster. Their edges
/// join the partitions, so that the refining pass can search across them.
const OVERLAP: f64 = 0.4;
/// Clusters come out uneven, so they aim at this share of the capacity.
const FILL: f64 = 0.65;
/// Partitions of about this size stay in the processor's cache while they are built.
const FASTEST_SIZE: f64 = 6000.0;
const MAX_CLUSTERS: usize = 4096;
const SAMPLE_PER_CLUSTER: usize = 128;
const ROUNDS: usize = 10;

pub type Partition = MappedMut<u32>;

pub fn split(
    folder: &Path,
    space: &Space,
    nodes: &[u32],
    capacity: usize,
    options: &BuildOptions,
) -> Result<Vec<Partition>> {
    let mut rng = StdRng::seed_from_u64(0);
    let mut done = Vec::new();
    let mut waiting = vec![collect_rows(folder, || nodes.iter().copied())?];
    while let Some(mut rows) = waiting.pop() {
        options.report(0.0)?;
        if rows.len() > capacity {
            waiting.extend(divide(folder, space, &rows, capacity, &mut rng)?);
        } else if !rows.is_empty() {
            // Files are often sorted by kind, and a graph grown in such an order navigates badly.
            rows.shuffle(&mut rng);
            done.push(rows);
        }
    }
    // Partitions that are built together then end together.
    done.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
    Ok(done)
}

/// The longest rows. Inner-product searches end among these, wherever the clusters put them, so
/// they need edges to each other.
pub fn longest(folder: &Path, space: &Space, nodes: &[u32], capacity: usize) -> Result<Partition> {
    let mut top = Top::new(capacity);
    nodes.iter().for_each(|&row| top.offer(Hit { row, score: space.square_length(row) }));
    let hits = top.into_best_first();
    let mut rows = collect_rows(folder, || hits.iter().map(|hit| hit.row))?;
    rows.shuffle(&mut StdRng::seed_from_u64(0));
    Ok(rows)
}

/// Divides `rows` into parts that are all clearly smaller.
fn divide(
    folder: &Path,
    space: &Space,
    rows: &[u32],
    capacity: usize,
    rng: &mut StdRng,
) -> Result<Vec<Partition>> {
    let wanted = rows.len() as f64 * (1.0 + OVERLAP) / (capacity as f64 * FILL).min(FASTEST_SIZE);
    // The centroids and their sample must fit where a partition will.
    let count = (wanted.ceil() as usize).min(MAX_CLUSTERS).min(capacity / 8);
    let sample: Vec<u32> =
        (0..count * SAMPLE_PER_CLUSTER).filter_map(|_| rows.choose(rng).copied()).collect();
    let centroids = k_means(space, &sample, count);

    let mut margins: Vec<f32> =
        sample.par_iter().map(|&r| place(space, &centroids, r).margin).collect();
    margins.sort_by(f32::total_cmp);
    let border = margins[(margins.len() as f64 * OVERLAP) as usize];

    let mut homes = MappedMut::<[u16; 2]>::scratch(folder, rows.len())?;
    homes.par_iter_mut().zip(rows).for_each(|(home, &row)| {
        let Assignment { first, second, margin } = place(space, &centroids, row);
        *home = [first, if margin <= border { second } else { first }];
    });
    let parts = members(folder, rows, &homes, centroids.count())?;
    if parts.iter().all(|part| part.len() <= rows.len() / 10 * 9) {
        return Ok(parts);
    }
    // The codes cannot tell these rows apart, so any overlapping halves will do.
    let overlapping = [&rows[..rows.len() / 5 * 3], &rows[rows.len() / 5 * 2..]];
    overlapping.iter().map(|half| collect_rows(folder, || half.iter().copied())).collect()
}

/// The rows of each cluster.
fn members(
    folder: &Path,
    rows: &[u32],
    homes: &[[u16; 2]],
    clusters: usize,
) -> Result<Vec<Partition>> {
    let memberships = || {
        rows.iter().zip(homes).flat_map(|(&row, &[first, second])| {
            let clusters = [first, second].into_iter().take(1 + usize::from(first != second));
            clusters.map(move |cluster| (usize::from(cluster), row))
        })
    };
    let mut counts = vec![0; clusters];
    memberships().for_each(|(cluster, _)| counts[cluster] += 1);
    let empty = |count: &mut usize| MappedMut::scratch(folder, std::mem::take(count));
    let mut parts = counts.iter_mut().map(empty).collect::<Result<Vec<Partition>>>()?;
    for (cluster, row) in memberships() {
        parts[cluster][counts[cluster]] = row;
        counts[cluster] += 1;
    }
    Ok(parts)
}

fn k_means(space: &Space, sample: &[u32], count: usize) -> Centroids {
    let mut centroids = space.centroids(sample.iter().take(count).map(|&row| [row].into_iter()));
    for _ in 0..ROUNDS {
        let mut homes: Vec<(u16, u32)> =
            sample.par_iter().map(|&row| (place(space, &centroids, row).first, row)).collect();
        homes.sort_by_key(|&(cluster, _)| cluster);
        let clusters = homes.chunk_by(|a, b| a.0 == b.0);
        centroids = space.centroids(clusters.map(|members| members.iter().map(|&(_, row)| row)));
    }
    centroids
}

struct Assignment {
    first: u16,
    second: u16,
    /// How much farther the second centroid is than the first, as a share of its distance.
    margin: f32,
}

fn place(space: &Space, centroids: &Centroids, row: u32) -> Assignment {
    let (mut first, mut second) = ((f32::MAX, 0), (f32::MAX, 0));
    centroids.for_each_distance(space.point(row), |distance, cluster| {
        let candidate = (distance, cluster as u16);
        if candidate.0 < first.0 {
            (first, second) = (candidate, first);
        } else if candidate.0 < second.0 {
            second = candidate;
        }
    });
    let margin = (second.0 - first.0) / second.0.max(f32::MIN_POSITIVE);
    Assignment { first: first.1, second: second.1, margin }
}
