//! Every output within its own bound, for random lengths, lags, strides and scales.

use std::ops::Range;

use num_traits::Float;
use proptest::prelude::*;
use quernel::{Array, Complex, Fault, HostArray, Layout, Queue, Scalar, convolve, correlate};
use quernel_tests::correlate::{Sum, compensated, sum, terms};
use quernel_tests::{config, device_with_threads};

use crate::signals::{LEVELS, Signal, seeded, signals};

/// Two lengths and some of their lags, which may run past those with any term.
fn shapes(a: Range<usize>, v: Range<usize>) -> impl Strategy<Value = (usize, usize, Range<isize>)> {
    (a, v, any::<bool>()).prop_flat_map(|(a, v, swap)| {
        let (a, v) = if swap { (v, a) } else { (a, v) };
        let all = -(v as isize) - 2..a as isize + 3;
        let some = (all.clone(), prop_oneof![0..40_isize, 0..400_isize])
            .prop_map(|(start, count)| start..start + count);
        (Just(a), Just(v), prop_oneof![2 => Just(all), 1 => some])
    })
}

fn long_shapes() -> impl Strategy<Value = (usize, usize, Range<isize>)> {
    let few_lags = (9_000..60_000_usize, 0..300_isize)
        .prop_map(|(len, most)| (len, len - 77, -most..most + 1));
    prop_oneof![shapes(300..3_000, 100..3_000), shapes(5_000..25_000, 1..900), few_lags]
}

