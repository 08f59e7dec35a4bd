//! Reductions whose result does not depend on the number of threads.
//!
//! The range is cut into blocks by its size alone. The values of each block are combined as a
//! fixed tree, which vectorises, and so are the blocks' totals.

use bytemuck::Pod;

use super::extent::volume;
use super::items::map;
use super::{Command, Extent, Mode, PerItem};
use crate::backend::Recycle;
use crate::memory::backend::produce;
use crate::{Access, Fault, Result, Usm, dispatch};

/// A range is cut into about this many blocks, so that a few costly items still spread.
const BLOCKS: usize = 32;

/// A block's values should stay in the innermost cache.
const MAX_BLOCK_BYTES: usize = 8 << 10;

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
        let block_len =
            (items / BLOCKS).next_power_of_two().min(MAX_BLOCK_BYTES.div_ceil(size_of::<T>()));
        self.reusable("reduce", (access, produce(result)), move |cx, (access, result)| {
            let mut totals = cx.recycled::<T>(items.div_ceil(block_len))?;
            let (blocks, partials) = (totals.len(), Partials(totals.as_mut_ptr()));
            cx.paced(blocks, items, &|spans| {
                let mut values = cx.recycled::<T>(block_len)?;
                while let Some(span) = spans.next()? {
                    dispatch!(cx.simd(), simd => for block in span {
                        let (start, end) = (block * block_len, items.min((block + 1) * block_len));
                        let values = &mut values[..end - start];
                        // SAFETY: the claims are held, they fit `items`, and the block is ours alone.
                        unsafe {
                            map::<E, A, T>(simd, access, dims, start, values, &body);
                            partials.set(block, fold_tree(values, &operation));
                        }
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
