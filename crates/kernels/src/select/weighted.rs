//! Weighted quantiles, as selection among keys that each take up many ranks.
//!
//! Weights become integers that total about 2^61. Their sums are then exact, so that results
//! depend on no order of summation, and equal weights act as no weights do.

use num_traits::Float as _;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result};
use smallvec::SmallVec;

use super::buckets::{Bucket, Buckets, Lane, find_keys, scan};
use super::job::{TASK, tasks};
use super::key::Key;
use super::lanes::Bits;
use super::method::{Buffer, Request, STRETCH};
use super::partition::Weighted;
use super::place::{Wanted, place};
use super::results::{Batch, Format, Results};
use crate::reduce::Split;
use crate::simd::{Level, dispatch};
use crate::{Element, Source};

/// Values converted at a time.
const BLOCK: usize = 512;
/// Keeps a sum of the largest weights finite.
const SHRINK: f64 = 1.0 / (1_u128 << 64) as f64;

/// A power of two, as two factors, since one could overflow.
type Scale = [f64; 2];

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
        let room = self.room();
        let held = if len <= room { len } else { 0 };
        cx.for_each_with(
            tasks(out, (TASK / 4 / (len + q.len())).max(1), q.len() * self.format.size),
            || Ok((cx.recycled(held)?, Buffer::<i64, 8>::new(cx, 2 * q.len())?)),
            |(items, space), (lanes, out)| {
                let mut batch = Batch::default();
                let mut results =
                    Results::new(cx.simd(), self.bits.coding, self.format, out, &mut batch);
                for lane in lanes {
                    if len <= room {
                        self.select_in_copy(lane, items, space, &mut results)?;
                    } else {
                        self.select_in_place(lane, room, space, &mut results)?;
                    }
                }
                results.flush();
                Ok(())
            },
        )
    }

    /// The items that each lane in hand may copy, so that together they do not outweigh the inputs.
    fn room(&self) -> usize {
        let (weights, count) = (self.weights.layout(), self.weights.layout().len());
        let weight_bytes = weights.span().len().min(count) * self.weights.untyped().stored;
        let bytes = count.saturating_mul(self.bits.stored()).saturating_add(weight_bytes);
        let in_hand = self.split.kept.count().min(self.cx.threads());
        (bytes / size_of::<Weighted>() / in_hand).max(STRETCH)
    }

    fn select_in_copy(
        &self,
        lane: usize,
        items: &mut [Weighted],
        space: &mut [i64],
        results: &mut Results<'_, K>,
    ) -> Result<()> {
        let cx = self.cx;
        let read = |stretch, items: &mut [Weighted]| self.read(lane, stretch * STRETCH, items);
        let survey =
            map_stretches(cx, items, &read)?.into_iter().fold(Survey::default(), Survey::and);
        let Some(scale) = self.scale(survey, results)? else { return Ok(()) };
        let totals = map_stretches(cx, items, &|_, items| Ok(quantise(cx.simd(), items, scale)))?;
        self.answer(totals.iter().sum(), &mut |ranks| find_keys(cx, items, ranks), space, results)
    }

    fn select_in_place(
        &self,
        lane: usize,
        room: usize,
        space: &mut [i64],
        results: &mut Results<'_, K>,
    ) -> Result<()> {
        let (cx, len, none) =
            (self.cx, self.split.reduced.count(), (Survey::default(), Bucket::EMPTY));
        let and = |a: (Survey, Bucket), b: (Survey, Bucket)| (a.0.and(b.0), a.1.and(b.1));
        let parts = scan(
            cx,
            len,
            || Ok(none),
            |found, first, items| {
                let survey = self.read(lane, first, items)?;
                *found =
                    and(*found, (survey, items.iter().map(Bucket::of).fold(none.1, Bucket::and)));
                Ok(())
            },
        )?;
        let (survey, whole) = parts.into_iter().fold(none, and);
        let Some(scale) = self.scale(survey, results)? else { return Ok(()) };
        let read = &|first, items: &mut [Weighted]| {
            self.read(lane, first, items).map(|_| _ = quantise(cx.simd(), items, scale))
        };
        let buckets = Buckets::new(Lane { cx, read, len, room }, whole)?;
        self.answer(buckets.total(), &mut |ranks| buckets.find_keys(ranks), space, results)
    }

    /// What turns a lane's weights into integers. If its results are NaN, adds those instead.
    fn scale(&self, survey: Survey, results: &mut Results<'_, K>) -> Result<Option<Scale>> {
        let len = self.split.reduced.count();
        let all_skipped = self.request.skip_nan && survey.nans == len;
        if !all_skipped && (survey.sum == 0.0 || !survey.shrunk_sum.is_finite()) {
            return Err(Fault::Value.of("weights", "Weights included NaN, inf or were all zero"));
        }
        if self.request.ranked(len, survey.nans) == 0 {
            results.push_nans(self.request.q.len());
            return Ok(None);
        }
        let (sum, shrunk) =
            if survey.sum.is_finite() { (survey.sum, 0) } else { (survey.shrunk_sum, 64) };
        let (mantissa, exponent, _) = sum.integer_decode();
        let shift = 60 - (mantissa.ilog2() as i32 + i32::from(exponent) + shrunk);
        Ok(Some([shift / 2, shift - shift / 2].map(|half| 2_f64.powi(half))))
    }

    /// Adds the results of a lane of `total` ranks. `find` replaces ascending ranks with their keys.
    fn answer(
        &self,
        total: i64,
        find: &mut dyn FnMut(&mut [i64]) -> Result<()>,
        space: &mut [i64],
        results: &mut Results<'_, K>,
    ) -> Result<()> {
        let (cx, q) = (self.cx, self.request.q);
        let (ranks, keys) = space.split_at_mut(q.len());
        ranks.iter_mut().zip(q).for_each(|(rank, &q)| *rank = rank_of(q, total));
        if !ranks.is_sorted() {
            place(cx, ranks, Wanted::All)?;
        }
        keys.copy_from_slice(ranks);
        find(keys)?;
        for (done, &q) in q.iter().enumerate() {
            if done % BLOCK == BLOCK - 1 {
                cx.check()?;
            }
            let wanted = rank_of(q, total);
            let key = keys[ranks.partition_point(|&rank| rank < wanted)].cast();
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

/// Scales the weights, rounds them up to integers, and returns their total.
#[inline(never)]
fn quantise(level: Level, items: &mut [Weighted], [first, second]: Scale) -> i64 {
    dispatch!(level, _ => {
        let mut total = 0;
        for item in items {
            let weight = f64::from_bits(item.weight as u64);
            item.weight = ((weight * first * second).ceil() as i64).max((weight > 0.0).into());
            total += item.weight;
        }
        total
    })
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
