//! Selection in long lanes without copying them.
//!
//! A sample gives two keys that almost surely bracket each quantile. One pass counts what lies
//! outside each bracket and collects the little that lies inside, and the answer is selected there.
//! The counts show whether a bracket held. A lane where one did not is taken whole after all.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use quernel_queue::Result;
use quernel_queue::backend::Recycle;
use smallvec::SmallVec;

use super::filter::{Bracket, Counts, filter};
use super::job::{Job, ROW_TILE, TASK, tasks};
use super::key::Key;
use super::method::Targets;
use super::place::{Wanted, place};
use super::results::Batch;
use crate::layout::pieces;

/// Shorter lanes are quicker to copy.
pub const SHORTEST: usize = 1 << 15;
/// Each bracket costs a pass through the cache, and past this many a copy is quicker.
const MOST_BRACKETS: usize = 16;
/// A bracket's half-width, in standard deviations of a sample's rank.
const SPREAD: f64 = 3.5;

/// Where in a sorted sample of `count` keys a bracket's ends lie. They may lie outside it.
type Span = (i64, i64);

/// Ascending and disjoint spans that cover the quantiles `q`.
fn spans(q: &[f64], count: usize) -> SmallVec<[Span; 4]> {
    let around = |&q: &f64| {
        let centre = q * count as f64;
        let margin = SPREAD * (centre * (1.0 - q)).sqrt() + 4.0;
        ((centre - margin) as i64 - 1, (centre + margin) as i64)
    };
    let mut spans: SmallVec<[Span; 4]> = SmallVec::new();
    for (mut low, mut high) in q.iter().map(around) {
        spans.retain(|&mut (first, last)| {
            let apart = last < low || high < first;
            if !apart {
                (low, high) = (low.min(first), high.max(last));
            }
            apart
        });
        spans.insert(spans.partition_point(|span| span.0 < low), (low, high));
    }
    spans
}

