//! Keys from rows quantised to 16 bits, at twice the speed of `f32` and with a proven error.
//!
//! Rows are centred, scaled into a ball and rounded to integers, which moves each by at most
//! `√width / 2`. The squared distance between two rounded rows is then exact integer arithmetic:
//! `|x|² + |y|² - 2 x·y`, of which the key holds all but the query's own `|x|²`.
//!
//! For an inner product the key is `-2 x·y` alone. The queries are then not centred, and each is
//! scaled to the ball's own radius.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::gauge::{Curve, Quantised};
use crate::Element;
use crate::distance::Metric;
use crate::distance::booleans::add_counts;
use crate::distance::plan::Plan;
use crate::distance::prepare::centre;
use crate::pair::{GROUP, Packed, Prepare, Rows, Step, Sweep, Table};
use crate::simd::math::Floats;
use crate::simd::{Bytes, Float, Level, Simd, SimdBase, SimdFloat, SimdInt, dispatch, prefetch};
use fearless_simd::SimdIntWiden;

/// The widths at which the screen is both faster and fine enough.
const WIDTHS: Range<usize> = 8..4097;
/// The fewest rows of data, and values in them, that pay for quantising a query.
const LEAST_DATA: (usize, usize) = (256, 1 << 15);
/// From so many rows, narrow ones pay too.
const MANY_ROWS: usize = 1024;
/// The length that the farthest row of the data is scaled to.
const DATA_RADIUS: f64 = 24_000.0;
/// The longest that a query may be, so that its coordinates fit 16 bits and its products 32.
const QUERY_RADIUS: f64 = 32_700.0;
/// A row's last word holds half its squared length, in two digits of this base.
const BASE: i32 = 1 << 14;
/// The rows that are read at a time.
const BATCH: usize = 16;

/// The map from prepared rows to integers.
pub(super) struct Screen {
    centre: Vec<f64>,
    scales: Vec<f64>,
    /// The distance between two rows that are one unit apart, and how it grows.
    unit: (f64, Curve),
    packed: Option<Packed<f32>>,
}

impl Screen {
    /// The screen for the prepared `data`, if the metric follows from products and every value is
    /// finite. With `keep` it holds the quantised rows.
    pub(super) fn new<T: Float>(
        cx: &Cx<'_>,
        plan: &Plan<T>,
        data: &Table<'_, T>,
        keep: bool,
    ) -> Result<Option<Self>> {
        use Metric::*;
        let (formula, width) = (&plan.formula, data.width());
        let (len, is_wide) = (data.len(), data.len().saturating_mul(width) >= LEAST_DATA.1);
        let pays = len >= MANY_ROWS || len >= LEAST_DATA.0 && is_wide;
        let (factor, curve) = match formula.metric {
            _ if plan.kernel.is_none() || plan.origin.is_some() => return Ok(None),
            _ if !WIDTHS.contains(&width) || !pays || formula.custom.is_some() => return Ok(None),
            // The wider the rows, the more of them the keys cannot tell apart.
            _ if len < width / 2 + width * width / 512 => return Ok(None),
            Euclidean | SEuclidean => (1.0, Curve::Length),
            SqEuclidean => (1.0, Curve::Square),
            Cosine | Correlation => (0.5, Curve::Square),
            Hellinger => (std::f64::consts::FRAC_1_SQRT_2, Curve::Length),
            InnerProduct => (0.5, Curve::Line),
            _ => return Ok(None),
        };
        let scales = plan.scales(width);
        let mut screen =
            Self { centre: centre(cx, data)?, scales, unit: (1.0, curve), packed: None };
        let step = screen.radius(cx, data)? / DATA_RADIUS;
        // Beyond these, a scale or a square may leave the range of `f32`.
        if !(1e-12..1e12).contains(&step) {
            return Ok(None);
        }
        screen.scales.iter_mut().for_each(|scale| *scale /= step);
        screen.unit = (factor * if curve == Curve::Square { step * step } else { step }, curve);
        if keep {
            let quantiser = Quantiser::of_data(&screen, *data);
            screen.packed = Some(Packed::new(cx, &data.recast(&quantiser))?);
        }
        Ok(Some(screen))
    }

    /// The greatest length of a centred and scaled row. It is infinite if a value is not finite.
    fn radius<T: Float>(&self, cx: &Cx<'_>, data: &Table<'_, T>) -> Result<f64> {
        let quantiser = Quantiser::of_data(self, *data);
        let step = ((1 << 18) / data.width()).next_multiple_of(GROUP);
        let squares = cx.map_chunks(data.len().div_ceil(step), |chunk| {
            let (mut spare, mut most) = (cx.recycled(quantiser.room())?, 0.0_f64);
            for batch in batches(chunk * step..data.len().min((chunk + 1) * step)) {
                let rows = quantiser.rows(cx.simd(), batch, &mut spare);
                dispatch!(cx.simd(), simd => for i in 0..rows.shape().0 {
                    let square = quantiser.squared_length(simd, rows.row(i));
                    most = most.max(if square.is_nan() { f64::INFINITY } else { square });
                });
            }
            Ok(most)
        })?;
        Ok(squares.into_iter().fold(0.0, f64::max).sqrt())
    }

