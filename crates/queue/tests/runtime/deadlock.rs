//! The ways in which other runtimes hang.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use quernel_queue::{Error, Event, Queue};
use rayon::prelude::*;

use crate::support::*;

#[test]
fn waits_inside_any_body_are_errors_and_submits_are_not() {
    on_each_size(|queue| {
        let (x, gate) = (queue.zeros::<u8>(1)?, Gate::new(queue));
        for command in [queue.run(), queue.run().leaf(), queue.run().on_host()] {
            command.kernel((), |cx, ()| {
                cx.for_chunks(16, |_| {
                    assert_fails!(gate.event.wait(), Error::WaitInCommand);
                    assert_fails!(gate.event.wait_timeout(PATIENCE), Error::WaitInCommand);
                    assert_fails!(queue.wait(), Error::WaitInCommand);
                    assert_fails!(x.host_read(), Error::WaitInCommand);
                    assert_fails!(queue.scope(|_| Ok(())), Error::WaitInCommand);
                    assert_fails!(queue.run().fill(&x, 1), Error::WaitInCommand);
                    queue.parallel_for(1, x.write(), |_, x| *x += 1).map(drop)
                })
            })?;
        }
        queue.run().kernel((), |_, ()| {
            rayon::broadcast(|_| assert_fails!(gate.event.wait(), Error::WaitInCommand));
            Ok(())
        })?;
        assert_eq!(x.to_vec()?, [48]);
        Ok(())
    });
}

#[test]
fn a_body_calls_rayon_on_its_own_device() {
    on_each_size(|queue| {
        let (x, threads) = (queue.zeros::<u64>(100_000)?, queue.device().threads());
        queue.kernel(x.write(), move |_, x| {
            assert_eq!(rayon::current_num_threads(), threads);
            x.par_iter_mut().enumerate().for_each(|(i, x)| *x = i as u64);
            Ok(())
        })?;
        assert_eq!(x.host_read()?.iter().sum::<u64>(), 99_999 * 50_000);
        Ok(())
    });
}

#[test]
fn a_worker_waiting_in_a_join_takes_no_other_command() {
    // The body holds a lock and waits in a join, as does the worker that stole half of it. If
    // either took the second command meanwhile, it would block on the lock for ever.
    let queue = Queue::new(&device(3));
    let (lock, met, release) = (Arc::new(Mutex::new(())), Latch::default(), Latch::default());
    let (held, inside, released) = (lock.clone(), met.clone(), release.clone());
    let first = queue.kernel((), move |_, ()| {
        let _held = held.lock().unwrap();
        let innermost = || {
            inside.raise();
            released.reach(1);
        };
        rayon::join(|| inside.meet(3), || rayon::join(|| inside.meet(3), innermost));
        Ok(())
    });
    met.reach(3);
    let second = queue.kernel((), move |_, ()| {
        drop(lock.lock().unwrap());
        Ok(())
    });
    let events = [first.unwrap(), second.unwrap()];
    assert!(!events[1].wait_timeout(std::time::Duration::from_millis(50)).unwrap());
    release.raise();
    assert!(Event::all(&events).unwrap().wait_timeout(PATIENCE).unwrap());
}

#[test]
fn the_workers_of_a_foreign_pool_may_wait() {
    on_each_size(|queue| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        let request = |i: usize| {
            let x = queue.zeros::<usize>(500)?;
            queue.leaf().parallel_for(500, x.write(), move |_, x| *x = i)?;
            queue.kernel(x.write(), |_, x| {
                x.par_iter_mut().for_each(|x| *x += 1);
                Ok(())
            })?;
            let x = x.host_read()?;
            queue.direct(None, |cx| {
                Ok(cx.map_chunks(5, |chunk| Ok(x[chunk]))?.iter().sum::<usize>())
            })
        };
        let total: quernel_queue::Result<usize> =
            pool.install(|| (0..200).into_par_iter().map(request).sum());
        assert_eq!(total?, 5 * 200 * 201 / 2);
        Ok(())
    });
}

#[test]
fn a_waiter_runs_its_own_leaves_and_no_others() {
    on_each_size(|queue| {
        let (_busy, x) = (Gate::over_workers(queue), queue.zeros::<u32>(4)?);
        let unrelated = queue.leaf().kernel((), |_, ()| Ok(()))?;
        queue.fill(&x, 1)?;
        queue.leaf().parallel_for(4, x.write(), |_, x| *x += 1)?;
        assert_eq!(*x.host_read()?, [2; 4]);
        assert!(!unrelated.wait_timeout(std::time::Duration::from_millis(1))?);
        queue.run().leaf().kernel((), |cx, ()| cx.for_chunks(100, |_| Ok(())))
    });
}

