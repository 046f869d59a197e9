//! Searches are compared with plain arithmetic on seeded data.

#![cfg(test)]

use std::collections::HashSet;
use std::fs;

use nextup_index::*;
use rand::prelude::*;
use tempfile::TempDir;

const PLENTY: u64 = 1 << 30;
const GRAPH: Effort = Effort::Graph(Beam::of_width(128));

struct Built {
    index: Index,
    report: BuildReport,
    folder: TempDir,
}

/// Points around 40 centers, all offset to one side as text vectors are.
fn clustered(seed: u64, rows: usize, dim: usize) -> Vec<Vec<f32>> {
    let mut rng = StdRng::seed_from_u64(0);
    let centers: Vec<Vec<f32>> =
        (0..40).map(|_| (0..dim).map(|_| rng.random_range(-0.8..1.2)).collect()).collect();
    let mut rng = StdRng::seed_from_u64(seed);
    let around =
        |row: usize| centers[row % 40].iter().map(|x| x + rng.random_range(-1.0..1.0)).collect();
    (0..rows).map(around).collect()
}

fn with_varied_lengths(mut vectors: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
    let mut rng = StdRng::seed_from_u64(9);
    for vector in &mut vectors {
        let length = rng.random_range(-1.5f32..1.5).exp();
        vector.iter_mut().for_each(|x| *x *= length);
    }
    vectors
}

/// An empty vector stands for a row that has none.
fn build(vectors: &[Vec<f32>], metric: Metric, memory_bytes: u64) -> Built {
    build_after(None, vectors, metric, memory_bytes)
}

fn build_after(
    earlier: Option<&Index>,
    vectors: &[Vec<f32>],
    metric: Metric,
    memory_bytes: u64,
) -> Built {
    let folder = TempDir::new().unwrap();
    let dim = vectors.iter().map(Vec::len).max().unwrap_or(1);
    let mut writer = IndexWriter::create(folder.path(), vectors.len() as u32, dim, metric).unwrap();
    for (row, vector) in (0..).zip(vectors).filter(|(_, vector)| !vector.is_empty()) {
        writer.set(row, vector).unwrap();
    }
    let report =
        writer.finish_after(earlier, &BuildOptions { memory_bytes, progress: &|_| true }).unwrap();
    Built { index: Index::open(folder.path()).unwrap(), report, folder }
}

fn naive_scores(vectors: &[Vec<f32>], query: &[f32], metric: Metric) -> Vec<f64> {
    let dot =
        |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| a as f64 * b as f64).sum::<f64>();
    let score = |vector: &Vec<f32>| match metric {
        Metric::Dot => dot(vector, query),
        Metric::Cosine => dot(vector, query) / (dot(vector, vector) * dot(query, query)).sqrt(),
    };
    vectors.iter().map(score).collect()
}

fn mean_recall(index: &Index, effort: Effort, filter: impl RowFilter + Copy) -> f64 {
    let queries = clustered(99, 200, index.dim());
    let one = |query: &Vec<f32>| {
        let found = index.search(query, 10, effort, filter).unwrap();
        assert_eq!(found.len(), 10);
        assert!(found.iter().all(|hit| filter.passes(hit.row)));
        recall(&found, &index.search(query, 10, Effort::Exact, filter).unwrap())
    };
    queries.iter().map(one).sum::<f64>() / queries.len() as f64
}

#[test]
fn a_scan_is_exact_at_every_width() {
    for metric in [Metric::Cosine, Metric::Dot] {
        for dim in [1, 2, 63, 64, 65, 384, MAX_DIM] {
            let vectors = with_varied_lengths(clustered(1, 300, dim));
            let built = build(&vectors, metric, PLENTY);
            for query in clustered(2, 10, dim) {
                let scores = naive_scores(&vectors, &query, metric);
                let mut best = scores.clone();
                best.sort_by(|a, b| b.total_cmp(a));
                let hits = built.index.search(&query, 20, Effort::Exact, |_| true).unwrap();
                assert_eq!(hits.len(), 20);
                for (hit, best) in hits.iter().zip(best) {
                    let close = |a: f64| (a - f64::from(hit.score)).abs() < 1e-4 * a.abs().max(1.0);
                    assert!(close(best) && close(scores[hit.row as usize]), "{metric:?} {dim}");
                }
            }
        }
    }
}

