//! The tracked arguments and results of a submitted call.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use quernel_kernels::Layout;
use quernel_queue::backend;

use super::Results;
use super::invocation::{check_device, common_kind};
use super::out::check_out;
use crate::registry::{self, Entry, Signature};
use crate::{Array, DType, Event, Fault, Params, Queue, Result, Status, UsmType};

/// The arrays of one call, as an entry's function pointer sees them.
pub struct Arrays {
    pub(super) signature: &'static Signature,
    pub(super) result_dtype: DType,
    pub(super) inputs: Vec<Option<Array>>,
    pub(super) outputs: Outputs,
}

/// Allocates a call's results, in order.
pub(super) struct Outputs {
    pub queue: Queue,
    pub kind: UsmType,
    pub out: Option<Array>,
    /// Whether `out` is dense and shares no memory with an input.
    out_is_clear: bool,
    /// Whether the entry writes `out` itself, so that no copy has to follow.
    pub out_is_taken: bool,
    /// Whether integers may wrap on their way into a narrower `out`, as in elementwise arithmetic.
    pub may_wrap: bool,
    pub made: Vec<Made>,
}

#[derive(Clone)]
pub(super) enum Made {
    Now(Array),
    /// Its shape depends on the values, so the command fills this in.
    Later(Arc<OnceLock<Array>>),
}

impl Arrays {
    /// The inputs of `entry`, in its signature's order, for a call on `queue`.
    pub fn new(entry: &Entry, queue: &Queue, inputs: Vec<Option<Array>>) -> Result<Self> {
        let signature = entry.signature();
        if inputs.len() > signature.inputs.len() {
            let cause = format!(
                "{} takes {} at most, got {}",
                signature.name,
                signature.inputs.len(),
                inputs.len()
            );
            return Err(Fault::Type.of("inputs", cause));
        }
        if !inputs.iter().take(signature.keyed).flatten().map(Array::dtype).eq(entry.dtypes()) {
            return Err(
                Fault::Type.of("inputs", format!("their element types are not those of {entry:?}"))
            );
        }
        for (name, input) in signature.inputs.iter().zip(&inputs) {
            input.iter().try_for_each(|array| check_device(name, array, queue))?;
        }
        let kind = common_kind(inputs.iter().flatten());
        let outputs = Outputs {
            queue: queue.clone(),
            kind,
            out: None,
            out_is_clear: false,
            out_is_taken: false,
            may_wrap: false,
            made: Vec::new(),
        };
        Ok(Self { signature, result_dtype: entry.result_dtype(), inputs, outputs })
    }

    /// Allocates the results in this kind of memory.
    #[must_use]
    pub fn with_kind(mut self, kind: UsmType) -> Self {
        self.outputs.kind = kind;
        self
    }

    /// Has the first result end up in `out`.
    pub fn with_out(mut self, out: &Array) -> Result<Self> {
        check_device("out", out, &self.outputs.queue)?;
        out.check_writable("out")?;
        let overlapped = self.inputs.iter().flatten().any(|input| input.overlaps(out));
        self.outputs.out_is_clear = out.layout().is_row_major() && !overlapped;
        self.outputs.out = Some(out.clone());
        Ok(self)
    }

    /// The function that is being called.
    pub fn signature(&self) -> &'static Signature {
        self.signature
    }

    /// The entry's result type.
    pub fn result_dtype(&self) -> DType {
        self.result_dtype
    }

    /// A required input.
    pub fn input(&self, name: &'static str) -> Result<&Array> {
        self.optional(name).ok_or_else(|| registry::missing(name))
    }

    /// An input that may be absent.
    pub fn optional(&self, name: &str) -> Option<&Array> {
        self.inputs.get(self.signature.inputs.iter().position(|&known| known == name)?)?.as_ref()
    }

    /// Adds the next result: a row-major array of which the entry writes every element.
    pub fn output(&mut self, dtype: DType, shape: &[usize]) -> Result<Array> {
        let outputs = &mut self.outputs;
        let array = match outputs.claim_out(dtype, shape)? {
            Some(out) => out,
            None => Array::zeros((&outputs.queue, outputs.kind), shape, dtype)?,
        };
        outputs.made.push(Made::Now(array.clone()));
        Ok(array)
    }

    /// Adds the next result: an array that the entry made some other way, such as by another call.
    pub fn push(&mut self, result: Array) -> Result<()> {
        self.outputs.check_out(result.dtype(), result.shape())?;
        self.outputs.made.push(Made::Now(result));
        Ok(())
    }

    /// Calls the function pointer of `entry`, and [finishes](Self::finish). A queue's limit
    /// admits all of the call's commands or none.
    pub fn submit(
        mut self,
        entry: &Entry,
        params: &Params,
        depends: &[Event],
    ) -> Result<Submitted> {
        let queue = self.outputs.queue.clone();
        backend::admit_together(|| {
            let event = entry.kernel()(&queue, &mut self, params, depends)?;
            self.finish(event)
        })
    }

    /// The results, given the event that the entry's function pointer returned.
    pub fn finish(self, main: Event) -> Result<Submitted> {
        let mut event = main.clone();
        let Outputs { queue, out, out_is_taken, mut made, .. } = self.outputs;
        if let Some(out) = out {
            let Some(Made::Now(first)) = made.first_mut() else { return Err(no_out()) };
            if !out_is_taken {
                let copied = crate::assign(&out, &*first).on(&queue).after(&[event]).launch();
                event = copied.inspect_err(|_| abandon(&main))?.event;
            }
            *first = out;
        }
        Ok(Submitted { main, event, made, marker: PhantomData })
    }
}

