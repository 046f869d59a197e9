//! Turns ratings into weights, and finds the scale that a file's ratings are on.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use crate::catalog::MAX_WEIGHT;

/// Among so many ratings, some reach the top of their scale.
const MANY_RATINGS: u64 = 30;
/// Ratings are counted in half steps from 0 to 100.
const HALF_STEPS: usize = 201;
const LEAST_DISLIKE: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RatingScale {
    lowest: f64,
    highest: f64,
}

/// What the ratings of one file say about their scale.
pub struct RatingCounts {
    count: u64,
    least: f64,
    most: f64,
    by_half_step: [u64; HALF_STEPS],
    has_halves: bool,
    has_finer_steps: bool,
}

impl RatingScale {
    /// From -1 at the bottom to just under 0 below the middle. Then from 0.5 at the middle to 1.5 at
    /// the top, so that a usual like weighs as much as a plain event. `None` if it is off the scale.
    pub fn weight(self, rating: f64) -> Option<f64> {
        let above_middle = (rating - self.middle()) / (self.highest - self.middle());
        let weight =
            if above_middle < 0.0 { above_middle.min(-LEAST_DISLIKE) } else { 0.5 + above_middle };
        self.contains(rating).then(|| (weight * 1e4).round() / 1e4)
    }

    /// Below the scale, 0 and -1 are how sites write that there is no rating.
    pub fn check(self, rating: f64) -> Result<()> {
        let is_missing = rating < self.lowest && [0.0, -1.0].contains(&rating);
        ensure!(
            self.contains(rating) || is_missing,
            "the rating {rating} is not within --rating-scale {self}"
        );
        Ok(())
    }

    fn contains(self, rating: f64) -> bool {
        (self.lowest..=self.highest).contains(&rating)
    }

    fn middle(self) -> f64 {
        self.lowest.midpoint(self.highest)
    }
}

impl FromStr for RatingScale {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse::<f64>().ok().filter(|n| n.abs() <= MAX_WEIGHT);
        let split_at = |(at, _)| {
            Some(Self { lowest: number(&text[..at])?, highest: number(&text[at + 1..])? })
        };
        let scale = text.match_indices('-').find_map(split_at);
        scale
            .filter(|scale| scale.lowest < scale.middle() && scale.middle() < scale.highest)
            .context("expected the lowest and the highest rating, as in 1-5 or 0.5-5")
    }
}

impl fmt::Display for RatingScale {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.lowest, self.highest)
    }
}

impl Default for RatingCounts {
    fn default() -> Self {
        Self {
            count: 0,
            least: f64::INFINITY,
            most: f64::NEG_INFINITY,
            by_half_step: [0; HALF_STEPS],
            has_halves: false,
            has_finer_steps: false,
        }
    }
}

impl RatingCounts {
    pub fn add(&mut self, rating: f64) {
        self.count += 1;
        (self.least, self.most) = (self.least.min(rating), self.most.max(rating));
        self.by_half_step[((rating * 2.0) as usize).min(HALF_STEPS - 1)] += 1;
        self.has_halves |= rating.fract() == 0.5;
        self.has_finer_steps |= (rating * 2.0).fract() != 0.0;
    }

    /// As [`Self::scale`], for a file that follows one on the scale `earlier`. A few ratings often
    /// reach neither end of theirs.
    pub fn scale_after(&self, earlier: Option<RatingScale>) -> Result<Option<RatingScale>> {
        let fits = |earlier: &RatingScale| {
            self.count < MANY_RATINGS && earlier.contains(self.least) && earlier.contains(self.most)
        };
        match (self.scale()?, earlier.filter(fits)) {
            (Some(scale), Some(earlier)) if scale.highest != earlier.highest => {
                bail!("they are few, and fit both {scale} and {earlier}, the last file's scale")
            }
            (scale, earlier) => Ok(scale.map(|scale| earlier.unwrap_or(scale))),
        }
    }

    /// The usual scale that the ratings fit, or `None` if there are none. Fails where another scale
    /// is about as likely, and would turn likes into dislikes.
    fn scale(&self) -> Result<Option<RatingScale>> {
        let Self { count, least, most, .. } = *self;
        let scale = |lowest, highest| Ok(Some(RatingScale { lowest, highest }));
        if count == 0 {
            return Ok(None);
        } else if least == -1.0 && most.abs() == 1.0 && least < most {
            return scale(-1.0, 1.0);
        } else if least < 0.0 || most > 100.0 {
            bail!("they run from {least} to {most}, which is no usual scale");
        } else if most <= 1.0 {
            let may_be_stars = least == most || least > 0.0 && !self.has_finer_steps;
            ensure!(!may_be_stars, "none is above {most}, which may be the top or the bottom");
            return scale(0.0, 1.0);
        }
        let highest = [5.0, 10.0].into_iter().find(|&top| most <= top).unwrap_or(100.0);
        let lowest = match highest {
            5.0 if least >= 0.5 && (least < 1.0 || self.has_halves && !self.has_finer_steps) => 0.5,
            5.0 | 10.0 if least >= 1.0 => 1.0,
            _ => 0.0,
        };
        self.check_fit(RatingScale { lowest, highest })?;
        scale(lowest, highest)
    }

