//! What runs before what, and what may run at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use quernel_queue::{Error, Event, Queue, Status, Usm};

use crate::support::*;

#[test]
fn conflicts_order_themselves_across_queues_and_devices() {
    on_each_size(|queue| {
        let (other, gate) = (Queue::new(&device(2)), Gate::new(queue));
        let (x, seen) = (queue.zeros::<u32>(1)?, queue.zeros::<u32>(1)?);
        queue.after([&gate.event]).fill(&x, 7)?;
        let read = other.copy(&x, &seen)?;
        let write = queue.fill(&x, 9)?;
        assert_eq!([read.status(), write.status()], [Status::Waiting; 2]);
        gate.open();
        assert_eq!([seen.to_vec()?, x.to_vec()?], [[7], [9]]);
        Ok(())
    });
}

#[test]
fn reads_and_disjoint_writes_run_at_once() {
    let queue = Queue::new(&device(4));
    let (x, y, met) =
        (queue.zeros::<u8>(4).unwrap(), queue.zeros::<u8>(4).unwrap(), Latch::default());
    for part in 0..4 {
        let met = met.clone();
        let access = (x.read(), y.slice(part..=part).unwrap().write());
        let body = queue.kernel(access, move |_, (_, y)| {
            met.meet(4);
            y[0] = part as u8;
            Ok(())
        });
        body.unwrap();
    }
    assert_eq!(y.to_vec().unwrap(), [0, 1, 2, 3]);
}

#[test]
fn a_partial_write_does_not_hide_an_earlier_wide_one() {
    on_each_size(|queue| {
        let (x, gate) = (queue.zeros::<u8>(8)?, Gate::new(queue));
        queue.after([&gate.event]).fill(&x, 1)?;
        queue.fill(&x.slice(2..4)?, 2)?;
        let tail = queue.fill(&x.slice(7..)?, 3)?;
        assert_eq!(tail.status(), Status::Waiting);
        gate.open();
        assert_eq!(x.to_vec()?, [1, 1, 2, 2, 1, 1, 1, 3]);
        Ok(())
    });
}

#[test]
fn an_in_order_queue_orders_commands_that_share_nothing() {
    on_each_size(|queue| {
        let queue = Queue::builder(queue.device()).in_order(true).build();
        let log = Arc::new(Mutex::new(Vec::new()));
        for step in 0..300 {
            let log = log.clone();
            let command =
                [queue.command(), queue.leaf(), queue.on_host()].into_iter().nth(step % 3);
            command.unwrap().kernel((), move |_, ()| {
                log.lock().unwrap().push(step);
                Ok(())
            })?;
        }
        queue.wait()?;
        assert_eq!(*log.lock().unwrap(), Vec::from_iter(0..300));
        Ok(())
    });
}

#[test]
fn a_barrier_stands_between_earlier_and_later_commands() {
    on_each_size(|queue| {
        let gate = Gate::new(queue);
        let barriers = [queue.barrier()?, queue.barrier()?];
        let later = queue.kernel((), |_, ()| Ok(()))?;
        Queue::new(queue.device()).run().kernel((), |_, ()| Ok(()))?;
        assert!(barriers.iter().chain([&later]).all(|event| event.status() == Status::Waiting));
        gate.open();
        later.wait()?;
        assert!(gate.event.is_done() && barriers.iter().all(Event::is_done));
        Ok(())
    });
}

#[test]
fn an_empty_command_still_passes_order_on() {
    on_each_size(|queue| {
        let (gate, value) = (Gate::new(queue), Arc::new(AtomicUsize::new(0)));
        let written = value.clone();
        let a = queue.after([&gate.event]).kernel((), move |_, ()| {
            written.store(7, Relaxed);
            Ok(())
        })?;
        let b = queue.after([&a]).copy(&queue.zeros::<f32>(0)?, &queue.zeros(0)?)?;
        let c = Queue::new(queue.device()).after([&b, &b]).kernel((), move |_, ()| {
            assert_eq!(value.load(Relaxed), 7);
            Ok(())
        })?;
        assert_eq!(c.status(), Status::Waiting);
        gate.open();
        c.wait()
    });
}

#[test]
fn work_outlives_its_input_event_queue_and_device() {
    for threads in [1, 2, 8] {
        let queue = Queue::new(&device(threads));
        let (gate, out) = (Gate::new(&queue), queue.zeros::<u32>(50_000).unwrap());
        let input = queue.upload(&[5u32; 50_000]).unwrap();
        drop(queue.after([&gate.event]).copy(&input, &out).unwrap());
        drop(input);
        let over = Vec::from_iter((0..8).map(|_| queue.upload(&[9u32; 50_000]).unwrap()));
        drop(queue);
        gate.open();
        assert_eq!(out.to_vec().unwrap(), [5; 50_000]);
        drop(over);
    }
}

#[test]
fn overlapping_arguments_are_refused_before_anything_changes() {
    on_each_size(|queue| {
        let x = queue.zeros::<u32>(8)?;
        let (low, mid, high) = (x.slice(..4)?, x.slice(3..5)?, x.slice(4..)?);
        assert_fails!(queue.kernel((low.read(), mid.write()), |_, _| Ok(())), Error::Aliased);
        assert_fails!(
            queue.kernel((x.read(), low.read(), x.slice(7..)?.write()), |_, _| Ok(())),
            Error::Aliased
        );
        assert_fails!(
            queue.kernel(vec![high.write(), mid.overwrite()], |_, _| Ok(())),
            Error::Aliased
        );
        assert_fails!(queue.kernel((x.atomic(), x.bytes().read()), |_, _| Ok(())), Error::Aliased);
        assert_fails!(queue.copy(&x, &x), Error::Aliased);
        assert_eq!(queue.pending(), 0);
        queue
            .run()
            .kernel((x.read(), x.read(), mid.read(), x.slice(2..2)?.write()), |_, _| Ok(()))?;
        queue.run().kernel((low.write(), Some(high.write())), |_, _| Ok(()))
    });
}

#[test]
fn submitters_that_name_buffers_in_opposite_orders_form_no_cycle() {
    on_each_size(|queue| {
        let pair = [Usm::from_vec(vec![0u32]), Usm::from_vec(vec![0u32])];
        std::thread::scope(|threads| {
            for first in [0, 1, 0, 1] {
                let (queue, pair) = (Queue::new(queue.device()), &pair);
                threads.spawn(move || {
                    for _ in 0..2_000 {
                        let both = (pair[first].write(), pair[1 - first].write());
                        let bump = queue.leaf().kernel(both, |_, (a, b)| {
                            (a[0], b[0]) = (b[0] + 1, a[0] + 1);
                            Ok(())
                        });
                        bump.unwrap();
                    }
                });
            }
        });
        assert_eq!([pair[0].to_vec()?, pair[1].to_vec()?], [[8_000], [8_000]]);
        Ok(())
    });
}

#[test]
fn many_pending_slices_and_readers_take_linear_time() {
    const COUNT: usize = 100_000;
    let queue = Queue::new(&device(2));
    let (x, y, gate) =
        (queue.zeros::<u32>(1).unwrap(), queue.zeros::<u32>(COUNT).unwrap(), Gate::new(&queue));
    queue.after([&gate.event]).fill(&x, 3).unwrap();
    for scattered in (0..COUNT).map(|index| index * 7_919 % COUNT) {
        queue.copy(&x, &y.slice(scattered..=scattered).unwrap()).unwrap();
    }
    gate.open();
    assert_eq!(y.to_vec().unwrap(), [3; COUNT]);
}