#[test]
fn a_scan_tells_apart_rows_whose_codes_are_equal() {
    let mut vectors: Vec<_> = (0..500).map(|n| vec![1.0, ((n * 7) % 500) as f32 * 1e-6]).collect();
    vectors.extend(vec![vec![-1.0, 0.0]; 500]);
    let built = build(&vectors, Metric::Dot, PLENTY);
    let best = built.index.search(&[0.0, 1.0], 1, Effort::Exact, |_| true).unwrap();
    assert_eq!(best[0].score, 499.0 * 1e-6);
}

#[test]
fn the_graph_finds_the_exact_answers_whole_or_in_partitions() {
    let vectors = with_varied_lengths(clustered(1, 8000, 48));
    for metric in [Metric::Cosine, Metric::Dot] {
        for memory_bytes in [PLENTY, minimum_build_bytes()] {
            let built = build(&vectors, metric, memory_bytes);
            assert_eq!(built.report.partitions > 4, memory_bytes != PLENTY);
            let recall = mean_recall(&built.index, GRAPH, |_| true);
            assert!(recall >= 0.98, "{metric:?} in {memory_bytes} bytes: {recall}");
        }
    }
}

#[test]
fn a_walk_over_nibbles_finds_the_exact_answers() {
    for (metric, dim) in [(Metric::Cosine, 129), (Metric::Dot, 384)] {
        let built = build(&with_varied_lengths(clustered(1, 4000, dim)), metric, PLENTY);
        let recall = mean_recall(&built.index, GRAPH, |_| true);
        assert!(recall >= 0.98, "{metric:?}: {recall}");
    }
}

#[test]
fn a_graph_is_inherited_at_no_cost_in_recall_until_a_fifth_has_changed() {
    for metric in [Metric::Cosine, Metric::Dot] {
        let mut vectors = with_varied_lengths(clustered(1, 6000, 48));
        let mut built = build(&vectors, metric, PLENTY);
        for (round, inherited) in [5850, 5850, 5850, 0, 5850].into_iter().enumerate() {
            // A whole cluster goes at first, and a tight new one comes where there was none.
            let mut rng = StdRng::seed_from_u64(round as u64);
            vectors = (0..).zip(vectors).filter(|(at, _)| at % 40 != 7).map(|(_, v)| v).collect();
            let center = Vec::from_iter((0..48).map(|_| rng.random_range(-2.0..2.0)));
            let near = |_| center.iter().map(|x| x + rng.random_range(-0.5..0.5)).collect();
            vectors.splice(..0, (0..150).map(near));

            built = build_after(Some(&built.index), &vectors, metric, PLENTY);

            assert_eq!(built.report.nodes_inherited, inherited);
            let search = |k, effort| built.index.search(&center, k, effort, |_| true).unwrap();
            assert!(recall(&search(10, GRAPH), &search(10, Effort::Exact)) >= 0.9);
            assert_eq!(search(6000, GRAPH).len(), 6000);
            let recall = mean_recall(&built.index, GRAPH, |_| true);
            assert!(recall >= 0.98, "{metric:?}, round {round}: {recall}");
        }
    }
}

#[test]
fn a_trickle_of_new_rows_adds_few_entry_points() {
    let vectors = clustered(1, 2020, 16);
    let entries =
        |built: &Built| fs::metadata(built.folder.path().join("entries.u32")).unwrap().len() / 4;
    let mut built = build(&vectors[..2000], Metric::Cosine, PLENTY);
    let at_first = entries(&built);
    for rows in 2001..=2020 {
        built = build_after(Some(&built.index), &vectors[..rows], Metric::Cosine, PLENTY);
    }
    assert_eq!(built.report.nodes_inherited, 2019);
    assert!(entries(&built) < at_first + 10, "{at_first}, then {}", entries(&built));
}

