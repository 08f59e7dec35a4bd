//! Your own CubeCL kernels on a GPU's queue.

pub(crate) mod copying;
pub(crate) mod correlate;
pub(crate) mod counts;
pub(crate) mod covariance;
pub(crate) mod density;
pub(crate) mod distances;
pub(crate) mod elementwise;
mod entries;
pub(crate) mod indexing;
mod io;
pub(crate) mod order;
pub(crate) mod reductions;

pub(crate) use entries::has_entry;
pub(crate) use io::{Inputs, Output, bits_of, item_of, restrided};
use quernel_gpu::Card;
pub use quernel_gpu::{Abilities, Client, Item, Session, Tensor, cubecl, with_client};

use crate::call::check_device;
use crate::{Array, DType, Device, Event, Fault, Layout, Queue, Result};

/// What a GPU can do. This starts its driver.
pub fn abilities(device: &Device) -> Result<Abilities> {
    Card::of(device)?.abilities()
}

/// Queues `body`, which launches kernels that read `inputs` and may read and write `outputs`.
///
/// It receives them as tensors, in that order, once they are on the GPU. The event ends when its
/// kernels have.
pub fn submit(
    queue: &Queue,
    depends: &[Event],
    inputs: &[&Array],
    outputs: &[&Array],
    body: impl Fn(&Session<'_>, &[Tensor], &[Tensor]) -> Result<()> + Send + Sync + 'static,
) -> Result<Event> {
    let card = Card::of(queue.device())?;
    let describe = |name, arrays: &[&Array]| -> Result<Vec<(Item, Layout)>> {
        let describe = |array: &&Array| {
            check_device(name, array, queue)?;
            let cause = |dtype: DType| format!("a GPU has no {dtype} elements");
            let item =
                item_of(array.dtype()).ok_or_else(|| Fault::Type.of(name, cause(array.dtype())))?;
            Ok((item, array.layout().clone()))
        };
        arrays.iter().map(describe).collect()
    };
    let described = [describe("inputs", inputs)?, describe("outputs", outputs)?];
    outputs.iter().try_for_each(|output| output.check_writable("outputs"))?;
    let reads = inputs.iter().map(|input| input.memory().read()).collect();
    let writes = outputs.iter().map(|output| output.memory().write()).collect();
    queue.command().after(depends).offload(reads, writes, move |cx, reads, writes| {
        let [inputs, outputs] =
            [(reads, &described[0]), (writes, &described[1])].map(|(places, arrays)| {
                let tensors = places
                    .iter()
                    .zip(arrays)
                    .map(|(at, (item, layout))| Tensor::placed(at, *item, layout));
                tensors.collect::<Result<Vec<_>>>()
            });
        let (inputs, outputs) = (inputs?, outputs?);
        card.session(Some(cx), |session| body(session, &inputs, &outputs))
    })
}
