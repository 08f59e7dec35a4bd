//! Exact sums of integer weights.

use std::ops::{Range, RangeInclusive};

use quernel_queue::{Cx, Fault, Result, Scratch};

use super::{Block, Blocks, Job, Spread, Summand, Table, add_each, without_lanes};
use crate::Source;
use crate::simd::Level;

/// Each value adds an integer, exactly. A total that the result's type cannot hold is an error.
#[derive(Clone, Copy)]
pub struct WholeWeights<'a> {
    source: Source<'a, i64>,
    /// What turns a sign-extended weight into its value.
    mask: i128,
    least: i128,
    greatest: i128,
}

impl<'a> WholeWeights<'a> {
    /// Weights in the shape of the values, whose totals must lie in `limits`.
    ///
    /// Unless they are `signed`, the bits of weights and totals are those of a `u64`.
    pub fn new(source: Source<'a, i64>, signed: bool, limits: RangeInclusive<i128>) -> Self {
        let mask = if signed { -1 } else { u64::MAX.into() };
        Self { source, mask, least: *limits.start(), greatest: *limits.end() }
    }

    /// Adds to a total, and says whether it is still within the limits.
    #[inline(always)]
    fn add(&self, term: i128, total: &mut i64) -> bool {
        let fits;
        (*total, fits) = self.total((i128::from(*total) & self.mask) + term);
        fits
    }
}

pub struct WholeSums {
    spread: Spread,
    sums: Scratch<i128>,
    mask: i128,
}

impl Summand for WholeWeights<'_> {
    type Table = WholeSums;

    fn source(&self) -> Option<&Source<'_, i64>> {
        Some(&self.source)
    }

    fn table(&self, cx: &Cx<'_>, spread: Spread) -> Result<WholeSums> {
        Ok(WholeSums { spread, sums: cx.scratch(spread.slots())?, mask: self.mask })
    }

    #[inline]
    fn add_few(&self, bins: &[u32], weights: &[i64], out: &mut [i64]) -> bool {
        let mut fits = true;
        for (&bin, &weight) in bins.iter().zip(weights) {
            if let Some(total) = out.get_mut(bin as usize) {
                fits &= self.add(i128::from(weight) & self.mask, total);
            }
        }
        fits
    }

    fn add_many(
        &self,
        _: &Cx<'_>,
        _: usize,
        blocks: Blocks<'_, Self>,
        out: &mut [i64],
    ) -> Result<bool> {
        let mut fits = true;
        blocks(&mut |block, hot| {
            block.each_in(out, |out, bin, weight| {
                if let Some(total) = out.get_mut(bin) {
                    fits &= self.add(i128::from(weight) & self.mask, total);
                }
            });
            fits &= hot.is_none_or(|(bin, sum)| self.add(sum, &mut out[bin]));
        })?;
        Ok(fits)
    }

    fn sum_in(&self, _: Level, block: &Block<'_, i64>, bin: u32, _: usize) -> i128 {
        let term =
            |(&own, &weight): (&u32, &i64)| i128::from(weight * i64::from(own == bin)) & self.mask;
        block.slots.iter().zip(block.weights).map(term).sum()
    }

    #[inline(always)]
    fn total(&self, sum: i128) -> (i64, bool) {
        (sum as i64, (self.least..=self.greatest).contains(&sum))
    }

    /// A partial sum may have left the limits where the total does not.
    fn recover(&self, cx: &Cx<'_>, job: Job<'_>, out: &mut [i64]) -> Result<()> {
        if job.by_tables(cx, self, out)? {
            return Ok(());
        }
        let (least, greatest) = (self.least, self.greatest);
        Err(Fault::Overflow.of("weights", format!("a bin's sum is outside {least}..={greatest}")))
    }
}

impl Table for WholeSums {
    type Weight = i64;
    type Sum = i128;

    fn add(&mut self, _: &Cx<'_>, block: &Block<'_, i64>) -> Result<()> {
        let (sums, mask) = (&mut *self.sums, self.mask);
        block.each(|_, slot, weight| sums[slot] += i128::from(weight) & mask);
        Ok(())
    }

    fn add_sum(&mut self, _: &Cx<'_>, bin: usize, sum: i128) -> Result<()> {
        self.sums[bin] += sum;
        Ok(())
    }

    fn collapse(&mut self, cx: &Cx<'_>, lanes: Range<usize>, bin: usize) -> Result<()> {
        let sum = self.sums[lanes].iter_mut().map(std::mem::take).sum();
        self.add_sum(cx, bin, sum)
    }

    fn finish(&mut self, cx: &Cx<'_>) -> Result<()> {
        if self.spread.lanes().is_some() {
            self.sums = without_lanes(cx, &self.sums, self.spread)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_to(&self, first: usize, sums: &mut [i128]) {
        add_each(sums, &self.sums[first..]);
    }
}
