//! Which built-in functions have GPU entries.

use super::item_of;
use crate::{DType, Function};

/// Whether a function's CPU entry for these element types has a twin on the GPU.
pub(crate) fn has_entry(function: Function, first: DType, second: Option<DType>) -> bool {
    use Function::*;
    let real = std::iter::once(first).chain(second).all(|dtype| item_of(dtype).is_some());
    match function {
        // Copying and elementwise
        Arange | Assign | Astype | Clip | Where => real,
        AssignAt | AssignMask | Nonzero | RavelIndex | SelectMask | Take => real,
        Abs | Exp | Invert | Log | Negative | Positive | Sqrt | Square => real,
        Add | Divide | FloorDivide | Multiply | Power | Remainder | Subtract => real,
        Equal | Greater | GreaterEqual | Less | LessEqual | Maximum | Minimum | NotEqual => real,
        BitwiseAnd | BitwiseOr | BitwiseXor | Isfinite | Isinf | Isnan => real,
        LogicalAnd | LogicalNot | LogicalOr | LogicalXor => real,

        // Statistics and counts
        All | Any | CountNonzero | Describe | Mean | Nanmean | Nansum | Sum => real,
        Nanstd | Nanvar | Std | Var => real && second.is_none(),
        Argmax | Argmin | Max | Min | Nanargmax | Nanargmin | Nanmax | Nanmin | Ptp => real,
        Median | Nanmedian | Nanpercentile | Nanquantile | Percentile | Quantile => real,
        Bincount | Convolve | Correlate | DenseBincount => real,

        // Distances, density and covariance
        Cdist | Pdist | Knn | SparseCdist | SparsePdist | SparseKnn => real,
        Kde | Cov | Corrcoef => real,

        // The rest
        _ => false,
    }
}