    /// Whether it holds the quantised rows.
    pub(super) fn is_packed(&self) -> bool {
        self.packed.is_some()
    }

    /// The sweep over the quantised rows of `x` and `y`.
    pub(super) fn sweep<'a, T: Float>(
        &'a self,
        cx: &Cx<'_>,
        [x, y]: &'a [Quantiser<'a, T>; 2],
    ) -> Sweep<'a, f32> {
        let sweep = Sweep::new(cx, x.table.recast(x), y.table.recast(y), 1);
        self.packed.as_ref().map_or(sweep, |packed| sweep.with_packed(packed.panels()))
    }
}

/// Quantises the prepared rows of a table, two coordinates to a word.
pub(super) struct Quantiser<'a, T> {
    screen: &'a Screen,
    table: Table<'a, T>,
    centre: Vec<T>,
    scales: Vec<T>,
    role: Role,
}

/// What the rows of a table are.
#[derive(Clone, Copy)]
enum Role {
    /// Their last word holds their squared length.
    Data,
    /// Their last word picks out that of the data.
    Queries,
    /// Queries for inner products, each stretched to this length, with the sign that ranks them.
    Directions(f64),
}

impl<'a, T: Float> Quantiser<'a, T> {
    pub(super) fn of_data(screen: &'a Screen, table: Table<'a, T>) -> Self {
        let narrow = |values: &[f64]| values.iter().map(|value| value.cast()).collect();
        let (centre, scales) = (narrow(&screen.centre), narrow(&screen.scales));
        Self { screen, table, centre, scales, role: Role::Data }
    }

    /// For queries whose distances are ranked once they are multiplied by `sign`.
    pub(super) fn of_queries(screen: &'a Screen, table: Table<'a, T>, sign: f64) -> Self {
        let mut quantiser = Self { role: Role::Queries, ..Self::of_data(screen, table) };
        if screen.unit.1 == Curve::Line {
            quantiser.role = Role::Directions(-sign * DATA_RADIUS);
            quantiser.centre.fill(T::zero());
            quantiser.scales.fill(T::one());
        }
        quantiser
    }

    /// What `row` is multiplied by, beside the scales.
    #[inline(always)]
    fn stretch<S: Simd>(&self, simd: S, row: &[T]) -> T {
        match self.role {
            Role::Directions(length) => (length / self.squared_length(simd, row).sqrt()).cast(),
            _ => T::one(),
        }
    }

    /// The length of the `spare` that reading a batch of rows needs.
    fn room(&self) -> usize {
        self.table.spare() + self.table.room(BATCH)
    }

    fn rows<'b>(&'b self, level: Level, batch: Range<usize>, spare: &'b mut [f64]) -> Rows<'b, T> {
        let (spare, buffer) = spare.split_at_mut(self.table.spare());
        self.table.rows(level, batch, spare, bytemuck::cast_slice_mut(buffer))
    }

    #[inline(always)]
    fn squared_length<S: Simd>(&self, simd: S, row: &[T]) -> f64 {
        let (lanes, mut sum) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
        let whole = row.len() / lanes * lanes;
        let maps = self.centre.chunks_exact(lanes).zip(self.scales.chunks_exact(lanes));
        for (values, (centre, scales)) in row.chunks_exact(lanes).zip(maps) {
            prefetch(simd, bytemuck::cast_slice(values), 4096);
            let gap =
                T::Vector::<S>::from_slice(simd, values) - T::Vector::<S>::from_slice(simd, centre);
            let scaled = gap * T::Vector::<S>::from_slice(simd, scales);
            sum = scaled.mul_add(scaled, sum);
        }
        let mut total = sum.reduce_sum();
        for (k, &value) in (whole..).zip(&row[whole..]) {
            let scaled = (value - self.centre[k]) * self.scales[k];
            total += scaled * scaled;
        }
        total.cast()
    }

    /// Rounds `row` times `stretch`, which is within the ball, into `out`. Returns its squared length.
    #[inline(always)]
    fn quantise(&self, row: &[T], stretch: T, out: &mut [i16]) -> i32 {
        match row.len() {
            16.. => self.quantise_by::<16>(row, stretch, out),
            _ => self.quantise_by::<{ WIDTHS.start }>(row, stretch, out),
        }
    }

    #[inline(always)]
    fn quantise_by<const N: usize>(&self, row: &[T], stretch: T, out: &mut [i16]) -> i32 {
        // Adding this rounds to a whole number, and leaves it in the lowest bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        let mut squares = [0_i32; N];
        for start in (0..row.len()).step_by(N) {
            // The last stretch overlaps the one before, which is counted once.
            let at = start.min(row.len() - N);
            let (values, centre, scales) =
                (&row[at..][..N], &self.centre[at..][..N], &self.scales[at..][..N]);
            let (mut digits, seen) = ([0; N], (start - at) as i32);
            for k in 0..N {
                let rounded =
                    ((values[k] - centre[k]) * scales[k] * stretch).cast::<f32>() + ROUNDER;
                let whole = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
                let counted = if k as i32 >= seen { whole } else { 0 };
                (digits[k], squares[k]) =
                    (whole as i16, squares[k].wrapping_add(counted.wrapping_mul(whole)));
            }
            out[at..][..N].copy_from_slice(&digits);
        }
        squares.into_iter().fold(0, i32::wrapping_add)
    }

