//! The weights of the data, as shares of the largest.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result, Scratch};

use super::points::CHUNK;
use crate::Source;
use crate::reduce::Extended;

/// Checked weights.
pub struct Weights {
    /// Each weight over the largest, unless all are equal.
    pub shares: Option<Scratch<f64>>,
    /// The logarithms of the shares, which may be too small for `f64` themselves.
    pub logs: Option<Scratch<f64>>,
    /// The sum of the shares.
    pub total: f64,
    /// How many equal weights would carry as much information.
    pub effective_count: f64,
    heaviest: usize,
    /// The sum of all other weights than the heaviest, as a share.
    rest: Extended,
}

impl Weights {
    /// Checks one weight for each of `len` rows, if given.
    pub fn new(cx: &Cx<'_>, given: Option<Source<'_, f64>>, len: usize) -> Result<Self> {
        let Some(given) = given else {
            let (total, rest) = (len as f64, (len as f64 - 1.0).into());
            return Ok(Self {
                shares: None,
                logs: None,
                total,
                effective_count: total,
                heaviest: 0,
                rest,
            });
        };
        let (mut shares, mut logs) = (cx.recycled::<f64>(len)?, cx.recycled::<f64>(len)?);
        let (mut largest, mut heaviest) = (0.0, 0);
        for (first, chunk) in (0..).step_by(CHUNK).zip(shares.chunks_mut(CHUNK)) {
            cx.check()?;
            given.gather_flat(cx.simd(), first, chunk);
            for (place, &weight) in (first..).zip(&*chunk) {
                if !(0.0..f64::INFINITY).contains(&weight) {
                    let cause =
                        format!("must be finite and not negative, but [{place}] is {weight:?}");
                    return Err(Fault::Value.of("weights", cause));
                } else if weight > largest {
                    (largest, heaviest) = (weight, place);
                }
            }
        }
        if largest == 0.0 {
            return Err(Fault::Value.of("weights", "must not all be zero"));
        }
        let mut sums = cx.scratch::<[Extended; 2]>(len.div_ceil(CHUNK))?;
        let chunks = shares.chunks_mut(CHUNK).zip(logs.chunks_mut(CHUNK)).zip(sums.iter_mut());
        cx.for_each(chunks.enumerate(), |(chunk, ((shares, logs), sums))| {
            let (mut rest, mut squares) = (Extended::default(), 0.0);
            for (place, (share, log)) in (chunk * CHUNK..).zip(shares.iter_mut().zip(logs)) {
                let weight = std::mem::replace(share, *share / largest);
                *log = if share.is_normal() { share.ln() } else { weight.ln() - largest.ln() };
                rest = rest + if place == heaviest { 0.0 } else { weight }.into();
                squares += *share * *share;
            }
            *sums = [rest, squares.into()];
            Ok(())
        })?;
        let sum =
            |which: usize| sums.iter().fold(Extended::default(), |sum, part| sum + part[which]);
        let rest = sum(0) / largest.into();
        let total = rest.to_f64() + 1.0;
        let effective_count = total * total / sum(1).to_f64();
        Ok(Self { shares: Some(shares), logs: Some(logs), total, effective_count, heaviest, rest })
    }

    #[inline]
    pub(super) fn share(&self, row: usize) -> f64 {
        self.shares.as_ref().map_or(1.0, |shares| shares[row])
    }

    /// What the `value` at `row` adds to a weighted mean.
    #[inline]
    pub(super) fn part_of_mean(&self, row: usize, value: f64) -> Extended {
        let share = self.share(row);
        if share > 0.0 { value * (share / self.total) } else { 0.0 }.into()
    }

    /// The logarithm of the sum of all shares but that of `row`.
    #[inline]
    pub fn log_total_without(&self, row: usize) -> f64 {
        if row == self.heaviest {
            2.0 * self.rest.sqrt().ln()
        } else {
            (self.total - self.share(row)).ln()
        }
    }

    /// Refuses weights that leave nothing when one row is left out.
    pub fn check_leave_one_out(&self) -> Result<()> {
        match self.rest.is_zero() {
            true => Err(Fault::Value.of("weights", "two must be positive to leave one out")),
            false => Ok(()),
        }
    }
}
