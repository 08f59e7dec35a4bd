//! The careful formulas on sparse rows.
//!
//! Two rows become short dense ones, with a coordinate for each column that either holds. One more
//! coordinate, zero in both, stands for all the other columns and bears their weight.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::rows::{Row, Side, resize};
use super::spread;
use crate::distance::careful::{measure, normalise, total};
use crate::distance::{Distance, Formula, Metric};
use crate::simd::Level;

/// A formula, with what it takes to sum up the columns that a pair lacks.
pub(super) struct Columns {
    pub(super) formula: Formula,
    pub(super) total_weight: f64,
    /// A binary tree of the weights' sums, for the metrics that count zeros. Node 1 is its root.
    tree: Option<Scratch<f64>>,
    /// How many columns have no positive deviation. Without deviations, seuclidean has only such.
    flat: usize,
}

impl Columns {
    /// Estimates a missing `V` from all the rows of `samples`.
    pub(super) fn new(cx: &Cx<'_>, distance: &Distance, samples: &[Side<'_>]) -> Result<Self> {
        let width = samples[0].width();
        let (mut formula, mut tree, mut flat) = (Formula::new(distance, width), None, 0);
        if formula.metric == Metric::SEuclidean {
            if formula.deviations.is_none() {
                formula.deviations = spread::deviations(cx, samples)?;
            }
            let count = |all: &Vec<f64>| all.iter().filter(|&&one| is_flat(one)).count();
            flat = formula.deviations.as_ref().map_or(width, count);
        }
        if let Some(weights) = formula.weights.as_ref().filter(|_| counts_zeros(formula.metric)) {
            let sums = tree.insert(cx.recycled::<f64>(2 * width)?);
            sums[width..].copy_from_slice(weights);
            (1..width).rev().for_each(|node| sums[node] = sums[2 * node] + sums[2 * node + 1]);
        }
        Ok(Self { total_weight: formula.total_weight(), formula, tree, flat })
    }

    /// Whether a deviation of zero or NaN leaves no distance finite.
    pub(super) fn has_flat(&self) -> bool {
        self.flat > 0
    }

    /// The weight of all but `columns`, which weigh `inside` together.
    fn weight_outside(&self, columns: &[usize], inside: f64) -> f64 {
        let (width, rest) = (self.formula.width, self.total_weight - inside);
        let Some(sums) = &self.tree else { return (width - columns.len()) as f64 };
        if rest > inside {
            return rest;
        }
        let starts = std::iter::once(0).chain(columns.iter().map(|column| column + 1));
        let gaps = starts.zip(columns.iter().chain([&width])).map(|(start, &end)| {
            let (mut low, mut high, mut sum) = (start + width, end + width, 0.0);
            while low < high {
                sum += if low % 2 == 1 { sums[low] } else { 0.0 };
                sum += if high % 2 == 1 { sums[high - 1] } else { 0.0 };
                (low, high) = (low.div_ceil(2), high / 2);
            }
            sum
        });
        gaps.sum()
    }

    /// Makes `short` the formula for a coordinate that stands for the rest, then `columns`.
    pub(super) fn narrow(&self, columns: &[usize], short: &mut Formula) -> Result<()> {
        let Formula { metric, width, weights, deviations, .. } = &self.formula;
        short.width = columns.len() + 1;
        let gather = |short: &mut Vec<f64>, all: &Option<Vec<f64>>, otherwise: f64| -> Result<()> {
            resize(short, columns.len() + 1)?;
            for (value, &column) in short[1..].iter_mut().zip(columns) {
                *value = all.as_ref().map_or(otherwise, |all| all[column]);
            }
            Ok(())
        };
        if weights.is_some() || counts_zeros(*metric) {
            let short = short.weights.get_or_insert_default();
            gather(short, weights, 1.0)?;
            let is_counted = counts_zeros(*metric) && columns.len() < *width;
            short[0] =
                if is_counted { self.weight_outside(columns, total(&short[1..])) } else { 0.0 };
        }
        if *metric == Metric::SEuclidean {
            let short = short.deviations.get_or_insert_default();
            gather(short, deviations, 0.0)?;
            let covered = short[1..].iter().filter(|&&one| is_flat(one)).count();
            short[0] = f64::from(covered == self.flat);
        }
        Ok(())
    }

    /// A formula for [`narrow`](Self::narrow) to fill in.
    pub(super) fn blank(&self) -> Formula {
        Formula::new(&Distance::from(self.formula.metric).p(self.formula.p), 0)
    }
}

fn is_flat(deviation: f64) -> bool {
    deviation == 0.0 || deviation.is_nan()
}

/// Whether the columns where both rows are zero change the distance.
fn counts_zeros(metric: Metric) -> bool {
    use Metric::*;
    matches!(metric, Correlation | Hamming | RussellRao | RogersTanimoto | Yule | NanEuclidean)
}

/// Reads pairs of rows and measures them.
pub(super) struct Union {
    short: Formula,
    rows: [Row; 2],
    columns: Vec<usize>,
    memory: Vec<f64>,
    /// The distance between two empty rows, which very sparse data asks for again and again.
    between_empty: Option<f64>,
}

impl Union {
    pub(super) fn new(all: &Columns) -> Self {
        let (rows, columns, memory) = Default::default();
        Self { short: all.blank(), rows, columns, memory, between_empty: None }
    }

    /// The distance from row `i` of one side to row `j` of another.
    pub(super) fn distance(
        &mut self,
        level: Level,
        all: &Columns,
        pair: [(&Side<'_>, usize); 2],
    ) -> Result<f64> {
        for ((side, index), row) in pair.into_iter().zip(&mut self.rows) {
            side.read(level, index, row)?;
        }
        let [a, b] = &self.rows;
        let most = a.columns.len() + b.columns.len();
        if let (0, Some(distance)) = (most, self.between_empty) {
            return Ok(distance);
        }
        resize(&mut self.columns, most)?;
        resize(&mut self.memory, 6 * (most + 1))?;
        self.memory[..4 * (most + 1)].fill(0.0);
        let mut rooms = self.memory.chunks_exact_mut(most + 1);
        let rooms = [(); 6].map(|()| rooms.next().unwrap_or_default());
        let (mut next, mut len) = ([0, 0], 0);
        while next[0] + next[1] < most {
            let heads = [0, 1]
                .map(|side| self.rows[side].columns.get(next[side]).map_or(usize::MAX, |&at| at));
            self.columns[len] = heads[0].min(heads[1]);
            len += 1;
            for (side, row) in self.rows.iter().enumerate() {
                let is_taken = heads[side] <= heads[1 - side];
                let taken =
                    |all: &[f64]| all.get(next[side]).filter(|_| is_taken).map_or(0.0, |&one| one);
                (rooms[2 * side][len], rooms[2 * side + 1][len]) =
                    (taken(&row.values), taken(&row.rests));
                next[side] += usize::from(is_taken);
            }
        }
        all.narrow(&self.columns[..len], &mut self.short)?;
        let [x, x_rest, y, y_rest, gaps, work] = rooms.map(|room| &mut room[..=len]);
        let rounds = pair.map(|(side, _)| side.rounds());
        normalise(&self.short, x, rounds[0].then_some(x_rest), work);
        normalise(&self.short, y, rounds[1].then_some(y_rest), work);
        let rooms = [x, x_rest, y, y_rest, gaps, work];
        let (distance, _) = measure(&self.short, rooms, rounds.contains(&true));
        self.between_empty = self.between_empty.or((most == 0).then_some(distance));
        Ok(distance)
    }
}
