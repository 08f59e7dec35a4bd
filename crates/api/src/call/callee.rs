//! The function that a call names: the entry that its inputs choose, and a blocking run of that.

use super::request::{Ordered, Request, Road};
use super::{HostResults, Input, Out};
use crate::registry::{self, Entry, Name, Params, Signature};
use crate::{Backend, DType, HostArray, Number, Queue, Result};

/// A function in the registry.
#[derive(Clone, Copy)]
pub struct Callee {
    name: Name<'static>,
    /// The names of its arguments.
    pub signature: &'static Signature,
}

/// Where a blocking call puts its results, and what stops it.
pub struct Waiter<'a, 'out, 'room> {
    /// Receives the first result. One that means nothing then takes its place among `results`.
    pub out: Option<&'a mut Out<'out>>,
    /// Asked between chunks whether to stop.
    pub interrupt: Option<&'a dyn Fn() -> bool>,
    /// Empty at first.
    pub results: &'a mut HostResults<'room>,
}

impl From<&'static Signature> for Callee {
    fn from(signature: &'static Signature) -> Self {
        Self { name: signature.name.into(), signature }
    }
}

impl Callee {
    /// `signature` is that of `name`.
    #[inline(always)]
    pub(super) fn new(name: Name<'_>, signature: &'static Signature) -> Self {
        let name = match name {
            Name::Builtin(function) => Name::Builtin(function),
            Name::Text(_) => Name::Text(signature.name),
        };
        Self { name, signature }
    }

    /// Hands `then` the entry for the element types of the first two inputs.
    #[inline(always)]
    pub(super) fn with_entry<R>(
        &self,
        dtypes: [Option<DType>; 2],
        backend: Backend,
        then: impl FnOnce(&Entry) -> Result<R>,
    ) -> Result<R> {
        let Signature { inputs, keyed, .. } = *self.signature;
        let (first, key) = match [dtypes[0], dtypes[1].filter(|_| keyed == 2)] {
            [Some(first), second] => (0, (first, second)),
            [None, Some(second)] => (1, (second, None)),
            [None, None] => return Err(registry::missing(inputs[keyed - 1])),
        };
        match &registry::find(self.name, key, backend) {
            Some(entry) => then(entry),
            None => Err(registry::unsupported(self.signature, inputs[first], key, backend)),
        }
    }

    /// The plain number at a position, as an array. By NumPy's rule a keyed one takes the type of the
    /// keyed array `beside` it, if it is of that kind.
    #[inline(always)]
    pub fn typed(
        &self,
        (position, mut number): (usize, Number),
        beside: Option<DType>,
        backend: Backend,
    ) -> Result<HostArray<'static>> {
        let beside = beside.filter(|_| position < self.signature.keyed);
        let mut dtype = beside.map_or(number.dtype(), |other| number.dtype_beside(other));
        // `uint8_array < 300` has an answer, while `uint8_array + 300` has no type for it.
        if !number.fits(dtype) {
            match registry::find(self.name, (dtype, Some(dtype)), backend) {
                Some(entry) if entry.result_dtype() == dtype => {
                    number.check(self.signature.inputs[position], dtype)?
                }
                // Past 64 bits, a float could round to the very end of the integers' range.
                Some(entry)
                    if entry.result_dtype() == DType::Bool && number.dtype().is_inexact() =>
                {
                    (number, dtype) = (Number::Float(number.cast::<f64>() * 2.0), DType::F64)
                }
                _ => dtype = number.dtype(),
            }
        }
        Ok(HostArray::scalar(number, dtype))
    }

    /// Makes the call on borrowed memory and waits, on a queue that
    /// [allows that](Queue::allows_direct). The inputs are in the signature's order.
    ///
    /// Returns false, having done nothing, if the call must be submitted: it is not a CPU's built-in.
    #[inline(always)]
    pub fn run(
        &self,
        queue: &Queue,
        arguments: (&[Option<Input<'_>>], &Params),
        waiter: Waiter<'_, '_, '_>,
    ) -> Result<bool> {
        self.run_as(None, queue, arguments, waiter)
    }

    /// As [`run`](Self::run). With `command`, the queue orders the call.
    #[inline(always)]
    pub(super) fn run_as(
        &self,
        command: Option<&Ordered<'_>>,
        queue: &Queue,
        (inputs, params): (&[Option<Input<'_>>], &Params),
        Waiter { out, interrupt, results }: Waiter<'_, '_, '_>,
    ) -> Result<bool> {
        if queue.is_gpu() {
            return Ok(false);
        }
        let dtype = |position: usize| Some(inputs.get(position)?.as_ref()?.dtype);
        self.with_entry(
            [dtype(0), dtype(1)],
            Backend::Cpu,
            #[inline(always)]
            |entry| {
                let Some(body) = entry.body else { return Ok(false) };
                let (HostResults { made, room }, out) = (results, out.map(Out::reborrow));
                let road = Road::Block { command, interrupt, made, room: *room, out };
                let (signature, result_dtype) = (self.signature, entry.result_dtype());
                body(&mut Request { signature, result_dtype, queue, inputs, params, road })?;
                Ok(true)
            },
        )
    }
}