    /// Working memory for [`gauge`](Self::gauge).
    pub(super) fn scratch(&self, cx: &Cx<'_>) -> Result<Scratch<f64>> {
        cx.recycled(self.room() + self.table.width())
    }

    /// What the keys of query `i` mean, unless it lies too far out to be quantised.
    pub(super) fn gauge(&self, level: Level, i: usize, scratch: &mut [f64]) -> Option<Quantised> {
        let (spare, out) = scratch.split_at_mut(self.room());
        let (row, (scale, curve)) = (self.rows(level, i..i + 1, spare).row(0), self.screen.unit);
        let (square, stretch, offset) = dispatch!(level, simd => {
            let stretch = self.stretch(simd, row);
            let offset = self.quantise(row, stretch, bytemuck::cast_slice_mut(out));
            (self.squared_length(simd, row), stretch.cast::<f64>().abs(), offset)
        });
        // Beyond half a unit a coordinate, scaling in floating point moves a row very slightly.
        let error = (row.len() as f64).sqrt() + 0.125;
        let Role::Directions(length) = self.role else {
            let gauge = Quantised { curve, scale, offset: offset.into(), error };
            return (square <= QUERY_RADIUS * QUERY_RADIUS).then_some(gauge);
        };
        // The product with the centre is the same for all the data.
        let terms = row.iter().zip(&self.screen.centre).map(|(x, centre)| x.cast::<f64>() * centre);
        let (product, size) =
            terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
        let (scale, rounding) = (scale / stretch, (2 * row.len()) as f64 * f64::EPSILON * size);
        let error = 2.0 * error * (DATA_RADIUS + error) + rounding / scale;
        let gauge = Quantised { curve, scale, offset: -length.signum() * product, error };
        ((1e-24..1e24).contains(&square) && error.is_finite()).then_some(gauge)
    }
}

impl<T: Float> Prepare<f32> for Quantiser<'_, T> {
    fn width(&self, _: usize) -> usize {
        self.table.width().div_ceil(2) + 1
    }

    fn spare(&self, _: usize) -> usize {
        self.room()
    }

    fn prepare(
        &self,
        level: Level,
        _: &Table<'_, f32>,
        rows: Range<usize>,
        spare: &mut [f64],
        out: &mut [f32],
    ) {
        let (out, len) = (bytemuck::cast_slice_mut::<_, i16>(out), 2 * self.width(0));
        for (batch, out) in batches(rows).zip(out.chunks_mut(BATCH * len)) {
            let rows = self.rows(level, batch, spare);
            dispatch!(level, simd => for (i, out) in out.chunks_exact_mut(len).enumerate() {
                out[len - 3] = 0;
                let half = self.quantise(rows.row(i), self.stretch(simd, rows.row(i)), out) / 2;
                let digits = match self.role {
                    Role::Data => [half / BASE, half % BASE],
                    Role::Queries => [-BASE, -1],
                    Role::Directions(_) => [0, 0],
                };
                (out[len - 2], out[len - 1]) = (digits[0] as i16, digits[1] as i16);
            });
        }
    }
}

fn batches(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(BATCH).map(move |first| first..rows.end.min(first + BATCH))
}

/// The key of two quantised rows. Its sum holds an integer.
pub(super) struct Keys;

impl Step<f32> for Keys {
    #[inline(always)]
    fn step<S: Simd, V: SimdFloat<S, Element = f32>>(
        &self,
        [sum]: [V; 1],
        x: V,
        y: V,
        _: V,
    ) -> [V; 1] {
        let products =
            native(x).bitcast::<S::i16s>().pairwise_dot_product(native(y).bitcast::<S::i16s>());
        [generic((native(sum).bitcast::<S::i32s>() + products).bitcast())]
    }

    #[inline(always)]
    fn merge<S: Simd, V: SimdFloat<S, Element = f32>>(&self, a: V, b: V) -> V {
        add_counts(a, b)
    }

    #[inline(always)]
    fn finish<S: Simd, V: SimdFloat<S, Element = f32>>(&self, [sum]: [V; 1], _: [V; 2]) -> V {
        generic::<S, V>(native(sum).bitcast::<S::i32s>().to_float()) * sum.constant(-2.0)
    }
}

/// The engine's vectors are the native ones, which their generic type does not say.
#[inline(always)]
fn native<S: Simd, V: SimdFloat<S, Element = f32>>(vector: V) -> S::f32s {
    SimdBase::from_slice(vector.token(), vector.as_slice())
}

#[inline(always)]
fn generic<S: Simd, V: SimdFloat<S, Element = f32>>(vector: S::f32s) -> V {
    V::from_slice(fearless_simd::ExtractToken::token(&vector), vector.as_slice())
}
