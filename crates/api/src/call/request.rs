//! What a built-in function validates, and how its body then gets to run.

mod block;
#[cfg(feature = "gpu")]
mod gpu;
mod submit;

use std::borrow::Cow;

use quernel_kernels::{Dims, Layout};
use smallvec::SmallVec;

use super::arrays::Outputs;
use super::out::{Filling, Out};
use super::{Arrays, HostResults, Inputs, Invocation, Operand, Output};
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
enum Declared {
    Shaped(DType, Layout),
    Unshaped(DType),
    /// The call's `out`, written in place through its own strides.
    Target {
        whole: bool,
    },
    /// As `Target`, where `out` is also the first input.
    FirstInput,
}

pub(super) enum Road<'a> {
    Submit {
        outputs: &'a mut Outputs,
        event: &'a mut Event,
    },
    Block {
        interrupt: Option<&'a dyn Fn() -> bool>,
        results: &'a mut HostResults,
        out: Option<Out<'a>>,
    },
}

/// One call of a built-in function. Its body declares each result in order, then calls [`run`](Self::run).
pub(crate) struct Request<'a> {
    signature: &'static Signature,
    result_dtype: DType,
    queue: &'a Queue,
    depends: &'a [Event],
    inputs: &'a [Option<Operand<'a>>],
    params: &'a Params,
    /// The results of a submitted call. A blocking one allocates them as they are declared.
    declared: Vec<Declared>,
    road: Road<'a>,
}

/// The function pointer of every built-in entry.
pub(crate) fn launch(
    function: Function,
    queue: &Queue,
    arrays: &mut Arrays,
    params: &Params,
    depends: &[Event],
) -> Result<Event> {
    let Arrays { signature, result_dtype, inputs, outputs } = arrays;
    if *signature != function.signature() {
        let cause = format!("they were made for {}, not {}", signature.name, function.name());
        return Err(crate::Fault::Value.of("arrays", cause));
    }
    let inputs: SmallVec<[_; 4]> =
        inputs.iter().map(|input| input.as_ref().map(Cow::Borrowed).map(Operand::Array)).collect();
    let mut event = Event::done();
    let (declared, road) = (Vec::new(), Road::Submit { outputs, event: &mut event });
    let result_dtype = *result_dtype;
    (function.builtin().body)(&mut Request {
        signature,
        result_dtype,
        queue,
        depends,
        inputs: &inputs,
        params,
        declared,
        road,
    })?;
    Ok(event)
}

impl<'a> Request<'a> {
    #[inline(always)]
    pub(super) fn blocking(
        (signature, result_dtype): (&'static Signature, DType),
        queue: &'a Queue,
        call: &'a Invocation<'_>,
        road: Road<'a>,
    ) -> Self {
        Self {
            signature,
            result_dtype,
            queue,
            depends: call.depends,
            inputs: call.inputs.as_slice(),
            params: call.lent_params.unwrap_or(&call.params),
            declared: Vec::new(),
            road,
        }
    }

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
        let operand = self.inputs.get(position)?.as_ref()?;
        Some(Argument {
            name: self.signature.inputs[position],
            dtype: operand.dtype(),
            layout: operand.layout(),
        })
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
            Road::Block { results, out: None, .. } if shape.is_empty() => {
                block::add_result(results, dtype);
                Ok(())
            }
            _ => self.shaped_output(dtype, shape),
        }
    }

    fn shaped_output(&mut self, dtype: DType, shape: &[usize]) -> Result<()> {
        match &mut self.road {
            Road::Block { results, out, .. } => {
                let first_out = out.as_mut().filter(|_| results.is_empty());
                let in_place = first_out.map_or(Ok(false), |out| out.accept(dtype, shape))?;
                let result = block::add_result(results, dtype);
                if !in_place {
                    result.allocate(self.queue.device(), shape)?;
                }
            }
            Road::Submit { .. } => {
                self.declared.push(Declared::Shaped(dtype, Layout::row_major(shape)?))
            }
        }
        Ok(())
    }

    /// As [`output`](Self::output), but column-major unless the call has an `out`. The body writes
    /// through the result's layout.
    pub fn output_by_columns(&mut self, dtype: DType, shape: &[usize]) -> Result<()> {
        if self.out_dtype().is_some() {
            return self.output(dtype, shape);
        }
        match &mut self.road {
            Road::Block { results, .. } => {
                let result = block::add_result(results, dtype);
                result.reserve(self.queue.device(), shape)?;
                result.layout = Layout::column_major(shape)?;
            }
            Road::Submit { .. } => {
                self.declared.push(Declared::Shaped(dtype, Layout::column_major(shape)?))
            }
        }
        Ok(())
    }

    /// Declares the next result, whose shape depends on the values. The body allocates it.
    pub fn unshaped_output(&mut self, dtype: DType) {
        match &mut self.road {
            Road::Block { results, .. } => results.push(HostArray::empty(dtype)),
            Road::Submit { .. } => self.declared.push(Declared::Unshaped(dtype)),
        }
    }

    /// Declares that the body changes the call's `out` in place, and returns its type and shape.
    ///
    /// `whole` promises that it writes every element and reads none.
    pub fn target(&mut self, whole: bool) -> Result<(DType, Dims)> {
        if let Road::Block { results, out: Some(out), .. } = &mut self.road {
            out.filling = Some(if whole { Filling::Whole } else { Filling::Update });
            block::add_result(results, out.dtype);
            return Ok((out.dtype, out.layout.shape().into()));
        }
        let Road::Submit { outputs: Outputs { out: Some(out), .. }, .. } = &self.road else {
            return Err(registry::missing("out"));
        };
        self.declared.push(Declared::Target { whole });
        Ok((out.dtype(), out.shape().into()))
    }

    /// If the call's `out` is its first input and has `shape`, declares it as the target.
    ///
    /// The body then finds that input in its result, and not among its inputs.
    pub fn target_first_input(&mut self, shape: &[usize]) -> bool {
        let Road::Submit { outputs: Outputs { out: Some(out), .. }, .. } = &self.road else {
            return false;
        };
        let first = self.inputs.first().and_then(Option::as_ref).and_then(Operand::array);
        let start = |array: &Array| array.memory().slice(0..1).ok();
        let is_out = first.is_some_and(|first| {
            (first.dtype(), first.layout(), shape) == (out.dtype(), out.layout(), out.shape())
                && start(first).zip(start(out)).is_some_and(|(first, out)| first.overlaps(&out))
        });
        if is_out {
            self.declared.push(Declared::FirstInput);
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
