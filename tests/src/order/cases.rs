//! Arrays of every type and pattern, and the check of their quantiles.

use crate::exact::Exact;
use crate::layouts::layouts;
use crate::order::{self, Real};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use quernel::{Array, DType, HostArray, Kind, Layout, QuantileMethod, Queue, f16};

/// How values follow one another in memory.
#[derive(Clone, Copy, Debug)]
pub enum Pattern {
    /// Any bits that are not NaN.
    Bits,
    Few(u64),
    Rising,
    OrganPipe,
    /// The type's ends, and zeros of both signs.
    Extremes,
    /// Half are one value, in the middle of the rest.
    Plateau,
}

pub fn patterns() -> impl Strategy<Value = Pattern> {
    use Pattern::*;
    prop::sample::select(vec![
        Bits,
        Bits,
        Bits,
        Few(1),
        Few(2),
        Few(90),
        Rising,
        OrganPipe,
        Extremes,
        Plateau,
    ])
}

pub fn real_dtypes() -> impl Strategy<Value = DType> {
    let real = DType::ALL.iter().copied().filter(|dtype| !dtype.is_complex());
    prop::sample::select(real.chain([DType::F32, DType::F64].repeat(3)).collect::<Vec<_>>())
}

pub fn seeded(seed: u64) -> TestRng {
    TestRng::from_seed(
        RngAlgorithm::XorShift,
        &(u128::from(seed) << 64 | 0x9e37_79b9).to_le_bytes(),
    )
}

/// Values in memory of one type, with the same values as the reference takes them.
pub struct Data {
    pub dtype: DType,
    pub layout: Layout,
    words: Vec<u64>,
    values: Vec<Real>,
}

fn read(dtype: DType, bits: u64) -> Real {
    let unused = 64 - 8 * dtype.size();
    match dtype {
        DType::Bool => Real::Whole((bits as u8 != 0).into()),
        DType::F16 => Real::Float(f16::from_bits(bits as u16).into()),
        DType::F32 => Real::Float(f32::from_bits(bits as u32).into()),
        DType::F64 => Real::Float(f64::from_bits(bits)),
        _ if dtype.kind() == Kind::Signed => {
            Real::Whole(((bits as i64) << unused >> unused).into())
        }
        _ => Real::Whole((bits << unused >> unused).into()),
    }
}

fn bits_of(dtype: DType, value: f64) -> u64 {
    match dtype {
        DType::F16 => f16::from_f64(value).to_bits().into(),
        DType::F32 => (value as f32).to_bits().into(),
        DType::F64 => value.to_bits(),
        _ => value as i64 as u64,
    }
}

impl Data {
    /// About `nans` of each 1000 floats are NaN, of either sign.
    pub fn new(dtype: DType, layout: Layout, pattern: Pattern, nans: u64, seed: u64) -> Self {
        let (mut rng, len, sign) = (seeded(seed), layout.span().end, 1 << (8 * dtype.size() - 1));
        let infinity = bits_of(dtype, f64::INFINITY);
        let mut draw = |i: usize| {
            let noise = rng.next_u64();
            let bits = match pattern {
                Pattern::Bits => noise,
                Pattern::Few(count) => bits_of(dtype, (noise % count) as f64),
                Pattern::Rising => bits_of(dtype, i as f64 - 100.0),
                Pattern::OrganPipe => bits_of(dtype, i.min(len - i) as f64),
                Pattern::Extremes => {
                    [0, 1, sign - 1, infinity, infinity - 1][noise as usize % 5] ^ (noise & sign)
                }
                Pattern::Plateau => {
                    bits_of(dtype, (noise >> 63) as f64 * ((noise % 201) as f64 - 100.0))
                }
            };
            match read(dtype, bits) {
                Real::Float(_) if rng.next_u64() % 1000 < nans => infinity | 1 | noise,
                value if value.is_nan() => 0,
                _ => bits,
            }
        };
        let (size, mut words, mut values) =
            (dtype.size(), vec![0; len * dtype.size() / 8 + 1], Vec::new());
        for i in 0..len {
            let bits = draw(i);
            bytemuck::cast_slice_mut(&mut words)[i * size..][..size]
                .copy_from_slice(&bits.to_le_bytes()[..size]);
            values.push(read(dtype, bits));
        }
        Self { dtype, layout, words, values }
    }

    pub fn array(&self) -> HostArray<'_> {
        let bytes = &bytemuck::cast_slice(&self.words)[..self.values.len() * self.dtype.size()];
        HostArray::from_bytes(bytes, self.dtype, self.layout.clone()).unwrap()
    }

    pub fn lanes(&self, axes: &[isize]) -> Vec<Vec<Real>> {
        lanes(&self.values, &self.layout, axes)
    }

    /// Checks the quantiles on each queue, and that all of them give the same.
    pub fn check(
        &self,
        queues: &[Queue],
        axes: &[isize],
        q: &[f64],
        method: QuantileMethod,
        skip_nan: bool,
    ) {
        let run = |queue: &Queue| {
            let call = if skip_nan {
                quernel::nanquantile(self.array(), q)
            } else {
                quernel::quantile(self.array(), q)
            };
            let result = call.axes(axes).method(method).on(queue).run().unwrap();
            assert_eq!(result.dtype(), if method.is_discrete() { self.dtype } else { DType::F64 });
            values_of(&result)
        };
        let (got, lanes) = (run(&queues[0]), self.lanes(axes));
        assert_eq!(got.len(), q.len() * lanes.len());
        for other in queues[1..].iter().map(run) {
            assert!(other.iter().zip(&got).all(|(&a, &b)| same(a, b)));
        }
        let count = lanes.len();
        for (lane, values) in lanes.into_iter().enumerate() {
            let sorted = order::ranked(values, skip_nan);
            for (index, &q) in q.iter().enumerate() {
                let got = got[index * count + lane];
                let want = (!sorted.is_empty()).then(|| order::neighbours(&sorted, q, method));
                assert!(
                    want.map_or(got.is_nan(), |want| admits(want, got)),
                    "lane {lane}, q {q}: {got:?} for {want:?}"
                );
            }
        }
    }
}

