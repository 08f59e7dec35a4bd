//! Casts and float functions, against the standard library's scalar ones.

use half::f16;
use proptest::prelude::*;
use quernel_kernels::map::{self, Arithmetic, Dest, Op};
use quernel_kernels::{Element, Layout, Source, View};
use quernel_tests::elementwise::checks::large_quotients_are_floored;
use quernel_tests::{config, device_per_level};

/// `op` of the inputs at each SIMD level.
fn applied<T: Arithmetic>(op: Op, inputs: &[&[T]]) -> Vec<Vec<T>> {
    let layout = &Layout::row_major(&[inputs[0].len()]).unwrap();
    let sources: Vec<_> = inputs.iter().map(|&data| Source::new(View { data, layout })).collect();
    let at_level = |device: &quernel::Device| {
        let mut out = vec![T::default(); layout.len()];
        device.direct(|cx| map::apply::<T>(cx, op, &sources, Dest::new(&mut out, layout))).unwrap();
        out
    };
    device_per_level().iter().map(at_level).collect()
}

/// Asserts that `data` converts to what `expected` gives, sign of zero included, at each level.
fn converts<T: Element, U: Element>(data: &[T], expected: impl Fn(T) -> U) {
    let layout = &Layout::row_major(&[data.len()]).unwrap();
    for device in device_per_level() {
        let mut out = vec![U::default(); data.len()];
        device
            .direct(|cx| map::copy(cx, Source::new(View { data, layout }), &mut out, layout))
            .unwrap();
        for (&from, &to) in data.iter().zip(&out) {
            let (found, expected) = (to.cast::<f64>(), expected(from));
            let same = to == expected && found.to_bits() == expected.cast::<f64>().to_bits();
            assert!(same || (found.is_nan() && expected.ne(&expected)), "{from:?} gave {to:?}");
        }
    }
}

#[test]
fn narrow_integers_divide_exactly_at_the_ends_of_their_range() {
    fn divides<T: Arithmetic>(lowest: i64, highest: i64) {
        let near =
            |centre: i64| (centre - 9..centre + 9).filter(|n| (lowest..=highest).contains(n));
        let values: Vec<i64> =
            [lowest, highest / 3, 0, highest / 2, highest].into_iter().flat_map(near).collect();
        let pairs = || values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
        let (a, b): (Vec<T>, Vec<T>) = pairs().map(|(a, b)| (a.cast::<T>(), b.cast::<T>())).unzip();
        let floor = |a: i64, b: i64| (a * b.signum()).div_euclid(b.abs());
        for op in [Op::FloorDivide, Op::Remainder] {
            let exact = pairs().map(|(a, b)| match op {
                _ if b == 0 => 0,
                Op::FloorDivide => floor(a, b),
                _ => a - floor(a, b) * b,
            });
            let exact: Vec<T> = exact.map(Element::cast).collect();
            assert!(
                applied(op, &[&a, &b]).iter().all(|found| *found == exact),
                "{op:?} up to {highest}"
            );
        }
    }
    divides::<u8>(0, u8::MAX.into());
    divides::<i8>(i8::MIN.into(), i8::MAX.into());
    divides::<u16>(0, u16::MAX.into());
    divides::<i16>(i16::MIN.into(), i16::MAX.into());
    divides::<u32>(0, u32::MAX.into());
    divides::<i32>(i32::MIN.into(), i32::MAX.into());
}

#[test]
fn every_half_and_every_tie_between_halves_converts_exactly() {
    let halves: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
    converts(&halves, f16::to_f32);
    let near = |half: &f16| {
        [0, 1, 0xfff, 0x1000, 0x1001]
            .map(|step| f32::from_bits(half.to_f32().to_bits().wrapping_add(step)))
    };
    converts(&halves.iter().flat_map(near).collect::<Vec<_>>(), f16::from_f32);
    let subnormal_ties: Vec<_> = (0..4200).map(|i| i as f32 / (1 << 26) as f32).collect();
    converts(&subnormal_ties, f16::from_f32);
    // Through `f32` this would be a tie, and round down.
    converts(&[2_049.000_001_f64], |_| f16::from_f32(2050.0));
}

