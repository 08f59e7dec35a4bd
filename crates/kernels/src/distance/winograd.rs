//! Squared distances by Winograd's identity, which takes two products in one multiplication:
//!
//! ```text
//! x₁y₁ + x₂y₂ = (x₁ + y₂)(x₂ + y₁) - x₁x₂ - y₁y₂
//! ```
//!
//! The last two terms join each row's squared length in its tag. With every third coordinate
//! multiplied plainly, three take two additions and two multiply-adds. The sum can cancel, so the
//! rows are centred or of unit length, and a distance that is small beside them is taken again.

use std::ops::{Range, RangeInclusive};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::bounds::{least_cosine, tolerance};
use super::measure::Careful;
use super::plan::{Doubt, Plan, kernel};
use super::points::Exact;
use super::prepare::{batch, centre};
use super::steps::{from, step};
use super::unit::Unit;
use super::{Metric, fused};
use crate::Element;
use crate::layout::pieces;
use crate::pair::{GROUP, Prepare, Step, Table};
use crate::simd::math::Floats;
use crate::simd::{Float, Level, Simd, SimdBase, SimdFloat, dispatch, has_spare_adders};

/// The widest rows whose sums have at most two stages.
const WIDEST: usize = 4096;
/// The least width, and the fewest pairs for each row, that pay for the tags: in place of
/// differences, and in place of products.
const WORTH_TAGGING: [(usize, usize); 2] = [(64, 160), (192, 400)];
/// The rows of each side that are sampled.
const SAMPLE: usize = 12;
/// The most roundings in a pair's sum and tags, each of at most the rows' squared lengths.
const ROUNDINGS: f64 = 168.0;

