//! Complex sums, as four real ones.

use std::sync::atomic::{AtomicBool, Ordering};

use num_complex::Complex;
use quernel_queue::{Cx, Result};

use super::Pairing;
use super::planes::{Plane, update};
use super::series::Series;
use crate::simd::{Float, dispatch};
use crate::{Element, Source};

/// Writes the sums of complex `a` and `v`. Correlation takes the conjugate of `v`.
pub fn complex<W: Float>(
    cx: &Cx<'_>,
    a: Source<'_, Complex<W>>,
    v: Source<'_, Complex<W>>,
    pairing: Pairing,
    out: &mut [Complex<W>],
) -> Result<()>
where
    Complex<W>: Element,
{
    pairing.in_parts(cx, [a.layout(), v.layout()], out, &|layouts, pairing, out| {
        part(cx, a.with_layout(layouts[0]), v.with_layout(layouts[1]), pairing, out)
    })
}

fn part<W: Float>(
    cx: &Cx<'_>,
    a: Source<'_, Complex<W>>,
    v: Source<'_, Complex<W>>,
    pairing: Pairing,
    out: &mut [Complex<W>],
) -> Result<()>
where
    Complex<W>: Element,
{
    let mut partials = cx.recycled::<W>(out.len().saturating_mul(4))?;
    // The real sums can overflow where their difference does not. Such outputs get a second try,
    // from inputs so shrunk that nothing can.
    let growth = W::max_value().sqrt() * 2_f64.powi(24).cast::<W>();
    for (retry, growth) in [(false, W::one()), (true, power_of_two_near(growth))] {
        let (shrink, conjugate) =
            (growth.recip(), if pairing.convolve { W::one() } else { -W::one() });
        let plane = |source, imaginary: bool, factor: W| {
            Plane::new(cx, source, |z: Complex<W>| factor * if imaginary { z.im } else { z.re })
        };
        let a = [plane(a, false, shrink)?, plane(a, true, shrink)?];
        let v = [plane(v, false, shrink)?, plane(v, true, shrink * conjugate)?];
        for (index, partial) in partials.chunks_mut(out.len()).enumerate() {
            pairing.sums(a[index / 2].source(), v[index % 2].source()).solve(cx, partial)?;
        }
        let (count, finite) = (out.len(), AtomicBool::new(true));
        update(cx, out, &|first, out| {
            let [rr, ri, ir, ii] =
                [0, 1, 2, 3].map(|i| &partials[i * count + first..][..out.len()]);
            let mut all = true;
            let sums = rr.iter().zip(ii).zip(ri.iter().zip(ir));
            dispatch!(cx.simd(), _ => for (out, ((&rr, &ii), (&ri, &ir))) in out.iter_mut().zip(sums) {
                let choose = |old: W, new: W| if retry && old.is_finite() { old } else { new * growth * growth };
                *out = Complex::new(choose(out.re, rr - ii), choose(out.im, ri + ir));
                all &= out.re.is_finite() & out.im.is_finite();
            });
            finite.fetch_and(all, Ordering::Relaxed);
            Ok(())
        })?;
        if finite.into_inner() || !can_overflow(cx, &a, &v)? {
            break;
        }
    }
    Ok(())
}

fn power_of_two_near<W: Float>(value: W) -> W {
    2_f64.powi(value.cast::<f64>().log2().round() as i32).cast()
}

fn can_overflow<W: Float>(cx: &Cx<'_>, a: &[Plane<W>; 2], v: &[Plane<W>; 2]) -> Result<bool> {
    let greatest = |[re, im]: &[Plane<W>; 2]| -> Result<f64> {
        let [re, im] = [re, im].map(|plane| Series::new(plane.source()).extent(cx));
        Ok(re?.greatest.max(im?.greatest))
    };
    let terms = v[0].source().layout().len() as f64;
    Ok(greatest(a)? * greatest(v)? * terms > W::max_value().cast())
}
