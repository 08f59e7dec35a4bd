//! Urgent work goes first, and overtakes what is running.

use std::sync::{Arc, Mutex};

use quernel_queue::{Event, Priority, Queue, Result};

use crate::support::*;

fn with_priority(queue: &Queue, priority: Priority) -> Queue {
    Queue::builder(queue.device()).priority(priority).build()
}

#[test]
fn the_most_urgent_ready_command_runs_first() {
    let queue = Queue::new(&device(1));
    let (busy, log) = (Gate::over_workers(&queue), Arc::new(Mutex::new(Vec::new())));
    let submitted = [Priority::Low, Priority::Normal, Priority::High].repeat(3);
    let events = Vec::from_iter(submitted.iter().map(|&priority| {
        let log = log.clone();
        let event = with_priority(&queue, priority).kernel((), move |_, ()| {
            log.lock().unwrap().push(priority);
            Ok(())
        });
        event.unwrap()
    }));
    busy.open();
    Event::wait_all(&events).unwrap();
    assert!(log.lock().unwrap().is_sorted_by(|a, b| a >= b));
}

#[test]
fn a_request_overtakes_every_kind_of_long_kernel() {
    const ENDLESS: usize = 1 << 50;
    let batches: [fn(&Queue) -> Result<Event>; 5] = [
        |queue| queue.parallel_for(ENDLESS, (), |i, ()| _ = std::hint::black_box(i)),
        |queue| queue.kernel((), |cx, ()| cx.for_chunks(ENDLESS, |_| Ok(()))),
        |queue| queue.kernel((), |cx, ()| (0..ENDLESS).try_for_each(|_| cx.check())),
        |queue| {
            queue.leaf().kernel((), |cx, ()| cx.for_each_with(0..ENDLESS, || Ok(1), |_, _| Ok(())))
        },
        |queue| queue.leaf().kernel((), |cx, ()| (0..ENDLESS).try_for_each(|_| cx.check())),
    ];
    on_each_size(|queue| {
        let urgent = with_priority(queue, Priority::High);
        for (batch, copies) in batches.into_iter().flat_map(|batch| [(batch, 1), (batch, 8)]) {
            let running =
                Vec::from_iter((0..copies).map(|_| batch(queue).unwrap().cancel_on_drop()));
            eventually(|| running[0].status() == quernel_queue::Status::Running);
            assert!(urgent.kernel((), |_, ()| Ok(()))?.wait_timeout(PATIENCE)?);
            drop(running);
            queue.wait()?;
        }
        Ok(())
    });
}

#[test]
fn overtaking_never_re_enters_a_lock_that_the_batch_holds() {
    on_each_size(|queue| {
        let (lock, started) = (Arc::new(Mutex::new(())), Latch::default());
        let (held, raised) = (lock.clone(), started.clone());
        let batch = queue.kernel((), move |cx, ()| {
            let _held = held.lock().unwrap();
            raised.raise();
            cx.for_chunks(1 << 50, |_| Ok(()))
        })?;
        started.reach(1);
        let raised = started.clone();
        let request = with_priority(queue, Priority::High).kernel((), move |_, ()| {
            raised.raise();
            drop(lock.lock().unwrap());
            Ok(())
        })?;
        started.reach(2);
        batch.cancel();
        assert!(request.wait_timeout(PATIENCE)?);
        Ok(())
    });
}

#[test]
fn a_long_chain_does_not_starve_its_equals() {
    let queue = Queue::new(&device(1));
    let busy = Gate::over_workers(&queue);
    let link = |last: Event, _| queue.after([&last]).kernel((), |_, ()| Ok(())).unwrap();
    let last = (0..10_000).fold(Event::done(), link);
    let overtook =
        queue.kernel((), move |_, ()| if last.is_done() { fail("starved") } else { Ok(()) });
    busy.open();
    overtook.unwrap().wait().unwrap();
}