#[test]
fn submit_never_runs_the_body_and_a_worker_always_comes() {
    on_each_size(|queue| {
        let (caller, ran) = (std::thread::current().id(), Latch::default());
        for round in 1..=300 {
            let raised = ran.clone();
            queue.leaf().kernel((), move |_, ()| {
                assert_ne!(std::thread::current().id(), caller);
                raised.raise();
                Ok(())
            })?;
            ran.reach(round);
            // Lands on every stage of a worker's way to sleep.
            std::thread::sleep(std::time::Duration::from_micros(round as u64 % 100));
        }
        Ok(())
    });
}

#[test]
fn blocked_host_tasks_hold_up_neither_kernels_nor_each_other() {
    on_each_size(|queue| {
        let met = Latch::default();
        for _ in 0..20 {
            let met = met.clone();
            queue.host_task((), move |_, ()| {
                met.meet(21);
                Ok(())
            })?;
        }
        met.reach(20);
        queue.run().kernel((), |_, ()| Ok(()))?;
        met.raise();
        queue.wait()
    });
}

#[test]
fn a_blocked_worker_strands_nothing_behind_it() {
    let queue = Queue::new(&device(2));
    let (busy, done) = (Gate::over_workers(&queue), Latch::default());
    for index in 0..200 {
        let done = done.clone();
        let command = queue.kernel((), move |_, ()| {
            if index == 0 {
                done.reach(199)
            } else {
                done.raise()
            }
            Ok(())
        });
        command.unwrap();
    }
    busy.open();
    queue.wait().unwrap();
}

#[test]
fn fifty_thousand_ready_commands_with_inner_loops_finish() {
    on_each_size(|queue| {
        let (gate, chunks) = (Gate::new(queue), Arc::new(AtomicUsize::new(0)));
        for _ in 0..50_000 {
            let chunks = chunks.clone();
            queue.after([&gate.event]).kernel((), move |cx, ()| {
                let count = || chunks.fetch_add(1, Relaxed);
                rayon::join(count, count);
                cx.for_chunks(3, |_| {
                    count();
                    Ok(())
                })
            })?;
        }
        gate.open();
        queue.wait()?;
        assert_eq!(chunks.load(Relaxed), 250_000);
        Ok(())
    });
}

#[test]
fn more_blocked_host_tasks_than_threads_hold_up_no_kernel() {
    const HOST_THREADS: usize = 512;
    let queue = Queue::new(&device(3));
    let (blocked, release_hosts) = (Latch::default(), Latch::default());
    for _ in 0..HOST_THREADS + 50 {
        let (blocked, released) = (blocked.clone(), release_hosts.clone());
        let task = queue.host_task((), move |_, ()| {
            blocked.raise();
            released.reach(1);
            Ok(())
        });
        task.unwrap();
    }
    blocked.reach(HOST_THREADS);

    // A worker that waits in a join is given the job that drains the queue, and must pass it on.
    let (met, release_join) = (Latch::default(), Latch::default());
    let (inside, released) = (met.clone(), release_join.clone());
    let joining = queue.kernel((), move |_, ()| {
        let innermost = || {
            inside.raise();
            released.reach(1);
        };
        rayon::join(|| inside.meet(3), || rayon::join(|| inside.meet(3), innermost));
        Ok(())
    });
    met.reach(3);
    let mut events = vec![joining.unwrap(), queue.kernel((), |_, ()| Ok(())).unwrap()];
    assert!(!events[1].wait_timeout(std::time::Duration::from_millis(50)).unwrap());
    release_join.raise();
    for _ in 0..5 {
        assert!(Event::all(&events).unwrap().wait_timeout(PATIENCE / 2).unwrap());
        // The workers fall asleep, so the next kernel runs only if one can be woken.
        std::thread::sleep(std::time::Duration::from_millis(20));
        events = vec![queue.kernel((), |_, ()| Ok(())).unwrap()];
    }

    assert_eq!(blocked.count(), HOST_THREADS);
    release_hosts.raise();
    queue.wait().unwrap();
    assert_eq!(blocked.count(), HOST_THREADS + 50);
}
