//! The register tile: a few rows, broadcast, against a stretch of points in panels.
//!
//! It is not the pair engine's, as its sums start from the points' weights and norms, take
//! coordinates in pairs, and read panels that are the same at every SIMD level.

use bytemuck::{cast_slice, cast_slice_mut};

use super::powers::Powers;
use super::rung::{CHAIN, Form, PAIRING};
use super::terms::Terms;
use crate::pair::{GROUP, Rows, transposed_square, vectors};
use crate::simd::{
    Bytes, ExtractToken, Float, Level, Simd, SimdBase, SimdFloat, SimdMask, dispatch, prefetch,
};

/// The rows in a tile.
pub(super) const QUAD: usize = 4;
/// The points in a tile.
pub(super) const STRETCH: usize = 8 * GROUP;

/// Each row's squared distances or products with a stretch of points.
#[repr(align(64))]
pub(super) struct Tile<T>(pub [[T; STRETCH]; QUAD]);

/// The most lanes in a vector.
const LANES: usize = 16;

/// A row's terms that are not in its sum yet, as a vector, and how its costs become terms.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Total<T> {
    pub lanes: [T; LANES],
    pub powers: Powers<T>,
}

impl<T: Float> Total<T> {
    #[inline]
    pub fn new(powers: Powers<T>) -> Self {
        Self { lanes: [T::zero(); LANES], powers }
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, costs: &[T::Vector<S>; 4]) {
        let lanes = &mut self.lanes[..T::Vector::<S>::LEN];
        let (series, power) = self.powers.factors(costs[0]);
        let mut total = series * power;
        for &cost in &costs[1..vectors::<S>()] {
            total = self.powers.add(total, cost);
        }
        (total + T::Vector::<S>::from_slice(total.token(), lanes)).store_slice(lanes);
    }
}

/// Memory that will be read next. Each panel asks for a little, as a burst of requests is dropped.
#[derive(Clone, Copy, Default)]
pub(super) struct Upcoming<'a> {
    pub bytes: &'a [u8],
    /// The bytes for each panel, a whole number of cache lines.
    pub pace: usize,
}

/// A value for each row and each vector of points.
type Costs<V, const ROWS: usize> = [[V; 4]; ROWS];

/// The points in a panel, which has a line for each number of a row. It divides [`GROUP`].
#[inline(always)]
pub(super) const fn side<T: Float>() -> usize {
    size_of::<T::Line>() / size_of::<T>()
}

#[inline(always)]
fn values<T: Float>(line: &T::Line) -> &[T] {
    cast_slice(std::slice::from_ref(line))
}

#[inline(always)]
pub(super) fn values_mut<T: Float>(line: &mut T::Line) -> &mut [T] {
    cast_slice_mut(std::slice::from_mut(line))
}

/// Transposes `rows` into panels, padded to a [`GROUP`] with the last. Says whether all are finite.
pub(super) fn pack<T: Float>(level: Level, rows: &[T], width: usize, lines: &mut [T]) -> bool {
    #[inline(always)]
    fn run<S: Simd, T: Float>(simd: S, rows: &[T], width: usize, lines: &mut [T::Line]) -> bool {
        let (len, lanes) = (rows.len() / width, T::Vector::<S>::LEN);
        let zero = T::Vector::<S>::splat(simd, T::zero());
        // Zero times a value is NaN unless that is finite.
        let (done, mut flaws) = pack_narrow::<S, T>(simd, rows, width, lines);
        for first in (done..len.next_multiple_of(GROUP)).step_by(lanes) {
            let panel = &mut lines[first / side::<T>() * width..][..width];
            let left = first % side::<T>() / lanes * lanes;
            for (column, panel) in (0..).step_by(lanes).zip(panel.chunks_mut(lanes)) {
                let square = transposed_square(simd, Rows::new(rows, len, width), first, column);
                for (k, vector) in square.iter().enumerate().take(lanes) {
                    if let Some(line) = panel.get_mut(k) {
                        vector.store_slice(&mut values_mut(line)[left..][..lanes]);
                        flaws += *vector * zero;
                    }
                }
            }
        }
        flaws.is_finite().all_true()
    }
    dispatch!(level, simd => run(simd, rows, width, cast_slice_mut(lines)))
}

