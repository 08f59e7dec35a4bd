//! One call from Python: converts its arguments, chooses how to wait, and converts its results.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use quernel::registry::{self, Name, Signature};
use quernel::{
    Array, Event, HostResults, Invocation, Number, Operand, Out, Params, Queue, SparseSlots,
    Status, UsmType,
};
use quernel_queue::backend;
use smallvec::SmallVec;

use crate::array::ArrayBase;
use crate::errors::{OrRaise, exception};
use crate::event;
use crate::ndarray::{self, Plain};
use crate::queue::PyQueue;
use crate::role::Role;
use crate::values::{self, Imported};
use crate::vectorcall;

/// A call on no more elements than this keeps the GIL: releasing it would cost more than the work.
const MOST_ELEMENTS_UNDER_GIL: usize = 2048;

/// An array argument, held for the length of the call.
pub enum Held<'py> {
    NumPy(Plain<'py>),
    Array(Bound<'py, ArrayBase>),
    Number(Number),
}

impl<'py> Held<'py> {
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
    name: Name<'static>,
    signature: &'static Signature,
    inputs: SmallVec<[(usize, Held<'py>); 3]>,
    params: Params,
    out: Option<Bound<'py, PyAny>>,
    queue: Option<Queue>,
    depends: Vec<Event>,
    kind: Option<UsmType>,
}

impl<'py> Arguments<'py> {
    #[inline(always)]
    pub fn new(py: Python<'py>, name: Name<'static>, signature: &'static Signature) -> Self {
        let (inputs, params) = (SmallVec::new(), Params::new());
        Self {
            py,
            name,
            signature,
            inputs,
            params,
            out: None,
            queue: None,
            depends: Vec::new(),
            kind: None,
        }
    }

    /// Binds one argument. `None` always means that it is absent.
    #[inline(always)]
    pub fn set(&mut self, role: Role, value: &Bound<'py, PyAny>) -> PyResult<()> {
        match role {
            _ if value.is_none() => {}
            Role::Input(position) => self.set_input(position, value)?,
            Role::Param(name) => match values::small_integer(value) {
                Some(integer) => self.params.set(name, integer),
                None => self.params.set(name, values::value(name, value)?),
            },
            Role::Either(position, name) => match values::number(value)? {
                Some(number) => self.params.set(name, number),
                None if value.is_exact_instance_of::<PyString>() => {
                    self.params.set(name, values::value(name, value)?)
                }
                None => self.set_input(position, value)?,
            },
            // A ufunc's `out` is a tuple of one.
            Role::Out => {
                self.out = Some(match value.cast::<PyTuple>() {
                    Ok(tuple) if tuple.len() == 1 => tuple.get_item(0)?,
                    _ => value.clone(),
                })
            }
            Role::Queue => self.queue = Some(PyQueue::from_argument(value)?),
            Role::Depends => self.depends = event::dependencies(value)?,
            Role::UsmType => self.kind = Some(value.extract::<&str>()?.parse().or_raise()?),
        }
        Ok(())
    }

    #[inline(always)]
    fn set_input(&mut self, position: usize, object: &Bound<'py, PyAny>) -> PyResult<()> {
        match Plain::new(object) {
            Some(plain) => self.inputs.push((position, Held::NumPy(plain))),
            None => self.convert_input(position, object)?,
        }
        Ok(())
    }

    /// Binds an input that is no plain NumPy array. A sparse one is three, and may change the function.
    fn convert_input(&mut self, position: usize, object: &Bound<'py, PyAny>) -> PyResult<()> {
        static AS_INPUT: Imported = Imported::new("quernel._convert", "as_input");
        if let Some(held) = Held::as_it_is(object)? {
            self.inputs.push((position, held));
            return Ok(());
        }
        let name = self.signature.inputs[position];
        let converted = AS_INPUT.get(self.py)?.call1((object, name))?;
        let Ok(parts) = converted.cast_exact::<PyTuple>() else {
            self.inputs.push((position, Held::converted(name, &converted)?));
            return Ok(());
        };
        let slots = SparseSlots::new(self.signature, position).or_raise()?;
        (self.name, self.signature) = (slots.signature.name.into(), slots.signature);
        for (position, part) in slots.inputs.into_iter().zip(parts) {
            self.inputs.push((position, Held::converted(name, &part)?));
        }
        self.params.set(slots.form, values::value(slots.form, &parts.get_item(3)?)?);
        Ok(())
    }

    #[inline(always)]
    pub fn call(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let tracked = self.kind.is_some()
            || self.inputs.iter().any(|(_, held)| matches!(held, Held::Array(_)));
        let queue = self.queue.as_ref().map_or_else(|| Queue::global(), Ok).or_raise()?;
        if !tracked && self.depends.is_empty() && queue.allows_direct() {
            let mut call = Invocation::new(self.name, self.signature);
            (call.lent_params, call.queue) = (Some(&self.params), Some(queue));
            let mut elements = 0usize;
            for (position, held) in &self.inputs {
                match held {
                    Held::NumPy(plain) => {
                        elements = elements.saturating_add(plain.bind(&mut call, *position)?)
                    }
                    Held::Number(number) => call.set_input_at(*position, Operand::Number(*number)),
                    Held::Array(_) => unreachable!("no input is tracked"),
                }
            }
            let mut results = HostResults::new();
            let done = match &self.out {
                None => block(self.py, &mut call, elements, None, &mut results)?,
                Some(out) => self.block_into(&mut call, elements, out, &mut results)?,
            };
            if done {
                if let ([only], None) = (results.as_mut_slice(), &self.out) {
                    return ndarray::from_result(self.py, only);
                }
                let results =
                    results.iter_mut().enumerate().map(|(index, result)| match &self.out {
                        Some(out) if index == 0 => Ok(out.clone()),
                        _ => ndarray::from_result(self.py, result),
                    });
                return one_or_tuple(self.py, results);
            }
        }
        vectorcall::freeing(self.py, || self.submit())
    }

    /// As [`block`], if `out` is NumPy's and can be written while the inputs are read.
    #[inline(never)]
    fn block_into(
        &self,
        call: &mut Invocation<'_>,
        elements: usize,
        out: &Bound<'py, PyAny>,
        results: &mut HostResults,
    ) -> PyResult<bool> {
        let Some(out) = Plain::new(out) else { return Ok(false) };
        let inputs = self.inputs.iter().filter_map(|(_, held)| match held {
            Held::NumPy(plain) => Some(plain),
            _ => None,
        });
        let elements = elements.max(out.len());
        let done = out.lend(inputs, |out| block(self.py, call, elements, Some(out), results))?;
        Ok(done == Some(true))
    }

    /// The road for quernel arrays, an `out` that is also read, dependencies, traces and users' own entries.
    #[inline(never)]
    fn submit(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let (py, out) = (self.py, self.out.as_ref().map(output).transpose()?);
        let mut arrays = SmallVec::<[&Array; 4]>::new();
        for held in self.inputs.iter().map(|(_, held)| held).chain(&out) {
            if let Held::Array(array) = held {
                arrays.push(array.get().array(py)?);
            }
        }
        let queue = self
            .queue
            .as_ref()
            .or(arrays.first().map(|array| array.queue()))
            .map_or_else(|| Queue::global(), Ok)
            .or_raise()?;
        // Borrowed memory yields to the kind of any quernel array beside it.
        let borrowed_kind = if arrays.is_empty() { UsmType::Shared } else { UsmType::Host };
        let (mut exposed, mut elements) = (false, 0usize);
        let mut operand = |held: &Held<'py>, is_input: bool| -> PyResult<Operand<'static>> {
            let is_private = matches!(held, Held::NumPy(plain) if plain.is_private());
            let array = match held {
                Held::Number(number) => return Ok(Operand::Number(*number)),
                // A NumPy scalar beside a quernel array should not make the call wait.
                Held::NumPy(plain) if plain.len() == 1 && is_input && !arrays.is_empty() => {
                    Array::copy_of((queue, borrowed_kind), plain.borrow()?).or_raise()?
                }
                Held::NumPy(plain) => plain.adopt(queue, borrowed_kind)?,
                Held::Array(array) => array.get().array(py)?.clone(),
            };
            elements = elements.saturating_add(array.len());
            exposed |= !is_private && backend::is_exposed(array.memory());
            Ok(Operand::Array(Cow::Owned(array)))
        };
        let out_operand = out.as_ref().map(|out| operand(out, false)).transpose()?;
        let mut call = Invocation::new(self.name, self.signature);
        (call.params, call.depends, call.kind) =
            (std::mem::take(&mut self.params), &self.depends, self.kind);
        for (position, held) in &self.inputs {
            call.set_input_at(*position, operand(held, true)?);
        }
        call.queue = Some(queue);
        call.out = out_operand.as_ref().and_then(Operand::array);
        let submitted = Arc::new(call.submit().or_raise()?);
        // A tiny command is done sooner here than a worker can wake for it.
        if elements <= MOST_ELEMENTS_UNDER_GIL && submitted.event().status() == Status::Ready {
            submitted.event().help();
        }

        let gives_numpy = arrays.is_empty() && self.kind.is_none();
        if gives_numpy || exposed {
            event::finish(py, &submitted)?;
        }
        let results = (0..submitted.count()).map(|index| match &self.out {
            Some(out) if index == 0 => Ok(out.clone()),
            _ if gives_numpy => {
                let array = ArrayBase::result(&submitted, index).to_numpy(py, true)?;
                if array.getattr("ndim")?.is_truthy()? { Ok(array) } else { array.get_item(()) }
            }
            _ => ArrayBase::result(&submitted, index).into_array(py),
        });
        one_or_tuple(py, results)
    }
}

/// The `out` argument, which must be written where it is and so is never converted.
fn output<'py>(object: &Bound<'py, PyAny>) -> PyResult<Held<'py>> {
    static AS_OUTPUT: Imported = Imported::new("quernel._convert", "as_output");
    let held = match Held::as_it_is(object)? {
        Some(Held::Number(_)) | None => {
            Held::as_it_is(&AS_OUTPUT.get(object.py())?.call1((object,))?)?
        }
        held => held,
    };
    match held {
        Some(held @ (Held::NumPy(_) | Held::Array(_))) => Ok(held),
        _ => Err(PyValueError::new_err(
            "out: it must be aligned, in native byte order, and of a type that quernel has",
        )),
    }
}

/// Runs a blocking call on this many elements, checking for Ctrl-C between its chunks.
///
/// Returns false if the call must be submitted instead.
#[inline(always)]
fn block(
    py: Python<'_>,
    call: &mut Invocation<'_>,
    elements: usize,
    out: Option<&mut Out<'_>>,
    results: &mut HostResults,
) -> PyResult<bool> {
    match elements <= MOST_ELEMENTS_UNDER_GIL {
        true => run_interruptibly::<true>(call, out, results),
        false => py.detach(|| run_interruptibly::<false>(call, out, results)),
    }
}

#[inline(always)]
fn run_interruptibly<const HOLDS_GIL: bool>(
    call: &mut Invocation<'_>,
    out: Option<&mut Out<'_>>,
    results: &mut HostResults,
) -> PyResult<bool> {
    let raised = RefCell::new(None);
    let interrupt = || {
        let pause = |py: Python<'_>| {
            if HOLDS_GIL {
                // Few elements can still be much work, so other threads get a turn.
                py.detach(|| ());
            }
            py.check_signals()
        };
        Python::attach(pause).map_err(|error| raised.replace(Some(Box::new(error)))).is_err()
    };
    match call.run_into(out, Some(&interrupt), results) {
        Ok(done) => match raised.take() {
            None => Ok(done),
            Some(error) => Err(*error),
        },
        Err(error) => Err(raised.take().map_or_else(|| exception(error), |error| *error)),
    }
}

fn one_or_tuple<'py>(
    py: Python<'py>,
    results: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut results: SmallVec<[_; 3]> = results.collect::<PyResult<_>>()?;
    if results.len() == 1 {
        Ok(results.remove(0))
    } else {
        Ok(PyTuple::new(py, results)?.into_any())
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
    let mut arguments = Arguments::new(inputs.py(), signature.name.into(), signature);
    for (position, input) in inputs.iter().enumerate() {
        arguments.set(Role::Input(position), &input)?;
    }
    for (key, value) in keywords.into_iter().flatten() {
        arguments.set(Role::of(signature, key.extract()?)?, &value)?;
    }
    arguments.call()
}