impl<K: Key> Job<'_, K> {
    /// The size that balances the sample's cost against that of what the brackets let through.
    fn sample_len(&self) -> usize {
        ((self.len as f64).cbrt().powi(2) / 4.0).min(1e5) as usize
    }

    pub fn suits_brackets(&self) -> bool {
        if self.len < SHORTEST || self.request.q.len() > 8 * MOST_BRACKETS {
            return false;
        }
        let count = self.sample_len();
        let spans = spans(self.request.q, count);
        let covered: i64 = spans.iter().map(|(low, high)| high - low).sum();
        // What is inside is kept as keys, which may be wider than the values.
        let widening = size_of::<K>() / self.lanes.bits.stored();
        spans.len() <= MOST_BRACKETS && covered as usize * widening <= count * 2 / 5
    }

    pub fn by_brackets(&self, out: &mut [u8]) -> Result<()> {
        let groups = tasks(out, self.row_group(), self.lane_bytes());
        self.cx.for_each(groups, |(lanes, out)| self.select_bracketed(lanes, out))
    }

    fn select_bracketed(&self, lanes: Range<usize>, out: &mut [u8]) -> Result<()> {
        let cx = self.cx;
        let brackets = self.brackets(lanes.clone())?;
        let mut kept = cx.recycled(brackets.iter().map(|bracket| bracket.room).sum())?;
        let counts = self.sift(lanes.clone(), &brackets, &mut kept)?;

        let (mut inside, mut counts) = (&mut kept[..], &counts[..]);
        let by_lane = brackets.chunk_by(|a, b| a.lane == b.lane).map(|brackets| {
            let room = brackets.iter().map(|bracket| bracket.room).sum();
            let inside = inside.split_off_mut(..room).unwrap_or_default();
            (brackets, counts.split_off(..brackets.len()).unwrap_or_default(), inside)
        });
        let by_lane: SmallVec<[_; 1]> = by_lane.collect();
        let by_lane = by_lane.into_iter().zip(out.chunks_mut(self.lane_bytes()));
        let missed = Mutex::new(Vec::new());
        cx.for_each(by_lane, |((brackets, counts, inside), out)| {
            if !self.settle(brackets, counts, inside, out)? {
                missed.lock().unwrap_or_else(PoisonError::into_inner).push((brackets[0].lane, out));
            }
            Ok(())
        })?;
        drop(kept);
        let missed = missed.into_inner().unwrap_or_else(PoisonError::into_inner);
        cx.for_each(missed.into_iter(), |(lane, out)| self.by_whole_lanes(lane, out))
    }

    /// At least one bracket for each lane, in order.
    fn brackets(&self, lanes: Range<usize>) -> Result<Vec<Bracket<K>>> {
        let (coding, count) = (self.lanes.bits.coding, self.sample_len());
        let pitch = count.next_multiple_of(K::LINE);
        let mut samples = self.cx.recycled(pitch * lanes.len())?;
        self.lanes.read_sample(lanes.clone(), count, &mut samples, pitch);
        let mut brackets = Vec::new();
        for (lane, sample) in lanes.zip(samples.chunks_mut(pitch)) {
            let sample = &mut sample[..count];
            let nans = coding.encode_all(self.lanes.level, sample);
            if nans > 0 && !self.request.skip_nan {
                brackets.push(Bracket {
                    lane,
                    low: coding.top,
                    high: coding.top,
                    tied: false,
                    room: 0,
                });
                continue;
            }
            let ranks = 0..(count - nans) as i64;
            let spans = spans(self.request.q, count - nans);
            let ends = spans.iter().flat_map(|&(low, high)| [low, low + 1, high - 1, high]);
            let ends: SmallVec<[i64; 8]> = ends.filter(|end| ranks.contains(end)).collect();
            place(self.cx, sample, Wanted::Ranks(&ends))?;
            let end = |rank: i64| ranks.contains(&rank).then(|| sample[rank as usize]);
            brackets.extend(spans.iter().map(|&(low, high)| {
                let expected = (high - low) as f64;
                let share = (expected + (SPREAD + 1.0) * expected.sqrt() + 4.0) / count as f64;
                Bracket {
                    lane,
                    low: end(low).unwrap_or(K::LOWEST),
                    high: end(high).unwrap_or(coding.top),
                    tied: [(low, low + 1), (high, high - 1)]
                        .iter()
                        .any(|&(at, next)| end(at).is_none() || end(at) == end(next)),
                    room: (share.min(1.0) * self.len as f64) as usize,
                }
            }));
        }
        Ok(brackets)
    }

    /// Counts for each bracket, and collects what is inside it in its room of `inside`.
    fn sift(
        &self,
        lanes: Range<usize>,
        brackets: &[Bracket<K>],
        mut inside: &mut [K],
    ) -> Result<Vec<Counts>> {
        let (cx, level, coding) = (self.cx, self.lanes.level, self.lanes.bits.coding);
        let mut room = |len| inside.split_off_mut(..len).unwrap_or_default();
        let tallies: Vec<_> =
            brackets.iter().map(|it| Mutex::new((Counts::default(), room(it.room)))).collect();
        let step = (ROW_TILE / size_of::<K>() / lanes.len()).clamp(1024, TASK) / K::LINE * K::LINE;
        let in_place = self.lanes.in_place(lanes.start, 0..0).is_some();
        // An odd number of lines keeps the rows out of each other's cache sets.
        let pitch = step | K::LINE;
        let tile_len = if in_place { 0 } else { pitch * lanes.len() };
        let sift_step = |space: &mut [K], elements: Range<usize>| {
            let (tile, found) = space.split_at_mut(tile_len);
            if !in_place {
                self.lanes.read_rows(lanes.clone(), elements.clone(), tile, pitch);
            }
            for (bracket, tally) in brackets.iter().zip(&tallies) {
                let bits = self.lanes.in_place(bracket.lane, elements.clone());
                let row = (bracket.lane - lanes.start) * pitch;
                let bits = bits.unwrap_or_else(|| &tile[row..][..elements.len()]);
                let counts = filter(level, coding, bracket, bits, found);
                let mut tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
                tally.0.add(counts);
                let claimed = tally.1.split_off_mut(..counts.inside);
                drop(tally);
                if let Some(claimed) = claimed {
                    claimed.copy_from_slice(&found[..counts.inside]);
                }
            }
        };
        // A thread takes several steps in a row, so that what it prefetches is its own.
        let task_len = step * (self.len / step / 32).clamp(1, 8);
        cx.for_each_with(
            0..self.len.div_ceil(task_len),
            || cx.recycled::<K>(tile_len + step + K::LINE),
            |space, task| {
                let elements = task * task_len..self.len.min((task + 1) * task_len);
                pieces(elements, step).for_each(|elements| sift_step(space, elements));
                Ok(())
            },
        )?;
        let counts = |tally: Mutex<_>| tally.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(tallies.into_iter().map(|tally| counts(tally).0).collect())
    }

    /// Writes the results of the lane that `brackets` belong to, if they held.
    fn settle(
        &self,
        brackets: &[Bracket<K>],
        counts: &[Counts],
        mut inside: &mut [K],
        out: &mut [u8],
    ) -> Result<bool> {
        let mut batch = Batch::default();
        let mut results = self.results(out, &mut batch);
        let ranked = self.request.ranked(self.len, counts[0].nans);
        if ranked == 0 {
            results.push_nans(self.request.q.len());
            results.flush();
            return Ok(true);
        }
        let mut targets = Targets::new(self.cx, self.request, self.len)?;
        targets.aim(self.cx, ranked)?;
        let ranks: SmallVec<[usize; 8]> =
            targets.positions().iter().flat_map(|at| [at.low, at.high()]).collect();
        let mut keys: SmallVec<[Option<K>; 8]> = ranks.iter().map(|_| None).collect();
        for (bracket, counts) in brackets.iter().zip(counts) {
            let room = inside.split_off_mut(..bracket.room).unwrap_or_default();
            let Some(inside) = room.get_mut(..counts.inside) else { continue };
            let collected = counts.through_low..counts.through_low + counts.inside;
            let wanted = ranks.iter().filter(|rank| collected.contains(rank));
            let mut wanted: SmallVec<[i64; 8]> =
                wanted.map(|rank| (rank - collected.start) as i64).collect();
            place(self.cx, &mut wanted, Wanted::All)?;
            place(self.cx, inside, Wanted::Ranks(&wanted))?;
            for (key, &rank) in keys.iter_mut().zip(&ranks) {
                if (counts.below_low..counts.through_high).contains(&rank) {
                    *key = Some(match rank.checked_sub(collected.start) {
                        None => bracket.low,
                        Some(rank) => inside.get(rank).copied().unwrap_or(bracket.high),
                    });
                }
            }
        }
        let Some(keys) = keys.into_iter().collect::<Option<SmallVec<[K; 8]>>>() else {
            return Ok(false);
        };
        for (at, pair) in targets.positions().iter().zip(keys.chunks_exact(2)) {
            results.push(pair[0], pair[1], at.fraction);
        }
        results.flush();
        Ok(true)
    }
}
