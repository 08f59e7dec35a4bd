//! The built-in functions, one module a family.

mod copying;
mod correlate;
mod counts;
mod density;
pub(crate) mod distances;
mod elementwise;
pub(crate) mod order;
mod reductions;
mod sparse;

pub use copying::*;
pub use correlate::*;
pub use counts::*;
pub use density::*;
pub use distances::*;
pub use elementwise::*;
pub use order::*;
pub use reductions::*;
mod covariance;

pub use covariance::*;

use std::str::FromStr;

use crate::call::{Request, launch};
use crate::registry::{KernelFn, Signature};
use crate::{DType, Error, Fault, Result};

/// A built-in function's declaration, which stands for all of its CPU entries.
pub(crate) struct Builtin {
    pub signature: Signature,
    /// The result type for the keyed inputs that are given, or `None` if there is no such entry.
    pub result_dtype: fn(DType, Option<DType>) -> Option<DType>,
    /// Validates the request, declares its results, and gives it the code to run.
    pub body: fn(&mut Request<'_>) -> Result<()>,
}

macro_rules! functions {
    ($($variant:ident => $builtin:path,)*) => {
        /// The built-in functions. Each is named as its typed function is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum Function {
            $($variant,)*
        }

        impl Function {
            /// Every built-in function.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            #[inline]
            pub(crate) fn builtin(self) -> &'static Builtin {
                static BUILTINS: [&Builtin; Function::ALL.len()] = [$(&$builtin),*];
                BUILTINS[self as usize]
            }

            #[inline]
            pub(crate) fn kernel(self) -> KernelFn {
                static KERNELS: [KernelFn; Function::ALL.len()] =
                    [$(|queue, arrays, params, depends| launch(Function::$variant, queue, arrays, params, depends)),*];
                KERNELS[self as usize]
            }
        }
    };
}

functions! {
    // Copying
    Arange => copying::ARANGE,
    Assign => copying::ASSIGN,
    Astype => copying::ASTYPE,

    // Elementwise
    Abs => elementwise::ABS,
    Add => elementwise::ADD,
    AssignAt => elementwise::ASSIGN_AT,
    AssignMask => elementwise::ASSIGN_MASK,
    BitwiseAnd => elementwise::BITWISE_AND,
    BitwiseOr => elementwise::BITWISE_OR,
    BitwiseXor => elementwise::BITWISE_XOR,
    Clip => elementwise::CLIP,
    Divide => elementwise::DIVIDE,
    Equal => elementwise::EQUAL,
    Exp => elementwise::EXP,
    FloorDivide => elementwise::FLOOR_DIVIDE,
    Greater => elementwise::GREATER,
    GreaterEqual => elementwise::GREATER_EQUAL,
    Invert => elementwise::INVERT,
    Isfinite => elementwise::ISFINITE,
    Isinf => elementwise::ISINF,
    Isnan => elementwise::ISNAN,
    Less => elementwise::LESS,
    LessEqual => elementwise::LESS_EQUAL,
    Log => elementwise::LOG,
    LogicalAnd => elementwise::LOGICAL_AND,
    LogicalNot => elementwise::LOGICAL_NOT,
    LogicalOr => elementwise::LOGICAL_OR,
    LogicalXor => elementwise::LOGICAL_XOR,
    Maximum => elementwise::MAXIMUM,
    Minimum => elementwise::MINIMUM,
    Multiply => elementwise::MULTIPLY,
    Negative => elementwise::NEGATIVE,
    Nonzero => elementwise::NONZERO,
    NotEqual => elementwise::NOT_EQUAL,
    Positive => elementwise::POSITIVE,
    Power => elementwise::POWER,
    RavelIndex => elementwise::RAVEL_INDEX,
    Remainder => elementwise::REMAINDER,
    SelectMask => elementwise::SELECT_MASK,
    Sqrt => elementwise::SQRT,
    Square => elementwise::SQUARE,
    Subtract => elementwise::SUBTRACT,
    Take => elementwise::TAKE,
    Where => elementwise::WHERE,

    // Reductions
    All => reductions::ALL,
    Any => reductions::ANY,
    Argmax => reductions::ARGMAX,
    Argmin => reductions::ARGMIN,
    Average => reductions::AVERAGE,
    CountNonzero => reductions::COUNT_NONZERO,
    Describe => reductions::DESCRIBE,
    FinishMoments => reductions::FINISH_MOMENTS,
    Max => reductions::MAX,
    Mean => reductions::MEAN,
    MergeMoments => reductions::MERGE_MOMENTS,
    Min => reductions::MIN,
    Moments => reductions::MOMENTS,
    Nanargmax => reductions::NANARGMAX,
    Nanargmin => reductions::NANARGMIN,
    Nanmax => reductions::NANMAX,
    Nanmean => reductions::NANMEAN,
    Nanmin => reductions::NANMIN,
    Nanstd => reductions::NANSTD,
    Nansum => reductions::NANSUM,
    Nanvar => reductions::NANVAR,
    Ptp => reductions::PTP,
    Std => reductions::STD,
    Sum => reductions::SUM,
    Var => reductions::VAR,

    // Order statistics
    Median => order::MEDIAN,
    Nanmedian => order::NANMEDIAN,
    Nanpercentile => order::NANPERCENTILE,
    Nanquantile => order::NANQUANTILE,
    Percentile => order::PERCENTILE,
    Quantile => order::QUANTILE,

    // Covariance
    Comoments => covariance::COMOMENTS,
    Corrcoef => covariance::CORRCOEF,
    Cov => covariance::COV,
    FinishComoments => covariance::FINISH_COMOMENTS,
    MergeComoments => covariance::MERGE_COMOMENTS,

    // Correlation
    Convolve => correlate::CONVOLVE,
    Correlate => correlate::CORRELATE,

    // Counts
    Bincount => counts::BINCOUNT,
    DenseBincount => counts::DENSE_BINCOUNT,
    Digitize => counts::DIGITIZE,
    FinishHistogram => counts::FINISH_HISTOGRAM,
    Histogram => counts::HISTOGRAM,
    Histogram2d => counts::HISTOGRAM2D,
    HistogramBinEdges => counts::HISTOGRAM_BIN_EDGES,
    MergeHistograms => counts::MERGE_HISTOGRAMS,

    // Distances
    Cdist => distances::CDIST,
    Knn => distances::KNN,
    Pdist => distances::PDIST,
    Radius => distances::RADIUS,
    Squareform => distances::SQUAREFORM,

    // Sparse
    CheckSparse => sparse::CHECK_SPARSE,
    SparseCdist => sparse::SPARSE_CDIST,
    SparseKnn => sparse::SPARSE_KNN,
    SparsePdist => sparse::SPARSE_PDIST,
    SparseRadius => sparse::SPARSE_RADIUS,
    ToDense => sparse::TO_DENSE,
    ToSparse => sparse::TO_SPARSE,

    // Density
    Kde => density::KDE,
    KdeBandwidth => density::KDE_BANDWIDTH,
    KdeEvaluate => density::KDE_EVALUATE,
    KdeFit => density::KDE_FIT,
    KdeSample => density::KDE_SAMPLE,
    KdeScores => density::KDE_SCORES,
}

impl Function {
    /// Its name in the registry.
    #[inline]
    pub fn name(self) -> &'static str {
        self.signature().name
    }

    /// The names of its arguments.
    #[inline]
    pub fn signature(self) -> &'static Signature {
        &self.builtin().signature
    }
}

impl FromStr for Function {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.iter().copied().find(|function| function.name() == name);
        known.ok_or_else(|| Fault::Unknown.of("function", format!("{name:?} is not built in")))
    }
}
