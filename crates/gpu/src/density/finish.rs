//! Sums of terms with exponents of their own, and the densities that they come to.

use std::f64::consts::LN_2;

use cubecl::prelude::*;

use super::whiten::{DOUBTS, HAS_NAN, Mapped, Planes};
use super::{Pass, Rung};
use crate::pair::float::{
    Precision, Real, Total, by_type, constant, endless, from_words, infinity, is_finite, is_nan,
    is_zero, lost, nan, opaque,
};
use crate::pair::groups::{self, Fold, Group};
use crate::pair::ranged::joined;
use crate::pair::series::{exp2, log2};
use crate::{Session, Tensor, with_client};

/// The top of a sum that has no terms: the least finite number.
#[cube]
fn bottom() -> Real {
    -from_words(endless() - 1, u32::MAX)
}

/// A unit's sums, each `total * 2^top`. The terms gather in chains before they join a total.
#[derive(CubeType)]
pub struct Running {
    tops: Array<Real>,
    totals: Array<Real>,
}

#[cube]
impl Running {
    /// Unless they are `tracked`, the tops stay at zero.
    pub fn new(#[comptime] len: usize, #[comptime] tracked: bool) -> Running {
        let mut tops = Array::<Real>::new(len);
        let mut totals = Array::<Real>::new(len);
        #[unroll]
        for at in 0..len {
            tops[at] = if tracked { bottom() } else { constant(0.0) };
            totals[at] = constant(0.0);
        }
        Running { tops, totals }
    }

    /// Raises a top, by whole steps, until it is not under `exponent`.
    pub fn admit(&mut self, at: usize, exponent: Real, chains: &mut Array<Real>) {
        if exponent > self.tops[at] {
            let top = Real::ceil(exponent);
            let factor = exp2(self.tops[at] - top);
            self.totals[at] *= factor;
            chains[at] *= factor;
            self.tops[at] = top;
        }
    }

    pub fn below_top(&self, at: usize, exponent: Real) -> Real {
        exponent - self.tops[at]
    }

    /// Moves a chain into its total. What that rounds away starts the next chain.
    pub fn carry(&mut self, at: usize, chains: &mut Array<Real>) {
        let (total, part) = (self.totals[at], chains[at]);
        let sum = total + part;
        chains[at] = lost(sum, total, part);
        self.totals[at] = sum;
    }

    /// Writes a sum to `parts`, where each part has a row of `len` tops and one of totals.
    pub fn store(&self, at: usize, parts: &mut Array<Real>, part: usize, query: usize, len: usize) {
        if query < len {
            parts[2 * part * len + query] = self.tops[at];
            parts[(2 * part + 1) * len + query] = self.totals[at];
        }
    }
}

#[cube(launch)]
fn merge_parts(
    _real: Precision,
    parts: &Array<Real>,
    sums: &mut Array<Real>,
    count: usize,
    len: usize,
    lanes: usize,
    is_first: u32,
) {
    let mut group = Group::new(lanes);
    let (query, goes_on) = (group.row, is_first == 0 && group.lane == 0);
    let earlier = select(goes_on, sums[query], bottom());
    let mut top = earlier;
    for part in range_stepped(group.lane, count, lanes) {
        top = max(top, parts[2 * part * len + query]);
    }
    let top = group.fold(top, Fold::Greatest);
    let mut total = Total::new();
    total.add(select(goes_on, sums[len + query], constant(0.0)) * exp2(earlier - top));
    for part in range_stepped(group.lane, count, lanes) {
        total.add(parts[(2 * part + 1) * len + query] * exp2(parts[2 * part * len + query] - top));
    }
    let total = group.fold(total.value(), Fold::Sum);
    if group.lane == 0 && query < len {
        sums[query] = top;
        sums[len + query] = total;
    }
}

/// Adds `parts` to `sums`, which is one part. If they are the first, it is stale.
pub fn merge(session: &Session<'_>, parts: &Tensor, sums: &Tensor, is_first: bool) {
    let (count, len) = (parts.shape()[0], sums.shape()[1]);
    let lanes = groups::column_lanes(count, len);
    let (cubes, units) = session.units(len * lanes);
    with_client!(session, client => merge_parts::launch(
            client, cubes, units, sums.item(), parts.arg(), sums.arg(), count, len, lanes, is_first.into(),
    ));
}

