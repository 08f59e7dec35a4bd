//! The types that values are compared with edges in. Each holds the values that it stands for exactly.

use super::Edge;
use crate::simd::Float;
use crate::{Element, Layout, Source};

/// Real values of any type.
#[derive(Clone, Copy)]
pub enum Keys<'a> {
    /// Booleans, and integers that fit `i32`.
    I32(Source<'a, i32>),
    /// `u32` and `i64`.
    I64(Source<'a, i64>),
    /// `u64`.
    U64(Source<'a, u64>),
    /// `f16` and `f32`.
    F32(Source<'a, f32>),
    /// `f64`.
    F64(Source<'a, f64>),
}

/// Evaluates `$body` with `$source` bound to the typed source of `$keys`.
macro_rules! with_keys {
    ($keys:expr, $source:ident => $body:expr) => {
        match $keys {
            Keys::I32($source) => $body,
            Keys::I64($source) => $body,
            Keys::U64($source) => $body,
            Keys::F32($source) => $body,
            Keys::F64($source) => $body,
        }
    };
}
pub(super) use with_keys;

impl<'a> Keys<'a> {
    pub(super) fn layout(&self) -> &'a Layout {
        with_keys!(self, source => source.layout())
    }
}

pub(super) trait Key: Element + PartialOrd {
    /// The type that positions among even edges are estimated in.
    type Real: Float;
    const GREATEST: Self;

    /// The least key that reaches `edge`, or if `strict` exceeds it. There must be one.
    fn threshold(edge: Edge, strict: bool) -> Self;

    /// The key just below this one.
    fn previous(self) -> Option<Self>;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

/// Whether `key` is at or past `edge`, or if `strict` past it.
#[inline(always)]
pub(super) fn reaches<K: Key>(key: K, edge: Edge, strict: bool) -> bool {
    match (Edge::of(key), edge) {
        (Edge::Real(key), Edge::Real(edge)) => {
            if strict {
                key > edge
            } else {
                key >= edge
            }
        }
        (key, edge) => {
            if strict {
                key > edge
            } else {
                key >= edge
            }
        }
    }
}

macro_rules! whole_keys {
    ($($ty:ty),*) => {$(
        impl Key for $ty {
            type Real = f64;
            const GREATEST: Self = Self::MAX;

            #[inline]
            fn threshold(edge: Edge, strict: bool) -> Self {
                let near = match edge {
                    Edge::Whole(edge) => edge.max(Self::MIN.into()) as Self,
                    Edge::Real(edge) => edge as Self,
                };
                near + Self::from(!reaches(near, edge, strict))
            }

            #[inline]
            fn previous(self) -> Option<Self> {
                self.checked_sub(1)
            }
        }
    )*};
}

whole_keys!(i32, i64, u64);

macro_rules! real_keys {
    ($($ty:ty),*) => {$(
        impl Key for $ty {
            type Real = Self;
            const GREATEST: Self = Self::INFINITY;

            #[inline(always)]
            fn threshold(edge: Edge, strict: bool) -> Self {
                let near = edge.to_f64() as Self;
                if reaches(near, edge, strict) { near } else { near.next_up() }
            }

            #[inline]
            fn previous(self) -> Option<Self> {
                (self > Self::NEG_INFINITY).then(|| self.next_down())
            }
        }
    )*};
}

real_keys!(f32, f64);
