//! Resizes as Pillow does, on which image models are trained and tested.
//!
//! The `image` crate's own resizing rounds differently, and holds the whole result and 16 bytes for
//! each pixel between its two passes. This computes only the part that is kept.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Weights are integers with so many bits after the point.
const FRACTION_BITS: u32 = 22;
const PILLOW_CUBIC: f64 = -0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    Bilinear,
    Bicubic,
}

/// The weights that one output gives to the inputs from `first` on.
struct Taps {
    first: usize,
    weights: Vec<i32>,
}

/// Keys' cubic convolution kernel.
pub fn cubic(distance: f64, a: f64) -> f64 {
    match distance.abs() {
        x @ ..1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x @ ..2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * a,
        _ => 0.0,
    }
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        match self {
            Self::Bilinear => (1.0 - distance.abs()).max(0.0),
            Self::Bicubic => cubic(distance, PILLOW_CUBIC),
        }
    }

    /// For the middle `kept` of `outputs`.
    fn taps(self, inputs: usize, outputs: usize, kept: usize) -> Vec<Taps> {
        let scale = inputs as f64 / outputs as f64;
        let (stretch, start) = (scale.max(1.0), (outputs - kept) / 2);
        let of_output = |output: usize| {
            let (center, radius) = ((output as f64 + 0.5) * scale, self.radius() * stretch);
            let first = (center - radius + 0.5) as usize;
            let span = first..((center + radius + 0.5) as usize).min(inputs);
            let weights = span.map(|input| self.weight((input as f64 + 0.5 - center) / stretch));
            let unit = f64::from(1 << FRACTION_BITS) / weights.clone().sum::<f64>();
            Taps { first, weights: weights.map(|weight| (weight * unit).round() as i32).collect() }
        };
        (start..start + kept).map(of_output).collect()
    }

    /// The middle of a picture that is resized from `source` to `resized`, row by row. `kept` must
    /// lie within `resized`. `pixel` is asked for a column and a row.
    pub fn resize(
        self,
        source: Size,
        resized: Size,
        kept: Size,
        pixel: impl Fn(usize, usize) -> [u8; 3],
    ) -> Vec<[u8; 3]> {
        let across = self.taps(source.width, resized.width, kept.width);
        let down = self.taps(source.height, resized.height, kept.height);
        let (columns, rows) = (inputs_of(&across), inputs_of(&down));
        let (mut line, mut narrowed) = (Vec::new(), Vec::with_capacity(rows.len() * kept.width));
        for row in rows.clone() {
            line.clear();
            line.extend(columns.clone().map(|column| pixel(column, row)));
            narrowed.extend(
                across.iter().map(|taps| taps.apply(&line[taps.first - columns.start..], 1)),
            );
        }
        let mut picture = Vec::with_capacity(kept.width * kept.height);
        for taps in &down {
            let top = (taps.first - rows.start) * kept.width;
            picture.extend(
                (0..kept.width).map(|column| taps.apply(&narrowed[top + column..], kept.width)),
            );
        }
        picture
    }
}

fn inputs_of(taps: &[Taps]) -> Range<usize> {
    let end = taps.last().map_or(0, |last| last.first + last.weights.len());
    taps.first().map_or(0, |first| first.first)..end
}

impl Taps {
    fn apply(&self, pixels: &[[u8; 3]], step: usize) -> [u8; 3] {
        let mut sums = [1 << (FRACTION_BITS - 1); 3];
        for (pixel, weight) in pixels.iter().step_by(step).zip(&self.weights) {
            sums =
                std::array::from_fn(|channel| sums[channel] + i32::from(pixel[channel]) * weight);
        }
        sums.map(|sum: i32| (sum >> FRACTION_BITS).clamp(0, 255) as u8)
    }
}
