//! Medians and quantiles against a sort.
//!
//! Most cases compile a kernel, so the cases are samples. `PROPTEST_CASES` asks for more.

use proptest::prelude::*;
use quernel::QuantileMethod::{Higher, InvertedCdf, Linear};
use quernel::{DType, Fault, HostArray, Layout, Result, median, nanmedian, quantile};
use quernel_tests::order::METHODS;
use quernel_tests::order::cases::{
    Data, arrays, long_lanes, nan_shares, patterns, quantiles, real_dtypes, short_lanes,
};
use quernel_tests::{config, gpu};

proptest! {
    #![proptest_config(config(14))]

    #[test]
    fn any_lanes_match_a_sort(
        (layout, axes) in arrays(prop_oneof![3 => short_lanes(), 2 => long_lanes()]), dtype in real_dtypes(), pattern in patterns(),
        nans in nan_shares(), q in quantiles(12), method in prop::sample::select(&METHODS), skip_nan: bool, seed: u64,
    ) {
        let Some(queue) = gpu() else { return Ok(()) };
        Data::new(dtype, layout, pattern, nans, seed).check(&[queue], &axes, &q, method, skip_nan);
    }
}

proptest! {
    #![proptest_config(config(60))]

    /// These share a few kernels, so there can be more.
    #[test]
    fn rows_of_floats_match_a_sort(
        len in prop_oneof![2..40_usize, 1_000..1_050_usize, 2_040..2_060_usize, 65_530..65_540_usize], pattern in patterns(),
        nans in nan_shares(), q in quantiles(6), skip_nan: bool, seed: u64,
    ) {
        let Some(queue) = gpu() else { return Ok(()) };
        let layout = Layout::row_major(&[2, len])?;
        Data::new(DType::F32, layout, pattern, nans, seed).check(&[queue], &[1], &q, Linear, skip_nan);
    }
}

#[test]
fn the_middle_pair_neither_overflows_nor_loses_digits() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    assert_eq!(median(&[1.5e308, 1.7e308]).on(queue).item::<f64>()?, 1.6e308);
    assert_eq!(median(&[-1e16, 1e16 + 2.0]).on(queue).item::<f64>()?, 1.0);
    assert_eq!(median(&[5e-324, 1.5e-323]).on(queue).item::<f64>()?, 1e-323);
    assert!(median(&[f64::NEG_INFINITY, f64::INFINITY]).on(queue).item::<f64>()?.is_nan());
    assert_eq!(median(&[i64::MIN, i64::MAX]).on(queue).item::<f64>()?, -0.5);
    assert_eq!(quantile(&[0, u64::MAX], 0.5).method(Higher).on(queue).item::<u64>()?, u64::MAX);
    Ok(())
}

#[test]
fn one_nan_anywhere_gives_nan() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    for (len, place) in [(2, 0), (7, 6), (64, 63), (1_025, 1_024), (70_001, 0), (70_001, 70_000)] {
        let mut x = vec![1.0_f32; len];
        x[place] = -f32::NAN;
        assert!(median(&x).on(queue).item::<f32>()?.is_nan());
        assert_eq!(nanmedian(&x).on(queue).item::<f32>()?, 1.0);
    }
    assert!(median(HostArray::new::<f32>(&[], &[0])).on(queue).item::<f32>()?.is_nan());
    Ok(())
}

#[test]
fn thousands_of_quantiles_in_any_order() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    let q: Vec<f64> = (0..9_000).map(|i| f64::from(i * 613 % 16_384) / 16_384.0).collect();
    assert_eq!(quantile(&[1.0, 0.0], &q).on(queue).run()?.to_vec::<f64>()?, q);
    Ok(())
}

#[test]
fn bad_and_missing_options_are_named() {
    let Some(queue) = &gpu() else { return };
    let error = quantile(&[1.0], &[0.5, 1.5]).on(queue).run().unwrap_err();
    assert!(error.to_string().starts_with("q: "), "{error}");
    let weighted = quantile(&[1.0], 0.5).method(InvertedCdf).weights(&[1.0]);
    assert_eq!(weighted.on(queue).run().unwrap_err().fault(), Some(Fault::Unsupported));
}
