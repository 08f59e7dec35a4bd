//! Making arrays.

use quernel_kernels::Layout;
use quernel_queue::backend;

use super::Array;
use crate::host_array::{byte_len, exact_layout};
use crate::{
    Call, DType, Event, Fault, Function, HostArray, IntoOperand, Number, Operand, Queue, Result,
    Scalar, Usm, UsmType,
};

/// Where a new array goes: `&queue` for shared memory, or `(&queue, kind)`.
#[derive(Clone, Copy, Debug)]
pub struct Placement<'a> {
    queue: &'a Queue,
    kind: UsmType,
}

impl<'a> From<&'a Queue> for Placement<'a> {
    fn from(queue: &'a Queue) -> Self {
        Self { queue, kind: UsmType::Shared }
    }
}

impl<'a> From<(&'a Queue, UsmType)> for Placement<'a> {
    fn from((queue, kind): (&'a Queue, UsmType)) -> Self {
        Self { queue, kind }
    }
}

impl<'a> Placement<'a> {
    /// Has `call` put its result here.
    pub(crate) fn of(self, call: Call<'a>) -> Call<'a> {
        call.on(self.queue).usm_type(self.kind)
    }

    fn submit(self, call: Call<'a>) -> Result<Array> {
        self.of(call).submit()
    }
}

impl Array {
    /// Adopts `data` as a row-major array, with no copy unless the queue is a GPU's.
    pub fn from_vec<T: Scalar>(queue: &Queue, data: Vec<T>, shape: &[usize]) -> Result<Self> {
        Self::from_usm(queue, &Self::adopt(queue, data)?, shape)
    }

    pub(crate) fn adopt<T: Scalar>(queue: &Queue, data: Vec<T>) -> Result<Usm<T::Stored>> {
        // The two types have one size, so this collects in place.
        let stored = Vec::from_iter(data.into_iter().map(T::Stored::from));
        if queue.is_gpu() { queue.upload(&stored) } else { Ok(Usm::from_vec(stored)) }
    }

    /// Views `memory` as a row-major array, with no copy.
    pub fn from_usm<T: Scalar + bytemuck::Pod>(
        queue: &Queue,
        memory: &Usm<T>,
        shape: &[usize],
    ) -> Result<Self> {
        Self::from_bytes(queue, &memory.bytes(), T::DTYPE, &exact_layout(memory.len(), shape)?)
    }

    /// A row-major copy of a slice, a [`HostArray`], an ndarray view, a number, or an array of
    /// any device.
    pub fn copy_of<'a>(
        place: impl Into<Placement<'a>>,
        data: impl IntoOperand<'a>,
    ) -> Result<Self> {
        let place = place.into();
        match data.into_operand()? {
            Operand::Host(host) => Self::copy_host(place.queue, place.kind, &host),
            Operand::Array(array) if !array.queue.device().same_root(place.queue.device()) => {
                array.move_to(place)
            }
            operand => place.submit(Call::of(Function::Astype).input("x", operand)),
        }
    }

    /// A queued row-major copy on another root device.
    fn move_to(&self, Placement { queue, kind }: Placement<'_>) -> Result<Self> {
        let dense = self.contiguous()?;
        let moved = Self::deferred(queue, kind, self.dtype, Layout::row_major(self.shape())?)?;
        // The GPU's worker does the waiting, so that the CPU's go on.
        let carrier = if queue.is_gpu() { queue } else { &self.queue };
        carrier.command().copy(&dense.memory, &moved.memory).map(|_| moved)
    }

