//! Complex sums: by transforms of the two parts where those prove accurate, else as four real sums.

use std::iter::successors;
use std::sync::atomic::{AtomicBool, Ordering};

use num_complex::Complex;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::Pairing;
use super::blocks::Blocks;
use super::checked::{next_run, tolerance};
use super::planes::{Plane, update};
use super::series::Series;
use super::spectrum::Plan;
use super::sums::{Sums, Way};
use crate::simd::{Float, dispatch};
use crate::{Element, Source};

/// Fewer outputs or taps than this are summed directly in any case.
const FEWEST_TO_TRANSFORM: usize = 96;
/// A block with more runs of doubtful outputs is redone whole.
const MOST_RUNS: usize = 32;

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

/// The real and imaginary parts of `source`, times `factors`.
fn planes<W: Float>(
    cx: &Cx<'_>,
    source: Source<'_, Complex<W>>,
    factors: [W; 2],
) -> Result<[Plane<W>; 2]>
where
    Complex<W>: Element,
{
    Ok([
        Plane::new(cx, source, |z| z.re * factors[0])?,
        Plane::new(cx, source, |z| z.im * factors[1])?,
    ])
}

/// The sign that the imaginary part of `v` takes.
fn conjugation<W: Float>(pairing: Pairing) -> W {
    if pairing.convolve { W::one() } else { -W::one() }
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
    let (shorter, count) = (a.layout().len().min(v.layout().len()), out.len());
    let lags = 1 - v.layout().len() as isize..=a.layout().len() as isize - count as isize;
    if shorter.min(count) < FEWEST_TO_TRANSFORM || !lags.contains(&pairing.first_lag) {
        return as_four_sums(cx, a, v, pairing, out);
    }
    let a_parts = planes(cx, a, [W::one(); 2])?;
    let v_parts = planes(cx, v, [W::one(), conjugation(pairing)])?;
    let parts = [0, 1].map(|i| pairing.sums(a_parts[i].source(), v_parts[i].source()));
    let redo = |first: usize, out: &mut [Complex<W>]| {
        let pairing = Pairing { first_lag: pairing.first_lag + first as isize, ..pairing };
        let (a_layout, v_layout, pairing) = pairing.narrowed(a.layout(), v.layout(), out.len())?;
        as_four_sums(cx, a.with_layout(&a_layout), v.with_layout(&v_layout), pairing, out)
    };
    // The four sums share their transforms, which halves the cost of each.
    match parts[0].way(cx.simd(), count, 0.5) {
        Way::Transform(blocks) if blocks.taps >= shorter => {
            by_transform(cx, parts, blocks, &redo, out)
        }
        _ => as_four_sums(cx, a, v, pairing, out),
    }
}

/// Computes the outputs from some index on in another way.
type Redo<'a, W> = dyn Fn(usize, &mut [Complex<W>]) -> Result<()> + Sync + 'a;

/// Checks each output as real transforms do, but against its modulus. The taps are one chunk.
fn by_transform<W: Float>(
    cx: &Cx<'_>,
    [re, im]: [Sums<'_, W>; 2],
    blocks: Blocks,
    redo: &Redo<'_, W>,
    out: &mut [Complex<W>],
) -> Result<()> {
    let plan = Plan::new(blocks.size);
    let wanted =
        [(re.taps, false), (im.taps, false), (im.taps, false), (re.taps, false), (re.taps, true)];
    let mut taps = cx.map_chunks(wanted.len(), |index| {
        plan.spectrum(cx, wanted[index].0, (0, blocks.taps), wanted[index].1)
    })?;
    taps[1].negate();
    cx.for_each(out.chunks_mut(blocks.outputs).enumerate(), |(index, out)| {
        let first = index * blocks.outputs;
        let window = (re.first + first as isize, out.len() + blocks.taps - 1);
        let spectrum = |signal, magnitudes| plan.spectrum(cx, signal, window, magnitudes);
        let windows = [spectrum(re.signal, false)?, spectrum(im.signal, false)?];
        let real = plan.estimate(cx, blocks, &windows, &taps[..2])?;
        let imaginary = plan.estimate(cx, blocks, &windows, &taps[2..4])?;
        drop(windows);
        if !real.complete || real.exponent != 0 || imaginary.exponent != 0 {
            return redo(first, out);
        }
        let trusted = (real.error + imaginary.error) / tolerance::<W>();
        let mut doubts = cx.recycled::<u8>(out.len())?;
        let values = [&*real.values, &*imaginary.values];
        let count = dispatch!(cx.simd(), _ => write_checked(values, trusted, out, &mut doubts));
        if count > MOST_RUNS {
            // The real parts alone bound the terms' moduli from below.
            let sizes = plan.estimate(cx, blocks, &[spectrum(re.signal, true)?], &taps[4..])?;
            let enough = if sizes.exponent == 0 { trusted + sizes.error } else { f64::INFINITY };
            dispatch!(cx.simd(), _ => for (doubt, &size) in doubts.iter_mut().zip(&*sizes.values) {
                *doubt &= u8::from(size < enough);
            });
        }
        let runs = successors(next_run(&doubts, 0), |run| next_run(&doubts, run.end));
        if runs.clone().nth(MOST_RUNS).is_some() {
            return redo(first, out);
        }
        runs.into_iter().try_for_each(|run| redo(first + run.start, &mut out[run]))
    })
}

/// Writes the two parts, and doubts and counts the outputs where both are under `trusted`.
#[inline(always)]
fn write_checked<W: Float>(
    [re, im]: [&[f64]; 2],
    trusted: f64,
    out: &mut [Complex<W>],
    doubts: &mut [u8],
) -> usize {
    let mut count = 0;
    for ((out, doubt), (&re, &im)) in out.iter_mut().zip(doubts).zip(re.iter().zip(im)) {
        let is_small = (re.abs() < trusted) & (im.abs() < trusted);
        (*out, *doubt) = (Complex::new(re.cast(), im.cast()), is_small.into());
        count += usize::from(is_small);
    }
    count
}

fn as_four_sums<W: Float>(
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
        let shrink = growth.recip();
        let a = planes(cx, a, [shrink; 2])?;
        let v = planes(cx, v, [shrink, shrink * conjugation::<W>(pairing)])?;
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
