//! Strided copies.

use num_complex::Complex;
use proptest::prelude::*;
use quernel_kernels::{Element, Layout, Source, View, map};
use quernel_tests::layouts::layouts;
use quernel_tests::{config, device_per_level, device_with_threads};

use quernel_tests::elementwise::shapes::shapes;

fn copies<T: Element, U: Element>(from: &Layout, to: &Layout) {
    let data: Vec<T> = (0..from.span().end).map(|i| (i as u64 % 251 + 1).cast()).collect();
    let mut expected = vec![U::default(); to.span().end + 2];
    for (from, to) in from.offsets().zip(to.offsets()) {
        expected[to] = data[from].cast();
    }
    for device in device_per_level() {
        let mut out = vec![U::default(); expected.len()];
        let source = Source::new(View { data: &data, layout: from });
        device.direct(|cx| map::copy(cx, source, &mut out, to)).unwrap();
        assert!(out == expected);
    }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn a_copy_writes_its_places_and_no_others(
        (from, to) in shapes().prop_flat_map(|shape| (layouts(&shape, true), layouts(&shape, false))),
    ) {
        copies::<u8, u8>(&from, &to);
        copies::<i16, i16>(&from, &to);
        copies::<f32, f32>(&from, &to);
        copies::<u8, f64>(&from, &to);
        copies::<f64, u8>(&from, &to);
        copies::<Complex<f64>, Complex<f64>>(&from, &to);
    }
}

#[test]
fn lines_of_every_step_and_tail_are_copied() {
    for step in [-1, 2, 3, 4, 5] {
        for len in 1..=2 * 64 + 1 {
            let from = Layout::from_strides(&[len], &[step]).unwrap();
            let to = Layout::row_major(&[len]).unwrap();
            copies::<u8, u8>(&from, &to);
            copies::<i16, i16>(&from, &to);
            copies::<f32, f32>(&from, &to);
            copies::<f64, f64>(&from, &to);
        }
    }
}

#[test]
fn results_too_large_for_the_cache_are_whole() -> quernel::Result<()> {
    let (rows, columns) = (3_001, 1_003);
    let data: Vec<f64> = (0..rows * (columns + 2)).map(|i| i as f64).collect();
    let whole = Layout::row_major(&[rows, columns])?;
    let cropped = Layout::new(&[rows, columns], &[columns as isize + 2, 1], 1)?;
    for from in [&whole, &cropped] {
        // A destination that starts part-way through a cache line.
        let to = Layout::new(whole.shape(), whole.strides(), 3)?;
        let (mut copy, mut sums) = (vec![-1.0; to.span().end + 2], vec![0.0; whole.len()]);
        let [x, y] = [from, &whole].map(|layout| Source::<f64>::new(View { data: &data, layout }));
        device_with_threads(3).direct(|cx| {
            map::copy(cx, x, &mut copy, &to)?;
            map::apply(cx, map::Op::Add, &[x, y], map::Dest::new(&mut sums, &whole))
        })?;
        let values = || from.offsets().map(|at| at as f64);
        assert!(copy.into_iter().eq([-1.0; 3].into_iter().chain(values()).chain([-1.0; 2])));
        assert!(sums.into_iter().eq(values().enumerate().map(|(i, value)| value + i as f64)));
    }
    Ok(())
}

#[test]
fn many_short_rows_of_every_step_are_copied() {
    for columns in [2, 3, 5, 8, 13, 31] {
        let to = Layout::row_major(&[101, columns]).unwrap();
        for along in [-2, -1, 0, 1, 2, 3] {
            let reach = (columns as isize - 1) * isize::abs(along) + 1;
            for down in [0, 1, reach, reach + 2, -reach] {
                let from = Layout::from_strides(to.shape(), &[down, along]).unwrap();
                copies::<u8, u8>(&from, &to);
                copies::<i16, i16>(&from, &to);
                copies::<f32, f32>(&from, &to);
                copies::<f64, f64>(&from, &to);
                copies::<Complex<f64>, Complex<f64>>(&from, &to);
            }
        }
    }
}

#[test]
fn narrow_tables_are_transposed_either_way() {
    for (short, long) in (1..=17).flat_map(|short| [8, 16, 37].map(|long| (short, long))) {
        for shape @ [rows, columns] in [[short, long], [long, short]] {
            for gap in [0, 3] {
                let from = Layout::from_strides(&shape, &[1, (rows + gap) as isize]).unwrap();
                let to = Layout::from_strides(&shape, &[(columns + gap) as isize, 1]).unwrap();
                copies::<f32, f32>(&from, &to);
                copies::<f64, f64>(&from, &to);
            }
        }
    }
}
