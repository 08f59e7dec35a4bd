//! The many ways that one shape can lie in memory.

use proptest::prelude::*;
use quernel_kernels::Layout;

/// Layouts of `shape`: permuted, reversed, with gaps and, if `repeats`, with zero strides.
pub fn layouts(shape: &[usize], repeats: bool) -> impl Strategy<Value = Layout> + use<> {
    let shape = shape.to_vec();
    let in_order = Just((0..shape.len()).rev().collect::<Vec<_>>());
    let order = prop_oneof![in_order.clone(), in_order.prop_shuffle()];
    let steps = prop::sample::select(vec![1, 1, 1, 1, 1, 1, -1, 2, -3, isize::from(!repeats)]);
    (order, prop::collection::vec((steps, 0..8_isize), shape.len()), 0..3_usize).prop_map(
        move |(order, steps, skipped)| {
            let (mut strides, mut reach) = (vec![0; shape.len()], 1);
            for axis in order {
                let (step, padding) = steps[axis];
                strides[axis] = step * reach;
                reach = (strides[axis].abs() * shape[axis] as isize).max(reach) + padding / 7;
            }
            let lowest = Layout::from_strides(&shape, &strides).unwrap();
            Layout::new(&shape, &strides, lowest.offset() + skipped).unwrap()
        },
    )
}

/// Memory that holds `values` under `layout`, and `filler` between them.
pub fn laid_out<T: Copy>(values: impl Iterator<Item = T>, layout: &Layout, filler: T) -> Vec<T> {
    let mut memory = vec![filler; layout.span().end];
    layout.offsets().zip(values).for_each(|(offset, value)| memory[offset] = value);
    memory
}
