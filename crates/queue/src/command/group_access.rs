//! What a work-group receives: shared inputs, its own part of each output, and local memory.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::extent::flatten;
use super::group::{Grid, Place};
use super::items::check_len;
use super::{Extent, PerItem, Rows};
use crate::backend::Recycle;
use crate::memory::{Claims, Declare, for_each_tuple};
use crate::{Atomic, AtomicElement, Cx, Read, Result, Scratch, Write};

/// The memory that a kernel of work-groups names, and what each group receives for it.
///
/// | Access | Each group gets |
/// |---|---|
/// | `x.read()` | `&[T]`, all of it |
/// | `y.write()`, `y.overwrite()` | the elements of its own items: `&mut [T]`, or a [`Tile`](crate::Tile) |
/// | `y.write().per_group(n)` | `&mut [T]`, its own `n` elements |
/// | `y.atomic()` | `&[AtomicU32]` and the like, all of it |
/// | [`local::<T>(n)`](local) | `&mut [T]`, zeroed |
/// | `()` or a tuple of these | the same of their parts |
pub trait PerGroup<E: Extent>: Declare {
    /// What a group receives.
    type Part<'a>;

    /// What a thread keeps from one group to the next.
    #[doc(hidden)]
    type State;

    #[doc(hidden)]
    fn check_fit(&self, grid: &Grid) -> Result<()>;

    #[doc(hidden)]
    fn state(&self, cx: &Cx<'_>) -> Result<Self::State>;

    /// # Safety
    ///
    /// The declared claims must be validated, backed by memory and held. `place` must lie in a
    /// grid that passed `check_fit`, and be in use by nobody else for `'a`.
    #[doc(hidden)]
    unsafe fn part<'a>(&self, state: &'a mut Self::State, place: &Place) -> Self::Part<'a>;
}

/// A work-group's local memory, from [`local`].
#[derive(Clone, Copy, Debug)]
pub struct Local<T> {
    len: usize,
    element: PhantomData<T>,
}

/// Asks for `len` elements of local memory, zeroed for each work-group.
pub fn local<T: Pod>(len: usize) -> Local<T> {
    Local { len, element: PhantomData }
}

impl<T: Pod + Send + Sync> Declare for Local<T> {
    fn declare<'a>(&'a self, _: &mut Claims<'a>) {}
}

impl<E: Extent, T: Pod + Send + Sync> PerGroup<E> for Local<T> {
    type Part<'a> = &'a mut [T];
    type State = Scratch<T>;

    fn check_fit(&self, _: &Grid) -> Result<()> {
        Ok(())
    }

    fn state(&self, cx: &Cx<'_>) -> Result<Scratch<T>> {
        cx.recycled(self.len)
    }

    #[inline(always)]
    unsafe fn part<'a>(&self, state: &'a mut Scratch<T>, _: &Place) -> &'a mut [T] {
        bytemuck::fill_zeroes(state);
        state
    }
}

/// Accesses that treat a group as `parallel_for` treats an item.
macro_rules! like_items {
    ($($access:ident<T: $bound:path>),*) => {$(
        impl<E: Extent, T: $bound + Send + Sync> PerGroup<E> for $access<T> {
            type Part<'a> = <Self as PerItem>::Item<'a>;
            type State = ();

            fn check_fit(&self, grid: &Grid) -> Result<()> {
                PerItem::check_fit(self, grid.groups)
            }

            fn state(&self, _: &Cx<'_>) -> Result<()> {
                Ok(())
            }

            #[inline(always)]
            unsafe fn part<'a>(&self, (): &'a mut (), place: &Place) -> Self::Part<'a> {
                // SAFETY: the caller's promise, with the group's position as the item's.
                unsafe { Self::item(self.raw(), place.position) }
            }
        }
    )*};
}
like_items!(Read<T: Pod>, Rows<T: Pod>, Atomic<T: AtomicElement>);

impl<E: Extent, T: Pod + Send + Sync> PerGroup<E> for Write<T> {
    type Part<'a> = E::Block<'a, T>;
    type State = ();

    fn check_fit(&self, grid: &Grid) -> Result<()> {
        check_len(self.0.len(), grid.items, 1)
    }

    fn state(&self, _: &Cx<'_>) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    unsafe fn part<'a>(&self, (): &'a mut (), place: &Place) -> Self::Part<'a> {
        let whole = place.grid.global;
        // SAFETY: the buffer has the grid's shape, and the boxes of its groups are disjoint.
        unsafe { E::block(self.0.as_ptr().add(flatten(place.origin, whole)), place.size, whole) }
    }
}

macro_rules! tuple {
    ($($member:ident $index:tt),*) => {
        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        impl<E: Extent, $($member: PerGroup<E>),*> PerGroup<E> for ($($member,)*) {
            type Part<'a> = ($($member::Part<'a>,)*);
            type State = ($($member::State,)*);

            fn check_fit(&self, grid: &Grid) -> Result<()> {
                $(self.$index.check_fit(grid)?;)*
                Ok(())
            }

            fn state(&self, cx: &Cx<'_>) -> Result<Self::State> {
                Ok(($(self.$index.state(cx)?,)*))
            }

            #[inline(always)]
            unsafe fn part<'a>(&self, state: &'a mut Self::State, place: &Place) -> Self::Part<'a> {
                // SAFETY: the caller's promise covers each member.
                unsafe { ($(self.$index.part(&mut state.$index, place),)*) }
            }
        }
    };
}
for_each_tuple!(tuple);