/// Stops the command of a call that is refused after all: its caller may free the inputs.
fn abandon(event: &Event) {
    event.cancel();
    // Inside a command a wait is refused, but one that is running ends without anyone's help.
    while event.status() == Status::Running && event.wait().is_err() {
        std::thread::yield_now();
    }
}

pub(super) fn no_out() -> crate::Error {
    Fault::Unsupported.of("out", "the shape of this function's result is not known in advance")
}

impl Outputs {
    /// `out`, if the next result goes there. It is an error if that result does not suit it.
    fn check_out(&self, dtype: DType, shape: &[usize]) -> Result<Option<&Array>> {
        let Some(out) = self.out.as_ref().filter(|_| self.made.is_empty()) else { return Ok(None) };
        check_out((out.dtype(), out.shape()), (dtype, shape), self.may_wrap)?;
        Ok(Some(out))
    }

    /// `out`, if the next result can be written straight into it.
    fn claim_out(&mut self, dtype: DType, shape: &[usize]) -> Result<Option<Array>> {
        let out = self
            .check_out(dtype, shape)?
            .filter(|out| self.out_is_clear && out.dtype() == dtype)
            .cloned();
        self.out_is_taken |= out.is_some();
        Ok(out)
    }

    /// As [`Arrays::output`], in recycled memory that is taken when the command starts.
    pub fn recycled(&mut self, dtype: DType, layout: Layout) -> Result<Array> {
        let out = match layout.is_row_major() {
            true => self.claim_out(dtype, layout.shape())?,
            false => self.check_out(dtype, layout.shape()).map(|_| None)?,
        };
        let array = match out {
            Some(out) => out,
            None => Array::deferred(&self.queue, self.kind, dtype, layout)?,
        };
        self.made.push(Made::Now(array.clone()));
        Ok(array)
    }
}

/// A queued call: its event, and its results.
pub struct Submitted<R = Vec<Array>> {
    /// The command that computes. It is not the last if a copy into `out` follows.
    main: Event,
    event: Event,
    made: Vec<Made>,
    marker: PhantomData<fn() -> R>,
}

impl<R: Results> Submitted<R> {
    /// The event of the call's last command.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Cancels the call. Returns the event of its running command, which stops at its next chunk.
    pub fn cancel(&self) -> Option<&Event> {
        let commands = [&self.main, &self.event];
        commands.iter().for_each(|event| event.cancel());
        commands.into_iter().find(|event| event.status() == Status::Running)
    }

    /// The number of results.
    pub fn count(&self) -> usize {
        self.made.len()
    }

    /// Whether [`results`](Self::results) would return without waiting.
    pub fn is_shaped(&self) -> bool {
        self.made.iter().all(|made| matches!(made, Made::Now(_)))
    }

    /// The results. This waits only if the shape of one depends on the values.
    pub fn results(&self) -> Result<R> {
        if !self.is_shaped() {
            self.event.wait()?;
        }
        let arrays = self.made.iter().map(|made| match made {
            Made::Now(array) => Ok(array),
            Made::Later(slot) => {
                slot.get().ok_or_else(|| Fault::Value.of("event", "it is not that of this call"))
            }
        });
        R::from_arrays(arrays.map(|array| array.cloned()).collect::<Result<_>>()?)
    }

    pub(super) fn typed<T>(self) -> Submitted<T> {
        Submitted { main: self.main, event: self.event, made: self.made, marker: PhantomData }
    }
}
