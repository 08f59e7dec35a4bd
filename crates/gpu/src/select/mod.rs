//! Medians and quantiles. Short lanes are sorted, and long ones searched a digit at a time.

mod digits;
mod keys;
mod sort;

use quernel_kernels::Layout;
use quernel_kernels::reduce::Axes;
use quernel_kernels::select::Request;
use quernel_queue::{Error, Result};

use crate::access::Steps;
use crate::reduce::Job;
use crate::{Item, Reduction, Session, Tensor};

/// The longest lane that is sorted for any number of quantiles.
const ALWAYS_SORTED: usize = 1024;

/// The most quantiles that a longer lane is searched for, where it could be sorted.
const FEW_QUANTILES: usize = 2;

/// The most places that are tabulated at once, and the most quantiles, which bounds a unit's loop.
const MAX_PLACES: usize = 1 << 20;
const MAX_QUANTILES: usize = 1 << 10;

impl Session<'_> {
    /// Fills the row-major `out`, which has all the lanes' results for each quantile in turn.
    pub fn quantiles(
        &self,
        values: &Tensor,
        axes: Axes,
        request: Request<'_>,
        out: &Tensor,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let request = Request { skip_nan: request.skip_nan && values.item().is_float(), ..request };
        let job = Job::new(&[values], axes, false);
        let is_worth_sorting = job.terms <= ALWAYS_SORTED || request.q.len() > FEW_QUANTILES;
        if job.terms <= sort::SLOTS as usize && is_worth_sorting {
            let counts = if request.skip_nan { 0 } else { job.terms }..job.terms + 1;
            return self.in_batches(&job, request, counts, out, |places, results| {
                self.sort_lanes(&job, request.skip_nan, places, out, results)
            });
        }
        if !job.by_columns {
            return self.search(values, axes, request, out);
        }
        // A search reads each lane several times, so first its terms are put side by side.
        let mut order: Vec<_> = (0..values.shape().len() as isize).collect();
        order.sort_by_key(|&axis| axes.contains(axis as usize));
        let rows =
            self.dense(&values.with_layout(values.layout().permuted(&order)?)?, values.item())?;
        let rows = rows.with_layout(Layout::row_major(&[job.lanes(), job.terms])?)?;
        self.search(&rows, Axes::new(&[1], 2)?, request, out)
    }

    fn search(
        &self,
        values: &Tensor,
        axes: Axes,
        request: Request<'_>,
        out: &Tensor,
    ) -> Result<()> {
        let job = Job::new(&[values], axes, false);
        let mut counts = vec![job.terms as u32];
        if request.skip_nan {
            let found = self.recycled(Item::U32, &[job.lanes()])?;
            let mut numbers = Reduction::new(self, values, axes);
            numbers.skip_nan = true;
            numbers.count(&found)?;
            counts = self.download(&found)?;
        }
        let counts = counts.iter().map(|&count| count as usize);
        self.in_batches(&job, request, counts, out, |places, results| {
            self.search_lanes(&job, request.skip_nan, places, out, results)
        })
    }

    /// Calls `launch` for some quantiles at a time, with where their results go and a table of
    /// their places: by count and quantile, a rank and the bits of the fraction of a step past it.
    fn in_batches(
        &self,
        job: &Job<'_>,
        request: Request<'_>,
        counts: impl ExactSizeIterator<Item = usize> + Clone,
        out: &Tensor,
        launch: impl Fn(&Tensor, &Steps) -> Result<()>,
    ) -> Result<()> {
        let (lanes, batch) = (job.lanes(), MAX_PLACES.div_ceil(counts.len()).min(MAX_QUANTILES));
        for (number, q) in request.q.chunks(batch).enumerate() {
            if number > 0 {
                self.check()?;
            }
            let (mut places, len) = (Vec::new(), counts.len() * q.len());
            places
                .try_reserve(len)
                .map_err(|_| Error::OutOfMemory { bytes: len * size_of::<[u64; 2]>() })?;
            for count in counts.clone() {
                places.extend(q.iter().map(|&q| {
                    let rank =
                        if count == 0 { f64::NAN } else { request.method.rank(count as f64, q) };
                    [rank as u64, (rank - rank.floor()).to_bits()]
                }));
            }
            let shape = Layout::row_major(&[counts.len(), q.len(), 2])?;
            let axes = job.kept.iter().copied().chain([(q.len(), lanes as isize)]);
            let results = Steps::new(axes, (out.offset() + number * batch * lanes) as isize);
            launch(&self.upload(Item::U64, &places)?.with_layout(shape)?, &results)?;
        }
        Ok(())
    }
}
