//! Great-circle angles between (latitude, longitude) pairs.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use cubecl::prelude::*;
use quernel_queue::{Fault, Result};

use super::prepare::lie_within;
use crate::pair::cells::{Cells, Sink};
use crate::pair::float::{Precision, Real, by_type, constant, is_double, is_finite, nan, opaque};
use crate::pair::ranged::{Ranged, joined, ranged};
use crate::pair::rows::{Rows, Table};
use crate::pair::series::polynomial;
use crate::pair::twofold::sum_of;
use crate::{Session, with_client};

/// Angles are under two to this power, so that their quarter turns are taken out exactly.
const REACH: i32 = 11;

/// A quarter turn in pieces, of which all but the last have few digits.
fn quarter_turn(double: bool) -> [f64; 4] {
    let dropped = if double { 26 } else { 41 };
    let mut rest = FRAC_PI_2;
    let [first, second, third] = [(); 3].map(|()| {
        let piece = f64::from_bits(rest.to_bits() >> dropped << dropped);
        rest -= piece;
        piece
    });
    [first, second, third, rest + FRAC_PI_2.cos()]
}

/// The series of the cosine, or with `odd` that of the sine over its angle, in the angle's square.
fn wave(odd: u32, double: bool) -> Vec<f64> {
    let factorial = |last: u32| (1..=last).map(f64::from).product::<f64>();
    (0..if double { 9 } else { 5 })
        .map(|k| (-1_f64).powi(k as i32) / factorial(2 * k + odd))
        .collect()
}

/// The sine and the cosine of `angle + rest`, each with all its digits near zero too.
#[cube]
fn sin_cos(angle: Real, rest: Real) -> (Real, Real) {
    let double = is_double().comptime();
    let quarters = Real::round(angle * constant(FRAC_2_PI));
    let mut near = angle;
    #[unroll]
    for piece in 0..4usize {
        let piece = piece.comptime();
        near = opaque(near - quarters * constant(comptime!(quarter_turn(double)[piece])));
    }
    near += rest;
    let sine = near * polynomial(near * near, comptime!(wave(1, double)));
    let cosine = polynomial(near * near, comptime!(wave(0, double)));
    let turn = i32::cast_from(quarters);
    let (first, second) =
        (select((turn & 1) == 0, sine, cosine), select((turn & 1) == 0, cosine, -sine));
    (select((turn & 2) == 0, first, -first), select((turn & 2) == 0, second, -second))
}

/// The squared sine and cosine of `(a - b) / 2`.
#[cube]
fn half_turn(a: Real, b: Real) -> (Ranged, Real) {
    let (gap, half) = (sum_of(a, -b), constant(0.5));
    let (plain, cosine) = sin_cos(gap.high * half, gap.low * half);
    let mut sine = ranged(a).minus(ranged(b)).shifted(-1i32);
    if sine.exponent > by_type(-20, -40) {
        sine.set(joined(plain, 0i32));
    }
    (sine.times(sine), cosine * cosine)
}

#[cube(launch)]
fn angles(_real: Precision, x: &Rows, y: &Rows, cells: &mut Cells) {
    let (row, column) = (ABSOLUTE_POS / y.len, ABSOLUTE_POS % y.len);
    if row >= x.len || column < cells.lead(x.first + row) {
        terminate!();
    }
    let (own, other, one) = (x.value(row, 0usize), y.value(column, 0usize), constant(1.0));
    let (north, _north) = half_turn(own, other);
    let (east, opposite) = half_turn(x.value(row, 1usize), y.value(column, 1usize));
    let (south, _south) = half_turn(own, -other);
    let (_own, own_radius) = sin_cos(own, constant(0.0));
    let (_other, other_radius) = sin_cos(other, constant(0.0));
    let shrink = own_radius * other_radius;
    // The sine and cosine of half the angle.
    let small = north.plus(east.times(joined(shrink, 0i32))).root();
    let (near, far) = (small.value(), Real::sqrt(Real::abs(south.value() + shrink * opposite)));
    let tangent = min(near, far) / (one + max(near, far));
    let tangent = tangent / (one + Real::sqrt(one + tangent * tangent));
    let double = is_double().comptime();
    let terms = comptime!(
        (0..if double { 11 } else { 5 }).map(|k| 8.0 * (-1_f64).powi(k) / f64::from(2 * k + 1))
    );
    let acute = tangent * polynomial(tangent * tangent, comptime!(terms.collect::<Vec<f64>>()));
    let angle = select(near > far, constant(PI) - acute, acute);
    let angle = select(small.exponent > by_type(-20, -40), angle, small.shifted(1i32).value());
    let at = cells.origin(x.first, row) + column;
    cells.values[at] = select(is_finite(near), angle, nan());
}

/// Refuses the argument `name` if its angles are past the [`REACH`].
pub fn check(session: &Session<'_>, name: &'static str, table: &Table) -> Result<()> {
    match lie_within(session, &[table], [i32::MIN, REACH])? {
        true => Ok(()),
        false => {
            Err(Fault::Unsupported.of(name, format!("angles of {} radians or more", 1 << REACH)))
        }
    }
}

/// Gives `sink` the angle between each pair of dense rows.
pub fn sweep(session: &Session<'_>, x: &Table, y: &Table, sink: Sink<'_>) {
    let (cubes, units) = session.units(x.len * y.len);
    with_client!(session, client => angles::launch(
            client, cubes, units, x.item(), x.arg(), y.arg(), sink.arg(y.len),
    ));
}
