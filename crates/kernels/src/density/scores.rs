//! The leave-one-out likelihood of several multiples of a bandwidth.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Error, Fault, Result};

use super::bandwidth::positive;
use super::budget::Budget;
use super::rung::{Form, Rung};
use super::{Estimate, Kernel, Points, joint, lattice};
use crate::reduce::Extended;

/// The rows up to which one pass is faster than a route for each candidate, by the Gaussian's
/// dimensions. Another kernel counts as one more, and walls halve it.
const MOST_JOINT: [usize; 4] = [3000, 12_000, 45_000, 100_000];
/// The most candidates in one pass.
const MOST_CANDIDATES: usize = 256;
/// The tolerance of a search, which only compares scores.
const SEARCH_RTOL: f64 = 1e-4;

impl Estimate {
    /// Checks the candidates for [`scores`](Self::scores).
    pub fn check_candidates(multiples: &[f64]) -> Result<()> {
        multiples.iter().try_for_each(|&multiple| positive("candidates", multiple))
    }

    /// Fills `out` with the weighted mean leave-one-out log density under each multiple of the bandwidth.
    pub fn scores(
        &self,
        cx: &Cx<'_>,
        data: Points<'_>,
        multiples: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        self.scores_within(cx, data, (multiples, self.rtol), out)
    }

    /// The multiple with the best score, to within an eighth of an octave. It is from 1/128 to 8, or
    /// wider if a compact kernel must reach further to give every row a neighbour.
    pub(super) fn likeliest(&self, cx: &Cx<'_>, data: Points<'_>) -> Result<f64> {
        let best_of = |centre: f64, steps: RangeInclusive<i32>, per_octave: f64| {
            let mut multiples: Vec<_> =
                steps.map(|step| centre * (f64::from(step) / per_octave).exp2()).collect();
            let mut scores = vec![0.0; multiples.len()];
            // The number of mirror images follows the tolerance, and the winner must work at its own.
            let rtol = if self.bounds.is_some() { self.rtol } else { self.rtol.max(SEARCH_RTOL) };
            while let Err(error) = self.scores_within(cx, data, (&multiples, rtol), &mut scores) {
                if error.refusal().is_none_or(|refusal| refusal.name != "bounds")
                    || multiples.len() < 3
                {
                    return Err(error);
                }
                multiples.pop();
            }
            // Where the widest had too many mirror images, the next goes too. That leaves room for
            // queries that are not data.
            if multiples.len() < scores.len() {
                multiples.pop();
            }
            let best = scores.into_iter().zip(multiples).max_by(|a, b| a.0.total_cmp(&b.0));
            Ok::<_, Error>(best.filter(|best| best.0 != f64::NEG_INFINITY).map(|best| best.1))
        };
        let rough = match best_of(1.0, -13..=5, 2.0)? {
            None => best_of(1.0, 6..=60, 2.0)?,
            found => found,
        };
        let unreached = || {
            Fault::Value.of("bandwidth", "every candidate leaves a row with no neighbour in reach")
        };
        let rough = rough.ok_or_else(unreached)?;
        Ok(best_of(rough, -3..=3, 8.0)?.unwrap_or(rough))
    }

    fn scores_within(
        &self,
        cx: &Cx<'_>,
        data: Points<'_>,
        (multiples, rtol): (&[f64], f64),
        out: &mut [f64],
    ) -> Result<()> {
        let (mixture, weights) = (&self.mixture, &*self.mixture.weights);
        weights.check_leave_one_out()?;
        if mixture.spoilt.load(Ordering::Relaxed) || data.has_nan(cx)? {
            out.fill(f64::NAN);
            return Ok(());
        }
        let budget = Budget::new(rtol, data.narrow.is_some(), mixture.reflected);
        let mut shared = Vec::new();
        // If any has too many mirror images, it is the widest.
        let mut order: Vec<_> = (0..multiples.len()).collect();
        order.sort_by(|&a, &b| multiples[b].total_cmp(&multiples[a]));
        let mut alone = Vec::new();
        for at in order {
            let is_alone = self.has_shortcut(&data, multiples[at], budget);
            if is_alone { &mut alone } else { &mut shared }.push(at);
        }
        if shared.len() == 1 {
            alone.append(&mut shared);
        }
        for places in shared.chunks(MOST_CANDIDATES) {
            let some: Vec<_> = places.iter().map(|&at| multiples[at]).collect();
            for (&at, score) in places.iter().zip(joint::scores(cx, self, data, &some, budget)?) {
                match score {
                    Some(score) => out[at] = score,
                    None => alone.push(at),
                }
            }
        }
        for at in alone {
            let mut logs = cx.recycled(data.len())?;
            self.widened(cx, &data, multiples[at], rtol)?
                .evaluate(cx, data, None, true, &mut logs)?;
            let parts = logs.iter().enumerate().map(|(row, &log)| weights.part_of_mean(row, log));
            out[at] = parts.fold(Extended::default(), |sum, part| sum + part).to_f64();
        }
        Ok(())
    }

    /// Whether a lattice or tiles of its own would score a candidate faster than its share of a pass
    /// over the pairs, or its size is too extreme for one.
    fn has_shortcut(&self, data: &Points<'_>, multiple: f64, budget: Budget) -> bool {
        let mixture = &self.mixture;
        let unit = Rung::new(&mixture.scale, false, Form::Split, true).unit();
        if !Rung::suits(multiple, false) || !Rung::suits(multiple * unit, false) {
            return true;
        }
        let is_gaussian = mixture.kernel == Kernel::Gaussian;
        let rank = (data.width() - usize::from(is_gaussian)).min(MOST_JOINT.len() - 1);
        data.len() > MOST_JOINT[rank] / (1 + usize::from(mixture.reflected))
            && (is_gaussian && data.width() <= lattice::MOST_AXES
                || mixture.prunes(data, multiple, budget))
    }
}