/// The sums of `a` and `v`, stored at `strides`, by correlation or as the equal convolution.
fn run<T: Scalar, U: Scalar>(
    queue: &Queue,
    a: &[T],
    v: &[U],
    lags: Range<isize>,
    strides: [isize; 2],
    by_convolution: bool,
) -> quernel::Result<Array> {
    fn spread<T: Copy>(values: &[T], stride: isize) -> (Vec<T>, Layout) {
        let layout = Layout::from_strides(&[values.len()], &[stride]).unwrap();
        let mut memory = vec![values[0]; layout.span().end];
        layout.offsets().zip(values).for_each(|(offset, &value)| memory[offset] = value);
        (memory, layout)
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

fn strides() -> impl Strategy<Value = [isize; 2]> {
    prop::array::uniform2(prop::sample::select(vec![1, 1, 1, -1, 3]))
}

fn tolerance<F>() -> f64 {
    if size_of::<F>() == 4 { 1e-5 } else { 1e-12 }
}

fn same(got: f64, want: f64) -> bool {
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

fn check_moderate<F: Float + Scalar>(
    a: Vec<f64>,
    v: Vec<f64>,
    lags: Range<isize>,
    strides: [isize; 2],
    by_convolution: bool,
) {
    let ((a, wide_a), (v, wide_v)) = (rounded::<F>(a), rounded::<F>(v));
    let want: Vec<_> = lags.clone().map(|lag| compensated(terms(&wide_a, &wide_v, lag))).collect();
    for queue in &*LEVELS {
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
fn check_scaled<F: Float + Scalar>(a: Vec<f64>, v: Vec<f64>, lags: Range<isize>, shares: [f64; 2]) {
    let scaled = |values: Vec<f64>, share: f64| {
        let factor = F::max_value().to_f64().unwrap().powf(share / 2.0);
        rounded::<F>(values.into_iter().map(|value| value * factor * factor).collect())
    };
    let ((a, wide_a), (v, wide_v)) = (scaled(a, shares[0]), scaled(v, shares[1]));
    let results = LEVELS.iter().map(|queue| {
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

fn shares() -> impl Strategy<Value = [f64; 2]> {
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

fn integers(len: usize, bits: u32, seed: u64) -> Vec<i64> {
    let mut rng = seeded(seed);
    let extreme = seed.is_multiple_of(3);
    (0..len)
        .map(|_| if extreme { i64::MIN } else { rng.next_u64() as i64 } >> (64 - bits))
        .collect()
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn short_sums_are_accurate(
        (n, m, lags) in shapes(1..400, 1..140), kinds in [signals(), signals()], strides in strides(), by_convolution: bool, seed: u64,
    ) {
        let (a, v) = (kinds[0].draw(n, seed), kinds[1].draw(m, !seed));
        check_moderate::<f32>(a.clone(), v.clone(), lags.clone(), strides, by_convolution);
        check_moderate::<f64>(a, v, lags, strides, by_convolution);
    }
}

proptest! {
    #![proptest_config(config(80))]

    #[test]
    fn long_sums_are_accurate(
        (n, m, lags) in long_shapes(), kinds in [signals(), signals()], strides in strides(), by_convolution: bool, seed: u64,
    ) {
        let check = if seed.is_multiple_of(3) { check_moderate::<f32> } else { check_moderate::<f64> };
        check(kinds[0].draw(n, seed), kinds[1].draw(m, !seed), lags, strides, by_convolution);
    }

    #[test]
    fn sums_hold_at_the_ends_of_the_range(
        (n, m, lags) in prop_oneof![shapes(1..100, 1..30), shapes(900..1_500, 500..900), Just((5_000, 5_000, -2..3))],
        kinds in [signals(), signals()], shares in shares(), seed: u64,
    ) {
        let check = if seed.is_multiple_of(2) { check_scaled::<f32> } else { check_scaled::<f64> };
        check(kinds[0].draw(n, seed), kinds[1].draw(m, !seed), lags, shares);
    }

    #[test]
    fn integer_sums_are_exact_or_refused(
        (n, m, lags) in prop_oneof![4 => shapes(1..200, 1..9), 4 => shapes(1_000..4_000, 300..2_000), 1 => shapes(33_000..50_000, 1..20)],
        bits in 1..=64_u32, spare in 0..30_u32, strides in strides(), by_convolution: bool, seed: u64,
    ) {
        let (a, v) = (integers(n, bits, seed), integers(m, (67 - bits).saturating_sub(spare).clamp(1, 64), !seed));
        let total = |lag| terms(&a, &v, lag).map(|(a, v)| i128::from(a) * i128::from(v)).sum::<i128>();
        let want: Option<Vec<i64>> = lags.clone().map(|lag| total(lag).try_into().ok()).collect();
        for queue in &*LEVELS {
            let got = run(queue, &a, &v, lags.clone(), strides, by_convolution).and_then(|sums| sums.to_vec::<i64>());
            prop_assert_eq!(got.map_err(|error| error.fault()), want.clone().ok_or(Some(Fault::Overflow)));
        }
    }

    #[test]
    fn complex_sums_conjugate_only_in_correlation(
        (n, m, lags) in prop_oneof![4 => shapes(1..60, 1..20), 6 => shapes(1_200..4_000, 500..1_000), 1 => shapes(33_000..50_000, 1..9)],
        kinds in [signals(), signals()], strides in strides(), by_convolution: bool, seed: u64,
    ) {
        let complex = |kind: Signal, len, seed: u64| -> Vec<_> {
            kind.draw(len, seed).into_iter().zip(kind.draw(len, seed ^ 5)).map(|(re, im)| Complex::new(re, im)).collect()
        };
        let (a, v) = (complex(kinds[0], n, seed), complex(kinds[1], m, !seed));
        let got = run(&LEVELS[seed as usize % LEVELS.len()], &a, &v, lags.clone(), strides, by_convolution)?.to_vec::<Complex<f64>>()?;
        for (lag, got) in lags.zip(got) {
            let pairs = || terms(&a, &v, lag).map(|(a, v)| (a, if by_convolution { v } else { v.conj() }));
            let re = compensated(pairs().flat_map(|(a, v)| [(a.re, v.re), (-a.im, v.im)]));
            let im = compensated(pairs().flat_map(|(a, v)| [(a.re, v.im), (a.im, v.re)]));
            // Half the parts' magnitudes are at most the terms' moduli.
            let close = |got: f64, want: f64| want.is_finite() && (got - want).abs() <= 0.5e-12 * (re.1 + im.1) || same(got, want);
            prop_assert!(close(got.re, re.0) && close(got.im, im.0), "lag {lag}: {got} for {re:?}, {im:?}");
        }
    }
}

#[test]
fn taps_of_several_chunks_share_their_windows() -> quernel::Result<()> {
    for (first, second) in [
        (Signal::Noise, Signal::Noise),
        (Signal::Offset, Signal::Holes),
        (Signal::Spikes, Signal::Spikes),
    ] {
        let (a, v) = (first.draw(330_000, 1), second.draw(270_000, 2));
        let lags = -269_999..330_000;
        let got = correlate(&a, &v).lags(lags.clone()).run()?.to_vec::<f64>()?;
        let ends = (0..20).flat_map(|i| [i, got.len() - 1 - i]);
        for index in (0..got.len()).step_by(9_973).chain(ends) {
            let (want, size) = compensated(terms(&a, &v, lags.start + index as isize));
            assert!(
                (got[index] - want).abs() <= 1e-12 * size && want.is_finite()
                    || same(got[index], want),
                "{index}"
            );
        }
    }
    Ok(())
}

#[test]
fn bits_do_not_depend_on_threads() -> quernel::Result<()> {
    let queues = [1, 2, 3, 8].map(|threads| Queue::new(&device_with_threads(threads)));
    let a = Signal::Bursts.draw(200_000, 1);
    for (len, lags) in
        [(40, 0..199_000), (1_500, -1_000..199_000), (200_000, -5..6), (200_000, -700..700)]
    {
        let v = Signal::Noise.draw(len, 2);
        let bits = |queue: &Queue| -> quernel::Result<Vec<u64>> {
            let sums = correlate(&a, &v).lags(lags.clone()).on(queue).run()?.to_vec::<f64>()?;
            Ok(sums.into_iter().map(f64::to_bits).collect())
        };
        for queue in &queues[1..] {
            assert!(bits(queue)? == bits(&queues[0])?);
        }
    }
    Ok(())
}
