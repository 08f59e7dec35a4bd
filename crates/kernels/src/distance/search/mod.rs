//! Exact nearest-neighbour and radius search, fused so that no distance matrix exists.
//!
//! A fast pass gives each pair a key whose error is bounded: the plan's own value, or a cheaper one
//! from the `screen`, or in few dimensions only the keys that a `descent` reaches. A `seeker`, or
//! among few rows a lane of `across`, keeps the pairs that their keys cannot rule out, and the
//! careful formula decides among those. So the answer does not depend on the pass, or on how work
//! is cut.

mod across;
pub(super) mod answers;
mod descent;
pub(super) mod gauge;
mod hunt;
pub(super) mod ranking;
mod repeats;
mod screen;
pub(super) mod seeker;

use std::sync::Arc;

use quernel_queue::{Cx, Result};

use super::plan::{Plan, Setting};
use super::points::{Gathered, is_binary};
use super::repair::Job;
use super::{Distance, Formula, Metric, Points, Sides};
use crate::Element;
use crate::pair::Packed;
use crate::simd::Float;
pub use answers::Matches;
use descent::Descent;
use hunt::Hunt;
use repeats::Repeats;
use screen::Screen;
use seeker::Goal;

/// The fewest queries that pay for quantising the data.
const WORTH_SCREENING: usize = 96;
/// The fewest queries that pay for keeping the data's prepared rows.
const WORTH_KEEPING: usize = 1024;
/// The most bytes of strided data that are copied to rows: what stays in one core's cache.
const MOST_COPIED: usize = 1 << 20;
/// About how many rows are copied together in the time that one is read alone.
const READS_PER_COPY: usize = 4;
/// The widest rows for which ranking costs more than the screen saves.
const NARROW: usize = 32;

/// What a search knows about its data. Every call must be given that same data.
pub struct Search<T> {
    plan: Plan<T>,
    /// Whether the data holds integers that `f64` rounds.
    rounds: bool,
    /// Whether the plan holds only for rows of zeros and ones.
    binary: bool,
    /// The largest [`hunt::magnitude`] of a row.
    magnitude: f64,
    descent: Option<Descent<T>>,
    screen: Option<Screen>,
    packed: Option<Packed<T>>,
    repeats: Option<Repeats>,
}

impl<T: Float> Search<T> {
    pub(super) fn new(
        cx: &Cx<'_>,
        data: Points<'_, T>,
        distance: &Distance,
        queries: Option<usize>,
    ) -> Result<Self> {
        let exact = data.exact(cx)?;
        let formula = Arc::new(Formula::fitted(cx, distance, &[exact])?);
        let rounds = exact.rounds();
        let magnitude = hunt::largest_magnitude(cx, formula.metric, &data.table)?;
        let binary =
            formula.gains_from_bits(queries.unwrap_or(usize::MAX)) && is_binary(cx, &data.table)?;
        let plan = Plan::new(
            cx,
            formula,
            &exact,
            Setting { ranking: true, by_products: false, binary, rounds },
        )?;
        let table = data.table.prepared(plan.prepare.as_deref());
        let descent = Descent::new(cx, &plan, &table, queries)?;
        let screen = match queries {
            _ if descent.is_some() => None,
            Some(..WORTH_SCREENING) => None,
            _ => Screen::new(cx, &plan, &table, queries.is_none_or(|count| count > hunt::BAND))?,
        };
        let keep = queries.is_none_or(|count| count >= WORTH_KEEPING && plan.prepare.is_some());
        let keep = keep && descent.is_none() && screen.is_none();
        let keep = keep && plan.kernel.is_some() && plan.origin.is_none();
        let packed = keep.then(|| Packed::new(cx, &table)).transpose()?;
        // Exact keys settle their own ties, and rounded rows may only seem to repeat.
        let ties_cost = plan.slack.is_some() && !rounds && data.table.width() > 0;
        let repeats = if ties_cost { Repeats::new(cx, &data.table, queries)? } else { None };
        Ok(Self { plan, rounds, binary, magnitude, descent, screen, packed, repeats })
    }

