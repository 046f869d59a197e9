//! Arithmetic on vectors.

use nextup_index::Metric;
use nextup_index::kernel::Kernel;

use crate::generation::SpaceName;
use crate::serving::Overlay;

/// A row's vector and one over its length, for cosines. It is empty for a row with no vector.
#[derive(Clone, Copy, Default)]
pub struct Direction<'a>(&'a [f32], f32);

impl<'a> Direction<'a> {
    pub fn of(overlay: &'a Overlay, row: u32) -> Self {
        let Some(vector) = overlay.direction(row) else { return Self::default() };
        Self(vector, Kernel::best().dot(vector, vector).sqrt().max(f32::MIN_POSITIVE).recip())
    }

    pub fn of_picture(overlay: &'a Overlay, row: u32) -> Self {
        let vector = overlay.space(SpaceName::Image).and_then(|space| space.vector(row));
        Self(vector.unwrap_or_default(), 1.0)
    }

    /// 0 if either is empty.
    pub fn cosine(self, other: Self) -> f32 {
        if self.0.is_empty() || other.0.is_empty() {
            return 0.0;
        }
        Kernel::best().dot(self.0, other.0) * self.1 * other.1
    }
}

/// The weighted mean of the parts, which under cosine count as directions. `None` if it is zero.
pub fn combine(metric: Metric, parts: &[(&[f32], f64)]) -> Option<Vec<f32>> {
    let scaled = parts.iter().filter_map(|&(part, weight)| {
        let length = Some(length(part)).filter(|&length| length > 0.0)?;
        Some((part, if metric == Metric::Cosine { weight / length } else { weight }))
    });
    mean(scaled).filter(|query| length(query) > 0.0)
}

/// `vector` at another length. `None` if it has no direction.
pub fn with_length(vector: &[f32], wanted: f32) -> Option<Vec<f32>> {
    let factor = f64::from(wanted) / Some(length(vector)).filter(|&length| length > 0.0)?;
    Some(vector.iter().map(|&x| (f64::from(x) * factor) as f32).collect())
}

fn length(vector: &[f32]) -> f64 {
    vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt()
}

/// `None` if there is no vector.
pub fn mean<'a>(weighted: impl Iterator<Item = (&'a [f32], f64)>) -> Option<Vec<f32>> {
    let (mut sums, mut total) = (Vec::new(), 0.0);
    for (vector, weight) in weighted {
        sums.resize(vector.len(), 0.0);
        sums.iter_mut().zip(vector).for_each(|(sum, &x)| *sum += weight * f64::from(x));
        total += weight.abs();
    }
    (total > 0.0).then(|| sums.iter().map(|sum| (sum / total) as f32).collect())
}

pub fn add_scaled(sum: &[f32], part: &[f32], factor: f32) -> Vec<f32> {
    sum.iter().zip(part).map(|(sum, x)| sum + factor * x).collect()
}
