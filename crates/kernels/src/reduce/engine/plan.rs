//! Chooses, from the shape alone, which way to vectorise and how to cut the work.

use super::block::{VECTOR, WIDE};
use super::transpose::SQUARE;
use super::{ARRAYS, Split};

/// A plain sum of up to this many bytes is done sooner than another core can help.
pub const SERIAL: usize = 640 << 10;
/// How many times longer values take if they are copied first.
const COPYING: usize = 3;
/// The bytes in a chunk of the smallest parallel input, and of the largest.
pub const CHUNK: [usize; 2] = [128 << 10, 1 << 20];
/// The most bytes of states that wait to be merged.
const PENDING: usize = 8 << 20;
/// The bytes in a row that a narrow table is folded to.
const FOLDED: usize = 256;
/// Results with up to this many bytes of values are too short to vectorise along.
const SHORT: usize = 1024;
/// The least and the most bytes of a run that is taken with no stage between.
const BARE_RUN: [usize; 2] = [512, 16 << 10];
/// Narrow tables with this many rows are folded one by one. Lower ones are taken several at a time.
const TALL: usize = 512;
/// Tiles of fewer rows are made wider.
const LOW: usize = 16;
/// The bytes of a staged tile that stays in the first-level cache, and in the second-level.
const STAGED: [usize; 2] = [32 << 10, 256 << 10];
/// Results up to this many elements apart are read much as if they lay end to end.
const NEAR: isize = 4;
/// The most bytes of a staged run.
const STAGED_RUN: usize = 16 << 10;

/// Which way the vectors lie.
#[derive(Clone, Copy, PartialEq)]
pub enum Walk {
    /// A vector holds values of one result.
    Along,
    /// The same, for evenly spaced results that are each one run in place.
    AlongEach,
    /// The same, for runs so short that the lanes of several are merged together.
    AlongSeveral,
    /// A vector holds one value each of several results, from this many rows side by side.
    Across { fold: usize },
}

/// What the plan depends on, apart from the shape.
pub struct Costs {
    /// The bytes in a value, and in a state.
    pub size: usize,
    pub state_size: usize,
    /// The most rows in a tile, and the most values in a run.
    pub depth: usize,
    pub run: usize,
    /// Whether values are copied even where they lie end to end.
    pub staged: bool,
    /// Whether the statistic can walk [`Walk::AlongSeveral`], and takes tiles of any width.
    pub takes_runs: bool,
    /// The time that a byte takes, where that of a plain sum is 1.
    pub cost: usize,
}

pub struct Plan {
    pub walk: Walk,
    /// The most results that advance together.
    pub batch: usize,
    /// What a batch stops at each multiple of: the results in a line, or in a line of tables.
    pub cut_results: Option<usize>,
    /// Whether a batch is several narrow tables, each a line of results, that are read in place.
    pub in_tables: bool,
    /// Whether the values are read where they lie.
    in_place: bool,
    /// The most values of a result in one run or tile.
    pub block: usize,
    /// Whether a block stops at the end of a line of values.
    pub cut_values: bool,
    /// The results in a chunk.
    pub strip: usize,
    /// The values of each result in a chunk.
    pub part: usize,
}

