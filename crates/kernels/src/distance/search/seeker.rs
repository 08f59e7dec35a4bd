//! One query's candidates, and the scan that feeds them from a tile of keys.

use quernel_queue::{Error, Result};

use super::gauge::Gauge;
use super::ranking::{guess_kth, keep_nearest, kth};
use crate::Element;
use crate::distance::measure::Entry;
use crate::pair::GROUP;
use crate::simd::{Float, Level, Simd, SimdBase, SimdMask, dispatch};

/// Replaces each entry's key by the careful distance to its row, rounded to the result's type.
pub(crate) type Measure<'a> = dyn FnMut(&mut [Entry]) -> Result<()> + 'a;

/// So many candidates among four vectors of keys show that the limit is far behind.
const FLOOD: u32 = 12;

/// What is sought.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Nearest(usize),
    Within(f64),
}

impl Goal {
    pub(crate) fn count(self) -> Option<usize> {
        match self {
            Self::Nearest(k) => Some(k),
            Self::Within(_) => None,
        }
    }
}

/// The state of one query.
pub(crate) struct Seeker {
    level: Level,
    goal: Goal,
    gauge: Gauge,
    /// No pair with a larger key can matter. NaN admits nothing.
    limit: f64,
    /// Candidates, by their keys.
    pending: Vec<Entry>,
    /// Measured pairs: the nearest so far in order, or all that are within the radius.
    pub(crate) found: Vec<Entry>,
    /// How many more pairs it may measure in vain.
    patience: usize,
}

impl Seeker {
    pub(crate) fn new(level: Level, goal: Goal) -> Self {
        let (pending, found) = (Vec::new(), Vec::new());
        Self { level, goal, gauge: Gauge::default(), limit: 0.0, pending, found, patience: 0 }
    }

    /// Starts afresh, to give up after measuring `patience` pairs in vain.
    pub(crate) fn start(&mut self, gauge: Gauge, patience: usize) -> Result<()> {
        self.limit = match self.goal {
            Goal::Nearest(_) => f64::INFINITY,
            Goal::Within(radius) => gauge.reach(radius),
        };
        (self.gauge, self.patience) = (gauge, patience);
        self.found.clear();
        self.pending.clear();
        let room = self.capacity() + GROUP;
        reserve(&mut self.pending, room)
    }

    /// Lets it measure so many more pairs in vain, unless it has given up.
    pub(crate) fn allow(&mut self, patience: usize) {
        self.patience += if self.gave_up() { 0 } else { patience };
    }

    /// Whether its keys proved too coarse to go on with.
    #[inline]
    pub(crate) fn gave_up(&self) -> bool {
        self.patience == 0
    }

    /// Stops, so that another route takes the query.
    #[inline]
    pub(crate) fn give_up(&mut self) {
        (self.patience, self.limit) = (0, f64::NAN);
        self.pending.clear();
    }

    /// The largest key that can still matter.
    #[inline]
    pub(crate) fn limit(&self) -> f64 {
        self.limit
    }

    fn capacity(&self) -> usize {
        self.goal.count().map_or(GROUP, |k| 2 * k + 4)
    }

    /// Takes in the keys of the rows from `first`. They fill whole groups, padded with NaN.
    pub(crate) fn scan<T: Float>(
        &mut self,
        keys: &[T],
        first: usize,
        measure: &mut Measure<'_>,
    ) -> Result<()> {
        dispatch!(self.level, simd => self.scan_vectors(simd, keys, |at| first + at, measure))
    }

    /// Takes in one group of keys, of these `rows`, and tightens the limit at once.
    pub(crate) fn scan_group<T: Float>(
        &mut self,
        keys: &[T; GROUP],
        rows: &[usize],
        measure: &mut Measure<'_>,
    ) -> Result<()> {
        dispatch!(self.level, simd => self.scan_vectors(simd, keys, |at| rows[at], measure))?;
        if self.goal.count().is_some_and(|k| self.pending.len() > k + k / 2) {
            self.prune();
        }
        Ok(())
    }

    #[inline(always)]
    fn scan_vectors<S: Simd, T: Float>(
        &mut self,
        simd: S,
        keys: &[T],
        row: impl Fn(usize) -> usize,
        measure: &mut Measure<'_>,
    ) -> Result<()> {
        let lanes = T::Vector::<S>::LEN;
        let (mut has_guessed, mut is_tied) = (self.limit == f64::INFINITY, false);
        if has_guessed {
            self.guess_limit(keys);
        }
        let mut limit = T::Vector::<S>::splat(simd, rounded_down(self.limit));
        for (left, group) in (0..).step_by(4 * lanes).zip(keys.chunks_exact(4 * lanes)) {
            let mut masks = [limit.simd_le(limit); 4];
            for (mask, keys) in masks.iter_mut().zip(group.chunks_exact(lanes)) {
                *mask = T::Vector::<S>::from_slice(simd, keys).simd_le(limit);
            }
            if !(masks[0] | masks[1] | (masks[2] | masks[3])).any_true() {
                continue;
            }
            let mut admitted = 0;
            for (index, mask) in masks.into_iter().enumerate() {
                admitted |= mask.to_bitmask() << (index * lanes);
            }
            if !has_guessed && admitted.count_ones() >= FLOOD {
                has_guessed = true;
                self.guess_limit(keys);
                limit = SimdBase::splat(simd, rounded_down(self.limit));
            }
            self.pending.extend((0..admitted.count_ones()).map(|_| {
                let lane = admitted.trailing_zeros() as usize % group.len();
                admitted &= admitted - 1;
                (group[lane].cast::<f64>(), row(left + lane))
            }));
            if self.pending.len() >= self.capacity() {
                is_tied = self.make_room(is_tied, measure)?;
                limit = SimdBase::splat(simd, rounded_down(self.limit));
            }
        }
        Ok(())
    }

