//! The hot loops: a [`Term`] run over a row alone, over panels, and over postings.

use super::terms::{Lanes, Term};
use crate::pair::GROUP;
use crate::simd::{Level, Simd, SimdBase, dispatch, prefetch};

/// The most lanes in a vector of `f64`. Whatever vectors read is padded to this.
pub(super) const LANES: usize = 8;
/// How many entries ahead postings are fetched.
const LOOKAHEAD: usize = 4;

/// An entry of a query, in a column that the catalog has.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub(super) value: f64,
    pub(super) weight: f64,
    pub(super) slot: u32,
    /// For a rare column, the first row that it has yet to meet, and where that posting lies.
    pub(super) next_row: u32,
    pub(super) next: usize,
}

/// Some panels. Each has, for each frequent column, the values of `stride` rows.
#[derive(Clone, Copy)]
pub(super) struct Panels<'a> {
    pub(super) values: &'a [f64],
    pub(super) stride: usize,
    pub(super) slots: usize,
    /// The bytes of the next panel that are worth fetching while the queries pass over one.
    pub(super) ahead: (usize, usize),
}

/// The rows that hold each rare column, in rising order and ended by `u32::MAX`, and their values.
#[derive(Clone, Copy)]
pub(super) struct Postings<'a> {
    pub(super) rows: &'a [u32],
    pub(super) values: &'a [f64],
}

/// One query's part in a pass over panels.
pub(super) struct Query<'a> {
    /// An entry for each column of the dense block, zero or not.
    pub(super) block: &'a [Entry],
    pub(super) frequent: &'a [Entry],
    /// Its sums, one for each row of the panels.
    pub(super) line: &'a mut [f64],
}

/// A compiled [`Term`].
pub(super) trait Fold: Send + Sync {
    /// Whether rows have own sums, and so whether a dense block can spare cancellation.
    fn has_own(&self) -> bool;

    /// Whether a column costs about as much as a multiply-add.
    fn is_short(&self) -> bool;

    /// Replaces each of `values` by what it adds to its row's own sum.
    fn own(&self, level: Level, values: &mut [f64], weights: &[f64]);

    /// Sets each query's line to its sums over `panels`, or without `fresh` merges them in.
    fn panels(&self, level: Level, panels: Panels<'_>, queries: &mut [Query<'_>], fresh: bool);

    /// Merges rare entries into the sums of the rows from `left`. With `advance` they move past.
    fn postings(
        &self,
        level: Level,
        postings: Postings<'_>,
        entries: (&mut [Entry], bool),
        line: (usize, &mut [f64]),
    );

    /// Merges one line of sums into another.
    fn merge_lines(&self, line: &mut [f64], more: &[f64]);
}

impl<P: Term> Fold for P {
    fn has_own(&self) -> bool {
        P::HAS_OWN
    }

    fn is_short(&self) -> bool {
        P::SHORT
    }

    fn own(&self, level: Level, values: &mut [f64], weights: &[f64]) {
        if P::HAS_OWN {
            dispatch!(level, simd => own(simd, self, values, weights));
        }
    }

    fn panels(&self, level: Level, panels: Panels<'_>, queries: &mut [Query<'_>], fresh: bool) {
        if P::SHORT && panels.stride == GROUP {
            dispatch!(level, simd => over_panels::<_, P, 8>(simd, self, panels, queries, fresh));
        } else {
            dispatch!(level, simd => over_panels::<_, P, 1>(simd, self, panels, queries, fresh));
        }
    }

    fn postings(
        &self,
        level: Level,
        postings: Postings<'_>,
        entries: (&mut [Entry], bool),
        line: (usize, &mut [f64]),
    ) {
        dispatch!(level, simd => over_postings(simd, self, postings, entries, line));
    }

    fn merge_lines(&self, line: &mut [f64], more: &[f64]) {
        line.iter_mut().zip(more).for_each(|(sum, &more)| *sum = self.merge(*sum, more));
    }
}

