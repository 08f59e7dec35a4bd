//! Reductions whose result does not depend on the number of threads.
//!
//! The range is cut into blocks by its size alone. Each block is folded in a fixed set of lanes,
//! which vectorises, and the blocks are combined as a fixed tree.

use std::ops::Range;

use bytemuck::Pod;

use super::extent::{Dims, Stretches, volume};
use super::{Command, Extent, Mode, PerItem};
use crate::memory::backend::produce;
use crate::{Access, Fault, Result, Usm, dispatch};

const LANES: usize = 32;

/// A range is cut into about this many blocks, so that a few costly items still spread.
const BLOCKS: usize = 32;

const MAX_BLOCK: usize = 4096;

/// An associative and commutative operation with an identity.
///
/// Besides the named ones, a pair `(identity, |a, b| ..)` is one.
pub trait Combine<T> {
    /// The value that changes nothing.
    fn identity(&self) -> T;

    /// Joins two values.
    fn combine(&self, a: T, b: T) -> T;
}

impl<T: Copy, F: Fn(T, T) -> T> Combine<T> for (T, F) {
    #[inline(always)]
    fn identity(&self) -> T {
        self.0
    }

    #[inline(always)]
    fn combine(&self, a: T, b: T) -> T {
        self.1(a, b)
    }
}

/// Addition. Integers wrap.
#[derive(Clone, Copy, Debug)]
pub struct Sum;

/// Multiplication. Integers wrap.
#[derive(Clone, Copy, Debug)]
pub struct Product;

/// The least value, or NaN if there is one.
#[derive(Clone, Copy, Debug)]
pub struct Min;

/// The greatest value, or NaN if there is one.
#[derive(Clone, Copy, Debug)]
pub struct Max;

macro_rules! operations {
    ($type:ty: $($operation:ty = $identity:expr, |$a:ident, $b:ident| $combined:expr;)*) => {$(
        impl Combine<$type> for $operation {
            #[inline(always)]
            fn identity(&self) -> $type {
                $identity
            }

            #[inline(always)]
            fn combine(&self, $a: $type, $b: $type) -> $type {
                $combined
            }
        }
    )*};
}

macro_rules! integers {
    ($($type:ty),*) => {$(operations! { $type:
        Sum = 0, |a, b| a.wrapping_add(b);
        Product = 1, |a, b| a.wrapping_mul(b);
        Min = <$type>::MAX, |a, b| a.min(b);
        Max = <$type>::MIN, |a, b| a.max(b);
    })*};
}
integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

macro_rules! floats {
    ($($type:ty),*) => {$(operations! { $type:
        Sum = 0.0, |a, b| a + b;
        Product = 1.0, |a, b| a * b;
        Min = <$type>::INFINITY, |a, b| if b < a || b.is_nan() { b } else { a };
        Max = <$type>::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a };
    })*};
}
floats!(f32, f64);

/// Running results side by side, which a compiler can keep in vectors.
pub(super) struct Lanes<'a, T, C> {
    values: [T; LANES],
    operation: &'a C,
}

impl<'a, T: Copy, C: Combine<T>> Lanes<'a, T, C> {
    #[inline(always)]
    pub fn new(operation: &'a C) -> Self {
        Self { values: [operation.identity(); LANES], operation }
    }

    /// Takes in `value(0)` to `value(len - 1)`, each called once.
    #[inline(always)]
    pub fn absorb(&mut self, len: usize, mut value: impl FnMut(usize) -> T) {
        let whole = len - len % LANES;
        for start in (0..whole).step_by(LANES) {
            for (lane, total) in self.values.iter_mut().enumerate() {
                *total = self.operation.combine(*total, value(start + lane));
            }
        }
        for (offset, total) in (whole..len).zip(&mut self.values) {
            *total = self.operation.combine(*total, value(offset));
        }
    }

    #[inline(always)]
    pub fn total(mut self) -> T {
        fold_tree(&mut self.values, self.operation)
    }
}

/// Combines `values` by halves, which keeps rounding errors small. It overwrites them.
#[inline(always)]
fn fold_tree<T: Copy>(mut values: &mut [T], operation: &impl Combine<T>) -> T {
    while values.len() > 1 {
        let (low, high) = values.split_at_mut(values.len().div_ceil(2));
        low.iter_mut().zip(high).for_each(|(low, high)| *low = operation.combine(*low, *high));
        values = low;
    }
    values.first().copied().unwrap_or_else(|| operation.identity())
}

/// One result for each block, which threads write without sharing any.
struct Partials<T>(*mut T);

// SAFETY: each element is written by the one thread that was given its block.
unsafe impl<T: Send> Sync for Partials<T> {}

impl<T> Partials<T> {
    /// # Safety
    ///
    /// `block` must be in bounds, and the caller's alone.
    unsafe fn set(&self, block: usize, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.0.add(block).write(value) };
    }
}

impl<'env, M: Mode> Command<'_, 'env, M> {
    /// Combines what `body` returns for each index of `range`, into the one element of `result`.
    ///
    /// The bits of the result do not depend on the number of threads. Otherwise this is
    /// [`parallel_for`](Self::parallel_for).
    pub fn reduce<E: Extent, A: PerItem, T: Pod + Send + Sync>(
        self,
        range: E,
        access: A,
        result: &Usm<T>,
        operation: impl Combine<T> + Send + Sync + 'env,
        body: impl for<'v> Fn(E, A::Item<'v>) -> T + Send + Sync + 'env,
    ) -> Result<M::Output> {
        let dims = range.to_dims(1);
        let items = volume(dims)?;
        access.check_fit(items)?;
        if result.len() != 1 {
            return Err(Fault::Shape.of("result", format!("has {} elements, not 1", result.len())));
        }
        let block_len = (items / BLOCKS).next_power_of_two().min(MAX_BLOCK);
        self.reusable("reduce", (access, produce(result)), move |cx, (access, result)| {
            let mut totals = cx.recycled::<T>(items.div_ceil(block_len))?;
            let (blocks, partials) = (totals.len(), Partials(totals.as_mut_ptr()));
            cx.paced(blocks, &|spans| {
                while let Some(span) = spans.next()? {
                    dispatch!(cx.simd(), _simd => for block in span {
                        let span = block * block_len..items.min((block + 1) * block_len);
                        // SAFETY: the claims are held, they fit `items`, and the block is ours alone.
                        unsafe { partials.set(block, fold::<E, A, T>(access, dims, span, &operation, &body)) };
                    });
                }
                Ok(())
            })?;
            // SAFETY: the claim is held, and this is its only view.
            let result = unsafe { result.view() };
            result[0] = fold_tree(&mut totals, &operation);
            Ok(())
        })
    }
}

/// # Safety
///
/// As for [`PerItem::raw`], and for [`PerItem::item`] on every position of `span`.
#[inline(always)]
unsafe fn fold<E: Extent, A: PerItem, T: Copy>(
    access: &A,
    dims: Dims,
    span: Range<usize>,
    operation: &impl Combine<T>,
    body: &impl for<'v> Fn(E, A::Item<'v>) -> T,
) -> T {
    // SAFETY: the caller's promise.
    let raw = unsafe { access.raw() };
    let mut lanes = Lanes::new(operation);
    for stretch in Stretches::new(span, dims) {
        lanes.absorb(
            stretch.len,
            #[inline(always)]
            |offset| {
                // SAFETY: the position is in `span`, and is visited once.
                let item = unsafe { A::item(raw, stretch.position + offset) };
                body(E::from_dims(stretch.index(offset)), item)
            },
        );
    }
    lanes.total()
}
