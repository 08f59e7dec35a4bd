//! How a command names memory, and the slices that its body gets for it.

#![allow(unsafe_code)]

use bytemuck::Pod;
use smallvec::SmallVec;

use super::{Claims, Intent};
use crate::Usm;

/// Lists the memory that an argument names. Being out of users' reach, it seals its subtraits.
pub trait Declare: Send + Sync + 'static {
    fn declare<'a>(&'a self, claims: &mut Claims<'a>);
}

/// The memory that a kernel names, and what its body receives for it.
///
/// | Access | View |
/// |---|---|
/// | [`Usm::read`] | `&[T]` |
/// | [`Usm::write`], [`Usm::overwrite`] | `&mut [T]` |
/// | [`Usm::atomic`] | `&[AtomicU32]` and the like |
/// | `()`, a tuple, an `Option`, a `Vec` or a `SmallVec` of accesses | the same of their views |
pub trait Access: Declare {
    /// What the body receives. It cannot outlive the call.
    type View<'a>;

    /// # Safety
    ///
    /// The declared claims must be validated, backed by memory, and held by the caller for `'a`.
    /// No other view of `self` may be alive.
    #[doc(hidden)]
    unsafe fn view<'a>(&self) -> Self::View<'a>;
}

/// A command's read of a range, from [`Usm::read`].
#[derive(Clone, Debug)]
pub struct Read<T>(pub(crate) Usm<T>);

/// A command's write of a range, from [`Usm::write`] or [`Usm::overwrite`].
#[derive(Clone, Debug)]
pub struct Write<T>(pub(crate) Usm<T>, pub(crate) Intent);

impl<T: Pod + Send + Sync> Declare for Read<T> {
    #[inline]
    fn declare<'a>(&'a self, claims: &mut Claims<'a>) {
        self.0.claim(claims, Intent::Read);
    }
}

impl<T: Pod + Send + Sync> Access for Read<T> {
    type View<'a> = &'a [T];

    #[inline]
    unsafe fn view<'a>(&self) -> &'a [T] {
        // SAFETY: the claim keeps writers out, and a `Usm` is in bounds, aligned and initialised.
        unsafe { &*self.0.raw() }
    }
}

impl<T: Pod + Send + Sync> Declare for Write<T> {
    #[inline]
    fn declare<'a>(&'a self, claims: &mut Claims<'a>) {
        self.0.claim(claims, self.1);
    }
}

impl<T: Pod + Send + Sync> Access for Write<T> {
    type View<'a> = &'a mut [T];

    #[inline]
    unsafe fn view<'a>(&self) -> &'a mut [T] {
        // SAFETY: the claim keeps other commands out, and validation the command's other arguments.
        unsafe { &mut *self.0.raw() }
    }
}

/// Memory that a body moves for itself, and so is claimed but not brought to the host.
pub(crate) struct Unplaced<A>(pub A);

impl<A: Declare> Declare for Unplaced<A> {
    fn declare<'a>(&'a self, claims: &mut Claims<'a>) {
        let first = claims.list.len();
        self.0.declare(claims);
        claims.list[first..].iter_mut().for_each(|claim| claim.on_host = false);
    }
}

macro_rules! collections {
    ($([$($generics:tt)*] $list:ty => $views:ty;)*) => {$(
        impl<A: Declare, $($generics)*> Declare for $list {
            #[inline]
            fn declare<'a>(&'a self, claims: &mut Claims<'a>) {
                self.iter().for_each(|access| access.declare(claims));
            }
        }

        impl<A: Access, $($generics)*> Access for $list {
            type View<'a> = $views;

            #[inline]
            unsafe fn view<'a>(&self) -> Self::View<'a> {
                // SAFETY: the caller's promise covers each member.
                self.iter().map(|access| unsafe { access.view() }).collect()
            }
        }
    )*};
}

collections! {
    [] Vec<A> => Vec<A::View<'a>>;
    [const N: usize] SmallVec<[A; N]> => SmallVec<[A::View<'a>; N]>;
}

impl<A: Declare> Declare for Option<A> {
    #[inline]
    fn declare<'a>(&'a self, claims: &mut Claims<'a>) {
        if let Some(access) = self {
            access.declare(claims);
        }
    }
}

impl<A: Access> Access for Option<A> {
    type View<'a> = Option<A::View<'a>>;

    #[inline]
    unsafe fn view<'a>(&self) -> Self::View<'a> {
        // SAFETY: the caller's promise.
        self.as_ref().map(|access| unsafe { access.view() })
    }
}

/// Calls a macro with the members of each size of tuple that can be a command's arguments.
macro_rules! for_each_tuple {
    ($implement:ident) => {
        $implement!();
        $implement!(A 0);
        $implement!(A 0, B 1);
        $implement!(A 0, B 1, C 2);
        $implement!(A 0, B 1, C 2, D 3);
        $implement!(A 0, B 1, C 2, D 3, F 4);
        $implement!(A 0, B 1, C 2, D 3, F 4, G 5);
        $implement!(A 0, B 1, C 2, D 3, F 4, G 5, H 6);
        $implement!(A 0, B 1, C 2, D 3, F 4, G 5, H 6, I 7);
    };
}
pub(crate) use for_each_tuple;

macro_rules! tuple {
    ($($member:ident $index:tt),*) => {
        #[allow(unused_variables)]
        impl<$($member: Declare),*> Declare for ($($member,)*) {
            #[inline]
            fn declare<'a>(&'a self, claims: &mut Claims<'a>) {
                $(self.$index.declare(claims);)*
            }
        }

        #[allow(unused_unsafe, clippy::unused_unit)]
        impl<$($member: Access),*> Access for ($($member,)*) {
            type View<'a> = ($($member::View<'a>,)*);

            #[inline]
            unsafe fn view<'a>(&self) -> Self::View<'a> {
                // SAFETY: the caller's promise covers each member.
                unsafe { ($(self.$index.view(),)*) }
            }
        }
    };
}
for_each_tuple!(tuple);
