//! Evenly spaced values, for `arange` and `linspace`.

use quernel_queue::{Cx, Result};

use crate::Element;

const CHUNK: usize = 1 << 16;

fn fill<T: Element>(cx: &Cx<'_>, out: &mut [T], value: impl Fn(i64) -> T + Sync) -> Result<()> {
    cx.for_each(out.chunks_mut(CHUNK).enumerate(), |(chunk, out)| {
        out.iter_mut()
            .zip((chunk * CHUNK) as i64..)
            .for_each(|(element, index)| *element = value(index));
        Ok(())
    })
}

/// `start + i * step` in wrapping arithmetic, which is exact for signed and unsigned types alike.
pub fn whole<T: Element>(cx: &Cx<'_>, start: i64, step: i64, out: &mut [T]) -> Result<()> {
    fill(cx, out, |index| start.wrapping_add(index.wrapping_mul(step)).cast())
}

/// `start + i * step`, ending exactly on `last` if that is given, and rounded down if `floor`.
pub fn real<T: Element>(
    cx: &Cx<'_>,
    start: f64,
    step: f64,
    last: Option<f64>,
    floor: bool,
    out: &mut [T],
) -> Result<()> {
    let store = |value: f64| if floor { value.floor() } else { value }.cast();
    let reach = out.len() as f64 * step;
    if reach.is_finite() {
        fill(cx, out, |index| store(start + index as f64 * step))?;
    } else {
        // The span of a ramp can overflow while each of its values is finite.
        fill(cx, out, |index| store(2.0 * (start / 2.0 + index as f64 * (step / 2.0))))?;
    }
    if let Some((first, rest)) = out.split_first_mut() {
        *first = store(start);
        rest.last_mut().zip(last).into_iter().for_each(|(element, last)| *element = store(last));
    }
    Ok(())
}
