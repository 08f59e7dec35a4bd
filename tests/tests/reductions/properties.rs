//! Every reduction against exact arithmetic, over types, shapes, layouts, axes and options.

use proptest::prelude::*;
use quernel::{DType, Layout};
use quernel_kernels::Cast;
use quernel_tests::{config, device_per_level, device_with_threads};

use crate::inputs::{Random, Sample};
use crate::oracle::{Case, FUNCTIONS, elements};

fn dtype(random: &mut Random) -> DType {
    let any = random.pick(DType::ALL);
    random.pick(&[DType::F32, DType::F64, any, any])
}

fn shape(random: &mut Random, mut room: usize) -> Vec<usize> {
    let mut shape: Vec<_> = (0..random.pick(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 5]))
        .map(|_| {
            let most = random.pick(&[4, 4, 20, 70, 300, 5000]).min(room);
            let len = if random.below(60) == 0 { 0 } else { 1 + random.below(most) };
            room /= len.max(1);
            len
        })
        .collect();
    if random.below(2) == 0 {
        shape.reverse();
    }
    shape
}

/// Shapes and reduced axes that between them take every plan, in several chunks.
const LARGE: &[(&[usize], &[bool])] = &[
    (&[70_001], &[true]),
    (&[23_011, 3], &[true, false]),
    (&[23_011, 3], &[false, true]),
    (&[3, 23_011], &[true, false]),
    (&[3, 23_011], &[false, true]),
    (&[9_001, 8], &[true, false]),
    (&[2_101, 33], &[false, true]),
    (&[1_101, 70], &[true, false]),
    (&[131, 601], &[true, false]),
    (&[5, 2_503, 6], &[false, true, false]),
    (&[41, 37, 47], &[false, true, false]),
    (&[41, 37, 47], &[true, false, true]),
    (&[7, 2, 1_003, 5], &[true, false, true, false]),
];

fn large_case(
    random: &mut Random,
    function: &'static str,
    (shape, reduced): (&[usize], &[bool]),
) -> Case {
    let layout =
        if random.below(2) == 0 { Layout::row_major(shape).unwrap() } else { random.layout(shape) };
    let dtype = dtype(random);
    Case::plain(function, Sample::hostile(random, dtype, layout), reduced).with_options(random)
}

proptest! {
    #![proptest_config(config(6000))]

    #[test]
    fn small_inputs_match_exact_arithmetic(seed: u64, function in prop::sample::select(FUNCTIONS)) {
        let random = &mut Random::new(seed);
        let (shape, dtype) = (shape(random, 6000), dtype(random));
        let reduced: Vec<_> = shape.iter().map(|_| random.below(5) < 3).collect();
        let layout = random.layout(&shape);
        let case = Case::plain(function, Sample::hostile(random, dtype, layout), &reduced).with_options(random);
        if case.is_supported() {
            case.check(device_per_level());
        }
    }
}

proptest! {
    #![proptest_config(config(120))]

    #[test]
    fn large_inputs_match_exact_arithmetic(seed: u64, function in prop::sample::select(FUNCTIONS), shape in prop::sample::select(LARGE)) {
        let case = large_case(&mut Random::new(seed), function, shape);
        if case.is_supported() {
            case.check(device_per_level());
        }
    }
}

#[test]
fn bits_do_not_depend_on_the_threads() {
    let devices = [1, 2, 3, 8].map(device_with_threads);
    let random = &mut Random::new(1);
    for &(shape, reduced) in LARGE {
        let shape: Vec<_> =
            shape.iter().map(|&len| if len > 100 { len * 3 } else { len }).collect();
        for (function, dtype) in [("sum", DType::F32), ("var", DType::F64), ("argmax", DType::I16)]
        {
            let values = Sample::new(dtype, Layout::row_major(&shape).unwrap(), || {
                Cast::Real(random.unit() * 99.0)
            });
            let case = Case::plain(function, values, reduced);
            let [first, others @ ..] =
                devices.each_ref().map(|device| elements(&case.run(device).unwrap()[0]));
            assert!(others.iter().all(|other| *other == first), "{function} of {shape:?}");
        }
    }
}

#[test]
fn every_tail_length_is_right() {
    let random = &mut Random::new(2);
    for function in ["sum", "nanvar", "min", "argmax"] {
        for dtype in [DType::I8, DType::U16, DType::F32, DType::I64, DType::F64] {
            for len in 0..=9 * 64 / dtype.size() + 1 {
                let values = Sample::hostile(random, dtype, Layout::row_major(&[len]).unwrap());
                Case::plain(function, values, &[true]).check(device_per_level());
            }
        }
    }
}
