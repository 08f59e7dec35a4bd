//! Weighted quantiles, as selection among keys that each take up many ranks.
//!
//! Weights become integers that total about 2^61. Their sums are then exact, so that results
//! depend on no order of summation, and equal weights act as no weights do.

use num_traits::Float as _;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result};
use smallvec::SmallVec;

use super::job::{TASK, tasks};
use super::key::Key;
use super::lanes::Bits;
use super::method::{Buffer, Request, STRETCH};
use super::partition::Weighted;
use super::place::{Wanted, place};
use super::results::{Format, Results};
use crate::reduce::Split;
use crate::simd::dispatch;
use crate::{Element, Source};

/// Values converted at a time.
const BLOCK: usize = 512;
/// Keeps a sum of the largest weights finite.
const SHRINK: f64 = 1.0 / (1_u128 << 64) as f64;

/// Weighted quantiles of every lane. Results are written lane by lane.
pub struct WeightedJob<'a, K> {
    pub cx: &'a Cx<'a>,
    pub bits: &'a Bits<'a, K>,
    pub weights: Source<'a, f64>,
    pub split: Split<2>,
    pub request: Request<'a>,
    pub format: Format,
}

/// What reading a stretch of a lane found.
#[derive(Clone, Copy, Default)]
struct Survey {
    nans: usize,
    sum: f64,
    shrunk_sum: f64,
}

/// Runs `body` on each stretch of `items` and its number, and collects the results in order.
fn map_stretches<R: Clone + Default + Send>(
    cx: &Cx<'_>,
    items: &mut [Weighted],
    body: &(dyn Fn(usize, &mut [Weighted]) -> Result<R> + Sync),
) -> Result<SmallVec<[R; 1]>> {
    if items.len() <= STRETCH {
        return Ok([body(0, items)?].into());
    }
    let mut results = SmallVec::from_elem(R::default(), items.len().div_ceil(STRETCH));
    let stretches = items.chunks_mut(STRETCH).zip(results.iter_mut()).enumerate();
    cx.for_each(stretches, |(stretch, (items, result))| {
        *result = body(stretch, items)?;
        Ok(())
    })?;
    Ok(results)
}

impl<K: Key> WeightedJob<'_, K> {
    pub fn run(&self, out: &mut [u8]) -> Result<()> {
        let (cx, len, q) = (self.cx, self.split.reduced.count(), self.request.q);
        cx.for_each_with(
            tasks(out, (TASK / 4 / (len + q.len())).max(1), q.len() * self.format.size),
            || Ok((cx.recycled(len)?, Buffer::<i64, 8>::new(cx, q.len())?)),
            |(items, ranks), (lanes, out)| {
                let mut results = Results::new(cx.simd(), self.bits.coding, self.format, out);
                for lane in lanes {
                    self.select(lane, items, ranks, &mut results)?;
                }
                results.flush();
                Ok(())
            },
        )
    }

    fn select(
        &self,
        lane: usize,
        items: &mut [Weighted],
        ranks: &mut [i64],
        results: &mut Results<'_, K>,
    ) -> Result<()> {
        let (cx, q) = (self.cx, self.request.q);
        let read = |stretch, items: &mut [Weighted]| self.read(lane, stretch * STRETCH, items);
        let survey =
            map_stretches(cx, items, &read)?.into_iter().fold(Survey::default(), Survey::and);
        let all_skipped = self.request.skip_nan && survey.nans == items.len();
        if !all_skipped && (survey.sum == 0.0 || !survey.shrunk_sum.is_finite()) {
            return Err(Fault::Value.of("weights", "Weights included NaN, inf or were all zero"));
        }
        if self.request.ranked(items.len(), survey.nans) == 0 {
            results.push_nans(q.len());
            return Ok(());
        }

        let total = quantise(cx, items, survey)?;
        ranks.iter_mut().zip(q).for_each(|(rank, &q)| *rank = rank_of(q, total));
        if !ranks.is_sorted() {
            place(cx, ranks, Wanted::All)?;
        }
        place(cx, items, Wanted::Ranks(ranks))?;

        // Each weight becomes the ranks taken up so far within its stretch.
        let mut ends = map_stretches(cx, items, &|_, items| {
            Ok(items.iter_mut().fold(0, |before, item| {
                item.weight += before;
                item.weight
            }))
        })?;
        (1..ends.len()).for_each(|stretch| ends[stretch] += ends[stretch - 1]);
        for (done, &q) in q.iter().enumerate() {
            if done % BLOCK == BLOCK - 1 {
                cx.check()?;
            }
            let rank = rank_of(q, total);
            let stretch = ends.partition_point(|&end| end <= rank);
            let rank = rank - stretch.checked_sub(1).map_or(0, |before| ends[before]);
            let items = &items[stretch * STRETCH..items.len().min((stretch + 1) * STRETCH)];
            let key = items[items.partition_point(|item| item.weight <= rank)].key.cast();
            results.push(key, key, 0.0);
        }
        Ok(())
    }

    /// Fills `items` from a lane's elements numbered from `first`. Weights keep their `f64` bits.
    fn read(&self, lane: usize, first: usize, items: &mut [Weighted]) -> Result<Survey> {
        let (level, coding, Split { kept, reduced, origins }) =
            (self.cx.simd(), self.bits.coding, &self.split);
        let bases = [0, 1].map(|array| kept.position(array, origins[array], lane));
        let strides = [0, 1].map(|array| reduced.line_stride(array));
        let longest = BLOCK.min(items.len());
        let mut bits = Buffer::<K, 64>::new(self.cx, longest)?;
        let mut weights = Buffer::<f64, 64>::new(self.cx, longest)?;
        let mut survey = Survey::default();
        for (block, items) in items.chunks_mut(BLOCK).enumerate() {
            let start = first + block * BLOCK;
            let lines = |array| reduced.lines(array, bases[array], start..start + items.len());
            let mut done = 0;
            for ((value, len), (weight, _)) in lines(0).zip(lines(1)) {
                self.bits.source.gather(level, value, strides[0], &mut bits[done..done + len]);
                self.weights.gather(level, weight, strides[1], &mut weights[done..done + len]);
                done += len;
            }
            let (keys, weights) = (&mut bits[..done], &mut weights[..done]);
            if weights.iter().fold(false, |any, &weight| any | (weight < 0.0)) {
                return Err(Fault::Value.of("weights", "Weights must be non-negative"));
            }
            let nans = coding.encode_all(level, keys);
            if nans > 0 && self.request.skip_nan {
                for (weight, &key) in weights.iter_mut().zip(&*keys) {
                    *weight = if key > coding.top { 0.0 } else { *weight };
                }
            }
            for ((item, &key), weight) in items.iter_mut().zip(&*keys).zip(&*weights) {
                *item = Weighted { key: key.into(), weight: weight.to_bits() as i64 };
            }
            let sum = scaled_sum(weights, 1.0);
            let shrunk_sum =
                if sum.is_finite() { sum * SHRINK } else { scaled_sum(weights, SHRINK) };
            survey = survey.and(Survey { nans, sum, shrunk_sum });
        }
        Ok(survey)
    }
}

