//! Random graphs of commands, against a model that runs them one by one.

use std::ops::Range;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, contextualize_config};
use quernel_queue::{Device, Error, Event, Priority, Queue, Result, Usm};

use crate::support::*;

const BUFFERS: usize = 3;
const CELLS: usize = 12;
const SUBMITTERS: usize = 3;

static DEVICES: LazyLock<[Device; 3]> = LazyLock::new(|| [1, 2, 8].map(device));

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Succeed,
    Fail,
    Panic,
    Cancel,
}

type Slice = (usize, Range<usize>);

/// A command that mixes what it reads into what it writes.
#[derive(Clone, Debug)]
struct Op {
    reads: Vec<Slice>,
    write: Slice,
    overwrites: bool,
    /// How far back its explicit dependencies are.
    after: Vec<usize>,
    fate: Fate,
    queue: usize,
    kind: usize,
    barrier_first: bool,
}

fn op() -> impl Strategy<Value = Op> {
    let slice = || {
        (0..BUFFERS, 0..=CELLS, 0..=CELLS).prop_map(|(buffer, a, b)| (buffer, a.min(b)..a.max(b)))
    };
    let fate = prop_oneof![40 => Just(Fate::Succeed), 1 => Just(Fate::Fail), 1 => Just(Fate::Panic), 1 => Just(Fate::Cancel)];
    let list = prop::collection::vec;
    let after = prop::collection::vec(1..8usize, 0..2);
    (
        list(slice(), 0..3),
        slice(),
        any::<bool>(),
        after,
        fate,
        0..3usize,
        0..5usize,
        prop::bool::weighted(0.05),
    )
        .prop_map(|(reads, write, overwrites, after, fate, queue, kind, barrier_first)| Op {
            reads,
            write,
            overwrites,
            after,
            fate,
            queue,
            kind,
            barrier_first,
        })
}

fn mix(reads: &[&[u64]], write: &mut [u64], overwrites: bool, id: usize) {
    let stir = |hash: u64, value: &u64| (hash ^ value).wrapping_mul(0x100_0000_01b3).rotate_left(9);
    let hash = reads.iter().copied().flatten().fold(id as u64, stir);
    write.iter_mut().for_each(|cell| *cell = stir(hash, if overwrites { &1 } else { cell }));
}

/// What became of each command (`None`: refused), and of each cell (`None`: poisoned).
#[derive(Debug, PartialEq)]
struct Ending {
    succeeded: Vec<Option<bool>>,
    cells: Vec<Vec<Option<u64>>>,
}

fn serial(ops: &[Op]) -> Ending {
    let mut ending = Ending { succeeded: Vec::new(), cells: vec![vec![Some(0); CELLS]; BUFFERS] };
    for (id, op) in ops.iter().enumerate() {
        let (buffer, written) = op.write.clone();
        if op.reads.iter().any(|(other, read)| {
            *other == buffer && read.clone().any(|cell| written.contains(&cell))
        }) {
            ending.succeeded.push(None);
            continue;
        }
        let values = |(buffer, range): &Slice| {
            ending.cells[*buffer][range.clone()].iter().copied().collect::<Option<Vec<_>>>()
        };
        let reads: Option<Vec<_>> = op.reads.iter().map(values).collect();
        let old = if op.overwrites { Some(vec![0; written.len()]) } else { values(&op.write) };
        let mut dependencies = op.after.iter().filter_map(|back| id.checked_sub(*back));
        let runs = op.fate == Fate::Succeed
            && dependencies.all(|other| ending.succeeded[other] != Some(false));
        let new = reads.zip(old).filter(|_| runs).map(|(reads, mut write)| {
            mix(&Vec::from_iter(reads.iter().map(Vec::as_slice)), &mut write, op.overwrites, id);
            write
        });
        ending.succeeded.push(Some(new.is_some()));
        for (offset, cell) in ending.cells[buffer][written].iter_mut().enumerate() {
            *cell = new.as_ref().map(|new| new[offset]);
        }
    }
    ending
}

