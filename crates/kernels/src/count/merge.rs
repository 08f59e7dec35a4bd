//! Adds up the totals of histograms over the same bins.

use quernel_queue::{Cx, Fault, Result};

use super::tally::CHUNK;
use super::weights::{carry, resolved};
use crate::reduce::two_sum;

/// Adds `other` to `counts`.
pub fn merge_counts(cx: &Cx<'_>, counts: &mut [i64], other: &[i64]) -> Result<()> {
    cx.for_each(counts.chunks_mut(CHUNK).zip(other.chunks(CHUNK)), |(counts, other)| {
        counts.iter_mut().zip(other).try_for_each(|(count, &other)| {
            let sum = count.checked_add(other);
            *count =
                sum.ok_or_else(|| Fault::Overflow.of("other", "a bin's sum does not fit int64"))?;
            Ok(())
        })
    })
}

/// Adds `terms` to `sums`, each of which is rounded and has its rounding error in `errors`.
pub fn merge_sums(cx: &Cx<'_>, sums: &mut [f64], errors: &mut [f64], terms: &[f64]) -> Result<()> {
    let chunks = sums.chunks_mut(CHUNK).zip(errors.chunks_mut(CHUNK)).zip(terms.chunks(CHUNK));
    cx.for_each(chunks, |((sums, errors), terms)| {
        for ((sum, error), &term) in sums.iter_mut().zip(errors).zip(terms) {
            carry(term, sum, error);
            let total = resolved(*sum, *error);
            (*sum, *error) = if total.is_finite() { two_sum(*sum, *error) } else { (total, 0.0) };
        }
        Ok(())
    })
}
