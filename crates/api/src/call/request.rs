//! What a built-in function validates, and how its body then gets to run.

mod block;
#[cfg(feature = "gpu")]
mod gpu;
mod submit;

use quernel_kernels::{Dims, Layout};
use smallvec::SmallVec;

use super::arrays::Outputs;
use super::out::{Filling, Out};
use super::results::Made;
use super::{Arrays, Input, Inputs, Operand, Output};
use crate::registry::{self, Params, Signature};
use crate::{Array, Cx, DType, Event, Function, HostArray, Queue, Result};

/// An input as validation sees it: everything but the values.
#[derive(Clone, Copy)]
pub(crate) struct Argument<'a> {
    pub name: &'static str,
    pub dtype: DType,
    pub layout: &'a Layout,
}

impl<'a> Argument<'a> {
    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        self.layout.shape()
    }
}

/// A result that validation has declared.
pub(super) enum Declared {
    Shaped(DType, Layout),
    Unshaped(DType),
    /// The call's `out`, written in place through its own strides.
    Target {
        whole: bool,
    },
    /// As `Target`, where `out` is also the first input.
    FirstInput,
}

/// What a blocking call waits for, if the queue must order it.
pub(super) struct Ordered<'a> {
    pub operands: &'a [Option<Operand<'a>>],
    pub depends: &'a [Event],
}

pub(super) enum Road<'a> {
    Submit {
        arrays: &'a [Option<Array>],
        depends: &'a [Event],
        declared: &'a mut Vec<Declared>,
        outputs: &'a mut Outputs,
        event: &'a mut Event,
    },
    /// Results are allocated as they are declared.
    Block {
        command: Option<&'a Ordered<'a>>,
        interrupt: Option<&'a dyn Fn() -> bool>,
        made: &'a mut Made,
        room: &'a mut [u8],
        out: Option<Out<'a>>,
    },
}

/// One call of a built-in function. Its body declares each result in order, then calls [`run`](Self::run).
pub(crate) struct Request<'a> {
    pub(super) signature: &'static Signature,
    pub(super) result_dtype: DType,
    pub(super) queue: &'a Queue,
    pub(super) inputs: &'a [Option<Input<'a>>],
    pub(super) params: &'a Params,
    pub(super) road: Road<'a>,
}

/// The function pointer of every built-in entry.
pub(crate) fn launch(
    function: Function,
    queue: &Queue,
    arrays: &mut Arrays,
    params: &Params,
    depends: &[Event],
) -> Result<Event> {
    let Arrays { signature, result_dtype, inputs: arrays, outputs } = arrays;
    if *signature != function.signature() {
        let cause = format!("they were made for {}, not {}", signature.name, function.name());
        return Err(crate::Fault::Value.of("arrays", cause));
    }
    let described: SmallVec<[_; 4]> =
        arrays.iter().map(|array| array.as_ref().map(Input::unread)).collect();
    let (mut event, declared) = (Event::done(), &mut Vec::new());
    let road = Road::Submit { arrays, depends, declared, outputs, event: &mut event };
    let (result_dtype, inputs) = (*result_dtype, &*described);
    (function.builtin().body)(&mut Request {
        signature,
        result_dtype,
        queue,
        inputs,
        params,
        road,
    })?;
    Ok(event)
}

