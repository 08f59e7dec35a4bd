//! How a validated request becomes a command on a GPU.

use quernel_gpu::{Card, Session, Tensor};
use quernel_queue::backend::{self, Placed};

use super::Request;
use super::submit::{Claimed, Place};
use crate::gpu::{Inputs, Output, item_of};
use crate::{Array, DType, Device, Error, Fault, Layout, Result};

impl Request<'_> {
    /// The error for an argument that the function takes only on the CPU.
    pub fn not_on_gpu(&self, name: &'static str, what: &str) -> Error {
        not_taken(self.signature.name, self.queue.device(), name, what)
    }

    /// As [`run_on_gpu`](Self::run_on_gpu), for a body whose unsupported arguments show only in
    /// their values. Its errors of that kind say what it found, and this adds the function and device.
    pub fn run_or_refuse_on_gpu(
        &mut self,
        body: impl Fn(&Session<'_>, &Inputs, &mut [Output]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let (function, device) = (self.signature.name, self.queue.device().clone());
        self.run_on_gpu(move |session, inputs, outputs| match body(session, inputs, outputs) {
            Err(Error::Argument(refusal)) if refusal.fault == Fault::Unsupported => {
                let (name, cause) = (refusal.name, &refusal.cause);
                Err(not_taken(function, &device, name, cause))
            }
            other => other,
        })
    }

    /// As [`run`](Self::run), on a GPU's queue.
    pub fn run_on_gpu(
        &mut self,
        body: impl Fn(&Session<'_>, &Inputs, &mut [Output]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.offload(Box::new(body))
    }

    fn offload(&mut self, body: Box<Body>) -> Result<()> {
        let (function, device) = (self.signature.name, self.queue.device().clone());
        let card = Card::of(&device)?;
        self.queue_with(|command, Claimed { reads, writes, described, places }| {
            command.leaf().offload(reads, writes, move |cx, reads, writes| {
                let abilities = card.abilities()?;
                let tensor = |at: Option<&Placed>, dtype: DType, layout: &Layout| {
                    let item = item_of(dtype).filter(|&item| abilities.has(item));
                    let cause = || format!("{function} has no entry for {dtype} on {device}");
                    let item = item.ok_or_else(|| Fault::Type.of("dtype", cause()))?;
                    Tensor::placed(at.expect("each array is claimed"), item, layout)
                };
                let (mut reads, mut writes) = (reads.iter(), writes.iter());
                let inputs = described.iter().map(|input| {
                    input
                        .as_ref()
                        .map(|(dtype, layout)| tensor(reads.next(), *dtype, layout))
                        .transpose()
                });
                let inputs = Inputs::new(inputs.collect::<Result<_>>()?);
                let outputs = places.iter().map(|place| match place {
                    Place::Tracked(dtype, layout) => {
                        tensor(writes.next(), *dtype, layout).map(Some)
                    }
                    Place::Later { .. } => Ok(None),
                });
                let mut outputs =
                    outputs.map(|made| made.map(Output::new)).collect::<Result<Vec<_>>>()?;
                card.session(Some(cx), |session| body(session, &inputs, &mut outputs))?;
                places.iter().zip(&outputs).try_for_each(|(place, output)| deliver(place, output))
            })
        })
    }
}

type Body = dyn Fn(&Session<'_>, &Inputs, &mut [Output]) -> Result<()> + Send + Sync;

fn not_taken(function: &str, device: &Device, name: &'static str, what: &str) -> Error {
    Fault::Unsupported.of(name, format!("{function} does not take {what} on {device}"))
}

fn deliver(place: &Place, output: &Output) -> Result<()> {
    let Place::Later { dtype, .. } = place else { return Ok(()) };
    let tensor = output.tensor();
    place.deliver(|queue, kind| {
        let bytes = tensor.layout().span().end * dtype.size();
        let memory = backend::from_resident(queue.device(), tensor.resident(), bytes, kind);
        Array::from_bytes(queue, &memory, *dtype, tensor.layout())
    })
}
