//! What the runtime does to its process: threads, idle CPU, the environment and `fork`.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[allow(dead_code, unused_imports, unused_macros)]
#[path = "runtime/support.rs"]
mod support;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use quernel_queue::{Device, Error, Queue, Result, SimdLevel, Status};
use support::*;

/// These tests look at the whole process, so they take turns, and start with no worker left over.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    eventually(|| our_threads().is_empty());
    turn
}

/// The nanoseconds that each of the runtime's threads has run, and whether it is asleep.
fn our_threads() -> Vec<(u64, bool)> {
    let describe = |task: std::io::Result<std::fs::DirEntry>| {
        let task = task.ok()?.path();
        let read = |name| std::fs::read_to_string(task.join(name)).ok();
        let status = read("status").filter(|status| status.starts_with("Name:\tquernel-"))?;
        let ran = read("schedstat").and_then(|line| line.split(' ').next()?.parse().ok());
        Some((ran.unwrap_or(0), status.contains("State:\tS")))
    };
    std::fs::read_dir("/proc/self/task").unwrap().filter_map(describe).collect()
}

/// Runs `test` in a forked child, which is killed if it hangs.
fn in_child(test: impl FnOnce() -> Result<()>) {
    // SAFETY: the child runs only `test`, and leaves without returning or running exit handlers.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(PATIENCE.as_secs() as u32);
            libc::_exit(i32::from(catch_unwind(AssertUnwindSafe(|| test().unwrap())).is_err()));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0, "the child failed: run with --nocapture to see why");
}

/// Passes only if every worker of the queue's device is really there.
fn use_every_worker(queue: &Queue) -> Result<()> {
    let (met, threads) = (Latch::default(), queue.device().threads());
    queue.run().parallel_for(threads, (), |_, ()| met.meet(threads))?;
    queue.run().host_task((), |cx, ()| cx.scratch::<u8>(1 << 20).map(drop))
}

#[test]
fn threads_end_with_their_device_and_queues_start_none() {
    let _alone = alone();
    on_each_size(|queue| {
        use_every_worker(queue)?;
        for _ in 0..10_000 {
            Queue::new(queue.device()).kernel((), |_, ()| Ok(()))?;
        }
        eventually(|| our_threads().len() <= queue.device().threads() + 1);
        Ok(())
    });
    eventually(|| our_threads().is_empty());
}

