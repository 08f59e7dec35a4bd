//! The builder that every typed function returns.

use std::marker::PhantomData;

use super::{Callee, IntoOperand, Invocation, Submitted};
use crate::registry::{self, Name, Signature, Value};
use crate::{Array, Error, Event, Queue, Result, Scalar, UsmType};

/// A call that has not been made yet. Set its options, then [`run`](Self::run) or
/// [`submit`](Self::submit) it.
///
/// `F` chooses which options there are, and `R` is what the call gives.
#[must_use = "a call does nothing until it is run or submitted"]
pub struct Call<'a, F = (), R = Array> {
    /// Boxed, because each option moves the builder, and one allocation costs less than one move.
    invocation: Box<Invocation<'a>>,
    /// The first mistake waits here for the end of the chain.
    mistake: Option<Box<Error>>,
    marker: PhantomData<fn() -> (F, R)>,
}

/// Starts a call of any function in the registry, by enum or by string.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let results = quernel::call("astype").input("x", &[1.5, 2.5]).param("dtype", "int32").run()?;
/// assert_eq!(results[0].to_vec::<i32>()?, [1, 2]);
/// # Ok(()) }
/// ```
#[inline]
pub fn call<'a, 'n>(name: impl Into<Name<'n>>) -> Call<'a, (), Vec<Array>> {
    Call::of(name)
}

impl<'a, F, R> Call<'a, F, R> {
    #[inline(always)]
    pub(crate) fn of<'n>(name: impl Into<Name<'n>>) -> Self {
        static UNKNOWN: Signature = Signature { name: "", inputs: &[], keyed: 0, params: &[] };
        let name = name.into();
        let (signature, mistake) = match registry::signature(name) {
            Ok(signature) => (signature, None),
            Err(error) => (&UNKNOWN, Some(error.into())),
        };
        let invocation =
            Box::write(Box::new_uninit(), Invocation::new(Callee::new(name, signature)));
        Self { invocation, mistake, marker: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn with(mut self, change: impl FnOnce(&mut Invocation<'a>) -> Result<()>) -> Self {
        if self.mistake.is_none()
            && let Err(error) = change(&mut self.invocation)
        {
            self.mistake = Some(error.into());
        }
        self
    }

    /// Sets an array argument by name.
    #[inline(always)]
    pub fn input(self, name: &str, value: impl IntoOperand<'a>) -> Self {
        self.with(
            #[inline(always)]
            |call| value.bind(call, name),
        )
    }

    /// Sets a parameter by name.
    #[inline(always)]
    pub fn param(self, name: &str, value: impl Into<Value>) -> Self {
        self.with(
            #[inline(always)]
            |call| call.set_param(name, value.into()),
        )
    }

    /// Runs on this queue, and not on that of the first [`Array`] or the default one.
    #[inline]
    pub fn on(mut self, queue: &'a Queue) -> Self {
        self.invocation.queue = Some(queue);
        self
    }

    /// Starts after these events, and fails if one of them does.
    #[inline]
    pub fn after(mut self, depends: &'a [Event]) -> Self {
        self.invocation.depends = depends;
        self
    }

    /// Writes the first result into `out`, which has its shape and any layout.
    #[inline]
    pub fn out(mut self, out: &'a Array) -> Self {
        self.invocation.out = Some(out);
        self
    }

    /// Allocates the results in this kind of memory, and not in the inputs' common kind.
    #[inline]
    pub fn usm_type(mut self, kind: UsmType) -> Self {
        self.invocation.kind = Some(kind);
        self
    }

    #[inline(always)]
    fn ready(&mut self) -> Result<&mut Invocation<'a>> {
        match self.mistake.take() {
            None => Ok(&mut self.invocation),
            Some(error) => Err(*error),
        }
    }
}

impl<F, R: Results> Call<'_, F, R> {
    /// Makes the call and waits for it. Borrowed inputs are read in place.
    #[inline(always)]
    pub fn run(mut self) -> Result<R> {
        R::from_arrays(self.ready()?.run()?)
    }

    /// Queues the call and returns its results at once. Borrowed inputs are copied first.
    ///
    /// A result whose shape depends on the values is waited for; [`launch`](Self::launch) never waits.
    pub fn submit(self) -> Result<R> {
        self.launch()?.results()
    }

    /// Queues the call and returns its event, with the results to be asked for later.
    pub fn launch(mut self) -> Result<Submitted<R>> {
        Ok(self.ready()?.submit()?.typed())
    }

    /// As [`run`](Self::run), for a first result of one element. This makes no array.
    #[inline(always)]
    pub fn item<T: Scalar>(mut self) -> Result<T> {
        self.ready()?.item()
    }
}

/// What a call gives: an [`Array`], a tuple of them, or a `Vec` of them.
pub trait Results: Sized {
    /// Groups the arrays that an entry made.
    fn from_arrays(arrays: Vec<Array>) -> Result<Self>;
}

impl Results for Vec<Array> {
    #[inline]
    fn from_arrays(arrays: Vec<Array>) -> Result<Self> {
        Ok(arrays)
    }
}

impl Results for Array {
    fn from_arrays(arrays: Vec<Array>) -> Result<Self> {
        super::exactly(arrays).map(|[only]| only)
    }
}

macro_rules! tuple_results {
    ($($tuple:ty),*) => {$(
        impl Results for $tuple {
            fn from_arrays(arrays: Vec<Array>) -> Result<Self> {
                super::exactly(arrays).map(Self::from)
            }
        }
    )*};
}

tuple_results!((Array, Array), (Array, Array, Array));
