//! Strided copies.

use num_complex::Complex;
use proptest::prelude::*;
use quernel_kernels::{Element, Layout, Source, View, map};
use quernel_tests::layouts::layouts;
use quernel_tests::{config, device_per_level};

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