#[test]
fn an_idle_device_uses_no_cpu_and_small_calls_do_not_wake_it() {
    let _alone = alone();
    let queue = Queue::new(&device(2));
    let x = queue.zeros::<f32>(1_000).unwrap();
    queue.run().parallel_for(1 << 20, (), |_, ()| ()).unwrap();
    eventually(|| {
        let before = our_threads();
        std::thread::sleep(Duration::from_millis(20));
        before.len() == 2 && before.iter().all(|&(_, asleep)| asleep) && our_threads() == before
    });
    let asleep = our_threads();
    for _ in 0..100 {
        queue.run().fill(&x, 1.0).unwrap();
        queue.direct(None, |cx| cx.for_chunks(1, |_| Ok(()))).unwrap();
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(our_threads(), asleep);
}

#[test]
fn in_a_fork_the_default_size_follows_the_environment_and_the_cpu_allowance() {
    let _alone = alone();
    let with = |name, value| {
        // SAFETY: the child has no other thread that reads the environment.
        unsafe { std::env::set_var(name, value) };
        Device::builder().build()
    };
    in_child(|| {
        assert_eq!(with("QUERNEL_THREADS", "5")?.threads(), 5);
        assert!(message(with("QUERNEL_THREADS", "many")).starts_with("QUERNEL_THREADS: "));
        // This counts the cgroup's quota as well as the affinity mask.
        assert_eq!(
            with("QUERNEL_THREADS", "")?.threads(),
            std::thread::available_parallelism()?.get()
        );
        assert_eq!(with("QUERNEL_SIMD", "baseline")?.simd_level(), SimdLevel::Baseline);
        let root = Device::builder().build()?;
        Queue::new(&root.on_cores(&root.info().cores[..1])?).run().kernel((), |_, ()| {
            assert_eq!(Device::builder().build()?.threads(), 1);
            Ok(())
        })?;
        assert!(message(with("QUERNEL_SIMD", "sse9")).starts_with("QUERNEL_SIMD: "));
        Ok(())
    });
}

#[test]
fn a_forked_child_loses_only_the_work_that_was_pending() {
    let _alone = alone();
    on_each_size(|queue| {
        let queue = Queue::builder(queue.device()).in_order(true).limit(2).build();
        let (idle, busy) = (queue.zeros::<u8>(1 << 20)?, queue.zeros::<u8>(1)?);
        let finished = queue.fill(&idle, 1)?;
        finished.wait()?;
        let (graph, _) =
            queue.record(|queue| queue.parallel_for(1 << 20, idle.write(), |_, x| *x += 1))?;
        let gate = Gate::new(&queue);
        let pending = queue.copy(&idle.slice(..1)?, &busy)?;
        in_child(|| {
            assert_eq!(pending.status(), Status::Failed);
            assert_fails!(pending.wait(), Error::Forked);
            assert_fails!(block_on(pending.clone()), Error::Forked);
            assert_fails!(queue.after([&pending]).barrier(), Error::Forked);
            assert_fails!(busy.host_read(), Error::Forked);
            assert_fails!(queue.fill(&busy, 2), Error::Forked);
            queue.after([&finished]).replay(&graph)?;
            assert!(idle.host_read()?.iter().all(|&x| x == 2));
            use_every_worker(&queue)?;
            in_child(|| use_every_worker(&queue));
            queue.wait()
        });
        gate.open();
        assert_eq!(busy.to_vec()?, [1]);
        Ok(())
    });
}

#[test]
fn a_fork_in_the_thick_of_work_never_hangs_the_child() {
    let _alone = alone();
    let (queue, stop) = (Queue::new(&device(2)), AtomicBool::new(false));
    let x = queue.zeros::<u8>(1).unwrap();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !stop.load(Relaxed) {
                let result =
                    queue.zeros::<u8>(100_000).and_then(|y| queue.copy(&x, &y.slice(..1)?));
                result.and_then(|_| queue.run().fill(&x, 1)).unwrap();
            }
        });
        let forks = catch_unwind(AssertUnwindSafe(|| {
            for _ in 0..50 {
                in_child(|| {
                    assert!(matches!(queue.run().fill(&x, 2), Ok(()) | Err(Error::Forked)));
                    use_every_worker(&queue)
                });
            }
        }));
        stop.store(true, Relaxed);
        forks.unwrap();
    });
}

#[test]
fn a_scope_that_a_fork_cuts_short_still_revokes_its_memory() {
    let _alone = alone();
    let (queue, mut values, child) = (Queue::new(&device(2)), [0u8; 4], std::cell::Cell::new(-1));
    let (mut escaped, release) = (None, Latch::default());
    let ended = queue.scope(|scope| {
        escaped = Some(scope.borrow_mut(&mut values));
        scope.host_task((), |_, ()| {
            release.reach(1);
            Ok(())
        })?;
        // SAFETY: the child only leaves the scope, submits once and exits.
        child.set(unsafe { libc::fork() });
        if child.get() != 0 {
            release.raise();
        }
        Ok(())
    });
    let expired = matches!(queue.fill(&escaped.unwrap(), 1), Err(Error::Expired));
    let mut status = -1;
    // SAFETY: the child exits without running handlers, and the parent waits for its own child.
    unsafe {
        if child.get() == 0 {
            libc::_exit(i32::from(!(expired && matches!(ended, Err(Error::Forked)))));
        }
        libc::waitpid(child.get(), &mut status, 0);
    }
    assert!(status == 0 && expired && ended.is_ok());
}
