//! Every reduction against exact arithmetic, over types, shapes, layouts, axes and options.

use proptest::prelude::*;
use quernel::{DType, Layout};
use quernel_kernels::Cast;
use quernel_tests::{config, device_per_level, device_with_threads};

use quernel_tests::reductions::inputs::{LARGE, Random, Sample, shape};
use quernel_tests::reductions::oracle::{Case, FUNCTIONS, elements};

fn dtype(random: &mut Random) -> DType {
    let any = random.pick(DType::ALL);
    random.pick(&[DType::F32, DType::F64, any, any])
}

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
    #![proptest_config(config(180))]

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
fn narrow_tables_of_every_width_are_right() {
    let random = &mut Random::new(3);
    for (function, dtype) in
        [("sum", DType::U8), ("var", DType::I16), ("argmax", DType::F32), ("mean", DType::F64)]
    {
        for width in 1..=64 / dtype.size() + 1 {
            let shape = [random.pick(&[3, 5, 37]), random.pick(&[2, 4, 9, 19]), width];
            let values = Sample::hostile(random, dtype, Layout::row_major(&shape).unwrap());
            Case::plain(function, values, &[false, true, false]).check(device_per_level());
        }
    }
}

#[test]
fn small_lopsided_tables_are_right_along_either_axis() {
    let random = &mut Random::new(5);
    for function in ["sum", "nanmean", "var", "max", "argmax", "nanargmin"] {
        for dtype in [DType::U8, DType::I16, DType::F32, DType::I64, DType::F64] {
            for width in [1, 2, 3, 4, 5, 7, 17, 40] {
                let (height, gap) =
                    (random.pick(&[16, 23, 47, 130, 257, 300, 700]), random.below(2));
                let steps = [(width + gap) as isize, 1];
                let layout = Layout::from_strides(&[height, width], &steps).unwrap();
                for reduced in [[true, false], [false, true]] {
                    let values = Sample::hostile(random, dtype, layout.clone());
                    Case::plain(function, values, &reduced).check(device_per_level());
                }
            }
        }
    }
}

#[test]
fn long_rows_with_gaps_are_right() {
    let random = &mut Random::new(4);
    for (function, dtype) in [("sum", DType::I32), ("var", DType::F32), ("argmax", DType::F64)] {
        for (step, width) in [(2, 257), (-3, 600)] {
            let layout = Layout::from_strides(&[2, 150, width], &[400_000, 2_000, step]).unwrap();
            let values = Sample::hostile(random, dtype, layout);
            Case::plain(function, values, &[false, true, false]).check(device_per_level());
        }
    }
}

#[test]
fn results_that_lie_between_lines_of_their_values_are_right() {
    let random = &mut Random::new(6);
    for &function in FUNCTIONS {
        for shape in [[450, 3, 7], [900, 5, 2], [300, 2, 19]] {
            let case = large_case(random, function, (&shape, &[true, false, true]));
            if case.is_supported() {
                case.check(device_per_level());
            }
        }
    }
}

#[test]
fn low_wide_tables_are_right_up_to_their_last_column() {
    let random = &mut Random::new(8);
    for (function, dtype) in
        [("sum", DType::I64), ("var", DType::F64), ("argmax", DType::F32), ("min", DType::U8)]
    {
        for (height, bytes) in [(1, 70_000), (15, 6_152), (9, 8_200), (3, 30_000)] {
            let layout = Layout::row_major(&[height, bytes / dtype.size()]).unwrap();
            let values = Sample::hostile(random, dtype, layout);
            Case::plain(function, values, &[true, false]).check(device_per_level());
        }
    }
}

#[test]
fn results_along_reversed_axes_are_right() {
    let random = &mut Random::new(7);
    for (function, dtype) in [("sum", DType::I16), ("var", DType::F32), ("argmax", DType::F64)] {
        for (steps, reduced) in [
            ([9_000, 300, -1], [true, false, false]),
            ([-9_000, -300, 1], [false, false, true]),
            ([-1, 20, -400], [false, true, false]),
        ] {
            let layout = Layout::from_strides(&[17, 19, 130], &steps).unwrap();
            let values = Sample::hostile(random, dtype, layout);
            Case::plain(function, values, &reduced).check(device_per_level());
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