impl Plan {
    /// Plans a reduction with at least one result and one value in each.
    pub fn new(split: &Split<ARRAYS>, costs: &Costs) -> Self {
        let (results, values) = (split.kept.count(), split.reduced.count());
        let results_closer = split.results_lie_closer();
        let short = values <= SHORT / costs.size && results >= SQUARE / 2;
        let (kept, reduced) = (&split.kept, &split.reduced);
        let even_runs = !costs.staged
            && reduced.line_len() == values
            && reduced.line_stride(0) == 1
            && (kept.line_len() >= SQUARE || kept.line_len() * costs.size >= VECTOR / 2);
        let whole_runs =
            (VECTOR / costs.size..=(WIDE / costs.size).min(costs.run / 8)).contains(&values);
        let bare_runs =
            (BARE_RUN[0] / costs.size..=costs.run.min(BARE_RUN[1] / costs.size)).contains(&values);
        let mut plan = if costs.takes_runs && even_runs && whole_runs {
            let batch = (CHUNK[0] / costs.size / values).next_multiple_of(VECTOR);
            Self {
                cut_results: Some(kept.line_len()),
                ..Self::whole(split, Walk::AlongSeveral, batch, values)
            }
        } else if even_runs && bare_runs {
            let batch = 2 * BARE_RUN[1] / costs.size / values;
            Self {
                cut_results: Some(kept.line_len()),
                ..Self::whole(split, Walk::AlongEach, batch, values)
            }
        } else if results > 1 && (results_closer || short) {
            Self::across(split, costs, results_closer)
        } else {
            Self::along(split, costs)
        };
        plan.cut(costs);
        plan
    }

    fn whole(split: &Split<ARRAYS>, walk: Walk, batch: usize, block: usize) -> Self {
        let (strip, part) = (split.kept.count(), split.reduced.count());
        Self {
            walk,
            batch: batch.min(strip),
            cut_results: None,
            in_tables: false,
            in_place: true,
            block,
            cut_values: false,
            strip,
            part,
        }
    }

    fn along(split: &Split<ARRAYS>, costs: &Costs) -> Self {
        let reduced = &split.reduced;
        let cut_values = reduced.line_len().saturating_mul(costs.size) >= WIDE;
        let in_place = cut_values && reduced.line_stride(0) == 1 && !costs.staged;
        let block = if in_place { costs.run } else { costs.run.min(STAGED_RUN / costs.size) };
        let batch = (CHUNK[0] / 4 / costs.size / reduced.count()).clamp(1, 64);
        Self { cut_values, in_place, ..Self::whole(split, Walk::Along, batch, block) }
    }

    fn across(split: &Split<ARRAYS>, costs: &Costs, results_closer: bool) -> Self {
        let Split { kept, reduced, .. } = split;
        let (size, line, values) = (costs.size, kept.line_len(), reduced.count());
        let dense_results = kept.line_stride(0) == 1;
        let alone = kept.count() <= line.max(VECTOR / size) || reduced.line_len() >= TALL;
        let dense_table = dense_results && reduced.line_stride(0) == line as isize && alone;
        if !dense_table && let Some(plan) = Self::in_tables(split, costs) {
            return plan;
        }
        let narrow = if dense_table { line } else { kept.count() };
        let fold = fold(narrow, reduced.line_len(), size);
        let (batch, cut_results, in_place) = if fold > 1 {
            (narrow, dense_table, dense_table && !costs.staged)
        } else if dense_results && line >= VECTOR / size && line * values >= 256 {
            let widest = match (costs.staged, values) {
                (true, _) if values > STAGED[1] / WIDE => WIDE / 4,
                // So few rows take little longer than a tile does to set up.
                (false, ..LOW) if costs.takes_runs => 4 * WIDE,
                _ => WIDE,
            };
            (even_share(line, widest / size, VECTOR / size), true, !costs.staged)
        } else if results_closer
            && (2..=NEAR).contains(&kept.line_stride(0).abs())
            && line * size >= WIDE / 2
        {
            // Memory is fetched far faster in long stretches of a row.
            (even_share(line, WIDE / size, VECTOR / size), true, false)
        } else {
            let whole_lines = dense_results && line * size <= FOLDED;
            let least = if results_closer && !whole_lines { FOLDED } else { VECTOR };
            let batch = (STAGED[0] / values).clamp(least, WIDE) / size;
            (whole_pieces(batch, if whole_lines { line } else { 1 }, size), false, false)
        };
        let rows =
            if in_place { costs.depth } else { costs.depth.min(STAGED[1] / (batch * fold * size)) };
        let plan = Self::whole(split, Walk::Across { fold }, batch, rows * fold);
        Self { cut_results: cut_results.then_some(line), cut_values: fold > 1, in_place, ..plan }
    }

