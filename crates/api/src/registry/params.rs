//! The parameters of a call: named values that every language can spell.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::dtype::listed;
use crate::{DType, Error, Fault, Number, Result};

/// The value of one parameter.
#[derive(Clone, Debug)]
pub enum Value {
    /// A boolean or a number.
    Number(Number),
    /// A name, such as a metric's.
    Text(Cow<'static, str>),
    /// An element type.
    DType(DType),
    /// Several values, such as axes.
    List(Vec<Value>),
    /// A Rust object that the function knows, such as prepared data.
    Object(Arc<dyn Any + Send + Sync>),
}

/// Named parameters. One that is absent takes the function's default.
#[derive(Default)]
pub struct Params {
    list: ManuallyDrop<SmallVec<[(&'static str, Value); 3]>>,
    /// Whether the list may own memory. Most own none, and looking costs more than setting them.
    owns: bool,
}

impl Drop for Params {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn free(params: &mut Params) {
            drop(std::mem::take(&mut *params.list));
        }
        if self.owns {
            free(self);
        }
    }
}

impl Clone for Params {
    fn clone(&self) -> Self {
        Self { list: self.list.clone(), owns: true }
    }
}

impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.list.iter().map(|(name, value)| (name, value))).finish()
    }
}

const VACANT: (&str, Value) = ("", Value::DType(DType::Bool));

impl Params {
    /// No parameters.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets or replaces one.
    #[inline(always)]
    pub fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        // A list never shrinks, so an empty one has nothing to free.
        let position = match self.list.is_empty() {
            true => {
                self.list = ManuallyDrop::new(SmallVec::from_buf_and_len([VACANT; 3], 1));
                0
            }
            false => self.vacancy(name),
        };
        let value = value.into();
        self.owns |=
            !matches!(value, Value::Number(_) | Value::DType(_) | Value::Text(Cow::Borrowed(_)));
        // Written where it stays: moving what has just been written stalls the CPU.
        std::mem::forget(std::mem::replace(&mut self.list[position], (name, value)));
    }

    /// The position of a parameter, with a value in it that owns nothing.
    fn vacancy(&mut self, name: &'static str) -> usize {
        let found = self.list.iter().position(|(given, _)| *given == name);
        match found {
            Some(position) => self.list[position] = VACANT,
            None => self.list.push(VACANT),
        }
        self.owns |= self.list.spilled();
        found.unwrap_or(self.list.len() - 1)
    }

    /// As [`set`](Self::set), by value.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    /// Whether none is given.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The names given.
    #[inline]
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.list.iter().map(|(name, _)| *name)
    }

    /// One parameter, if given. A value of the wrong type is an error that names it.
    #[inline(always)]
    pub fn get<'a, T: FromValue<'a>>(&'a self, name: &'static str) -> Result<Option<T>> {
        match self.value(name) {
            Some(value) => T::from_value(name, value).map(Some),
            None => Ok(None),
        }
    }

    #[inline(always)]
    fn value(&self, name: &str) -> Option<&Value> {
        self.list.iter().find(|(given, _)| *given == name).map(|(_, value)| value)
    }

    /// One parameter, which must be given.
    #[inline]
    pub fn require<'a, T: FromValue<'a>>(&'a self, name: &'static str) -> Result<T> {
        self.get(name)?.ok_or_else(|| super::missing(name))
    }

    /// A boolean that is false unless given.
    #[inline(always)]
    pub fn flag(&self, name: &'static str) -> Result<bool> {
        Ok(self.get(name)?.unwrap_or(false))
    }

    /// The meaning of a name among `choices`, if given. Any other name is an error that lists them.
    pub fn choice<T: Copy>(&self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.get::<&str>(name)? else { return Ok(None) };
        match choices.iter().find(|(choice, _)| *choice == given) {
            Some((_, meaning)) => Ok(Some(*meaning)),
            None => {
                let known = listed(choices.iter().map(|(choice, _)| choice));
                Err(Fault::Value.of(name, format!("{given:?} is not one of {known}")))
            }
        }
    }
}

/// A type that a [`Value`] can be read as.
pub trait FromValue<'a>: Sized {
    /// Reads `value`, blaming the parameter `name` if it is something else.
    fn from_value(name: &'static str, value: &'a Value) -> Result<Self>;
}

#[cold]
fn mistyped(name: &'static str, expected: &str, value: &Value) -> Error {
    Fault::Type.of(name, format!("expected {expected}, got {value}"))
}

macro_rules! from_value {
    ($($ty:ty, $expected:literal: $($pattern:pat => $result:expr),+;)*) => {$(
        impl<'a> FromValue<'a> for $ty {
            #[inline]
            fn from_value(name: &'static str, value: &'a Value) -> Result<Self> {
                match value {
                    $($pattern => Ok($result),)+
                    _ => Err(mistyped(name, $expected, value)),
                }
            }
        }
    )*};
}

from_value! {
    Number, "a number": Value::Number(number) => *number;
    bool, "true or false": Value::Number(Number::Bool(flag)) => *flag, Value::Number(Number::Int(flag)) => *flag != 0;
    i128, "an integer": Value::Number(Number::Int(value)) => *value;
    f64, "a real number": Value::Number(number @ (Number::Bool(_) | Number::Int(_) | Number::Float(_))) => number.cast();
    &'a str, "a name": Value::Text(text) => text;
    &'a Arc<dyn Any + Send + Sync>, "a prepared object": Value::Object(object) => object;
}

macro_rules! integer_from_value {
    ($($ty:ty),*) => {$(
        impl FromValue<'_> for $ty {
            #[inline]
            fn from_value(name: &'static str, value: &Value) -> Result<Self> {
                let value = i128::from_value(name, value)?;
                value.try_into().map_err(|_| {
                    let cause = if value < 0 && Self::MIN == 0 { "must not be negative" } else { "is too large" };
                    Fault::Value.of(name, format!("{value} {cause}"))
                })
            }
        }
    )*};
}

integer_from_value!(i64, isize, usize);

impl FromValue<'_> for DType {
    fn from_value(name: &'static str, value: &Value) -> Result<Self> {
        match value {
            Value::DType(dtype) => Ok(*dtype),
            Value::Text(text) => text.parse(),
            _ => Err(mistyped(name, "an element type", value)),
        }
    }
}

impl<'a> FromValue<'a> for &'a Value {
    fn from_value(_: &'static str, value: &'a Value) -> Result<Self> {
        Ok(value)
    }
}

/// A lone value counts as a list of one.
impl<'a, T: FromValue<'a>> FromValue<'a> for Vec<T> {
    fn from_value(name: &'static str, value: &'a Value) -> Result<Self> {
        value.items().iter().map(|item| T::from_value(name, item)).collect()
    }
}

impl Value {
    /// A list's items. Any other value is its own only item.
    #[inline]
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            lone => std::slice::from_ref(lone),
        }
    }
}

impl<T: Into<Number>> From<T> for Value {
    #[inline]
    fn from(number: T) -> Self {
        Self::Number(number.into())
    }
}

impl From<&'static str> for Value {
    #[inline]
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<DType> for Value {
    fn from(dtype: DType) -> Self {
        Self::DType(dtype)
    }
}

impl<T: Into<Value> + Clone> From<&[T]> for Value {
    fn from(items: &[T]) -> Self {
        Self::List(items.iter().cloned().map(Into::into).collect())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::DType(dtype) => dtype.fmt(f),
            Self::List(items) => write!(f, "[{}]", listed(items)),
            Self::Object(_) => f.write_str("an object"),
        }
    }
}
