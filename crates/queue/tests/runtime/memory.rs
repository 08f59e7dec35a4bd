//! Allocations, guards and the pool.

use std::sync::Arc;

use quernel_queue::wide::f32x8;
use quernel_queue::{Device, Error, Queue, Usm, UsmType, backend};

use crate::support::*;

/// One size from the global allocator, one from the pool, and one with huge pages.
const SIZES: [usize; 3] = [1_000, 100_000, 3_000_000];

#[test]
fn slices_and_casts_check_their_arithmetic() {
    let x = Queue::global().unwrap().upload(&Vec::from_iter((0..24).map(|i| i as f32))).unwrap();
    let inner = x.slice(4..20).unwrap().slice(4..=11).unwrap();
    assert_eq!(inner.cast::<f32x8>().unwrap().to_vec().unwrap()[0].to_array()[0], 8.0);
    assert!(inner.overlaps(&x) && !inner.overlaps(&x.slice(16..).unwrap()));
    assert_fault!(inner.slice(..9), OutOfRange);
    assert_fault!(x.slice(..=usize::MAX), OutOfRange);
    assert_fault!(x.slice(25..), OutOfRange);
    assert_fault!(x.slice(..9).unwrap().cast::<f32x8>(), Shape);
    assert_fault!(x.slice(1..9).unwrap().cast::<f32x8>(), Value);
    assert_eq!(Usm::<u8>::from_vec(vec![]).cast::<f32x8>().unwrap().to_vec().unwrap(), []);
}

#[test]
fn copies_fills_and_prefetches_cover_every_byte() {
    on_each_size(|queue| {
        for len in SIZES {
            let (x, y) =
                (queue.zeros::<[u8; 3]>(len)?, Usm::zeroed(queue.device(), len, UsmType::Device)?);
            queue.fill(&x, [1, 2, 3])?;
            queue.memset(&x.slice(len - 1..)?, 9)?;
            queue.prefetch(&x.slice(1..)?)?;
            queue.copy(&x, &y)?;
            assert_fault!(queue.copy(&x, &y.slice(1..)?), Shape);
            assert_fails!(y.host_read(), Error::DeviceMemory);
            let mut copy = y.to_vec()?;
            assert!(copy.pop() == Some([9; 3]) && copy.iter().all(|value| *value == [1, 2, 3]));
        }
        queue.wait()
    });
}

#[test]
fn guards_refuse_conflicts_and_allow_the_rest() {
    on_each_size(|queue| {
        let x = queue.zeros::<u8>(4)?;
        let (low, high) = (x.slice(..2)?, x.slice(2..)?);
        let (reading, again, mut writing) =
            (low.host_read()?, low.host_read()?, high.host_write()?);
        assert_fails!(queue.fill(&low, 1), Error::HostBorrowed);
        assert_fails!(queue.kernel(high.read(), |_, _| Ok(())), Error::HostBorrowed);
        assert_fails!(low.host_write(), Error::HostBorrowed);
        assert_fails!(x.host_read(), Error::HostBorrowed);
        queue.run().kernel(low.read(), |_, _| Ok(()))?;
        writing[0] = 5;
        drop((reading, writing));
        assert_fails!(queue.fill(&low, 1), Error::HostBorrowed);
        drop(again);
        queue.fill(&low, 1)?;
        assert_eq!(*x.host_read()?, [1, 1, 5, 0]);
        Ok(())
    });
}

#[test]
fn readable_and_writable_wait_for_the_right_commands() {
    on_each_size(|queue| {
        let (x, gate) = (queue.zeros::<u8>(2)?, Gate::new(queue));
        queue.after([&gate.event]).kernel(x.slice(..1)?.read(), |_, _| fail("reader"))?;
        let writable = x.writable()?;
        assert!(
            x.readable()?.is_done() && x.slice(1..)?.writable()?.is_done() && !writable.is_done()
        );
        gate.open();
        writable.wait().and(x.check())
    });
}

#[test]
fn a_vector_is_adopted_and_given_back_without_a_copy() {
    on_each_size(|queue| {
        let values = vec![1u32; 100];
        let (address, x) = (values.as_ptr(), Usm::from_vec(values));
        queue.parallel_for(100, x.write(), |_, x| *x += 1)?;
        assert_eq!(x.clone().into_vec()?, [2; 100]);
        let values = x.into_vec()?;
        assert!(values.as_ptr() == address && values == [2; 100]);
        let x = Usm::from_vec(values);
        queue.kernel(x.write(), |_, _| fail("spoilt"))?;
        assert_eq!(message(x.into_vec()), "spoilt");
        Ok(())
    });
}

#[test]
fn frozen_memory_is_read_everywhere_and_written_nowhere() {
    on_each_size(|queue| {
        let (x, y) = (queue.zeros::<u8>(2)?, queue.zeros::<u8>(2)?);
        queue.fill(&x, 3)?;
        assert_fails!(x.clone().freeze(), Error::Shared);
        let (x, empty, gate) = (x.freeze()?, queue.zeros::<u8>(0)?, Gate::new(queue));
        queue.after([&gate.event]).fill(&empty, 1)?;
        assert!(empty.freeze()?.is_frozen());
        assert_fails!(queue.fill(&x, 0), Error::ReadOnly);
        assert_fails!(x.host_write(), Error::ReadOnly);
        queue.copy(&x, &y)?;
        queue.run().kernel((), |_, ()| x.host_read().map(drop))?;
        assert_eq!(x.as_frozen(), Some(&y.to_vec()?[..]));
        Ok(())
    });
}

