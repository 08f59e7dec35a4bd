//! Bin counts, histograms and bin numbers against plain references.

mod accumulator;
mod bincount;
mod histogram;
