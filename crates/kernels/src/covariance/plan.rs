//! How a triangle of products is cut into tasks, and which register tile they use.

use quernel_queue::Cx;

use super::Variables;
use super::squares::LINE;
use crate::effort::tasks;
use crate::packing::lanes;
use crate::simd::has_spare_adders;

/// The most panels along a tile.
const SIDE: usize = 48;
/// The most terms that a lane adds up in a row. Odd, so that panels do not evict each other.
const RUN: usize = 127;
/// The lines of a block of rows that stay in the first-level cache.
const CACHED: usize = 512;
/// The most variables whose vectors run along the observations.
const MOST_DOTTED: usize = 128;
/// The panels that pay for balancing each other.
const FEWEST_PAIRED: usize = 24;
/// The most blocks that one running sum takes in.
const LONGEST_SPAN: usize = 128;

/// The register tile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Dots,
    Squares,
    Paired,
}

/// How the work is cut.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// The panels along a tile, and the tiles along the matrix.
    pub side: usize,
    pub across: usize,
    /// The observations in a block, and in a span.
    pub block: usize,
    pub span: usize,
    pub spans: usize,
    pub method: Method,
}

impl Plan {
    pub fn new(cx: &Cx<'_>, variables: &Variables<'_>) -> Self {
        let (len, observations) = (variables.len, variables.observations);
        let panels = len.div_ceil(LINE);
        let pairs = panels >= FEWEST_PAIRED
            && observations > RUN
            && lanes::<f64>(cx.simd()) == LINE
            && has_spare_adders(cx.simd());
        // Either way, the other layout has to be transposed.
        let by_dots = observations > RUN
            && match variables.is_columnar() {
                true => len <= 6 || len < 48 && (1..=3).contains(&(len % LINE)),
                false => len <= MOST_DOTTED.min(observations / 4),
            };
        let method = match (by_dots, pairs) {
            (true, _) => Method::Dots,
            (_, true) => Method::Paired,
            _ => Method::Squares,
        };
        let cycles = if by_dots { len * (len + 24) / 4 } else { 16 * panels * (panels + 4) };
        let wanted = tasks(cycles.saturating_mul(observations) / 30);
        // A second span costs a pass over the triangle, and a second tile one over the variables.
        let is_halved = wanted > 1 && observations < 16 * panels && !by_dots;
        let across = panels.div_ceil(SIDE).max(1 + usize::from(is_halved));
        let tiles = across * (across + 1) / 2;
        let spans = match wanted.div_ceil(tiles) {
            1 => 1,
            spans if across > 1 => spans.min(observations / 1024).max(1),
            spans => 2 * (spans / 2).min(observations / (64 * panels)).max(1),
        };
        let longest = match by_dots {
            true => (CACHED / len).clamp(31, RUN * lanes::<f64>(cx.simd()) / LINE) * LINE,
            false => RUN,
        };
        let span = observations.div_ceil(spans).min(LONGEST_SPAN * longest);
        let block = span.div_ceil(span.div_ceil(longest));
        // An odd number of cache lines keeps rows and panels from evicting each other.
        let block = if by_dots { (block.div_ceil(LINE) | 1) * LINE } else { block | 1 };
        let (side, spans) = (panels.div_ceil(across), observations.div_ceil(span));
        Self { side, across: panels.div_ceil(side), block, span, spans, method }
    }

    /// The squares of a tile, and then those that hold a sum for each of its rows.
    pub fn squares(&self) -> [usize; 2] {
        let Self { side, across, .. } = *self;
        [if across == 1 { side * (side + 1) / 2 } else { side * side }, side.div_ceil(LINE)]
    }

    /// Where a row of squares starts in a tile.
    #[inline(always)]
    pub fn row(&self, down: usize, on_diagonal: bool) -> usize {
        if on_diagonal { down * (down + 1) / 2 } else { down * self.side }
    }
}
