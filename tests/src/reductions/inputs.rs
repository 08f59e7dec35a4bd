//! Seeded arrays of any element type and layout, with hostile values.

use crate::reductions::Real;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use quernel::{Bool, Complex, DType, HostArray, Kind, Layout, f16};
use quernel_kernels::{Cast, Element};

pub struct Random(TestRng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(
            RngAlgorithm::XorShift,
            &(u128::from(seed) << 1 | 1)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
                .to_le_bytes(),
        ))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.next_u64() as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn unit(&mut self) -> f64 {
        self.below(1 << 53) as f64 / (1_u64 << 53) as f64
    }

    /// A layout of `shape` with its axes in any order, and stepped, reversed or broadcast.
    pub fn layout(&mut self, shape: &[usize]) -> Layout {
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if self.below(2) == 0 {
            (1..order.len()).for_each(|i| order.swap(i, self.below(i + 1)));
        }
        let (plain, mut strides, mut span) = (self.below(2) == 0, vec![0; shape.len()], 1);
        for axis in order {
            let step: isize = if plain { 1 } else { self.pick(&[1, 1, 1, 1, -1, 2, -3, 0]) };
            strides[axis] = step * span;
            span *= (shape[axis].max(1) + usize::from(!plain && self.below(4) == 0)) as isize
                * step.abs().max(1);
        }
        Layout::from_strides(shape, &strides).unwrap()
    }

    /// A source of floats, up to `2^range` and down to its inverse, of one awkward kind.
    pub fn floats(&mut self, range: i32, bounded: bool) -> impl FnMut(&mut Self) -> f64 + use<> {
        let power = |exponent: i32| 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
        let scale = power(self.pick(&[
            0,
            0,
            0,
            0,
            range / 2,
            -range / 2,
            range - 1,
            -range,
            -range - range / 32,
        ]));
        let (kind, offset) = (self.below(8), self.pick(&[1e2, 1e5, -1e9, 1e15]));
        let (nan, infinite) = if bounded {
            (0.0, 0.0)
        } else {
            (self.pick(&[0.0, 0.0, 0.0, 0.002, 0.1, 0.95]), self.pick(&[0.0, 0.0, 0.0, 0.0, 0.01]))
        };
        let mut count = 0.0;
        move |random| {
            count += 1.0;
            let (draw, special) = (random.unit() * 2.0 - 1.0, random.unit());
            scale
                * match kind {
                    _ if special < nan => f64::NAN,
                    _ if special < nan + infinite => {
                        f64::INFINITY * random.pick(&[-1.0, -1.0, 1.0])
                    }
                    0 => 0.1,
                    1 | 2 => 1.0 + draw / offset,
                    3 => (draw * 1.2).trunc(),
                    4 => draw * power(-(random.below(range as usize * 2) as i32)),
                    5 if count < 3.0 => 1.0,
                    5 => draw / offset,
                    6 => 1.0 / count,
                    _ => draw,
                }
        }
    }

    fn integers(&mut self, bits: usize) -> impl FnMut(&mut Self) -> u64 + use<> {
        let top = 1_u64 << (bits - 1);
        let (base, mask) = (
            self.pick(&[0, 0, top / 2, top - 2, u64::MAX - 3]),
            self.pick(&[0, 1, 3, 0xffff, u64::MAX]),
        );
        move |random| base.wrapping_add(random.0.next_u64() & mask)
    }
}

/// An array, and its elements' real and imaginary parts in row-major order.
pub struct Sample {
    words: Vec<u64>,
    pub dtype: DType,
    layout: Layout,
    pub elements: Vec<[Real; 2]>,
}

impl Sample {
    pub fn new(dtype: DType, layout: Layout, mut draw: impl FnMut() -> Cast) -> Self {
        fn fill<T: Element>(words: &mut [u64], draw: &mut dyn FnMut() -> Cast) -> Vec<Cast> {
            let memory: &mut [T] = bytemuck::cast_slice_mut(words);
            memory.fill_with(|| T::narrow(draw()));
            memory.iter().map(|element| element.to_cast()).collect()
        }
        let fills = [
            fill::<Bool>,
            fill::<u8>,
            fill::<i8>,
            fill::<u16>,
            fill::<i16>,
            fill::<u32>,
            fill::<i32>,
            fill::<u64>,
            fill::<i64>,
            fill::<f16>,
            fill::<f32>,
            fill::<f64>,
            fill::<Complex<f32>>,
            fill::<Complex<f64>>,
        ];
        let mut words = vec![0; (layout.span().end * dtype.size()).div_ceil(8)];
        let stored = fills[dtype as usize](&mut words, &mut draw);
        let elements = layout.offsets().map(|position| parts(stored[position])).collect();
        Self { words, dtype, layout, elements }
    }

    pub fn hostile(random: &mut Random, dtype: DType, layout: Layout) -> Self {
        let range = match dtype.real() {
            DType::F16 => 15,
            DType::F32 => 127,
            _ => 1023,
        };
        let (mut floats, mut integers) =
            (random.floats(range, false), random.integers(8 * dtype.real().size()));
        Self::new(dtype, layout, || match dtype.kind() {
            Kind::Complex => Cast::Complex(Complex::new(floats(random), floats(random))),
            Kind::Float => Cast::Real(floats(random)),
            _ => Cast::Unsigned(integers(random)),
        })
    }

    pub fn array(&self) -> HostArray<'_> {
        let bytes =
            &bytemuck::cast_slice(&self.words)[..self.layout.span().end * self.dtype.size()];
        HostArray::from_bytes(bytes, self.dtype, self.layout.clone()).unwrap()
    }
}

pub fn parts(value: Cast) -> [Real; 2] {
    match value {
        Cast::Signed(value) => [Real::Whole(value.into()), Real::Whole(0)],
        Cast::Unsigned(value) => [Real::Whole(value.into()), Real::Whole(0)],
        Cast::Real(value) => [Real::Float(value), Real::Float(0.0)],
        Cast::Complex(value) => [Real::Float(value.re), Real::Float(value.im)],
    }
}

pub fn shape(random: &mut Random, mut room: usize) -> Vec<usize> {
    let mut shape: Vec<_> = (0..random.pick(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 5]))
        .map(|_| {
            let most = random.pick(&[4, 4, 20, 70, 300, 5000]).min(room);
            let len = if random.below(60) == 0 { 0 } else { 1 + random.below(most) };
            room /= len.max(1);
            len
        })
        .collect();
    if random.below(2) == 0 {
        shape.reverse();
    }
    shape
}

/// Shapes and reduced axes that between them take every plan, in several chunks.
pub const LARGE: &[(&[usize], &[bool])] = &[
    (&[70_001], &[true]),
    (&[23_011, 3], &[true, false]),
    (&[23_011, 3], &[false, true]),
    (&[3, 23_011], &[true, false]),
    (&[3, 23_011], &[false, true]),
    (&[9_001, 8], &[true, false]),
    (&[2_101, 33], &[false, true]),
    (&[1_101, 70], &[true, false]),
    (&[131, 601], &[true, false]),
    (&[5, 2_503, 6], &[false, true, false]),
    (&[41, 37, 47], &[false, true, false]),
    (&[41, 37, 47], &[true, false, true]),
    (&[7, 2, 1_003, 5], &[true, false, true, false]),
    (&[173, 401], &[false, true]),
    (&[101, 85, 8], &[false, true, false]),
    (&[37, 601, 3], &[false, true, false]),
    (&[1_103, 31, 2], &[false, true, false]),
    (&[61, 2, 283, 2], &[false, true, false, true]),
    (&[23, 3, 113, 3, 3], &[false, true, false, true, false]),
];