/// Gives `plan` this kernel, if it pays and a sample has no close pairs.
pub(super) fn improve<T: Float>(
    cx: &Cx<'_>,
    plan: &mut Plan<T>,
    tables: [&Table<'_, T>; 2],
    exact: [&Exact<'_>; 2],
) -> Result<()> {
    let (formula, [m, n]) = (plan.formula.clone(), tables.map(Table::len));
    let is_angle = matches!(formula.metric, Metric::Cosine | Metric::Correlation);
    let (narrowest, pairs) = WORTH_TAGGING[usize::from(is_angle)];
    if m.saturating_mul(n) / (m + n) < pairs {
        return Ok(());
    }
    let pays = (narrowest..=WIDEST).contains(&formula.width);
    let (rows, step) = match formula.metric {
        _ if is_angle => {
            let step = Crossed { scale: 1.0, most: 2.0, root: false, floor: least_cosine::<T>() };
            (Tagged::Unit(Unit::new(formula.clone())), step)
        }
        // In `f32`, too few pairs would be far enough apart.
        Metric::Euclidean | Metric::SqEuclidean if pays && size_of::<T>() == 8 => {
            let centre = centre(cx, tables[1])?;
            let reach = 2.0 * largest_square(cx, exact, &centre)?;
            if !(1e-200..1e200).contains(&reach) {
                return Ok(());
            }
            let root = formula.metric == Metric::Euclidean;
            let error = 2.0 * ROUNDINGS * f64::EPSILON * reach / tolerance::<T>();
            let floor = if root { (error / 2.0).sqrt() } else { error };
            let centre = centre.iter().map(|value| value.cast()).collect();
            (Tagged::Centred { centre, reach }, Crossed { scale: 2.0, most: f64::MAX, root, floor })
        }
        _ => return Ok(()),
    };
    let mut careful = Careful::new(cx, &formula, exact, tables)?;
    for i in sample(m, 0) {
        let mut entries = sample(n, 1).map(|j| (0.0, j));
        careful.measure(i..i + 1, &mut entries)?;
        if !entries.iter().all(|&(distance, _)| distance >= step.floor) {
            // Where many pairs are close, the differences might as well be taken at once.
            if let Doubt::Retry(differences) = &plan.doubt {
                plan.kernel = Some(differences.clone());
            }
            return Ok(());
        }
    }
    if !is_angle {
        plan.doubt = Doubt::Redo;
    } else if !pays || !has_spare_adders(cx.simd()) {
        // Without spare adders the identity beats differences, but not plain products.
        return Ok(());
    }
    plan.prepare = Some(Box::new(rows));
    plan.kernel = Some(kernel(step, None));
    Ok(())
}

/// Some of `len` rows. The two sides never take the same.
fn sample(len: usize, side: usize) -> [usize; SAMPLE] {
    std::array::from_fn(|index| (2 * index + side) * (len / (2 * SAMPLE)))
}

/// The largest squared distance from a sampled row to `centre`.
fn largest_square(cx: &Cx<'_>, exact: [&Exact<'_>; 2], centre: &[f64]) -> Result<f64> {
    let (mut row, mut most) = (cx.recycled(centre.len())?, 0.0_f64);
    for (side, Exact { table, .. }) in exact.into_iter().enumerate() {
        for i in sample(table.len(), side) {
            table.read(cx.simd(), i, &mut row);
            super::careful::update(&mut row, centre, |value, centre| value - centre);
            most = most.max(fused::squared_length(&row));
        }
    }
    Ok(most)
}

/// Brings each row near the origin, and tags it with its own part of half a squared distance.
enum Tagged<T> {
    Unit(Unit),
    /// A row whose squared length is beyond the `reach` gets a tag of NaN, and so is redone.
    Centred {
        centre: Vec<T>,
        reach: f64,
    },
}

impl<T: Float> Prepare<T> for Tagged<T> {
    fn width(&self, raw: usize) -> usize {
        raw + 1
    }

    fn batch(&self, raw: usize) -> usize {
        batch(raw)
    }

    fn prepare(
        &self,
        level: Level,
        raw: &Table<'_, T>,
        rows: Range<usize>,
        spare: &mut [f64],
        out: &mut [T],
    ) {
        // Rows are read together and then spread out, from the last, to make room for their tags.
        let width = raw.width();
        let (centre, reach) = match self {
            Self::Unit(_) => (&[][..], f64::INFINITY),
            Self::Centred { centre, reach } => (&centre[..], *reach),
        };
        let batch = if raw.room(1) > 0 { GROUP } else { 1 };
        for (rows, out) in pieces(rows, batch).zip(out.chunks_mut(batch * (width + 1))) {
            let (count, together) = (rows.len(), &mut out[..rows.len() * width]);
            match self {
                Self::Unit(unit) => unit.prepare(level, raw, rows, spare, together),
                Self::Centred { .. } => raw.read(level, rows.start, together),
            }
            for i in (1..count).rev() {
                out.copy_within(i * width..(i + 1) * width, i * (width + 1));
            }
            dispatch!(level, simd => for out in out.chunks_exact_mut(width + 1) {
                let (row, tag) = out.split_at_mut(width);
                for (value, &centre) in row.iter_mut().zip(centre) {
                    *value -= centre;
                }
                let (square, crossed) = own_sums(simd, row);
                tag[0] = if square <= reach { (square / 2.0 + crossed).cast() } else { T::nan() };
            });
        }
    }
}

/// `Σ x²`, and `Σ x₁x₂` over the whole threes of coordinates.
#[inline(always)]
fn own_sums<S: Simd, T: Float>(simd: S, row: &[T]) -> (f64, f64) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let mut firsts = [T::zero(); 18];
    for three in 0..6 {
        firsts[3 * three] = T::one();
    }
    let (threes, mut square, mut crossed) = (row.len() / 3 * 3, 0.0, 0.0);
    let whole = (threes - 1) / lanes * lanes;
    for start in (0..whole).step_by(32 * lanes) {
        let (mut squares, mut products) = (zero, zero);
        for k in (start..whole.min(start + 32 * lanes)).step_by(lanes) {
            let values = T::Vector::<S>::from_slice(simd, &row[k..][..lanes]);
            let next = T::Vector::<S>::from_slice(simd, &row[k + 1..][..lanes]);
            let is_first = T::Vector::<S>::from_slice(simd, &firsts[k % 3..][..lanes]);
            squares = values.mul_add(values, squares);
            products = (values * is_first).mul_add(next, products);
        }
        square += squares.reduce_sum().cast::<f64>();
        crossed += products.reduce_sum().cast::<f64>();
    }
    for &value in &row[whole..] {
        square += value.cast::<f64>() * value.cast::<f64>();
    }
    for k in (whole.next_multiple_of(3)..threes).step_by(3) {
        crossed += row[k].cast::<f64>() * row[k + 1].cast::<f64>();
    }
    (square, crossed)
}

/// `scale` times half the squared distance between [`Tagged`] rows, or with `root` its square root.
struct Crossed {
    scale: f64,
    /// What the value cannot exceed.
    most: f64,
    root: bool,
    floor: f64,
}

step! {
    Crossed, sums: 1, ROWS: usize = 5, NARROW_ROWS: usize = 4, PERIOD: usize = 3,
    TAGGED: bool = true;
    fn step(self, [sum], x, y, _) { [x.mul_add(y, sum)] }
    fn pair([sum], x, y) { [(x[0] + y[1]).mul_add(x[1] + y[0], sum)] }
    fn finish(self, [sum], [x, y]) {
        let value = ((x + y - sum) * sum.constant(self.scale)).at_least(sum.constant(0.0));
        if self.root { value.sqrt() } else { value.at_most(sum.constant(self.most)) }
    }
    fn trusted(self) { from(self.floor) }
}
