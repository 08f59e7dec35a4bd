//! Random shapes, layouts, types and patterns, at every SIMD level and on several thread counts.

use std::sync::LazyLock;

use proptest::prelude::*;
use quernel::{DType, HostArray, Layout, QuantileMethod, Queue};
use quernel_tests::layouts::layouts;
use quernel_tests::order::{self, METHODS};
use quernel_tests::{config, device_per_level, device_with_threads};

use quernel_tests::order::cases::{
    Data, Pattern, arrays, lanes, long_lanes, nan_shares, patterns, quantiles, real_dtypes, same,
    seeded, short_lanes, values_of,
};

pub static QUEUES: LazyLock<Vec<Queue>> = LazyLock::new(|| {
    let levels = device_per_level().iter().map(Queue::new);
    levels.chain([1, 3, 8].map(|threads| Queue::new(&device_with_threads(threads)))).collect()
});

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn short_lanes_match_a_sort(
        (layout, axes) in arrays(short_lanes()), dtype in real_dtypes(), pattern in patterns(), nans in nan_shares(),
        q in quantiles(12), method in prop::sample::select(&METHODS), skip_nan: bool, seed: u64,
    ) {
        Data::new(dtype, layout, pattern, nans, seed).check(&QUEUES, &axes, &q, method, skip_nan);
    }
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn one_quantile_of_a_few_values_matches_a_sort(
        (layout, axes) in arrays(prop_oneof![
            (1..70_usize, 1..5_usize).prop_map(|(len, count)| vec![(count, false), (len, true)]),
            prop::collection::vec((1..7_usize, any::<bool>()), 1..5),
        ]),
        dtype in real_dtypes(), pattern in patterns(), nans in nan_shares(),
        q in prop_oneof![Just(0.0), Just(0.5), Just(1.0), 0.0..1.0],
        method in prop::sample::select(&METHODS), skip_nan: bool, seed: u64,
    ) {
        let levels = &QUEUES[..device_per_level().len()];
        Data::new(dtype, layout, pattern, nans, seed).check(levels, &axes, &[q], method, skip_nan);
    }
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn long_lanes_match_a_sort(
        (layout, axes) in arrays(long_lanes()), dtype in real_dtypes(), pattern in patterns(), nans in nan_shares(),
        q in quantiles(60), method in prop::sample::select(&METHODS), skip_nan: bool, seed: u64,
    ) {
        Data::new(dtype, layout, pattern, nans, seed).check(&QUEUES, &axes, &q, method, skip_nan);
    }

    #[test]
    fn weighted_quantiles_match_a_running_total(
        ((layout, axes), weights_layout) in arrays(prop_oneof![5 => short_lanes(), 1 => long_lanes()])
            .prop_flat_map(|array| (Just(array.clone()), layouts(array.0.shape(), true))),
        dtype in real_dtypes(), pattern in patterns(), nans in nan_shares(), q in quantiles(9),
        exponent in prop::sample::select(vec![0, -1074, -30, 1000]), skip_nan: bool, seed: u64,
    ) {
        let (data, mut rng) = (Data::new(dtype, layout, pattern, nans, seed), seeded(!seed));
        let counts: Vec<u64> = (0..weights_layout.span().end).map(|_| (rng.next_u64() % 8) << (rng.next_u64() % 16 / 15 * 20)).collect();
        let unit = 2_f64.powi(exponent / 2) * 2_f64.powi(exponent / 2);
        let weights: Vec<f64> = counts.iter().map(|&count| count as f64 * unit).collect();
        let lanes: Vec<_> = data.lanes(&axes).into_iter().zip(lanes(&counts, &weights_layout, &axes)).collect();
        let is_weightless = |(values, counts): &(Vec<order::Real>, Vec<u64>)| {
            let mut counted = values.iter().zip(counts).filter(|(value, _)| !(skip_nan && value.is_nan())).peekable();
            counted.peek().is_some() && counted.all(|(_, &count)| count == 0)
        };
        let want: Option<Vec<_>> = (!lanes.iter().any(is_weightless))
            .then(|| lanes.iter().map(|(values, counts)| order::weighted(values, counts, &q, skip_nan)).collect());
        for queue in &*QUEUES {
            let call = if skip_nan { quernel::nanquantile(data.array(), &q) } else { quernel::quantile(data.array(), &q) };
            let call = call.weights(HostArray::strided(&weights, weights_layout.clone()));
            let result = call.axes(&axes).method(QuantileMethod::InvertedCdf).on(queue).run();
            let Some(want) = &want else {
                prop_assert!(result.is_err() || q.is_empty());
                continue;
            };
            for (index, got) in values_of(&result.unwrap()).into_iter().enumerate() {
                let want = want[index % want.len()][index / want.len()];
                prop_assert!(same(got, want), "result {index}: {got:?} for {want:?}");
            }
        }
    }
}

#[test]
fn every_short_length_is_sorted() {
    for len in 1..=270 {
        let every_rank: Vec<f64> = (0..len).map(|rank| (rank as f64 + 0.5) / len as f64).collect();
        for (dtype, count) in [(DType::F32, 17), (DType::I64, 9), (DType::I32, 1), (DType::F64, 1)]
        {
            let data = Data::new(
                dtype,
                Layout::row_major(&[count, len]).unwrap(),
                Pattern::Bits,
                0,
                len as u64,
            );
            let levels = &QUEUES[..device_per_level().len()];
            data.check(levels, &[1], &every_rank, QuantileMethod::InvertedCdf, false);
            data.check(levels, &[1], &[0.5], QuantileMethod::Linear, false);
        }
    }
}

#[test]
fn a_lane_of_several_pieces_is_split_in_parallel() {
    let q: Vec<f64> = (0..=200).map(|step| f64::from(step) / 200.0).collect();
    for pattern in [Pattern::Bits, Pattern::Rising, Pattern::Plateau] {
        let data = Data::new(DType::F32, Layout::row_major(&[1_300_001]).unwrap(), pattern, 1, 7);
        data.check(&QUEUES, &[0], &q, QuantileMethod::Nearest, true);
    }
}
