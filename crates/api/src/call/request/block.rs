//! How a validated request runs while its caller waits.

use smallvec::SmallVec;

use super::{Body, Request, Road};
use crate::call::arrays::no_out;
use crate::call::out::{Filling, Out, Place};
use crate::call::{HostResults, Input, Inputs, Operand, Output, check_device};
use crate::{Cx, DType, HostArray, Result};

impl Request<'_> {
    pub(super) fn block(&mut self, body: &Body<'_>) -> Result<()> {
        let Road::Block { interrupt, results, out } = &mut self.road else { unreachable!() };
        let operands = self.inputs;
        if out.as_ref().is_some_and(|out| out.filling.is_none()) {
            return Err(no_out());
        }
        let tracked = operands.iter().any(|operand| matches!(operand, Some(Operand::Array(_))))
            || matches!(out, Some(Out { memory: Place::Tracked(_), .. }));
        if tracked || !self.depends.is_empty() || !self.queue.allows_direct() {
            return self.block_as_command(body);
        }
        // An error is set aside, since passing a whole `Result` up would be a copy on every call.
        let mut failure = None;
        self.queue.direct(*interrupt, |cx| {
            if let Err(error) = run(cx, body, (operands, &[]), results, (out, None)) {
                failure = Some(error);
            }
            Ok(())
        })?;
        failure.map_or(Ok(()), Err)
    }

    #[inline(never)]
    fn block_as_command(&mut self, body: &Body<'_>) -> Result<()> {
        let Road::Block { results, out, .. } = &mut self.road else { unreachable!() };
        let (operands, mut reads) = (self.inputs, SmallVec::<[_; 4]>::new());
        for (name, operand) in self.signature.inputs.iter().zip(operands) {
            if let Some(array) = operand.as_ref().and_then(Operand::array) {
                check_device(name, array, self.queue)?;
                reads.push(array.memory().read());
            }
        }
        let mut writes = SmallVec::<[_; 2]>::new();
        if let Some(out @ Out { memory: Place::Tracked(array), .. }) = &*out {
            check_device("out", array, self.queue)?;
            writes.push(out.claim(array));
        }
        let command = self.queue.run().after(self.depends).named(self.signature.name);
        command.builtin_once((reads, writes), |cx, (reads, writes)| {
            run(cx, body, (operands, &reads), results, (out, writes.into_iter().next()))
        })
    }
}

/// Adds a 0-d result. The first is built where it will stay.
#[inline(always)]
pub(super) fn add_result(results: &mut HostResults, dtype: DType) -> &mut HostArray<'static> {
    if results.is_empty() && !results.spilled() {
        std::mem::forget(std::mem::replace(
            results,
            HostResults::from_buf([HostArray::zero(dtype)]),
        ));
    } else {
        results.push(HostArray::zero(dtype));
    }
    results.last_mut().expect("one was just added")
}

/// Runs a body. `reads` is the memory of the operands that are arrays, and `claimed` that of `out`.
#[inline(always)]
fn run(
    cx: &Cx<'_>,
    body: &Body<'_>,
    (operands, reads): (&[Option<Operand<'_>>], &[&[u8]]),
    results: &mut HostResults,
    (out, claimed): (&mut Option<Out<'_>>, Option<&mut [u8]>),
) -> Result<()> {
    let mut reads = reads.iter();
    let mut few = [None, None, None, None];
    let mut many = Vec::new();
    let inputs = match few.get_mut(..operands.len()) {
        Some(few) => few,
        None => {
            many.resize(operands.len(), None);
            &mut many[..]
        }
    };
    for (input, operand) in inputs.iter_mut().zip(operands) {
        match operand {
            Some(Operand::Host(host)) => *input = Some(host.into()),
            Some(array) => {
                let bytes = reads.next().expect("one read an array");
                *input = Some(Input { dtype: array.dtype(), layout: array.layout(), bytes });
            }
            None => {}
        }
    }
    let inputs = Inputs(inputs);
    match (results.as_mut_slice(), out) {
        ([only], None) => body(cx, &inputs, &mut [Output::Owned(only)]),
        (results, out) => run_several(cx, body, &inputs, results, (out.as_mut(), claimed)),
    }
}

/// As [`run`], for several results or an `out`.
#[inline(never)]
fn run_several(
    cx: &Cx<'_>,
    body: &Body<'_>,
    inputs: &Inputs<'_>,
    results: &mut [HostArray<'static>],
    (out, claimed): (Option<&mut Out<'_>>, Option<&mut [u8]>),
) -> Result<()> {
    let mut outputs: SmallVec<[_; 3]> = results.iter_mut().map(Output::Owned).collect();
    match out {
        Some(out) if out.filling == Some(Filling::Copied) => {
            body(cx, inputs, &mut outputs)?;
            drop(outputs);
            out.output(claimed).copy_from(cx, (&results[0]).into())
        }
        Some(out) => {
            outputs[0] = out.output(claimed);
            body(cx, inputs, &mut outputs)
        }
        None => body(cx, inputs, &mut outputs),
    }
}