    /// Reads narrow tables in place, one after the other. Idle lanes cost less than a copy.
    fn in_tables(split: &Split<ARRAYS>, costs: &Costs) -> Option<Self> {
        let Split { kept, reduced, .. } = split;
        let (size, line, values) = (costs.size, kept.line_len(), reduced.count());
        let (tables, step) = kept.tables(0);
        // Tables that share their rows' cache lines would each fetch them again.
        let apart =
            step >= reduced.line_stride(0).abs() && (reduced.line_len() == values || values <= 64);
        // The narrowest would leave too many lanes idle.
        let narrow = kept.line_stride(0) == 1 && (VECTOR / 4 + 1..FOLDED).contains(&(line * size));
        (narrow && !costs.staged && (kept.count() == line || apart)).then(|| {
            let batch = (CHUNK[0] / 2 / values).min(WIDE / 2) / size / line;
            let plan =
                Self::whole(split, Walk::Across { fold: 1 }, batch.max(1) * line, costs.depth);
            Self { cut_results: Some(tables * line), in_tables: true, ..plan }
        })
    }

    /// Cuts the results into strips and, where those are too few or too long, the values into parts.
    fn cut(&mut self, costs: &Costs) {
        let (results, values) = (self.strip, self.part);
        // A result costs about as much as a few more values.
        let per_result = values + 4;
        let total = results.saturating_mul(per_result);
        // Tiles and short runs are slower than one long run.
        let cost = costs.cost + if self.in_place { 1 } else { COPYING };
        if total <= SERIAL / cost / costs.size {
            return;
        }
        let least = (4 * CHUNK[0] / cost / costs.size).min(total.div_ceil(2));
        let chunk = (total / 64).clamp(least, CHUNK[1] / costs.size);
        let batches = chunk / per_result / self.batch;
        if batches > 0 || matches!(self.walk, Walk::AlongEach | Walk::AlongSeveral) {
            // An even number of equal strips keeps two threads equally busy.
            let all = results.div_ceil(self.batch);
            let strips = match all.div_ceil(batches.max(1)) {
                ..=5 => 2,
                strips => strips.next_multiple_of(2),
            };
            self.strip = all.div_ceil(strips) * self.batch;
            return;
        }
        self.strip = self.batch;
        let fold = if let Walk::Across { fold } = self.walk { fold } else { 1 };
        let worth_merging = 32 * fold * costs.state_size / costs.size;
        let parts = (values / (chunk / self.batch).max(worth_merging))
            .min(PENDING / costs.state_size / results);
        self.part = values.div_ceil(parts.max(1)).next_multiple_of(VECTOR * fold);
    }
}

/// The size of equal shares of `len`: at most `most`, and a multiple of `unit` if there are several.
fn even_share(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most)).next_multiple_of(unit).min(len)
}

/// About `batch` results: whole lines of `line`, and whole vectors too if that takes few more.
fn whole_pieces(batch: usize, line: usize, size: usize) -> usize {
    let lanes = SQUARE.max(VECTOR / size);
    let both = line * (lanes >> line.trailing_zeros().min(lanes.ilog2()));
    let unit = if both <= batch.max(2 * FOLDED / size) { both } else { line };
    batch.next_multiple_of(unit).min(WIDE / size / unit * unit)
}

/// How many rows of a table of `width` columns and `height` rows to lay side by side.
fn fold(width: usize, height: usize, size: usize) -> usize {
    if width >= FOLDED / size || width * height < 2048 {
        return 1;
    }
    // Each column of the folded table has a state to merge, which this many rows pay for.
    let most = (height / 128).max((VECTOR / size).div_ceil(width));
    let whole_vectors = (VECTOR / size) >> width.trailing_zeros().min((VECTOR / size).ilog2());
    let enough = (FOLDED / size).div_ceil(width);
    let aligned = enough.next_multiple_of(whole_vectors).min(most / whole_vectors * whole_vectors);
    if aligned > 0 && aligned * width * size <= WIDE / 2 { aligned } else { enough.min(most) }
}
