//! Inputs that other libraries get wrong, NumPy's modes, and arguments that are refused.

use quernel::Overlap::{Full, Same, Valid};
use quernel::{Array, Complex, DType, Fault, Queue, Result, convolve, correlate, f16};

use quernel_tests::correlate::signals::Signal;

#[test]
fn modes_are_numpys() -> Result<()> {
    let (long, short) = ([1, 2, 3, 4, 5], [1, 10]);
    let sums = |result: Result<Array>| result?.to_vec::<i64>();
    assert_eq!(sums(correlate(&long, &short).run())?, [21, 32, 43, 54]);
    assert_eq!(sums(correlate(&long, &short).mode(Same).run())?, [10, 21, 32, 43, 54]);
    assert_eq!(sums(correlate(&short, &long).mode(Same).run())?, [54, 43, 32, 21, 10]);
    assert_eq!(sums(correlate(&short, &long).mode(Full).run())?, [5, 54, 43, 32, 21, 10]);
    assert_eq!(sums(convolve(&long, &short).run())?, [1, 12, 23, 34, 45, 50]);
    assert_eq!(sums(convolve(&short, &long).mode(Same).run())?, [1, 12, 23, 34, 45]);
    assert_eq!(sums(convolve(&short, &long).mode(Valid).submit())?, [12, 23, 34, 45]);
    assert_eq!(sums(convolve(&long, 2).lags(4..6).run())?, [10, 0]);
    for far in [isize::MIN, isize::MAX - 2] {
        assert_eq!(sums(convolve(&short, &long).lags(far..far + 2).run())?, [0, 0]);
    }
    Ok(())
}

#[test]
fn integers_widen_and_never_wrap() -> Result<()> {
    assert_eq!(correlate(&[300_i16; 2], &[200_i16; 2]).item::<i64>()?, 120_000);
    assert_eq!(correlate(&[u64::MAX, 0], &[1_u8, 200]).item::<u64>()?, u64::MAX);
    assert_eq!(correlate(&[i64::MAX, i64::MIN], &[i64::MAX; 2]).item::<i64>()?, -i64::MAX);
    assert_eq!(
        convolve(&[true, false, true], &[true, false]).run()?.to_vec::<bool>()?,
        [true, false, true, false]
    );
    for result in [
        correlate(&[i64::MIN], &[-1]).run(),
        correlate(&[u64::MAX, 1], &[1_u8; 2]).run(),
        correlate(&[i64::MIN; 4], &[i64::MIN; 4]).run(),
    ] {
        assert_eq!(result.unwrap_err().fault(), Some(Fault::Overflow));
    }
    Ok(())
}

#[test]
fn the_largest_integers_that_one_transform_takes_stay_exact() -> Result<()> {
    for bits in 12..20 {
        let (value, len) = ((1_i64 << bits) - 1, 30_000);
        let got = convolve(&vec![value; 4 * len], &vec![value; len])
            .mode(Valid)
            .run()?
            .to_vec::<i64>()?;
        assert!(got.iter().all(|&sum| sum == value * value * len as i64));
    }
    Ok(())
}

#[test]
fn one_bad_value_spoils_only_the_outputs_that_it_touches() -> Result<()> {
    let v = Signal::Offset.draw(3_000, 1);
    let mut a = Signal::Offset.draw(100_000, 2);
    let clean = correlate(&a, &v).run()?.to_vec::<f64>()?;
    for bad in [f64::NAN, f64::INFINITY, 1e30, -1e300] {
        a[50_000] = bad;
        for (lag, (got, clean)) in
            correlate(&a, &v).run()?.to_vec::<f64>()?.into_iter().zip(&clean).enumerate()
        {
            let want = 50_000_usize
                .checked_sub(lag)
                .and_then(|j| v.get(j))
                .map_or(*clean, |tap| tap * bad);
            assert!(
                got.to_bits() == want.to_bits()
                    || (got / want - 1.0).abs() < 2e-12
                    || got.is_nan() && want.is_nan(),
                "{lag}"
            );
        }
    }
    Ok(())
}

#[test]
fn an_infinite_tap_does_not_meet_the_padding() -> Result<()> {
    let got = convolve(&[1.0, 2.0, 3.0], &[1.0, f64::INFINITY]).run()?.to_vec::<f64>()?;
    assert_eq!(got, [1.0, f64::INFINITY, f64::INFINITY, f64::INFINITY]);
    Ok(())
}

#[test]
fn terms_may_leave_the_range_that_their_sum_is_in() -> Result<()> {
    let big = 2_f32.powi(64);
    assert_eq!(correlate(&[big, big], &[big, -0.75 * big]).item::<f32>()?, 2_f32.powi(126));
    assert_eq!(
        correlate(&[2_f32.powi(-76); 64], &[2_f32.powi(-76); 64]).item::<f32>()?,
        f32::from_bits(8)
    );
    assert_eq!(
        correlate(&[f16::from_f32(300.0); 2], &[f16::from_f32(300.0), f16::from_f32(-299.0)])
            .item::<f16>()?,
        f16::from_f32(300.0)
    );
    let (a, v) = (Complex::new(big, 0.25 * big), Complex::new(big, 0.25 * big));
    assert_eq!(
        convolve(&[a], &[v]).item::<Complex<f32>>()?,
        Complex::new(1.875 * 2_f32.powi(127), 2_f32.powi(127))
    );
    Ok(())
}

#[test]
fn a_long_f32_sum_keeps_its_digits() -> Result<()> {
    let x = vec![0.1_f32; 3_000_000];
    let want = f64::from(0.1_f32).powi(2) * 3e6;
    assert!((f64::from(correlate(&x, &x).item::<f32>()?) / want - 1.0).abs() < 1e-5);
    Ok(())
}

#[test]
fn a_few_lags_read_only_what_they_use() -> Result<()> {
    for dtype in [DType::F32, DType::I64, DType::C128] {
        let endless = Array::ones(Queue::global()?, &[1], dtype)?.broadcast_to(&[1 << 50])?;
        let sums = convolve(&[1_i8, 2], &endless).lags(0..3).run()?;
        assert_eq!(sums.astype(DType::F64)?.to_vec::<f64>()?, [1.0, 3.0, 3.0]);
    }
    Ok(())
}

#[test]
fn mixed_types_promote_as_in_numpy() -> Result<()> {
    use DType::*;
    let ones = |dtype| Array::ones(Queue::global()?, &[3], dtype);
    for (a, v, want) in [
        (U8, U16, U64),
        (U8, I8, I64),
        (U64, I8, F64),
        (I16, F32, F32),
        (F64, C64, C128),
        (Bool, F16, F16),
    ] {
        let result = correlate(ones(a), ones(v)).submit()?;
        assert_eq!((result.dtype(), result.astype(F64)?.item::<f64>()?), (want, 3.0));
    }
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    let x = [1.0, 2.0];
    for (result, name) in [
        (correlate(&x[..0], &x).run(), "a"),
        (convolve(&x, &x[..0]).run(), "v"),
        (correlate(&[x, x], &x).run(), "a"),
        (correlate(&x, 1.0).run(), "v"),
        (correlate(&x, &x).param("mode", "v").run(), "mode"),
        (correlate(&x, &x).param("mode", 3).run(), "mode"),
        (correlate(&x, &x).mode(Full).lags(0..1).run(), "lags"),
        (correlate(&x, &x).param("lags", 3).run(), "lags"),
        (correlate(&x, &x).lags(isize::MIN..isize::MAX).run(), "shape"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.starts_with(&format!("{name}: ")), "{message}");
    }
}
