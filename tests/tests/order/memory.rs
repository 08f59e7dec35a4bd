//! Selection takes no more working memory than one copy of its inputs.

use proptest::prelude::*;
use quernel::QuantileMethod::{InvertedCdf, Linear};
use quernel::{DType, Device, HostArray, Layout, Queue, nanquantile};
use quernel_tests::order;

use crate::properties::QUEUES;
use quernel_tests::order::cases::{Data, Pattern, same, seeded, values_of};

/// The pool rounds a block up by an eighth at most.
fn within(bytes: usize, work: impl FnOnce(&Queue)) {
    let queue = Queue::new(&Device::builder().threads(2).build().unwrap());
    work(&queue);
    let peak = queue.device().memory_stats().peak;
    assert!(peak <= bytes + bytes / 8, "{peak} bytes for an input of {bytes}");
}

fn steps(count: u32) -> Vec<f64> {
    (0..=count).map(|step| f64::from(step) / f64::from(count)).collect()
}

#[test]
fn many_quantiles_of_any_type() {
    use DType::{Bool, F16, F32, I8, I16, U8, U16};
    for dtype in [Bool, U8, I8, U16, I16, F16, F32] {
        for shape in [[1_200_000, 1], [400_000, 3], [30_000, 40]] {
            let layout = Layout::row_major(&shape).unwrap();
            let data = Data::new(dtype, layout, Pattern::Bits, 20, 1);
            within(data.layout.len() * dtype.size(), |queue| {
                data.check(std::slice::from_ref(queue), &[0], &steps(150), Linear, true);
            });
        }
    }
}

#[test]
fn counted_values_are_the_same_on_every_device() {
    for (dtype, pattern, nans, skip_nan) in [
        (DType::F16, Pattern::Extremes, 300, true),
        (DType::F16, Pattern::Bits, 1, false),
        (DType::F16, Pattern::Bits, 1000, true),
        (DType::I16, Pattern::Extremes, 0, false),
    ] {
        let layout = Layout::new(&[2, 270_000], &[270_000, -1], 269_999).unwrap();
        let data = Data::new(dtype, layout, pattern, nans, 2);
        data.check(&QUEUES, &[1], &steps(150), InvertedCdf, skip_nan);
    }
}

#[test]
fn weighted_quantiles_of_a_long_lane() {
    const LEN: usize = 600_000;
    let mut rng = seeded(3);
    let weights: Vec<u8> = (0..LEN).map(|_| rng.next_u64() as u8 % 5).collect();
    let counts: Vec<u64> = weights.iter().map(|&weight| weight.into()).collect();
    for (dtype, pattern, q) in [
        (DType::I8, Pattern::Bits, steps(9)),
        (DType::I16, Pattern::Bits, steps(1500)),
        (DType::F32, Pattern::Rising, steps(200)),
        (DType::F32, Pattern::Plateau, steps(40)),
        (DType::F64, Pattern::Extremes, steps(40)),
        (DType::F64, Pattern::OrganPipe, vec![0.7, 0.1, 0.7]),
        (DType::U64, Pattern::Bits, steps(40)),
    ] {
        let data = Data::new(dtype, Layout::row_major(&[LEN]).unwrap(), pattern, 10, 4);
        let want = order::weighted(&data.lanes(&[0])[0], &counts, &q, true);
        let check = |queue: &Queue| {
            let call = nanquantile(data.array(), &q).weights(HostArray::new(&weights, &[LEN]));
            let got = values_of(&call.method(InvertedCdf).on(queue).run().unwrap());
            assert!(got.iter().zip(&want).all(|(&a, &b)| same(a, b)), "{dtype} {pattern:?}");
        };
        within(LEN * (dtype.size() + 1), check);
        QUEUES.iter().step_by(2).for_each(check);
    }
}
