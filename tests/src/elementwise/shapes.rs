//! Random shapes.

use proptest::prelude::*;

/// Shapes of up to five axes: small ones, and ones of several tasks with ragged ends.
pub fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let large = prop_oneof![
        (0..90_000_usize).prop_map(|len| vec![len]),
        (1..400_usize, 1..400_usize).prop_map(|(a, b)| vec![a, b]),
        (1..18_usize, 1..9_000_usize).prop_map(|(a, b)| vec![a, b]),
        (2..9_usize, 40..300_usize).prop_map(|(a, b)| vec![a, b]),
        (1..4_usize, 1..150_usize, 1..300_usize).prop_map(|(a, b, c)| vec![a, b, c]),
    ];
    prop_oneof![prop::collection::vec(0..7_usize, 0..6), large.prop_shuffle()]
}
