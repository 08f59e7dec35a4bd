//! One query's candidates, and the scan that feeds them from a tile of keys.

use quernel_queue::{Error, Result};

use crate::Element;
use crate::distance::plan::Slack;
use crate::pair::{GROUP, ordered};
use crate::simd::math::Floats;
use crate::simd::{Float, Level, Simd, SimdBase, SimdMask, dispatch};

/// A key or a distance, and the row that it belongs to.
pub(crate) type Entry = (f64, usize);

/// The careful distance to a row of the data, rounded to the result's type.
pub(crate) type Measure<'a> = dyn FnMut(usize) -> Result<f64> + 'a;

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

/// How a quantised squared length, less `offset`, bounds a distance of `scale length^power`.
#[derive(Clone, Copy)]
pub(crate) struct Quantised {
    pub(crate) offset: f64,
    /// How far the quantised length may be from the true one.
    pub(crate) error: f64,
    pub(crate) scale: f64,
    pub(crate) squared: bool,
}

/// What a key says about a distance.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gauge {
    /// Without any, the key is the distance.
    pub(crate) slack: Option<Slack>,
    pub(crate) quantised: Option<Quantised>,
    /// Whether no distance is under 0.
    pub(crate) never_negative: bool,
    /// Whether the rows come in rising order, so that later ones lose ties.
    pub(crate) rising: bool,
}

impl Gauge {
    /// What rounding a quantised key to `f32` can change it by.
    const KEY_ROUNDING: f64 = 512.0;

    fn widen(&self, value: f64) -> f64 {
        match self.slack {
            Some(slack) if value.is_finite() => {
                value + value.abs() * slack.relative + slack.absolute
            }
            _ => value,
        }
    }

    /// The largest distance that a pair with this key can have.
    fn most(&self, key: f64) -> f64 {
        self.widen(self.quantised.map_or(key, |Quantised { offset, error, scale, squared }| {
            let length = (key + offset + Self::KEY_ROUNDING).max(0.0).sqrt() + error;
            scale * if squared { length * length } else { length }
        }))
    }

    /// The largest key that a pair within this distance can have.
    fn reach(&self, distance: f64) -> f64 {
        let distance = self.widen(distance);
        self.quantised.map_or(distance, |Quantised { offset, error, scale, squared }| {
            let power = distance.max(0.0) / scale;
            let length = if squared { power.sqrt() } else { power } + error;
            length * length - offset + Self::KEY_ROUNDING
        })
    }
}

/// The state of one query.
pub(crate) struct Seeker {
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
    pub(crate) fn new(goal: Goal) -> Self {
        let (pending, found) = (Vec::new(), Vec::new());
        Self { goal, gauge: Gauge::default(), limit: 0.0, pending, found, patience: 0 }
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

    /// Whether its keys proved too coarse to go on with.
    #[inline]
    pub(crate) fn gave_up(&self) -> bool {
        self.patience == 0
    }

    /// Stops, so that another route takes the query.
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
        level: Level,
        keys: &[T],
        first: usize,
        measure: &mut Measure<'_>,
    ) -> Result<()> {
        dispatch!(level, simd => self.scan_vectors(simd, keys, |at| first + at, measure))
    }

    /// Takes in one group of keys, of these `rows`, and tightens the limit at once.
    pub(crate) fn scan_group<T: Float>(
        &mut self,
        level: Level,
        keys: &[T; GROUP],
        rows: &[usize],
        measure: &mut Measure<'_>,
    ) -> Result<()> {
        dispatch!(level, simd => self.scan_vectors(simd, keys, |at| rows[at], measure))?;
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
        if self.limit == f64::INFINITY {
            self.guess_limit(simd, keys);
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
            while admitted != 0 {
                let lane = admitted.trailing_zeros() as usize;
                self.pending.push((group[lane].cast(), row(left + lane)));
                admitted &= admitted - 1;
            }
            if self.pending.len() >= self.capacity() {
                self.make_room(measure)?;
                limit = SimdBase::splat(simd, rounded_down(self.limit));
            }
        }
        Ok(())
    }