    fn check_fit(&self, scale: RatingScale) -> Result<()> {
        let (&Self { count, least, most, .. }, RatingScale { lowest, highest }) = (self, scale);
        let are_many = count >= MANY_RATINGS;
        if least == 0.0 && (highest < 100.0 || are_many && self.between(0.0, 0.5) * 4 > count) {
            bail!(
                "0 may be the lowest rating, as on the scale 0-{highest}, or stand for none, as on \
                 1-{highest}"
            );
        }
        let smaller_top = if highest == 100.0 { 10.0 } else { 5.0 };
        if highest > 5.0 && self.between(0.0, smaller_top + 0.5) * 10 >= count * 9 {
            bail!("nearly all are at most {smaller_top}, but they reach {most}");
        }
        let falls_short = most < 0.9 * highest && are_many || highest == 100.0 && most <= 50.0;
        if falls_short
            && (most < scale.middle() || self.between(lowest.midpoint(most), scale.middle()) > 0)
        {
            bail!("they run from {least} to {most}, and may or may not be out of {highest}");
        }
        Ok(())
    }

    /// How many are at least `from` and below `to`, by their half steps.
    fn between(&self, from: f64, to: f64) -> u64 {
        let steps =
            (0u8..).zip(self.by_half_step).map(|(step, count)| (f64::from(step) / 2.0, count));
        steps.filter(|(rating, _)| (from..to).contains(rating)).map(|(_, count)| count).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale_of(ratings: &[f64], times: usize) -> Result<String> {
        let mut counts = RatingCounts::default();
        ratings.repeat(times).into_iter().for_each(|rating| counts.add(rating));
        Ok(counts.scale()?.unwrap().to_string())
    }

    #[test]
    fn below_the_middle_is_a_dislike_and_no_rating_weighs_nothing() {
        let weight = |scale: &str, rating| scale.parse::<RatingScale>().unwrap().weight(rating);
        let stars = [1.0, 2.0, 3.0, 4.0, 5.0].map(|rating| weight("1-5", rating).unwrap());
        assert_eq!(stars, [-1.0, -0.5, 0.5, 1.0, 1.5]);
        assert_eq!([weight("0-100", 49.999), weight("-10-10", 0.0)], [Some(-0.01), Some(0.5)]);
        assert_eq!(weight("1-10", 0.0), None);
        for bad in ["5", "5-1", "3-3", "1-inf", "a-b", "-"] {
            assert!(bad.parse::<RatingScale>().is_err(), "{bad}");
        }
    }

    #[test]
    fn the_usual_scales_are_found_also_from_high_ratings_alone() {
        for (ratings, scale) in [
            (&[1.0, 3.0, 5.0][..], "1-5"),
            (&[4.0, 5.0], "1-5"),
            (&[4.0], "1-5"),
            (&[1.0, 2.0, 3.0, 4.0], "1-5"),
            (&[2.5, 5.0], "0.5-5"),
            (&[2.8, 4.6], "1-5"),
            (&[1.0, 5.0, 10.0], "1-10"),
            (&[7.0, 8.0], "1-10"),
            (&[0.0, 20.0, 55.0, 80.0, 95.0], "0-100"),
            (&[0.0, 1.0], "0-1"),
            (&[0.2, 0.9], "0-1"),
            (&[-1.0, 1.0], "-1-1"),
        ] {
            for times in [1, 100] {
                assert_eq!(scale_of(ratings, times).unwrap(), scale, "{ratings:?}");
            }
        }
    }

    #[test]
    fn a_scale_that_is_in_doubt_is_not_guessed() {
        let with_stray = [&[4.0; 20][..], &[99.0]].concat();
        for (ratings, times, cause) in [
            (&[1.0][..], 5, "top or the bottom"),
            (&[0.0, 7.0, 10.0], 1, "stand for none"),
            (&[-1.0, 8.0], 1, "no usual scale"),
            (&[300.0], 1, "no usual scale"),
            (&[1.0, 2.0, 3.0], 10, "out of 5"),
            (&[1.0, 4.0, 7.0], 10, "out of 10"),
            (&[12.0, 18.0], 1, "out of 100"),
            (&with_stray, 1, "reach 99"),
        ] {
            let error = scale_of(ratings, times).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
