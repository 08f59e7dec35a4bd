//! The modifiers and verbs of [`Command`], offered directly on queues and scopes.

use bytemuck::Pod;

use super::{Combine, Command, Extent, Group, NdRange, PerGroup, PerItem, Run, Scope};
use crate::{Access, Cx, Event, Graph, Queue, Result, Usm};

/// Writes methods that start a command and call the method of the same name on it.
macro_rules! forward {
    ([$($life:lifetime)?] $(fn $name:ident [$($generics:tt)*] ($($arg:ident: $type:ty),*) -> $output:ty;)*) => {
        forward!(@each [$($life)?] $([$name [$($generics)*] ($($arg: $type),*) $output])*);
    };
    (@each $life:tt $($method:tt)*) => { $(forward!(@one $life $method);)* };
    (@one [$($life:lifetime)?] [$name:ident [$($generics:tt)*] ($($arg:ident: $type:ty),*) $output:ty]) => {
        #[doc = concat!("Starts a command with [`Command::", stringify!($name), "`].")]
        #[inline]
        pub fn $name<$($generics)*>(&$($life)? self, $($arg: $type),*) -> $output {
            self.command().$name($($arg),*)
        }
    };
}

macro_rules! verbs {
    ($env:lifetime $($life:lifetime)?) => {
        forward! {
            [$($life)?]
            fn kernel[A: Access](
                access: A,
                body: impl for<'v> FnOnce(&Cx<'_>, A::View<'v>) -> Result<()> + Send + $env
            ) -> Result<Event>;
            fn single_task[A: Access](
                access: A,
                body: impl for<'v> Fn(&Cx<'_>, A::View<'v>) -> Result<()> + Send + Sync + $env
            ) -> Result<Event>;
            fn host_task[A: Access](
                access: A,
                body: impl for<'v> FnOnce(&Cx<'_>, A::View<'v>) -> Result<()> + Send + $env
            ) -> Result<Event>;
            fn parallel_for[E: Extent, A: PerItem](
                range: E,
                access: A,
                body: impl for<'v> Fn(E, A::Item<'v>) + Send + Sync + $env
            ) -> Result<Event>;
            fn reduce[E: Extent, A: PerItem, T: Pod + Send + Sync](
                range: E,
                access: A,
                result: &Usm<T>,
                operation: impl Combine<T> + Send + Sync + $env,
                body: impl for<'v> Fn(E, A::Item<'v>) -> T + Send + Sync + $env
            ) -> Result<Event>;
            fn groups[E: Extent, A: PerGroup<E>](
                range: NdRange<E>,
                access: A,
                body: impl for<'v> Fn(&mut Group<E>, A::Part<'v>) + Send + Sync + $env
            ) -> Result<Event>;
            fn copy[T: Pod + Send + Sync](from: &Usm<T>, to: &Usm<T>) -> Result<Event>;
            fn fill[T: Pod + Send + Sync](to: &Usm<T>, value: T) -> Result<Event>;
            fn memset[T: Pod + Send + Sync](to: &Usm<T>, byte: u8) -> Result<Event>;
            fn prefetch[T: Pod + Send + Sync](memory: &Usm<T>) -> Result<Event>;
            fn barrier[]() -> Result<Event>;
            fn replay[](graph: &Graph) -> Result<Event>;
        }
    };
}

impl Queue {
    forward! {
        ['a]
        fn after['a](events: impl IntoIterator<Item = &'a Event>) -> Command<'a, 'static>;
        fn named['a](name: &'a str) -> Command<'a, 'static>;
        fn leaf['a]() -> Command<'a, 'static>;
        fn on_host['a]() -> Command<'a, 'static>;
        fn run['a, 'any]() -> Command<'a, 'any, Run>;
    }
    verbs!('static);
}

impl<'scope> Scope<'scope, '_> {
    forward! {
        ['scope]
        fn leaf[]() -> Command<'scope, 'scope>;
        fn on_host[]() -> Command<'scope, 'scope>;
    }
    verbs!('scope 'scope);

    /// Starts a command with [`Command::after`].
    #[inline]
    pub fn after<'a>(
        &'scope self,
        events: impl IntoIterator<Item = &'a Event>,
    ) -> Command<'a, 'scope>
    where
        'scope: 'a,
    {
        self.command().after(events)
    }

    /// Starts a command with [`Command::named`].
    #[inline]
    pub fn named<'a>(&'scope self, name: &'a str) -> Command<'a, 'scope>
    where
        'scope: 'a,
    {
        self.command().named(name)
    }
}
