//! Seeded arrays of any element type and layout.

use crate::elementwise::Value;
use half::f16;
use quernel::{Array, DType, HostArray, Kind, Layout, Queue};

/// Pseudo-random bits.
pub fn mix(seed: u64, number: usize) -> u64 {
    let bits = seed.wrapping_add(number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (bits ^ bits >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(29)
}

/// Memory full of elements, and a layout over it.
#[derive(Debug)]
pub struct Sample {
    pub dtype: DType,
    pub layout: Layout,
    words: Vec<u64>,
}

impl Sample {
    /// Integers are small or of any size. Floats are eighths, and real ones now and then special.
    pub fn new(dtype: DType, layout: Layout, seed: u64) -> Self {
        let part = dtype.real();
        let parts = layout.span().end * dtype.size() / part.size();
        let mut words = vec![0_u64; (parts * part.size()).div_ceil(8)];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        for (number, bytes) in bytes.chunks_mut(part.size()).enumerate() {
            let random = mix(seed, number);
            let small = (random >> 8) as i64 % 40 - 20;
            let real = match random % 24 {
                0 if !dtype.is_complex() => f64::NAN,
                1 if !dtype.is_complex() => f64::INFINITY.copysign(small as f64),
                _ => small as f64 / 8.0,
            };
            let bits = match (part, part.kind()) {
                (DType::F16, _) => f16::from_f64(real).to_bits().into(),
                (DType::F32, _) => (real as f32).to_bits().into(),
                (DType::F64, _) => real.to_bits(),
                (_, Kind::Bool) => random % 2 * (random >> 8),
                _ if seed.is_multiple_of(2) && random.is_multiple_of(3) => random,
                _ => small as u64,
            };
            bytes.copy_from_slice(&bits.to_le_bytes()[..part.size()]);
        }
        Self { dtype, layout, words }
    }

    /// Clears the sign bit of every integer.
    pub fn not_negative(mut self) -> Self {
        if self.dtype.kind() == Kind::Signed {
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
            bytes.chunks_mut(self.dtype.size()).for_each(|bytes| bytes[bytes.len() - 1] &= 0x7f);
        }
        self
    }

    pub fn host(&self) -> HostArray<'_> {
        HostArray::from_bytes(bytemuck::cast_slice(&self.words), self.dtype, self.layout.clone())
            .unwrap()
    }

    /// A tracked array with the same layout, and a dense one over all of its memory.
    pub fn tracked(&self, queue: &Queue) -> (Array, Array) {
        let all = Layout::row_major(&[self.layout.span().end]).unwrap();
        let all =
            HostArray::from_bytes(bytemuck::cast_slice(&self.words), self.dtype, all).unwrap();
        let all = Array::copy_of(queue, all).unwrap();
        (Array::from_bytes(queue, all.memory(), self.dtype, &self.layout).unwrap(), all)
    }

    /// The elements in row-major order, once broadcast to `shape`.
    pub fn values(&self, shape: &[usize]) -> Vec<Value> {
        let layout = self.layout.broadcast("sample", shape).unwrap();
        read(self.dtype, bytemuck::cast_slice(&self.words), &layout)
    }
}

fn read(dtype: DType, bytes: &[u8], layout: &Layout) -> Vec<Value> {
    layout.offsets().map(|position| Value::read(dtype, &bytes[position * dtype.size()..])).collect()
}

/// The elements of `array` in row-major order.
pub fn values(array: &Array) -> Vec<Value> {
    let view = array.host_view().unwrap();
    let host = view.array();
    read(host.dtype(), host.bytes(), host.layout())
}

/// Whether both are the same number, or both have a NaN.
pub fn same(a: Value, b: Value) -> bool {
    a == b
        || a.complex() == b.complex() && !matches!((a, b), (Value::Whole(_), Value::Whole(_)))
        || a.complex().is_nan() && b.complex().is_nan()
}

/// Asserts that `array` holds `expected`, in row-major order.
#[track_caller]
pub fn assert_holds(array: &Array, expected: impl IntoIterator<Item = Value>) {
    let (found, expected): (_, Vec<_>) = (values(array), expected.into_iter().collect());
    assert_eq!(found.len(), expected.len());
    for (i, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        assert!(same(found, expected), "element {i} is {found:?}, not {expected:?}");
    }
}