/// The elements that each result is made of.
pub fn lanes<T: Copy>(memory: &[T], layout: &Layout, axes: &[isize]) -> Vec<Vec<T>> {
    let kept = (0..layout.ndim() as isize).filter(|axis| !axes.contains(axis));
    let count: usize = kept.clone().map(|axis| layout.shape()[axis as usize]).product();
    let ordered = layout.permuted(&kept.chain(axes.iter().copied()).collect::<Vec<_>>()).unwrap();
    let mut values = ordered.offsets().map(|offset| memory[offset]);
    (0..count).map(|_| values.by_ref().take(layout.len() / count).collect()).collect()
}

pub fn values_of(result: &Array) -> Vec<Real> {
    let (view, dtype) = (result.host_view().unwrap(), result.dtype());
    let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let array = view.array();
    array
        .bytes()
        .chunks(dtype.size())
        .take(result.len())
        .map(|bytes| read(dtype, bits(bytes)))
        .collect()
}

pub fn same(a: Real, b: Real) -> bool {
    a == b || a.is_nan() && b.is_nan()
}

fn admits((low, high, fraction): (Real, Real, f64), got: Real) -> bool {
    let Real::Float(value) = got else { return got == low };
    match (low, high, low.exact(), high.exact()) {
        (Real::Float(low), Real::Float(high), ..) if low == high => value == low,
        (Real::Whole(low), Real::Whole(high), ..) if low == high => value == low as f64,
        (.., Some(low), Some(high)) => {
            let step = (&high - &low) * Exact::from(fraction);
            let want = &low + &step;
            // A midpoint is rounded once, and other points once more for the step to them.
            let scale = if fraction == 0.5 {
                want.abs()
            } else {
                want.abs() + step.abs() * Exact::from(3.0)
            };
            want.admits(value, 1.2e-16, &scale)
        }
        (Real::Float(low), Real::Float(high), ..) => same(got, Real::Float(low + high)),
        _ => unreachable!("integers are finite"),
    }
}

/// A layout of one of `shapes`, whose entries say whether each axis is reduced, and those axes.
pub fn arrays(
    shapes: impl Strategy<Value = Vec<(usize, bool)>>,
) -> impl Strategy<Value = (Layout, Vec<isize>)> {
    shapes.prop_shuffle().prop_flat_map(|shape| {
        let axes: Vec<isize> =
            (0..).zip(&shape).filter(|(_, axis)| axis.1).map(|(axis, _)| axis).collect();
        let shape: Vec<usize> = shape.iter().map(|axis| axis.0).collect();
        (layouts(&shape, true), Just(axes).prop_shuffle())
    })
}

pub fn short_lanes() -> impl Strategy<Value = Vec<(usize, bool)>> {
    prop_oneof![
        prop::collection::vec((1..7_usize, any::<bool>()), 0..5),
        (1..300_usize, 1..40_usize).prop_map(|(len, count)| vec![(len, true), (count, false)]),
        (1..20_usize, 1..900_usize).prop_map(|(len, count)| vec![(len, true), (count, false)]),
        (1..40_usize, 1..30_usize, 1..20_usize).prop_map(|(len, a, b)| vec![
            (len, true),
            (a, false),
            (b, false)
        ]),
        (1..60_usize, 1..30_usize, 1..12_usize).prop_map(|(a, b, count)| vec![
            (a, true),
            (b, true),
            (count, false)
        ]),
    ]
}

pub fn long_lanes() -> impl Strategy<Value = Vec<(usize, bool)>> {
    prop_oneof![
        (1_000..150_000_usize).prop_map(|len| vec![(len, true)]),
        (16_000..50_000_usize, 2..7_usize)
            .prop_map(|(len, count)| vec![(len, true), (count, false)]),
        (300..3_000_usize, 2..80_usize).prop_map(|(len, count)| vec![(len, true), (count, false)]),
        (5_000..12_000_usize, 2..10_usize).prop_map(|(a, b)| vec![
            (a, true),
            (b, true),
            (2, false)
        ]),
    ]
}

pub fn quantiles(most: usize) -> impl Strategy<Value = Vec<f64>> {
    let one = || prop_oneof![0.0..1.0, (0..=20).prop_map(|step| f64::from(step) / 20.0), Just(0.5)];
    prop_oneof![2 => prop::collection::vec(one(), 1), 2 => prop::collection::vec(one(), 0..4), 1 => prop::collection::vec(one(), 4..most)]
}

pub fn nan_shares() -> impl Strategy<Value = u64> {
    prop::sample::select(vec![0, 0, 0, 2, 300, 990, 1000])
}
