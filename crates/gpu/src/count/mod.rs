//! Counts of whole numbers, and sums of their weights.

mod tally;
mod weights;

use quernel_kernels::Layout;
use quernel_kernels::count::MAX_BINS;
use quernel_kernels::map::Op;
use quernel_kernels::reduce::End;
use quernel_queue::{Fault, Result};

use self::tally::{Entry, NEGATIVE, Rows};
use crate::access::Steps;
use crate::{Item, Session, Tensor, with_client};

impl Session<'_> {
    /// For each number up to the greatest of `values`, its count as `i64` or its weight as `f64`.
    pub fn bincount(
        &self,
        values: &Tensor,
        weights: Option<&Tensor>,
        least: usize,
    ) -> Result<Tensor> {
        // Most inputs have few bins, so the pass that finds how many there are counts those too.
        let guess = if weights.is_some() { 0 } else { least.max(self.cache_words()) };
        let (mut counts, greatest) =
            self.tally(Rows { values, weights: None, bins: guess }, Entry::Count, None)?;
        let greatest = self.greatest(values, &greatest)?;
        if greatest >= MAX_BINS {
            let value = self.whole_extreme(values, End::Greatest)?;
            let cause = format!("the value {value} needs more than the limit of {MAX_BINS} bins");
            return Err(Fault::Value.of("x", cause));
        }
        let rows =
            Rows { values, weights, bins: least.max(greatest + usize::from(!values.is_empty())) };
        if weights.is_some() {
            self.require(Item::F64)?;
            let out = self.recycled(Item::F64, &[rows.bins])?;
            return self.sum_weights(rows, &out).map(|()| out);
        }
        if rows.bins > guess {
            counts = self.tally(rows, Entry::Count, None)?.0;
        }
        self.dense(&counts.with_layout(Layout::row_major(&[rows.bins])?)?, Item::I64)
    }

    /// Fills `out`, which has a row of bins for each row of `values`. Greater values are dropped.
    ///
    /// `binary` gives 1 for any count but 0, and goes with no weights.
    pub fn dense_bincount(
        &self,
        values: &Tensor,
        weights: Option<&Tensor>,
        binary: bool,
        out: &Tensor,
    ) -> Result<()> {
        let rows = Rows { values, weights, bins: out.shape()[out.shape().len() - 1] };
        if weights.is_some() {
            return self.sum_weights(rows, out);
        }
        let (counts, greatest) = self.tally(rows, Entry::Count, None)?;
        let counts = counts.with_layout(Layout::row_major(out.shape())?)?;
        self.apply(Op::Positive, if binary { Item::Bool } else { Item::I64 }, &[&counts], out)?;
        self.greatest(values, &greatest).map(drop)
    }

    fn sum_weights(&self, rows: Rows<'_>, out: &Tensor) -> Result<()> {
        let item = rows.weights.expect("there are weights to sum").item();
        let peaks = item.is_float().then(|| self.tally(rows, Entry::Peak, None)).transpose()?;
        let peaks = peaks.as_ref().map(|(peaks, _)| peaks);
        let (sums, greatest) = self.tally(rows, Entry::Sum, peaks)?;
        self.greatest(rows.values, &greatest)?;
        let overflows = self.flagged(|overflow| {
            let ((cubes, units), bins) = (self.units(out.len()), out.len() as u32);
            with_client!(self, client => {
                let (peaks, out) = (peaks.unwrap_or(&sums).arg(), out.operand(&Steps::of(out)));
                weights::store_sums::launch(client, cubes, units, sums.arg(), peaks, out, overflow.arg(), bins, item)
            });
            Ok(())
        })?;
        match overflows {
            true => {
                Err(Fault::Overflow.of("weights", "a bin's sum is outside the range of their type"))
            }
            false => Ok(()),
        }
    }

    /// Waits for the greatest value that a tally `found`, and refuses a negative one.
    fn greatest(&self, values: &Tensor, found: &Tensor) -> Result<usize> {
        match self.download::<u32>(found)?[0] {
            NEGATIVE => {
                let least = self.whole_extreme(values, End::Least)?;
                Err(Fault::Value
                    .of("x", format!("must have no negative elements, and has {least}")))
            }
            greatest => Ok(greatest as usize),
        }
    }
}
