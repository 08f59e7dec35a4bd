//! How a validated request runs while its caller waits.

use smallvec::SmallVec;

use super::{Body, Ordered, Request, Road};
use crate::call::arrays::no_out;
use crate::call::out::{Filling, Out, Place};
use crate::call::results::Made;
use crate::call::{Inputs, Operand, check_device};
use crate::{Cx, Result};

impl Request<'_> {
    pub(super) fn block(&mut self, body: &Body<'_>) -> Result<()> {
        let Road::Block { command, interrupt, made, room, out } = &mut self.road else {
            unreachable!()
        };
        if out.as_ref().is_some_and(|out| out.filling.is_none()) {
            return Err(no_out());
        }
        if let Some(call) = *command {
            return self.block_as_command(call, body);
        }
        let inputs = &Inputs(self.inputs);
        // An error is set aside, since passing a whole `Result` up would be a copy on every call.
        let mut failure = None;
        self.queue.direct(*interrupt, |cx| {
            let outcome = match (made.only(room), &out) {
                (Some(only), None) => body(cx, inputs, &mut [only]),
                _ => run(cx, body, inputs, (made, room), (out.as_mut(), None)),
            };
            if let Err(error) = outcome {
                failure = Some(error);
            }
            Ok(())
        })?;
        failure.map_or(Ok(()), Err)
    }

    #[inline(never)]
    fn block_as_command(&mut self, call: &Ordered<'_>, body: &Body<'_>) -> Result<()> {
        let Road::Block { made, room, out, .. } = &mut self.road else { unreachable!() };
        let (mut reads, mut positions) = (SmallVec::<[_; 4]>::new(), SmallVec::<[_; 4]>::new());
        for (position, operand) in call.operands.iter().enumerate() {
            if let Some(array) = operand.as_ref().and_then(Operand::array) {
                check_device(self.signature.inputs[position], array, self.queue)?;
                reads.push(array.memory().read());
                positions.push(position);
            }
        }
        let mut writes = SmallVec::<[_; 2]>::new();
        if let Some(out @ Out { memory: Place::Tracked(array), .. }) = &*out {
            check_device("out", array, self.queue)?;
            writes.push(out.claim(array));
        }
        let command = self.queue.run().after(call.depends).named(self.signature.name);
        command.builtin_once((reads, writes), |cx, (reads, writes)| {
            let mut inputs = SmallVec::<[_; 4]>::from_slice(self.inputs);
            for (position, bytes) in positions.into_iter().zip(reads) {
                inputs[position].as_mut().expect("an array is an input").bytes = bytes;
            }
            run(cx, body, &Inputs(&inputs), (made, room), (out.as_mut(), writes.into_iter().next()))
        })
    }
}

/// Runs a body. `claimed` is the memory of `out`, if that is tracked.
#[inline(never)]
fn run(
    cx: &Cx<'_>,
    body: &Body<'_>,
    inputs: &Inputs<'_>,
    (made, room): (&mut Made, &mut [u8]),
    (out, claimed): (Option<&mut Out<'_>>, Option<&mut [u8]>),
) -> Result<()> {
    let mut outputs = SmallVec::<[_; 3]>::new();
    made.each(room).for_each(|output| outputs.push(output));
    match out {
        Some(out) if out.filling == Some(Filling::Copied) => {
            body(cx, inputs, &mut outputs)?;
            out.output(claimed).copy_from(cx, outputs[0].written())
        }
        Some(out) => {
            outputs[0] = out.output(claimed);
            body(cx, inputs, &mut outputs)
        }
        None => body(cx, inputs, &mut outputs),
    }
}