impl<'a> Request<'a> {
    /// The names of the function's arguments.
    pub fn signature(&self) -> &'static Signature {
        self.signature
    }

    /// The parameters.
    #[inline]
    pub fn params(&self) -> &'a Params {
        self.params
    }

    /// The entry's result type.
    #[inline]
    pub fn result_dtype(&self) -> DType {
        self.result_dtype
    }

    /// An input that may be absent, by its place in the signature.
    #[inline(always)]
    pub fn optional(&self, position: usize) -> Option<Argument<'a>> {
        let Input { dtype, layout, .. } = *self.inputs.get(position)?.as_ref()?;
        // Cannot panic, so that a name that only errors use costs nothing.
        let name = self.signature.inputs.get(position).copied().unwrap_or_default();
        Some(Argument { name, dtype, layout })
    }

    /// A required input, by its place in the signature.
    #[inline(always)]
    pub fn input(&self, position: usize) -> Result<Argument<'a>> {
        match self.optional(position) {
            Some(argument) => Ok(argument),
            None => Err(registry::missing(self.signature.inputs[position])),
        }
    }

    /// The element type of the call's `out`, if it has one.
    #[inline]
    pub fn out_dtype(&self) -> Option<DType> {
        match &self.road {
            Road::Submit { outputs, .. } => outputs.out.as_ref().map(Array::dtype),
            Road::Block { out, .. } => out.as_ref().map(|out| out.dtype),
        }
    }

    /// Whether the call is on a GPU's queue.
    #[inline]
    pub fn is_on_gpu(&self) -> bool {
        self.queue.is_gpu()
    }

    /// Lets an integer result wrap into a narrower `out`, which is otherwise refused.
    #[inline]
    pub fn allow_wrapping(&mut self) {
        match &mut self.road {
            Road::Submit { outputs, .. } => outputs.may_wrap = true,
            Road::Block { out, .. } => out.iter_mut().for_each(|out| out.may_wrap = true),
        }
    }

    /// Declares the next result, which is row-major.
    #[inline(always)]
    pub fn output(&mut self, dtype: DType, shape: &[usize]) -> Result<()> {
        match &mut self.road {
            Road::Block { made, out: None, .. } if shape.is_empty() => {
                made.add_scalar(dtype);
                Ok(())
            }
            _ => self.dense_output(dtype, shape, false),
        }
    }

    /// As [`output`](Self::output), but column-major unless the call has an `out`. The body writes
    /// through the result's layout.
    #[inline(always)]
    pub fn output_by_columns(&mut self, dtype: DType, shape: &[usize]) -> Result<()> {
        self.dense_output(dtype, shape, self.out_dtype().is_none())
    }

    /// Declares the next result, which is column-major or else row-major, whatever any `out` is.
    #[inline(never)]
    pub fn dense_output(&mut self, dtype: DType, shape: &[usize], by_columns: bool) -> Result<()> {
        match &mut self.road {
            Road::Block { made, out, .. } => {
                if let Some(out) = out
                    && made.is_empty()
                    && out.accept(dtype, shape, by_columns)?
                {
                    made.add_scalar(dtype);
                    return Ok(());
                }
                made.add(self.queue.device(), dtype, shape, by_columns)
            }
            Road::Submit { declared, .. } => {
                declared.push(Declared::Shaped(dtype, Layout::dense(shape, by_columns)?));
                Ok(())
            }
        }
    }

    /// Declares the next result, whose shape depends on the values. The body allocates it.
    pub fn unshaped_output(&mut self, dtype: DType) {
        match &mut self.road {
            Road::Block { made, .. } => made.hold(HostArray::empty(dtype)),
            Road::Submit { declared, .. } => declared.push(Declared::Unshaped(dtype)),
        }
    }

    /// Declares that the body changes the call's `out` in place, and returns its type and shape.
    ///
    /// `whole` promises that it writes every element and reads none.
    pub fn target(&mut self, whole: bool) -> Result<(DType, Dims)> {
        if let Road::Block { made, out: Some(out), .. } = &mut self.road {
            out.filling = Some(if whole { Filling::Whole } else { Filling::Update });
            made.add_scalar(out.dtype);
            return Ok((out.dtype, out.layout.shape().into()));
        }
        let Road::Submit { outputs: Outputs { out: Some(out), .. }, declared, .. } = &mut self.road
        else {
            return Err(registry::missing("out"));
        };
        declared.push(Declared::Target { whole });
        Ok((out.dtype(), out.shape().into()))
    }

    /// If the call's `out` is its first input and has `shape`, declares it as the target.
    ///
    /// The body then finds that input in its result, and not among its inputs.
    #[inline]
    pub fn target_first_input(&mut self, shape: &[usize]) -> bool {
        let Road::Submit { outputs: Outputs { out: Some(out), .. }, arrays, declared, .. } =
            &mut self.road
        else {
            return false;
        };
        let first = arrays.first().and_then(Option::as_ref);
        let start = |array: &Array| array.memory().slice(0..1).ok();
        let is_out = first.is_some_and(|first| {
            (first.dtype(), first.layout(), shape) == (out.dtype(), out.layout(), out.shape())
                && start(first).zip(start(out)).is_some_and(|(first, out)| first.overlaps(&out))
        });
        if is_out {
            declared.push(Declared::FirstInput);
        }
        is_out
    }

    /// Runs `body` now, or queues it, as the caller chose.
    #[inline]
    pub fn run(
        &mut self,
        body: impl Fn(&Cx<'_>, &Inputs<'_>, &mut [Output<'_>]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        match self.road {
            Road::Submit { .. } => self.submit(Box::new(body)),
            Road::Block { .. } => self.block(&body),
        }
    }
}

type Body<'a> = dyn Fn(&Cx<'_>, &Inputs<'_>, &mut [Output<'_>]) -> Result<()> + Send + Sync + 'a;
