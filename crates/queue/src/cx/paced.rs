//! Loops over items of unknown cost, which find their own chunk size by the clock.
//!
//! The caller starts alone, in growing spans, so a loop that is over in a moment never pays for a
//! helper. Once it is shared, each thread sizes its spans to take about [`SPAN_TIME`].

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::scheduler::{self, Order, Turn};
use crate::{Cx, Result};

/// Long enough to hide the cost of claiming, short enough for cancellation and priorities.
const SPAN_TIME: Duration = Duration::from_micros(50);

/// Work that is shorter than this is not worth a helper.
const WORTH_SHARING: Duration = Duration::from_micros(2);

/// With fewer items for each thread than this, even timing one alone could cost too much.
const FEW_ITEMS: usize = 16;

/// How many times longer a span may be than the last. It bounds the harm of a cheap start.
const GROWTH: usize = 8;

/// A source of disjoint spans of a loop's items.
pub(crate) trait Spans {
    /// Ends the current span and begins another.
    fn next(&mut self) -> Result<Option<Range<usize>>>;
}

impl Cx<'_> {
    /// Covers `0..count` with spans, each given to just one of the calls of `work`.
    ///
    /// `items` is how often the user's body is called in all.
    pub(crate) fn paced(
        &self,
        count: usize,
        items: usize,
        work: &(dyn Fn(&mut dyn Spans) -> Result<()> + Sync),
    ) -> Result<()> {
        let (mut start, mut len) = (0, 1);
        if items >= FEW_ITEMS * self.threads() {
            let mut alone = Alone { count, span: 0..0, began: Instant::now() };
            work(&mut alone)?;
            (start, len) = (alone.span.end, alone.span.len());
            if let Some(meter) = self.meter {
                meter.total.fetch_add(start as u64, Relaxed);
                meter.done.fetch_add(start as u64, Relaxed);
            }
        }
        if start == count {
            return Ok(());
        }
        let threads = self.threads();
        scheduler::share(&self.cleared(), count - start, Order::BothEnds, false, &|turn| {
            work(&mut Shared { turn, start, len, threads, began: None })
        })
    }
}

/// The opening spans, which end once the rest looks worth sharing.
struct Alone {
    count: usize,
    span: Range<usize>,
    began: Instant,
}

impl Spans for Alone {
    fn next(&mut self) -> Result<Option<Range<usize>>> {
        let (done, left) = (self.span.end, self.count - self.span.end);
        if left == 0 {
            return Ok(None);
        }
        if done > 0 {
            // The first spans time little but the clock, so they predict nothing.
            let elapsed = self.began.elapsed();
            let predicted = || elapsed.as_secs_f64() * left as f64 / done as f64;
            if elapsed > WORTH_SHARING / 2 && predicted() > WORTH_SHARING.as_secs_f64() {
                return Ok(None);
            }
        }
        let len = whole_vectors((self.span.len() * GROWTH).min(self.count / 4).max(1));
        self.span = done..done + len.min(left);
        Ok(Some(self.span.clone()))
    }
}

/// One thread's spans of the shared part.
struct Shared<'a, 'turn> {
    turn: &'a mut Turn<'turn>,
    start: usize,
    len: usize,
    threads: usize,
    began: Option<Instant>,
}

impl Spans for Shared<'_, '_> {
    fn next(&mut self) -> Result<Option<Range<usize>>> {
        let mut shortest = 1;
        if let Some(began) = self.began {
            let per_second = self.len as f64 / began.elapsed().as_secs_f64();
            let fitting = |time: Duration| (per_second * time.as_secs_f64()) as usize;
            self.len = fitting(SPAN_TIME).min(self.len.saturating_mul(GROWTH));
            shortest = fitting(WORTH_SHARING / 2);
        }
        // Spans shrink towards the end, so that the threads finish together.
        let fair = self.turn.remaining() / (2 * self.threads);
        let span = self.turn.claim(whole_vectors(self.len.min(fair.max(shortest)).max(1)))?;
        self.began = Some(Instant::now());
        Ok(span.map(|span| {
            self.len = span.len();
            self.start + span.start..self.start + span.end
        }))
    }
}

/// Rounds a long span down, so that a vectorised loop has no scalar tail.
fn whole_vectors(len: usize) -> usize {
    const UNROLLED: usize = 64;
    if len > UNROLLED { len - len % UNROLLED } else { len }
}
