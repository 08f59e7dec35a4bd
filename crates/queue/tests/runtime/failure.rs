//! Errors, panics and poison.

use std::sync::Arc;

use quernel_queue::{Error, Event, Queue, Status, Usm};

use crate::support::*;

#[test]
fn a_panic_fails_its_dependants_and_nothing_else() {
    on_each_size(|queue| {
        let a = queue.kernel((), |_, ()| quiet_panic("boom"))?;
        let b = queue.after([&a]).kernel((), |_, ()| unreachable!())?;
        let c = queue.kernel((), |_, ()| Ok(()))?;
        let (Err(Error::Panicked(from_b)), Err(Error::Panicked(from_a))) = (b.wait(), a.wait())
        else {
            panic!("both should have the panic");
        };
        assert!(Arc::ptr_eq(&from_a, &from_b) && &*from_a == "boom");
        assert_eq!(b.status(), Status::Failed);
        assert_fails!(
            queue.run().after([&b]).kernel((), |_, ()| unreachable!()),
            Error::Panicked(_)
        );
        c.wait()?;
        queue.run().kernel((), |_, ()| Ok(()))?;
        queue.wait()
    });
}

#[test]
fn poison_follows_the_data_until_it_is_overwritten() {
    on_each_size(|queue| {
        let (x, y) = (queue.zeros::<u32>(8)?, queue.zeros::<u32>(8)?);
        queue.kernel(x.slice(2..6)?.write(), |_, _| fail("bad input"))?;
        let copy = queue.copy(&x, &y)?;
        assert_eq!(message(copy.wait()), "bad input");
        assert_eq!(message(y.host_read()), "bad input");
        assert_eq!(message(x.host_write()), "bad input");
        assert_eq!(message(queue.run().kernel(x.write(), |_, _| unreachable!())), "bad input");
        queue.fill(&x.slice(..4)?, 1)?;
        assert_eq!(x.slice(..4)?.to_vec()?, [1; 4]);
        assert_eq!(message(x.slice(5..6)?.to_vec()), "bad input");
        queue.parallel_for(8, x.overwrite(), |i, x| *x = i as u32)?;
        queue.copy(&x, &y)?;
        assert_eq!(y.to_vec()?, [0, 1, 2, 3, 4, 5, 6, 7]);
        Ok(())
    });
}

#[test]
fn edges_that_only_order_carry_no_failure() {
    on_each_size(|queue| {
        let queue = Queue::builder(queue.device()).in_order(true).build();
        let x = queue.zeros::<u32>(1)?;
        queue.kernel(x.read(), |_, _| fail("one bad request"))?;
        queue.barrier()?.wait()?;
        queue.run().kernel(x.write(), |_, _| Ok(()))
    });
}

#[test]
fn a_skipped_command_still_waits_for_what_it_follows() {
    on_each_size(|queue| {
        let (x, gate) = (queue.zeros::<u32>(1)?, Gate::new(queue));
        let failed = queue.kernel((), |_, ()| fail("early"))?;
        assert!(failed.wait().is_err());
        queue.after([&gate.event]).fill(&x, 1)?;
        let skipped = queue.after([&failed]).fill(&x, 2)?;
        let last = queue.fill(&x, 3)?;
        queue.run().kernel((), |_, ()| Ok(()))?;
        assert_eq!([skipped.status(), last.status()], [Status::Waiting; 2]);
        gate.open();
        assert_eq!(x.to_vec()?, [3]);
        Ok(())
    });
}

#[test]
fn panics_in_destructors_do_not_reach_the_workers() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            quiet_panic("in drop");
        }
    }

    on_each_size(|queue| {
        let holding = |after: &Event| {
            let bomb = Bomb;
            queue.after([after]).kernel((), move |_, ()| {
                let _held = &bomb;
                Ok(())
            })
        };
        let ran = holding(&Event::done())?;
        assert_eq!(message(holding(&ran)?.wait()), "the command panicked: in drop");
        let payload = queue.run().kernel((), |_, ()| std::panic::resume_unwind(Box::new(Bomb)));
        assert_fails!(payload, Error::Panicked(_));
        queue.run().kernel((), |_, ()| {
            rayon::spawn(|| quiet_panic("detached"));
            Ok(())
        })
    });
}

#[test]
fn a_queue_reports_each_unobserved_error_once() {
    on_each_size(|queue| {
        let queue = Queue::builder(queue.device()).in_order(true).build();
        let x = queue.zeros::<u8>(1)?;
        let first = queue.kernel((), |_, ()| fail("first"))?;
        queue.after([&first]).kernel((), |_, ()| Ok(()))?;
        queue.kernel(x.write(), |_, _| fail("seen through memory"))?;
        queue.kernel((), |_, ()| fail("second"))?;
        assert!(x.to_vec().is_err());
        assert_eq!([message(queue.wait()), message(queue.wait())], ["first", "second"]);
        queue.wait()
    });
}

#[test]
fn errors_past_the_list_go_to_the_handler() {
    let lost = Latch::default();
    let heard = lost.clone();
    let queue = Queue::builder(&device(2)).on_lost_error(move |_| heard.raise()).build();
    for _ in 0..100 {
        queue.kernel((), |_, ()| fail("ignored")).unwrap();
    }
    queue.barrier().unwrap().wait().unwrap();
    assert_eq!(queue.take_errors().len(), 64);
    drop(queue);
    lost.reach(36);
    assert_eq!(lost.count(), 36);
}

#[test]
fn chains_of_a_million_finish_on_a_small_stack() {
    let chain = |threads, failing, leaves| {
        let queue = Queue::new(&device(threads));
        let gate = Gate::new(&queue);
        let head = move |_: &quernel_queue::Cx<'_>, ()| if failing { fail("head") } else { Ok(()) };
        let mut last = queue.after([&gate.event]).kernel((), head).unwrap();
        for _ in 0..1_000_000 {
            let command = if leaves { queue.leaf() } else { queue.command() };
            last = command.after([&last]).kernel((), |_, ()| Ok(())).unwrap();
        }
        gate.open();
        assert_eq!(last.wait().is_err(), failing);
    };
    let small = std::thread::Builder::new().stack_size(256 << 10).spawn(move || {
        chain(1, false, true);
        chain(2, true, false);
        let queue = Queue::new(&device(8));
        let gate = Gate::new(&queue);
        let last = (0..200_000).fold(Event::done(), |_, _| queue.barrier().unwrap());
        gate.open();
        last.wait().unwrap();
    });
    small.unwrap().join().unwrap();
}

#[test]
fn a_panic_in_the_handler_s_destructor_stays_inside_the_runtime() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            quiet_panic("dropped");
        }
    }

    let (device, bomb) = (device(1), Bomb);
    let (queue, x) = (Queue::new(&device), Usm::from_vec(vec![0u8]));
    let builder = Queue::builder(&device).on_lost_error(move |_| _ = &bomb);
    assert_eq!(message(builder.build().run().leaf().kernel(x.write(), |_, _| fail("no"))), "no");
    // The poison now holds the last handle to the handler, and the fill clears it.
    queue.run().fill(&x, 1).unwrap();
    assert_eq!(x.to_vec().unwrap(), [1]);
}