/// Submits one op. `None` if it is refused.
fn submit(
    queue: &Queue,
    buffers: &[Usm<u64>],
    events: &[Option<Event>],
    op: &Op,
    id: usize,
) -> Option<Event> {
    let slice = |(buffer, range): &Slice| buffers[*buffer].slice(range.clone()).unwrap();
    let reads = Vec::from_iter(op.reads.iter().map(|read| slice(read).read()));
    let write = if op.overwrites { slice(&op.write).overwrite() } else { slice(&op.write).write() };
    let after =
        op.after.iter().filter_map(|back| events[events.len().checked_sub(*back)?].as_ref());
    // The gate keeps the command from starting before it has been cancelled.
    let gate = (op.fate == Fate::Cancel && !queue.is_recording())
        .then(|| Gate::new(&Queue::new(queue.device())));
    if op.barrier_first {
        queue.barrier().unwrap();
    }
    let command = match op.kind {
        0 => queue.on_host(),
        1 | 2 => queue.leaf(),
        _ => queue.command(),
    };
    let (fate, overwrites, recorded) = (op.fate, op.overwrites, queue.is_recording());
    let command = command.after(after).after(gate.iter().map(|gate| &gate.event));
    let submitted = command.single_task((reads, write), move |_, (reads, write)| {
        mix(&reads, write, overwrites, id);
        match fate {
            Fate::Fail => fail("fated"),
            Fate::Panic => quiet_panic("fated"),
            Fate::Cancel if recorded => Err(Error::Cancelled),
            Fate::Succeed | Fate::Cancel => Ok(()),
        }
    });
    let event = submitted.inspect_err(|error| assert!(matches!(error, Error::Aliased))).ok()?;
    if gate.is_some() {
        event.cancel();
    }
    Some(event)
}

fn queues(device: &Device) -> [Queue; 3] {
    let builder = || Queue::builder(device);
    [
        builder(),
        builder().in_order(true).priority(Priority::Low),
        builder().priority(Priority::High),
    ]
    .map(|b| b.build())
}

fn cells_of(buffers: &[Usm<u64>]) -> Vec<Vec<Option<u64>>> {
    let cell =
        |buffer: &Usm<u64>, at| buffer.slice(at..=at).unwrap().to_vec().ok().map(|cell| cell[0]);
    buffers.iter().map(|buffer| (0..CELLS).map(|at| cell(buffer, at)).collect()).collect()
}

fn new_buffers(count: usize) -> Vec<Usm<u64>> {
    (0..count).map(|_| Usm::from_vec(vec![0; CELLS * SUBMITTERS])).collect()
}

fn run(queues: &[Queue], buffers: &[Usm<u64>], ops: &[Op], between: impl Fn(&Queue)) -> Ending {
    let mut events = Vec::new();
    for (id, op) in ops.iter().enumerate() {
        events.push(submit(&queues[op.queue], buffers, &events, op, id));
        between(&queues[op.queue]);
    }
    let cells = cells_of(buffers);
    Ending {
        succeeded: events.iter().map(|event| Some(event.as_ref()?.wait().is_ok())).collect(),
        cells,
    }
}

fn config(cases: u32) -> Config {
    contextualize_config(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

fn program() -> impl Strategy<Value = Vec<Op>> {
    prop::collection::vec(op(), 1..60)
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn commands_end_as_if_run_one_by_one(ops in program(), held_back in any::<bool>()) {
        for device in &*DEVICES {
            let (queues, buffers) = (queues(device), new_buffers(BUFFERS));
            // Held back, every hazard is still pending when the next command meets it.
            let gate = Gate::new(&Queue::new(device));
            for queue in queues.iter().filter(|_| held_back) {
                queue.after([&gate.event]).barrier()?;
            }
            let left = std::cell::Cell::new(ops.len());
            let open_at_last = |_: &Queue| if left.replace(left.get() - 1) == 1 { gate.open() };
            prop_assert_eq!(run(&queues, &buffers, &ops, open_at_last), serial(&ops));
        }
    }

    /// The threads share the queues, the allocations and a counter, but not their cells.
    #[test]
    fn several_threads_submit_at_once(programs in prop::collection::vec(program(), SUBMITTERS)) {
        for device in &*DEVICES {
            let (queues, buffers, counter) = (queues(device), new_buffers(BUFFERS), Usm::from_vec(vec![0]));
            let count = |queue: &Queue| drop(queue.parallel_for(1, counter.write(), |_, n: &mut usize| *n += 1).unwrap());
            std::thread::scope(|threads| {
                for (thread, ops) in programs.iter().enumerate() {
                    let own: Result<Vec<_>> = buffers.iter().map(|buffer| buffer.slice(thread * CELLS..)).collect();
                    let queues = &queues;
                    threads.spawn(move || assert_eq!(run(queues, &own.unwrap(), ops, count), serial(ops)));
                }
            });
            prop_assert_eq!(counter.to_vec()?, [programs.iter().map(Vec::len).sum::<usize>()]);
        }
    }

    #[test]
    fn a_replay_ends_as_its_commands_would(ops in program(), in_order in any::<bool>()) {
        for device in &*DEVICES {
            let (queue, buffers) = (Queue::builder(device).in_order(in_order).build(), new_buffers(BUFFERS));
            let (graph, ()) = queue.record(|queue| {
                let mut events = Vec::new();
                for (id, op) in ops.iter().enumerate() {
                    events.push(submit(queue, &buffers, &events, op, id));
                }
                Ok(())
            })?;
            let expected = serial(&ops);
            prop_assert_eq!(queue.run().replay(&graph).is_err(), expected.succeeded.contains(&Some(false)));
            prop_assert_eq!(cells_of(&buffers), expected.cells);
        }
    }
}
