//! The cheap vector functions that the metrics and densities are built on.

use quernel_kernels::Element;
use quernel_kernels::simd::math::{exp2_quick, ln_normal};
use quernel_kernels::simd::{Float, Simd, SimdBase, dispatch};
use quernel_tests::device_per_level;

use crate::clouds::Seeded;

fn both<S: Simd, T: Float>(simd: S, x: f64) -> [f64; 2] {
    let vector = T::Vector::<S>::splat(simd, x.cast());
    [exp2_quick(vector)[0].cast(), ln_normal(vector.abs())[0].cast()]
}

fn check<T: Float>(least_exponent: f64, exp_error: f64) {
    let (mut random, epsilon) = (Seeded(1), T::epsilon().cast::<f64>());
    for device in device_per_level() {
        let level = device.direct(|cx| Ok(cx.simd())).unwrap();
        let at = |x: f64| dispatch!(level, simd => both::<_, T>(simd, x));
        for _ in 0..20_000 {
            let x = (2.0 * random.unit() - 1.0) * (-least_exponent).powf(2.0 * random.unit() - 1.0);
            let x: f64 = x.cast::<T>().cast();
            let [power, log] = at(x);
            assert!((power / x.exp2() - 1.0).abs() <= exp_error, "2^{x} is not {power}");
            assert!((log - x.abs().ln()).abs() <= 2.0 * epsilon * log.abs(), "ln {x} is not {log}");
        }
        assert_eq!(at(0.0)[0], 1.0);
        assert_eq!(at(f64::NEG_INFINITY)[0], least_exponent.exp2());
        assert!(at(f64::NAN)[0].is_nan() && at(0.0)[1].is_finite());
    }
}

#[test]
fn quick_exponentials_and_logarithms_are_as_accurate_as_stated() {
    check::<f32>(-125.0, 4e-7);
    check::<f64>(-1021.0, 4e-14);
}
