//! Every output within its own bound, for random lengths, lags, strides and scales.

use proptest::prelude::*;
use quernel::{Complex, Queue, correlate};
use quernel_tests::correlate::checks::{
    check_moderate, check_scaled, check_whole, integers, long_shapes, run, same, shapes, shares,
    strides,
};
use quernel_tests::correlate::{compensated, terms};
use quernel_tests::{config, device_with_threads};

use quernel_tests::correlate::signals::{LEVELS, Signal, signals};

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn short_sums_are_accurate(
        (n, m, lags) in shapes(1..400, 1..140), kinds in [signals(), signals()], strides in strides(), by_convolution: bool, seed: u64,
    ) {
        let (a, v) = (kinds[0].draw(n, seed), kinds[1].draw(m, !seed));
        check_moderate::<f32>(&LEVELS, a.clone(), v.clone(), lags.clone(), strides, by_convolution);
        check_moderate::<f64>(&LEVELS, a, v, lags, strides, by_convolution);
    }
}

proptest! {
    #![proptest_config(config(80))]

    #[test]
    fn long_sums_are_accurate(
        (n, m, lags) in long_shapes(), kinds in [signals(), signals()], strides in strides(), by_convolution: bool, seed: u64,
    ) {
        let check = if seed.is_multiple_of(3) { check_moderate::<f32> } else { check_moderate::<f64> };
        check(&LEVELS, kinds[0].draw(n, seed), kinds[1].draw(m, !seed), lags, strides, by_convolution);
    }

    #[test]
    fn sums_hold_at_the_ends_of_the_range(
        (n, m, lags) in prop_oneof![shapes(1..100, 1..30), shapes(900..1_500, 500..900), Just((5_000, 5_000, -2..3))],
        kinds in [signals(), signals()], shares in shares(), seed: u64,
    ) {
        let check = if seed.is_multiple_of(2) { check_scaled::<f32> } else { check_scaled::<f64> };
        check(&LEVELS, kinds[0].draw(n, seed), kinds[1].draw(m, !seed), lags, shares);
    }

    #[test]
    fn integer_sums_are_exact_or_refused(
        (n, m, lags) in prop_oneof![4 => shapes(1..200, 1..9), 4 => shapes(1_000..4_000, 300..2_000), 1 => shapes(33_000..50_000, 1..20)],
        bits in 1..=64_u32, spare in 0..30_u32, strides in strides(), by_convolution: bool, seed: u64,
    ) {
        let (a, v) = (integers(n, bits, seed), integers(m, (67 - bits).saturating_sub(spare).clamp(1, 64), !seed));
        check_whole(&LEVELS, &a, &v, lags, strides, by_convolution);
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
