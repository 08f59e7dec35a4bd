//! Checking a sparse matrix, and converting between forms.

use quernel_kernels::sparse::{Compressed, Format, sum};
use quernel_kernels::{Element, Layout, Source, View, map};

use crate::call::{Inputs, Output, Request, SparseArgument};
use crate::dtype::with_dtype;
use crate::functions::Builtin;
use crate::registry::{self, Signature};
use crate::{Complex, Cx, DType, Fault, Result, Scratch};

const INPUTS: &[&str] = &["x", "x_indices", "x_indptr"];

/// Evaluates `$body` with `$B` naming a type of the size of `$dtype`, for moving its bits.
macro_rules! with_bits {
    ($dtype:expr, $B:ident => $body:expr) => {
        with_bits!($dtype, $B => $body; 1 => u8, 2 => u16, 4 => u32, 8 => i64, _ => Complex<f64>)
    };
    ($dtype:expr, $B:ident => $body:expr; $($size:pat => $ty:ty),*) => {
        match $dtype.size() {
            $($size => {
                type $B = $ty;
                $body
            })*
        }
    };
}

fn required(request: &Request<'_>) -> Result<SparseArgument> {
    SparseArgument::new(request, 0)?.ok_or_else(|| registry::missing("x_form"))
}

/// The canonical copy of the first input, with its elements held as the bits `B`.
fn canonical<B: Element>(
    cx: &Cx<'_>,
    inputs: &Inputs<'_>,
    x: SparseArgument,
    format: Format,
) -> Result<Compressed<B>> {
    let values = inputs[0];
    let merge = |bits: &[B]| {
        let mut merged = B::default();
        add(values.dtype, bytemuck::cast_slice(bits), bytemuck::bytes_of_mut(&mut merged))?;
        Some(merged)
    };
    Compressed::new(cx, &x.pattern(inputs), Source::new(values.view::<B>()), &merge, format)
}

fn add(dtype: DType, terms: &[u8], out: &mut [u8]) -> Option<()> {
    with_dtype!(dtype, T => out.copy_from_slice(bytemuck::bytes_of(&sum::<T>(bytemuck::cast_slice(terms))?)));
    Some(())
}

/// Fails unless `x` is well formed. The result is the number of entries that it stores.
pub(in crate::functions) const CHECK_SPARSE: Builtin = Builtin {
    signature: Signature { name: "check_sparse", inputs: INPUTS, keyed: 1, params: &["x_form"] },
    result_dtype: |_, _| Some(DType::I64),
    body: |request| {
        let x = required(request)?;
        request.output(DType::I64, &[])?;
        request.run(move |cx, inputs, outputs| {
            outputs[0].slice()[0] = x.pattern(inputs).check(cx)? as i64;
            Ok(())
        })
    },
};

/// The sparse `x` as a row-major array.
pub(in crate::functions) const TO_DENSE: Builtin = Builtin {
    signature: Signature { name: "to_dense", inputs: INPUTS, keyed: 1, params: &["x_form"] },
    result_dtype: |x, _| Some(x),
    body: |request| {
        let (x, dtype) = (required(request)?, request.result_dtype());
        request.output(dtype, &x.shape)?;
        request.run(move |cx, inputs, outputs| {
            with_bits!(dtype, B => canonical::<B>(cx, inputs, x, Format::Csr)?.to_dense(cx, outputs[0].slice()))
        })
    },
};

/// The values, indices and offsets of a dense or sparse `x` in `format`, sorted and summed.
pub(in crate::functions) const TO_SPARSE: Builtin = Builtin {
    signature: Signature {
        name: "to_sparse",
        inputs: INPUTS,
        keyed: 1,
        params: &["x_form", "format", "index_dtype"],
    },
    result_dtype: |x, _| Some(x),
    body: |request| {
        let (x, sparse, params) =
            (request.input(0)?, SparseArgument::new(request, 0)?, request.params());
        let format = params.get::<&str>("format")?.map_or(Ok(Format::Csr), str::parse)?;
        let shape = match (sparse, x.shape()) {
            (Some(sparse), _) => sparse.shape,
            (None, &[height, width]) => [height, width],
            (None, shape) => {
                return Err(Fault::Shape.of("x", format!("must be 2-D, but has shape {shape:?}")));
            }
        };
        let is_long = request.optional(1).is_some_and(|indices| indices.dtype.size() == 8);
        let fits = |most: usize| shape[0].max(shape[1]).max(most) <= i32::MAX as usize;
        let index_dtype = match params.get("index_dtype")? {
            Some(dtype @ (DType::I32 | DType::I64)) => dtype,
            Some(other) => {
                return Err(
                    Fault::Type.of("index_dtype", format!("must be int32 or int64, not {other}"))
                );
            }
            None if is_long || !fits(x.layout.len()) => DType::I64,
            None => DType::I32,
        };
        let (dtype, lines) =
            (x.dtype, if format == Format::Csr { x.layout.clone() } else { x.layout.transposed() });
        [dtype, index_dtype, index_dtype]
            .into_iter()
            .for_each(|dtype| request.unshaped_output(dtype));
        request.run(move |cx, inputs, outputs| {
            let dense = inputs[0].with_layout(&lines);
            let (indices, offsets) = with_bits!(dtype, B => {
                let Compressed { values, indices, offsets } = match sparse {
                    Some(x) => canonical::<B>(cx, inputs, x, format)?,
                    None => Compressed::from_dense(cx, Source::new(dense.view::<B>()), dense.source())?,
                };
                outputs[0].adopt(values, &[indices.len()])?;
                (indices, offsets)
            });
            if index_dtype == DType::I32 && shape[0].max(shape[1]).max(indices.len()) > i32::MAX as usize {
                let cause = format!("int32 cannot index {} entries in shape {shape:?}", indices.len());
                return Err(Fault::Overflow.of("index_dtype", cause));
            }
            write_indices(cx, indices, &mut outputs[1])?;
            write_indices(cx, offsets, &mut outputs[2])
        })
    },
};

fn write_indices(cx: &Cx<'_>, indices: Scratch<usize>, out: &mut Output<'_>) -> Result<()> {
    let (shape, indices) = ([indices.len()], indices.cast::<i64>()?);
    if out.dtype() == DType::I64 {
        return out.adopt(indices, &shape);
    }
    let layout = &Layout::row_major(&shape)?;
    map::copy::<i32>(
        cx,
        Source::new(View { data: &indices[..], layout }),
        out.allocate(cx, &shape)?.slice(),
        layout,
    )
}
