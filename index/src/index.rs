//! Opens an index and searches it.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::Result;
use crate::codes::{Codes, code_width};
use crate::effort::Effort;
use crate::files::{self, Header, Metric};
use crate::filter::RowFilter;
use crate::graph::DEGREE;
use crate::kernel::Kernel;
use crate::mapped::{Mapped, row_of};
use crate::scan::{Scan, Sieve};
use crate::search::Walk;
use crate::signs::{SignQuery, sign_width};
use crate::sketch::{Estimator, Node, sketch_width};
use crate::top::{Hit, Top};
use crate::walk::{Limits, Walker};

const LIKELY_RUNNERS_UP: usize = 14;

/// Shared by all indexes, so there are only as many as there have been searches at once.
static IDLE_WALKERS: Mutex<Vec<Walker>> = Mutex::new(Vec::new());

/// How much of an index the page cache can hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PageCache {
    Ample,
    /// What a walk reads, and not all of the vectors.
    HoldsGraph,
    Scarce,
}

pub struct Index {
    pub(crate) header: Header,
    /// These are by row.
    vectors: Mapped<f32>,
    codes: Mapped<i8>,
    scales: Mapped<f32>,
    duplicates: Mapped<u32>,
    signs: Option<Mapped<i8>>,
    /// These are by node, in an order in which near ones lie together.
    pub(crate) nodes: Mapped<Node>,
    sketches: Mapped<i8>,
    pub(crate) edges: Mapped<u32>,
    pub(crate) entries: Mapped<u32>,
    vectors_are_on_disk: AtomicBool,
}

impl Index {
    /// Checks the header and the length of each file, and reads none of the rows.
    pub fn open(folder: &Path) -> Result<Self> {
        let header = Header::read(folder)?;
        let (rows, nodes, dim) = (header.rows as usize, header.nodes as usize, header.dim);
        let file = |name| folder.join(name);
        Ok(Self {
            vectors: Mapped::open(&file(files::VECTORS), rows * dim)?,
            codes: Mapped::open(&file(files::CODES), rows * code_width(dim))?.on_huge_pages(),
            scales: Mapped::open(&file(files::SCALES), rows)?,
            duplicates: Mapped::open(&file(files::DUPLICATES), rows)?,
            signs: (header.has_signs)
                .then(|| Mapped::open(&file(files::SIGNS), rows * sign_width(dim)))
                .transpose()?
                .map(Mapped::on_huge_pages),
            nodes: Mapped::open(&file(files::NODES), nodes)?.on_huge_pages(),
            sketches: Mapped::open(&file(files::SKETCHES), nodes * sketch_width(dim))?
                .on_huge_pages(),
            edges: Mapped::open(&file(files::EDGES), nodes * DEGREE)?.on_huge_pages(),
            entries: Mapped::open(&file(files::ENTRIES), header.entries)?,
            header,
            vectors_are_on_disk: false.into(),
        })
    }

    /// Tells the kernel how to read the files. Until then the page cache is taken to be ample.
    pub fn expect(&self, cache: PageCache) {
        let (is_ample, is_scarce) = (cache == PageCache::Ample, cache == PageCache::Scarce);
        self.vectors_are_on_disk.store(!is_ample, Relaxed);
        self.vectors.read_page_by_page(!is_ample);
        [&self.codes, &self.sketches]
            .into_iter()
            .chain(&self.signs)
            .for_each(|file| file.use_huge_pages(is_ample));
        self.nodes.use_huge_pages(is_ample);
        self.edges.use_huge_pages(is_ample);
        self.sketches.read_page_by_page(is_scarce);
        self.edges.read_page_by_page(is_scarce);
    }

    /// Lets the disk fetch these rows' vectors side by side, if they may not be in memory.
    pub fn will_read(&self, rows: impl Iterator<Item = u32>) {
        if self.vectors_are_on_disk.load(Relaxed) {
            rows.for_each(|row| self.vectors.start_reading(self.dim(), row));
        }
    }

    /// Of the files that a walk reads.
    pub fn graph_bytes(&self) -> u64 {
        graph_bytes(self.header.nodes.into(), self.dim())
    }

    /// False if it lacks a file that a build would write today.
    pub fn is_up_to_date(&self) -> bool {
        self.signs.is_some() || sign_width(self.dim()) == 0
    }

    pub fn dim(&self) -> usize {
        self.header.dim
    }

    pub fn metric(&self) -> Metric {
        self.header.metric
    }

