//! Runs a band of queries over the catalog, and hands over their distances a line at a time.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};
use smallvec::SmallVec;

use super::band::{Band, Member};
use super::catalog::Catalog;
use super::finish::{DOUBT, Tags};
use super::fold::{Entry, Query};
use super::recipe::{CHAIN, Recipe};
use super::rows::Side;
use super::union::{Columns, Union};
use crate::distance::Distance;
use crate::distance::bounds::tolerance;
use crate::pair::GROUP;
use crate::simd::{Float, dispatch};

/// The most queries in a band: enough to pay for bringing each panel into the cache.
pub(super) const BAND: usize = 64;
/// The most rows of the data in a line.
pub(super) const LINE: usize = 4096;
/// The frequent columns that a band passes over at a time, unless that makes too many partial sums.
const LAYER: usize = 128;

/// Takes the distances from a member of the band to the rows from one on. It may overwrite them.
pub(super) type Sink<'a> = dyn FnMut(usize, usize, &mut [f64]) -> Result<()> + 'a;

/// A formula, with the data arranged for it.
pub(super) struct Plan {
    pub(super) columns: Columns,
    /// Without one, every pair is taken carefully.
    pub(super) catalog: Option<Catalog>,
}

impl Plan {
    /// The plan for results in `T`. The last of `samples` is the data.
    pub(super) fn new<T: Float>(
        cx: &Cx<'_>,
        distance: &Distance,
        samples: &[Side<'_>],
    ) -> Result<Self> {
        let (columns, data) = (Columns::new(cx, distance, samples)?, &samples[samples.len() - 1]);
        // Sums in `f64` have digits to spare for `f32`, and searches rank by the last of them.
        let recipe = Recipe::new(&columns, tolerance::<T>().min(1e-8)).filter(|_| !data.rounds());
        let catalog =
            recipe.map(|recipe| Catalog::new(cx, &columns, recipe, samples)).transpose()?;
        Ok(Self { columns, catalog })
    }
}

/// A plan with the rows that it is applied to.
pub(super) struct Engine<'a> {
    pub(super) cx: &'a Cx<'a>,
    columns: &'a Columns,
    pub(super) catalog: Option<&'a Catalog>,
    pub(super) x: Side<'a>,
    pub(super) y: Side<'a>,
}

/// One thread's state.
pub(super) struct Worker {
    pub(super) band: Band,
    /// The numbers of the band's rows.
    rows: SmallVec<[usize; BAND]>,
    /// For each of two folds a line for each query, then a line for a long row's later chains.
    sums: [Scratch<f64>; 3],
    held: Scratch<u8>,
    union: Union,
}

impl<'a> Engine<'a> {
    pub(super) fn new(cx: &'a Cx<'a>, plan: &'a Plan, x: Side<'a>, y: Side<'a>) -> Self {
        let catalog = plan.catalog.as_ref().filter(|_| !x.rounds());
        Self { cx, columns: &plan.columns, catalog, x, y }
    }

    /// The room that each query's line takes in a worker. They share one if no panel is read.
    fn rooms(&self) -> (usize, usize) {
        let line = self.y.len().next_multiple_of(GROUP).min(LINE);
        let has_panels = self.catalog.is_some_and(|catalog| catalog.reader.vocabulary.rare > 0);
        // Lines a whole number of pages apart would evict each other.
        (line, if has_panels { line + 8 } else { 0 })
    }

    pub(super) fn worker(&self) -> Result<Worker> {
        let ((line, apart), cx) = (self.rooms(), self.cx);
        let tile = line + apart * BAND.min(self.x.len());
        let has_second = self.catalog.is_some_and(|catalog| catalog.reader.recipe.folds.len() > 1);
        let ranked = self.catalog.filter(|catalog| catalog.peaks.is_some());
        Ok(Worker {
            band: Band::new(self.columns),
            rows: SmallVec::new(),
            sums: [
                cx.recycled(tile)?,
                cx.recycled(if has_second { tile } else { 0 })?,
                cx.recycled(line)?,
            ],
            held: cx.scratch(ranked.map_or(0, |catalog| catalog.reader.vocabulary.counts.len()))?,
            union: Union::new(self.columns),
        })
    }

    /// Makes up to [`BAND`] rows of `x` the worker's band.
    pub(super) fn load(
        &self,
        worker: &mut Worker,
        rows: impl Iterator<Item = usize>,
    ) -> Result<()> {
        worker.rows = rows.collect();
        let Some(catalog) = self.catalog else { return Ok(()) };
        worker.band.load(self.cx, self.columns, catalog, (&self.x, &worker.rows))
    }

