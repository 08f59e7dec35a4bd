//! Cancellation, interrupts and progress.

use std::cell::Cell;
use std::time::Instant;

use quernel_queue::{Error, Progress, Queue, Status};

use crate::support::*;

const ENDLESS: usize = 1 << 50;

#[test]
fn a_cancelled_command_is_skipped_but_keeps_its_place() {
    on_each_size(|queue| {
        let (x, gate) = (queue.zeros::<u8>(1)?, Gate::new(queue));
        let event = queue.after([&gate.event]).kernel(x.write(), |_, _| unreachable!())?;
        event.cancel();
        assert_eq!(event.status(), Status::Waiting);
        gate.open();
        queue.wait()?;
        assert_fails!(event.wait(), Error::Cancelled);
        assert_fails!(x.to_vec(), Error::Cancelled);
        Ok(())
    });
}

#[test]
fn a_running_kernel_stops_at_its_next_chunk() {
    on_each_size(|queue| {
        let endless: [&dyn Fn() -> _; 3] = [
            &|| queue.kernel((), |cx, ()| cx.for_chunks(ENDLESS, |_| Ok(()))),
            &|| queue.kernel((), |cx, ()| cx.for_each(0..ENDLESS, |_| Ok(()))),
            &|| queue.parallel_for(ENDLESS, (), |i, ()| _ = std::hint::black_box(i)),
        ];
        for start in endless {
            let event = start()?;
            eventually(|| event.progress().done > 0);
            assert_eq!(event.status(), Status::Running);
            event.cancel();
            assert_fails!(event.wait(), Error::Cancelled);
        }
        Ok(())
    });
}

#[test]
fn dropping_an_event_detaches_it_unless_it_is_marked() {
    on_each_size(|queue| {
        let (x, gate) = (queue.zeros::<u8>(2)?, Gate::new(queue));
        drop(queue.after([&gate.event]).fill(&x.slice(..1)?, 1)?);
        let marked = queue.after([&gate.event]).fill(&x.slice(1..)?, 1)?.cancel_on_drop();
        let clone = marked.clone();
        drop(marked);
        gate.open();
        assert_fails!(clone.wait(), Error::Cancelled);
        assert_eq!(x.slice(..1)?.to_vec()?, [1]);
        Ok(())
    });
}

#[test]
fn progress_counts_chunks_and_items() {
    on_each_size(|queue| {
        let release = Latch::default();
        let released = release.clone();
        let event = queue.kernel((), move |cx, ()| {
            cx.for_chunks(10, |_| Ok(()))?;
            cx.for_chunks(5, |_| {
                released.reach(1);
                Ok(())
            })
        })?;
        eventually(|| event.progress() == Progress { done: 10, total: 15 });
        release.raise();
        event.wait()?;
        assert_eq!(event.progress(), Progress { done: 15, total: 15 });
        let event = queue.parallel_for([300, 1_000], (), |_, ()| ())?;
        event.wait()?;
        assert_eq!(event.progress(), Progress { done: 300_000, total: 300_000 });
        Ok(())
    });
}

#[test]
fn an_interrupt_is_polled_on_the_caller_and_cancels_a_direct_call() {
    on_each_size(|queue: &Queue| {
        let (caller, polls) = (std::thread::current().id(), Cell::new(0));
        let hook = || {
            assert_eq!(std::thread::current().id(), caller);
            polls.replace(polls.get() + 1) % 2 == 1
        };
        queue.direct(Some(&hook), |cx| cx.for_chunks(1, |_| cx.check()))?;
        assert_eq!(polls.get(), 0);
        assert_fails!(
            queue.direct(Some(&hook), |cx| cx.for_chunks(ENDLESS, |_| Ok(()))),
            Error::Cancelled
        );
        // The caller may be left waiting for a helper, and must still listen.
        let lopsided =
            |cx: &quernel_queue::Cx<'_>, chunk| (0..chunk * ENDLESS).try_for_each(|_| cx.check());
        let result = queue.direct(Some(&hook), |cx| cx.for_chunks(2, |chunk| lopsided(cx, chunk)));
        assert_fails!(result, Error::Cancelled);
        assert_eq!(polls.get(), 4);
        Ok(())
    });
}

/// Python relies on it to leave a NumPy array alone once an interrupted call has returned.
#[test]
fn a_command_seen_unstarted_after_its_cancellation_never_runs() {
    let (queue, start) = (Queue::new(&device(1)), Instant::now());
    // On a busy machine each round waits for a core.
    for round in (0..50_000).take_while(|_| start.elapsed().as_secs() < 2) {
        let event = queue.kernel((), |_, ()| Ok(())).unwrap();
        // Lands on every stage of a worker's way to the body.
        (0..round % 64).for_each(|_| std::hint::spin_loop());
        event.cancel();
        let is_unstarted = event.status() == Status::Ready;
        assert!(event.wait().is_err() || !is_unstarted, "it ran in round {round}");
    }
}
