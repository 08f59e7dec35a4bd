//! Lengths, lags, strides and scales, and the check of each output against its own bound.

use std::ops::Range;

use num_traits::Float;
use proptest::prelude::*;
use quernel::{Array, Fault, HostArray, Layout, Queue, Scalar, convolve, correlate};

use super::signals::seeded;
use super::{Sum, compensated, sum, terms};

/// Two lengths and some of their lags, which may run past those with any term.
pub fn shapes(
    a: Range<usize>,
    v: Range<usize>,
) -> impl Strategy<Value = (usize, usize, Range<isize>)> {
    (a, v, any::<bool>()).prop_flat_map(|(a, v, swap)| {
        let (a, v) = if swap { (v, a) } else { (a, v) };
        let all = -(v as isize) - 2..a as isize + 3;
        let some = (all.clone(), prop_oneof![0..40_isize, 0..400_isize])
            .prop_map(|(start, count)| start..start + count);
        (Just(a), Just(v), prop_oneof![2 => Just(all), 1 => some])
    })
}

pub fn long_shapes() -> impl Strategy<Value = (usize, usize, Range<isize>)> {
    let few_lags = (9_000..60_000_usize, 0..300_isize)
        .prop_map(|(len, most)| (len, len - 77, -most..most + 1));
    prop_oneof![
        shapes(300..3_000, 100..3_000),
        shapes(5_000..25_000, 1..900),
        shapes(700..40_000, 1..70),
        few_lags
    ]
}

/// The sums of `a` and `v`, stored at `strides`, by correlation or as the equal convolution.
pub fn run<T: Scalar, U: Scalar>(
    queue: &Queue,
    a: &[T],
    v: &[U],
    lags: Range<isize>,
    strides: [isize; 2],
    by_convolution: bool,
) -> quernel::Result<Array> {
    fn spread<T: Copy>(values: &[T], stride: isize) -> (Vec<T>, Layout) {
        let layout = Layout::from_strides(&[values.len()], &[stride]).unwrap();
        (crate::layouts::laid_out(values.iter().copied(), &layout, values[0]), layout)
    }
    let (last, reversed) = (v.len() as isize - 1, v.iter().rev().copied().collect::<Vec<_>>());
    let (a, v) =
        (spread(a, strides[0]), spread(if by_convolution { &reversed } else { v }, strides[1]));
    let (a, v) = (HostArray::strided(&a.0, a.1), HostArray::strided(&v.0, v.1));
    let call = if by_convolution {
        convolve(a, v).lags(lags.start + last..lags.end + last)
    } else {
        correlate(a, v).lags(lags)
    };
    call.on(queue).run()
}

pub fn strides() -> impl Strategy<Value = [isize; 2]> {
    prop::array::uniform2(prop::sample::select(vec![1, 1, 1, -1, 3]))
}

fn tolerance<F>() -> f64 {
    if size_of::<F>() == 4 { 1e-5 } else { 1e-12 }
}

pub fn same(got: f64, want: f64) -> bool {
    got == want || got.is_nan() && want.is_nan()
}

/// `values` as `F`, and those again as `f64`.
fn rounded<F: Float>(values: Vec<f64>) -> (Vec<F>, Vec<f64>) {
    values
        .into_iter()
        .map(|value| F::from(value).unwrap())
        .map(|value| (value, value.to_f64().unwrap()))
        .unzip()
}

pub fn check_moderate<F: Float + Scalar>(
    queues: &[Queue],
    a: Vec<f64>,
    v: Vec<f64>,
    lags: Range<isize>,
    strides: [isize; 2],
    by_convolution: bool,
) {
    let ((a, wide_a), (v, wide_v)) = (rounded::<F>(a), rounded::<F>(v));
    let want: Vec<_> = lags.clone().map(|lag| compensated(terms(&wide_a, &wide_v, lag))).collect();
    for queue in queues {
        let got = run(queue, &a, &v, lags.clone(), strides, by_convolution)
            .unwrap()
            .to_vec::<F>()
            .unwrap();
        assert_eq!(got.len(), want.len());
        for ((lag, got), &(want, size)) in lags.clone().zip(got).zip(&want) {
            let got = got.to_f64().unwrap();
            let subnormal = (F::min_positive_value() * F::epsilon()).to_f64().unwrap();
            let close =
                want.is_finite() && (got - want).abs() <= tolerance::<F>() * size + subnormal;
            assert!(
                close || same(got, want),
                "lag {lag}: {got:e} for {want:e}, of terms that total {size:e}"
            );
        }
    }
}

/// Checks a few outputs exactly, with both inputs scaled by these shares of the exponent's range.
pub fn check_scaled<F: Float + Scalar>(
    queues: &[Queue],
    a: Vec<f64>,
    v: Vec<f64>,
    lags: Range<isize>,
    shares: [f64; 2],
) {
    let scaled = |values: Vec<f64>, share: f64| {
        let factor = F::max_value().to_f64().unwrap().powf(share / 2.0);
        rounded::<F>(values.into_iter().map(|value| value * factor * factor).collect())
    };
    let ((a, wide_a), (v, wide_v)) = (scaled(a, shares[0]), scaled(v, shares[1]));
    let results = queues.iter().map(|queue| {
        run(queue, &a, &v, lags.clone(), [1, 1], false).unwrap().to_vec::<F>().unwrap()
    });
    let results: Vec<_> = results.collect();
    for (index, lag) in lags.clone().enumerate().step_by(lags.len() / 12 + 1) {
        let want = sum(terms(&wide_a, &wide_v, lag));
        for got in results.iter().map(|result| result[index]) {
            let right = match &want {
                Sum::NotFinite(want) => same(got.to_f64().unwrap(), *want),
                Sum::Finite(want, size) => want.admits(got, tolerance::<F>(), size),
            };
            assert!(right, "lag {lag}: {:?} for {want:?}", got.to_f64());
        }
    }
}

pub fn shares() -> impl Strategy<Value = [f64; 2]> {
    prop::sample::select(vec![
        [0.5, 0.5],
        [0.499, 0.499],
        [-0.5, -0.5],
        [-0.52, -0.52],
        [-0.6, -0.55],
        [0.99, -0.99],
        [-1.03, 0.0],
        [0.99, 0.0],
        [-1.03, 0.9],
    ])
}

pub fn integers(len: usize, bits: u32, seed: u64) -> Vec<i64> {
    let mut rng = seeded(seed);
    let extreme = seed.is_multiple_of(3);
    (0..len)
        .map(|_| if extreme { i64::MIN } else { rng.next_u64() as i64 } >> (64 - bits))
        .collect()
}

pub fn check_whole(
    queues: &[Queue],
    a: &[i64],
    v: &[i64],
    lags: Range<isize>,
    strides: [isize; 2],
    by_convolution: bool,
) {
    let total = |lag| terms(a, v, lag).map(|(a, v)| i128::from(a) * i128::from(v)).sum::<i128>();
    let want: Option<Vec<i64>> = lags.clone().map(|lag| total(lag).try_into().ok()).collect();
    for queue in queues {
        let got = run(queue, a, v, lags.clone(), strides, by_convolution)
            .and_then(|sums| sums.to_vec::<i64>());
        assert_eq!(got.map_err(|error| error.fault()), want.clone().ok_or(Some(Fault::Overflow)));
    }
}
