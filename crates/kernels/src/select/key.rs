//! Every real type as signed integers in the same order, so that two sets of hot loops serve all.

use half::f16;
use num_traits::{WrappingAdd, WrappingSub};

use crate::Element;
use crate::simd::*;

/// `i32` or `i64`.
pub trait Key:
    Element + SimdIntElement<Mask = Self> + WrappingAdd + WrappingSub + From<i32> + Into<i64>
{
    const LOWEST: Self;
    const HIGHEST: Self;
    /// How many fill a cache line. Every vector width divides it.
    const LINE: usize = 64 / size_of::<Self>();
}

impl Key for i32 {
    const LOWEST: Self = Self::MIN;
    const HIGHEST: Self = Self::MAX;
}

impl Key for i64 {
    const LOWEST: Self = Self::MIN;
    const HIGHEST: Self = Self::MAX;
}

/// The widest vector of keys.
pub type Keys<K, S> = <K as SimdIntElement>::Native<S>;

#[inline(always)]
pub fn load<K: Key, S: Simd>(simd: S, keys: &[K], at: usize) -> Keys<K, S> {
    Keys::<K, S>::from_slice(simd, &keys[at..at + Keys::<K, S>::LEN])
}

#[inline(always)]
pub fn load_block<K: Key, S: Simd>(simd: S, keys: &[K], at: usize) -> [Keys<K, S>; 4] {
    let lanes = Keys::<K, S>::LEN;
    let block = &keys[at..at + 4 * lanes];
    [
        load(simd, block, 0),
        load(simd, block, lanes),
        load(simd, block, 2 * lanes),
        load(simd, block, 3 * lanes),
    ]
}

#[inline(always)]
pub fn store<K: Key, S: Simd>(vector: Keys<K, S>, keys: &mut [K], at: usize) {
    vector.store_slice(&mut keys[at..at + Keys::<K, S>::LEN]);
}

/// Moves the lanes of `mask` to the front, and leaves anything in the others.
#[inline(always)]
pub fn pack<S: Simd, V: SimdBase<S>>(vector: V, mask: V::Mask) -> V {
    // On Zen, AVX-512's zeroing form waits for whatever its destination register last held.
    if S::u8s::LEN == 64 { vector.compress_merge(mask, vector) } else { vector.compress(mask) }
}

/// What the bits of a stored element mean, once they are extended to a key's width.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    F16,
    F32,
    F64,
}

/// The one-to-one map from an element's bits to its key.
///
/// A negative float's magnitude is flipped. The bias then moves minus infinity to the lowest key,
/// which wraps the negative NaNs round to join the positive ones above every number.
#[derive(Clone, Copy)]
pub struct Coding<K> {
    pub class: Class,
    flip: K,
    bias: K,
    /// The highest key that is not NaN.
    pub top: K,
    /// The key of the usual NaN, if the class has one.
    pub nan: K,
}

impl<K: Key> Coding<K> {
    #[inline(always)]
    pub fn new(class: Class) -> Self {
        let float = |flip: i64, infinity: i64, nan: i64| {
            let bias = K::LOWEST.wrapping_sub(&(!infinity).cast());
            let key = |bits: i64| bits.cast::<K>().wrapping_add(&bias);
            Self { class, flip: flip.cast(), bias, top: key(infinity), nan: key(nan) }
        };
        let integer =
            |bias| Self { class, flip: K::from(0), bias, top: K::HIGHEST, nan: K::HIGHEST };
        match class {
            Class::Signed => integer(K::from(0)),
            Class::Unsigned => integer(K::LOWEST),
            Class::F16 => float(0x7fff, f16::INFINITY.to_bits().into(), f16::NAN.to_bits().into()),
            Class::F32 => {
                float(0x7fff_ffff, f32::INFINITY.to_bits().into(), f32::NAN.to_bits().into())
            }
            Class::F64 => {
                float(i64::MAX, f64::INFINITY.to_bits() as i64, f64::NAN.to_bits() as i64)
            }
        }
    }

    #[inline(always)]
    fn flipped(&self, bits: K) -> K {
        bits ^ (bits >> (K::BITS - 1) & self.flip)
    }

    #[inline(always)]
    pub fn encode(&self, bits: K) -> K {
        self.flipped(bits).wrapping_add(&self.bias)
    }

    #[inline(always)]
    pub fn decode(&self, key: K) -> K {
        self.flipped(key.wrapping_sub(&self.bias))
    }

    #[inline(always)]
    pub fn encode_vector<S: Simd>(&self, bits: Keys<K, S>) -> Keys<K, S> {
        (bits ^ (bits >> (K::BITS as u32 - 1) & self.flip)) + self.bias
    }

    /// Turns bits into keys in place, and counts the NaNs.
    pub fn encode_all(&self, level: Level, keys: &mut [K]) -> usize {
        match self.class {
            Class::Signed => 0,
            _ => dispatch!(level, simd => self.encode_with(simd, keys)),
        }
    }

    #[inline(always)]
    fn encode_with<S: Simd>(self, simd: S, keys: &mut [K]) -> usize {
        let mut nans = Counter::<K, S>::new(simd);
        let mut vectors = keys.chunks_exact_mut(Keys::<K, S>::LEN);
        for vector in &mut vectors {
            let encoded = self.encode_vector::<S>(load(simd, vector, 0));
            nans.add(encoded.simd_gt(self.top));
            encoded.store_slice(vector);
        }
        let mut nans = nans.total();
        for key in vectors.into_remainder() {
            *key = self.encode(*key);
            nans += usize::from(*key > self.top);
        }
        nans
    }
}
