//! Exact integer sums, by way of `f64` sums that are too small to round.
//!
//! Most inputs qualify as they are. Wider ones are cut into digits that do.

use quernel_queue::{Cx, Error, Fault, Result};

use super::Pairing;
use super::blocks::Blocks;
use super::planes::{Plane, update};
use super::series::Series;
use super::sums::Sums;
use crate::convert::floor_small;
use crate::simd::dispatch;
use crate::{Cast, Element, Layout, Source, View};

/// A 1-D array of any integer type, or of booleans.
#[derive(Clone, Copy)]
pub struct Integers<'a> {
    rounded: Source<'a, f64>,
    wrapped: Source<'a, i64>,
    unsigned: bool,
}

impl<'a> Integers<'a> {
    /// Reads `view`, whose elements are integers or booleans.
    #[inline]
    pub fn new<T: Element>(view: View<'a, T>) -> Self {
        let unsigned = matches!(T::default().to_cast(), Cast::Unsigned(_));
        Self { rounded: Source::new(view), wrapped: Source::new(view), unsigned }
    }

    fn with_layout(self, layout: &'a Layout) -> Self {
        Self {
            rounded: self.rounded.with_layout(layout),
            wrapped: self.wrapped.with_layout(layout),
            ..self
        }
    }

    /// No magnitude reaches two to this power.
    fn bits(&self, cx: &Cx<'_>) -> Result<u32> {
        let greatest = Series::new(self.rounded).extent(cx)?.greatest as u64;
        Ok((greatest | 1).ilog2() + 1)
    }

    /// Each element's digits of `width` bits, lowest first. They all have the element's sign.
    fn digits(&self, cx: &Cx<'_>, bits: u32, width: u32) -> Result<Vec<Plane<f64>>> {
        let digit = |shift: u32| {
            Plane::new(cx, self.wrapped, |value| {
                let negative = value < 0 && !self.unsigned;
                let size = if negative { value.unsigned_abs() } else { value as u64 };
                let digit = (size >> shift & ((1 << width) - 1)) as i64;
                (if negative { -digit } else { digit }) as f64
            })
        };
        (0..bits).step_by(width as usize).map(digit).collect()
    }
}

/// Writes the sums of integer `a` and `v`: as the bits of a `u64` if both are unsigned.
///
/// # Errors
///
/// If a sum does not fit in 64 bits.
pub fn integer(
    cx: &Cx<'_>,
    a: Integers<'_>,
    v: Integers<'_>,
    pairing: Pairing,
    out: &mut [i64],
) -> Result<()> {
    pairing.in_parts(cx, [a.rounded.layout(), v.rounded.layout()], out, &|layouts, pairing, out| {
        part(cx, a.with_layout(layouts[0]), v.with_layout(layouts[1]), pairing, out)
    })
}

fn part(
    cx: &Cx<'_>,
    a: Integers<'_>,
    v: Integers<'_>,
    pairing: Pairing,
    out: &mut [i64],
) -> Result<()> {
    let solve = |a: Source<'_, f64>, v: Source<'_, f64>, out: &mut [f64]| {
        Sums { integral: true, ..pairing.sums(a, v) }.solve(cx, out)
    };
    let bits = [a.bits(cx)?, v.bits(cx)?];
    let room = product_bits(pairing.sums(a.rounded, v.rounded), out.len());
    if bits[0] + bits[1] <= room {
        solve(a.rounded, v.rounded, bytemuck::cast_slice_mut(out))?;
        return update(cx, out, &|_, sums| {
            dispatch!(cx.simd(), _ => for sum in sums.iter_mut() {
                *sum = floor_small(f64::from_bits(*sum as u64));
            });
            Ok(())
        });
    }

    let width = (room / 2).max(room.saturating_sub(bits[0].min(bits[1])));
    let (a_digits, v_digits) = (a.digits(cx, bits[0], width)?, v.digits(cx, bits[1], width)?);
    let mut totals = cx.scratch::<i128>(out.len())?;
    // Horner's rule, from the highest place. A total that saturates is far out of range for good.
    for place in (0..a_digits.len() + v_digits.len() - 1).rev() {
        let pairs =
            a_digits.iter().zip(0..=place).filter_map(|(a, i)| Some((a, v_digits.get(place - i)?)));
        for (pair, (a, v)) in pairs.enumerate() {
            let partials = bytemuck::cast_slice_mut(out);
            solve(a.source(), v.source(), partials)?;
            let shift = if pair == 0 { width } else { 0 };
            update(cx, &mut totals, &|first, totals| {
                for (total, &partial) in totals.iter_mut().zip(&partials[first..]) {
                    let high = (*total).clamp(-1 << 70, 1 << 70) << shift;
                    *total = high + i128::from(floor_small(partial));
                }
                Ok(())
            })?;
        }
    }
    let unsigned = a.unsigned && v.unsigned;
    let range = if unsigned { 0..=u64::MAX.into() } else { i64::MIN.into()..=i128::from(i64::MAX) };
    update(cx, out, &|first, out| {
        let totals = &totals[first..first + out.len()];
        out.iter_mut().zip(totals).for_each(|(out, &total)| *out = total as i64);
        if totals.iter().all(|total| range.contains(total)) {
            Ok(())
        } else {
            Err(overflow(unsigned))
        }
    })
}

fn overflow(unsigned: bool) -> Error {
    let dtype = if unsigned { "uint64" } else { "int64" };
    Fault::Overflow.of("a", format!("a sum of products with v does not fit {dtype}"))
}

/// How many bits a product may have for `count` outputs of `sums` to come out exact.
fn product_bits(sums: Sums<'_, f64>, count: usize) -> u32 {
    let taps = sums.taps.len as f64;
    let mut largest = (1_u64 << 51) as f64 / taps;
    if sums.may_transform(count) {
        // The error is kept a further four times below the half that rounding forgives.
        largest = largest.min(0.125 / Blocks::worst_error(sums.signal.len, sums.taps.len));
    }
    (largest.log2() as u32).max(2)
}