/// Packs all but the last few rows, if they fit two to a vector. Returns how many, and their flaws.
#[inline(always)]
fn pack_narrow<S: Simd, T: Float>(
    simd: S,
    rows: &[T],
    width: usize,
    lines: &mut [T::Line],
) -> (usize, T::Vector<S>) {
    let (lanes, half, size) = (T::Vector::<S>::LEN, T::Vector::<S>::LEN / 2, size_of::<T>());
    let (zero, mut done) = (T::Vector::<S>::splat(simd, T::zero()), 0);
    // SSE2 has no instruction for the swizzle.
    if width > half || lanes * size <= 16 {
        return (0, zero);
    }
    // This moves the second row of a vector to its second half.
    let spread = <T::Vector<S> as Bytes>::Bytes::from_fn(
        simd,
        #[inline(always)]
        |byte| (byte % (half * size) + byte / (half * size) * width * size) as u8,
    );
    let mut flaws = [zero; 4];
    'rows: for panel in lines.chunks_exact_mut(width) {
        for left in (0..side::<T>()).step_by(lanes) {
            let Some(rows) = rows[done * width..].get(..lanes * half) else { break 'rows };
            let mut vectors = [zero; 8];
            for (pair, vector) in vectors[..half].iter_mut().enumerate() {
                let both =
                    T::Vector::<S>::from_slice(simd, &rows[2 * pair * width.min(half)..][..lanes]);
                (*vector, flaws[pair % 4]) =
                    (both.swizzle_dyn(spread), both.mul_add(zero, flaws[pair % 4]));
            }
            for _ in 0..half.ilog2() {
                let before = vectors;
                for at in 0..half / 2 {
                    (vectors[at], vectors[at + half / 2]) =
                        before[2 * at].deinterleave(before[2 * at + 1]);
                }
            }
            for (k, vector) in vectors.iter().enumerate().take(half) {
                if let Some(line) = panel.get_mut(k) {
                    vector.store_slice(&mut values_mut(line)[left..][..lanes]);
                }
            }
            done += lanes;
        }
    }
    (done, flaws[0] + flaws[1] + flaws[2] + flaws[3])
}

impl<T: Float> Tile<T> {
    #[inline]
    pub fn new() -> Self {
        Self([[T::zero(); STRETCH]; QUAD])
    }

    /// Fills a line for each of the `chosen` rows, from `panels` and from `starts` if there are any.
    pub fn measure(
        &mut self,
        level: Level,
        terms: &Terms,
        (rows, chosen): (&[T], &[u16]),
        points: (&[T], &[T]),
    ) {
        self.run(level, terms, (rows, chosen), points, (&mut [], &mut Upcoming::default()));
    }