    /// All zeros.
    pub fn zeros<'a>(
        place: impl Into<Placement<'a>>,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Self> {
        let (Placement { queue, kind }, layout) = (place.into(), Layout::row_major(shape)?);
        Self::from_bytes(
            queue,
            &Usm::zeroed(queue.device(), byte_len(dtype, layout.len())?, kind)?,
            dtype,
            &layout,
        )
    }

    /// All ones.
    pub fn ones<'a>(
        place: impl Into<Placement<'a>>,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Self> {
        Self::full(place, shape, 1, dtype)
    }

    /// One value throughout.
    pub fn full<'a>(
        place: impl Into<Placement<'a>>,
        shape: &[usize],
        value: impl Into<Number>,
        dtype: DType,
    ) -> Result<Self> {
        let (place, value) = (place.into(), value.into());
        value.check("value", dtype)?;
        let one = Self::from_host(place.queue, place.kind, HostArray::scalar(value, dtype))?;
        place.submit(crate::astype(one.broadcast_to(shape), dtype))
    }

    /// `start`, `start + step`, ... short of `stop`. Integers are exact at any size.
    pub fn arange<'a>(
        place: impl Into<Placement<'a>>,
        start: impl Into<Number>,
        stop: impl Into<Number>,
        step: impl Into<Number>,
        dtype: DType,
    ) -> Result<Self> {
        let (start, stop, step) = (start.into(), stop.into(), step.into());
        for (name, number) in [("start", start), ("stop", stop), ("step", step)] {
            number.check(name, DType::F64)?;
        }
        if step.cast::<f64>() == 0.0 {
            return Err(Fault::ZeroDivision.of("step", "it is zero"));
        }
        let count = match (start, stop, step) {
            (Number::Int(start), Number::Int(stop), Number::Int(step))
                if (stop > start) == (step > 0) =>
            {
                usize::try_from(stop.abs_diff(start).div_ceil(step.unsigned_abs())).ok()
            }
            _ => {
                let steps =
                    ((stop.cast::<f64>() - start.cast::<f64>()) / step.cast::<f64>()).ceil();
                (steps < isize::MAX as f64).then_some(steps as usize)
            }
        };
        let count = count.ok_or_else(|| {
            Fault::Value.of("stop", format!("{start} to {stop} by {step} cannot be counted"))
        })?;
        start.check("start", dtype)?;
        // An integer array starts and steps by whole numbers, as in NumPy.
        let (start, step) = match (start, step) {
            (Number::Int(_), Number::Int(_)) => (start, step),
            _ if dtype.is_integer() => {
                let (first, second) =
                    (start.cast::<f64>(), start.cast::<f64>() + step.cast::<f64>());
                (
                    Number::Int(first as i128),
                    Number::Int((second as i128).saturating_sub(first as i128)),
                )
            }
            _ => (start, step),
        };
        place.into().submit(ramp(start, step, count, dtype))
    }

    /// `num` evenly spaced values from `start` to `stop`, which is the last of them if `endpoint`.
    pub fn linspace<'a>(
        place: impl Into<Placement<'a>>,
        start: f64,
        stop: f64,
        num: usize,
        endpoint: bool,
        dtype: DType,
    ) -> Result<Self> {
        let gaps = num.saturating_sub(endpoint.into()).max(1) as f64;
        let step = Some((stop - start) / gaps)
            .filter(|step| step.is_finite())
            .unwrap_or(stop / gaps - start / gaps);
        let call = ramp(start.into(), step.into(), num, dtype);
        place.into().submit(if endpoint { call.param("last", stop) } else { call })
    }

    /// A row-major copy, on the same queue.
    pub fn copy(&self) -> Result<Self> {
        self.astype(self.dtype)
    }

    /// A row-major copy with another element type: [`astype`](crate::astype), submitted.
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        crate::astype(self, dtype).submit()
    }

    /// This array if it is dense and row-major, or else a copy that is.
    pub fn contiguous(&self) -> Result<Self> {
        if self.layout.is_row_major() { Ok(self.clone()) } else { self.copy() }
    }

    /// Writes `value` into this array: [`assign`](crate::assign), submitted.
    pub fn assign<'a>(&'a self, value: impl IntoOperand<'a>) -> Result<Event> {
        Ok(crate::assign(self, value).on(&self.queue).launch()?.event().clone())
    }

    /// A row-major array whose memory is taken, unzeroed, when the command that fills it starts.
    pub(crate) fn deferred(
        queue: &Queue,
        kind: UsmType,
        dtype: DType,
        layout: Layout,
    ) -> Result<Self> {
        let memory = backend::lazy(queue.device(), byte_len(dtype, layout.len())?, kind)?;
        Ok(Self { memory, dtype, layout, queue: queue.clone() })
    }

    /// Starts tracking a blocking call's result.
    pub(crate) fn from_host(queue: &Queue, kind: UsmType, mut host: HostArray<'_>) -> Result<Self> {
        Ok(Self::of_result(queue, host.take_tracked(queue, kind)?, host.dtype, &host.layout))
    }

    /// The array that a result was, given its memory.
    #[inline(always)]
    pub(crate) fn of_result(queue: &Queue, memory: Usm<u8>, dtype: DType, layout: &Layout) -> Self {
        let queue = queue.clone();
        Self { memory, dtype, layout: layout.clone(), queue }
    }

    /// Copies borrowed memory now, whatever the queue is waiting for.
    pub(crate) fn copy_host(queue: &Queue, kind: UsmType, host: &HostArray<'_>) -> Result<Self> {
        if queue.is_gpu() && host.layout.is_row_major() && !host.layout.is_empty() {
            let (span, size) = (host.layout.span(), host.dtype.size());
            let bytes = &host.bytes()[span.start * size..span.end * size];
            let memory = Usm::from_slice(queue.device(), bytes, kind)?;
            return Self::from_bytes(queue, &memory, host.dtype, &Layout::row_major(host.shape())?);
        }
        Self::from_host(queue, kind, host.to_row_major(queue.device().host()?)?)
    }

    /// A queued copy of [`memory`](Self::memory), for a command that overwrites the original.
    pub(crate) fn snapshot(&self, queue: &Queue, depends: &[Event]) -> Result<Usm<u8>> {
        let copy = backend::lazy(queue.device(), self.memory.len(), self.usm_type())?;
        queue.command().after(depends).copy(&self.memory, &copy)?;
        Ok(copy)
    }
}

fn ramp<'a>(start: Number, step: Number, num: usize, dtype: DType) -> Call<'a> {
    Call::of(Function::Arange)
        .input("start", start)
        .param("step", step)
        .param("num", num)
        .param("dtype", dtype)
}
