//! Correlation and convolution, as direct sums.
//!
//! Floats are summed in their own type. The outputs that may have overflowed or underflowed, or met
//! an infinity with the padding, are then summed again with no end to the range.

mod tiles;

use quernel_kernels::correlate::Pairing;
use quernel_kernels::{Layout, Slice};
use quernel_queue::{Fault, Result};
use smallvec::smallvec;

use crate::access::Steps;
use crate::reduce::{Job, Lanes, Pass, Recipe, Statistic};
use crate::{Item, Session, Tensor};

/// Fewer outputs would leave most of a tile idle.
const LEAST_TILED: usize = 256;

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
        a.with_layout(Layout::new(&[a.len() + v.len()], &[0], 0)?)?;
        let last = pairing.first_lag.saturating_add_unsigned(out.len());
        let lags = pairing.first_lag.max(1 - m)..last.min(n);
        if lags.len() < out.len() {
            self.copy(&self.zeros(out.item(), &[])?, out)?;
        }
        if lags.is_empty() {
            return Ok(());
        }
        let out =
            sliced(out, (lags.start - pairing.first_lag..lags.end - pairing.first_lag).into())?;
        let along =
            |tensor, backward: bool| sliced(tensor, Slice::step(if backward { -1 } else { 1 }));
        // The shorter is the filter. Exchanging the two reverses both.
        let sliding = match m <= n {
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
        match out.item() {
            Item::F16 => {
                let sums = self.recycled(Item::F32, out.shape())?;
                self.slide_floats(&sliding, &sums).and_then(|()| self.copy(&sums, &out))
            }
            Item::F32 | Item::F64 => self.slide_floats(&sliding, &out),
            _ => {
                let (job, pass) =
                    (sliding.job(out.len()), self.products(Statistic::WholeDot, &sliding, &out));
                match self.flagged(|overflow| self.fold(&job, pass, &out, overflow))? {
                    true => {
                        Err(Fault::Overflow
                            .of("a", "a sum of products with v does not fit 64 bits"))
                    }
                    false => Ok(()),
                }
            }
        }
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
