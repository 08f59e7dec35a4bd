//! The inverted index that prunes cosine search.
//!
//! Each unit row is ordered from its rarest column to its most frequent. From the first column
//! that two rows share, their product is at most the product of the lengths that they have left.
//! So a close pair meets early in both rows, where the lists are short. Each list is sorted by the
//! length left, and a query reads only the heads of a few.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bytemuck::{Pod, Zeroable};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Error, Result, Scratch};

use super::catalog::{Catalog, Filed};
use super::rows::{Canonical, Side, resize};
use super::union::Columns;
use crate::distance::search::seeker::{Goal, reserve};

/// Far more than a product or a bound can be off by, with values and lengths held as `f32`.
const MARGIN: f64 = 2e-6;
/// The rows or lists that one thread sorts at a time.
const BAND: usize = 128;
/// What a posting, a candidate, a step along two rows and an exact distance cost, in scanned pairs.
const COSTS: [usize; 4] = [2, 48, 4, 4096];

/// An entry of a row, or of a list.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Stop {
    /// In a row, the rank of its column from the rarest. In a list, its row.
    key: u32,
    value: f32,
    /// The length of its row from here on.
    left: f32,
}

impl Stop {
    /// No less than the length of its row after it.
    #[inline]
    fn after(self) -> f64 {
        let (left, value) = (f64::from(self.left), f64::from(self.value));
        (left * left - value * value + MARGIN / 4.0).sqrt()
    }
}

/// Runs of stops, and where each starts.
struct Runs {
    starts: Scratch<usize>,
    stops: Scratch<Stop>,
}

impl Runs {
    #[inline]
    fn run(&self, index: usize) -> &[Stop] {
        &self.stops[self.starts[index]..self.starts[index + 1]]
    }

    /// Runs `edit` on each run and its number, in parallel.
    fn edit<S>(
        &mut self,
        cx: &Cx<'_>,
        state: impl Fn() -> S + Sync,
        edit: impl Fn(&mut S, usize, &mut [Stop]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (starts, mut rest, len) =
            (&self.starts[..], &mut self.stops[..], self.starts.len() - 1);
        let bands = (0..len).step_by(BAND).map(|top| {
            (
                top,
                rest.split_off_mut(..starts[len.min(top + BAND)] - starts[top]).unwrap_or_default(),
            )
        });
        cx.for_each_with(
            bands,
            || Ok(state()),
            |state, (top, stops)| {
                (top..len.min(top + BAND)).try_for_each(|index| {
                    cx.check()?;
                    edit(
                        state,
                        index,
                        &mut stops[starts[index] - starts[top]..starts[index + 1] - starts[top]],
                    )
                })
            },
        )
    }
}

/// The data's rows from their rarest columns, and each column's rows from the longest left.
pub(super) struct Prefixes {
    ranks: Scratch<u32>,
    rows: Runs,
    lists: Runs,
}

/// One thread's memory for its queries.
#[derive(Default)]
pub(super) struct Probe {
    keys: Vec<u64>,
    query: Vec<Stop>,
    /// The largest products so far, by their bits.
    best: BinaryHeap<Reverse<u64>>,
    /// Rows that may be among the answers, and about their products.
    pub(super) candidates: Vec<(usize, f64)>,
}

/// Fills `out` with a row's entries in order. What is left of `out` matches nothing.
fn order(
    ranks: &[u32],
    entries: impl Iterator<Item = (u32, f64)>,
    keys: &mut Vec<u64>,
    out: &mut [Stop],
) -> Result<()> {
    keys.clear();
    reserve(keys, out.len())?;
    let ranked =
        entries.filter_map(|(slot, value)| Some((*ranks.get(slot as usize)?, value as f32)));
    keys.extend(
        ranked
            .take(out.len())
            .map(|(rank, value)| u64::from(rank) << 32 | u64::from(value.to_bits())),
    );
    keys.sort_unstable();
    out[keys.len()..].fill(Stop { key: u32::MAX, ..Stop::default() });
    let mut squares = 0.0;
    for (stop, &key) in out.iter_mut().zip(&*keys).rev() {
        let value = f32::from_bits(key as u32);
        squares += f64::from(value).powi(2);
        *stop = Stop { key: (key >> 32) as u32, value, left: (squares as f32).sqrt() };
    }
    Ok(())
}

impl Prefixes {
    /// The index of sparse rows, for searches within `radius` at most.
    pub(super) fn new(
        cx: &Cx<'_>,
        (columns, catalog): (&Columns, &Catalog),
        copy: &Canonical,
        radius: f64,
    ) -> Result<Self> {
        let (data, starts) = (&Side::Sparse(copy), copy.offsets());
        let (reader, counts) = (&catalog.reader, &catalog.reader.vocabulary.counts);
        let (mut ranks, mut by_count) =
            (cx.recycled::<u32>(counts.len())?, cx.recycled::<u64>(counts.len())?);
        by_count
            .iter_mut()
            .zip(0..)
            .for_each(|(key, slot)| *key = u64::from(counts[slot as usize]) << 32 | slot);
        by_count.sort_unstable();
        by_count.iter().zip(0..).for_each(|(&key, rank)| ranks[key as u32 as usize] = rank);

        let mut rows =
            Runs { starts: cx.recycled(starts.len())?, stops: cx.recycled(data.stored())? };
        rows.starts.copy_from_slice(starts);
        rows.edit(
            cx,
            || (Filed::new(columns), Vec::new()),
            |(filed, keys), row, stops| {
                reader.read(cx.simd(), columns, (data, row..row + 1), filed)?;
                order(&ranks, filed.entries(0..filed.slots.len()), keys, stops)
            },
        )?;

        let least = (1.0 - radius - 2.0 * MARGIN).max(0.0) as f32;
        let head = |row: usize| rows.run(row).iter().take_while(move |stop| stop.left > least);
        let mut starts = cx.scratch::<usize>(ranks.len() + 1)?;
        let next = &mut starts[1..];
        for row in 0..data.len() {
            cx.check()?;
            head(row).for_each(|stop| next[stop.key as usize] += 1);
        }
        let mut count = 0;
        next.iter_mut().for_each(|start| count += std::mem::replace(start, count));
        let mut stops = cx.recycled::<Stop>(count)?;
        for row in 0..data.len() {
            cx.check()?;
            for &stop in head(row) {
                stops[next[stop.key as usize]] = Stop { key: row as u32, ..stop };
                next[stop.key as usize] += 1;
            }
        }
        let mut lists = Runs { starts, stops };
        lists.edit(
            cx,
            || (),
            |(), _, list| {
                list.sort_unstable_by_key(|stop| !stop.left.to_bits());
                Ok(())
            },
        )?;
        Ok(Self { ranks, rows, lists })
    }