    /// Gives `sink` the distances from the band to the rows `wanted` of `y`, in rising order.
    ///
    /// `first` gives the first row that a member has any use for. Those before it may be wrong.
    pub(super) fn sweep(
        &self,
        worker: &mut Worker,
        wanted: Range<usize>,
        first: &dyn Fn(usize) -> usize,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let (stride, (room, apart)) =
            (self.catalog.map_or(1, |catalog| catalog.stride), self.rooms());
        let (start, end) = (wanted.start / stride * stride, wanted.end.next_multiple_of(stride));
        self.catalog.inspect(|catalog| worker.band.seek(catalog, start));
        for left in (start..end).step_by(room.max(1)) {
            let rows = left..end.min(left + room);
            if let Some(catalog) = self.catalog.filter(|_| apart > 0) {
                self.fold_panels(catalog, worker, rows.clone())?;
            }
            let kept = left.max(wanted.start)..rows.end.min(wanted.end);
            let tagged = self.catalog.map(|catalog| (catalog, catalog.tags(rows.clone())));
            for member in 0..worker.rows.len() {
                self.cx.check()?;
                let doubted = match &tagged {
                    Some((catalog, tags)) => {
                        self.finish_line((catalog, tags), worker, (member, apart), rows.clone())
                    }
                    None => {
                        worker.sums[0].fill(DOUBT);
                        true
                    }
                };
                let line = &mut worker.sums[0][member * apart + kept.start - left..][..kept.len()];
                if doubted {
                    let skipped = first(member).clamp(kept.start, kept.end);
                    let line = (skipped, &mut line[skipped - kept.start..]);
                    self.repair(&mut worker.union, worker.rows[member], line)?;
                }
                sink(member, kept.start, line)?;
            }
        }
        Ok(())
    }

    /// Starts each member's lines with its sums over the frequent columns.
    fn fold_panels(
        &self,
        catalog: &Catalog,
        worker: &mut Worker,
        rows: Range<usize>,
    ) -> Result<()> {
        let (Band { members, entries, .. }, (_, apart)) = (&worker.band, self.rooms());
        let slots = catalog.reader.vocabulary.rare;
        let layer = (slots / 256).clamp(LAYER, CHAIN);
        // A query with few entries in each layer takes them all in the first pass.
        let most = if slots > layer { CHAIN.min(8 * slots / layer) } else { CHAIN };
        let is_layered = |member: &Member| member.frequent.len() > most;
        let reach = if members.iter().any(is_layered) { slots } else { 1 };
        for (fold, tile) in catalog.reader.recipe.folds.iter().zip(&mut worker.sums) {
            for low in (0..reach).step_by(layer) {
                self.cx.check()?;
                let high = slots.min(low + layer);
                let (mut queries, mut reads) = (SmallVec::<[_; BAND]>::new(), 0);
                for (member, line) in members.iter().zip(tile.chunks_mut(apart)) {
                    let all = &entries[member.frequent.clone()];
                    let before = |slot| all.partition_point(|entry| (entry.slot as usize) < slot);
                    let frequent = match (is_layered(member), low) {
                        (true, _) => &all[before(low)..before(high)],
                        (false, 0) => all,
                        (false, _) => &[],
                    };
                    let block = if low == 0 { &entries[member.block.clone()] } else { &[] };
                    if low == 0 || !frequent.is_empty() {
                        queries.push(Query { block, frequent, line });
                        reads += frequent.len();
                    }
                }
                let busy = if reads >= 2 * (high - low) { low..high } else { 0..0 };
                let panels = catalog.panels(rows.clone(), busy);
                fold.panels(self.cx.simd(), panels, &mut queries, low == 0);
            }
        }
        Ok(())
    }

    /// Adds a member's rare columns, and turns its sums into distances. Says if any is in doubt.
    #[inline]
    fn finish_line(
        &self,
        (catalog, tags): (&Catalog, &Tags<&[f64]>),
        worker: &mut Worker,
        (member, apart): (usize, usize),
        rows: Range<usize>,
    ) -> bool {
        let (Worker { band, sums: [first, second, spare], held, .. }, level) =
            (worker, self.cx.simd());
        let recipe = &catalog.reader.recipe;
        let (place, spare) =
            (member * apart..member * apart + rows.len(), &mut spare[..rows.len()]);
        let member: &Member = &band.members[member];
        let folds = if apart > 0 && member.rare.is_empty() { &[] } else { &recipe.folds[..] };
        for (number, fold) in folds.iter().enumerate() {
            let tile = if number == 0 { &mut *first } else { &mut *second };
            let (line, is_last) = (&mut tile[place.clone()], number + 1 == recipe.folds.len());
            if apart == 0 {
                line.fill(0.0);
            }
            let run = |chain: &mut [Entry], line: &mut [f64]| {
                fold.postings(level, catalog.postings(), (chain, is_last), (rows.start, line));
            };
            let mut chains = band.entries[member.rare.clone()].chunks_mut(CHAIN);
            if let Some(chain) = chains.next() {
                run(chain, line);
            }
            for chain in chains {
                spare.fill(0.0);
                run(chain, spare);
                fold.merge_lines(line, spare);
            }
        }
        let (line, second) = (&mut first[place.clone()], second.get(place).unwrap_or(spare));
        let doubted = recipe.finish.run(level, line, second, &member.tags, tags);
        let raise = |peaks: &super::chebyshev::Peaks| {
            peaks.raise(catalog, (member, &band.entries), held, (rows.start, line))
        };
        catalog.peaks.as_ref().is_some_and(raise) | doubted
    }

    /// Replaces each [`DOUBT`] among the distances from row `i` to the rows from `left`.
    fn repair(&self, union: &mut Union, i: usize, (left, line): (usize, &mut [f64])) -> Result<()> {
        let level = self.cx.simd();
        for (left, group) in (left..).step_by(GROUP).zip(line.chunks_mut(GROUP)) {
            if dispatch!(level, _ => group.iter().fold(false, |any, &one| any | (one == DOUBT))) {
                for (j, distance) in (left..).zip(group).filter(|(_, one)| **one == DOUBT) {
                    self.cx.check()?;
                    *distance =
                        union.distance(level, self.columns, [(&self.x, i), (&self.y, j)])?;
                }
            }
        }
        Ok(())
    }
}
