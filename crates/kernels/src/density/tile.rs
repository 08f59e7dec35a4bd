//! The register tile: a few rows, broadcast, against a stretch of points in panels.
//!
//! It is not the pair engine's, as its sums start from the points' weights and norms, take
//! coordinates in pairs, and read panels that are the same at every SIMD level.

use bytemuck::{cast_slice, cast_slice_mut};

use super::powers::Powers;
use super::rung::{CHAIN, Form, PAIRING};
use super::terms::Terms;
use crate::packing::{Grid, Panels};
use crate::pair::{GROUP, vectors};
use crate::simd::{ExtractToken, Float, Level, Simd, SimdBase, SimdFloat, dispatch};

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

/// Transposes `rows` into panels, padded to a [`GROUP`] with zeros.
pub(super) fn pack<T: Float>(level: Level, rows: Grid<'_, T>, values: &mut [T]) {
    let (side, len) = (side::<T>(), rows.shape[0].next_multiple_of(GROUP));
    rows.pack(level, Panels { values, side, pitch: side * rows.shape[1], len, fill: T::zero() });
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
        self.run(level, terms, (rows, chosen), points, &mut []);
    }

    /// As [`measure`](Self::measure), but a row that has a total adds its powers to that, straight
    /// from the registers. Rows of up to [`CHAIN`] numbers may then meet more than a stretch.
    pub fn run(
        &mut self,
        level: Level,
        terms: &Terms,
        (rows, chosen): (&[T], &[u16]),
        (panels, starts): (&[T], &[T]),
        totals: &mut [Total<T>],
    ) {
        let row = |at: u16| &rows[usize::from(at) * terms.width..][..terms.width];
        let points = (cast_slice(panels), cast_slice(starts));
        if let &[a, b, c, d] = chosen {
            let rows = [row(a), row(b), row(c), row(d)];
            return measure(level, terms, rows, points, &mut self.0, totals.first_chunk_mut());
        }
        for (place, (&at, line)) in chosen.iter().zip(&mut self.0).enumerate() {
            let total = totals.get_mut(place).map(std::array::from_mut);
            measure(level, terms, [row(at)], points, std::array::from_mut(line), total);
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
    totals: Option<&mut [Total<T>; ROWS]>,
) {
    #[inline(always)]
    fn run<S: Simd, T: Float, const ROWS: usize>(
        simd: S,
        (terms, form): (&Terms, Form),
        rows: [&[T]; ROWS],
        (lines, starts): (&[T::Line], &[T::Line]),
        tile: &mut [[T; STRETCH]; ROWS],
        mut totals: Option<&mut [Total<T>; ROWS]>,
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
            dispatch!(level, simd => run(simd, (terms, Form::Product), rows, points, tile, totals))
        }
        Form::Split if const { size_of::<T>() == 8 } => {
            dispatch!(level, simd => run(simd, (terms, Form::Split), rows, points, tile, None))
        }
        _ => {
            dispatch!(level, simd => run(simd, (terms, Form::Difference), rows, points, tile, totals))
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
