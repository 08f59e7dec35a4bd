//! Correlation and convolution of two 1-D arrays, over any run of lags.
//!
//! `sums` picks the cheaper of summing term by term (`direct`) and by Fourier transforms
//! (`spectrum`). Either way each output is accurate relative to the magnitudes of its own terms:
//! `checked` redoes what a transform drowned, and `extremes` what overflowed or underflowed.
//! Complex and integer inputs are cut into real `planes`.

mod blocks;
mod checked;
mod complex;
mod direct;
mod extremes;
mod integer;
mod planes;
mod series;
mod spectrum;
mod sums;

use num_complex::Complex;
use quernel_queue::{Cx, Result};

pub use self::integer::{Integers, integer};

use self::series::Series;
use self::sums::Sums;
use crate::simd::Float;
use crate::{Element, Layout, Source};

/// Which elements of two inputs, neither of them empty, meet in each output.
///
/// Output `k` is the sum of `a[first_lag + k + j] * v[j]` over the `j` where both exist.
#[derive(Clone, Copy, Debug)]
pub struct Pairing {
    /// The lag of the first output. The first lag with any term is `1 - v.len()`.
    pub first_lag: isize,
    /// Reads `v` backwards, and takes no conjugate.
    pub convolve: bool,
}

/// Writes some outputs, given the layouts of the parts of `a` and `v` that they use.
type Part<'a, T> = dyn Fn([&Layout; 2], Pairing, &mut [T]) -> Result<()> + Sync + 'a;

impl Pairing {
    /// Cuts the outputs into parts, so that what is made of their inputs stays in cache.
    fn in_parts<T: Send>(
        self,
        cx: &Cx<'_>,
        [a, v]: [&Layout; 2],
        out: &mut [T],
        part: &Part<'_, T>,
    ) -> Result<()> {
        // Each part prepares the shorter input afresh.
        let shortest = a.len().min(v.len()).saturating_mul(128).max(1 << 13);
        let step = if out.len() / 4 < shortest { out.len().max(1) } else { shortest };
        cx.for_each(out.chunks_mut(step).enumerate(), |(index, out)| {
            let first_lag = self.first_lag.saturating_add_unsigned(index * step);
            let (a, v, pairing) = Self { first_lag, ..self }.narrowed(a, v, out.len())?;
            part([&a, &v], pairing, out)
        })
    }

    /// The parts of two inputs that the first `count` outputs use, and how those parts meet.
    fn narrowed(self, a: &Layout, v: &Layout, count: usize) -> Result<(Layout, Layout, Self)> {
        let (lag, count) = (self.first_lag as i128, count as i128);
        let (n, m) = (a.len() as i128, v.len() as i128);
        // A part keeps one element even if none is used.
        let part = |start: i128, end: i128, len: i128| {
            let start = start.clamp(0, len - 1);
            (start, end.clamp(start + 1, len) - start)
        };
        let (a_start, a_len) = part(lag, lag + count + m - 1, n);
        let (skipped, v_len) = part(1 - lag - count, n - lag, m);
        let v_start = if self.convolve { m - skipped - v_len } else { skipped };
        let layout = |whole: &Layout, start: i128, len: i128| {
            let stride = whole.strides().first().copied().unwrap_or(1);
            Layout::new(
                &[len as usize],
                &[stride],
                whole.offset().wrapping_add_signed(start as isize * stride),
            )
        };
        let first_lag = self.first_lag.saturating_add((skipped - a_start) as isize);
        Ok((layout(a, a_start, a_len)?, layout(v, v_start, v_len)?, Self { first_lag, ..self }))
    }

    fn sums<'a, W: Float>(self, a: Source<'a, W>, v: Source<'a, W>) -> Sums<'a, W> {
        let (a, v) = (Series::new(a), Series::new(v));
        Sums::new(a, if self.convolve { v.reversed() } else { v }, self.first_lag)
    }
}

/// A type whose sums are computed in its own precision.
pub trait Inexact: Element {
    /// Writes the sums of `a` and `v`. Correlation takes the conjugate of `v`.
    fn correlate(
        cx: &Cx<'_>,
        a: Source<'_, Self>,
        v: Source<'_, Self>,
        pairing: Pairing,
        out: &mut [Self],
    ) -> Result<()>;
}

macro_rules! inexact {
    ($($ty:ty: $sums:path,)*) => {$(
        impl Inexact for $ty {
            fn correlate(
                cx: &Cx<'_>,
                a: Source<'_, Self>,
                v: Source<'_, Self>,
                pairing: Pairing,
                out: &mut [Self],
            ) -> Result<()> {
                $sums(cx, a, v, pairing, out)
            }
        }
    )*};
}

inexact! {
    f32: real,
    f64: real,
    Complex<f32>: complex::complex,
    Complex<f64>: complex::complex,
}

fn real<W: Float>(
    cx: &Cx<'_>,
    a: Source<'_, W>,
    v: Source<'_, W>,
    pairing: Pairing,
    out: &mut [W],
) -> Result<()> {
    pairing.sums(a, v).solve(cx, out)
}
