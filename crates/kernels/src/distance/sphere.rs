//! Great-circle angles between (latitude, longitude) pairs.

use std::f64::consts::PI;

use crate::simd::math::Floats;
use crate::simd::{Select, Simd};

/// The coefficients of `asin(s) / s` in powers of `s²`.
const ASIN_SERIES: [f64; 20] = {
    let (mut series, mut k) = ([1.0; 20], 1);
    while k < series.len() {
        let odd = (2 * k - 1) as f64;
        series[k] = series[k - 1] * odd * odd / ((odd + 1.0) * (odd + 2.0));
        k += 1;
    }
    series
};

/// The sine and cosine of `(a - b) / 2`, with the rounding of the difference made good.
fn half_turn(a: f64, b: f64) -> (f64, f64) {
    let (a, b) = (a / 2.0, -b / 2.0);
    let half = a + b;
    let lost = (a - (half - (half - a))) + (b - (half - a));
    let (sin, cos) = half.sin_cos();
    (sin + cos * lost, cos - sin * lost)
}

/// The angle between two points.
pub(super) fn angle(x: [f64; 2], y: [f64; 2]) -> f64 {
    let ((north, _), (east, opposite)) = (half_turn(x[0], y[0]), half_turn(x[1], y[1]));
    let shrink = x[0].cos() * y[0].cos();
    let side = |along: f64, across: f64| match shrink < 0.0 {
        true => (along * along + shrink * across * across).max(0.0).sqrt() + 0.0 * across,
        false => along.hypot(shrink.sqrt() * across),
    };
    match side(north, east) {
        near if near < 0.7 => 2.0 * near.asin(),
        near => 2.0 * near.atan2(side(half_turn(x[0], -y[0]).0, opposite)),
    }
}

/// Where `point` lies in space, seen from `centre`. Each coordinate is accurate beside the length.
pub(super) fn offset(centre: [f64; 2], point: [f64; 2]) -> [f64; 3] {
    let (north, north_cos) = half_turn(point[0], centre[0]);
    let (east, east_cos) = half_turn(point[1], centre[1]);
    let (radius, (sin, cos)) = (point[0].cos(), centre[0].sin_cos());
    let inward = radius * east * east;
    [radius * east * east_cos, north * north_cos + sin * inward, north * north + cos * inward]
        .map(|half| 2.0 * half)
}

/// The angle that a chord of the unit sphere spans. NaN near the antipode, where it tells little.
#[inline(always)]
pub(super) fn arc<S: Simd, V: Floats<S>>(chord: V) -> V {
    let far = chord.simd_gt(chord.constant(1.0));
    let folded = chord.mul_add(chord.constant(-0.25), chord.constant(0.5));
    let half = chord * chord.constant(0.5);
    let (sine, square) = (far.select(folded.sqrt(), half), far.select(folded, half * half));
    let twice = (sine + sine) * square.polynomial(&ASIN_SERIES[..if V::SINGLE { 9 } else { 20 }]);
    let angle = far.select(chord.constant(PI) - (twice + twice), twice);
    super::steps::unless_unsure(chord.simd_lt(chord.constant(1.998)), angle)
}
