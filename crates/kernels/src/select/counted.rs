//! Selection among 8- and 16-bit values, by counting how often each occurs.
//!
//! Their keys are wider than they are, so a copy of a long lane would outweigh the input.

use quernel_queue::Result;
use quernel_queue::backend::Recycle;

use super::job::{Job, tasks};
use super::key::{Class, Key};
use super::lanes::Coarse;
use super::method::{STRETCH, Targets};
use super::results::Batch;
use crate::count::occurrences;
use crate::{Bool, Element, Layout, Source, View};

/// The bit patterns of each sign that are NaN in `f16`.
const HALF_NANS: usize = (1 << 10) - 1;

impl Coarse {
    /// How many different values there can be.
    fn patterns(self) -> usize {
        match self {
            Self::Bool => 2,
            Self::U8 | Self::I8 => 1 << 8,
            Self::U16 | Self::I16 => 1 << 16,
        }
    }

    /// The elements as numbers below [`patterns`](Self::patterns).
    fn source<'a>(self, bytes: &'a [u8], layout: &'a Layout) -> Source<'a, u32> {
        fn of<'a, T: Element>(bytes: &'a [u8], layout: &'a Layout) -> Source<'a, u32> {
            Source::new(View::<T> { data: bytemuck::cast_slice(bytes), layout })
        }
        match self {
            Self::Bool => of::<Bool>(bytes, layout),
            Self::U8 | Self::I8 => of::<u8>(bytes, layout),
            Self::U16 | Self::I16 => of::<u16>(bytes, layout),
        }
    }

    /// Given the count of each pattern, the lowest key and how many numbers reach up to each key.
    fn accumulate(self, class: Class, counts: &mut [i64]) -> (i32, &[i64]) {
        let (len, mut lowest, mut nans) = (counts.len(), 0, 0);
        if matches!(self, Self::I8 | Self::I16) {
            let (positive, negative) = counts.split_at_mut(len / 2);
            positive.swap_with_slice(negative);
            lowest = -(len as i32 / 2);
        }
        if class == Class::F16 {
            counts[..len / 2].reverse();
            (lowest, nans) = (i32::LOWEST, HALF_NANS);
        }
        let (numbers, mut total) = (&mut counts[nans..len - nans], 0);
        for count in &mut *numbers {
            total += *count;
            *count = total;
        }
        (lowest, numbers)
    }
}

impl<K: Key> Job<'_, K> {
    /// The values' type, if the lanes are long enough to repay a count for each of its patterns.
    pub fn countable(&self) -> Option<Coarse> {
        self.lanes.bits.coarse.filter(|coarse| self.len >= 4 * coarse.patterns().max(256))
    }

    /// Writes the results of the lanes from `first`.
    pub fn by_counts(&self, coarse: Coarse, first: usize, out: &mut [u8]) -> Result<()> {
        let (cx, bits, reduced) = (self.cx, self.lanes.bits, self.lanes.reduced);
        cx.for_each_with(
            tasks(out, self.task_lanes(1), self.lane_bytes()),
            || Ok((cx.recycled(coarse.patterns())?, Targets::new(cx, self.request, 0)?)),
            |(counts, targets), (lanes, out)| {
                let mut batch = Batch::default();
                let mut results = self.results(out, &mut batch);
                for lane in lanes {
                    let base = self.lanes.kept.position(0, self.lanes.origin, first + lane);
                    let layout = Layout::new(reduced.shape(), reduced.strides(0), base)?;
                    occurrences(cx, coarse.source(bits.bytes, &layout), counts)?;
                    let (lowest, totals) = coarse.accumulate(bits.coding.class, counts);
                    let nans = self.len - totals[totals.len() - 1] as usize;
                    let ranked = self.request.ranked(self.len, nans);
                    if ranked == 0 {
                        results.push_nans(self.request.q.len());
                        continue;
                    }
                    targets.aim(cx, ranked)?;
                    let key = |rank: usize| {
                        let lower_keys = totals.partition_point(|&total| total <= rank as i64);
                        K::from(lowest + lower_keys as i32)
                    };
                    for positions in targets.positions().chunks(STRETCH / 4) {
                        cx.check()?;
                        for at in positions {
                            results.push(key(at.low), key(at.high()), at.fraction);
                        }
                    }
                }
                results.flush();
                Ok(())
            },
        )
    }
}