    /// As [`measure`](Self::measure), but a row that has a total adds its powers to that, straight
    /// from the registers. Rows of up to [`CHAIN`] numbers may then meet more than a stretch.
    pub fn run(
        &mut self,
        level: Level,
        terms: &Terms,
        (rows, chosen): (&[T], &[u16]),
        (panels, starts): (&[T], &[T]),
        (totals, upcoming): (&mut [Total<T>], &mut Upcoming<'_>),
    ) {
        let row = |at: u16| &rows[usize::from(at) * terms.width..][..terms.width];
        let points = (cast_slice(panels), cast_slice(starts));
        if let &[a, b, c, d] = chosen {
            let rows = [row(a), row(b), row(c), row(d)];
            return measure(
                level,
                terms,
                rows,
                points,
                &mut self.0,
                (totals.first_chunk_mut(), upcoming),
            );
        }
        for (place, (&at, line)) in chosen.iter().zip(&mut self.0).enumerate() {
            let total = totals.get_mut(place).map(std::array::from_mut);
            measure(level, terms, [row(at)], points, std::array::from_mut(line), (total, upcoming));
        }
    }
}

#[inline(always)]
fn measure<T: Float, const ROWS: usize>(
    level: Level,
    terms: &Terms,
    rows: [&[T]; ROWS],
    points: (&[T::Line], &[T::Line]),
    tile: &mut [[T; STRETCH]; ROWS],
    sinks: (Option<&mut [Total<T>; ROWS]>, &mut Upcoming<'_>),
) {
    #[inline(always)]
    fn run<S: Simd, T: Float, const ROWS: usize>(
        simd: S,
        (terms, form): (&Terms, Form),
        rows: [&[T]; ROWS],
        (lines, starts): (&[T::Line], &[T::Line]),
        tile: &mut [[T; STRETCH]; ROWS],
        (mut totals, upcoming): (Option<&mut [Total<T>; ROWS]>, &mut Upcoming<'_>),
    ) {
        let (lanes, zero, width) =
            (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()), terms.width);
        let is_paired = terms.rung.form == Form::Winograd;
        for from in (0..width).step_by(CHAIN) {
            let (len, mut rows) = (CHAIN.min(width - from), rows);
            for row in &mut rows {
                *row = &row[from..][..len];
            }
            let starts = if from == 0 { starts } else { &[] };
            let (mut rest, mut totals) =
                (lines, totals.as_deref_mut().filter(|_| from + len == width));
            for panel in 0.. {
                let Some(lines) = rest.split_off(..width) else { break };
                let (lines, place) = (&lines[from..][..len], panel * side::<T>() % STRETCH);
                if upcoming.pace > 0 {
                    let bytes = upcoming.bytes.split_off(..upcoming.pace).unwrap_or_default();
                    for line in bytes.as_chunks::<64>().0 {
                        prefetch(simd, line, 0);
                    }
                }
                for left in (0..side::<T>() / lanes / vectors::<S>())
                    .map(|strip| strip * lanes * vectors::<S>())
                {
                    let start = match starts.get(panel) {
                        Some(starts) => load::<S, T>(simd, values(starts), left),
                        None => [zero; 4],
                    };
                    let mut costs =
                        chain::<S, T, ROWS>((form, is_paired), rows, lines, left, [start; ROWS]);
                    if from > 0 {
                        for (costs, line) in costs.iter_mut().zip(&*tile) {
                            let earlier = load::<S, T>(simd, &line[place..], left);
                            for v in 0..vectors::<S>() {
                                costs[v] += earlier[v];
                            }
                        }
                    }
                    if let Some(totals) = totals.as_deref_mut() {
                        for r in 0..ROWS {
                            totals[r].add::<S>(&costs[r]);
                        }
                        continue;
                    }
                    for (costs, line) in costs.iter().zip(&mut *tile) {
                        for (v, cost) in costs.iter().enumerate().take(vectors::<S>()) {
                            cost.store_slice(&mut line[place + left + v * lanes..][..lanes]);
                        }
                    }
                }
            }
        }
    }
    match terms.rung.form {
        Form::Product | Form::Winograd => {
            dispatch!(level, simd => run(simd, (terms, Form::Product), rows, points, tile, sinks))
        }
        Form::Split if const { size_of::<T>() == 8 } => {
            dispatch!(level, simd => run(simd, (terms, Form::Split), rows, points, tile, (None, sinks.1)))
        }
        _ => {
            dispatch!(level, simd => run(simd, (terms, Form::Difference), rows, points, tile, sinks))
        }
    }
}

#[inline(always)]
fn load<S: Simd, T: Float>(simd: S, line: &[T], left: usize) -> [T::Vector<S>; 4] {
    let (lanes, mut loaded) = (T::Vector::<S>::LEN, [T::Vector::<S>::splat(simd, T::zero()); 4]);
    for (v, vector) in loaded.iter_mut().enumerate().take(vectors::<S>()) {
        *vector = SimdBase::from_slice(simd, &line[left + v * lanes..][..lanes]);
    }
    loaded
}

/// `costs` plus the squared distances, or in [`Form::Product`] the products.
#[inline(always)]
fn chain<S: Simd, T: Float, const ROWS: usize>(
    (form, is_paired): (Form, bool),
    mut x: [&[T]; ROWS],
    lines: &[T::Line],
    left: usize,
    mut costs: Costs<T::Vector<S>, ROWS>,
) -> Costs<T::Vector<S>, ROWS> {
    let (simd, across) = (costs[0][0].token(), vectors::<S>());
    for row in &mut x {
        *row = &row[..lines.len()];
    }
    if form == Form::Product {
        // The branches keep the steps apart, or the compiler would load all their lines at once
        // and run out of registers.
        let mut k = 0;
        while k < lines.len() {
            if is_paired && k < lines.len() - 1 {
                let (a, b) = (
                    load::<S, T>(simd, values(&lines[k]), left),
                    load::<S, T>(simd, values(&lines[k + 1]), left),
                );
                for r in 0..ROWS {
                    for v in 0..across {
                        costs[r][v] = (a[v] + x[r][k + 1]).mul_add(b[v] + x[r][k], costs[r][v]);
                    }
                }
                k += 2;
            }
            for _ in 2..PAIRING {
                let Some(line) = lines.get(k) else { break };
                let y = load::<S, T>(simd, values(line), left);
                for r in 0..ROWS {
                    for v in 0..across {
                        costs[r][v] = y[v].mul_add(x[r][k], costs[r][v]);
                    }
                }
                k += 1;
            }
        }
    } else if form == Form::Difference {
        for (k, line) in lines.iter().enumerate() {
            let y = load::<S, T>(simd, values(line), left);
            for r in 0..ROWS {
                for v in 0..across {
                    let gap = y[v] - x[r][k];
                    costs[r][v] = gap.mul_add(gap, costs[r][v]);
                }
            }
        }
    } else {
        for (k, [high, low]) in lines.as_chunks().0.iter().enumerate() {
            let (high, low) =
                (load::<S, T>(simd, values(high), left), load::<S, T>(simd, values(low), left));
            for r in 0..ROWS {
                for v in 0..across {
                    let gap = (high[v] - x[r][2 * k]) + (low[v] - x[r][2 * k + 1]);
                    costs[r][v] = gap.mul_add(gap, costs[r][v]);
                }
            }
        }
    }
    costs
}
