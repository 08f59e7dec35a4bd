//! `cov` and `corrcoef` against exact arithmetic.

use proptest::prelude::*;
use quernel::{Call, DType, HostArray, Queue, corrcoef, cov};
use quernel_tests::covariance::cases::{case, check};
use quernel_tests::{config, gpu};

fn values<'a, F>(queue: &'a Queue, call: Call<'a, F>) -> Vec<f64> {
    call.on(queue).run().unwrap().to_vec().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..config(60) })]

    #[test]
    fn covariances_and_correlations_match_exact_arithmetic(mut case in case()) {
        let Some(queue) = gpu() else { return Ok(()) };
        case.dtype = case.dtype.real();
        check(&case, &queue, std::slice::from_ref(queue.device()));
    }
}

#[test]
fn large_offsets_and_extreme_scales_lose_nothing() {
    let Some(queue) = gpu() else { return };
    let x: Vec<f64> = (0..1000).map(|at| 1e9 + f64::from(at % 4)).collect();
    assert!((values(&queue, cov(&x).ddof(0))[0] - 1.25).abs() < 1e-15);
    assert_eq!(values(&queue, cov(&[1_i64 << 62, (1 << 62) + 1]).ddof(0)), [0.25]);
    assert_eq!(values(&queue, cov(&[i64::MIN, i64::MAX]).ddof(0)), [2_f64.powi(126)]);
    let got = values(&queue, corrcoef(&[[-1e308, 1e308, 0.0], [5e-324, -5e-324, 0.0]]));
    assert!(
        got.iter().zip([1.0, -1.0, -1.0, 1.0]).all(|(got, want)| (got - want).abs() < 1e-15),
        "{got:?}"
    );
}

#[test]
fn a_bad_value_spoils_its_own_variable_and_no_observations_all() {
    let Some(queue) = gpu() else { return };
    for bad in [f64::NAN, f64::INFINITY] {
        let got = values(&queue, cov(&[[0.0, bad, 1.0], [0.0, 1.0, 2.0]]));
        assert!(got[..3].iter().all(|value| value.is_nan()) && got[3] == 1.0, "{got:?}");
    }
    assert!(
        values(&queue, cov(HostArray::new::<f64>(&[], &[2, 0]))).iter().all(|value| value.is_nan())
    );
    assert!(values(&queue, cov(HostArray::new::<f64>(&[], &[0, 2]))).is_empty());
}

#[test]
fn many_observations_and_variables_agree_with_the_cpu_in_either_type() {
    let Some(queue) = gpu() else { return };
    for (variables, len) in [(2, 200_001), (41, 3000), (140, 300)] {
        // Two values round the same way again and again.
        let value = |at: u64| {
            if (at * at).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63 == 0 { 3.1_f32 } else { 2.9 }
        };
        let data: Vec<_> = (0..(variables * len) as u64).map(value).collect();
        let call = || cov(HostArray::new(&data, &[len, variables])).rowvar(false);
        let want = values(Queue::global().unwrap(), call());
        for (dtype, tolerance) in [(DType::F64, 1e-13), (DType::F32, 1e-6)] {
            let got = values(&queue, call().dtype(dtype));
            let worst = got
                .iter()
                .zip(&want)
                .map(|(got, want)| (got - want).abs() / 0.01)
                .max_by(f64::total_cmp);
            assert!(worst.unwrap() < tolerance, "{variables} x {len} in {dtype}: {worst:?}");
        }
    }
}
