//! Correlation and convolution: every output within its own bound.

use std::ops::Range;

use proptest::prelude::*;
use quernel::{Fault, Result, convolve, correlate, f16};
use quernel_tests::correlate::checks::{
    check_moderate, check_scaled, check_whole, integers, shapes, shares, strides,
};
use quernel_tests::correlate::signals::signals;
use quernel_tests::{config, gpu};

/// Few outputs, tiles of them, and taps in several parts.
fn all_shapes() -> impl Strategy<Value = (usize, usize, Range<isize>)> {
    prop_oneof![4 => shapes(2..400, 2..140), 2 => shapes(2_000..5_000, 2..300), 1 => shapes(1_200..1_500, 1_200..1_500)]
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn sums_are_accurate(
        (n, m, lags) in all_shapes(), kinds in [signals(), signals()], strides in strides(), by_convolution: bool, seed: u64,
    ) {
        let check = if seed.is_multiple_of(2) { check_moderate::<f32> } else { check_moderate::<f64> };
        check(gpu().as_slice(), kinds[0].draw(n, seed), kinds[1].draw(m, !seed), lags, strides, by_convolution);
    }

    #[test]
    fn sums_hold_at_the_ends_of_the_range(
        (n, m, lags) in shapes(2..500, 2..60), kinds in [signals(), signals()], shares in shares(), seed: u64,
    ) {
        let check = if seed.is_multiple_of(2) { check_scaled::<f32> } else { check_scaled::<f64> };
        check(gpu().as_slice(), kinds[0].draw(n, seed), kinds[1].draw(m, !seed), lags, shares);
    }

    #[test]
    fn integer_sums_are_exact_or_refused(
        (n, m, lags) in shapes(2..700, 2..300), bits in 1..=64_u32, spare in 0..30_u32, strides in strides(), by_convolution: bool, seed: u64,
    ) {
        let (a, v) = (integers(n, bits, seed), integers(m, (67 - bits).saturating_sub(spare).clamp(1, 64), !seed));
        check_whole(gpu().as_slice(), &a, &v, lags, strides, by_convolution);
    }
}

#[test]
fn integers_widen_and_never_wrap() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    assert_eq!(correlate(&[300_i16; 2], &[200_i16; 2]).on(queue).item::<i64>()?, 120_000);
    assert_eq!(
        correlate(&[i64::MAX, i64::MIN], &[i64::MAX; 2]).on(queue).item::<i64>()?,
        -i64::MAX
    );
    let overflow = correlate(&[i64::MIN; 4], &[i64::MIN; 4]).on(queue).run().unwrap_err();
    assert_eq!(overflow.fault(), Some(Fault::Overflow));
    let truths = convolve(&[true, false, true], &[true, false]).on(queue).run()?;
    assert_eq!(truths.to_vec::<bool>()?, [true, false, true, false]);
    let far = convolve(&[1, 2], 2).lags(isize::MIN..isize::MIN + 2).on(queue).run()?;
    assert_eq!(far.to_vec::<i64>()?, [0, 0]);
    Ok(())
}

#[test]
fn many_integers_stay_exact_on_both_sides_of_what_floats_hold() {
    for bits in [22, 26] {
        let (a, v) = (integers(4_300, bits, 1), integers(1_000, bits, 2));
        check_whole(gpu().as_slice(), &a, &v, -999..4_300, [1, 1], false);
    }
}

#[test]
fn an_infinite_tap_does_not_meet_the_padding() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    let sums = convolve(&[1.0; 300], &[1.0, f64::INFINITY]).on(queue).run()?.to_vec::<f64>()?;
    assert!(sums[0] == 1.0 && sums[1..] == [f64::INFINITY; 300]);
    Ok(())
}

#[test]
fn long_and_narrow_sums_keep_their_digits() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    let x = vec![0.1_f32; 30_000];
    for lags in [0..1, 0..256] {
        let sum = correlate(&x, &x).lags(lags).on(queue).run()?.to_vec::<f64>()?[0];
        assert!((sum / 300.0 - 1.0).abs() < 1e-5);
    }
    let [a, v] = [[300.0, 300.0], [300.0, -299.0]].map(|values| values.map(f16::from_f32));
    assert_eq!(correlate(&a, &v).on(queue).item::<f16>()?, a[0]);
    Ok(())
}