impl Survey {
    fn and(self, more: Self) -> Self {
        Self {
            nans: self.nans + more.nans,
            sum: self.sum + more.sum,
            shrunk_sum: self.shrunk_sum + more.shrunk_sum,
        }
    }
}

fn scaled_sum(weights: &[f64], scale: f64) -> f64 {
    let (blocks, rest) = weights.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for block in blocks {
        sums.iter_mut().zip(block).for_each(|(sum, weight)| *sum += weight * scale);
    }
    sums.iter().sum::<f64>() + rest.iter().map(|weight| weight * scale).sum::<f64>()
}

/// Scales the weights by a power of two, rounds them up to integers, and returns their total.
fn quantise(cx: &Cx<'_>, items: &mut [Weighted], survey: Survey) -> Result<i64> {
    let (sum, shrunk) =
        if survey.sum.is_finite() { (survey.sum, 0) } else { (survey.shrunk_sum, 64) };
    let (mantissa, exponent, _) = sum.integer_decode();
    let shift = 60 - (mantissa.ilog2() as i32 + i32::from(exponent) + shrunk);
    // Two factors, as one could overflow.
    let [first, second] = [shift / 2, shift - shift / 2].map(|half| 2_f64.powi(half));
    let totals = map_stretches(cx, items, &|_, items| {
        let mut total = 0;
        dispatch!(cx.simd(), _ => for item in items.iter_mut() {
            let weight = f64::from_bits(item.weight as u64);
            item.weight = ((weight * first * second).ceil() as i64).max((weight > 0.0).into());
            total += item.weight;
        });
        Ok(total)
    })?;
    Ok(totals.iter().sum())
}

/// The first of `total` ranks at which the share of the weight so far rounds to at least `q`.
fn rank_of(q: f64, total: i64) -> i64 {
    if q == 0.0 || q == 1.0 {
        return q as i64 * (total - 1);
    }
    // Shares round up to `q` from halfway between it and the number before it.
    let (mantissa, exponent, _) = q.next_down().integer_decode();
    let scaled = total as u128 * u128::from(2 * mantissa + 1);
    scaled.checked_shr((1 - exponent) as u32).unwrap_or(0) as i64
}
