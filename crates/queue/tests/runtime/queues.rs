//! Limits, waits and the direct road.

use std::time::Duration;

use quernel_queue::{Device, Error, Event, Graph, HostRead, Queue, Scratch, Trace, Usm};

use crate::support::*;

#[test]
fn handles_cross_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Device, Queue, Event, Usm<f32>, Graph, Trace, Error, Scratch<f32>, HostRead<f32>)>(
    );
    assert_eq!(Queue::global().unwrap().device(), Device::global().unwrap());
}

#[test]
fn a_full_queue_sheds_load_until_there_is_room() {
    on_each_size(|queue| {
        let limited = Queue::builder(queue.device()).limit(2).build();
        let (x, gate) = (queue.zeros::<u8>(1)?, Gate::new(&limited));
        limited.after([&gate.event]).kernel((), |_, ()| Ok(()))?;
        assert_fails!(limited.fill(&x, 1), Error::Busy);
        assert!(limited.pending() == 2 && !limited.allows_direct() && x.to_vec()? == [0]);
        block_on(async {
            assert!(tokio::time::timeout(Duration::from_millis(1), limited.ready()).await.is_err());
            tokio::join!(limited.ready(), async { gate.open() });
            for _ in 0..255 {
                limited.ready().await;
                limited.parallel_for(1, x.write(), |_, x| *x += 1)?;
            }
            assert_eq!(x.to_vec_async().await?, [255]);
            Ok(())
        })
    });
}

#[test]
fn a_waiter_always_finds_the_room_that_its_command_left() {
    on_each_size(|queue| {
        let limited = Queue::builder(queue.device()).limit(1).build();
        (0..2_000).try_for_each(|_| limited.kernel((), |_, ()| Ok(()))?.wait())
    });
}

#[test]
fn a_queue_waits_for_its_own_commands_only() {
    on_each_size(|queue| {
        let (_elsewhere, done) = (Gate::new(&Queue::new(queue.device())), Latch::default());
        for _ in 0..1_000 {
            let done = done.clone();
            queue.kernel((), move |_, ()| {
                done.raise();
                Ok(())
            })?;
        }
        queue.wait()?;
        assert_eq!((done.count(), queue.pending()), (1_000, 0));
        Ok(())
    });
}

#[test]
fn the_direct_road_is_open_only_when_nothing_could_tell() {
    on_each_size(|queue| {
        let in_order = Queue::builder(queue.device()).in_order(true).build();
        let traced = Queue::builder(queue.device()).trace(&Trace::new()).build();
        let gates = [Gate::new(queue), Gate::new(&in_order)];
        assert!(queue.allows_direct() && !in_order.allows_direct() && !traced.allows_direct());
        assert!(!queue.record(|recording| Ok(recording.allows_direct()))?.1);
        queue.barrier()?;
        assert!(!queue.allows_direct());
        drop(gates);
        queue.wait().and(in_order.wait())?;
        assert!(queue.allows_direct() && in_order.allows_direct());
        assert_fails!(queue.direct::<()>(None, |_| quiet_panic("direct")), Error::Panicked(_));
        queue.run().kernel((), |_, ()| {
            assert!(traced.allows_direct());
            traced.direct(None, |cx| cx.for_chunks(50, |_| Ok(())))
        })
    });
}
