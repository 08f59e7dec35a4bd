//! `parallel_for`: a body for each item of a range, each with its own part of what is written.

use std::ops::Range;

use bytemuck::Pod;

use super::extent::{Dims, Stretches, volume};
use super::{Command, Extent, Mode};
use crate::memory::{Claims, Declare, for_each_tuple};
use crate::{Access, Atomic, AtomicElement, Fault, Read, Result, Write, dispatch};

/// The memory that a kernel over a range names, and what each item receives for it.
///
/// | Access | Each item gets |
/// |---|---|
/// | `x.read()` | `&[T]`, all of it |
/// | `x.read().each()` | `&T`, its own element |
/// | `y.write()`, `y.overwrite()` | `&mut T`, its own element |
/// | `y.write().per_item(n)` | `&mut [T]`, its own `n` elements |
/// | `y.atomic()` | `&[AtomicU32]` and the like, all of it |
/// | `()` or a tuple of these | the same of their parts |
pub trait PerItem: Declare {
    /// What an item receives.
    type Item<'a>;

    /// Plain pointers, which the compiler can keep in registers.
    #[doc(hidden)]
    type Raw: Copy;

    #[doc(hidden)]
    fn check_fit(&self, items: usize) -> Result<()>;

    /// # Safety
    ///
    /// The declared claims must be validated, backed by memory, and held while the result is used.
    #[doc(hidden)]
    unsafe fn raw(&self) -> Self::Raw;

    /// # Safety
    ///
    /// `position` must be under a count that passed `check_fit`, and in use by nobody else for `'a`.
    #[doc(hidden)]
    unsafe fn item<'a>(raw: Self::Raw, position: usize) -> Self::Item<'a>;
}

/// A read of which each item sees its own element, from [`Read::each`].
#[derive(Clone, Debug)]
pub struct Each<T>(Read<T>);

/// A write that is dealt out in equal runs, from [`Write::per_item`] or [`Write::per_group`].
#[derive(Clone, Debug)]
pub struct Rows<T>(pub(super) Write<T>, pub(super) usize);

impl<T> Read<T> {
    /// Gives each item of a `parallel_for` its own element, with no bounds check.
    pub fn each(self) -> Each<T> {
        Each(self)
    }
}

impl<T> Write<T> {
    /// Gives each item of a `parallel_for` its own `len` elements.
    pub fn per_item(self, len: usize) -> Rows<T> {
        Rows(self, len)
    }

    /// Gives each work-group its own `len` elements.
    pub fn per_group(self, len: usize) -> Rows<T> {
        Rows(self, len)
    }
}

/// Fails unless a buffer of `len` elements is exactly `each` for every one of `owners`.
pub(super) fn check_len(len: usize, owners: usize, each: usize) -> Result<()> {
    if owners.checked_mul(each) != Some(len) {
        let cause = format!("a buffer of {len} elements cannot be dealt out as {owners} x {each}");
        return Err(Fault::Shape.of("access", cause));
    }
    Ok(())
}

impl<T: Pod + Send + Sync> Declare for Each<T> {
    fn declare<'a>(&'a self, claims: &mut Claims<'a>) {
        self.0.declare(claims);
    }
}

impl<T: Pod + Send + Sync> Declare for Rows<T> {
    fn declare<'a>(&'a self, claims: &mut Claims<'a>) {
        self.0.declare(claims);
    }
}

/// Accesses of which every item sees the whole.
macro_rules! shared {
    ($($access:ident<T: $bound:path> => $element:ty;)*) => {$(
        impl<T: $bound + Send + Sync> PerItem for $access<T> {
            type Item<'a> = &'a [$element];
            type Raw = *const [$element];

            fn check_fit(&self, _: usize) -> Result<()> {
                Ok(())
            }

            #[inline(always)]
            unsafe fn raw(&self) -> Self::Raw {
                // SAFETY: the caller's promise. Shared views may be many.
                unsafe { self.view() }
            }

            #[inline(always)]
            unsafe fn item<'a>(raw: Self::Raw, _: usize) -> Self::Item<'a> {
                // SAFETY: `raw` is a shared view.
                unsafe { &*raw }
            }
        }
    )*};
}

shared! {
    Read<T: Pod> => T;
    Atomic<T: AtomicElement> => T::Atomic;
}

impl<T: Pod + Send + Sync> PerItem for Each<T> {
    type Item<'a> = &'a T;
    type Raw = *const T;

