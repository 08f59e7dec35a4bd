//! Bin counts, histograms and bin numbers.

mod accumulator;
mod bincount;
mod bins;
mod histogram;
mod rules;
mod totals;

pub use accumulator::Histogram;
pub use bincount::{bincount, dense_bincount};
pub use histogram::{digitize, histogram, histogram_bin_edges, histogram2d};
pub use rules::BinRule;

pub(super) use accumulator::{FINISH_HISTOGRAM, MERGE_HISTOGRAMS};
pub(super) use bincount::{BINCOUNT, DENSE_BINCOUNT};
pub(super) use histogram::{DIGITIZE, HISTOGRAM, HISTOGRAM_BIN_EDGES, HISTOGRAM2D};

use quernel_kernels::count::{Keys, MAX_BINS};
use quernel_kernels::{Bool, Source};

use crate::call::Input;
use crate::{DType, Fault, Result};

/// A real input, in the type that it is compared with edges in.
fn keys<'a>(input: &Input<'a>) -> Keys<'a> {
    match input.dtype {
        DType::Bool => Keys::I32(Source::new(input.view::<Bool>())),
        DType::U8 => Keys::I32(Source::new(input.view::<u8>())),
        DType::I8 => Keys::I32(Source::new(input.view::<i8>())),
        DType::U16 => Keys::I32(Source::new(input.view::<u16>())),
        DType::I16 => Keys::I32(Source::new(input.view::<i16>())),
        DType::I32 => Keys::I32(Source::new(input.view::<i32>())),
        DType::U32 | DType::I64 => Keys::I64(input.source()),
        DType::U64 => Keys::U64(Source::new(input.view::<u64>())),
        DType::F16 | DType::F32 => Keys::F32(input.source()),
        DType::F64 | DType::C64 | DType::C128 => Keys::F64(input.source()),
    }
}

/// Refuses more bins than there may be, blaming the argument `name`.
fn check_bins(name: &'static str, bins: usize) -> Result<usize> {
    if bins > MAX_BINS {
        return Err(
            Fault::Value.of(name, format!("{bins} bins are more than the limit of {MAX_BINS}"))
        );
    }
    Ok(bins)
}