macro_rules! float_tests {
    ($module:ident: $float:ty, $any:expr) => {
        mod $module {
            use super::*;

            type T = $float;

            fn values() -> impl Strategy<Value = T> {
                let whole = (-40..40).prop_map(|whole: i32| whole as T / 2.0);
                prop_oneof![$any, whole, -800.0 as T..800.0, 0.5 as T..2.0]
            }

            /// Ordinary values alone, which take the quick paths, or mixed with every other kind.
            fn pairs() -> impl Strategy<Value = (Vec<T>, Vec<T>)> {
                let pairs = prop_oneof![
                    prop::collection::vec((values(), values()), 1..70),
                    prop::collection::vec((0.01 as T..100.0, -15.0 as T..15.0), 1..600),
                    prop::collection::vec((0.3 as T..3.0, -8.0 as T..8.0), 1..600),
                    prop::collection::vec((0.9 as T..1.1, -80.0 as T..80.0), 1..600),
                    prop::collection::vec((0.7 as T..1.45, -230.0 as T..230.0), 1..600),
                ];
                pairs.prop_map(|pairs| pairs.into_iter().unzip())
            }

            fn assert_within(ulps: T, op: Op, inputs: &[&[T]], expected: impl Fn(usize) -> T) {
                for out in applied(op, inputs) {
                    for (i, &found) in out.iter().enumerate() {
                        let expected = expected(i);
                        let ulp = expected.abs() - expected.abs().next_down();
                        let close = found.is_sign_negative() == expected.is_sign_negative()
                            && (found == expected || (expected.is_finite() && (found - expected).abs() <= ulps * ulp));
                        let at: Vec<_> = inputs.iter().map(|input| input[i]).collect();
                        assert!(close || (found.is_nan() && expected.is_nan()), "{op:?} of {at:?}: {found:e}, not {expected:e}");
                    }
                }
            }

            proptest! {
                #![proptest_config(config(600))]

                #[test]
                fn exp_log_and_power_are_within_two_ulps((a, b) in pairs()) {
                    assert_within(2.0, Op::Exp, &[&b], |i| f64::from(b[i]).exp() as T);
                    assert_within(2.0, Op::Log, &[&a], |i| f64::from(a[i]).ln() as T);
                    prop_assume!(b != [0.5]);
                    assert_within(2.0, Op::Power, &[&a, &b], |i| f64::from(a[i]).powf(b[i].into()) as T);
                }

                #[test]
                fn a_power_does_not_depend_on_its_neighbours((a, b) in pairs()) {
                    let spoiled: Vec<T> = a.iter().enumerate().map(|(i, &a)| if i % 2 == 0 { a } else { T::NAN }).collect();
                    for (plain, spoiled) in applied(Op::Power, &[&a, &b]).iter().zip(applied(Op::Power, &[&spoiled, &b])) {
                        let mut even = plain.iter().zip(&spoiled).step_by(2);
                        prop_assert!(even.all(|(a, b)| a == b || (a.is_nan() && b.is_nan())));
                    }
                }

                #[test]
                fn a_remainder_is_exact_and_has_the_divisors_sign((a, b) in pairs()) {
                    assert_within(0.0, Op::Remainder, &[&a, &b], |i| {
                        let left = a[i] % b[i];
                        let across = left != 0.0 && (left < 0.0) != (b[i] < 0.0);
                        if across { left + b[i] } else { left }.copysign(b[i])
                    });
                }

                #[test]
                fn floats_truncate_and_saturate((a, _) in pairs(), shift in 0..64) {
                    let a: Vec<T> = a.iter().map(|a| a * (2.0 as T).powi(shift)).collect();
                    converts(&a, |a| a as u8);
                    converts(&a, |a| a as i16);
                    converts(&a, |a| a as u32);
                    converts(&a, |a| a as i32);
                    converts(&a, |a| a as u64);
                    converts(&a, |a| a as i64);
                }
            }
        }
    };
}

float_tests!(single: f32, prop::num::f32::ANY);
float_tests!(double: f64, prop::num::f64::ANY);

#[test]
fn floor_division_is_exact() -> quernel::Result<()> {
    device_per_level().iter().map(quernel::Queue::new).try_for_each(|queue| {
        large_quotients_are_floored(&queue, quernel::DType::F32, 24)?;
        large_quotients_are_floored(&queue, quernel::DType::F64, 53)
    })
}