#[test]
fn rows_are_found_by_numbers_that_their_sketches_clip() {
    let mut rng = StdRng::seed_from_u64(5);
    let mut tagged = |_| {
        let mut vector = vec![0.0; 300];
        (1..=10).for_each(|nth| {
            vector[rng.random_range(0..300)] = rng.random_range(0.5..1.5) / (nth as f32).sqrt()
        });
        vector
    };
    let tags = Vec::from_iter((0..4000).map(&mut tagged));
    let one_tag =
        Vec::from_iter((0..100).map(|tag| Vec::from_iter((0..300).map(|at| f32::from(at == tag)))));
    // A bias is a column whose few large numbers decide.
    let mut biased = clustered(1, 4000, 300);
    biased.iter_mut().for_each(|vector| vector[0] = -20.0 * rng.random_range(1e-6f32..1.0).ln());
    let mut users = clustered(2, 100, 300);
    users.iter_mut().for_each(|user| user[0] = 3.0);

    for (vectors, queries, metric) in [
        (&tags, &one_tag[..], Metric::Cosine),
        (&tags, &tags[..100], Metric::Cosine),
        (&biased, &users, Metric::Dot),
    ] {
        let built = build(vectors, metric, PLENTY);
        let search = |query, effort| built.index.search(query, 10, effort, |_| true).unwrap();
        let wide = Effort::Graph(Beam::of_width(1000));
        let found: f64 = queries
            .iter()
            .map(|query| recall(&search(query, wide), &search(query, Effort::Exact)))
            .sum();
        assert!(found >= 98.0, "{metric:?}: {found}");
    }
}

#[test]
fn inner_products_are_found_when_lengths_vary_and_directions_do_not_cluster() {
    let mut rng = StdRng::seed_from_u64(4);
    let mut scattered = |_| (0..32).map(|_| rng.random_range(-1.0..1.0)).collect();
    let vectors = with_varied_lengths((0..6000).map(&mut scattered).collect());
    let recall = mean_recall(&build(&vectors, Metric::Dot, PLENTY).index, GRAPH, |_| true);
    assert!(recall >= 0.98, "{recall}");
}

#[test]
fn an_interrupted_build_goes_on_from_its_last_partition() {
    let (folder, vectors) = (TempDir::new().unwrap(), clustered(1, 8000, 48));
    let mut writer = IndexWriter::create(folder.path(), 8000, 48, Metric::Cosine).unwrap();
    (0..).zip(&vectors).for_each(|(row, vector)| writer.set(row, vector).unwrap());
    writer.suspend().unwrap();
    let finish_until = |end: f64| {
        let options =
            BuildOptions { memory_bytes: minimum_build_bytes(), progress: &|at| at < end };
        IndexWriter::resume(folder.path(), 8000, 48, Metric::Cosine)?.finish(&options)
    };

    assert!(matches!(finish_until(0.3), Err(Error::Canceled)));
    assert!(matches!(finish_until(0.8), Err(Error::Canceled)));
    let report = finish_until(2.0).unwrap();

    assert!(report.partitions_resumed * 3 > report.partitions * 2, "{report:?}");
    assert!(mean_recall(&Index::open(folder.path()).unwrap(), GRAPH, |_| true) >= 0.98);
    let sizes =
        fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    assert!(sizes.sum::<u64>().abs_diff(file_bytes(8000, 48).0) < 4096);
}