#[test]
#[allow(unsafe_code)]
fn foreign_memory_keeps_its_owner_until_the_last_command() {
    on_each_size(|queue| {
        let (owner, gate, out) = (Arc::new([7u8; 4]), Gate::new(queue), queue.zeros(4)?);
        let start = owner.as_ptr().cast_mut();
        // SAFETY: the owner keeps the bytes alive, and nothing writes them.
        let x =
            unsafe { Usm::from_foreign(start, 4, true, UsmType::Host, Box::new(owner.clone())) };
        assert_fails!(queue.fill(&x, 0), Error::ReadOnly);
        assert!(backend::is_exposed(&x) && !backend::is_exposed(&out));
        queue.after([&gate.event]).copy(&x, &out)?;
        drop(x);
        assert_eq!(Arc::strong_count(&owner), 2);
        gate.open();
        assert_eq!((out.to_vec()?, Arc::strong_count(&owner)), (vec![7; 4], 1));
        Ok(())
    });
}

#[test]
fn no_road_shows_another_requests_bytes() {
    on_each_size(|queue| {
        let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        for len in SIZES {
            let after_a_secret = || {
                backend::recycled::<u8>(queue.device(), len)?.fill(0x5e);
                backend::lazy::<u8>(queue.device(), len, UsmType::Shared)
            };
            drop(after_a_secret()?);
            assert!(is_zero(&queue.zeros(len)?.host_read()?));
            assert!(is_zero(&after_a_secret()?.host_read()?));
            queue.run().kernel(after_a_secret()?.overwrite(), |cx, x| {
                assert!(is_zero(x) && is_zero(&cx.scratch(len)?));
                Ok(())
            })?;

            let part = after_a_secret()?;
            queue.fill(&part.slice(..1)?, 1)?;
            assert!(is_zero(&part.host_read()?[1..]));

            let failed = after_a_secret()?;
            assert!(
                queue.run().builtin(backend::produce(&failed), |_, _| fail("half done")).is_err()
            );
            queue.kernel(failed.overwrite(), |_, _| Ok(()))?;
            assert!(is_zero(&failed.host_read()?));
        }
        Ok(())
    });
}

#[test]
fn results_that_nobody_holds_take_memory_only_while_they_run() {
    const BYTES: usize = 8 << 20;
    on_each_size(|queue| {
        let gate = Gate::new(queue);
        for _ in 0..10_000 {
            let result = backend::lazy::<u8>(queue.device(), BYTES, UsmType::Shared)?;
            queue.after([&gate.event]).builtin(backend::produce(&result), |_, _| Ok(()))?;
        }
        assert_eq!(queue.device().memory_stats().peak, 0);
        gate.open();
        queue.wait()?;
        let stats = queue.device().memory_stats();
        assert!(
            stats.in_use == 0 && stats.peak <= (queue.device().threads() + 1) * BYTES,
            "{stats:?}"
        );
        Ok(())
    });
}

#[test]
fn the_pool_reuses_caps_and_trims() {
    const MIB: usize = 1 << 20;
    let device =
        Device::builder().threads(1).memory_limit(8 * MIB).cache_limit(4 * MIB).build().unwrap();
    let queue = Queue::new(&device);
    let stats = || (device.memory_stats().in_use / MIB, device.memory_stats().cached / MIB);
    let held = Vec::from_iter((0..4).map(|_| queue.zeros::<u8>(2 * MIB).unwrap()));
    assert!(held.iter().all(|usm| usm.as_ptr().addr() % 64 == 0));
    assert_fails!(queue.zeros::<u8>(MIB), Error::OutOfMemory { bytes: MIB });
    assert_fails!(
        queue.run().kernel((), |cx, ()| cx.scratch::<u8>(MIB).map(drop)),
        Error::OutOfMemory { .. }
    );
    drop(held);
    assert_eq!(stats(), (0, 4));
    drop(queue.zeros::<u8>(2 * MIB).unwrap());
    assert_eq!((device.memory_stats().reused, device.memory_stats().fresh), (1, 4));
    let large = queue.zeros::<u8>(6 * MIB).unwrap();
    assert_eq!(stats(), (6, 2));
    drop(large);
    device.trim();
    assert_eq!((stats(), device.memory_stats().peak), ((0, 0), 8 * MIB));
}

#[test]
fn impossible_sizes_are_errors() {
    let uncapped = Device::builder().threads(1).memory_limit(usize::MAX).build().unwrap();
    for device in [Device::global().unwrap(), &uncapped] {
        for len in [1 << 55, usize::MAX / 8, usize::MAX] {
            assert_fails!(
                Usm::<f64>::zeroed(device, len, UsmType::Host),
                Error::OutOfMemory { .. }
            );
        }
    }
}
