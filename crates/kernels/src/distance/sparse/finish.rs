//! From a pair's sums and its rows' tags to its distance, or to a doubt.

use super::terms::Lanes;
use crate::distance::Metric;
use crate::distance::booleans::WeightedCounts;
use crate::pair::Step;
use crate::simd::math::Floats;
use crate::simd::{Level, Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch};

/// Stands for a distance that has to be taken carefully.
pub(super) const DOUBT: f64 = f64::NEG_INFINITY;

/// What a row contributes to each of its pairs.
#[derive(Clone, Copy, Default)]
pub(super) struct Tags<N> {
    /// Its own sum in each fold.
    pub(super) own: [N; 2],
    /// Its share of the least sum that is sure to be accurate.
    ///
    /// Infinity has all of its pairs taken carefully, and NaN makes them all NaN.
    pub(super) bar: N,
}

type Pair<S> = ([Lanes<S>; 2], [Tags<Lanes<S>>; 2]);

/// The last step of a metric. The method must be `#[inline(always)]`.
pub(super) trait Ending: Send + Sync + 'static {
    /// The distance, and whether it is sure.
    fn end<S: Simd>(&self, pair: Pair<S>) -> (Lanes<S>, S::mask64s);
}

/// A compiled [`Ending`].
pub(super) trait Finish: Send + Sync {
    /// Turns the first fold's `line` into distances. Says whether any is a [`DOUBT`].
    fn run(
        &self,
        level: Level,
        line: &mut [f64],
        second: &[f64],
        x: &Tags<f64>,
        y: &Tags<&[f64]>,
    ) -> bool;
}

impl<E: Ending> Finish for E {
    fn run(
        &self,
        level: Level,
        line: &mut [f64],
        second: &[f64],
        x: &Tags<f64>,
        y: &Tags<&[f64]>,
    ) -> bool {
        dispatch!(level, simd => finish_line(simd, self, (line, second), x, y))
    }
}

#[inline(always)]
fn finish_line<S: Simd>(
    simd: S,
    ending: &impl Ending,
    (line, second): (&mut [f64], &[f64]),
    x: &Tags<f64>,
    y: &Tags<&[f64]>,
) -> bool {
    let (lanes, doubt) = (Lanes::<S>::LEN, Lanes::<S>::splat(simd, DOUBT));
    let x = Tags {
        own: [doubt.constant(x.own[0]), doubt.constant(x.own[1])],
        bar: doubt.constant(x.bar),
    };
    let mut doubted = doubt.simd_ne(doubt);
    let owns = y.own[0].chunks_exact(lanes).zip(y.own[1].chunks_exact(lanes));
    let sums = line.chunks_exact_mut(lanes).zip(second.chunks_exact(lanes));
    for ((out, second), (own, bar)) in sums.zip(owns.zip(y.bar.chunks_exact(lanes))) {
        let sums = [SimdBase::from_slice(simd, out), SimdBase::from_slice(simd, second)];
        let own = [SimdBase::from_slice(simd, own.0), SimdBase::from_slice(simd, own.1)];
        let (value, sure) =
            ending.end::<S>((sums, [x, Tags { own, bar: SimdBase::from_slice(simd, bar) }]));
        sure.select(value, doubt).store_slice(out);
        doubted |= !sure;
    }
    doubted.any_true()
}

/// A dense step's own finish, on the rows' own sums as the folds correct them.
pub(super) struct Summed<P, const SUMS: usize> {
    pub(super) step: P,
    /// If the second sum is an exact count and cannot cancel, what it starts from.
    pub(super) count: Option<f64>,
}

impl<P: Step<f64, SUMS> + 'static, const SUMS: usize> Ending for Summed<P, SUMS> {
    #[inline(always)]
    fn end<S: Simd>(&self, (sums, [x, y]): Pair<S>) -> (Lanes<S>, S::mask64s) {
        let (bar, mut totals) = (x.bar + y.bar, [x.bar; SUMS]);
        let mut sure = bar.simd_eq(bar);
        for (fold, total) in totals.iter_mut().enumerate() {
            *total = x.own[fold] + y.own[fold] + sums[fold];
            match self.count {
                Some(start) if fold == 1 => *total += start,
                _ => sure &= total.simd_ge(bar) & total.simd_le(f64::MAX),
            }
        }
        let (value, undefined) = (self.step.finish(totals, [bar; 2]), bar.simd_ne(bar));
        (undefined.select(bar, value), sure & value.simd_le(f64::MAX) | undefined)
    }
}

/// One less the product of two unit rows, or with `root` its square root.
///
/// A row's own sum is the length of what centring took out of it.
pub(super) struct Angle {
    pub(super) root: bool,
}

impl Ending for Angle {
    #[inline(always)]
    fn end<S: Simd>(&self, ([sum, _], [x, y]): Pair<S>) -> (Lanes<S>, S::mask64s) {
        let value = sum.constant(1.0) - (sum - x.own[0] * y.own[0]);
        let (sure, value) = (!value.simd_lt(x.bar + y.bar), value.at_most(sum.constant(2.0)));
        (if self.root { value.sqrt() } else { value }, sure)
    }
}

/// The first sum as it is.
pub(super) struct Plain;

impl Ending for Plain {
    #[inline(always)]
    fn end<S: Simd>(&self, ([sum, _], [x, y]): Pair<S>) -> (Lanes<S>, S::mask64s) {
        (sum, (x.bar + y.bar).simd_eq(0.0))
    }
}

/// The first sum if the second finds every entry of `x` in `y`, and otherwise infinity.
pub(super) struct Covered;

impl Ending for Covered {
    #[inline(always)]
    fn end<S: Simd>(&self, ([sum, found], [x, y]): Pair<S>) -> (Lanes<S>, S::mask64s) {
        let value = found.simd_eq(x.own[0]).select(sum, sum.constant(f64::INFINITY));
        (value, (x.bar + y.bar).simd_eq(0.0))
    }
}

/// A metric on truth values, from the weight that is true in each row and in both.
pub(super) struct Counted {
    pub(super) metric: Metric,
    pub(super) total: f64,
}

impl Ending for Counted {
    #[inline(always)]
    fn end<S: Simd>(&self, ([both, _], [x, y]): Pair<S>) -> (Lanes<S>, S::mask64s) {
        let (only_x, only_y) = (x.own[0] - both, y.own[0] - both);
        let neither = both.constant(self.total) - (both + (only_x + only_y));
        let sure = only_x.simd_ge(x.bar) & only_y.simd_ge(y.bar) & neither.simd_ge(x.bar + y.bar);
        (WeightedCounts(self.metric).finish([both, only_x, only_y, neither], [both; 2]), sure)
    }
}
