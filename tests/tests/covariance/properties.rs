use proptest::prelude::*;
use quernel::{Covariance, HostArray, Queue, cov};
use quernel_tests::covariance::cases::{case, check, check_corrcoef, check_cov};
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

#[test]
fn every_cut_into_tiles_and_spans_is_right_and_the_same_on_any_threads() {
    let few = (1..=20).map(|variables| (variables, 1100 + variables));
    let shallow = (12..=70).map(|variables| (variables, 2 + variables % 23));
    let large = [(3, 70_001), (41, 3000), (257, 300), (530, 9), (67, 96), (290, 97)];
    for (variables, len) in few.chain(shallow).chain(large) {
        let values = whole_numbers(variables * len);
        let rows: Vec<_> = values.chunks(len).collect();
        let sum = |x: &[i16]| x.iter().map(|&x| i64::from(x)).sum::<i64>();
        let want = |at: usize| {
            let (x, y) = (rows[at / variables], rows[at % variables]);
            let both: i64 = x.iter().zip(y).map(|(&x, &y)| i64::from(x) * i64::from(y)).sum();
            (both * len as i64 - sum(x) * sum(y)) as f64 / (len * (len - 1)) as f64
        };
        let want: Vec<_> = (0..variables * variables).map(want).collect();
        let on = |device: &_| {
            let input = HostArray::new(&values, &[variables, len]);
            cov(input).on(&Queue::new(device)).run().unwrap().to_vec::<f64>().unwrap()
        };
        for got in device_per_level().iter().map(on) {
            assert!(
                got.iter().zip(&want).all(|(got, want)| (got - want).abs() < 1e-10),
                "{variables} x {len}"
            );
        }
        let runs = [1, 2, 3, 8].map(|threads| on(&device_with_threads(threads)));
        let by_columns: Vec<_> =
            (0..values.len()).map(|at| f32::from(rows[at % variables][at / variables])).collect();
        let transposed = cov(HostArray::new(&by_columns, &[len, variables])).rowvar(false);
        assert_eq!(transposed.run().unwrap().to_vec::<f64>().unwrap(), runs[0]);
        assert!(runs.iter().all(|run| *run == runs[0]));
    }
}
