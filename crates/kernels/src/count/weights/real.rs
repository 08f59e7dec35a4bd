//! Sums of real weights. A plain sum drifts, so each is carried into a compensated one in time.

use std::mem::take;
use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Error, Result, Scratch};

use super::terms::Terms;
use super::{Block, Blocks, Job, Spread, Summand, Table, add_each, zeroed_once};
use crate::Source;
use crate::count::block::BLOCK;
use crate::count::spread::LANES;
use crate::count::tally::SHORT_ROW;
use crate::reduce::two_sum;
use crate::simd::{Level, dispatch};

/// No sum of weights that were divided by this overflows.
const HEADROOM: f64 = (1_u128 << 64) as f64;
/// No sum of weights that are less than this overflows.
const HARMLESS: f64 = f64::MAX / HEADROOM;
/// The most terms in a plain sum. With the sum over parts, the roundings stay under 1e-13.
const TERMS: usize = SHORT_ROW;
/// Values take turns among this many copies of a few bins, which then fill that much more slowly.
const COPIES: usize = 4;

/// Each value adds a real number. A total is within 1e-13 of the sum of its terms' magnitudes.
#[derive(Clone, Copy)]
pub struct RealWeights<'a> {
    source: Source<'a, f64>,
    scaled: bool,
}

impl<'a> RealWeights<'a> {
    /// Weights in the shape of the values.
    pub fn new(source: Source<'a, f64>) -> Self {
        Self { source, scaled: false }
    }

    fn scale(&self) -> f64 {
        if self.scaled { 1.0 / HEADROOM } else { 1.0 }
    }
}

pub struct RealSums {
    spread: Spread,
    scale: f64,
    sums: Scratch<f64>,
    /// The carried sum of each slot, and then the rounding error of each.
    carried: Option<Scratch<f64>>,
    upkeep: Upkeep,
    /// The sums that are due to be carried.
    due: Vec<(usize, f64)>,
}

/// How a sum comes to be carried in time.
enum Upkeep {
    /// All are, after so many blocks have gone to the copies or to the lanes.
    Swept { copies: Scratch<f64>, copy_blocks: usize, lane_blocks: usize },
    /// Each is, when its count of terms wraps.
    Counted(Terms),
}

impl Summand for RealWeights<'_> {
    type Table = RealSums;

    fn source(&self) -> Option<&Source<'_, f64>> {
        Some(&self.source)
    }

    fn table(&self, cx: &Cx<'_>, spread: Spread) -> Result<RealSums> {
        let upkeep = match self.scaled || spread.lanes().is_none() {
            true => Upkeep::Counted(Terms::new(cx, spread.slots())?),
            false => Upkeep::Swept {
                copies: cx.scratch(COPIES * spread.lanes_of(0))?,
                copy_blocks: 0,
                lane_blocks: 0,
            },
        };
        let sums = cx.scratch(spread.slots())?;
        Ok(RealSums { spread, scale: self.scale(), sums, carried: None, upkeep, due: Vec::new() })
    }

    #[inline]
    fn add_few(&self, bins: &[u32], weights: &[f64], out: &mut [f64]) -> bool {
        let mut largest = 0;
        for (&bin, weight) in bins.iter().zip(weights) {
            if let Some(sum) = out.get_mut(bin as usize) {
                (*sum, largest) = (*sum + weight, largest.max(weight.abs().to_bits()));
            }
        }
        f64::from_bits(largest) < HARMLESS
    }

    /// Sets a sum aside whenever its count of terms wraps, and adds those up with care at the end.
    fn add_many(
        &self,
        cx: &Cx<'_>,
        count: usize,
        blocks: Blocks<'_, Self>,
        out: &mut [f64],
    ) -> Result<bool> {
        let mut right = true;
        if count <= TERMS {
            blocks(&mut |block, hot| {
                right &= self.add_few(block.slots, block.weights, out);
                right &= hot.is_none_or(|(bin, sum)| self.add_few(&[bin as u32], &[sum], out));
            })?;
            return Ok(right);
        }
        let (mut terms, mut due, most) = (Terms::new(cx, out.len())?, Vec::new(), count / 24);
        due.try_reserve_exact(most).map_err(|_| Error::OutOfMemory { bytes: 16 * most })?;
        blocks(&mut |block, hot| {
            terms.add(block, 1.0, out, &mut due);
            right &= dispatch!(cx.simd(), _ => are_harmless(block.weights));
            due.extend(hot);
        })?;
        due.sort_by_key(|&(bin, _)| bin);
        for terms in due.chunk_by(|a, b| a.0 == b.0) {
            let (sum, mut error) = (&mut out[terms[0].0], 0.0);
            terms.iter().for_each(|&(_, term)| carry(term, sum, &mut error));
            *sum = resolved(*sum, error);
            right &= sum.is_finite();
        }
        Ok(right)
    }

    fn sum_in(&self, level: Level, block: &Block<'_, f64>, bin: u32, _: usize) -> f64 {
        dispatch!(level, _ => sum_where(block.slots, block.weights, bin, self.scale()))
    }

    #[inline(always)]
    fn total(&self, sum: f64) -> (f64, bool) {
        (sum, sum.is_finite())
    }

    /// A partial sum may have overflowed where the total does not.
    fn recover(&self, cx: &Cx<'_>, job: Job<'_>, out: &mut [f64]) -> Result<()> {
        let mut scaled = cx.recycled(out.len())?;
        job.by_tables(cx, &Self { scaled: true, ..*self }, &mut scaled)?;
        for (total, scaled) in out.iter_mut().zip(&*scaled).filter(|(total, _)| !total.is_finite())
        {
            *total = scaled * HEADROOM;
        }
        Ok(())
    }
}

