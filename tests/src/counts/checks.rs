//! Random calls of `bincount` and `dense_bincount`, and their check against the references.

use proptest::prelude::*;
use proptest::test_runner::TestRng;
use quernel::{DType, Fault, Queue, Result, bincount, dense_bincount};

use super::Point;
use super::columns::{Column, Expected, INTEGERS, below, lengths, real_dtypes, rng};

/// Sizes for each kind of table.
pub fn sizes() -> impl Strategy<Value = usize> {
    prop_oneof![
        1..40_usize,
        250..260_usize,
        200..2_500_usize,
        2_000..40_000_usize,
        65_000..200_000_usize
    ]
}

/// Draws below `bound`, in stretches that are uniform, skewed, constant or of a few values.
pub fn indices(bound: usize) -> impl FnMut(&mut TestRng) -> Point {
    let (mut hot, mut style) = (0, 0);
    move |rng| {
        if below(rng, 3_000) == 0 || style == 0 {
            (hot, style) = (below(rng, bound), 1 + below(rng, 4));
        }
        let value = match style {
            1 => hot,
            2 => (hot + below(rng, 3)) % bound,
            3 if below(rng, 20) > 0 => hot,
            _ => below(rng, bound),
        };
        (value as i128).into()
    }
}

pub fn refusal<T>(result: Result<T>) -> (Fault, String) {
    let error = result.err().expect("an error");
    (error.fault().expect("an argument is blamed"), error.to_string())
}

/// What the values and weights of a call are drawn from.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    seed: u64,
    dtype: DType,
    len: usize,
    size: usize,
    weights: Option<DType>,
}

pub fn draws() -> impl Strategy<Value = Draw> {
    let weights = prop::option::weighted(0.35, real_dtypes());
    (any::<u64>(), prop::sample::select(INTEGERS), lengths(), sizes(), weights)
        .prop_map(|(seed, dtype, len, size, weights)| Draw { seed, dtype, len, size, weights })
}

pub fn rows() -> impl Strategy<Value = Option<usize>> {
    prop::option::of(prop_oneof![0..4_usize, 1..400_usize])
}

impl Draw {
    pub fn check_bincount(self, queues: &[Queue], minlength: usize) {
        let Self { seed, dtype, len, size, weights } = self;
        let rng = &mut rng(seed);
        let x = Column::new(rng, dtype, &[len], indices(size));
        let weights = weights.map(|dtype| Column::weights(rng, dtype, &[len]));
        let bins: Vec<_> = x.values.iter().map(|value| Some(value.0 as usize)).collect();
        let size = bins.iter().flatten().map(|bin| bin + 1).fold(minlength, usize::max);
        let expected = Expected::new(&bins, weights.as_ref(), size);
        for queue in queues {
            let call = bincount(x.host()).minlength(minlength).on(queue);
            let totals = weights
                .iter()
                .fold(call, |call, weights| call.weights(weights.host()))
                .run()
                .unwrap();
            assert_eq!(totals.dtype(), if weights.is_some() { DType::F64 } else { DType::I64 });
            expected.check(&totals);
        }
    }

    /// Values reach `extra` halves of the size past the last bin.
    pub fn check_dense_bincount(
        self,
        queues: &[Queue],
        rows: Option<usize>,
        extra: usize,
        binary: bool,
    ) {
        let Self { seed, dtype, len, size, weights } = self;
        let rng = &mut rng(seed);
        let rows = rows.map(|rows| rows.min(300_000 / size));
        let (count, width) = (rows.unwrap_or(1), len / rows.unwrap_or(1).max(1));
        let shape: Vec<_> = rows.into_iter().chain([width]).collect();
        let x = Column::new(rng, dtype, &shape, indices(size + extra * size / 2));
        let weights = weights.map(|dtype| Column::weights(rng, dtype, &shape));
        let place = |(i, value): (usize, &Point)| {
            (value.0 < size as f64).then(|| i / width * size + value.0 as usize)
        };
        let bins: Vec<_> = x.values.iter().enumerate().map(place).collect();
        let summed = weights.as_ref().filter(|_| !binary && !bins.is_empty());
        let mut expected = Expected::new(&bins, summed, count * size);
        if let (Expected::Counts(counts), true) = (&mut expected, binary) {
            counts.iter_mut().for_each(|count| *count = (*count).min(1));
        }
        let result_dtype = summed
            .map(|weights| weights.dtype)
            .filter(|&dtype| dtype != DType::Bool)
            .unwrap_or(DType::I64);
        for queue in queues {
            let call = dense_bincount(x.host(), size).binary_output(binary).on(queue);
            let totals =
                weights.iter().fold(call, |call, weights| call.weights(weights.host())).run();
            if expected.overflows(result_dtype) {
                assert_eq!(refusal(totals).0, Fault::Overflow);
                continue;
            }
            let totals = totals.unwrap();
            assert_eq!(totals.dtype(), result_dtype);
            assert!(totals.shape().iter().copied().eq(rows.into_iter().chain([size])));
            expected.check(&totals);
        }
    }
}