#[test]
fn filters_of_any_width_give_full_and_right_pages() {
    let built = build(&clustered(1, 8000, 48), Metric::Cosine, PLENTY);
    for effort in [GRAPH, Effort::Auto(Beam::of_width(64))] {
        // Every 40th row is one cluster, and so lies away from most queries.
        for every in [2, 7, 40, 701] {
            let recall = mean_recall(&built.index, effort, |row| row % every == 0);
            assert!(recall >= 0.97, "{effort:?}, one row in {every}: {recall}");
        }
        assert_eq!(built.index.search(&[1.0; 48], 10, effort, |row| row == 77).unwrap().len(), 1);
        assert_eq!(built.index.search(&[1.0; 48], 10, effort, |_| false).unwrap(), []);
    }
}

#[test]
fn every_row_is_reachable_through_the_graph() {
    let mut vectors = with_varied_lengths(clustered(1, 3000, 128));
    // More near copies than a node has edges, which the codes cannot tell apart.
    vectors.extend((0..2500).map(|n| [vec![n as f32 * 1e-7], vec![3.0; 127]].concat()));
    for metric in [Metric::Cosine, Metric::Dot] {
        let built = build(&vectors, metric, minimum_build_bytes());
        let all = built.index.search(&[1.0; 128], vectors.len(), GRAPH, |_| true).unwrap();
        assert_eq!(all.iter().map(|hit| hit.row).collect::<HashSet<_>>().len(), vectors.len());
    }
}

#[test]
fn thousands_of_identical_vectors_cost_no_recall() {
    let mut vectors = clustered(1, 4000, 48);
    for original in 0..3 {
        vectors.extend(vec![vectors[original].clone(); 3000]);
    }
    let built = build(&vectors, Metric::Cosine, minimum_build_bytes());
    assert!(mean_recall(&built.index, GRAPH, |_| true) >= 0.98);

    let search = |effort, only: Option<u32>| {
        built.index.search(&vectors[1], 50, effort, |row| only.is_none_or(|o| o == row)).unwrap()
    };
    assert_eq!(search(GRAPH, None), search(Effort::Exact, None));
    assert!(!search(GRAPH, None).is_sorted_by_key(|hit| hit.row), "ties follow the row order");
    assert_eq!(search(GRAPH, Some(9000))[0].row, 9000);
}

#[test]
fn rows_without_a_vector_are_never_returned() {
    for vectors in [vec![], vec![vec![], vec![0.0]], vec![vec![], vec![-2.0], vec![], vec![0.0]]] {
        let built = build(&vectors, Metric::Cosine, PLENTY);
        let present: HashSet<u32> =
            (0..).zip(&vectors).filter(|v| !v.1.is_empty()).map(|v| v.0).collect();
        assert_eq!(built.index.rows_with_vector() as usize, present.len());
        assert_eq!(built.index.tune(0.99).unwrap().recall, 1.0);
        assert_eq!(built.index.vector(0), None);
        for effort in [GRAPH, Effort::Exact] {
            let hits = built.index.search(&[1.0], 9, effort, |_| true).unwrap();
            assert_eq!(hits.iter().map(|hit| hit.row).collect::<HashSet<_>>(), present);
        }
    }
}

#[test]
fn a_margin_takes_a_narrow_beam_as_far_as_a_query_needs_at_any_length_of_query() {
    let mut rng = StdRng::seed_from_u64(5);
    let mut random = |_| Vec::from_iter((0..48).map(|_| rng.random_range(-1.0f32..1.0)));
    let (vectors, queries) =
        (Vec::from_iter((0..6000).map(&mut random)), Vec::from_iter((0..50).map(&mut random)));
    let index = build(&vectors, Metric::Dot, PLENTY).index;
    let recall_with = |ef, margin, length: f32| {
        let one = |query: &Vec<f32>| {
            let query = Vec::from_iter(query.iter().map(|x| x * length));
            let search = |effort| index.search(&query, 10, effort, |_| true).unwrap();
            let beam = Beam { margin: Some(margin), ..Beam::of_width(ef) };
            recall(&search(Effort::Graph(beam)), &search(Effort::Exact))
        };
        queries.iter().map(one).sum::<f64>() / queries.len() as f64
    };
    let (without, with) = (recall_with(1000, 0.0, 1.0), recall_with(1000, 0.5, 1.0));
    assert!(without < 0.97 && with > 0.99, "{without}, {with}");
    assert_eq!(recall_with(1000, 0.5, 1024.0), with);
    assert!(recall_with(8, 0.5, 1.0) < with, "the beam's width bounds the work");
}

