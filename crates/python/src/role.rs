//! What each argument of a Python call means to the registry.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use quernel::registry::Signature;

use crate::array::ArrayBase;
use crate::{ndarray, values};

/// What an argument means to the call.
#[derive(Clone, Copy)]
pub enum Role {
    Input(usize),
    Param(&'static str),
    /// A parameter if it is a plain number or a name, and otherwise an input.
    Either(usize, &'static str),
    Out,
    Queue,
    Depends,
    UsmType,
}

impl Role {
    pub fn of(signature: &Signature, name: &str) -> PyResult<Self> {
        let input = signature.inputs.iter().position(|&known| known == name);
        match (input, signature.params.iter().find(|&&known| known == name), name) {
            (Some(position), Some(name), _) => Ok(Self::Either(position, name)),
            (Some(position), None, _) => Ok(Self::Input(position)),
            (None, Some(name), _) => Ok(Self::Param(name)),
            (.., "out") => Ok(Self::Out),
            (.., "queue") => Ok(Self::Queue),
            (.., "depends") => Ok(Self::Depends),
            (.., "usm_type") => Ok(Self::UsmType),
            _ => Err(PyTypeError::new_err(format!(
                "{}() got an unexpected keyword argument '{name}'",
                signature.name
            ))),
        }
    }

    /// Whether `value` is so plain that no Python wrapper would change it.
    #[inline(always)]
    pub fn takes_as_it_is(self, value: &Bound<'_, PyAny>) -> bool {
        match self {
            Self::Input(_) => ndarray::is_exact(value) || value.is_instance_of::<ArrayBase>(),
            Self::Either(..) => values::is_atom(value),
            Self::Param(_) => values::is_plain(value),
            // Binding would use up an iterator that the body may yet need.
            Self::Depends => !value.is_instance_of::<PyIterator>(),
            Self::Out | Self::Queue | Self::UsmType => true,
        }
    }
}