    fn check_fit(&self, items: usize) -> Result<()> {
        check_len(self.0.0.len(), items, 1)
    }

    #[inline(always)]
    unsafe fn raw(&self) -> *const T {
        self.0.0.as_ptr()
    }

    #[inline(always)]
    unsafe fn item<'a>(raw: *const T, position: usize) -> &'a T {
        // SAFETY: there is an element for each position, and the claim keeps writers out.
        unsafe { &*raw.add(position) }
    }
}

impl<T: Pod + Send + Sync> PerItem for Write<T> {
    type Item<'a> = &'a mut T;
    type Raw = *mut T;

    fn check_fit(&self, items: usize) -> Result<()> {
        check_len(self.0.len(), items, 1)
    }

    #[inline(always)]
    unsafe fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }

    #[inline(always)]
    unsafe fn item<'a>(raw: *mut T, position: usize) -> &'a mut T {
        // SAFETY: there is an element for each position, and the position is the caller's alone.
        unsafe { &mut *raw.add(position) }
    }
}

impl<T: Pod + Send + Sync> PerItem for Rows<T> {
    type Item<'a> = &'a mut [T];
    type Raw = (*mut T, usize);

    fn check_fit(&self, items: usize) -> Result<()> {
        check_len(self.0.0.len(), items, self.1)
    }

    #[inline(always)]
    unsafe fn raw(&self) -> Self::Raw {
        (self.0.0.as_ptr(), self.1)
    }

    #[inline(always)]
    unsafe fn item<'a>((first, len): Self::Raw, position: usize) -> &'a mut [T] {
        // SAFETY: there is a run for each position, and the position is the caller's alone.
        unsafe { std::slice::from_raw_parts_mut(first.add(position * len), len) }
    }
}

macro_rules! tuple {
    ($($member:ident $index:tt),*) => {
        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        impl<$($member: PerItem),*> PerItem for ($($member,)*) {
            type Item<'a> = ($($member::Item<'a>,)*);
            type Raw = ($($member::Raw,)*);

            fn check_fit(&self, items: usize) -> Result<()> {
                $(self.$index.check_fit(items)?;)*
                Ok(())
            }

            #[inline(always)]
            unsafe fn raw(&self) -> Self::Raw {
                // SAFETY: the caller's promise covers each member.
                unsafe { ($(self.$index.raw(),)*) }
            }

            #[inline(always)]
            unsafe fn item<'a>(raw: Self::Raw, position: usize) -> Self::Item<'a> {
                // SAFETY: the caller's promise covers each member.
                unsafe { ($($member::item(raw.$index, position),)*) }
            }
        }
    };
}
for_each_tuple!(tuple);

impl<'env, M: Mode> Command<'_, 'env, M> {
    /// Runs `body` for each index of `range`, in parallel and at the device's SIMD level.
    ///
    /// See [`PerItem`] for what it receives. A loop too short to gain from more threads stays on one.
    #[inline]
    pub fn parallel_for<E: Extent, A: PerItem>(
        self,
        range: E,
        access: A,
        body: impl for<'v> Fn(E, A::Item<'v>) + Send + Sync + 'env,
    ) -> Result<M::Output> {
        let dims = range.to_dims(1);
        let items = volume(dims)?;
        access.check_fit(items)?;
        self.reusable("parallel_for", access, move |cx, access| {
            cx.paced(items, &|spans| {
                while let Some(span) = spans.next()? {
                    // SAFETY: the claims are held, they fit `items`, and the span is ours alone.
                    dispatch!(cx.simd(), _simd => unsafe { visit::<E, A>(access, dims, span, &body) });
                }
                Ok(())
            })
        })
    }
}

/// # Safety
///
/// As for [`PerItem::raw`], and for [`PerItem::item`] on every position of `span`.
#[inline(always)]
unsafe fn visit<E: Extent, A: PerItem>(
    access: &A,
    dims: Dims,
    span: Range<usize>,
    body: &impl for<'v> Fn(E, A::Item<'v>),
) {
    // SAFETY: the caller's promise.
    let raw = unsafe { access.raw() };
    for stretch in Stretches::new(span, dims) {
        for offset in 0..stretch.len {
            // SAFETY: the position is in `span`, and is visited once.
            let item = unsafe { A::item(raw, stretch.position + offset) };
            body(E::from_dims(stretch.index(offset)), item);
        }
    }
}