    /// Finds every row but `skipped` that can be an answer to a query with these `entries`.
    ///
    /// Returns false if that would cost more than `budget` scanned pairs, or cannot be done.
    pub(super) fn probe(
        &self,
        probe: &mut Probe,
        entries: impl ExactSizeIterator<Item = (u32, f64)>,
        (goal, skipped): (Goal, Option<usize>),
        budget: usize,
    ) -> Result<bool> {
        let Probe { keys, query, best, candidates } = probe;
        let [posting_cost, candidate_cost, step_cost, exact_cost] = COSTS;
        let (k, mut least) = match goal {
            Goal::Nearest(k) => (k, 0.0),
            Goal::Within(radius) => (0, 1.0 - radius - MARGIN),
        };
        let mut spent = k.saturating_mul(exact_cost);
        if spent > budget || k == 0 && least <= MARGIN {
            return Ok(false);
        }
        resize(query, entries.len())?;
        order(&self.ranks, entries, keys, query)?;
        best.clear();
        candidates.clear();
        for own in query.iter() {
            let (left, after) = (f64::from(own.left), own.after());
            if left <= least {
                break;
            }
            for other in self.lists.run(own.key as usize) {
                spent += posting_cost;
                if left * f64::from(other.left) < least {
                    break;
                }
                let (row, most) = (
                    other.key as usize,
                    f64::from(own.value) * f64::from(other.value) + after * other.after(),
                );
                if most >= least && Some(row) != skipped {
                    let (product, steps) = product([query, self.rows.run(row)], own.key, least);
                    spent += candidate_cost + steps * step_cost;
                    if let Some(product) = product {
                        reserve(candidates, 1)?;
                        candidates.push((row, product));
                        spent += if k == 0 { exact_cost } else { 0 };
                        least = least.max(kth_largest(best, k, product)? - MARGIN);
                    }
                }
                if spent > budget {
                    return Ok(false);
                }
            }
        }
        candidates.retain(|&(_, product)| product >= least);
        candidates.sort_unstable_by_key(|&(row, _)| row);
        // Rows that share nothing were never met, so they must be too far.
        Ok(least > MARGIN && spent + candidates.len().saturating_sub(k) * exact_cost <= 2 * budget)
    }
}

/// The product of two rows, if it may reach `least` and they share no rank before `first`.
///
/// So each pair is taken once. The second result is how many steps this took.
fn product([a, b]: [&[Stop]; 2], first: u32, least: f64) -> (Option<f64>, usize) {
    let (mut i, mut j, mut sum) = (0, 0, 0.0);
    while let (Some(x), Some(y)) = (a.get(i), b.get(j)) {
        let is_shared = x.key == y.key;
        if (sum + f64::from(x.left * y.left) < least) | is_shared & (x.key < first) {
            return (None, i + j);
        }
        sum += f64::from(x.value * y.value * f32::from(u8::from(is_shared)));
        (i, j) = (i + usize::from(x.key <= y.key), j + usize::from(y.key <= x.key));
    }
    (Some(sum).filter(|&sum| sum >= least), i + j)
}

/// Adds a product of 0 or more to the `k` largest. Returns the least of them, or 0 until all are in.
fn kth_largest(best: &mut BinaryHeap<Reverse<u64>>, k: usize, product: f64) -> Result<f64> {
    best.try_reserve(1).map_err(|_| Error::OutOfMemory { bytes: 8 * k })?;
    best.push(Reverse(product.abs().to_bits()));
    if best.len() > k {
        best.pop();
    }
    Ok(best.peek().filter(|_| best.len() == k).map_or(0.0, |least| f64::from_bits(least.0)))
}
