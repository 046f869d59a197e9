//! Derives from the vectors the forms that scans and walks read.

use rayon::prelude::*;

use super::options::BuildOptions;
use super::writer::IndexWriter;
use crate::Result;
use crate::codes::{ABSENT, CodeError, Quantizer, code_width};
use crate::files;
use crate::mapped::MappedMut;
use crate::signs::{self, sign_width};
use crate::sketch::{self, Node, sketch_width};

/// Enough to place the center, which only has to be near.
const SAMPLE: usize = 50_000;

impl IndexWriter {
    pub(super) fn write_codes(
        &mut self,
        options: &BuildOptions,
    ) -> Result<(Quantizer, MappedMut<i8>)> {
        let step = (self.rows_with_vector() as usize).div_ceil(SAMPLE).max(1);
        let mut quantizer = Quantizer::fit(self.dim, self.vectors().step_by(step));
        options.report(0.0)?;
        let width = code_width(self.dim);
        let mut codes = self.file(files::CODES, self.rows() as usize * width)?;
        let rows = self.vectors.par_chunks(self.dim).zip(codes.par_chunks_mut(width));
        let fits = rows.zip(&mut *self.scales).filter(|(_, scale)| **scale != ABSENT).map(
            |((vector, code), scale)| {
                let fit = quantizer.encode(vector, code);
                *scale = fit.scale;
                fit
            },
        );
        quantizer.allow_for(fits.reduce(CodeError::default, CodeError::worst));
        options.report(0.0)?;
        Ok((quantizer, codes))
    }

    pub(super) fn write_signs(&self, quantizer: &Quantizer) -> Result<()> {
        let width = sign_width(self.dim);
        if width == 0 {
            return Ok(());
        }
        let mut signs = self.file(files::SIGNS, self.rows() as usize * width)?.on_huge_pages();
        let rows = signs.par_chunks_mut(width).zip(self.vectors.par_chunks(self.dim));
        (rows.zip(&*self.scales).filter(|(_, scale)| **scale != ABSENT))
            .for_each(|((row, vector), _)| signs::encode(quantizer, vector, row));
        signs.finish()
    }

    /// `rows` has each node's row.
    pub(super) fn write_sketches(&self, quantizer: &Quantizer, rows: &[u32]) -> Result<()> {
        let width = sketch_width(self.dim);
        let mut sketches = self.file(files::SKETCHES, rows.len() * width)?.on_huge_pages();
        let mut nodes = self.file::<Node>(files::NODES, rows.len())?.on_huge_pages();
        (sketches.par_chunks_mut(width).zip(&mut *nodes).zip(rows)).for_each(
            |((sketch, node), &row)| {
                *node = Node { row, scale: sketch::encode(quantizer, self.vector(row), sketch) };
            },
        );
        sketches.finish()?;
        nodes.finish()
    }
}
