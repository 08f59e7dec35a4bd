//! Plain counts.

use std::mem::take;
use std::ops::Range;

use quernel_queue::{Cx, Result, Scratch};

use super::{Block, Blocks, Job, Spread, Summand, Table, add_each, without_lanes, zeroed_once};
use crate::Source;
use crate::simd::Level;

/// Past this many slots, bytes keep the table in a nearer cache than words would. None has lanes.
const WORD_SLOTS: usize = 1 << 16;

/// Each value adds 1.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Whether a total stops at 1.
    pub binary: bool,
}

/// A count is its word plus its byte. Small tables use words alone, large ones words only on carry.
pub struct Counters {
    spread: Spread,
    words: Option<Scratch<u32>>,
    bytes: Option<Scratch<u8>>,
    wrapped: Vec<u32>,
    /// One bin's count that is in neither, so that a hot bin calls for no words.
    apart: (usize, u32),
}

/// Counts a value, or if `binary` marks it, unless `out` lacks its bin.
#[inline(always)]
fn add_in(out: &mut [i64], bin: usize, binary: bool) {
    if let Some(count) = out.get_mut(bin) {
        *count = if binary { 1 } else { *count + 1 };
    }
}

impl Summand for Counts {
    // Its tables are too narrow to fall behind.
    const CACHED_BINS: usize = usize::MAX;

    type Table = Counters;

    fn source(&self) -> Option<&Source<'_, i64>> {
        None
    }

    fn table(&self, cx: &Cx<'_>, spread: Spread) -> Result<Counters> {
        let slots = spread.slots();
        let words = (slots <= WORD_SLOTS).then(|| cx.scratch(slots)).transpose()?;
        let bytes = (slots > WORD_SLOTS).then(|| cx.scratch(slots)).transpose()?;
        Ok(Counters { spread, words, bytes, wrapped: Vec::new(), apart: (0, 0) })
    }

    #[inline]
    fn add_few(&self, bins: &[u32], _: &[i64], out: &mut [i64]) -> bool {
        bins.iter().for_each(|&bin| add_in(out, bin as usize, self.binary));
        true
    }

    fn add_many(
        &self,
        _: &Cx<'_>,
        _: usize,
        blocks: Blocks<'_, Self>,
        out: &mut [i64],
    ) -> Result<bool> {
        blocks(&mut |block, hot| {
            // The compiler does not lift this choice out of the loop.
            match self.binary {
                true => block.each_in(out, |out, bin, _| add_in(out, bin, true)),
                false => block.each_in(out, |out, bin, _| add_in(out, bin, false)),
            }
            if let Some((bin, count)) = hot {
                out[bin] = self.total(out[bin] + count).0;
            }
        })?;
        Ok(true)
    }

    fn sum_in(&self, _: Level, _: &Block<'_, i64>, _: u32, count: usize) -> i64 {
        count as i64
    }

    #[inline(always)]
    fn total(&self, count: i64) -> (i64, bool) {
        (if self.binary { i64::from(count != 0) } else { count }, true)
    }

    fn recover(&self, _: &Cx<'_>, _: Job<'_>, _: &mut [i64]) -> Result<()> {
        unreachable!("an array has fewer than 2^63 elements")
    }
}

impl Table for Counters {
    type Weight = i64;
    type Sum = i64;

    fn add(&mut self, cx: &Cx<'_>, block: &Block<'_, i64>) -> Result<()> {
        let Some(bytes) = self.bytes.as_deref_mut() else {
            let words = zeroed_once(cx, &mut self.words, self.spread.slots())?;
            block.each_slot(|slot| words[slot] += 1);
            return Ok(());
        };
        block.each_slot(|slot| {
            bytes[slot] = bytes[slot].wrapping_add(1);
            if bytes[slot] == 0 {
                note(&mut self.wrapped, slot as u32);
            }
        });
        if !self.wrapped.is_empty() {
            let words = zeroed_once(cx, &mut self.words, bytes.len())?;
            self.wrapped.drain(..).for_each(|slot| words[slot as usize] += 1 << u8::BITS);
        }
        Ok(())
    }

    fn add_sum(&mut self, cx: &Cx<'_>, bin: usize, count: i64) -> Result<()> {
        if let (other, so_far @ 1..) = self.apart
            && other != bin
        {
            zeroed_once(cx, &mut self.words, self.spread.slots())?[other] += so_far;
            self.apart.1 = 0;
        }
        self.apart = (bin, self.apart.1 + count as u32);
        Ok(())
    }

    #[cfg(target_arch = "x86_64")]
    fn add_to_lanes(&mut self, cx: &Cx<'_>, block: &Block<'_, i64>) -> bool {
        let lanes = self.words.as_deref_mut().zip(self.spread.lanes());
        lanes.is_some_and(|(words, lanes)| {
            super::sliced::count(cx.simd(), block, self.spread.size, &mut words[lanes])
        })
    }

    fn collapse(&mut self, cx: &Cx<'_>, lanes: Range<usize>, bin: usize) -> Result<()> {
        let words = zeroed_once(cx, &mut self.words, self.spread.slots())?;
        words[bin] += words[lanes].iter_mut().map(take).sum::<u32>();
        Ok(())
    }

    fn finish(&mut self, cx: &Cx<'_>) -> Result<()> {
        if let Some(words) = self.words.as_mut().filter(|_| self.spread.lanes().is_some()) {
            *words = without_lanes(cx, words, self.spread)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_to(&self, first: usize, sums: &mut [i64]) {
        if let Some(words) = &self.words {
            add_each(sums, &words[first..]);
        }
        if let Some(bytes) = &self.bytes {
            add_each(sums, &bytes[first..]);
        }
        if let Some(sum) = sums.get_mut(self.apart.0.wrapping_sub(first)) {
            *sum += i64::from(self.apart.1);
        }
    }
}

/// Keeps the rare push out of a hot loop.
#[cold]
#[inline(never)]
fn note<T>(list: &mut Vec<T>, item: T) {
    list.push(item);
}
