//! The named arguments of a call.

use std::ffi::{c_char, c_void};
use std::ptr;

use quernel::registry::{Signature, Value};
use quernel::{Array, Error, Fault, Params, Result};

use crate::array::QuernelArray;
use crate::pointer::{borrow, list, text};

/// Lists of lists are as deep as parameters go, and a list that holds itself must not recurse.
const DEEPEST_LIST: usize = 4;

const ARRAY: u32 = 1;
const INTEGER: u32 = 2;
const REAL: u32 = 3;
const TEXT: u32 = 4;
const INTEGERS: u32 = 5;
const REALS: u32 = 6;
const LIST: u32 = 7;

/// One named argument, from a `quernel_arg_` function. It borrows whatever that was given.
#[repr(C)]
pub struct QuernelArg {
    name: *const c_char,
    kind: u32,
    integer: i64,
    real: f64,
    pointer: *const c_void,
    len: usize,
}

impl QuernelArg {
    fn new(name: *const c_char, kind: u32, pointer: *const c_void, len: usize) -> Self {
        Self { name, kind, integer: 0, real: 0.0, pointer, len }
    }

    /// # Safety
    ///
    /// Its pointer is as its constructor describes.
    unsafe fn array(&self, name: &'static str) -> Result<Array> {
        if self.kind != ARRAY {
            return Err(Fault::Type.of(name, "expected an array"));
        }
        // SAFETY: the caller's promise.
        Ok(unsafe { borrow::<QuernelArray>(name, self.pointer.cast()) }?.0.clone())
    }

    /// # Safety
    ///
    /// Its pointer, and those of any items, are as their constructors describe.
    unsafe fn value(&self, name: &'static str, depth: usize) -> Result<Value> {
        let Self { kind, integer, real, pointer, len, .. } = *self;
        // SAFETY: the caller's promise.
        unsafe {
            Ok(match kind {
                INTEGER => integer.into(),
                REAL => real.into(),
                TEXT => text(name, pointer.cast())?.to_owned().into(),
                INTEGERS => list::<i64>(name, pointer.cast(), len)?.into(),
                REALS => list::<f64>(name, pointer.cast(), len)?.into(),
                LIST if depth < DEEPEST_LIST => {
                    let items = list::<Self>(name, pointer.cast(), len)?.iter();
                    Value::List(
                        items.map(|item| item.value(name, depth + 1)).collect::<Result<_>>()?,
                    )
                }
                LIST => return Err(Fault::Value.of(name, "its lists are nested too deeply")),
                _ => return Err(Fault::Type.of(name, "expected a number, text or a list")),
            })
        }
    }
}

/// An input array, or with the name "out", where the first result goes.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_arg_array(name: *const c_char, array: *const QuernelArray) -> QuernelArg {
    QuernelArg::new(name, ARRAY, array.cast(), 0)
}

/// An integer, or a flag as 0 or 1.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_arg_integer(name: *const c_char, value: i64) -> QuernelArg {
    QuernelArg { integer: value, ..QuernelArg::new(name, INTEGER, ptr::null(), 0) }
}

/// A real number.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_arg_real(name: *const c_char, value: f64) -> QuernelArg {
    QuernelArg { real: value, ..QuernelArg::new(name, REAL, ptr::null(), 0) }
}

/// A name, such as a metric's, or an element type as NumPy spells it: "float32".
#[unsafe(no_mangle)]
pub extern "C" fn quernel_arg_text(name: *const c_char, value: *const c_char) -> QuernelArg {
    QuernelArg::new(name, TEXT, value.cast(), 0)
}

/// A list of integers, such as axes.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_arg_integers(
    name: *const c_char,
    values: *const i64,
    len: usize,
) -> QuernelArg {
    QuernelArg::new(name, INTEGERS, values.cast(), len)
}

/// A list of real numbers, such as a range.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_arg_reals(
    name: *const c_char,
    values: *const f64,
    len: usize,
) -> QuernelArg {
    QuernelArg::new(name, REALS, values.cast(), len)
}

/// A list of other parameters, such as the rows of a matrix. Their own names may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_arg_list(
    name: *const c_char,
    items: *const QuernelArg,
    len: usize,
) -> QuernelArg {
    QuernelArg::new(name, LIST, items.cast(), len)
}

/// A call's arguments, sorted by its signature.
pub(crate) struct Bound {
    pub inputs: Vec<Option<Array>>,
    pub params: Params,
    pub out: Option<Array>,
}

impl Bound {
    /// # Safety
    ///
    /// `args` is null, or points to `count` arguments whose pointers are as their constructors describe.
    pub unsafe fn new(
        signature: &Signature,
        args: *const QuernelArg,
        count: usize,
    ) -> Result<Self> {
        let inputs = vec![None; signature.inputs.len()];
        let mut bound = Self { inputs, params: Params::new(), out: None };
        // SAFETY: the caller's promise.
        for arg in unsafe { list("args", args, count) }? {
            // SAFETY: the caller's promise.
            unsafe { bound.add(signature, arg) }?;
        }
        Ok(bound)
    }

    /// # Safety
    ///
    /// The pointers of `arg` are as its constructor describes.
    unsafe fn add(&mut self, signature: &Signature, arg: &QuernelArg) -> Result<()> {
        // SAFETY: the caller's promise.
        let name = unsafe { text("name", arg.name) }?;
        let place = |names: &[&str]| names.iter().position(|&known| known == name);
        // SAFETY: the caller's promise.
        let repeated = unsafe {
            match (place(signature.inputs), place(signature.params)) {
                // Some names, such as `bins` and `q`, take an array or a number.
                (Some(at), param) if param.is_none() || arg.kind == ARRAY => {
                    self.inputs[at].replace(arg.array(signature.inputs[at])?).is_some()
                }
                (_, Some(at)) => {
                    let repeated = self.params.names().any(|given| given == name);
                    self.params.set(signature.params[at], arg.value(signature.params[at], 0)?);
                    repeated
                }
                _ if name == "out" => self.out.replace(arg.array("out")?).is_some(),
                _ => return Err(not_taken(signature, name)),
            }
        };
        if repeated {
            return Err(Fault::Type.of("args", format!("{name:?} is given twice")));
        }
        Ok(())
    }
}

fn not_taken(Signature { name: function, inputs, params, .. }: &Signature, name: &str) -> Error {
    let cause =
        format!("{function} takes no {name:?}: its arrays are {inputs:?}, and the rest {params:?}");
    Fault::Type.of("args", cause)
}