/// Adds `term` to `sum`, and what that rounds away to `error`.
#[inline(always)]
pub fn carry(term: f64, sum: &mut f64, error: &mut f64) {
    let (rounded, lost) = two_sum(*sum, term);
    (*sum, *error) = (rounded, *error + lost);
}

/// The error term of an infinite sum is NaN, and means nothing.
#[inline(always)]
pub fn resolved(sum: f64, error: f64) -> f64 {
    if sum.is_finite() { sum + error } else { sum }
}

#[inline(always)]
fn are_harmless(weights: &[f64]) -> bool {
    let mut all = true;
    for weight in weights {
        all &= weight.abs() < HARMLESS;
    }
    all
}

/// The sum of the weights in `bin`, each times `scale`. None goes through more than 41 roundings.
#[inline(always)]
fn sum_where(bins: &[u32], weights: &[f64], bin: u32, scale: f64) -> f64 {
    const WAYS: usize = BLOCK / 32;
    let term = |own: u32, weight: f64| if own == bin { weight * scale } else { 0.0 };
    let ((bins, rest), (weights, rest_weights)) =
        (bins.as_chunks::<WAYS>(), weights.as_chunks::<WAYS>());
    let mut sums = [0.0; WAYS];
    for (bins, weights) in bins.iter().zip(weights) {
        for way in 0..WAYS {
            sums[way] += term(bins[way], weights[way]);
        }
    }
    let mut rest: f64 =
        rest.iter().zip(rest_weights).map(|(&own, &weight)| term(own, weight)).sum();
    let mut eighths = [0.0; 8];
    for sums in sums.as_chunks::<8>().0 {
        add_each(&mut eighths, sums);
    }
    for pair in eighths.as_chunks::<2>().0 {
        rest += pair[0] + pair[1];
    }
    rest
}

/// The copies, each of the same length.
#[inline(always)]
fn split(copies: &mut [f64]) -> [&mut [f64]; COPIES] {
    let len = copies.len() / COPIES;
    let mut each = copies.chunks_exact_mut(len);
    std::array::from_fn(|_| &mut each.next().expect("there are that many")[..len])
}

impl RealSums {
    fn carry_copies(&mut self, cx: &Cx<'_>) -> Result<()> {
        let (Upkeep::Swept { copies, .. }, len) = (&mut self.upkeep, self.sums.len()) else {
            return Ok(());
        };
        let (sums, errors) = zeroed_once(cx, &mut self.carried, 2 * len)?.split_at_mut(len);
        let [a, b, c, d] = split(copies);
        dispatch!(cx.simd(), _ => sweep(a, b, c, d, sums, errors));
        Ok(())
    }

    fn carry_lanes(&mut self, cx: &Cx<'_>) -> Result<()> {
        let (first, len) = (self.spread.lanes_of(0), self.sums.len());
        let (sums, errors) = zeroed_once(cx, &mut self.carried, 2 * len)?.split_at_mut(len);
        let (terms, sums, errors) =
            (&mut self.sums[first..], &mut sums[first..], &mut errors[first..]);
        dispatch!(cx.simd(), _ => for ((term, sum), error) in terms.iter_mut().zip(sums).zip(errors) {
            carry(take(term), sum, error);
        });
        Ok(())
    }

