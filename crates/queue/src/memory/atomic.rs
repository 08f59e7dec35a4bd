//! Atomic views, for kernels whose items write to the same elements.

#![allow(unsafe_code)]

use std::sync::atomic::{self, Ordering};

use bytemuck::Pod;

use super::{Access, Claims, Declare, Intent};
use crate::Usm;

pub trait Sealed {}

/// An element type that has an atomic twin.
pub trait AtomicElement: Pod + Send + Sync + Sealed {
    /// The twin, of the same size and alignment.
    type Atomic: Sync;
}

/// A command's atomic use of a range, from [`Usm::atomic`]. It is tracked as a write.
#[derive(Clone, Debug)]
pub struct Atomic<T>(Usm<T>);

impl<T: AtomicElement> Usm<T> {
    /// Names this range as one that all of a kernel's items may update: they see atomics.
    pub fn atomic(&self) -> Atomic<T> {
        Atomic(self.clone())
    }
}

impl<T: AtomicElement> Declare for Atomic<T> {
    fn declare<'a>(&'a self, claims: &mut Claims<'a>) {
        self.0.claim(claims, Intent::Write);
    }
}

impl<T: AtomicElement> Access for Atomic<T> {
    type View<'a> = &'a [T::Atomic];

    #[inline]
    unsafe fn view<'a>(&self) -> Self::View<'a> {
        const { assert!(size_of::<T>() == size_of::<T::Atomic>()) };
        const { assert!(align_of::<T>() == align_of::<T::Atomic>()) };
        // SAFETY: the twin has the same layout, and the claim keeps all plain access out.
        unsafe { &*(self.0.raw() as *const [T::Atomic]) }
    }
}

macro_rules! elements {
    ($($element:ty => $atomic:ty),*) => {$(
        impl Sealed for $element {}

        impl AtomicElement for $element {
            type Atomic = $atomic;
        }
    )*};
}

elements! {
    u8 => atomic::AtomicU8, u16 => atomic::AtomicU16, u32 => atomic::AtomicU32,
    u64 => atomic::AtomicU64, usize => atomic::AtomicUsize, i8 => atomic::AtomicI8,
    i16 => atomic::AtomicI16, i32 => atomic::AtomicI32, i64 => atomic::AtomicI64,
    isize => atomic::AtomicIsize, f32 => AtomicF32, f64 => AtomicF64
}

macro_rules! float {
    ($name:ident, $float:ty, $bits:ty) => {
        #[doc = concat!("An `", stringify!($float), "` that threads may update at once.")]
        #[repr(transparent)]
        pub struct $name($bits);

        impl $name {
            /// Reads the value.
            #[inline]
            pub fn load(&self, order: Ordering) -> $float {
                <$float>::from_bits(self.0.load(order))
            }

            /// Writes the value.
            #[inline]
            pub fn store(&self, value: $float, order: Ordering) {
                self.0.store(value.to_bits(), order);
            }

            /// Adds, and returns the old value. The rounding depends on the order of arrival.
            #[inline]
            pub fn fetch_add(&self, value: $float, order: Ordering) -> $float {
                self.update(order, |old| old + value)
            }

            /// Keeps the lesser, ignoring NaN, and returns the old value.
            #[inline]
            pub fn fetch_min(&self, value: $float, order: Ordering) -> $float {
                self.update(order, |old| old.min(value))
            }

            /// Keeps the greater, ignoring NaN, and returns the old value.
            #[inline]
            pub fn fetch_max(&self, value: $float, order: Ordering) -> $float {
                self.update(order, |old| old.max(value))
            }

            /// Applies `change`, again if another thread came between, and returns the old value.
            #[inline]
            pub fn update(&self, order: Ordering, change: impl Fn($float) -> $float) -> $float {
                let change = |bits| Some(change(<$float>::from_bits(bits)).to_bits());
                let (Ok(old) | Err(old)) = self.0.fetch_update(order, Ordering::Relaxed, change);
                <$float>::from_bits(old)
            }
        }
    };
}

float!(AtomicF32, f32, atomic::AtomicU32);
float!(AtomicF64, f64, atomic::AtomicU64);
