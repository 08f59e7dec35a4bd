//! Inputs that other libraries get wrong or slow, and arguments that are refused.

use quernel::QuantileMethod::{Higher, InvertedCdf, Lower};
use quernel::{
    Array, Complex, DType, Fault, HostArray, Layout, Queue, f16, median, nanmedian, nanquantile,
    percentile, quantile,
};

use crate::properties::QUEUES;

#[test]
fn one_nan_anywhere_gives_nan() {
    let borders = [0, 15, 16, 16_383, 16_384, 32_767, 32_768, 65_535, 65_536, 70_000];
    let short = (1..=70).flat_map(|len| (0..len).map(move |place| (len, place)));
    for (len, place) in short.chain(borders.map(|place| (70_001, place))) {
        let mut x = vec![1.0_f64; len];
        x[place] = if place % 2 == 0 { f64::NAN } else { -f64::NAN };
        let narrow: Vec<f32> = x.iter().map(|&value| value as f32).collect();
        for queue in &QUEUES[..3] {
            assert!(median(&x).on(queue).item::<f64>().unwrap().is_nan());
            assert!(median(&narrow).on(queue).item::<f32>().unwrap().is_nan());
            assert!(quantile(&x, 0.0).method(Lower).on(queue).item::<f64>().unwrap().is_nan());
            assert!(len == 1 || nanmedian(&x).on(queue).item::<f64>().unwrap() == 1.0);
        }
    }
}

#[test]
fn the_middle_pair_neither_overflows_nor_loses_digits() -> quernel::Result<()> {
    assert_eq!(median(&[3e38_f32, 3e38]).item::<f32>()?, 3e38);
    assert_eq!(median(&[1.5e308, 1.7e308]).item::<f64>()?, 1.6e308);
    let huge = 2_f64.powi(1023);
    assert_eq!(quantile(&[-huge, huge], 0.75).item::<f64>()?, huge / 2.0);
    assert_eq!(median(&[-1e16, 1e16 + 2.0]).item::<f64>()?, 1.0);
    assert_eq!(median(&[127_i8, 127]).item::<f64>()?, 127.0);
    assert_eq!(quantile(&[-128_i8, 127], 0.25).item::<f64>()?, -64.25);
    assert_eq!(median(&[i64::MIN, i64::MAX]).item::<f64>()?, -0.5);
    assert_eq!(quantile(&[0, u64::MAX - 1], 0.5).method(Higher).item::<u64>()?, u64::MAX - 1);
    assert_eq!(median(&[f16::MAX; 2]).item::<f16>()?, f16::MAX);
    Ok(())
}

#[test]
fn infinities_are_ordinary_values() -> quernel::Result<()> {
    let x = [1.0, 2.0, f64::INFINITY, f64::INFINITY];
    let got = quantile(&x, &[0.0, 1.0 / 3.0, 0.5, 0.9, 1.0]).run()?.to_vec::<f64>()?;
    assert_eq!(got, [1.0, 2.0, f64::INFINITY, f64::INFINITY, f64::INFINITY]);
    assert!(median(&[f64::NEG_INFINITY, f64::INFINITY]).item::<f64>()?.is_nan());
    Ok(())
}

#[test]
fn a_sample_that_misleads_costs_only_time() -> quernel::Result<()> {
    // So few values are numbers that a sample has none, or its brackets miss them or overflow.
    for period in [37, 401, 5_003] {
        let x: Vec<f64> = (0..200_000)
            .map(|i| if i % period == 0 { f64::from(i / period) } else { f64::NAN })
            .collect();
        assert_eq!(nanmedian(&x).item::<f64>()?, f64::from(199_999 / period) / 2.0);
    }
    Ok(())
}

#[test]
fn thousands_of_quantiles_in_any_order() -> quernel::Result<()> {
    let x: Vec<f64> = (0..40_001).map(|i| f64::from(i * 7_919 % 40_001)).collect();
    let q: Vec<f64> = (0..15_000).map(|i| f64::from(i * 613 % 16_384) / 16_384.0).collect();
    let want: Vec<f64> = q.iter().map(|q| q * 40_000.0).collect();
    assert_eq!(quantile(&x, &q).run()?.to_vec::<f64>()?, want);
    Ok(())
}