    pub(super) fn knn(
        &self,
        cx: &Cx<'_>,
        (x, data): Sides<'_, T>,
        k: usize,
        (distances, indices): (&mut [T], &mut [i64]),
    ) -> Result<()> {
        if indices.is_empty() {
            return Ok(());
        }
        self.hunt(cx, x, data, Goal::Nearest(k), &mut |hunt| match &hunt.flipped {
            Some(flipped) => across::nearest(hunt, flipped, k, (distances, indices)),
            None => answers::nearest(hunt, k, distances, indices),
        })
    }

    pub(super) fn radius(
        &self,
        cx: &Cx<'_>,
        (x, data): Sides<'_, T>,
        radius: f64,
    ) -> Result<Matches<T>> {
        let goal = Goal::Within(radius.cast::<T>().cast());
        self.hunt(cx, x, data, goal, &mut |hunt| Matches::find(hunt))
    }

    fn hunt<R>(
        &self,
        cx: &Cx<'_>,
        x: Option<Points<'_, T>>,
        data: Points<'_, T>,
        goal: Goal,
        answer: &mut dyn FnMut(&Hunt<'_, T>) -> Result<R>,
    ) -> Result<R> {
        // Neighbours are measured row by row, so few rows that are read often had better lie so.
        let (len, count) = (data.table.len(), x.map_or(data.table.len(), |x| x.table.len()));
        let reads = goal.count().unwrap_or(0).saturating_mul(count);
        let is_few = len.saturating_mul(data.table.width()) <= MOST_COPIED / size_of::<T>()
            && len / READS_PER_COPY < reads;
        let copy = if is_few && !self.rounds { data.gathered(cx)? } else { None };
        let data = copy.as_ref().map_or(Ok(data), Gathered::points)?;
        let y = data.exact_again(self.rounds);
        let queries = x.map_or(Ok(y), |x| x.exact(cx))?;
        let formula = &self.plan.formula;
        // Some queries need a plan of their own, and so can use nothing that was prepared.
        let rounds = queries.rounds() && !self.rounds && !formula.tolerates_rounding();
        let is_unfit = rounds || self.binary && x.is_some() && !is_binary(cx, &queries.table)?;
        let setting = Setting {
            ranking: true,
            by_products: false,
            binary: false,
            rounds: rounds || self.rounds,
        };
        let own = is_unfit.then(|| Plan::new(cx, formula.clone(), &y, setting)).transpose()?;
        let plan = own.as_ref().unwrap_or(&self.plan);
        let shifted = [plan.shifted(&queries), plan.shifted(&y)];
        let tables = [&x.as_ref().unwrap_or(&data).table, &data.table];
        let [x_table, y_table] = [0, 1].map(|side| plan.table(tables[side], &shifted[side]));
        let mut sweep = plan.sweep(cx, x_table, y_table);
        if let (Some(packed), None) = (&self.packed, &own) {
            sweep = sweep.with_packed(packed.panels());
        }
        let is_plain = x.is_some() && self.descent.is_none();
        let is_plain = is_plain && (self.screen.is_none() || formula.width <= NARROW);
        let suits = |k| is_plain && across::suits(plan, x_table.len(), &y_table, k);
        let flipped = (goal.count().is_some_and(suits))
            .then(|| plan.sweep(cx, y_table, x_table).always_packed());
        let largest_first = formula.metric == Metric::InnerProduct && goal.count().is_some();
        answer(&Hunt {
            job: Job { cx, plan, sweep: &sweep, x: &queries, y: &y },
            flipped: flipped.as_ref().map(|sweep| Job { cx, plan, sweep, x: &y, y: &queries }),
            screen: self.screen.as_ref().filter(|_| own.is_none()),
            descent: self.descent.as_ref().filter(|_| own.is_none()),
            repeats: self.repeats.as_ref(),
            goal,
            sign: if largest_first { -1.0 } else { 1.0 },
            magnitude: self.magnitude,
            leave_one_out: x.is_none(),
        })
    }
}
