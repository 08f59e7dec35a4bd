//! Commands that borrow.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use quernel_queue::{Error, Queue};

use crate::support::*;

#[test]
fn commands_borrow_slices_and_locals() {
    on_each_size(|queue| {
        let (input, mut output, scale, mut note) = ([1, 2, 3], [0; 3], 10, String::new());
        queue.scope(|scope| {
            let (x, y) = (scope.borrow(&input), scope.borrow_mut(&mut output));
            assert_fails!(scope.fill(&x, 0), Error::ReadOnly);
            assert_fault!(y.host_read(), Unsupported);
            let scaled =
                scope.parallel_for(3, (x.read(), y.write()), |i, (x, y)| *y = scale * x[i])?;
            scope.after([&scaled]).named("note").host_task(y.read(), |_, y| {
                note = format!("{y:?}");
                Ok(())
            })
        })?;
        assert_eq!((output, &*note), ([10, 20, 30], "[10, 20, 30]"));
        Ok(())
    });
}

#[test]
fn a_scope_joins_on_return_error_and_unwind() {
    on_each_size(|queue| {
        for ending in [|| Ok(()), || fail("error"), || quiet_panic("unwind")] {
            let finished = AtomicUsize::new(0);
            let _ = catch_unwind(AssertUnwindSafe(|| {
                queue.scope(|scope| {
                    let (gate, finished) = (Gate::new(queue), &finished);
                    for _ in 0..100 {
                        scope.after([&gate.event]).kernel((), move |_, ()| {
                            scope
                                .parallel_for(1, (), |_, ()| _ = finished.fetch_add(1, Relaxed))
                                .map(drop)
                        })?;
                    }
                    ending()
                })
            }));
            assert_eq!(finished.into_inner(), 100);
        }
        Ok(())
    });
}

#[test]
fn borrowed_memory_is_waited_for_on_any_queue_and_then_expires() {
    on_each_size(|queue| {
        let (other, mut values) = (Queue::new(queue.device()), vec![0u8; 4]);
        let (escaped, graph) = queue.scope(|scope| {
            let (x, gate) = (scope.borrow_mut(&mut values), Gate::new(&other));
            other.after([&gate.event]).fill(&x, 1)?;
            Ok((x.clone(), other.record(|recording| recording.fill(&x, 2))?.0))
        })?;
        assert_eq!(values, [1; 4]);
        drop(values);
        assert_fails!(queue.fill(&escaped, 2), Error::Expired);
        assert_fails!(queue.replay(&graph), Error::Expired);
        assert!(escaped.to_vec().is_err() && escaped.freeze().is_err());
        Ok(())
    });
}

#[test]
fn a_scope_reports_what_its_caller_would_otherwise_miss() {
    on_each_size(|queue| {
        let unobserved = queue.scope(|scope| {
            scope.kernel((), |_, ()| fail("unobserved"))?;
            (0..10_000).try_for_each(|_| scope.leaf().kernel((), |_, ()| Ok(()))?.wait())
        });
        assert_eq!(message(unobserved), "unobserved");
        queue.scope(|scope| Ok(scope.kernel((), |_, ()| fail("handled"))?.wait().is_err()))?;
        let mut values = [0u8];
        let unwritten = queue.scope(|scope| {
            Ok(scope
                .kernel(scope.borrow_mut(&mut values).write(), |_, _| fail("unwritten"))?
                .wait()
                .is_err())
        });
        assert_eq!(message(unwritten), "unwritten");
        queue.wait()
    });
}
