//! The leave-one-out likelihood of several multiples of a bandwidth.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Error, Fault, Result, Scratch};

use super::absorb::{self, Block, MOST_PANELS, Sum, Terms, absorb};
use super::bandwidth::positive;
use super::budget::Budget;
use super::rung::{Form, Placed, Rung};
use super::{Estimate, Points, lattice};
use crate::pair::steps::SquaredDifference;
use crate::pair::{GROUP, Kernel, Sweep, Table, Task, Tile, Tiled, Worker};
use crate::reduce::Extended;
use crate::simd::dispatch;
use crate::{Layout, View};

/// From this many rows in few dimensions, a lattice or tiles for each candidate beat one pass.
const MOST_PAIRED: usize = 4096;
/// The rows that one thread scores at a time, and the candidates in one pass.
const BAND: usize = 48;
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
            let multiples: Vec<_> =
                steps.map(|step| centre * (f64::from(step) / per_octave).exp2()).collect();
            let mut scores = vec![f64::NEG_INFINITY; multiples.len()];
            // The number of mirror images follows the tolerance, and the winner must work at its own.
            let rtol = if self.bounds.is_some() { self.rtol } else { self.rtol.max(SEARCH_RTOL) };
            match self.scores_within(cx, data, (&multiples, rtol), &mut scores) {
                // Candidates are scored in rising order, until one has too many mirror images.
                // The last before it goes too, which leaves room for queries that are not data.
                Err(error @ Error::Argument { name: "bounds", .. }) => {
                    let last = scores.iter().rposition(|score| score.is_finite());
                    scores.truncate(last.filter(|&last| last > 0).ok_or(error)?);
                }
                scored => scored?,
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
        let (rung, budget) = (
            Rung::new(&mixture.scale, false, Form::Difference, true),
            Budget::new(rtol, data.narrow.is_some(), false),
        );
        let is_small = data.len() <= MOST_PAIRED || data.width() > lattice::MOST_AXES;
        for (multiples, out) in
            multiples.chunks(MOST_CANDIDATES).zip(out.chunks_mut(MOST_CANDIDATES))
        {
            let least = multiples.iter().copied().fold(f64::INFINITY, f64::min);
            let is_plain = multiples
                .iter()
                .all(|multiple| (1e-100..1e100).contains(&(multiple * rung.unit())));
            let paired = is_small
                && is_plain
                && self.bounds.is_none()
                && self.widened(cx, &data, least, rtol)?.mixture.is_accurate(rung, budget);
            if paired {
                self.score_pairs(cx, data, (rung, budget), multiples, out)?;
            }
            // Squared distances may have overflowed where a kernel with no end scores nothing.
            let is_open =
                |score: f64| !paired || !score.is_finite() && !mixture.kernel.is_compact();
            for (&multiple, score) in
                multiples.iter().zip(out).filter(|(_, score)| is_open(**score))
            {
                let mut logs = cx.recycled(data.len())?;
                self.widened(cx, &data, multiple, rtol)?
                    .evaluate(cx, data, None, true, &mut logs)?;
                *score = self.weighted_sum(0, logs.iter().copied()).to_f64();
            }
        }
        Ok(())
    }

    /// The part of a weighted mean that is due to the rows from `first`.
    fn weighted_sum(&self, first: usize, logs: impl Iterator<Item = f64>) -> Extended {
        let weights = &self.mixture.weights;
        let terms = logs
            .zip(first..)
            .map(|(log, row)| (log, weights.share(row)))
            .filter(|(_, share)| *share > 0.0);
        terms.fold(Extended::default(), |sum, (log, share)| {
            sum + (log * (share / weights.total)).into()
        })
    }

    /// Scores every multiple in one pass over the pairs.
    ///
    /// The pair engine finds a row's distances once. Each candidate then takes them as points on a line.
    fn score_pairs(
        &self,
        cx: &Cx<'_>,
        data: Points<'_>,
        (rung, budget): (Rung, Budget),
        multiples: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        let (mixture, len, count) = (&self.mixture, data.len(), multiples.len());
        let (weights, layout) = (&*mixture.weights, Layout::row_major(&[len, data.width()])?);
        let placed =
            Placed::<f64>::new(cx, (&data, None), rung, (&mixture.scale, &mixture.survey.centre))?;
        let table = Table::<f64>::of_view("data", View { data: &placed.values, layout: &layout })?;
        let on_line = |multiple: &f64| {
            Terms::new(
                mixture.kernel,
                Rung { raw: Some(rung.unit() * multiple), ..rung },
                (len, 1),
                budget.truncation,
            )
        };
        let terms: Vec<_> = multiples.iter().map(on_line).collect();
        let padded = len.next_multiple_of(GROUP);
        let is_shared = weights.shares.is_none() || mixture.kernel.is_compact();
        let mut tags =
            cx.recycled::<f64>(padded.saturating_mul(if is_shared { 1 } else { count }))?;
        tags.chunks_mut(padded)
            .zip(&terms)
            .for_each(|(tags, terms)| terms.tag(weights, 0..len, tags));

        let (sweep, kernel) =
            (Sweep::new(cx, table, table, 2).always_packed(), Tiled::new(SquaredDifference, None));
        let mut parts = cx.recycled::<Extended>(len.div_ceil(BAND) * count)?;
        let score = |(worker, sums): &mut (Worker<f64>, Scratch<Sum>),
                     (band, parts): (usize, &mut [Extended])| {
            let rows = band * BAND..len.min((band + 1) * BAND);
            for (sums, row) in sums.chunks_mut(count).zip(rows.clone()) {
                sums.fill(terms[0].sum::<f64>(row));
            }
            let mut room = absorb::Tile::new();
            let mut sink = |tile: Tile<'_, f64>| {
                cx.check()?;
                for (row, line) in tile.rows.zip(tile.values.chunks_exact_mut(tile.stride)) {
                    line[tile.columns.len()..].fill(0.0);
                    dispatch!(cx.simd(), _ => line.iter_mut().for_each(|square| *square = square.sqrt()));
                    let blocks = (tile.columns.start..)
                        .step_by(MOST_PANELS * GROUP)
                        .zip(line.chunks(MOST_PANELS * GROUP));
                    for (first, lines) in blocks {
                        for (at, terms) in terms.iter().enumerate() {
                            let tags = &tags[if is_shared { first } else { at * padded + first }..]
                                [..lines.len()];
                            let sum = &mut sums[(row - rows.start) * count + at..];
                            absorb(
                                cx.simd(),
                                terms,
                                &[0.0],
                                sum,
                                &[0],
                                Block { lines, tags, first },
                                &mut room,
                            );
                        }
                    }
                }
                Ok(())
            };
            let task = Task { rows: rows.clone(), columns: 0..len };
            let compute = |piece: &crate::pair::Piece<'_, f64>, lines: &mut [&mut [f64]]| {
                kernel.run(cx.simd(), piece.x, piece.y, lines);
                Ok(())
            };
            sweep.tiles(cx, worker, &task, &compute, &mut sink)?;
            for (at, part) in parts.iter_mut().enumerate() {
                let log = |row: usize| {
                    terms[at].log::<f64>(&sums[(row - rows.start) * count + at], 0.0)
                        - weights.log_total_without(row)
                };
                *part = self.weighted_sum(rows.start, rows.clone().map(log));
            }
            Ok(())
        };
        let memory = || Ok((sweep.worker(cx, BAND, true)?, cx.recycled(BAND * count)?));
        cx.for_each_with(parts.chunks_mut(count).enumerate(), memory, score)?;
        for (at, (score, multiple)) in out.iter_mut().zip(multiples).enumerate() {
            let mean = parts[at..]
                .iter()
                .step_by(count)
                .fold(Extended::default(), |sum, &part| sum + part);
            *score = mean.to_f64() - mixture.log_volume - data.width() as f64 * multiple.ln();
        }
        Ok(())
    }
}