#[test]
fn a_rough_walk_finds_the_nearest_rows_and_their_duplicates_with_nearly_their_scores() {
    let mut vectors = clustered(1, 5000, 160);
    vectors.extend_from_within(..1000);
    let index = build(&vectors, Metric::Cosine, PLENTY).index;
    let (mut found, mut is_exact) = (0, true);
    for query in clustered(2, 20, 160) {
        let search = |k, effort| index.search(&query, k, effort, |row| row % 16 != 0).unwrap();
        let rough = search(40, Effort::Rough { beam: Beam::of_width(40), sought: 40 });
        let (exact, scores) =
            (search(10, Effort::Exact), naive_scores(&vectors, &query, Metric::Cosine));
        let is_near = |hit: &Hit| (f64::from(hit.score) - scores[hit.row as usize]).abs() < 0.05;
        assert!(rough.len() == 40 && rough.iter().all(|hit| hit.row % 16 != 0 && is_near(hit)));
        found += exact.iter().filter(|hit| rough.iter().any(|other| other.row == hit.row)).count();
        is_exact &= rough[..10] == exact;
    }
    assert!(found >= 195 && !is_exact, "{found}");
}

#[test]
fn nearby_rows_follow_those_of_a_rough_search_and_do_not_change_them() {
    let mut vectors = clustered(1, 5000, 160);
    vectors.extend_from_within(..1000);
    let index = build(&vectors, Metric::Cosine, PLENTY).index;
    let beam = Beam { margin: Some(0.01), ..Beam::of_width(20) };
    let mut found = 0;
    for query in clustered(2, 20, 160) {
        let search = |k, effort| index.search(&query, k, effort, |row| row % 16 != 0).unwrap();
        let (more, exact) =
            (search(80, Effort::Rough { beam, sought: 20 }), search(60, Effort::Exact));
        assert_eq!(more[..20], search(20, Effort::Rough { beam, sought: 20 }));
        assert!(more.is_sorted_by(|a, b| a > b) && more.iter().all(|hit| hit.row % 16 != 0));
        found += exact.iter().filter(|hit| more.iter().any(|other| other.row == hit.row)).count();
    }
    assert!(found >= 20 * 45, "{found}");
}

#[test]
fn a_rough_scan_is_allowed_only_where_signs_find_the_nearest_rows() {
    let index = build(&clustered(1, 9000, 160), Metric::Cosine, PLENTY).index;
    // No walk is as quick as a scan with so wide a beam.
    let beam = Beam { ef: 4096, ..index.tune(0.99).unwrap().beam };
    assert!(beam.sifts);
    let (mut found, mut is_exact) = (0, true);
    for query in clustered(2, 20, 160) {
        let search = |k, effort| index.search(&query, k, effort, |row| row % 16 != 0).unwrap();
        let (rough, exact) =
            (search(20, Effort::Rough { beam, sought: 20 }), search(10, Effort::Exact));
        assert!(rough.len() == 20 && rough.iter().all(|hit| hit.row % 16 != 0));
        assert!((rough[0].score - exact[0].score).abs() < 0.01);
        found += exact.iter().filter(|hit| rough.iter().any(|other| other.row == hit.row)).count();
        is_exact &= rough[..10] == exact;
    }
    assert!(found >= 195 && !is_exact, "{found}");

    // Signs say nothing of lengths.
    let mut rng = StdRng::seed_from_u64(3);
    let mut scattered = clustered(1, 8000, 160);
    for vector in &mut scattered {
        let length = rng.random_range(0.0f32..12.0).exp();
        vector.iter_mut().for_each(|x| *x = length * rng.random_range(-1.0..1.0));
    }
    assert!(!build(&scattered, Metric::Dot, PLENTY).index.tune(0.9).unwrap().beam.sifts);
}

