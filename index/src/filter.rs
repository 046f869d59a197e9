//! Which rows a search may return.

const SAMPLE: u32 = 64;

/// Any test of a row is one. A set of bits can be scanned more quickly, and knows its size.
pub trait RowFilter {
    fn passes(&self, row: u32) -> bool;

    /// The share of the first `rows` that pass, roughly.
    fn share(&self, rows: u32) -> f64 {
        // The golden ratio spreads the sample so that it cannot fall in step with a pattern.
        let sampled = |n: u32| (u64::from(n.wrapping_mul(0x9E37_79B9)) * u64::from(rows)) >> 32;
        let passing = (0..SAMPLE.min(rows)).filter(|&n| self.passes(sampled(n) as u32));
        passing.count() as f64 / f64::from(SAMPLE)
    }

    /// Bit n is set if the row `start + n` may pass. `start` is a multiple of the bits there are.
    fn may_pass(&self, start: u32, rows: u32) -> usize {
        let block = start..rows.min(start.saturating_add(usize::BITS));
        block.fold(0, |bits, row| bits | usize::from(self.passes(row)) << (row - start))
    }

    /// With a further test that few rows fail, and that is therefore left for last.
    fn and_mostly(self, test: impl Fn(u32) -> bool) -> impl RowFilter
    where
        Self: Sized,
    {
        AndMostly(self, test)
    }
}

impl<F: Fn(u32) -> bool> RowFilter for F {
    #[inline]
    fn passes(&self, row: u32) -> bool {
        self(row)
    }
}

struct AndMostly<A, B>(A, B);

impl<A: RowFilter, B: Fn(u32) -> bool> RowFilter for AndMostly<A, B> {
    #[inline]
    fn passes(&self, row: u32) -> bool {
        self.0.passes(row) && self.1(row)
    }

    fn share(&self, rows: u32) -> f64 {
        self.0.share(rows)
    }

    #[inline]
    fn may_pass(&self, start: u32, rows: u32) -> usize {
        self.0.may_pass(start, rows)
    }
}