#[inline(always)]
fn own<S: Simd>(simd: S, term: &impl Term, values: &mut [f64], weights: &[f64]) {
    let (lanes, zero) = (Lanes::<S>::LEN, Lanes::<S>::splat(simd, 0.0));
    for (values, weights) in values.chunks_exact_mut(lanes).zip(weights.chunks_exact(lanes)) {
        let (x, w) = (SimdBase::from_slice(simd, values), SimdBase::from_slice(simd, weights));
        term.whole::<S>(zero, [x, zero, w]).store_slice(values);
    }
}

/// Each panel stays in the first-level cache while all the queries pass over it.
#[inline(always)]
fn over_panels<S: Simd, P: Term, const ACROSS: usize>(
    simd: S,
    term: &P,
    Panels { values, stride, slots, ahead }: Panels<'_>,
    queries: &mut [Query<'_>],
    fresh: bool,
) {
    let (lanes, zero) = (Lanes::<S>::LEN, Lanes::<S>::splat(simd, 0.0));
    let (room, stride) = (ACROSS * lanes, if ACROSS > 1 { GROUP } else { stride });
    let share = (ahead.1 - ahead.0).div_ceil(64 * queries.len().max(1));
    for (number, panel) in values.chunks_exact(stride * slots).enumerate() {
        let mut fetched = 8 * panel.len() + ahead.0;
        for Query { block, frequent, line } in queries.iter_mut() {
            for _ in 0..share {
                prefetch(simd, bytemuck::cast_slice(panel), fetched);
                fetched += 64;
            }
            let line = &mut line[number * stride..][..stride];
            for (left, out) in (0..).step_by(room).zip(line.chunks_exact_mut(room)) {
                let mut sums = [zero; ACROSS];
                macro_rules! fold {
                    ($entries:expr, $method:ident) => {
                        for entry in $entries.iter() {
                            let column = &panel[entry.slot as usize * stride + left..][..room];
                            let x = SimdBase::splat(simd, entry.value);
                            let w = SimdBase::splat(simd, entry.weight);
                            for v in 0..ACROSS {
                                let y = SimdBase::from_slice(simd, &column[v * lanes..][..lanes]);
                                sums[v] = term.$method::<S>(sums[v], [x, y, w]);
                            }
                        }
                    };
                }
                if P::HAS_OWN {
                    fold!(block, whole);
                }
                fold!(frequent, shared);
                for (sums, out) in sums.iter().zip(out.chunks_exact_mut(lanes)) {
                    if fresh {
                        sums.store_slice(out);
                    } else {
                        for (sum, &more) in out.iter_mut().zip(sums.as_slice()) {
                            *sum = term.merge(*sum, more);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn over_postings<S: Simd>(
    simd: S,
    term: &impl Term,
    Postings { rows, values }: Postings<'_>,
    (entries, advance): (&mut [Entry], bool),
    (left, line): (usize, &mut [f64]),
) {
    let (lanes, zero) = (Lanes::<S>::LEN, Lanes::<S>::splat(simd, 0.0));
    for number in 0..entries.len() {
        if let Some(later) = entries.get(number + LOOKAHEAD) {
            prefetch(simd, bytemuck::cast_slice(rows), 4 * later.next);
            prefetch(simd, bytemuck::cast_slice(values), 8 * later.next);
        }
        let entry = &mut entries[number];
        if entry.next_row as usize >= left + line.len() {
            continue;
        }
        let (x, w) = (SimdBase::splat(simd, entry.value), SimdBase::splat(simd, entry.weight));
        let mut at = entry.next;
        let next_row = 'list: loop {
            let y = SimdBase::from_slice(simd, &values[at..at + lanes]);
            let terms = term.shared::<S>(zero, [x, y, w]);
            for (lane, (&row, &more)) in
                rows[at..at + lanes].iter().zip(terms.as_slice()).enumerate()
            {
                let Some(sum) = line.get_mut((row as usize).wrapping_sub(left)) else {
                    at += lane;
                    break 'list row;
                };
                *sum = term.merge(*sum, more);
            }
            at += lanes;
        };
        if advance {
            (entry.next, entry.next_row) = (at, next_row);
        }
    }
}
