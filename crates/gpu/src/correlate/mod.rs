//! Correlation and convolution, as direct sums.
//!
//! Floats are summed in their own type. The outputs that may have overflowed or underflowed, or met
//! an infinity with the padding, are then summed again with no end to the range.

mod tiles;

use quernel_kernels::Slice;
use quernel_kernels::correlate::Pairing;
use quernel_queue::{Fault, Result};
use smallvec::smallvec;

use crate::access::Steps;
use crate::reduce::{Job, Lanes, Pass, Recipe, Statistic};
use crate::{Item, Session, Tensor};

/// Fewer outputs would leave most of a tile idle.
const LEAST_TILED: usize = 256;

/// Fewer products of integers take less time than finding their bounds.
const LEAST_CONVERTED: usize = 1 << 22;

/// The work between two checks for cancellation. It also bounds the memory for partial sums.
const PRODUCTS_PER_SLAB: usize = 1 << 36;

/// With this many outputs, a plane takes one tap of each.
const LEAST_COLUMNS: usize = 32;

/// The sums of `signal[first_lag + k + j] * filter[j]` over `j`. Each has a term.
struct Sliding {
    signal: Tensor,
    filter: Tensor,
    first_lag: isize,
}

fn sliced(tensor: &Tensor, slice: Slice) -> Result<Tensor> {
    let vector = tensor.layout().broadcast("a", &[tensor.len()])?;
    tensor.with_layout(vector.slice(&[slice])?)
}

impl Sliding {
    /// One lane for each of `outputs`.
    fn job(&self, outputs: usize) -> Job<'_> {
        let lanes = |tensor, first: isize, across: isize| {
            let stride = Tensor::layout(tensor).strides()[0];
            let offset = tensor.offset() as isize + first * stride;
            let terms = Steps::new([(self.filter.len(), stride)], 0);
            Lanes { tensor, lanes: Steps::new([(outputs, across * stride)], offset), terms }
        };
        Job {
            sources: smallvec![lanes(&self.signal, self.first_lag, 1), lanes(&self.filter, 0, 0)],
            kept: smallvec![(outputs, 1)],
            terms: self.filter.len(),
            by_columns: outputs >= LEAST_COLUMNS,
            window: (self.first_lag, self.signal.len()),
        }
    }
}

impl Session<'_> {
    /// Fills the row-major vector `out` with the correlation or convolution of `a` and `v`.
    pub fn correlate(&self, a: &Tensor, v: &Tensor, pairing: Pairing, out: &Tensor) -> Result<()> {
        let (n, m) = (a.len() as isize, v.len() as isize);
        // Kernels tell a place before the signal from one in it by 32 bits.
        Tensor::check_positions(a.len() + v.len())?;
        let last = pairing.first_lag.saturating_add_unsigned(out.len());
        let lags = pairing.first_lag.max(1 - m)..last.min(n);
        if lags.len() < out.len() {
            self.copy(&self.zeros(out.item(), &[])?, out)?;
        }
        if lags.is_empty() {
            return Ok(());
        }
        let along =
            |tensor, backward: bool| sliced(tensor, Slice::step(if backward { -1 } else { 1 }));
        // The shorter is the filter. Exchanging the two reverses both.
        let mut sliding = match m <= n {
            true => Sliding {
                signal: along(a, false)?,
                filter: along(v, pairing.convolve)?,
                first_lag: lags.start,
            },
            false => Sliding {
                signal: along(v, !pairing.convolve)?,
                filter: along(a, true)?,
                first_lag: lags.start + m - n,
            },
        };
        let working = match out.item() {
            item if item.is_float() => item.working(),
            _ if self.is_exact_in_floats(&sliding, lags.len())? => Item::F64,
            item => item,
        };
        let slab = (PRODUCTS_PER_SLAB / sliding.filter.len()).max(tiles::TILE as usize);
        for first in lags.clone().step_by(slab) {
            if first > lags.start {
                self.check()?;
                sliding.first_lag += slab as isize;
            }
            let end = lags.end.min(first + slab as isize);
            let out = sliced(out, (first - pairing.first_lag..end - pairing.first_lag).into())?;
            if working == out.item() {
                self.slide(&sliding, &out)?;
            } else {
                let sums = self.recycled(working, out.shape())?;
                self.slide(&sliding, &sums).and_then(|()| self.copy(&sums, &out))?;
            }
        }
        Ok(())
    }

    fn slide(&self, sliding: &Sliding, out: &Tensor) -> Result<()> {
        if out.item().is_float() {
            return self.slide_floats(sliding, out);
        }
        let (job, pass) =
            (sliding.job(out.len()), self.products(Statistic::WholeDot, sliding, out));
        match self.flagged(|overflow| self.fold(&job, pass, out, overflow))? {
            true => Err(Fault::Overflow.of("a", "a sum of products with v does not fit 64 bits")),
            false => Ok(()),
        }
    }

    /// Whether integers are many enough to be worth tiling, and `f64` holds all of their sums.
    fn is_exact_in_floats(&self, sliding: &Sliding, outputs: usize) -> Result<bool> {
        let taps = sliding.filter.len();
        if !self.abilities().f64 || outputs < LEAST_TILED || outputs * taps < LEAST_CONVERTED {
            return Ok(false);
        }
        let peak = |values| self.overall(values, Statistic::Peak).map(|peak| peak as f64);
        let bound = peak(&sliding.signal)? * peak(&sliding.filter)? * taps as f64;
        Ok(bound < (1_u64 << f64::MANTISSA_DIGITS) as f64)
    }

    fn slide_floats(&self, sliding: &Sliding, out: &Tensor) -> Result<()> {
        let job = sliding.job(out.len());
        let is_doubtful = match out.len() >= LEAST_TILED {
            true => self.slide_tiles(sliding, out)?,
            false => self.flagged(|doubt| {
                self.fold(&job, self.products(Statistic::Dot, sliding, out), out, doubt)
            })?,
        };
        if !is_doubtful {
            return Ok(());
        }
        let pass = self.products(Statistic::WideDot, sliding, out);
        self.fold_surely(&job, pass.anchored(out), out)
    }

    fn products(&self, statistic: Statistic, sliding: &Sliding, out: &Tensor) -> Pass<'static> {
        let recipe = self.recipe(statistic, sliding.signal.item(), out.item());
        let working = if out.item().is_float() { out.item() } else { recipe.working };
        Pass::new(Recipe { factor: Some(sliding.filter.item()), working, ..recipe })
    }
}