#[test]
fn a_broadcast_input_is_not_copied() -> quernel::Result<()> {
    let repeated = HostArray::strided(&[1_u8, 9, 4], Layout::new(&[1 << 24, 3], &[0, 1], 0)?);
    assert_eq!(median(repeated).item::<f64>()?, 4.0);
    Ok(())
}

#[test]
fn equal_weights_act_as_none() -> quernel::Result<()> {
    let x: Vec<i32> = (0..1000).rev().collect();
    let q: Vec<f64> = (0..=8).map(|step| f64::from(step) / 8.0).collect();
    for weight in [0.1, 1e-3, 5e-324, 1.7e308] {
        let got = quantile(&x, &q).method(InvertedCdf).weights(&vec![weight; 1000]).run()?;
        assert_eq!(got.to_vec::<i32>()?, [0, 124, 249, 374, 499, 624, 749, 874, 999]);
    }
    let ends = quantile(&[1, 2, 3, 4, 5], &[0.0, 1.0])
        .method(InvertedCdf)
        .weights(&[0.0, 1e-300, 1e300, 1e-300, 0.0]);
    assert_eq!(ends.run()?.to_vec::<i32>()?, [2, 4]);
    Ok(())
}

#[test]
fn result_types_and_shapes_are_numpys() -> quernel::Result<()> {
    let x = Array::ones(Queue::global()?, &[2, 3, 4], DType::F32)?;
    let described = |result: Array| (result.dtype(), result.shape().to_vec());
    assert_eq!(described(median(&x).axes(&[0, -1]).submit()?), (DType::F32, vec![3]));
    assert_eq!(
        described(percentile(&x, 10).axis(1).keepdims(true).submit()?),
        (DType::F32, vec![2, 1, 4])
    );
    assert_eq!(
        described(quantile(&x, &[[0.1, 0.2]]).axis(0).submit()?),
        (DType::F64, vec![1, 2, 3, 4])
    );
    assert_eq!(described(quantile(&[1_i16, 2], &[0.5_f32]).run()?), (DType::F32, vec![1]));
    assert_eq!(described(quantile(&[1_i16, 2], 1).run()?), (DType::I16, vec![]));
    assert_eq!(median(&[true, false]).item::<f64>()?, 0.5);
    Ok(())
}

#[test]
fn no_values_give_nan_where_the_type_has_one() -> quernel::Result<()> {
    let empty = Array::zeros(Queue::global()?, &[0, 3], DType::I32)?;
    let medians = median(&empty).axis(0).run()?.to_vec::<f64>()?;
    assert!(medians.len() == 3 && medians.iter().all(|value| value.is_nan()));
    assert_eq!(quantile(&empty, 0.5).method(Lower).axis(1).run()?.shape(), [0]);
    assert_eq!(quantile(&empty, 0.5).method(Lower).run().unwrap_err().fault(), Some(Fault::Shape));
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    let (x, rows) = ([1.0, 2.0, f64::NAN], [[1.0, 2.0, 3.0]; 2]);
    let weighted =
        |weights: &'static [f64]| nanquantile(&x, 0.5).method(InvertedCdf).weights(weights).run();
    for (result, name) in [
        (quantile(&x, 1.5).run(), "q"),
        (quantile(&x, &[0.5, f64::NAN]).run(), "q"),
        (percentile(&x, -1).run(), "q"),
        (quantile(&x, Complex::new(0.5, 0.0)).run(), "q"),
        (quantile(&x, 0.5).param("method", "middle").run(), "method"),
        (median(&rows).axis(2).run(), "axis"),
        (median(&rows).axes(&[0, -2]).run(), "axis"),
        (median(&[Complex::new(1.0, 0.0)]).run(), "a"),
        (quantile(&x, 0.5).weights(&[1, 1, 1]).run(), "weights"),
        (quantile(&rows, 0.5).method(InvertedCdf).weights(&[1, 1, 1]).axis(0).run(), "weights"),
        (weighted(&[1.0, 1.0, -1.0]), "weights"),
        (weighted(&[0.0, 0.0, 1.0]), "weights"),
        (weighted(&[1.0, f64::NAN, 1.0]), "weights"),
        (weighted(&[1.0, f64::INFINITY, 1.0]), "weights"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.starts_with(&format!("{name}: ")), "{message}");
    }
}
