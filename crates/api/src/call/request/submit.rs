//! How a validated request becomes a queued command.

use std::sync::{Arc, OnceLock};

use quernel_kernels::Layout;
use quernel_queue::backend;
use smallvec::SmallVec;

use super::{Body, Declared, Request, Road};
use crate::call::arrays::{Made, no_out};
use crate::call::{Input, Inputs, Output};
use crate::{Array, Command, Cx, DType, Event, Fault, HostArray, Queue, Result, UsmType};
use quernel_queue::access::{Read, Write};

/// The memory that a command names, and what it holds.
pub(super) struct Claimed {
    /// One for each input that is given.
    pub reads: SmallVec<[Read<u8>; 4]>,
    /// One for each result whose shape is known.
    pub writes: SmallVec<[Write<u8>; 2]>,
    pub described: Vec<Option<(DType, Layout)>>,
    pub places: Vec<Place>,
}

impl Request<'_> {
    pub(super) fn submit(&mut self, body: Box<Body<'static>>) -> Result<()> {
        if self.queue.is_gpu() {
            let cause = format!("{} cannot run on {}", self.signature.name, self.queue.device());
            return Err(Fault::Unsupported.of("queue", cause));
        }
        self.queue_with(|command, Claimed { reads, writes, described, places }| {
            command.builtin((reads, writes), move |cx, (reads, writes)| {
                run_tracked(cx, &body, &described, &reads, &places, writes)
            })
        })
    }

    /// Allocates the results, and lets `verb` submit the command.
    pub(super) fn queue_with(
        &mut self,
        verb: impl FnOnce(Command<'_, 'static>, Claimed) -> Result<Event>,
    ) -> Result<()> {
        let claimed = self.claim()?;
        let Road::Submit { event, depends, .. } = &mut self.road else { unreachable!() };
        **event = verb(self.queue.command().after(*depends).named(self.signature.name), claimed)?;
        Ok(())
    }

    fn claim(&mut self) -> Result<Claimed> {
        let Road::Submit { arrays, depends, declared, outputs, .. } = &mut self.road else {
            unreachable!()
        };
        let mut writes = SmallVec::<[Write<u8>; 2]>::new();
        let mut places = Vec::with_capacity(declared.len());
        let mut target = None;
        let skipped = usize::from(matches!(declared.first(), Some(Declared::FirstInput)));
        for declared in declared.drain(..) {
            let (array, whole) = match declared {
                Declared::Shaped(dtype, layout) => (outputs.recycled(dtype, layout)?, true),
                Declared::Target { .. } | Declared::FirstInput => {
                    let whole = matches!(declared, Declared::Target { whole: true });
                    let out = target.insert(outputs.out.clone().expect("a target needs `out`"));
                    outputs.made.push(Made::Now(out.clone()));
                    outputs.out_is_taken = true;
                    (out.clone(), whole && out.layout().span().len() == out.len())
                }
                Declared::Unshaped(_) if outputs.out.is_some() && outputs.made.is_empty() => {
                    return Err(no_out());
                }
                Declared::Unshaped(dtype) => {
                    let slot = Arc::new(OnceLock::new());
                    outputs.made.push(Made::Later(slot.clone()));
                    places.push(Place::Later {
                        dtype,
                        slot,
                        queue: outputs.queue.clone(),
                        kind: outputs.kind,
                    });
                    continue;
                }
            };
            writes.push(if whole {
                backend::produce(array.memory())
            } else {
                array.memory().write()
            });
            places.push(Place::Tracked(array.dtype(), array.layout().clone()));
        }
        let mut reads = SmallVec::<[_; 4]>::new();
        let mut described = Vec::with_capacity(arrays.len());
        described.resize(skipped, None);
        for array in arrays[skipped..].iter().map(Option::as_ref) {
            described.push(array.map(|array| (array.dtype(), array.layout().clone())));
            reads.extend(match array {
                Some(array) if target.as_ref().is_some_and(|target| target.overlaps(array)) => {
                    Some(array.snapshot(self.queue, depends)?.read())
                }
                _ => array.map(|array| array.memory().read()),
            });
        }
        Ok(Claimed { reads, writes, described, places })
    }
}

/// Where a queued command puts one result.
pub(super) enum Place {
    Tracked(DType, Layout),
    Later { dtype: DType, slot: Arc<OnceLock<Array>>, queue: Queue, kind: UsmType },
}

impl Place {
    /// Hands over a result whose shape has been found.
    pub fn deliver(&self, make: impl FnOnce(&Queue, UsmType) -> Result<Array>) -> Result<()> {
        let Self::Later { slot, queue, kind, .. } = self else { return Ok(()) };
        slot.set(make(queue, *kind)?).map_err(|_| {
            Fault::Unsupported
                .of("graph", "a result whose shape depends on the values cannot be replayed")
        })
    }
}

fn run_tracked<'a>(
    cx: &Cx<'_>,
    body: &Body<'_>,
    described: &[Option<(DType, Layout)>],
    reads: &[&[u8]],
    places: &[Place],
    writes: impl IntoIterator<Item = &'a mut [u8]>,
) -> Result<()> {
    let (mut reads, mut writes) = (reads.iter(), writes.into_iter());
    let mut input =
        |(dtype, layout)| Input { dtype, layout, bytes: reads.next().expect("one read an input") };
    let inputs: SmallVec<[_; 4]> = described
        .iter()
        .map(|found| found.as_ref().map(|(dtype, layout)| input((*dtype, layout))))
        .collect();
    let unshaped = |place: &Place| match place {
        Place::Tracked(..) => None,
        Place::Later { dtype, .. } => Some(HostArray::empty(*dtype)),
    };
    let mut owned: Vec<_> = places.iter().filter_map(unshaped).collect();
    let mut spare = owned.iter_mut();
    let outputs = places.iter().map(|place| match place {
        Place::Tracked(dtype, layout) => Output::Lent {
            dtype: *dtype,
            layout,
            bytes: writes.next().expect("one write a result"),
        },
        Place::Later { .. } => Output::Owned(spare.next().expect("one was made for each")),
    });
    body(cx, &Inputs(&inputs), &mut outputs.collect::<SmallVec<[_; 2]>>())?;
    let later = places.iter().filter(|place| matches!(place, Place::Later { .. }));
    later.zip(owned).try_for_each(|(place, result)| {
        place.deliver(|queue, kind| Array::from_host(queue, kind, result))
    })
}
