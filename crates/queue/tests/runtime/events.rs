//! Status, waits, futures and times.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use quernel_queue::{Event, Queue, Status};

use crate::support::*;

#[test]
fn status_follows_the_command() {
    on_each_size(|queue| {
        let (gate, busy) = (Gate::new(queue), Gate::over_workers(queue));
        let event = queue.after([&gate.event]).kernel((), |_, ()| Ok(()))?;
        eventually(|| gate.event.status() == Status::Running);
        assert!(event.status() == Status::Waiting && event.result().is_none());
        gate.open();
        eventually(|| event.status() == Status::Ready);
        assert!(
            !event.wait_timeout(Duration::ZERO)?
                && !queue.wait_timeout(Duration::from_millis(1))?
        );
        busy.open();
        assert!(event.wait_timeout(Duration::MAX)?);
        assert!(event.status() == Status::Complete && matches!(event.result(), Some(Ok(()))));
        Event::done().wait()
    });
}

#[test]
fn waiting_for_all_outlasts_the_first_error() {
    on_each_size(|queue| {
        let gate = Gate::new(queue);
        let events = [Event::done(), queue.kernel((), |_, ()| fail("first"))?, gate.event.clone()];
        let all = Event::all(&events)?;
        assert!(events[1].wait().is_err() && !all.is_done());
        gate.open();
        assert_eq!([message(Event::wait_all(&events)), message(all.wait())], ["first"; 2]);
        assert_eq!(message(Event::all(&events)?.wait()), "first");
        Event::all(&[])?.wait()
    });
}

#[test]
fn events_and_results_can_be_awaited() {
    fn sendable<F: Future + Send>(future: F) -> F {
        future
    }

    on_each_size(|queue| {
        block_on(sendable(async {
            let (x, gate) = (queue.zeros::<u32>(3)?, Gate::new(queue));
            let event = queue.after([&gate.event]).fill(&x, 4)?;
            assert!(tokio::time::timeout(Duration::from_millis(1), &event).await.is_err());
            // A read that gives up leaves no reservation behind.
            assert!(
                tokio::time::timeout(Duration::from_millis(1), x.host_read_async()).await.is_err()
            );
            queue.parallel_for(3, x.write(), |_, x| *x += 1)?;
            gate.open();
            x.host_write_async().await?[0] = 0;
            assert_eq!(x.to_vec_async().await?, [0, 5, 5]);
            assert_eq!(message(queue.kernel((), |_, ()| fail("late"))?.await), "late");
            event.await
        }))
    });
}

#[test]
fn only_the_latest_waker_is_kept_and_woken() {
    struct Raise(Latch);

    impl Wake for Raise {
        fn wake(self: Arc<Self>) {
            self.0.raise();
        }
    }

    let gate = Gate::new(&Queue::new(&device(1)));
    let [replaced, latest, dropped] = [(); 3].map(|()| Arc::new(Raise(Latch::default())));
    let mut event = pin!(gate.event.clone());
    let context = |raise: &Arc<Raise>| Waker::from(raise.clone());
    assert!(event.as_mut().poll(&mut Context::from_waker(&context(&replaced))).is_pending());
    assert!(event.as_mut().poll(&mut Context::from_waker(&context(&latest))).is_pending());
    assert!(
        pin!(gate.event.clone()).poll(&mut Context::from_waker(&context(&dropped))).is_pending()
    );
    assert_eq!([&replaced, &latest, &dropped].map(Arc::strong_count), [1, 2, 1]);
    gate.open();
    latest.0.reach(1);
}

#[test]
fn times_are_kept_only_on_request() {
    on_each_size(|queue| {
        let plain = queue.kernel((), |_, ()| Ok(()))?;
        let queue = Queue::builder(queue.device()).profiling(true).build();
        let first = queue.after([&plain]).host_task((), |_, ()| {
            std::thread::sleep(Duration::from_millis(2));
            Ok(())
        })?;
        let second = queue.after([&first]).kernel((), |_, ()| Ok(()))?;
        second.wait()?;
        let (first, second) = (first.times().unwrap(), second.times().unwrap());
        assert!([first.submit, first.start, first.end, second.start, second.end].is_sorted());
        assert!(first.duration() >= Duration::from_millis(2) && plain.times().is_none());
        Ok(())
    });
}

#[test]
fn a_finished_command_holds_neither_its_body_nor_its_memory() {
    on_each_size(|queue| {
        let (token, x) = (Arc::new(()), queue.zeros::<u8>(1)?);
        let held = token.clone();
        let event = queue.single_task(x.write(), move |_, _| {
            let _held = &held;
            Ok(())
        })?;
        event.wait()?;
        assert_eq!(Arc::strong_count(&token), 1);
        x.freeze().map(drop)
    });
}

#[test]
fn a_new_command_has_nothing_of_an_old_one_and_a_kept_event_never_changes() {
    on_each_size(|queue| {
        let kept = queue.parallel_for(3, (), |_, ()| ())?;
        for round in 0..1_000 {
            let fails = round % 7 == 0;
            let event = queue.leaf().kernel((), move |cx, ()| {
                cx.for_chunks(2, |_| Ok(()))?;
                if fails { fail("every seventh") } else { Ok(()) }
            })?;
            assert_eq!((event.wait().is_err(), event.progress().total), (fails, 2));
            event.cancel();
        }
        kept.wait()?;
        assert_eq!(kept.progress().total, 3);
        Ok(())
    });
}
