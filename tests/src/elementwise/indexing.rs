//! The checks of reading and writing by indices and by masks.

use std::ops::Range;

use proptest::prelude::*;
use quernel::{Array, DType, Device, Layout, Queue};

use super::samples::{Sample, assert_holds, mix, values};
use super::shapes::shapes;
use super::{Value, picked};
use crate::layouts::layouts;

/// An array that can be written, some neighbouring axes of it, and a layout of their shape.
pub type Indexed = (Sample, Range<usize>, Layout);

pub fn indexed(dtypes: &[DType]) -> impl Strategy<Value = Indexed> + use<> {
    let shapes = prop_oneof![9 => shapes(), 1 => Just(vec![3, 2, 17_000])]
        .prop_filter("has an axis", |shape| !shape.is_empty());
    (shapes, prop::sample::select(dtypes.to_vec()), any::<[usize; 2]>()).prop_flat_map(
        |(shape, dtype, ends)| {
            let ends = ends.map(|end| end % shape.len());
            let axes = ends[0].min(ends[1])..ends[0].max(ends[1]) + 1;
            (layouts(&shape, false), layouts(&shape[axes.clone()], true))
                .prop_map(move |(layout, mask)| (Sample::new(dtype, layout, 2), axes.clone(), mask))
        },
    )
}

fn replaced(shape: &[usize], axes: &Range<usize>, len: usize) -> Vec<usize> {
    [&shape[..axes.start], &[len], &shape[axes.end..]].concat()
}

/// Asserts that `write` stores `new` at the elements of `x` numbered `numbers`, and nowhere else.
fn assert_writes(
    queue: &Queue,
    x: &Sample,
    numbers: &[usize],
    new: &[Value],
    write: impl Fn(&Array) -> quernel::Result<Array>,
) {
    let (target, memory) = x.tracked(queue);
    let (mut expected, positions) = (values(&memory), x.layout.offsets().collect::<Vec<_>>());
    numbers.iter().zip(new).for_each(|(&number, &value)| expected[positions[number]] = value);
    write(&target).unwrap();
    assert_holds(&memory, expected);
}

pub fn check_indices(devices: &[Device], (x, axes, _): Indexed, seed: u64, few: bool) {
    let shape = x.layout.shape();
    let len = shape[axes.clone()].iter().product::<usize>();
    let count = (if few { 3 } else { 2 * len }).min(2 * len);
    let places: Vec<_> = (0..count).map(|i| mix(seed, i) as usize % len).collect();
    let indices: Vec<_> =
        places.iter().enumerate().map(|(i, &place)| place as i64 - (i % 2 * len) as i64).collect();
    let (numbers, all) = (picked(shape, axes.clone(), &places), x.values(shape));
    let (taken, axis) = (replaced(shape, &axes, count), axes.collect::<Vec<_>>());
    let value = Sample::new(x.dtype, Layout::row_major(&taken[seed as usize % 2..]).unwrap(), 3);
    for queue in devices.iter().map(Queue::new) {
        let result =
            quernel::take(x.host(), &indices).param("axis", &axis[..]).on(&queue).run().unwrap();
        assert_eq!(result.shape(), &taken);
        assert_holds(&result, numbers.iter().map(|&number| all[number]));
        assert_writes(&queue, &x, &numbers, &value.values(&taken), |target| {
            quernel::assign_at(target, &indices, value.host()).param("axis", &axis[..]).run()
        });
    }
}

pub fn check_mask(devices: &[Device], (x, axes, mask): Indexed, seed: u64, repeated: bool) {
    let (shape, mask) = (x.layout.shape(), Sample::new(DType::Bool, mask, seed));
    let flags = mask.values(mask.layout.shape());
    let places: Vec<_> = (0..flags.len()).filter(|&i| flags[i] == Value::Whole(1)).collect();
    let (numbers, all) = (picked(shape, axes.clone(), &places), x.values(shape));
    let (taken, axis) = (replaced(shape, &axes, places.len()), axes.start as isize);
    let value_shape = replaced(shape, &axes, if repeated { 1 } else { places.len() });
    let value = Sample::new(x.dtype, Layout::row_major(&value_shape).unwrap(), 3);
    for queue in devices.iter().map(Queue::new) {
        let result =
            quernel::select_mask(x.host(), mask.host()).axis(axis).on(&queue).run().unwrap();
        assert_eq!(result.shape(), &taken);
        assert_holds(&result, numbers.iter().map(|&number| all[number]));
        assert_writes(&queue, &x, &numbers, &value.values(&taken), |target| {
            quernel::assign_mask(target, mask.host(), value.host()).axis(axis).run()
        });
        let index = |axis: usize, place: usize| {
            Value::Whole(
                (place / shape[axis + 1..axes.end].iter().product::<usize>() % shape[axis]) as i128,
            )
        };
        let rows =
            axes.clone().flat_map(|axis| places.iter().map(move |&place| index(axis, place)));
        assert_holds(&quernel::nonzero(mask.host()).on(&queue).run().unwrap(), rows);
    }
}