/// Where the densities go.
pub struct Ending<'a> {
    /// The binary logarithm, in two parts, of what every sum is divided by, or of what each is.
    pub divisors: &'a Tensor,
    pub log: bool,
    /// Gets the queries that need a better rung, in no order.
    pub doubted: &'a Tensor,
    pub out: &'a Tensor,
}

#[derive(CubeLaunch, CubeType)]
struct Rules {
    /// The rung's [bounds](Rung::bounds).
    per_exponent: f32,
    per_product: f32,
    per_length: f32,
    is_expanded: u32,
    is_last: u32,
    log: u32,
    /// How far apart the queries' divisors lie.
    divisor_step: usize,
    offset: usize,
}

#[cube(launch)]
fn conclude(
    _real: Precision,
    queries: &Mapped,
    sums: &Array<Real>,
    divisors: &Array<Real>,
    rules: &Rules,
    flags: &mut Array<Atomic<u32>>,
    doubted: &mut Array<u32>,
    out: &mut Array<Real>,
) {
    let (query, len, zero) = (ABSOLUTE_POS, queries.choice.len, constant(0.0));
    if query >= len {
        terminate!();
    }
    let (row, ends) = (queries.choice.row(query), queries.ends(query));
    let (length, verdict) = (ends.high, select(flags[HAS_NAN].load() != 0, nan(), ends.low));
    let total = joined(sums[len + query], 0i32);
    let (whole, shift) = (
        sums[query] + Real::cast_from(total.exponent),
        select(rules.is_expanded != 0, length, zero),
    );
    let at = row * rules.divisor_step;
    let binary = opaque(opaque(opaque(whole) - divisors[at]) - shift)
        + opaque(log2(total.fraction) - divisors[at + 1]);
    let is_empty = is_zero(total.fraction) || sums[query] <= bottom();
    let binary = select(is_zero(verdict), select(is_empty, -infinity(), binary), verdict);
    let log = binary * constant(LN_2);

    let depth = max(shift - whole, zero) + constant(3.0);
    let error = Real::cast_from(rules.per_exponent) * depth
        + Real::cast_from(rules.per_product) * Real::sqrt(depth) * Real::sqrt(length)
        + Real::cast_from(rules.per_length) * length;
    let is_in_range = total.exponent > by_type(-80, -900) && is_finite(total.fraction) && !is_empty;
    // No expanded exponent exceeds the squared length.
    let is_sure = is_in_range
        && shift < constant(1000.0)
        && is_finite(error)
        && error <= max(Real::abs(log), constant(1.0));
    if !is_sure && is_zero(verdict) && rules.is_last == 0 {
        let place = flags[DOUBTS].fetch_add(1u32) as usize;
        doubted[place] = row as u32;
    }

    let power = min(max(binary, constant(-2000.0)), constant(2000.0));
    let density =
        joined(exp2(power - Real::round(power)), i32::cast_from(Real::round(power))).value();
    out[rules.offset + row] = select(rules.log != 0 || is_nan(log), log, density);
}

impl Pass<'_> {
    /// Writes the queries' densities, and lists those that this pass cannot vouch for.
    pub(super) fn finish(&self, queries: &Planes, sums: &Tensor, ending: &Ending<'_>) {
        let Ending { divisors, log, doubted, out } = *ending;
        let [a, b, c] = self.rung.bounds(out.item(), queries.width()).map(|bound| bound as f32);
        let [is_expanded, is_last] =
            [Rung::Expanded, Rung::Careful].map(|rung| u32::from(self.rung == rung));
        let (step, (cubes, units)) =
            (if divisors.len() > 2 { 2 } else { 0 }, self.session.units(queries.chosen.len));
        with_client!(self.session, client => conclude::launch(
                    client, cubes, units, out.item(), queries.arg(), sums.arg(), divisors.arg(),
                    RulesLaunch::new(a, b, c, is_expanded, is_last, log.into(), step, out.offset()),
                    self.mapping.flags.0.arg(), doubted.arg(), out.arg(),
        ));
    }
}