    pub fn rows(&self) -> u32 {
        self.header.rows
    }

    pub fn rows_with_vector(&self) -> u32 {
        self.header.vectors
    }

    /// Rows with the same vector are one node of the graph.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The row's vector, which under cosine has length 1 or 0.
    pub fn vector(&self, row: u32) -> Option<&[f32]> {
        self.codes().has(row).then(|| row_of(&self.vectors, self.dim(), row))
    }

    /// The best `k` rows that pass `filter`, best first. Of those that the effort searches for,
    /// there are fewer only if fewer pass. Scores are at full precision, unless the effort is rough.
    pub fn search(
        &self,
        query: &[f32],
        k: usize,
        effort: Effort,
        filter: impl RowFilter,
    ) -> Result<Vec<Hit>> {
        Ok(self.search_counting(query, k, effort, &filter)?.0)
    }

    /// Also gives how many nodes a walk has scored.
    pub(crate) fn search_counting(
        &self,
        query: &[f32],
        k: usize,
        effort: Effort,
        filter: &impl RowFilter,
    ) -> Result<(Vec<Hit>, usize)> {
        let query = self.prepared(query)?;
        let (length, share) =
            (Kernel::best().dot(&query, &query).sqrt(), filter.share(self.rows()));
        let limits = effort.walk(k, length, self.rows_with_vector(), share);
        let (found, visits) =
            limits.map_or((None, 0), |limits| self.walk(&query, k, effort, limits, filter));
        let scanned = || {
            let (k, passing) = (effort.sought(k), (f64::from(self.rows()) * share) as usize);
            let sifted = |sieve| self.scan_roughly(&query, sieve, filter);
            let full = effort.sieve(k, passing).and_then(sifted).filter(|hits| hits.len() == k);
            full.unwrap_or_else(|| self.scan(query, k).exact(self.rows(), filter))
        };
        Ok((found.unwrap_or_else(scanned), visits))
    }

    /// `None` if the index has no signs.
    pub(crate) fn scan_roughly(
        &self,
        prepared: &[f32],
        sieve: Sieve,
        filter: &impl RowFilter,
    ) -> Option<Vec<Hit>> {
        let signs = SignQuery::new(&self.header.quantizer, self.signs.as_ref()?, prepared);
        let query = self.header.quantizer.query(prepared.to_vec());
        Some(sieve.scan(&query, self.codes(), &signs, self.rows(), filter))
    }

    pub(crate) fn prepared(&self, query: &[f32]) -> Result<Vec<f32>> {
        let mut prepared = vec![0.0; self.dim()];
        self.metric().prepare(query, &mut prepared)?;
        Ok(prepared)
    }

    pub(crate) fn scan(&self, prepared: Vec<f32>, k: usize) -> Scan<'_> {
        let query = self.header.quantizer.query(prepared);
        Scan { query, codes: self.codes(), vectors: &self.vectors, top: Top::new(k) }
    }

    /// The hits are `None` if it gave up.
    fn walk(
        &self,
        query: &[f32],
        k: usize,
        effort: Effort,
        limits: Limits,
        filter: &impl RowFilter,
    ) -> (Option<Vec<Hit>>, usize) {
        let estimator = Estimator::new(&self.header.quantizer, &self.sketches, &self.nodes, query);
        let target =
            Walk { query, estimator, vectors: &self.vectors, duplicates: &self.duplicates, filter };
        let idle = || IDLE_WALKERS.lock();
        let mut walker = idle().pop().unwrap_or_default();
        let found = walker.walk(&self.edges, &self.entries, &target, limits);
        let visits = walker.visits();
        idle().push(walker);
        if effort.is_rough() {
            return (
                found.map(|found| target.rows_and_nearby(&found, effort.sought(k), k)),
                visits,
            );
        }
        // Few of the later ones turn out to be worth rescoring.
        let likely = found.iter().flatten().take(k.saturating_add(LIKELY_RUNNERS_UP));
        self.will_read(likely.map(|hit| target.estimator.node(hit.row).row));
        (found.map(|found| target.rescore(&found, k)), visits)
    }

    fn codes(&self) -> Codes<'_> {
        Codes::new(&self.codes, &self.scales, self.dim())
    }
}

/// Of the files that a walk reads.
pub fn graph_bytes(nodes: u64, dim: usize) -> u64 {
    nodes * (sketch_width(dim) + DEGREE * 4 + size_of::<Node>()) as u64
}
