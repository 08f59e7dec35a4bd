//! Reductions against exact arithmetic.
//!
//! Most cases compile a kernel, so the cases are samples. `PROPTEST_CASES` asks for more.

use proptest::prelude::*;
use quernel::{Call, DType, Fault, HostArray, Layout, Queue, Result};
use quernel_tests::reductions::inputs::{LARGE, Random, Sample, shape};
use quernel_tests::reductions::oracle::{Case, FUNCTIONS};
use quernel_tests::{config, gpu};

fn functions() -> impl Strategy<Value = &'static str> {
    let on_gpu = FUNCTIONS.iter().copied().filter(|&name| name != "average");
    prop::sample::select(on_gpu.collect::<Vec<_>>())
}

fn check(
    queue: &Queue,
    random: &mut Random,
    function: &'static str,
    shape: &[usize],
    reduced: &[bool],
) {
    let any = random.pick(&DType::ALL[..=DType::F64 as usize]);
    let (dtype, layout) = (random.pick(&[DType::F32, DType::F64, any, any]), random.layout(shape));
    let case = Case::plain(function, Sample::hostile(random, dtype, layout), reduced);
    let case = Case { weights: None, ..case.with_options(random) };
    if case.is_supported() {
        case.check(&[queue.device().clone()]);
    }
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn small_inputs_match_exact_arithmetic(seed: u64, function in functions()) {
        let Some(queue) = gpu() else { return Ok(()) };
        let random = &mut Random::new(seed);
        let shape = shape(random, 6000);
        let reduced: Vec<_> = shape.iter().map(|_| random.below(5) < 3).collect();
        check(&queue, random, function, &shape, &reduced);
    }
}

proptest! {
    #![proptest_config(config(8))]

    #[test]
    fn large_inputs_match_exact_arithmetic(seed: u64, function in functions(), (shape, reduced) in prop::sample::select(LARGE)) {
        let Some(queue) = gpu() else { return Ok(()) };
        check(&queue, &mut Random::new(seed), function, shape, reduced);
    }
}

proptest! {
    #![proptest_config(config(300))]

    /// These share a few kernels, so there can be many.
    #[test]
    fn hostile_floats_keep_the_contract(seed: u64, function in prop::sample::select(&["mean", "nanstd"]), single: bool) {
        let Some(queue) = gpu() else { return Ok(()) };
        let random = &mut Random::new(seed);
        let most = random.pick(&[3, 70, 70, 2_000, 12_000]);
        let layout = Layout::row_major(&[2 + random.below(most)])?;
        let values = Sample::hostile(random, if single { DType::F32 } else { DType::F64 }, layout);
        Case::plain(function, values, &[true]).check(&[queue.device().clone()]);
    }
}

fn real<'a, F>(queue: &'a Queue, call: Call<'a, F>) -> Vec<f64> {
    call.on(queue).run().unwrap().to_vec().unwrap()
}

#[test]
fn variances_neither_cancel_nor_leave_the_range() {
    let Some(queue) = &gpu() else { return };
    let is_near = |found: Vec<f64>, expected: f64| (found[0] / expected - 1.0).abs() < 1e-15;
    let values: Vec<f64> = (0..1000).map(|i| 1e9 + f64::from(i % 4)).collect();
    assert!(is_near(real(queue, quernel::var(&values)), 1.25));
    assert_eq!(real(queue, quernel::var(&vec![0.1; 100_001])), [0.0]);
    assert_eq!(real(queue, quernel::var(&[1_i64 << 62, (1 << 62) + 1])), [0.25]);
    for size in [1e200, 1e-200, f64::MAX] {
        assert!(is_near(real(queue, quernel::nanstd(&[-size, size])), size));
    }
    assert!((real(queue, quernel::nanstd(&[-3e19_f32, 3e19]))[0] / 3e19 - 1.0).abs() < 1e-6);
    let rows = [[f64::NAN, f64::NAN], [1.0, f64::NAN], [1.0, 3.0]];
    let variances = real(queue, quernel::nanvar(&rows).axis(1).ddof(1));
    assert!(variances[0].is_nan() && variances[1].is_nan() && variances[2] == 2.0);
}

#[test]
fn sums_neither_stall_nor_overflow() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    let mut rows = vec![[1.0_f32; 2]; 1001];
    rows[0] = [16_777_216.0; 2];
    let means = real(queue, quernel::mean(&rows).axis(0));
    assert!(means.iter().all(|mean| (mean / 16_761.455 - 1.0).abs() < 1e-6));
    assert_eq!(real(queue, quernel::mean(&[3e38_f32, 3e38])), [f64::from(3e38_f32)]);
    let tenths = vec![0.1_f32; 1 << 22];
    assert_eq!(real(queue, quernel::mean(&tenths)), [f64::from(0.1_f32)]);
    assert_eq!(quernel::sum(&[i64::MAX, 5, -9]).on(queue).item::<i64>()?, i64::MAX - 4);
    let overflow = quernel::sum(&[i64::MAX, 1]).on(queue).run().unwrap_err();
    assert_eq!(overflow.fault(), Some(Fault::Overflow));
    let means = real(queue, quernel::mean(HostArray::new::<f64>(&[], &[0, 3])).axis(0));
    assert!(means.len() == 3 && means.iter().all(|mean| mean.is_nan()));
    Ok(())
}

#[test]
fn one_nan_anywhere_is_found() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    let short = (0..70).map(|place| (70, place));
    for (len, place) in
        short.chain([0, 4_095, 4_096, 8_191, 8_192, 20_002].map(|place| (20_003, place)))
    {
        let mut values = vec![1.0_f32; len];
        values[place] = f32::NAN.copysign(0.5 - (place % 2) as f32);
        assert!(real(queue, quernel::max(&values))[0].is_nan());
        assert_eq!(quernel::argmin(&values).on(queue).item::<i64>()?, place as i64);
    }
    Ok(())
}

#[test]
fn options_that_only_the_cpu_has_are_named() {
    let Some(queue) = &gpu() else { return };
    let x = [1.0, 2.0];
    for (result, name) in [
        (quernel::var(&x).weights(&x).on(queue).run(), "var"),
        (quernel::var(&x).input("mean", 1.0).on(queue).run(), "mean: var"),
        (quernel::sum(&x).dtype(DType::I64).on(queue).run(), "dtype: sum"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(name), "{message}");
    }
}

#[test]
fn millions_of_terms_agree_with_the_cpu_and_repeat_their_bits() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    let random = &mut Random::new(3);
    let mut values: Vec<_> =
        (0..1_028 * 4_100).map(|i| (1e3 + random.unit() + f64::from(i) * 1e-6) as f32).collect();
    (values[0], values[77_777]) = (-50.0, f32::NAN);
    let table = HostArray::new(&values, &[1_028, 4_100])?;
    for (function, axes) in
        [("nanvar", &[0, 1][..]), ("nanvar", &[0]), ("sum", &[1]), ("nanargmax", &[1])]
    {
        let on = |queue: &Queue| {
            let call = quernel::call(function).input("a", &table).param("axis", axes);
            call.on(queue).run()?[0].to_vec::<f64>()
        };
        let (found, again) = (on(queue)?, on(queue)?);
        for ((found, again), expected) in found.into_iter().zip(again).zip(on(Queue::global()?)?) {
            let is_close = (found - expected).abs() <= 1e-6 * expected;
            assert!(
                is_close || found.is_nan() && expected.is_nan(),
                "{function}: {found}, not {expected}"
            );
            assert_eq!(found.to_bits(), again.to_bits());
        }
    }
    Ok(())
}
