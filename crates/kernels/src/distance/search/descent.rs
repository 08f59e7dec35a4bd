//! Search in few dimensions: each query descends a k-d tree, and skips the boxes beyond its limit.

use std::array::from_fn;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::gauge::Gauge;
use super::seeker::{Goal, Measure, Seeker};
use crate::Element;
use crate::distance::Metric;
use crate::distance::bounds::tolerance;
use crate::distance::measure::Entry;
use crate::distance::plan::Plan;
use crate::pair::{Block, GROUP, Kernel, Node, Rows, Table, Tree};
use crate::simd::{Float, Level};

/// The widest rows that a tree may help with.
const MAX_WIDTH: usize = 16;
/// The fewest rows of data that a tree helps with.
const LEAST_ROWS: usize = 2048;
/// About how many leaves a sweep covers in the time that a descent takes for one.
const LEAF_COST: usize = 10;

/// A lower bound on a key, from the gaps between a query and a box.
#[derive(Clone, Copy)]
enum Norm<T> {
    Sum,
    Largest,
    /// The Euclidean length, or its square, times a factor.
    Squares {
        factor: T,
        root: bool,
    },
}

/// A k-d tree over the prepared data, with the bound that suits the metric.
pub(super) struct Descent<T> {
    tree: Tree<T>,
    norm: Norm<T>,
    /// A factor for each coordinate, padded with zeros.
    scales: Vec<[T; 4]>,
    tagged: bool,
    /// Whether the keys are the squares of the distances.
    squared: bool,
}

impl<T: Float> Descent<T> {
    /// The tree for the prepared `data`, if it should pay for this many `queries`.
    pub(super) fn new(
        cx: &Cx<'_>,
        plan: &Plan<T>,
        data: &Table<'_, T>,
        queries: Option<usize>,
    ) -> Result<Option<Self>> {
        use Metric::*;
        let (formula, width) = (&plan.formula, data.width());
        // In more dimensions a tree may turn out useless, so building it must cost little.
        let pays = queries.is_none_or(|count| count >= if width <= 4 { 768 } else { 8192 });
        let squares = |factor: f64, root| Norm::Squares { factor: factor.cast(), root };
        let (Some(kernel), None) = (&plan.kernel, &formula.custom) else { return Ok(None) };
        let norm = match formula.metric {
            _ if plan.origin.is_some() => return Ok(None),
            _ if !pays || width > MAX_WIDTH || data.len() < LEAST_ROWS => return Ok(None),
            Euclidean | SEuclidean | Mahalanobis | Haversine => squares(1.0, !plan.squared),
            SqEuclidean => squares(1.0, false),
            Cosine | Correlation => squares(0.5, false),
            Hellinger => squares(0.5, true),
            // The root of a weight can be far outside the range that the weight is in.
            Minkowski if formula.p < 1.0 && formula.weights.is_some() => return Ok(None),
            Cityblock | Minkowski if formula.p <= 1.0 => Norm::Sum,
            Minkowski if formula.p < 2.0 => squares(1.0, true),
            Chebyshev | Minkowski => Norm::Largest,
            _ => return Ok(None),
        };
        let tagged = matches!(formula.metric, Mahalanobis | Haversine);
        let mut scales = vec![[T::zero(); 4]; width.div_ceil(4)];
        for (slot, scale) in
            scales.as_flattened_mut().iter_mut().zip(plan.scales(width - usize::from(tagged)))
        {
            *slot = scale.cast();
        }
        let Some(tree) = Tree::new(cx, data)? else { return Ok(None) };
        let (low, high) = tree.bounds(tree.root());
        let is_moderate = is_moderate(low) && is_moderate(high);
        let descent = Self { tree, norm, scales, tagged, squared: plan.squared };
        Ok((is_moderate && descent.helps(cx, kernel.as_ref(), data)?).then_some(descent))
    }

    /// Whether a few rows of the data find their own neighbours in well under the time of a sweep.
    fn helps(&self, cx: &Cx<'_>, kernel: &dyn Kernel<T>, data: &Table<'_, T>) -> Result<bool> {
        const PROBES: usize = 16;
        let (mut spare, mut buffer) = (cx.recycled(data.spare())?, cx.recycled(data.room(1))?);
        let (mut seeker, mut leaves) = (Seeker::new(cx.simd(), Goal::Nearest(8)), 0);
        for i in (0..PROBES).map(|probe| probe * (data.len() / PROBES)) {
            let query = data.rows(cx.simd(), i..i + 1, &mut spare, &mut buffer).row(0);
            seeker.start(Gauge::default(), usize::MAX)?;
            let measure = &mut |entries: &mut [Entry]| {
                entries.iter_mut().for_each(|entry| entry.0 = 0.0);
                Ok(())
            };
            leaves += self.seek((cx.simd(), kernel), query, Some(i), &mut seeker, measure)?;
        }
        Ok(leaves * 4 <= PROBES * self.budget())
    }

