//! The road for quernel arrays, an `out` that is also read, dependencies, traces and users' own entries.

use std::borrow::Cow;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use quernel::{Array, Invocation, Operand, Queue, Status, UsmType};
use quernel_queue::backend;
use smallvec::SmallVec;

use super::{Arguments, Held, MOST_ELEMENTS_UNDER_GIL, Others, one_or_tuple};
use crate::array::ArrayBase;
use crate::errors::OrRaise;
use crate::event;
use crate::values::Imported;

impl<'py> Arguments<'py> {
    #[inline(never)]
    pub(super) fn submit(&mut self, others: &Others<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (py, out) = (self.py, others.out.as_ref().map(output).transpose()?);
        let mut arrays = SmallVec::<[&Array; 4]>::new();
        for held in others.inputs.iter().map(|(_, held)| held).chain(&out) {
            if let Held::Array(array) = held {
                arrays.push(array.get().array(py)?);
            }
        }
        let queue = others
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
        let mut call = Invocation::new(self.callee);
        (call.params, call.depends, call.kind) =
            (std::mem::take(&mut self.params), &others.depends, others.kind);
        for (position, held) in &others.inputs {
            call.set_input_at(*position, operand(held, true)?);
        }
        call.queue = Some(queue);
        call.out = out_operand.as_ref().and_then(Operand::array);
        let submitted = Arc::new(call.submit().or_raise()?);
        // A tiny command is done sooner here than a worker can wake for it.
        if elements <= MOST_ELEMENTS_UNDER_GIL && submitted.event().status() == Status::Ready {
            submitted.event().help();
        }

        let gives_numpy = arrays.is_empty() && others.kind.is_none();
        if gives_numpy || exposed {
            event::finish(py, &submitted)?;
        }
        let results = (0..submitted.count()).map(|index| match &others.out {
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
