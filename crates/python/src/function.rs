//! A registry function under a Python signature: binds each argument to its role.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use quernel::{Callee, registry};

use crate::call::Arguments;
use crate::errors::OrRaise;
use crate::role::Role;
use crate::values::Imported;

struct Parameter {
    name: Py<PyString>,
    /// `None` if only the Python body understands it.
    role: Option<Role>,
    /// Rust holds the real default, so an argument that is this object is left out.
    default: Option<Py<PyAny>>,
}

impl Parameter {
    /// Returns false if the argument needs the Python body, which the function `has_body`.
    #[inline(always)]
    fn bind<'py>(
        &self,
        arguments: &mut Arguments<'py>,
        value: &Bound<'py, PyAny>,
        has_body: bool,
    ) -> PyResult<bool> {
        match (&self.default, self.role) {
            (Some(default), _) if value.is(default) => Ok(true),
            (_, Some(role)) if !has_body || role.takes_as_it_is(value) => {
                arguments.set(role, value).map(|()| true)
            }
            _ => Ok(false),
        }
    }
}

/// A function in the registry, callable with a Python signature.
#[pyclass(frozen, dict, subclass, module = "quernel._native")]
pub struct Function {
    callee: Callee,
    parameters: Vec<Parameter>,
    positional: usize,
    /// A bit for each parameter with no default.
    required: u64,
    /// Whether every name in the registry's signature is also a keyword.
    open: bool,
    /// What takes a call whose arguments are not all plain.
    body: Option<Py<PyAny>>,
}

#[pymethods]
impl Function {
    #[new]
    fn new(
        name: &str,
        names: Vec<Bound<'_, PyString>>,
        defaults: &Bound<'_, PyDict>,
        positional: usize,
        open: bool,
        body: Option<Py<PyAny>>,
        for_body: Vec<String>,
    ) -> PyResult<Self> {
        let signature = registry::signature(name).or_raise()?;
        if names.len() > 64 || positional > names.len() {
            return Err(PyTypeError::new_err(format!(
                "names: {positional} of {} cannot be bound",
                names.len()
            )));
        }
        let parameter = |name: &Bound<'_, PyString>| {
            let (text, default) = (name.to_str()?, defaults.get_item(name)?.map(Bound::unbind));
            let is_bound = !for_body.iter().any(|other| other == text);
            let role = is_bound.then(|| Role::of(signature, text)).transpose()?;
            Ok(Parameter {
                name: PyString::intern(name.py(), name.to_str()?).unbind(),
                role,
                default,
            })
        };
        let parameters: Vec<_> = names.iter().map(parameter).collect::<PyResult<_>>()?;
        let required = parameters
            .iter()
            .rev()
            .fold(0, |bits, parameter| bits << 1 | u64::from(parameter.default.is_none()));
        Ok(Self { callee: signature.into(), parameters, positional, required, open, body })
    }

    /// Python prefers the [vectorcall](crate::vectorcall), so this comes back through that.
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.call(args, kwargs)
    }

    /// Binds as a plain function does, so that it can be a method and `help` shows its signature.
    fn __get__<'py>(
        this: Bound<'py, Self>,
        instance: Option<Bound<'py, PyAny>>,
        _owner: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static METHOD: Imported = Imported::new("types", "MethodType");
        match instance {
            Some(instance) => METHOD.get(this.py())?.call1((this, instance)),
            None => Ok(this.into_any()),
        }
    }

    /// Pickles by name, as a plain function does.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.getattr("__qualname__")
    }

    fn __repr__(&self) -> String {
        format!("<quernel function {}>", self.callee.signature.name)
    }
}

impl Function {
    /// Calls it with `values`, of which the first `count` are positional and the rest have `names`.
    #[inline(always)]
    pub fn call<'a, 'py: 'a>(
        &self,
        py: Python<'py>,
        given_values: impl Iterator<Item = Borrowed<'a, 'py, PyAny>> + Clone,
        count: usize,
        names: Option<Borrowed<'_, 'py, PyTuple>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if count > self.positional {
            return Err(self.misuse(format!(
                "takes at most {} positional arguments, got {count}",
                self.positional
            )));
        }
        let mut arguments = Arguments::new(py, self.callee);
        let (mut values, mut is_plain) = (given_values.clone(), true);
        for (parameter, value) in self.parameters[..count].iter().zip(&mut values) {
            is_plain &= parameter.bind(&mut arguments, &value, self.body.is_some())?;
        }
        let mut given = ((1u128 << count) - 1) as u64;
        if let Some(names) = names {
            for (number, value) in values.enumerate() {
                is_plain &= self.bind_keyword(
                    &mut arguments,
                    &*names.get_borrowed_item(number)?,
                    &value,
                    &mut given,
                )?;
            }
        }
        if let Some(missing) =
            self.parameters.get((self.required & !given).trailing_zeros() as usize)
        {
            return Err(self.misuse(format!("is missing the required argument '{}'", missing.name)));
        }
        match &self.body {
            Some(body) if !is_plain => {
                call_body(body.bind(py), given_values.collect(), count, names)
            }
            _ => arguments.call(),
        }
    }

    /// Binds an argument that is given by name, and adds its bit to `given`.
    #[inline(never)]
    fn bind_keyword<'py>(
        &self,
        arguments: &mut Arguments<'py>,
        key: &Bound<'py, PyAny>,
        value: &Bound<'py, PyAny>,
        given: &mut u64,
    ) -> PyResult<bool> {
        match self.position(key)? {
            Some(position) if *given >> position & 1 == 1 => {
                Err(self.misuse(format!("got multiple values for argument '{key}'")))
            }
            Some(position) => {
                *given |= 1 << position;
                self.parameters[position].bind(arguments, value, self.body.is_some())
            }
            None if self.open => arguments
                .set(Role::of(self.callee.signature, key.extract()?)?, value)
                .map(|()| true),
            None => Err(self.misuse(format!("got an unexpected keyword argument '{key}'"))),
        }
    }

    #[inline(always)]
    fn position(&self, key: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
        if let Some(position) = self.parameters.iter().position(|parameter| key.is(&parameter.name))
        {
            return Ok(Some(position));
        }
        let text: &str = key.extract()?;
        Ok(self.parameters.iter().position(|parameter| parameter.name.bind(key.py()) == text))
    }

    #[cold]
    fn misuse(&self, what: String) -> PyErr {
        PyTypeError::new_err(format!("{}() {what}", self.callee.signature.name))
    }
}

#[cold]
fn call_body<'py>(
    body: &Bound<'py, PyAny>,
    values: Vec<Borrowed<'_, 'py, PyAny>>,
    count: usize,
    names: Option<Borrowed<'_, 'py, PyTuple>>,
) -> PyResult<Bound<'py, PyAny>> {
    let keywords = PyDict::new(body.py());
    for (name, value) in names.iter().flat_map(|names| names.iter()).zip(&values[count..]) {
        keywords.set_item(name, value)?;
    }
    body.call(PyTuple::new(body.py(), &values[..count])?, Some(&keywords))
}
