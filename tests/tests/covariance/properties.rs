use proptest::prelude::*;
use quernel::{Complex, Covariance, HostArray, Layout, Queue, cov};
use quernel_tests::covariance::cases::{case, check, check_corrcoef, check_cov};
use quernel_tests::layouts::{laid_out, layouts};
use quernel_tests::{config, device_per_level, device_with_threads};

proptest! {
    #![proptest_config(config(250))]

    #[test]
    fn covariances_and_correlations_match_exact_arithmetic(case in case()) {
        check(&case, Queue::global().unwrap(), device_per_level());
    }

    #[test]
    fn merged_pieces_match_the_whole(case in case(), cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..5)) {
        let array = case.array(Queue::global().unwrap());
        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(case.observations())).chain([0, case.observations()]).collect();
        cuts.sort();
        let mut halves = [Covariance::new(), Covariance::new()];
        for (turn, ends) in cuts.windows(2).enumerate() {
            let piece = array.slice(&[(..).into(), (ends[0] as isize..ends[1] as isize).into()]).unwrap();
            let [f, a] = [&case.fweights, &case.aweights].map(|all| all.as_ref().map(|all| &all[ends[0]..ends[1]]));
            match (f, a) {
                (None, None) => halves[turn % 2].update(&piece),
                (Some(f), None) => halves[turn % 2].update_weighted(&piece, f),
                (None, Some(a)) => halves[turn % 2].update_with(&piece, |call| call.aweights(a)),
                (Some(f), Some(a)) => halves[turn % 2].update_with(&piece, |call| call.fweights(f).aweights(a)),
            }
            .unwrap();
        }
        let [mut whole, other] = halves;
        whole.merge(&other).unwrap();
        let want = case.want(&array, case.ddof).0;
        check_cov(&whole.cov(case.ddof).run().unwrap(), &want);
        if let Some(want) = want {
            check_corrcoef(&whole.corrcoef().run().unwrap(), &want);
        }
    }
}

/// Small whole numbers, whose sums of products `i64` holds.
fn whole_numbers(count: usize) -> Vec<i16> {
    (0..count as u64)
        .map(|at| ((at * at).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as i16 + 1000)
        .collect()
}

/// The matrix of variables that each have `len` of these values.
fn covariances(values: &[i16], len: usize) -> Vec<f64> {
    let rows: Vec<_> = values.chunks(len).collect();
    let variables = rows.len();
    let sum = |x: &[i16]| x.iter().map(|&x| i64::from(x)).sum::<i64>();
    let want = |at: usize| {
        let (x, y) = (rows[at / variables], rows[at % variables]);
        let both: i64 = x.iter().zip(y).map(|(&x, &y)| i64::from(x) * i64::from(y)).sum();
        (both * len as i64 - sum(x) * sum(y)) as f64 / (len * (len - 1)) as f64
    };
    (0..variables * variables).map(want).collect()
}

/// The layouts of a table of few or many variables and observations.
fn tables() -> impl Strategy<Value = Layout> {
    let len = prop_oneof![2..20_usize, 20..140_usize, 128..700_usize];
    (prop_oneof![9 => 1..12_usize, 9 => 1..70_usize, 1 => 185..210_usize], len)
        .prop_flat_map(|shape| layouts(&<[_; 2]>::from(shape), false))
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn tables_of_any_layout_and_type_are_right(layout in tables(), form in 0..5_i64, weighted: bool) {
        let (values, len) = (whole_numbers(layout.len()), layout.shape()[1]);
        let (want, values) = (covariances(&values, len), values.iter().copied());
        let doubles = laid_out(values.clone().map(f64::from), &layout, f64::NAN);
        let singles = laid_out(values.clone().map(f32::from), &layout, f32::NAN);
        let longs = laid_out(values.clone().map(|value| i64::from(value) + (form - 2) * (1 << 60)), &layout, 0);
        let turned = laid_out(values.map(|value| Complex::new(0.6, 0.8) * f64::from(value - 1000)), &layout, Complex::ZERO);
        for device in device_per_level() {
            let call = cov(match form {
                0 => HostArray::strided(&doubles, layout.clone()),
                1 => HostArray::strided(&singles, layout.clone()),
                2 | 3 => HostArray::strided(&longs, layout.clone()),
                _ => HostArray::strided(&turned, layout.clone()),
            });
            let (weights, queue) = (vec![0.3; len], Queue::new(device));
            let got = if weighted { call.aweights(&weights) } else { call }.on(&queue).run()?;
            let got = got.to_vec::<Complex<f64>>()?;
            prop_assert!(got.iter().zip(&want).all(|(got, want)| (got - want).norm() < 1e-10));
        }
    }
}

#[test]
fn many_variables_of_unlike_scales_leave_each_other_alone() {
    let (variables, len) = (203, 301);
    let wholes = whole_numbers(variables * len);
    let want = covariances(&wholes, len);
    let scale =
        |i: usize| [1.0, 0.0, 2_f64.powi(-480), 1024.0, 2_f64.powi(450), f64::NAN, 0.125][i % 7];
    let values: Vec<_> =
        (0..).zip(wholes).map(|(at, value)| f64::from(value) * scale(at / len)).collect();
    for device in device_per_level() {
        let got = cov(HostArray::new(&values, &[variables, len])).on(&Queue::new(device)).run();
        for (at, got) in got.unwrap().to_vec::<f64>().unwrap().into_iter().enumerate() {
            let unit = scale(at / variables) * scale(at % variables);
            let is_close = (got - want[at] * unit).abs() <= 1e-10 * unit;
            assert!(if unit.is_nan() { got.is_nan() } else { is_close }, "[{at}] is {got:e}");
        }
    }
}

#[test]
fn every_cut_into_tiles_and_spans_is_right_and_the_same_on_any_threads() {
    let few = (1..=20).map(|variables| (variables, 1100 + variables));
    let shallow = (12..=70).map(|variables| (variables, 2 + variables % 23));
    let large =
        [(3, 70_001), (41, 3000), (257, 300), (530, 9), (67, 96), (290, 97), (400, 40), (70, 600)];
    for (variables, len) in few.chain(shallow).chain(large) {
        let values = whole_numbers(variables * len);
        let rows: Vec<_> = values.chunks(len).collect();
        let want = covariances(&values, len);
        let on = |device: &_| {
            let input = HostArray::new(&values, &[variables, len]);
            cov(input).on(&Queue::new(device)).run().unwrap().to_vec::<f64>().unwrap()
        };
        let is_right =
            |got: &Vec<f64>| got.iter().zip(&want).all(|(got, want)| (got - want).abs() < 1e-10);
        assert!(device_per_level().iter().map(on).all(|got| is_right(&got)), "{variables} x {len}");
        let runs = [1, 2, 3, 8].map(|threads| on(&device_with_threads(threads)));
        let by_columns: Vec<_> =
            (0..values.len()).map(|at| f32::from(rows[at % variables][at / variables])).collect();
        let transposed = cov(HostArray::new(&by_columns, &[len, variables])).rowvar(false);
        assert!(is_right(&transposed.run().unwrap().to_vec().unwrap()), "{variables} x {len}");
        assert!(runs.iter().all(|run| *run == runs[0]));
    }
}