    fn carry_due(&mut self, cx: &Cx<'_>) -> Result<()> {
        if !self.due.is_empty() {
            let len = self.sums.len();
            let (sums, errors) = zeroed_once(cx, &mut self.carried, 2 * len)?.split_at_mut(len);
            self.due
                .drain(..)
                .for_each(|(slot, term)| carry(term, &mut sums[slot], &mut errors[slot]));
        }
        Ok(())
    }
}

#[inline(always)]
fn sweep(
    a: &mut [f64],
    b: &mut [f64],
    c: &mut [f64],
    d: &mut [f64],
    sums: &mut [f64],
    errors: &mut [f64],
) {
    for ((((a, b), c), d), (sum, error)) in
        a.iter_mut().zip(b).zip(c).zip(d).zip(sums.iter_mut().zip(errors))
    {
        carry((take(a) + take(b)) + (take(c) + take(d)), sum, error);
    }
}

impl Table for RealSums {
    type Weight = f64;
    type Sum = f64;

    fn add(&mut self, cx: &Cx<'_>, block: &Block<'_, f64>) -> Result<()> {
        let sums = &mut *self.sums;
        // Counts a block, and says whether another could overfill one of this many sums.
        let fills = |blocks: &mut usize, sums| {
            *blocks = (*blocks + 1) % (TERMS * sums / BLOCK);
            *blocks == 0
        };
        match &mut self.upkeep {
            Upkeep::Counted(terms) => {
                terms.add(block, self.scale, sums, &mut self.due);
                self.carry_due(cx)
            }
            Upkeep::Swept { lane_blocks, .. } if block.in_lanes => {
                block.each(|_, slot, weight| sums[slot] += weight);
                if fills(lane_blocks, LANES) { self.carry_lanes(cx) } else { Ok(()) }
            }
            Upkeep::Swept { copies, copy_blocks, .. } => {
                let copies = split(copies);
                block.each(|turn, slot, weight| copies[turn % COPIES][slot] += weight);
                if fills(copy_blocks, COPIES) { self.carry_copies(cx) } else { Ok(()) }
            }
        }
    }

    fn add_sum(&mut self, cx: &Cx<'_>, bin: usize, sum: f64) -> Result<()> {
        match &mut self.upkeep {
            // As one more term, it calls for no carried sums.
            Upkeep::Counted(terms) => {
                let (slots, weights) = (&[bin as u32], &[sum]);
                let block = Block { slots, weights, in_lanes: false, ahead: Default::default() };
                terms.add(&block, 1.0, &mut self.sums, &mut self.due);
            }
            Upkeep::Swept { .. } => self.due.push((bin, sum)),
        }
        self.carry_due(cx)
    }

    fn finish(&mut self, cx: &Cx<'_>) -> Result<()> {
        self.carry_copies(cx)?;
        if let Upkeep::Swept { copies, .. } = &mut self.upkeep {
            *copies = cx.recycled(0)?;
            let mut totals = cx.scratch(self.spread.size)?;
            self.add_to(0, &mut totals);
            (self.sums, self.carried) = (totals, None);
        }
        Ok(())
    }

    fn collapse(&mut self, cx: &Cx<'_>, lanes: Range<usize>, bin: usize) -> Result<()> {
        let mut total: f64 = self.sums[lanes.clone()].iter_mut().map(take).sum();
        if let Some(carried) = &mut self.carried {
            let (sums, errors) = carried.split_at_mut(self.sums.len());
            total += lanes
                .map(|lane| resolved(take(&mut sums[lane]), take(&mut errors[lane])))
                .sum::<f64>();
        }
        self.due.push((bin, total));
        self.carry_due(cx)
    }

    #[inline(always)]
    fn add_to(&self, first: usize, totals: &mut [f64]) {
        add_each(totals, &self.sums[first..]);
        if let Some(carried) = &self.carried {
            let (sums, errors) = carried.split_at(self.sums.len());
            for ((total, &sum), &error) in
                totals.iter_mut().zip(&sums[first..]).zip(&errors[first..])
            {
                *total += resolved(sum, error);
            }
        }
    }
}