    /// Lowers the limit by the least key at each position of a group: `k` distinct pairs.
    #[inline(never)]
    fn guess_limit<T: Float>(&mut self, keys: &[T]) {
        if let Some(k) = self.goal.count().filter(|&k| k <= GROUP / 2) {
            let kth = dispatch!(self.level, simd => guess_kth(simd, keys, k));
            self.limit = self.limit.min(self.gauge.reach(self.gauge.most(kth.cast())));
        }
    }

    /// Drops the candidates that `k` others are sure to beat.
    fn prune(&mut self) {
        let Some(k) = self.goal.count().filter(|&k| k < self.pending.len()) else { return };
        let kth = kth(self.level, &mut self.pending, k);
        let limit = self.limit.min(self.gauge.reach(self.gauge.most(kth)));
        let (pending, mut kept) = (&mut self.pending[..], 0);
        for index in 0..pending.len() {
            let entry = pending[index];
            pending[kept] = entry;
            kept += usize::from(entry.0 <= limit);
        }
        self.pending.truncate(kept);
        self.limit = limit;
    }

    /// Says whether the keys are too close to prune by. If they were so just now, it does not try.
    #[inline(never)]
    fn make_room(&mut self, were_tied: bool, measure: &mut Measure<'_>) -> Result<bool> {
        if !were_tied {
            self.prune();
        }
        let are_tied = self.pending.len() * 4 > self.capacity() * 3;
        if are_tied {
            self.settle(measure)?;
        }
        Ok(are_tied)
    }

    /// Measures whatever is left to decide.
    pub(crate) fn finish(&mut self, measure: &mut Measure<'_>) -> Result<()> {
        if self.goal.count().is_some_and(|k| self.pending.len() > k + k / 16 + 1) {
            self.prune();
        }
        self.settle(measure)?;
        if !self.gauge.rising && self.goal.count().is_none() {
            self.found.sort_unstable_by_key(|entry| entry.1);
        }
        Ok(())
    }

    /// Measures the candidates, and moves those that matter to `found`.
    fn settle(&mut self, measure: &mut Measure<'_>) -> Result<()> {
        let before = self.found.len() + self.pending.len();
        reserve(&mut self.found, self.pending.len())?;
        let known = self.found.len();
        let bound = match self.goal {
            Goal::Within(radius) => radius,
            Goal::Nearest(k) if known < k => f64::INFINITY,
            Goal::Nearest(k) if self.gauge.rising => self.found[k - 1].0.next_down(),
            Goal::Nearest(k) => self.found[k - 1].0,
        };
        if self.gauge.slack.is_some() {
            measure(&mut self.pending)?;
        }
        self.found.extend(self.pending.iter().filter(|entry| entry.0 <= bound));
        self.pending.clear();
        if let Goal::Nearest(k) = self.goal {
            if self.found.len() > known {
                keep_nearest(&mut self.found, k)?;
            }
            // If rows yet to come lose ties, they must be strictly nearer than the k-th.
            self.limit = match self.found.get(k - 1) {
                Some(&(kth, _)) if !self.gauge.rising => self.limit.min(self.gauge.reach(kth)),
                Some(&(0.0, _)) if self.gauge.never_negative => f64::NAN,
                Some(&(kth, _)) if self.gauge.slack.is_none() => self.limit.min(kth.next_down()),
                Some(&(f64::INFINITY, _)) if self.gauge.keeps_range() => f64::MAX,
                Some(&(kth, _)) => self.limit.min(self.gauge.reach(kth)),
                None => self.limit,
            };
        }
        self.patience = self.patience.saturating_sub(before - self.found.len());
        if self.gave_up() {
            self.give_up();
        }
        Ok(())
    }
}

/// The largest `T` that is no more than `limit`.
#[inline(always)]
fn rounded_down<T: Float>(limit: f64) -> T {
    let near = limit as f32;
    match size_of::<T>() {
        4 if f64::from(near) > limit => near.next_down().cast(),
        _ => limit.cast(),
    }
}

/// Makes room for `more` items, or fails.
#[inline]
pub(crate) fn reserve<E>(items: &mut Vec<E>, more: usize) -> Result<()> {
    let bytes = items.len().saturating_add(more).saturating_mul(size_of::<E>());
    items.try_reserve(more).map_err(|_| Error::OutOfMemory { bytes })
}
