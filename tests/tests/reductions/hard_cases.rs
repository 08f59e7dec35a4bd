//! Small inputs that other libraries get wrong, each with its right value.

use quernel::{Call, Complex, DType, Fault, HostArray, Layout, Queue, Slice};
use quernel_tests::device_per_level;

fn singles<F>(call: Call<'_, F>) -> Vec<f32> {
    call.run().unwrap().to_vec().unwrap()
}

fn doubles<F>(call: Call<'_, F>) -> Vec<f64> {
    call.run().unwrap().to_vec().unwrap()
}

#[test]
fn variance_far_from_the_origin_does_not_cancel() {
    let values: Vec<f64> = (0..1000).map(|i| 1e9 + f64::from(i % 4)).collect();
    assert_eq!(doubles(quernel::var(&values)), [1.25]);
    assert_eq!(doubles(quernel::nanvar(&values)), [1.25]);
    assert_eq!(doubles(quernel::var(&[1_i64 << 62, (1 << 62) + 1])), [0.25]);
    assert_eq!(doubles(quernel::var(&[u64::MAX, u64::MAX - 1])), [0.25]);
    assert_eq!(doubles(quernel::var(&vec![0.1; 100_001])), [0.0]);
}

#[test]
fn single_precision_sums_do_not_stall() {
    let mut rows = vec![[1.0_f32; 2]; 1001];
    rows[0] = [16_777_216.0; 2];
    for mean in singles(quernel::mean(&rows).axis(0)) {
        assert!((mean / 16_761.455 - 1.0).abs() < 1e-6, "{mean}");
    }
}

#[test]
fn long_sums_do_not_drift() {
    let count = 1 << 26;
    let tenths = HostArray::strided(&[0.1], Layout::new(&[count], &[0], 0).unwrap());
    let sum = quernel::sum(tenths).item::<f64>().unwrap();
    assert!((sum / (0.1 * count as f64) - 1.0).abs() < 1e-14, "{sum}");
}

#[test]
fn counts_pass_32_bits() {
    let ones =
        HostArray::strided(&[1_u8; 4096], Layout::new(&[(1 << 20) + 1, 4096], &[0, 1], 0).unwrap());
    assert_eq!(quernel::count_nonzero(ones).item::<i64>().unwrap(), (1 << 32) + 4096);
}

#[test]
fn intermediate_values_neither_overflow_nor_underflow() {
    assert_eq!(singles(quernel::std(&[-3e19_f32, 3e19])), [3e19]);
    assert_eq!(singles(quernel::mean(&[3e38_f32, 3e38])), [3e38]);
    assert_eq!(doubles(quernel::mean(&[f64::MAX; 3])), [f64::MAX]);
    assert_eq!(doubles(quernel::mean(&[1_i64 << 62; 4])), [2f64.powi(62)]);
    for size in [1e200, 1e-200, f64::MAX] {
        let deviation = doubles(quernel::std(&[-size, size]))[0];
        assert!((deviation / size - 1.0).abs() < 1e-15, "{deviation}");
    }
}

#[test]
fn a_subnormal_deviation_of_complex_values_is_rounded_once() {
    // Each part's is 2.5 steps, which rounds to 2. Together they make 3.54, and not 2.83.
    let step = f64::from_bits(1);
    let values = [Complex::new(0.0, 0.0), Complex::new(5.0 * step, 5.0 * step)];
    assert_eq!(doubles(quernel::std(&values)), [4.0 * step]);
}

#[test]
fn a_skipped_nan_takes_its_weight_with_it() {
    let (values, weights) = ([0.0, f64::NAN, 4.0], [3.0, 50.0, 1.0]);
    assert_eq!(doubles(quernel::nanvar(&values).weights(&weights).ddof(1)), [4.0]);
    let mut moments = quernel::Moments::new().skip_nan(true);
    moments.update_weighted(&values, &weights).unwrap();
    assert_eq!([moments.count(), moments.mean()].map(doubles), [[4.0], [1.0]]);
}

#[test]
fn integers_do_not_wrap() {
    assert_eq!(quernel::sum(&[i64::MAX, 5, -9]).item::<i64>().unwrap(), i64::MAX - 4);
    assert_eq!(quernel::ptp(&[-128_i8, 127]).item::<i64>().unwrap(), 255);
    let overflows = [
        quernel::sum(&[i64::MAX, 1]).run(),
        quernel::sum(&[100, 100]).dtype(DType::I8).run(),
        quernel::ptp(&[i64::MIN, 0]).run(),
    ];
    assert_eq!(overflows.map(|result| result.unwrap_err().fault()), [Some(Fault::Overflow); 3]);
}

#[test]
fn one_nan_anywhere_is_found() {
    let borders = [4096, 32_768, 65_536, 98_304]
        .into_iter()
        .flat_map(|border| [(200_000, border - 1), (200_000, border)]);
    for (len, place) in
        (1..=70).flat_map(|len| (0..len).map(move |place| (len, place))).chain(borders)
    {
        let mut values = vec![1.0_f32; len];
        values[place] = f32::NAN;
        for queue in device_per_level().iter().map(Queue::new) {
            assert!(quernel::min(&values).on(&queue).item::<f32>().unwrap().is_nan());
            assert!(quernel::max(&values).on(&queue).item::<f32>().unwrap().is_nan());
            assert_eq!(quernel::argmin(&values).on(&queue).item::<i64>().unwrap(), place as i64);
        }
    }
}

#[test]
fn a_signalling_nan_is_a_nan() {
    let values = [1.0, f64::from_bits(0x7ff0_0000_0000_07a2), 3.0];
    assert!(doubles(quernel::max(&values))[0].is_nan());
    assert_eq!(doubles(quernel::nanmax(&values)), [3.0]);
    assert_eq!(doubles(quernel::nanmean(&values)), [2.0]);
}

#[test]
fn no_degrees_of_freedom_give_nan() {
    let rows = [[f64::NAN, f64::NAN], [1.0, f64::NAN], [1.0, 3.0]];
    let variances = doubles(quernel::nanvar(&rows).axis(1).ddof(1));
    assert!(variances[0].is_nan() && variances[1].is_nan() && variances[2] == 2.0, "{variances:?}");
}

#[test]
fn reversed_and_stepped_views_are_read_in_place() {
    let values: Vec<f64> = (0..12).map(f64::from).collect();
    let table = HostArray::new(&values, &[3, 4]).unwrap();
    assert_eq!(
        doubles(quernel::mean(table.slice(&[Slice::step(-1), Slice::step(-2)])).axis(0)),
        [7.0, 5.0]
    );
}

#[test]
fn empty_input_gives_nan_or_an_error() {
    let means = doubles(quernel::mean(HostArray::new::<f64>(&[], &[0, 3])).axis(0));
    assert!(means.len() == 3 && means.iter().all(|mean| mean.is_nan()));
    assert_eq!(quernel::min(&[0.0; 0]).run().unwrap_err().fault(), Some(Fault::Value));
    assert_eq!(doubles(quernel::min(&[0.0; 0]).initial(4)), [4.0]);
}
