//! `parallel_for`, reductions and atomics.

use std::sync::atomic::Ordering::Relaxed;

use quernel_queue::combine::{Max, Min, Product, Sum};
use quernel_queue::{Device, Queue, SimdLevel, Usm};

use crate::support::*;

#[test]
fn each_index_gets_its_own_element_once() {
    on_each_size(|queue| {
        for len in (0..70).chain([127, 128, 129, 4_096, 100_003, 1_000_000]) {
            let (x, y) = (Usm::from_vec(Vec::from_iter(0..len)), queue.zeros::<usize>(len)?);
            queue.parallel_for(len, (x.read().each(), y.write()), |i, (x, y)| *y += i + x + 1)?;
            assert!(y.host_read()?.iter().enumerate().all(|(i, &y)| y == 2 * i + 1), "{len}");
        }
        Ok(())
    });
}

#[test]
fn ranges_of_two_and_three_dimensions_are_row_major() {
    on_each_size(|queue| {
        for [a, b, c] in [[1, 1, 1], [3, 5, 7], [40, 1, 333], [50, 700, 1], [0, 4, 4], [4, 4, 0]] {
            let (flat, cube) = (queue.zeros(a * b * c)?, queue.zeros(a * b * c)?);
            queue.parallel_for([a * b, c], flat.write(), |index, out| *out = index)?;
            queue.parallel_for([a, b, c], cube.write(), |index, out| *out = index)?;
            let positions = 0..a * b * c;
            assert_eq!(
                flat.to_vec()?,
                Vec::from_iter(positions.clone().map(|at| [at / c, at % c]))
            );
            assert_eq!(
                cube.to_vec()?,
                Vec::from_iter(positions.map(|at| [at / c / b, at / c % b, at % c]))
            );
        }
        Ok(())
    });
}

#[test]
fn buffers_must_fit_the_range() {
    on_each_size(|queue| {
        let x = queue.zeros::<usize>(6)?;
        assert_fault!(queue.parallel_for(7, x.write(), |_, _| ()), Shape);
        assert_fault!(queue.parallel_for(5, x.read().each(), |_, _| ()), Shape);
        assert_fault!(
            queue.parallel_for(2, x.write().per_item(usize::MAX / 2 + 4), |_, _| ()),
            Shape
        );
        assert_fault!(queue.parallel_for([usize::MAX, 2], (), |_, ()| ()), Overflow);
        assert_fault!(queue.reduce(1, (), &x, Sum, |i, ()| i), Shape);
        queue.parallel_for(2, x.write().per_item(3), |i, row| row.fill(i))?;
        assert_eq!(x.to_vec()?, [0, 0, 0, 1, 1, 1]);
        Ok(())
    });
}

#[test]
fn a_few_long_items_run_at_once() {
    on_each_size(|queue| {
        let (met, threads) = (Latch::default(), queue.device().threads());
        queue.run().parallel_for(threads, (), |_, ()| met.meet(threads))
    });
}

#[test]
fn reductions_match_a_plain_fold() {
    on_each_size(|queue| {
        let out = queue.zeros::<i64>(5)?;
        let cell = |index| out.slice(index..=index);
        for len in (0..70).chain([1_000, 4_097, 300_001]) {
            let value = |i: usize| (i as i64 * 7_919 % 1_009 - 500) | 1;
            queue.reduce(len, (), &cell(0)?, Sum, move |i, ()| value(i))?;
            queue.reduce([len, 1], (), &cell(1)?, Product, move |[i, _], ()| value(i))?;
            queue.reduce([1, 1, len], (), &cell(2)?, Min, move |[_, _, i], ()| value(i))?;
            queue.reduce(len, (), &cell(3)?, Max, move |i, ()| value(i))?;
            queue.reduce(len, (), &cell(4)?, (0, |a, b| a ^ b), move |i, ()| value(i))?;
            let fold = |first, join: fn(i64, i64) -> i64| (0..len).map(value).fold(first, join);
            let expected = [
                fold(0, i64::wrapping_add),
                fold(1, i64::wrapping_mul),
                fold(i64::MAX, i64::min),
                fold(i64::MIN, i64::max),
                fold(0, |a, b| a ^ b),
            ];
            assert_eq!(out.to_vec()?, expected, "{len}");
        }
        Ok(())
    });
}

#[test]
fn float_reductions_have_the_same_bits_on_any_device() {
    let values = Vec::from_iter((0..1_000_003).map(|i| (i as f32).sin() + 0.5));
    let exact: f64 = values.iter().map(|&value| f64::from(value)).sum();
    let x = Usm::from_vec(values);
    let devices = SimdLevel::available().into_iter().flat_map(|level| {
        [1, 2, 3, 8].map(|threads| Device::builder().threads(threads).simd(level).build().unwrap())
    });
    let sums = Vec::from_iter(devices.map(|device| {
        let (queue, out) = (Queue::new(&device), Usm::from_vec(vec![0f32]));
        queue.reduce(x.len(), x.read().each(), &out, Sum, |_, x| *x).unwrap();
        out.to_vec().unwrap()[0]
    }));
    assert!(sums.iter().all(|sum| sum.to_bits() == sums[0].to_bits()));
    assert!((f64::from(sums[0]) / exact - 1.0).abs() < 1e-6);
}

#[test]
fn extremes_do_not_lose_a_nan() {
    let (queue, out) = (Queue::global().unwrap(), Usm::from_vec(vec![0f64]));
    for nan in [0, 33, 99] {
        let value = |i, ()| if i == nan { f64::NAN } else { i as f64 };
        queue.run().reduce(100, (), &out, Min, value).unwrap();
        assert!(out.to_vec().unwrap()[0].is_nan());
        queue.run().reduce(100, (), &out, Max, value).unwrap();
        assert!(out.to_vec().unwrap()[0].is_nan());
    }
}

#[test]
fn atomics_let_items_share_elements() {
    on_each_size(|queue| {
        let (bins, floats) = (queue.zeros::<u32>(4)?, queue.zeros::<f64>(3)?);
        queue.parallel_for(100_000, (bins.atomic(), floats.atomic()), |i, (bins, floats)| {
            bins[i % 4].fetch_add(1, Relaxed);
            floats[0].fetch_add(0.5, Relaxed);
            floats[1].fetch_min(-(i as f64), Relaxed);
            floats[2].fetch_max(i as f64, Relaxed);
        })?;
        assert_eq!(bins.to_vec()?, [25_000; 4]);
        assert_eq!(floats.to_vec()?, [50_000.0, -99_999.0, 99_999.0]);
        Ok(())
    });
}
