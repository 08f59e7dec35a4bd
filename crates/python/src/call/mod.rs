//! One call from Python: converts its arguments, and chooses the road that they take.

mod block;
mod submit;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use quernel::{Callee, Event, Number, Params, Queue, SparseSlots, UsmType, registry};
use smallvec::SmallVec;

use crate::array::ArrayBase;
use crate::errors::OrRaise;
use crate::event;
use crate::ndarray::Plain;
use crate::queue::PyQueue;
use crate::role::Role;
use crate::values::{self, Imported};
use crate::vectorcall;

/// A call on no more elements than this keeps the GIL: releasing it would cost more than the work.
const MOST_ELEMENTS_UNDER_GIL: usize = 2048;

/// The inputs that have a place of their own.
const FEW: usize = 4;

/// An array argument, held for the length of the call.
enum Held<'py> {
    NumPy(Plain<'py>),
    Array(Bound<'py, ArrayBase>),
    Number(Number),
}

impl<'py> Held<'py> {
    #[inline(always)]
    fn as_it_is(object: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        if let Some(plain) = Plain::new(object) {
            return Ok(Some(Self::NumPy(plain)));
        }
        match object.cast::<ArrayBase>() {
            Ok(array) => Ok(Some(Self::Array(array.clone()))),
            Err(_) => Ok(values::number(object)?.map(Self::Number)),
        }
    }

    fn converted(name: &str, object: &Bound<'py, PyAny>) -> PyResult<Self> {
        Self::as_it_is(object)?
            .ok_or_else(|| PyTypeError::new_err(format!("{name}: it cannot be read as an array")))
    }
}

/// The arguments of one call, converted as they are bound.
pub struct Arguments<'py> {
    py: Python<'py>,
    callee: Callee,
    /// Those of the first inputs that are NumPy's arrays.
    plain: [Option<Plain<'py>>; FEW],
    /// A plain number that is one of the first two.
    number: Option<(usize, Number)>,
    params: Params,
    others: Option<Others<'py>>,
}

/// What most calls do not have.
#[derive(Default)]
struct Others<'py> {
    inputs: SmallVec<[(usize, Held<'py>); 3]>,
    out: Option<Bound<'py, PyAny>>,
    queue: Option<Queue>,
    depends: Vec<Event>,
    kind: Option<UsmType>,
}

impl<'py> Arguments<'py> {
    #[inline(always)]
    pub fn new(py: Python<'py>, callee: Callee) -> Self {
        Self {
            py,
            callee,
            plain: [const { None }; FEW],
            number: None,
            params: Params::new(),
            others: None,
        }
    }

    /// Binds one argument. `None` always means that it is absent.
    #[inline(always)]
    pub fn set(&mut self, role: Role, value: &Bound<'py, PyAny>) -> PyResult<()> {
        if let Role::Input(position @ ..FEW) | Role::Either(position @ ..FEW, _) = role
            && let Some(plain) = Plain::new(value)
        {
            self.plain[position] = Some(plain);
        } else if let Role::Param(name) = role
            && let Some(integer) = values::small_integer(value)
        {
            self.params.set(name, integer);
        } else {
            self.set_any(role, value)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn set_any(&mut self, role: Role, value: &Bound<'py, PyAny>) -> PyResult<()> {
        match role {
            _ if value.is_none() => {}
            Role::Input(position) => self.convert_input(position, value)?,
            Role::Param(name) => self.params.set(name, values::value(name, value)?),
            Role::Either(position, name) => match values::number(value)? {
                Some(number) => self.params.set(name, number),
                None if value.is_exact_instance_of::<PyString>() => {
                    self.params.set(name, values::value(name, value)?)
                }
                None => self.convert_input(position, value)?,
            },
            // A ufunc's `out` is a tuple of one.
            Role::Out => {
                self.others().out = Some(match value.cast::<PyTuple>() {
                    Ok(tuple) if tuple.len() == 1 => tuple.get_item(0)?,
                    _ => value.clone(),
                })
            }
            Role::Queue => self.others().queue = Some(PyQueue::from_argument(value)?),
            Role::Depends => self.others().depends = event::dependencies(value)?,
            Role::UsmType => {
                self.others().kind = Some(value.extract::<&str>()?.parse().or_raise()?)
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn others(&mut self) -> &mut Others<'py> {
        self.others.get_or_insert_default()
    }

    #[inline(always)]
    fn hold(&mut self, position: usize, held: Held<'py>) {
        match held {
            Held::NumPy(plain) if position < FEW => self.plain[position] = Some(plain),
            Held::Number(number) if position < 2 && self.number.is_none() => {
                self.number = Some((position, number))
            }
            held => self.others().inputs.push((position, held)),
        }
    }

    /// Binds any input. A sparse one is three, and may change the function.
    fn convert_input(&mut self, position: usize, object: &Bound<'py, PyAny>) -> PyResult<()> {
        static AS_INPUT: Imported = Imported::new("quernel._convert", "as_input");
        if let Some(held) = Held::as_it_is(object)? {
            self.hold(position, held);
            return Ok(());
        }
        let name = self.callee.signature.inputs[position];
        let converted = AS_INPUT.get(self.py)?.call1((object, name))?;
        let Ok(parts) = converted.cast_exact::<PyTuple>() else {
            self.hold(position, Held::converted(name, &converted)?);
            return Ok(());
        };
        let slots = SparseSlots::new(self.callee.signature, position).or_raise()?;
        self.callee = slots.signature.into();
        for (position, part) in slots.inputs.into_iter().zip(parts) {
            self.hold(position, Held::converted(name, &part)?);
        }
        self.params.set(slots.form, values::value(slots.form, &parts.get_item(3)?)?);
        Ok(())
    }

    #[inline(always)]
    pub fn call(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let result = match (&self.others, &self.plain, &self.number) {
            (None, [_, None, None, None], None) => self.block_plain::<1>(None)?,
            (None, [_, _, None, None], None) => self.block_plain::<2>(None)?,
            (None, ..) => self.block_few()?,
            _ => None,
        };
        result.map_or_else(|| self.call_any(), Ok)
    }

    #[inline(never)]
    fn call_any(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let mut others = self.others.take().unwrap_or_default();
        for (position, plain) in self.plain.iter_mut().enumerate() {
            if let Some(plain) = plain.take() {
                others.inputs.push((position, Held::NumPy(plain)));
            }
        }
        if let Some((position, number)) = self.number {
            others.inputs.push((position, Held::Number(number)));
        }
        match self.block(&others)? {
            Some(result) => Ok(result),
            None => vectorcall::freeing(self.py, || self.submit(&others)),
        }
    }
}

fn one_or_tuple<'py>(
    py: Python<'py>,
    mut results: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
) -> PyResult<Bound<'py, PyAny>> {
    match (results.next(), results.next()) {
        (Some(only), None) => only,
        (first, second) => {
            let results = first.into_iter().chain(second).chain(results);
            Ok(PyTuple::new(py, results.collect::<PyResult<SmallVec<[_; 5]>>>()?)?.into_any())
        }
    }
}

/// Calls a registry function by name. Arrays may be given in order, and anything by keyword.
#[pyfunction(signature = (name, /, *inputs, **keywords))]
pub fn call<'py>(
    name: &str,
    inputs: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let signature = registry::signature(name).or_raise()?;
    if inputs.len() > signature.inputs.len() {
        return Err(PyTypeError::new_err(format!(
            "{name}() takes the arrays {:?}, got {}",
            signature.inputs,
            inputs.len()
        )));
    }
    let mut arguments = Arguments::new(inputs.py(), signature.into());
    for (position, input) in inputs.iter().enumerate() {
        arguments.set(Role::Input(position), &input)?;
    }
    for (key, value) in keywords.into_iter().flatten() {
        let role = Role::of(signature, key.extract()?)?;
        if matches!(role, Role::Input(position) | Role::Either(position, _) if position < inputs.len())
        {
            return Err(PyTypeError::new_err(format!(
                "{name}() got multiple values for argument '{key}'"
            )));
        }
        arguments.set(role, &value)?;
    }
    arguments.call()
}