#[test]
fn the_answers_are_the_same_however_little_page_cache_there_is() {
    let index = build(&clustered(1, 500, 160), Metric::Cosine, PLENTY).index;
    let search = || index.search(&clustered(2, 1, 160)[0], 10, GRAPH, |_| true).unwrap();
    let expected = search();
    for cache in [PageCache::Scarce, PageCache::HoldsGraph, PageCache::Ample] {
        index.expect(cache);
        index.will_read([0, 499, 500, u32::MAX].into_iter());
        assert_eq!(search(), expected);
    }
}

#[test]
fn the_tuned_beam_holds_for_other_queries() {
    let built = build(&clustered(1, 12_000, 96), Metric::Cosine, PLENTY);
    let tuning = built.index.tune(0.99).unwrap();
    assert!(tuning.recall >= 0.99 && tuning.beam.ef <= 256, "{tuning:?}");
    assert!(mean_recall(&built.index, Effort::Graph(tuning.beam), |_| true) >= 0.98);
}

#[test]
fn bad_input_is_an_error() {
    let folder = TempDir::new().unwrap();
    let create =
        |name: &str, dim| IndexWriter::create(&folder.path().join(name), 1, dim, Metric::Dot);
    assert!(matches!(create("a", 0), Err(Error::UnsupportedWidth(0))));
    assert!(matches!(create("a", MAX_DIM + 1), Err(Error::UnsupportedWidth(_))));

    let mut writer = create("a", 1).unwrap();
    assert!(matches!(writer.set(1, &[1.0]), Err(Error::NoSuchRow { .. })));
    assert!(matches!(writer.set(0, &[1.0, 2.0]), Err(Error::WrongWidth { expected: 1, found: 2 })));
    for number in [f32::NAN, f32::INFINITY, f32::MAX] {
        assert!(matches!(writer.set(0, &[number]), Err(Error::NotFinite)));
    }
    let starved = writer.finish(&BuildOptions { memory_bytes: 1, progress: &|_| true });
    assert!(matches!(starved, Err(Error::TooLittleMemory { .. })));

    let mut writer = create("b", 1).unwrap();
    writer.set(0, &[1.0]).unwrap();
    let canceled = writer.finish(&BuildOptions { memory_bytes: PLENTY, progress: &|_| false });
    assert!(matches!(canceled, Err(Error::Canceled)));
}

#[test]
fn damaged_files_are_refused_or_searched_without_a_panic() {
    let vectors = clustered(1, 600, 8);
    let Built { folder, .. } = build(&vectors, Metric::Cosine, PLENTY);
    let mut rng = StdRng::seed_from_u64(3);
    for path in fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()) {
        let intact = fs::read(&path).unwrap();
        fs::write(&path, &intact[..intact.len() - 1]).unwrap();
        assert!(matches!(Index::open(folder.path()), Err(Error::Corrupt { .. })), "{path:?}");

        let noise: Vec<u8> = intact.iter().map(|_| rng.random()).collect();
        fs::write(&path, noise).unwrap();
        if let Ok(index) = Index::open(folder.path()) {
            for effort in [GRAPH, Effort::Exact] {
                let hits = index.search(&[1.0; 8], 5, effort, |_| true).unwrap();
                assert!(hits.iter().all(|hit| hit.row < 600));
            }
            let heir = build_after(Some(&index), &vectors, Metric::Cosine, PLENTY).index;
            assert_eq!(heir.search(&[1.0; 8], 600, GRAPH, |_| true).unwrap().len(), 600);
        }
        fs::write(&path, intact).unwrap();
    }
    fs::write(folder.path().join("index.json"), r#"{"format": 2}"#).unwrap();
    assert!(matches!(Index::open(folder.path()), Err(Error::NewerFormat { found: 2, .. })));
}
