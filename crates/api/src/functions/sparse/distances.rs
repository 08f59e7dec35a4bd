//! The distance functions, where an input is sparse. Calls of the dense ones are passed on to these.

use quernel_kernels::distance::Measurable;
use quernel_kernels::distance::sparse::{self, Entries, Rows, Search};

use crate::call::{Inputs, Request, SparseArgument, on_gpu};
use crate::dtype::with_dtype;
use crate::functions::Builtin;
use crate::functions::distances::{
    Asked, CDIST, Query, check_same_width, float_result, matrix_dtype, pairs, points, rows,
    with_float, write_matches,
};
use crate::registry::Signature;
use crate::{Cx, Result};

/// An input of rows in either form, as validation sees it.
#[derive(Clone, Copy)]
struct Side {
    name: &'static str,
    position: usize,
    len: usize,
    width: usize,
    sparse: Option<SparseArgument>,
}

impl Side {
    fn new(request: &Request<'_>, position: usize) -> Result<Self> {
        let (input, sparse) = (request.input(position)?, SparseArgument::new(request, position)?);
        let (len, width) = sparse.map_or_else(|| rows(input), |sparse| Ok(sparse.shape.into()))?;
        Ok(Self { name: input.name, position, len, width, sparse })
    }

    /// As [`new`](Self::new), for rows that must be as wide as `other`'s.
    fn beside(request: &Request<'_>, position: usize, other: Self) -> Result<Self> {
        let side = Self::new(request, position)?;
        check_same_width((side.name, side.width), (other.name, other.width)).map(|()| side)
    }

    fn rows<'a, T: Measurable>(self, inputs: &Inputs<'a>) -> Result<Rows<'a, T>> {
        match self.sparse {
            Some(sparse) => Ok(Rows::Sparse(entries(sparse, inputs))),
            None => points(&inputs[self.position]).map(Rows::Dense),
        }
    }
}

fn entries<'a>(sparse: SparseArgument, inputs: &Inputs<'a>) -> Entries<'a> {
    let (values, pattern) = (&inputs[sparse.inputs[0]], sparse.pattern(inputs));
    with_dtype!(values.dtype, E => Entries::new(pattern, values.view::<E>()))
}

pub(in crate::functions) const SPARSE_CDIST: Builtin = Builtin {
    signature: Signature {
        name: "sparse_cdist",
        inputs: &["x", "y", "w", "V", "VI", "x_indices", "x_indptr", "y_indices", "y_indptr"],
        keyed: 2,
        params: &["metric", "p", "x_form", "y_form"],
    },
    result_dtype: CDIST.result_dtype,
    body: |request| {
        let (x, dtype) = (Side::new(request, 0)?, matrix_dtype(request));
        let y = Side::beside(request, 1, x)?;
        request.output(dtype, &[x.len, y.len])?;
        let asked = Asked::new(request, 2, x.width)?;
        on_gpu!(request, crate::gpu::distances::matrix(request, asked, &[x.sparse, y.sparse]));
        request.run(move |cx, inputs, outputs| {
            let distance = asked.read(cx, inputs)?;
            with_float!(dtype, T => {
                sparse::cdist::<T>(cx, x.rows(inputs)?, y.rows(inputs)?, &distance, outputs[0].slice())
            })
        })
    },
};

pub(in crate::functions) const SPARSE_PDIST: Builtin = Builtin {
    signature: Signature {
        name: "sparse_pdist",
        inputs: &["x", "w", "V", "VI", "x_indices", "x_indptr"],
        keyed: 1,
        params: &["metric", "p", "x_form"],
    },
    result_dtype: float_result,
    body: |request| {
        let (x, dtype) = (Side::new(request, 0)?, matrix_dtype(request));
        request.output(dtype, &[pairs(x.len)])?;
        let asked = Asked::new(request, 1, x.width)?;
        on_gpu!(request, crate::gpu::distances::matrix(request, asked, &[x.sparse]));
        request.run(move |cx, inputs, outputs| {
            let distance = asked.read(cx, inputs)?;
            with_float!(dtype, T => sparse::pdist::<T>(cx, x.rows(inputs)?, &distance, outputs[0].slice()))
        })
    },
};

const SEARCH_INPUTS: &[&str] =
    &["x", "data", "w", "V", "VI", "x_indices", "x_indptr", "data_indices", "data_indptr"];

pub(in crate::functions) const SPARSE_KNN: Builtin = Builtin {
    signature: Signature {
        name: "sparse_knn",
        inputs: SEARCH_INPUTS,
        keyed: 2,
        params: &["k", "metric", "p", "index", "x_form", "data_form"],
    },
    result_dtype: float_result,
    body: |request| {
        let (quest, dtype) = (SparseQuery::new(request)?, request.result_dtype());
        let k = quest.query.declare_nearest(request)?;
        on_gpu!(
            request,
            crate::gpu::distances::knn(
                request,
                quest.query.asked,
                [quest.x.and_then(|x| x.sparse), quest.data.sparse]
            )
        );
        request.run(move |cx, inputs, outputs| {
            let (distances, indices) = outputs.split_at_mut(1);
            with_float!(dtype, T => quest.run::<T>(cx, inputs, None, |search, sides| {
                search.knn(cx, sides, k, (distances[0].slice(), indices[0].slice()))
            }))
        })
    },
};

pub(in crate::functions) const SPARSE_RADIUS: Builtin = Builtin {
    signature: Signature {
        name: "sparse_radius",
        inputs: SEARCH_INPUTS,
        keyed: 2,
        params: &["r", "metric", "p", "index", "x_form", "data_form"],
    },
    result_dtype: float_result,
    body: |request| {
        let (quest, dtype) = (SparseQuery::new(request)?, request.result_dtype());
        let r = quest.query.declare_within(request)?;
        request.run(move |cx, inputs, outputs| {
            with_float!(dtype, T => quest.run::<T>(cx, inputs, Some(r), |search, sides| {
                write_matches(cx, &search.radius(cx, sides, r)?, outputs)
            }))
        })
    },
};

/// What both searches validate.
struct SparseQuery {
    query: Query,
    x: Option<Side>,
    data: Side,
}

impl SparseQuery {
    fn new(request: &Request<'_>) -> Result<Self> {
        let data = Side::new(request, 1)?;
        let x = request.optional(0).map(|_| Side::beside(request, 0, data)).transpose()?;
        Ok(Self { query: Query::of(request, x.map(|x| x.len), (data.len, data.width))?, x, data })
    }

    fn run<'a, T: Measurable>(
        &self,
        cx: &Cx<'_>,
        inputs: &Inputs<'a>,
        radius: Option<f64>,
        answer: impl FnOnce(&Search<T>, sparse::Sides<'a, T>) -> Result<()>,
    ) -> Result<()> {
        let (x, data) = (self.x.map(|x| x.rows(inputs)).transpose()?, self.data.rows(inputs)?);
        self.query.with_search(
            (cx, inputs),
            |distance, queries| {
                Search::new(cx, data, distance, queries.map(|count| (count, radius)))
            },
            |search| answer(search, (x, data)),
        )
    }
}