    /// The most leaves that a query visits: twice the time of a sweep.
    fn budget(&self) -> usize {
        (2 * self.tree.order().len() / GROUP / LEAF_COST).max(32)
    }

    /// The least key that a row in the box of `node` can have, to within the plan's slack.
    #[inline(always)]
    fn least_key(&self, query: &[[T; 4]], node: Node) -> T {
        let ((low, high), mut total) = (self.tree.bounds(node), [T::zero(); 4]);
        let sides = low.as_chunks::<4>().0.iter().zip(high.as_chunks::<4>().0);
        for ((low, high), (x, scale)) in sides.zip(query.iter().zip(&self.scales)) {
            let gap: [T; 4] =
                from_fn(|k| larger(larger(low[k] - x[k], x[k] - high[k]), T::zero()) * scale[k]);
            total = match self.norm {
                Norm::Sum => from_fn(|k| total[k] + gap[k]),
                Norm::Largest => from_fn(|k| larger(total[k], gap[k])),
                Norm::Squares { .. } => from_fn(|k| total[k] + gap[k] * gap[k]),
            };
        }
        let [a, b, c, d] = total;
        match self.norm {
            Norm::Sum => a + c + (b + d),
            Norm::Largest => larger(larger(a, c), larger(b, d)),
            Norm::Squares { factor, root } => {
                // A square that underflows may round up.
                let square =
                    larger(factor * (a + c + (b + d)) - T::min_positive_value(), T::zero());
                if root { square.sqrt() } else { square }
            }
        }
    }

    /// Feeds `seeker` every leaf that may matter to the prepared `query`, or has it give up.
    ///
    /// The row `skipped` is left out. Returns the number of leaves visited.
    pub(super) fn seek(
        &self,
        (level, kernel): (Level, &dyn Kernel<T>),
        query: &[T],
        skipped: Option<usize>,
        seeker: &mut Seeker,
        measure: &mut Measure<'_>,
    ) -> Result<usize> {
        let (root, order) = (self.tree.root(), self.tree.order());
        let (budget, mut leaves) = (if is_moderate(query) { self.budget() } else { 0 }, 0);
        let mut padded = [[T::zero(); 4]; MAX_WIDTH / 4];
        padded.as_flattened_mut()[..query.len()].copy_from_slice(query);
        // Rows that are rounded images may each be off by a share of their tag.
        let tag = query.len() - 1;
        let tags = (query[tag] + self.tree.bounds(root).1[tag]).cast::<f64>();
        let blur = if self.tagged { tags * tolerance::<T>() } else { 0.0 };
        let (mut waiting, mut count) = ([(T::zero(), root); usize::BITS as usize], 1);
        'nodes: while count > 0 {
            count -= 1;
            let ((mut least, mut node), limit) = (waiting[count], seeker.limit() + blur);
            loop {
                if least.cast::<f64>() > limit {
                    continue 'nodes;
                }
                let Some([low, high]) = node.children() else { break };
                let (low, high) =
                    ((self.least_key(&padded, low), low), (self.least_key(&padded, high), high));
                ((least, node), waiting[count]) =
                    if high.0 < low.0 { (high, low) } else { (low, high) };
                count += usize::from(waiting[count].0.cast::<f64>() <= limit);
            }
            if leaves == budget || seeker.gave_up() {
                seeker.give_up();
                return Ok(leaves);
            }
            leaves += 1;
            let (rows, mut keys) = (&order[node.rows()], [T::nan(); GROUP]);
            let leaf = Block::Panels(self.tree.panels().slice(node.rows()));
            let trusted =
                kernel.run(level, Rows::new(query, 1, query.len()), leaf, &mut [&mut keys]);
            if let Some(range) = kernel.trusted().filter(|_| !trusted) {
                for (key, &row) in keys.iter_mut().zip(rows) {
                    if !range.contains(key) && Some(row) != skipped {
                        let mut only = [(0.0, row)];
                        measure(&mut only)?;
                        *key = only[0].0.powi(1 + i32::from(self.squared)).cast();
                    }
                }
            }
            if let Some(own) = skipped
                .filter(|_| least == T::zero())
                .and_then(|own| rows.iter().position(|&row| row == own))
            {
                keys[own] = T::nan();
            }
            seeker.scan_group(&keys, rows, measure)?;
        }
        seeker.finish(measure).map(|()| leaves)
    }
}

/// The larger of two numbers that are not NaN, in one instruction.
#[inline(always)]
fn larger<T: Float>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

/// Whether the bounds on keys between such coordinates are sure not to overflow.
fn is_moderate<T: Float>(values: &[T]) -> bool {
    let most = if size_of::<T>() == 4 { 1e12 } else { 1e100 };
    values.iter().all(|value| value.cast::<f64>().abs() <= most)
}
