//! Correlation and convolution against term-by-term sums.

mod hard;
mod properties;
