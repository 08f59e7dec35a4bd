//! Runs one call's queries against the data, a task at a time.

use std::cell::Cell;
use std::iter::once;

use quernel_queue::{Cx, Result};
use smallvec::SmallVec;

use super::engine::{BAND, Engine, LINE, Worker};
use super::matrix::band;
use super::prefixes::{Prefixes, Probe};
use crate::distance::search::answers::Quest;
use crate::distance::search::gauge::Gauge;
use crate::distance::search::ranking::keep_nearest;
use crate::distance::search::seeker::{Goal, Measure, Seeker, reserve};
use crate::pair::{GROUP, Grid, Task};
use crate::simd::dispatch;

/// The data is cut into spans until there are about this many tasks.
const TASKS: usize = 8;
/// The fewest rows of the data that are worth a task.
const SPAN: usize = 1 << 14;
/// What a probe may cost however small the data is, in scanned pairs.
const ALLOWANCE: usize = 1 << 14;

/// One call's queries, data and goal.
pub(super) struct Hunt<'a> {
    pub(super) engine: Engine<'a>,
    pub(super) prefixes: Option<&'a Prefixes>,
    pub(super) goal: Goal,
    pub(super) gauge: Gauge,
    pub(super) sign: f64,
    /// Whether distances are ranked as `f32`.
    pub(super) single: bool,
    pub(super) leave_one_out: bool,
}

/// One thread's state.
struct Hunter {
    worker: Worker,
    probe: Probe,
    seekers: Vec<Seeker>,
}

impl Quest for Hunt<'_> {
    fn cx(&self) -> &Cx<'_> {
        self.engine.cx
    }

    fn sign(&self) -> f64 {
        self.sign
    }

    fn leaves_one_out(&self) -> bool {
        self.leave_one_out
    }

    fn grid(&self) -> Grid {
        let Engine { x, y, .. } = &self.engine;
        let (m, n, band) = (x.len(), y.len(), band(x, y));
        let spans =
            if self.prefixes.is_some() { 1 } else { TASKS.div_ceil(m.div_ceil(band).max(1)) };
        Grid { shape: (m, n), band, span: n.div_ceil(spans).max(SPAN).next_multiple_of(LINE) }
    }

    fn run<O: Send>(
        &self,
        grid: Grid,
        outputs: impl ExactSizeIterator<Item = O> + Send,
        take: impl Fn(&Task, &mut [Seeker], O) -> Result<()> + Sync,
    ) -> Result<()> {
        let hunter = || {
            let seekers = (0..grid.band.min(grid.shape.0))
                .map(|_| Seeker::new(self.cx().simd(), self.goal))
                .collect();
            Ok(Hunter { worker: self.engine.worker()?, probe: Probe::default(), seekers })
        };
        self.cx().for_each_with(grid.tasks().zip(outputs), hunter, |hunter, (task, output)| {
            self.seek(hunter, &task)?;
            take(&task, &mut hunter.seekers[..task.rows.len()], output)
        })
    }
}

impl Hunt<'_> {
    /// Answers what it can through the index, and scans the data for the other queries.
    fn seek(&self, Hunter { worker, probe, seekers }: &mut Hunter, task: &Task) -> Result<()> {
        let mut left = SmallVec::<[_; BAND]>::new();
        for (i, seeker) in task.rows.clone().zip(seekers) {
            seeker.start(self.gauge, usize::MAX)?;
            if !self.look_up(worker, probe, i, seeker)? {
                left.push((i, seeker));
            }
            if left.len() == BAND || i + 1 == task.rows.end && !left.is_empty() {
                self.scan(worker, task, &mut left)?;
                left.clear();
            }
        }
        Ok(())
    }

    /// Says whether the index found all of query `i`'s answers for less than a scan costs.
    fn look_up(
        &self,
        worker: &mut Worker,
        probe: &mut Probe,
        i: usize,
        seeker: &mut Seeker,
    ) -> Result<bool> {
        let Some(prefixes) = self.prefixes else { return Ok(false) };
        self.engine.load(worker, once(i))?;
        let member = &worker.band.members[0];
        if member.tags.bar.is_nan() {
            return Ok(true);
        }
        let entries = worker.band.entries[member.frequent.start..member.rare.end].iter();
        let entries = entries.map(|entry| (entry.slot, entry.value));
        // Nearest rows are often too far for any bound to help, so less is staked on them.
        let budget = ALLOWANCE + self.engine.y.len() / self.goal.count().map_or(1, |_| 4);
        if !prefixes.probe(probe, entries, (self.goal, self.leave_one_out.then_some(i)), budget)? {
            return Ok(false);
        }
        let found = &mut seeker.found;
        reserve(found, probe.candidates.len())?;
        for &(j, _) in &probe.candidates {
            self.engine.sweep(worker, j..j + 1, &|_| 0, &mut |_, _, line| {
                found.push((self.key(line[0]), j));
                Ok(())
            })?;
        }
        match self.goal {
            Goal::Nearest(k) => keep_nearest(found, k)?,
            Goal::Within(radius) => found.retain(|&(distance, _)| distance <= radius),
        }
        Ok(true)
    }

    #[inline(always)]
    fn key(&self, distance: f64) -> f64 {
        self.sign * if self.single { f64::from(distance as f32) } else { distance }
    }

    /// Feeds each query's seeker its distance to every row of the task's span.
    fn scan(
        &self,
        worker: &mut Worker,
        task: &Task,
        queries: &mut [(usize, &mut Seeker)],
    ) -> Result<()> {
        let (level, mut keys) = (self.cx().simd(), [0.0; LINE]);
        let measure: &mut Measure<'_> = &mut |_| unreachable!("the keys are the distances");
        let firsts = [const { Cell::new(0) }; BAND];
        self.engine.load(worker, queries.iter().map(|&(i, _)| i))?;
        let first = |member: usize| firsts[member].get();
        self.engine.sweep(worker, task.columns.clone(), &first, &mut |member, left, line| {
            let ((i, seeker), keys) =
                (&mut queries[member], &mut keys[..line.len().next_multiple_of(GROUP)]);
            dispatch!(level, _ => {
                for (key, &distance) in keys.iter_mut().zip(&*line) {
                    *key = self.key(distance);
                }
            });
            keys[line.len()..].fill(f64::NAN);
            if let Some(own) = keys.get_mut(i.wrapping_sub(left)).filter(|_| self.leave_one_out) {
                *own = f64::NAN;
            }
            seeker.scan(keys, left, measure)?;
            // With enough copies of its query found, it needs no more taken carefully.
            if seeker.limit().is_nan() {
                firsts[member].set(usize::MAX);
            }
            Ok(())
        })?;
        queries.iter_mut().try_for_each(|(_, seeker)| seeker.finish(measure))
    }
}
