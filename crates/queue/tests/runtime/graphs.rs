//! Recording and replay.

use quernel_queue::combine::Sum;
use quernel_queue::{Error, Queue, Status};

use crate::support::*;

#[test]
fn a_graph_runs_only_when_replayed_and_then_on_new_data() {
    on_each_size(|queue| {
        let (x, squares, total) = (queue.zeros::<u64>(100)?, queue.zeros(100)?, queue.zeros(1)?);
        let calls = Latch::default();
        let called = calls.clone();
        let (graph, last) = queue.record(|queue| {
            queue.parallel_for(100, (x.read(), squares.overwrite()), |i, (x, out)| {
                *out = x[i] * x[i]
            })?;
            queue.reduce(100, squares.read().each(), &total, Sum, |_, square| *square)?;
            queue.on_host().single_task(total.read(), move |_, _| {
                assert!(rayon::current_thread_index().is_none());
                called.raise();
                Ok(())
            })
        })?;
        assert_fault!(last.wait(), Unsupported);
        assert_eq!((graph.len(), calls.count()), (3, 0));
        for value in 1..=20 {
            queue.fill(&x, value)?;
            queue.replay(&graph)?;
            assert_eq!(total.to_vec()?, [100 * value * value]);
        }
        assert_eq!(calls.count(), 20);
        queue.wait()
    });
}

#[test]
fn a_replay_takes_its_turn_among_other_work() {
    on_each_size(|queue| {
        let (x, gate) = (queue.zeros::<u32>(3)?, Gate::new(queue));
        let (first, second, untouched) = (x.slice(..1)?, x.slice(1..2)?, x.slice(2..)?);
        let (graph, _) = queue.record(|queue| queue.copy(&first, &second))?;
        let guard = second.host_read()?;
        assert_fails!(queue.replay(&graph), Error::HostBorrowed);
        drop(guard);
        queue.after([&gate.event]).fill(&first, 1)?;
        let replay = queue.replay(&graph)?;
        drop(graph);
        queue.fill(&first, 2)?;
        queue.run().fill(&untouched, 3)?;
        assert_eq!(replay.status(), Status::Waiting);
        gate.open();
        assert_eq!(x.to_vec()?, [2, 1, 3]);
        Ok(())
    });
}

#[test]
fn independent_steps_run_at_once() {
    on_each_size(|queue| {
        let (met, threads) = (Latch::default(), queue.device().threads());
        let (graph, ()) = queue.record(|queue| {
            queue.barrier()?;
            (0..threads).try_for_each(|_| {
                let met = met.clone();
                queue.parallel_for(1, (), move |_, ()| met.meet(threads)).map(drop)
            })
        })?;
        queue.run().replay(&graph)
    });
}

#[test]
fn a_failed_replay_poisons_only_what_it_spoilt_and_can_be_run_again() {
    on_each_size(|queue| {
        let [input, checked, aside] = [(); 3].map(|()| queue.zeros::<u8>(1).unwrap());
        let (graph, _) = queue.record(|queue| {
            let check = queue
                .single_task(input.read(), |_, x| if x[0] == 0 { fail("zero") } else { Ok(()) })?;
            queue.after([&check]).copy(&input, &checked)?;
            queue.fill(&aside, 1)
        })?;
        assert_eq!([message(queue.run().replay(&graph)), message(checked.to_vec())], ["zero"; 2]);
        assert_eq!(aside.to_vec()?, [1]);
        queue.fill(&input, 5)?;
        queue.replay(&graph)?;
        assert_eq!(checked.to_vec()?, [5]);

        let gate = Gate::new(queue);
        let cancelled = queue.after([&gate.event]).replay(&graph)?;
        cancelled.cancel();
        gate.open();
        assert_fails!(cancelled.wait(), Error::Cancelled);
        assert_fails!(aside.to_vec(), Error::Cancelled);
        Ok(())
    });
}

#[test]
fn steps_may_follow_events_from_outside() {
    on_each_size(|queue| {
        let gate = Gate::new(queue);
        let (graph, _) = queue.record(|queue| queue.after([&gate.event]).barrier())?;
        let replay = queue.replay(&graph)?;
        assert_eq!(replay.status(), Status::Waiting);
        gate.open();
        replay.wait()?;
        queue.run().replay(&queue.record(|_| Ok(()))?.0)
    });
}

#[test]
fn a_recording_refuses_what_cannot_be_repeated() {
    let queue = Queue::global().unwrap();
    let x = queue.zeros::<u8>(2).unwrap();
    let recorded = queue.record(|queue| {
        assert_fault!(queue.kernel((), |_, ()| Ok(())), Unsupported);
        assert_fault!(queue.run().fill(&x, 1), Unsupported);
        assert_fault!(queue.scope(|_| Ok(())), Unsupported);
        assert_fault!(queue.wait(), Unsupported);
        assert_fails!(queue.copy(&x, &x), Error::Aliased);
        Ok(queue.clone())
    });
    let (graph, escaped) = recorded.unwrap();
    assert!(graph.is_empty());
    assert_fails!(escaped.fill(&x, 1), Error::Expired);
}
