use proptest::prelude::*;
use quernel::{Array, DType, Fault, HostArray, Layout, Queue, Result, bincount, dense_bincount};
use quernel_tests::counts::checks::{draws, indices, refusal, rows, sizes};
use quernel_tests::{config, device_with_threads};

use quernel_tests::counts::columns::{Column, Expected, queues, rng, unit};

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn bincount_matches_the_reference(draw in draws(), minlength in prop_oneof![Just(0), sizes()]) {
        draw.check_bincount(queues(), minlength);
    }

    #[test]
    fn dense_bincount_matches_the_reference(draw in draws(), rows in rows(), extra in 0..3_usize, binary: bool) {
        draw.check_dense_bincount(queues(), rows, extra, binary);
    }
}

#[test]
fn a_long_input_finds_its_greatest_value_wherever_it_lies() {
    let cases = |len: usize| {
        [
            (0, 5_000),
            (777, 100),
            (777, 120),
            (777, 5_000),
            (len - 2, 5_000),
            (0, 800_000),
            (777, 800_000),
        ]
        .map(|case| (len, case))
    };
    for (len, (place, greatest)) in [2_000, 40_000, 600_000].into_iter().flat_map(cases) {
        let mut x: Vec<_> = (0..len as i32).map(|i| i % 100).collect();
        x[place] = greatest;
        let bins: Vec<_> = x.iter().map(|&value| Some(value as usize)).collect();
        for minlength in [0, 100, 110, 6_000, 700_000] {
            let counts = bincount(&x).minlength(minlength).run().unwrap();
            Expected::new(&bins, None, minlength.max(greatest as usize + 1)).check(&counts);
        }
        x[place] = -3;
        assert!(refusal(bincount(&x).run()).1.contains("negative elements, and has -3"));
    }
}

#[test]
fn bits_do_not_depend_on_threads() {
    let rng = &mut rng(1);
    let weights: Vec<_> = (0..700_000).map(|_| unit(rng) - 0.5).collect();
    for size in [3, 256, 1_500, 100_000, 900_000] {
        let x = Column::new(rng, DType::I32, &[weights.len()], indices(size));
        let on = |threads| {
            let queue = Queue::new(&device_with_threads(threads));
            bincount(x.host()).weights(&weights).on(&queue).run().unwrap().to_vec::<f64>().unwrap()
        };
        let first = on(1);
        assert!([2, 3, 8].into_iter().all(|threads| on(threads) == first), "{size} bins");
    }
}

#[test]
fn sums_of_weights_do_not_drift() {
    // Each small weight is lost if it is added to the large one alone.
    let len = 400_000;
    let mut weights = vec![1e-16; len];
    weights[0] = 1.0;
    for (period, size) in
        [(1, 10), (5, 10), (1, 5_000), (5, 5_000), (5, 100_000), (5, 300_000), (5, 2_000_000)]
    {
        let x: Vec<_> = (0..len).map(|i| (i % period) as u16).collect();
        let sums =
            bincount(&x).weights(&weights).minlength(size).run().unwrap().to_vec::<f64>().unwrap();
        let expected = 1.0 + (len / period - 1) as f64 * 1e-16;
        assert!((sums[0] - expected).abs() < 1e-13, "{} at period {period}", sums[0]);
    }
}

#[test]
fn one_block_of_one_value_does_not_drift() -> Result<()> {
    let mut weights = vec![1.1e-16; 1024];
    weights[0] = 1.0;
    let sum = bincount(&[0_u8; 1024]).weights(&weights).run()?.to_vec::<f64>()?[0];
    assert!((sum - 1.0 - 1023.0 * 1.1e-16).abs() < 1e-13, "{sum}");
    Ok(())
}

#[test]
fn only_a_total_can_overflow() -> Result<()> {
    for (padding, size) in [(0, 5), (900, 5), (5_000, 5), (5_000, 50_000)] {
        let x = [vec![0, 0, 0, 1, 1, 2, 3, 3], vec![4; padding]].concat();
        let weights = [
            vec![1e308, 1e308, -1e308, 1e308, 1e308, f64::NAN, f64::INFINITY, 1.0],
            vec![5e-324; padding],
        ]
        .concat();
        let sums = bincount(&x).weights(&weights).minlength(size).run()?.to_vec::<f64>()?;
        assert_eq!(
            [sums[0], sums[1], sums[3], sums[4]],
            [1e308, f64::INFINITY, f64::INFINITY, padding as f64 * 5e-324]
        );
        assert!(sums[2].is_nan());
    }
    let whole = |weights: &[i64]| dense_bincount(&[0, 0, 0], 1).weights(weights).item::<i64>();
    assert_eq!(whole(&[i64::MAX, i64::MAX, -i64::MAX])?, i64::MAX);
    assert_eq!(refusal(whole(&[i64::MAX, 1, 0])).0, Fault::Overflow);
    assert_eq!(dense_bincount(&[0, 0], 1).weights(&[1_u64 << 63, 5]).item::<u64>()?, (1 << 63) + 5);
    Ok(())
}

#[test]
fn counts_pass_two_to_the_32_with_no_copy() -> Result<()> {
    let ones = HostArray::strided(&[1_u8], Layout::new(&[(1 << 32) + 5], &[0], 0)?)?;
    assert_eq!(bincount(ones).run()?.to_vec::<i64>()?, [0, 4_294_967_301]);
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    let cases: [(Result<Array>, Fault, &str); 10] = [
        (
            dense_bincount(&[[1, -2]], 4).run(),
            Fault::Value,
            "x: must have no negative elements, and has -2",
        ),
        (dense_bincount(&[-1_i8], 0).run(), Fault::Value, "negative"),
        (
            dense_bincount(HostArray::new(&[1], &[1, 1, 1]), 4).run(),
            Fault::Shape,
            "x: must be 1-d or 2-d",
        ),
        (dense_bincount(&[1], usize::MAX).run(), Fault::Value, "size: "),
        (dense_bincount(&[1, 2, 3], 4).weights(&[1.0, 2.0]).run(), Fault::Shape, "weights: "),
        (bincount(&[1, 2, 3]).weights(&[1.0, 2.0]).run(), Fault::Shape, "weights: "),
        (bincount(&[i64::MAX - 1]).run(), Fault::Value, "limit"),
        (bincount(&[u64::MAX]).run(), Fault::Value, "limit"),
        (bincount(&[[1]]).run(), Fault::Shape, "x: must be 1-d"),
        (bincount(&[1.0]).run(), Fault::Type, "x: "),
    ];
    for (result, fault, text) in cases {
        let found = refusal(result);
        assert!(found.0 == fault && found.1.contains(text), "{found:?}");
    }
}

#[test]
fn a_queued_call_reports_values_on_its_event() -> Result<()> {
    let x = Array::from_vec(&queues()[0], vec![2, -1], &[2])?;
    let submitted = dense_bincount(&x, 3).launch()?;
    assert_eq!(refusal(submitted.event().wait()).0, Fault::Value);
    let x = Array::from_vec(&queues()[0], vec![2, 2], &[2])?;
    assert_eq!(bincount(&x).submit()?.to_vec::<i64>()?, [0, 0, 2]);
    Ok(())
}
