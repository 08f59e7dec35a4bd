//! The chunked loops of `Cx`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use quernel_queue::Error;

use crate::support::*;

#[test]
fn every_chunk_runs_once() {
    on_each_size(|queue| {
        for count in [0, 1, 2, 3, 17, 1_000] {
            queue.direct(None, |cx| {
                assert_eq!(cx.map_chunks(count, Ok)?, Vec::from_iter(0..count));
                let mut visits = vec![0; count];
                cx.for_each(visits.iter_mut(), |visits| {
                    let inner = AtomicUsize::new(0);
                    cx.for_chunks(5, |chunk| {
                        inner.fetch_add(1 << chunk, Relaxed);
                        Ok(())
                    })?;
                    *visits += inner.into_inner();
                    Ok(())
                })?;
                assert_eq!(visits, vec![31; count]);
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn a_loop_reaches_as_many_threads_as_the_device_has() {
    on_each_size(|queue| {
        let threads = queue.device().threads();
        let everyone = |cx: &quernel_queue::Cx<'_>| {
            let (met, states) = (Latch::default(), Latch::default());
            let state = || {
                states.raise();
                Ok(())
            };
            cx.for_each_with(0..threads, state, |(), _| {
                met.meet(threads);
                Ok(())
            })?;
            assert_eq!(states.count(), threads);
            Ok(())
        };
        for _ in 0..20 {
            queue.device().direct(everyone)?;
            queue.run().kernel((), |cx, ()| everyone(cx))?;
        }
        Ok(())
    });
}

#[test]
fn the_lowest_failing_chunk_gives_the_error() {
    on_each_size(|queue| {
        for first in (0..64).cycle().take(640) {
            let body = |chunk| {
                std::hint::black_box((0..200).fold(0u64, |sum, i| std::hint::black_box(sum + i)));
                if chunk >= first { fail(&format!("{chunk}")) } else { Ok(()) }
            };
            assert_eq!(
                message(queue.direct(None, |cx| cx.for_chunks(64, body))),
                first.to_string()
            );
            assert_eq!(
                message(queue.direct(None, |cx| cx.for_each(0..64, body))),
                first.to_string()
            );
        }
        Ok(())
    });
}

#[test]
fn a_panic_in_a_chunk_waits_for_the_other_chunks() {
    on_each_size(|queue| {
        let running = AtomicUsize::new(0);
        let chunk = |chunk| {
            if chunk == 3 {
                quiet_panic("chunk");
            }
            running.fetch_add(1, Relaxed);
            std::thread::yield_now();
            running.fetch_sub(1, Relaxed);
            Ok(())
        };
        assert_fails!(queue.direct(None, |cx| cx.for_chunks(100, chunk)), Error::Panicked(_));
        assert_eq!(running.into_inner(), 0);
        Ok(())
    });
}
