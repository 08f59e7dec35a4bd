//! Commands whose memory is, or goes, on an accelerator.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Command, Mode};
use crate::device::accelerator::Accelerator;
use crate::memory::backend::{self, produce};
use crate::memory::{Intent, Placed, Unplaced};
use crate::{Cx, Fault, Read, Result, Usm, Write};

type Reads = SmallVec<[Read<u8>; 4]>;
type Writes = SmallVec<[Write<u8>; 2]>;

impl<'env, M: Mode> Command<'_, 'env, M> {
    /// Brings memory to the queue's accelerator, and runs `body` with where it lies there.
    ///
    /// The body returns once the accelerator has finished with the memory.
    #[doc(hidden)]
    pub fn offload(
        self,
        reads: Reads,
        writes: Writes,
        body: impl Fn(&Cx<'_>, &[Placed], &[Placed]) -> Result<()> + Send + Sync + 'env,
    ) -> Result<M::Output> {
        let device = self.spec.queue.device();
        let Some(accelerator) = device.accelerator().cloned() else {
            return Err(Fault::Unsupported.of("queue", format!("{device} is not a GPU")));
        };
        self.portable().reusable("offload", Unplaced((reads, writes)), move |cx, access| {
            let (reads, writes) = &access.0;
            let inputs = reads.iter().map(|read| read.0.place(&accelerator, Intent::Read));
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            let outputs = writes.iter().map(|write| write.0.place(&accelerator, write.1));
            let outputs = outputs.collect::<Result<Vec<_>>>()?;
            body(cx, &inputs, &outputs)?;
            writes.iter().zip(&outputs).try_for_each(|(write, at)| write.0.placed(&accelerator, at))
        })
    }

    /// A copy of which either side belongs to an accelerator.
    pub(super) fn copy_across(self, from: Usm<u8>, to: Usm<u8>) -> Result<M::Output> {
        let host = self.spec.queue.device().host()?.clone();
        self.leaf().reusable("copy", Unplaced((from.read(), produce(&to))), move |_, access| {
            let (from, to) = (&access.0.0.0, &access.0.1.0);
            match (from.home(), to.home()) {
                (Some(here), Some(there)) if Arc::ptr_eq(here, there) => {
                    let source = from.place(here, Intent::Read)?;
                    let range = source.offset..source.offset + from.len();
                    produce_on(here, to, |at| {
                        here.copy(&source.resident, range, &at.resident, at.offset)
                    })
                }
                (Some(_), Some(_)) => {
                    let mut between = backend::recycled(&host, from.len())?;
                    from.load(&mut between)?;
                    to.store(&between, true)
                }
                (None, Some(_)) => from.view_on_host(|from| to.store(from, true)),
                (_, None) => to.produce_on_host(|to| from.load(to)),
            }
        })
    }

    /// A fill of memory that rests on `accelerator`.
    pub(super) fn fill_across(
        self,
        accelerator: Arc<dyn Accelerator>,
        to: Usm<u8>,
        pattern: Vec<u8>,
    ) -> Result<M::Output> {
        self.leaf().reusable("fill", Unplaced(produce(&to)), move |_, access| {
            let to = &access.0.0;
            produce_on(&accelerator, to, |at| {
                accelerator.fill(&at.resident, at.offset..at.offset + to.len(), &pattern)
            })
        })
    }
}

fn produce_on(
    accelerator: &Arc<dyn Accelerator>,
    to: &Usm<u8>,
    write: impl FnOnce(&Placed) -> Result<()>,
) -> Result<()> {
    let at = to.place(accelerator, Intent::Produce)?;
    write(&at)?;
    to.placed(accelerator, &at)
}
