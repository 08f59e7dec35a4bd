//! Bin counts and sums of weights against plain references.
//!
//! Most cases compile a kernel, so the cases are samples. `PROPTEST_CASES` asks for more.

use proptest::prelude::*;
use quernel::{Fault, Result, bincount, dense_bincount};
use quernel_tests::counts::checks::{draws, refusal, rows, sizes};
use quernel_tests::counts::columns::Expected;
use quernel_tests::{config, gpu};

proptest! {
    #![proptest_config(config(8))]

    #[test]
    fn bincount_matches_the_reference(draw in draws(), minlength in prop_oneof![Just(0), sizes()]) {
        draw.check_bincount(gpu().as_slice(), minlength);
    }

    #[test]
    fn dense_bincount_matches_the_reference(draw in draws(), rows in rows(), extra in 0..3_usize, binary: bool) {
        draw.check_dense_bincount(gpu().as_slice(), rows, extra, binary);
    }
}

#[test]
fn a_long_input_finds_its_greatest_value_wherever_it_lies() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    for (place, greatest) in [(0, 7_999), (777, 8_000), (99_998, 50_000)] {
        let mut x: Vec<_> = (0..99_999).map(|i| i % 100).collect();
        x[place] = greatest;
        let bins: Vec<_> = x.iter().map(|&value| Some(value as usize)).collect();
        Expected::new(&bins, None, greatest as usize + 1).check(&bincount(&x).on(queue).run()?);
        x[place] = -3;
        assert!(refusal(bincount(&x).on(queue).run()).1.contains("negative elements, and has -3"));
    }
    assert_eq!(refusal(dense_bincount(&[[1, -2]], 4).on(queue).run()).0, Fault::Value);
    assert!(refusal(bincount(&[i64::MAX - 1]).on(queue).run()).1.contains("limit"));
    assert!(bincount(&[0; 0]).on(queue).run()?.is_empty());
    Ok(())
}

#[test]
fn weights_do_not_drift_and_only_a_total_can_overflow() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    const INFINITY: f64 = f64::INFINITY;
    for padding in [0, 5_000] {
        let x = [vec![0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 5], vec![5; padding], vec![6; padding + 1]]
            .concat();
        let first = vec![
            1e308,
            1e308,
            -1e308,
            1e308,
            1e308,
            INFINITY,
            -INFINITY,
            -INFINITY,
            1.0,
            f64::NAN,
            1.0,
        ];
        let weights = [first, vec![1e-16; padding], vec![5e-324; padding + 1]].concat();
        let sums = bincount(&x).weights(&weights).on(queue).run()?.to_vec::<f64>()?;
        let small = padding as f64;
        assert_eq!(
            [0, 1, 3, 5, 6].map(|bin| sums[bin]),
            [1e308, INFINITY, -INFINITY, 1.0 + small * 1e-16, (small + 1.0) * 5e-324]
        );
        assert!(sums[2].is_nan() && sums[4].is_nan());
    }
    let whole =
        |weights: &[i64]| dense_bincount(&[0, 0, 0], 1).weights(weights).on(queue).item::<i64>();
    assert_eq!(whole(&[i64::MAX, i64::MAX, -i64::MAX])?, i64::MAX);
    assert_eq!(refusal(whole(&[i64::MAX, 1, 0])).0, Fault::Overflow);
    Ok(())
}
