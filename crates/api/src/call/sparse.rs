//! Sparse arguments, which take the road as three plain arrays and a parameter.
//!
//! A function takes a sparse `x` if it has the inputs `x`, `x_indices` and `x_indptr` and the
//! parameter `x_form`. Any other function `f` passes the call to `sparse_f` if that is registered,
//! so a dense function and its entries never see sparse data.

use quernel_kernels::sparse::{Format, Pattern};

use super::{Argument, Callee, Inputs, IntoOperand, Invocation, Operand, Request};
use crate::registry::{self, FromValue, Params, Signature, Value};
use crate::{Fault, Function, Result};

/// Where the parts of a sparse argument go, for language bindings.
#[derive(Clone, Copy)]
pub struct SparseSlots {
    /// The function to call instead, which has the same names in the same places, and more.
    pub signature: &'static Signature,
    /// The places of the values, indices and offsets among its inputs.
    pub inputs: [usize; 3],
    /// The parameter that takes the format, height and width as a list.
    pub form: &'static str,
}

impl SparseSlots {
    /// The slots for the input at `position`. It is an error if the function takes only dense ones.
    #[cold]
    pub fn new(signature: &'static Signature, position: usize) -> Result<Self> {
        let twin = || registry::signature(format!("sparse_{}", signature.name).as_str()).ok();
        let fits = |twin: &&Signature| twin.inputs.starts_with(signature.inputs);
        let found =
            Self::of(signature, position).or_else(|| Self::of(twin().filter(fits)?, position));
        found.ok_or_else(|| not_dense(signature.inputs[position]))
    }

    fn of(signature: &'static Signature, position: usize) -> Option<Self> {
        let name = signature.inputs[position];
        let find = |names: &[&str], part| {
            names.iter().position(|known| known.strip_prefix(name) == Some(part))
        };
        let inputs =
            [position, find(signature.inputs, "_indices")?, find(signature.inputs, "_indptr")?];
        Some(Self { signature, inputs, form: signature.params[find(signature.params, "_form")?] })
    }
}

pub(crate) fn not_dense(name: &'static str) -> crate::Error {
    Fault::Type
        .of(name, "it is sparse, but only dense input is taken here: use to_dense() or toarray()")
}

/// A sparse matrix's format and shape.
type Form = (Format, [usize; 2]);

/// The value of a `_form` parameter.
pub(super) fn form((format, [height, width]): Form) -> Value {
    Value::List(vec![format.name().into(), height.into(), width.into()])
}

/// The `_form` parameter `name`, if it is given.
fn read_form(params: &Params, name: &'static str) -> Result<Option<Form>> {
    let Some(given) = params.get::<Vec<&Value>>(name)? else { return Ok(None) };
    let [format, height, width] = given[..] else {
        return Err(Fault::Type.of(name, "expected a format, a height and a width"));
    };
    let shape = [usize::from_value(name, height)?, usize::from_value(name, width)?];
    Ok(Some((<&str>::from_value(name, format)?.parse()?, shape)))
}

/// The elements of a dense `data`, or the form of a sparse one with its values, indices and offsets.
pub(crate) fn take_apart<'a>(
    data: impl IntoOperand<'a>,
) -> Result<(Option<Form>, Vec<Operand<'a>>)> {
    let mut call =
        Invocation::new(Callee::new(Function::ToSparse.into(), Function::ToSparse.signature()));
    data.bind(&mut call, "x")?;
    Ok((read_form(&call.params, "x_form")?, call.inputs.into_iter().flatten().collect()))
}

/// A sparse input as validation sees it.
#[derive(Clone, Copy)]
pub(crate) struct SparseArgument {
    name: &'static str,
    pub format: Format,
    pub shape: [usize; 2],
    pub inputs: [usize; 3],
}

impl SparseArgument {
    /// Checks all but the elements of the input at `position`, if it is sparse.
    pub fn new(request: &Request<'_>, position: usize) -> Result<Option<Self>> {
        let SparseSlots { inputs, form, .. } = SparseSlots::new(request.signature(), position)?;
        let Some((format, shape)) = read_form(request.params(), form)? else {
            let is_dense = inputs[1..].iter().all(|&part| request.optional(part).is_none());
            return if is_dense { Ok(None) } else { Err(registry::missing(form)) };
        };
        let [values, indices, indptr] = inputs.map(|part| request.input(part));
        let parts: [Argument<'_>; 3] = [values?, indices?, indptr?];
        let name = parts[0].name;
        Pattern::check_shapes(name, format, shape, parts.map(|part| part.shape()))?;
        for (part, given) in ["indices", "indptr"].into_iter().zip(&parts[1..]) {
            if !given.dtype.is_integer() {
                return Err(
                    Fault::Type.of(name, format!("{part} must be integers, not {}", given.dtype))
                );
            }
        }
        Ok(Some(Self { name, format, shape, inputs }))
    }

    /// Its structure, once the command runs.
    pub fn pattern<'a>(&self, inputs: &Inputs<'a>) -> Pattern<'a> {
        let Self { name, format, shape, inputs: [_, indices, indptr] } = *self;
        Pattern {
            name,
            format,
            shape,
            indices: inputs[indices].source(),
            indptr: inputs[indptr].source(),
        }
    }
}
