//! A run of sliding sums of products, and the choice of how to compute them.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::blocks::Blocks;
use super::direct::{MOST_TAPS, widths};
use super::series::{STRETCH, Series};
use crate::Element;
use crate::simd::{Float, Level};

/// The most spans that taps are cut into at once, which bounds the rounding in adding them up.
const MOST_SPANS: usize = 64;

/// Output `k` is the sum of `signal[first + k + j] * taps[j]` over the `j` where both exist.
#[derive(Clone, Copy)]
pub struct Sums<'a, W> {
    pub signal: Series<'a, W>,
    pub taps: Series<'a, W>,
    pub first: isize,
    /// The inputs are integers, so small that a transform's results round to the exact sums.
    pub integral: bool,
}

/// How a run of sums is computed.
#[derive(Clone, Copy)]
pub enum Way {
    Direct,
    Transform(Blocks),
}

impl<'a, W: Float> Sums<'a, W> {
    /// The lags of `a` against `v` from `first`. The shorter one serves as the taps.
    pub fn new(a: Series<'a, W>, v: Series<'a, W>, first: isize) -> Self {
        if v.len <= a.len {
            return Self { signal: a, taps: v, first, integral: false };
        }
        let first = first.saturating_add((v.len - a.len) as isize);
        Self { signal: v.reversed(), taps: a.reversed(), first, integral: false }
    }

    /// The same sums, numbered from `output`.
    pub fn from(&self, output: usize) -> Self {
        Self { first: self.first.saturating_add_unsigned(output), ..*self }
    }

    fn with_taps(&self, start: usize, end: usize) -> Self {
        Self { taps: self.taps.part(start..end), ..self.from(start) }
    }

    /// Without the taps that meet only padding in the first `count` outputs.
    pub fn clipped(&self, count: usize) -> Self {
        let meeting =
            self.taps.within(1 - self.first - count as isize, self.signal.len + count - 1);
        self.with_taps(meeting.start, meeting.end)
    }

    /// Writes the first outputs.
    pub fn solve(&self, cx: &Cx<'_>, out: &mut [W]) -> Result<()> {
        let place =
            |lag: isize| lag.saturating_sub(self.first).clamp(0, out.len() as isize) as usize;
        let (start, end) = (place(1 - self.taps.len as isize), place(self.signal.len as isize));
        let (out, after) = out.split_at_mut(end);
        let (before, out) = out.split_at_mut(start);
        for apart in [before, after].into_iter().filter(|apart| !apart.is_empty()) {
            cx.for_each(apart.chunks_mut(STRETCH), |zeros| {
                zeros.fill(W::zero());
                Ok(())
            })?;
        }
        if out.is_empty() {
            return Ok(());
        }
        let sums = self.from(start).clipped(out.len());
        sums.solve_by(cx, sums.way(cx.simd(), out.len(), 1.0), out)
    }

    /// Estimated nanoseconds for `count` direct sums.
    pub fn direct_cost(&self, level: Level, count: usize) -> f64 {
        let (lanes, tile) = widths::<W>(level);
        let vectors = (count as f64 * 3.0).min((count + tile / 2) as f64) / lanes as f64;
        0.15 * vectors * self.taps.len as f64
    }

    /// Whether a transform is worth considering for `count` outputs.
    pub fn may_transform(&self, count: usize) -> bool {
        self.taps.len.min(count) > 64
    }

    /// The quicker way for `count` outputs, if transforms took `handicap` times as long.
    pub fn way(&self, level: Level, count: usize, handicap: f64) -> Way {
        if !self.may_transform(count) {
            return Way::Direct;
        }
        let direct = self.direct_cost(level, count);
        if direct < Blocks::LEAST_COST {
            return Way::Direct;
        }
        let span = self.span(true, count);
        let blocks = Blocks::cheapest(count, span);
        let cost = blocks.cost(count, span) * self.taps.len.div_ceil(span) as f64;
        // Checking its results makes a transform dearer.
        if 1.15 * handicap * cost < direct { Way::Transform(blocks) } else { Way::Direct }
    }

    /// How many taps one way takes at a time.
    fn span(&self, transformed: bool, count: usize) -> usize {
        let longest = match transformed {
            true => (4 * count).next_power_of_two().max(1 << 13) - count + 1,
            false => MOST_TAPS,
        };
        let len = self.taps.len;
        if len <= longest { len } else { len.div_ceil(len.div_ceil(longest)) }
    }

    pub fn solve_by(&self, cx: &Cx<'_>, way: Way, out: &mut [W]) -> Result<()> {
        let span = self.span(matches!(way, Way::Transform(_)), out.len());
        if span < self.taps.len {
            return self.in_spans(cx, way, span, out);
        }
        match way {
            Way::Direct => self.directly(cx, out),
            Way::Transform(blocks) => self.by_transform(cx, blocks, out),
        }
    }

    /// Sums each span of the taps on its own, and then adds up the spans.
    fn in_spans(&self, cx: &Cx<'_>, way: Way, shortest: usize, out: &mut [W]) -> Result<()> {
        let (len, count) = (self.taps.len, out.len());
        let span = shortest * len.div_ceil(shortest * MOST_SPANS);
        let mut partials = cx.recycled::<W>(len.div_ceil(span) * count)?;
        let spans_in_task = match way {
            Way::Direct => ((1 << 18) / span / count).max(1),
            Way::Transform(_) => 1,
        };
        cx.for_each(partials.chunks_mut(spans_in_task * count).enumerate(), |(task, partials)| {
            for (index, partial) in (task * spans_in_task..).zip(partials.chunks_mut(count)) {
                self.with_taps(index * span, len.min((index + 1) * span))
                    .solve_span(cx, way, partial)?;
            }
            Ok(())
        })?;
        cx.for_each(out.chunks_mut(STRETCH / 8).enumerate(), |(task, out)| {
            let first = task * (STRETCH / 8);
            for (index, out) in (first..).zip(&mut *out) {
                let spans = partials[index..].iter().step_by(count);
                *out = spans.map(|partial| partial.cast::<f64>()).sum::<f64>().cast();
            }
            self.from(first).mend_extremes(cx, out)
        })
    }

    fn solve_span(&self, cx: &Cx<'_>, way: Way, out: &mut [W]) -> Result<()> {
        match way {
            Way::Direct => self.solve_by(cx, way, out),
            Way::Transform(_) => self.solve(cx, out),
        }
    }
}
