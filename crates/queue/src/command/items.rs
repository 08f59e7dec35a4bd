//! `parallel_for`: a body for each item of a range, each with its own part of what is written.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::Simd;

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

    /// Calls `visit` with a `Raw` whose position 0 is the start of `span`, having told the compiler
    /// that nothing else points to what it writes.
    ///
    /// # Safety
    ///
    /// As for [`item`](Self::item), for every position of `span`.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn narrow<R>(
        raw: Self::Raw,
        _span: &Range<usize>,
        visit: impl FnOnce(Self::Raw) -> R,
    ) -> R {
        visit(raw)
    }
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

    #[inline(always)]
    unsafe fn narrow<R>(
        raw: *const T,
        span: &Range<usize>,
        visit: impl FnOnce(*const T) -> R,
    ) -> R {
        visit(raw.wrapping_add(span.start))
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

    #[inline(always)]
    unsafe fn narrow<R>(raw: *mut T, span: &Range<usize>, visit: impl FnOnce(*mut T) -> R) -> R {
        // SAFETY: the span's elements are in the buffer, and the caller's alone.
        exclusively(
            unsafe { std::slice::from_raw_parts_mut(raw.add(span.start), span.len()) },
            visit,
        )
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

    #[inline(always)]
    unsafe fn narrow<R>(
        (first, len): Self::Raw,
        span: &Range<usize>,
        visit: impl FnOnce(Self::Raw) -> R,
    ) -> R {
        let elements = span.start * len..span.end * len;
        // SAFETY: the span's runs are these elements.
        unsafe {
            Write::narrow(
                first,
                &elements,
                #[inline(always)]
                |first| visit((first, len)),
            )
        }
    }
}

/// Calls `visit` with a pointer that the optimiser knows to be the only one to `values`.
///
/// Without that, a store might change what the body captured by reference, and its loop does not
/// vectorise. Only a `&mut` argument of a function says so, and only if rustc leaves that function
/// for LLVM to inline, which the function pointer sees to.
#[inline(always)]
fn exclusively<T, R, F: FnOnce(*mut T) -> R>(values: &mut [T], visit: F) -> R {
    // Not `always`, which would inline this before `visit` is inlined into it.
    #[inline]
    fn call<T, R, F: FnOnce(*mut T) -> R>(values: &mut [T], visit: F) -> R {
        visit(values.as_mut_ptr())
    }
    let call: fn(&mut [T], F) -> R = call;
    call(values, visit)
}

/// Nests a call of `narrow` for each member, whose variable has the name of its type.
macro_rules! narrow_each {
    ($span:ident, => $visit:expr) => { $visit };
    ($span:ident, $first:ident $($rest:ident)* => $visit:expr) => {
        $first::narrow($first, $span, #[inline(always)] |$first| narrow_each!($span, $($rest)* => $visit))
    };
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

            #[inline(always)]
            #[allow(non_snake_case)]
            unsafe fn narrow<R>(raw: Self::Raw, span: &Range<usize>, visit: impl FnOnce(Self::Raw) -> R) -> R {
                let ($($member,)*) = raw;
                // SAFETY: the caller's promise covers each member.
                unsafe { narrow_each!(span, $($member)* => visit(($($member,)*))) }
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
            cx.paced(items, items, &|spans| {
                while let Some(span) = spans.next()? {
                    let nothing = &mut vec![(); span.len()];
                    // SAFETY: the claims are held, they fit `items`, and the span is ours alone.
                    dispatch!(cx.simd(), simd => unsafe { map::<E, A, ()>(simd, access, dims, span.start, nothing, &body) });
                }
                Ok(())
            })
        })
    }
}

/// Sets `results` to what `body` returns for as many positions, from `start` on.
///
/// The SIMD token makes a copy for each level. That leaves each copy of `exclusively` with one
/// caller, into which LLVM always inlines it.
///
/// # Safety
///
/// As for [`PerItem::raw`], and for [`PerItem::item`] on each of those positions.
#[inline(always)]
pub(super) unsafe fn map<E: Extent, A: PerItem, T>(
    _: impl Simd,
    access: &A,
    dims: Dims,
    start: usize,
    results: &mut [T],
    body: &impl for<'v> Fn(E, A::Item<'v>) -> T,
) {
    for stretch in Stretches::new(start..start + results.len(), dims) {
        let span = stretch.position..stretch.position + stretch.len;
        let results = &mut results[span.start - start..span.end - start];
        // SAFETY: the caller's promise. Each offset is in the stretch, and is visited once.
        exclusively(
            results,
            #[inline(always)]
            |results| unsafe {
                A::narrow(
                    access.raw(),
                    &span,
                    #[inline(always)]
                    |raw| {
                        // One call ahead of the loop lets the compiler hoist the body's loads over its
                        // bounds checks. It takes the last item, which keeps the loop aligned.
                        let last = stretch.len - 1;
                        *results.add(last) =
                            body(E::from_dims(stretch.index(last)), A::item(raw, last));
                        for offset in 0..last {
                            *results.add(offset) =
                                body(E::from_dims(stretch.index(offset)), A::item(raw, offset));
                        }
                    },
                );
            },
        );
    }
}
