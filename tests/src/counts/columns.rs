//! Seeded inputs of every real type and layout, and the checks that their results share.

use std::sync::LazyLock;

use crate::counts::{Point, counts, sums};
use crate::device_per_level;
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use quernel::{Array, DType, HostArray, Kind, Layout, Queue, f16};

pub const INTEGERS: &[DType] = &[
    DType::Bool,
    DType::U8,
    DType::I8,
    DType::U16,
    DType::I16,
    DType::U32,
    DType::I32,
    DType::U64,
    DType::I64,
];
pub const FLOATS: &[DType] = &[DType::F16, DType::F32, DType::F64];

pub fn real_dtypes() -> impl Strategy<Value = DType> {
    prop_oneof![prop::sample::select(INTEGERS), prop::sample::select(FLOATS)]
}

/// Around each length at which the work is cut differently.
pub fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![0..70_usize, 700..1_100_usize, 1_000..30_000_usize, 60_000..80_000_usize]
}

pub fn queues() -> &'static [Queue] {
    static QUEUES: LazyLock<Vec<Queue>> =
        LazyLock::new(|| device_per_level().iter().map(Queue::new).collect());
    &QUEUES
}

pub fn rng(seed: u64) -> TestRng {
    TestRng::from_seed(RngAlgorithm::XorShift, [seed, !seed].map(u64::to_le_bytes).as_flattened())
}

/// A number below `bound`.
pub fn below(rng: &mut TestRng, bound: usize) -> usize {
    (rng.next_u64() % bound as u64) as usize
}

/// A number from 0 to 1.
pub fn unit(rng: &mut TestRng) -> f64 {
    (rng.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
}

/// The nearest that `dtype` has to `point`, and its bytes.
pub fn stored(point: Point, dtype: DType) -> (Point, u64) {
    let bits = 8 * dtype.size();
    let (least, greatest) = match dtype.kind() {
        Kind::Bool => (0, 1),
        Kind::Unsigned => (0, (1 << bits) - 1),
        Kind::Signed => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        _ if bits == 16 => {
            return (
                f16::from_f64(point.0).to_f64().into(),
                f16::from_f64(point.0).to_bits().into(),
            );
        }
        _ if bits == 32 => {
            return (f64::from(point.0 as f32).into(), (point.0 as f32).to_bits().into());
        }
        _ => return (point.0.into(), point.0.to_bits()),
    };
    let whole = (point.0 as i128).saturating_add(point.1).clamp(least, greatest);
    (whole.into(), whole as u64)
}

/// An array, with its values in row-major order.
pub struct Column {
    pub values: Vec<Point>,
    pub dtype: DType,
    words: Vec<u64>,
    layout: Layout,
}

impl Column {
    /// Draws the values, and lays them out in one of several ways.
    pub fn new(
        rng: &mut TestRng,
        dtype: DType,
        shape: &[usize],
        mut draw: impl FnMut(&mut TestRng) -> Point,
    ) -> Self {
        let (mut strides, mut reach) = (vec![0_isize; shape.len()], 1);
        let mut order: Vec<_> = (0..shape.len()).collect();
        if below(rng, 3) > 0 {
            order.reverse();
        }
        for axis in order {
            strides[axis] = reach * [1, 1, 1, 1, -1, 2][below(rng, 6)];
            reach = strides[axis].abs() * shape[axis].max(1) as isize;
        }
        let layout = Layout::from_strides(shape, &strides).unwrap();
        let (mut words, size) = (vec![0; layout.span().end], dtype.size());
        let values = layout.offsets().map(|position| {
            let (value, bits) = stored(draw(rng), dtype);
            let bytes = bytemuck::cast_slice_mut(&mut words);
            bytes[position * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
            value
        });
        Self { values: values.collect(), dtype, words, layout }
    }

    /// Weights of both signs whose sums fit their type more often than not.
    pub fn weights(rng: &mut TestRng, dtype: DType, shape: &[usize]) -> Self {
        let scale = 2_f64.powi(if dtype.size() == 8 { 45 } else { dtype.size() as i32 * 2 });
        Self::new(rng, dtype, shape, |rng| ((unit(rng) - 0.45) * scale).into())
    }

    pub fn host(&self) -> HostArray<'_> {
        HostArray::from_bytes(bytemuck::cast_slice(&self.words), self.dtype, self.layout.clone())
            .unwrap()
    }
}

pub fn points(array: &Array) -> Vec<Point> {
    match array.dtype().kind() {
        Kind::Float => array.to_vec::<f64>().unwrap().into_iter().map(Point::from).collect(),
        Kind::Signed => {
            array.to_vec::<i64>().unwrap().into_iter().map(|v| i128::from(v).into()).collect()
        }
        _ => array.to_vec::<u64>().unwrap().into_iter().map(|v| i128::from(v).into()).collect(),
    }
}

/// What the totals of some bins must be.
pub enum Expected {
    Counts(Vec<i64>),
    Sums(Vec<(crate::exact::Exact, crate::exact::Exact)>),
}

impl Expected {
    pub fn new(bins: &[Option<usize>], weights: Option<&Column>, size: usize) -> Self {
        match weights {
            Some(weights) => Self::Sums(sums(bins, &weights.values, size)),
            None => Self::Counts(counts(bins, size)),
        }
    }

    #[track_caller]
    pub fn check(&self, totals: &Array) {
        let sums = match self {
            Self::Counts(counts) => {
                let found = totals.to_vec::<f64>().unwrap();
                return assert!(found.iter().map(|&count| count as i64).eq(counts.iter().copied()));
            }
            Self::Sums(sums) => sums,
        };
        assert_eq!(totals.len(), sums.len());
        for (found, (sum, scale)) in points(totals).into_iter().zip(sums) {
            let right = match totals.dtype() {
                _ if scale.is_zero() => found.0 == 0.0,
                DType::F16 => sum.admits(f16::from_f64(found.0), 1e-3, scale),
                DType::F32 => sum.admits(found.0 as f32, 1e-6, scale),
                DType::F64 => sum.admits(found.0, 1e-13, scale),
                _ => *sum == found.into(),
            };
            assert!(right, "{found:?} for {}", sum.to_f64());
        }
    }

    /// Whether some total is an integer that `dtype` cannot hold.
    pub fn overflows(&self, dtype: DType) -> bool {
        let Self::Sums(sums) = self else { return false };
        let fits = |sum: f64| stored(sum.into(), dtype).0.0 == sum;
        dtype.is_integer() && !sums.iter().all(|(sum, _)| fits(sum.to_f64()))
    }
}
