//! Order statistics: medians and quantiles along any axes.
//!
//! Values of every real type become integer keys in the same order (`key`). What follows depends
//! on the length of a lane, the values that one set of results is made of:
//!
//! | Lanes | Way | Modules |
//! |---|---|---|
//! | short and few | a count of the keys below each key | `ranked` |
//! | short and many | a sorting network, with one lane in each vector lane | `network` |
//! | long, few quantiles | one pass that keeps only what a sample brackets | `bracket` |
//! | long, of 8 or 16 bits | a count of each value | `counted` |
//! | any other | a copy, then vectorised quickselect | `place`, `partition` |
//!
//! Selection is exact, so no result depends on the way taken, the threads or the SIMD level.

mod bracket;
mod buckets;
mod counted;
mod filter;
mod job;
mod key;
mod lanes;
mod method;
mod network;
mod partition;
mod place;
mod ranked;
mod results;
mod weighted;

use std::cmp::Reverse;

use half::f16;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

pub use self::lanes::Values;
pub use self::method::{Method, Request};
pub use self::results::between;

use self::job::{Job, TASK, select_whole};
use self::key::{Class, Coding, Key};
use self::lanes::{Bits, Lanes, Width};
use self::place::{Wanted, place};
use self::results::Format;
use self::weighted::WeightedJob;
use crate::reduce::{Axes, Split};
use crate::{Dims, Element, Layout, Source, Strides, View, map};

/// The most values that are read in row-major order however they lie in memory.
const SHUFFLED: usize = 1024;

