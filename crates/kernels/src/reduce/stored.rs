//! Inputs and results with their element type set aside, so that one engine serves every type.

use half::f16;
use num_complex::Complex;

use crate::convert::convert;
use crate::simd::{Level, dispatch};
use crate::view::{Convert, Untyped};
use crate::{Bool, Element, Layout, View};

/// How an element's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
}

/// What the reductions need to know of an element type.
pub struct Storage {
    pub(super) class: Class,
    pub(super) size: usize,
    pub(super) to_f64: Convert,
    pub(super) to_i64: Convert,
    pub(super) from_f64: Convert,
    pub(super) from_i64: Convert,
}

impl Storage {
    pub(super) fn is(&self, class: Class, size: usize) -> bool {
        self.class == class && self.size == size
    }

    pub(super) fn is_integral(&self) -> bool {
        matches!(self.class, Class::Bool | Class::Unsigned | Class::Signed)
    }

    /// The top bit of an element.
    pub(super) fn top_bit(&self) -> u64 {
        1 << (8 * self.size - 1)
    }

    /// What to add to an integer to make it unsigned and keep its order.
    pub(super) fn bias(&self) -> u64 {
        if self.class == Class::Signed { self.top_bit() } else { 0 }
    }

    /// The type of a complex type's parts.
    pub(super) fn part(&self) -> &'static Self {
        if self.size == size_of::<Complex<f32>>() { f32::storage() } else { f64::storage() }
    }
}

/// An element type that can be reduced, or hold a result.
pub trait Stored: Element {
    /// Its description.
    fn storage() -> &'static Storage;
}

macro_rules! stored {
    ($($class:ident: $($ty:ty),*;)*) => {$($(
        impl Stored for $ty {
            #[inline]
            fn storage() -> &'static Storage {
                static STORAGE: Storage = Storage {
                    class: Class::$class,
                    size: size_of::<$ty>(),
                    to_f64: convert::<$ty, f64>,
                    to_i64: convert::<$ty, i64>,
                    from_f64: convert::<f64, $ty>,
                    from_i64: convert::<i64, $ty>,
                };
                &STORAGE
            }
        }
    )*)*};
}

stored! {
    Bool: Bool;
    Unsigned: u8, u16, u32, u64;
    Signed: i8, i16, i32, i64;
    Float: f16, f32, f64;
    Complex: Complex<f32>, Complex<f64>;
}

/// Converts to booleans that say which elements have no NaN in them.
fn mark_numbers<T: Element>(level: Level, from: &[u8], to: &mut [u8]) {
    let values: &[T] = bytemuck::cast_slice(from);
    dispatch!(level, _ => for (mark, &value) in to.iter_mut().zip(values) {
        *mark = u8::from(!value.cast::<Complex<f64>>().is_nan());
    });
}

/// A strided input of any element type.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) layout: &'a Layout,
    pub(super) storage: &'static Storage,
}

impl<'a, T: Stored> From<View<'a, T>> for Values<'a> {
    #[inline]
    fn from(view: View<'a, T>) -> Self {
        Self { bytes: bytemuck::cast_slice(view.data), layout: view.layout, storage: T::storage() }
    }
}

impl<'a> Values<'a> {
    /// The aligned elements in `bytes`, of the type that `storage` describes.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], layout: &'a Layout, storage: &'static Storage) -> Self {
        // Empty memory may have any address.
        let bytes = if bytes.is_empty() { bytemuck::cast_slice::<u64, _>(&[]) } else { bytes };
        Self { bytes, layout, storage }
    }

    /// Read as they are stored.
    #[inline(always)]
    pub(super) fn as_stored(&self) -> Untyped<'a> {
        let size = self.storage.size;
        Untyped {
            bytes: self.bytes,
            layout: self.layout,
            stored: size,
            working: size,
            convert: None,
        }
    }

    /// Read through `convert`, as elements of `working` bytes.
    #[inline(always)]
    pub(super) fn converted(&self, working: usize, convert: Convert) -> Untyped<'a> {
        Untyped { working, convert: Some(convert), ..self.as_stored() }
    }

    /// Floats or complex numbers, read as bytes that are 0 where there is a NaN.
    pub(super) fn as_marks(&self) -> Untyped<'a> {
        let mark = match (self.storage.class, self.storage.size) {
            (Class::Complex, 8) => mark_numbers::<Complex<f32>>,
            (Class::Complex, _) => mark_numbers::<Complex<f64>>,
            (_, 2) => mark_numbers::<f16>,
            (_, 4) => mark_numbers::<f32>,
            _ => mark_numbers::<f64>,
        };
        self.converted(1, mark)
    }

    /// Read as they are stored, except that `f16` becomes `f32`.
    #[inline(always)]
    pub(super) fn as_lanes(&self) -> Untyped<'a> {
        if self.storage.is(Class::Float, 2) {
            self.converted(4, convert::<f16, f32>)
        } else {
            self.as_stored()
        }
    }

    #[inline(always)]
    pub(super) fn as_f64(&self) -> Untyped<'a> {
        if self.storage.is(Class::Float, 8) {
            self.as_stored()
        } else {
            self.converted(8, self.storage.to_f64)
        }
    }
}

/// A row-major output of any element type.
pub struct Results<'a> {
    pub(super) bytes: &'a mut [u8],
    pub(super) storage: &'static Storage,
}

impl<'a> Results<'a> {
    /// The aligned elements in `bytes`, of the type that `storage` describes.
    #[inline(always)]
    pub fn new(bytes: &'a mut [u8], storage: &'static Storage) -> Self {
        // Empty memory may have any address.
        let bytes =
            if bytes.is_empty() { bytemuck::cast_slice_mut::<u64, _>(&mut []) } else { bytes };
        Self { bytes, storage }
    }

    pub(super) fn count(&self) -> usize {
        self.bytes.len() / self.storage.size
    }
}

impl<'a, T: Stored> From<&'a mut [T]> for Results<'a> {
    #[inline]
    fn from(out: &'a mut [T]) -> Self {
        Self { bytes: bytemuck::cast_slice_mut(out), storage: T::storage() }
    }
}