    /// Sets a first limit from the least key at each position of a group: `k` distinct pairs.
    #[inline(always)]
    fn guess_limit<S: Simd, T: Float>(&mut self, simd: S, keys: &[T]) {
        let lanes = T::Vector::<S>::LEN;
        let Some(k) = self.goal.count().filter(|&k| k <= GROUP / 2) else { return };
        let span = (2 * k).next_power_of_two().max(lanes);
        let mut least = [T::infinity(); GROUP];
        for (index, least) in least[..span].chunks_exact_mut(lanes).enumerate() {
            let mut vector = T::Vector::<S>::splat(simd, T::infinity());
            for group in keys.chunks_exact(span) {
                vector =
                    vector.at_most(SimdBase::from_slice(simd, &group[index * lanes..][..lanes]));
            }
            vector.store_slice(least);
        }
        // Counting the keys under each one finds the k-th without a branch to mispredict.
        let mut kth = T::infinity();
        if k == 1 {
            kth = T::Vector::<S>::from_slice(simd, &least[..lanes]).reduce_min();
        }
        for &key in least[..span].iter().filter(|_| k > 1) {
            let mut rank = 0;
            for vector in least[..span].chunks_exact(lanes) {
                rank +=
                    T::Vector::<S>::from_slice(simd, vector).simd_le(key).to_bitmask().count_ones();
            }
            let bound = if rank as usize >= k { key } else { T::infinity() };
            kth = if bound < kth { bound } else { kth };
        }
        self.limit = self.gauge.reach(self.gauge.most(kth.cast()));
    }

    /// Drops the candidates that `k` others are sure to beat.
    fn prune(&mut self) {
        let Some(k) = self.goal.count().filter(|&k| k < self.pending.len()) else { return };
        let kth = self.pending.select_nth_unstable_by_key(k - 1, |entry| ordered(entry.0)).1.0;
        let limit = self.limit.min(self.gauge.reach(self.gauge.most(kth)));
        let mut kept = k;
        for index in k..self.pending.len() {
            self.pending[kept] = self.pending[index];
            kept += usize::from(self.pending[index].0 <= limit);
        }
        self.pending.truncate(kept);
        self.limit = limit;
    }

    #[inline(never)]
    fn make_room(&mut self, measure: &mut Measure<'_>) -> Result<()> {
        self.prune();
        if self.pending.len() * 4 > self.capacity() * 3 { self.settle(measure) } else { Ok(()) }
    }

    /// Measures whatever is left to decide.
    pub(crate) fn finish(&mut self, measure: &mut Measure<'_>) -> Result<()> {
        self.prune();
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
        for (key, row) in self.pending.drain(..) {
            let distance = if self.gauge.slack.is_some() { measure(row)? } else { key };

            if distance <= bound {
                self.found.push((distance, row));
            }
        }
        if let Goal::Nearest(k) = self.goal {
            if self.found.len() > known {
                keep_nearest(&mut self.found, k);
            }
            // If rows yet to come lose ties, they must be strictly nearer than the k-th.
            self.limit = match self.found.get(k - 1) {
                Some(&(kth, _)) if !self.gauge.rising => self.limit.min(self.gauge.reach(kth)),
                Some(&(0.0, _)) if self.gauge.never_negative => f64::NAN,
                Some(&(kth, _)) if self.gauge.slack.is_none() => self.limit.min(kth.next_down()),
                Some(&(f64::INFINITY, _)) if self.gauge.quantised.is_none() => f64::MAX,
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

/// Cuts `entries` down to the `k` least, in order of distance and then of row.
pub(crate) fn keep_nearest(entries: &mut Vec<Entry>, k: usize) {
    entries.sort_unstable_by_key(|&(distance, row)| (ordered(distance), row));
    entries.truncate(k);
}

/// Makes room for `more` items, or fails.
pub(crate) fn reserve<E>(items: &mut Vec<E>, more: usize) -> Result<()> {
    let bytes = items.len().saturating_add(more).saturating_mul(size_of::<E>());
    items.try_reserve(more).map_err(|_| Error::OutOfMemory { bytes })
}