/// Where results go: floats, or for a [discrete](Method::is_discrete) method the values' own type.
#[allow(missing_docs)]
pub enum Quantiles<'a> {
    F16(&'a mut [f16]),
    F32(&'a mut [f32]),
    F64(&'a mut [f64]),
    Bits8(&'a mut [u8]),
    Bits16(&'a mut [u16]),
    Bits32(&'a mut [u32]),
    Bits64(&'a mut [u64]),
}

/// Writes the quantiles of `values` along `axes`, with the quantile as the first axis of `out`.
///
/// A lane with no values gives NaN. `weights` has the values' shape, and goes with
/// [`Method::InvertedCdf`] only.
///
/// # Errors
///
/// If a weight is negative, or a lane's weights are all zero or include a NaN or an infinity.
pub fn quantiles(
    cx: &Cx<'_>,
    values: Values<'_>,
    weights: Option<Source<'_, f64>>,
    axes: Axes,
    request: Request<'_>,
    out: Quantiles<'_>,
) -> Result<()> {
    let call = Call { cx, values, weights, axes, request };
    match out {
        Quantiles::F16(out) => write(&call, out),
        Quantiles::F32(out) => write(&call, out),
        Quantiles::F64(out) => write(&call, out),
        Quantiles::Bits8(out) => write(&call, out),
        Quantiles::Bits16(out) => write(&call, out),
        Quantiles::Bits32(out) => write(&call, out),
        Quantiles::Bits64(out) => write(&call, out),
    }
}

/// Puts `values` in ascending order, with NaN last.
pub(crate) fn sort(cx: &Cx<'_>, values: &mut [f64]) -> Result<()> {
    let (keys, coding) = (bytemuck::cast_slice_mut(values), Coding::<i64>::new(Class::F64));
    let recode = |keys: &mut [i64], recode: &(dyn Fn(&mut [i64]) + Sync)| {
        cx.for_each(keys.chunks_mut(TASK), |keys| {
            recode(keys);
            Ok(())
        })
    };
    recode(keys, &|keys| _ = coding.encode_all(cx.simd(), keys))?;
    place(cx, keys, Wanted::All)?;
    recode(keys, &|keys| keys.iter_mut().for_each(|key| *key = coding.decode(*key)))
}

fn write<O: Element>(call: &Call<'_>, out: &mut [O]) -> Result<()> {
    let Call { cx, axes, request, .. } = *call;
    let format = Format::of::<O>(request.method.is_discrete());
    let layout = call.layout();
    if layout.is_empty() || out.is_empty() {
        return cx.for_each(out.chunks_mut(TASK), |out| {
            out.fill(f64::NAN.cast());
            Ok(())
        });
    }
    let kept =
        layout.shape().iter().enumerate().filter(|&(axis, &len)| len > 1 && !axes.contains(axis));
    if out.len() == request.q.len()
        || request.q.len() == 1 && (layout.len() <= SHUFFLED || kept.count() == 1)
    {
        return call.run(format, bytemuck::cast_slice_mut(out));
    }
    let order = memory_order(layout, axes);
    if request.q.len() == 1 && order.is_sorted() {
        return call.run(format, bytemuck::cast_slice_mut(out));
    }
    let mut by_lane = cx.recycled::<O>(out.len())?;
    let by_lane_layout =
        call.run_in_order(&order, format, bytemuck::cast_slice_mut(&mut by_lane))?;
    let source = Source::new(View { data: &by_lane, layout: &by_lane_layout });
    map::copy(cx, source, out, &Layout::row_major(by_lane_layout.shape())?)
}

/// Every axis, with the kept ones swapped among themselves so that their strides fall.
fn memory_order(layout: &Layout, axes: Axes) -> Strides {
    let is_walked = |&axis: &usize| !axes.contains(axis) && layout.shape()[axis] > 1;
    let mut kept: Dims = (0..layout.ndim()).filter(is_walked).collect();
    kept.sort_by_key(|&axis| Reverse(layout.strides()[axis].unsigned_abs().wrapping_sub(1)));
    let mut kept = kept.into_iter();
    let choose = |axis| if is_walked(&axis) { kept.next().unwrap_or(axis) } else { axis };
    (0..layout.ndim()).map(choose).map(|axis| axis as isize).collect()
}

struct Call<'a> {
    cx: &'a Cx<'a>,
    values: Values<'a>,
    weights: Option<Source<'a, f64>>,
    axes: Axes,
    request: Request<'a>,
}

impl Call<'_> {
    fn layout(&self) -> &Layout {
        match &self.values.0 {
            Width::Narrow(bits) => bits.source.layout(),
            Width::Wide(bits) => bits.source.layout(),
        }
    }

    /// Writes each lane's results side by side.
    fn run(&self, format: Format, out: &mut [u8]) -> Result<()> {
        self.run_on(self.layout(), self.weights, format, out)
    }

    /// As [`run`](Self::run) with the axes in `order`. Returns where that leaves each result.
    fn run_in_order(&self, order: &[isize], format: Format, out: &mut [u8]) -> Result<Layout> {
        let layout = self.layout();
        let weights_layout = self.weights.map(|it| it.layout().permuted(order)).transpose()?;
        let weights = self.weights.zip(weights_layout.as_ref());
        self.run_on(
            &layout.permuted(order)?,
            weights.map(|(it, to)| it.with_layout(to)),
            format,
            out,
        )?;

        let is_kept = |&axis: &usize| !self.axes.contains(axis) && layout.shape()[axis] > 1;
        let (mut steps, mut step) = (Strides::from_elem(0, layout.ndim()), self.request.q.len());
        for axis in order.iter().rev().map(|&axis| axis as usize).filter(is_kept) {
            (steps[axis], step) = (step as isize, step * layout.shape()[axis]);
        }
        let kept =
            (0..layout.ndim()).filter(is_kept).map(|axis| (layout.shape()[axis], steps[axis]));
        let (shape, strides): (Dims, Strides) =
            [(self.request.q.len(), 1)].into_iter().chain(kept).unzip();
        Layout::new(&shape, &strides, 0)
    }

    fn run_on(
        &self,
        layout: &Layout,
        weights: Option<Source<'_, f64>>,
        format: Format,
        out: &mut [u8],
    ) -> Result<()> {
        match &self.values.0 {
            Width::Narrow(bits) => self.run_keyed(bits, layout, weights, format, out),
            Width::Wide(bits) => self.run_keyed(bits, layout, weights, format, out),
        }
    }

    fn run_keyed<K: Key>(
        &self,
        bits: &Bits<'_, K>,
        layout: &Layout,
        weights: Option<Source<'_, f64>>,
        format: Format,
        out: &mut [u8],
    ) -> Result<()> {
        let Self { cx, axes, request, .. } = *self;
        if let Some(weights) = weights {
            let split = Split::new([layout, weights.layout()], axes);
            return WeightedJob { cx, bits, weights, split, request, format }.run(out);
        }
        let is_small = request.q.len() == 1 && layout.len() <= ranked::KEYS;
        if is_small && ranked::select(cx, (bits, layout, axes), request, format, out)? {
            return Ok(());
        }
        if out.len() == request.q.len() * format.size
            && layout.len() < bracket::SHORTEST
            && (layout.len() <= SHUFFLED || layout.is_packed() || layout.ndim() == 1)
        {
            return select_whole(cx, bits, request, format, out);
        }
        let Split { kept, reduced, origins: [origin] } = &Split::new([layout], axes);
        let lanes = Lanes { level: cx.simd(), bits, kept, reduced, origin: *origin };
        Job { cx, lanes, len: reduced.count(), request, format }.run(out)
    }
}
