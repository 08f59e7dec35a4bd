//! Gathers the seekers' findings into the results of knn and radius.

use quernel_queue::{Cx, Result};

use super::ranking::keep_nearest;
use super::seeker::{Seeker, reserve};
use crate::Element;
use crate::distance::measure::Entry;
use crate::pair::{Grid, Task};
use crate::simd::Float;

/// One call's search, on dense rows or sparse ones.
pub(crate) trait Quest: Sync {
    fn cx(&self) -> &Cx<'_>;

    /// What distances are multiplied by, so that the nearest is the least.
    fn sign(&self) -> f64;

    /// Whether the queries are the data, and none meets itself.
    fn leaves_one_out(&self) -> bool;

    /// How the pairs are cut.
    fn grid(&self) -> Grid;

    /// Runs every task of `grid`, and hands its finished seekers to `take` with its own output.
    fn run<O: Send>(
        &self,
        grid: Grid,
        outputs: impl ExactSizeIterator<Item = O> + Send,
        take: impl Fn(&Task, &mut [Seeker], O) -> Result<()> + Sync,
    ) -> Result<()>;
}

/// The findings of one task: its queries' entries one after another, and where each query's end.
struct Part<T> {
    entries: Vec<(T, usize)>,
    ends: Vec<usize>,
}

impl<T> Part<T> {
    fn of_query(&self, query: usize) -> &[(T, usize)] {
        &self.entries[query.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[query]]
    }
}

/// The pairs that a search found.
pub struct Matches<T> {
    grid: Grid,
    queries: usize,
    parts: Vec<Part<T>>,
}

impl<T: Float> Matches<T> {
    pub(crate) fn find(hunt: &impl Quest) -> Result<Self> {
        let grid = hunt.grid();
        let mut parts = Vec::new();
        reserve(&mut parts, grid.tasks().len())?;
        parts.resize_with(grid.tasks().len(), || Part { entries: Vec::new(), ends: Vec::new() });
        hunt.run(grid, parts.iter_mut(), |_, seekers, part: &mut Part<T>| {
            reserve(&mut part.entries, seekers.iter().map(|seeker| seeker.found.len()).sum())?;
            reserve(&mut part.ends, seekers.len())?;
            for seeker in seekers {
                part.entries.extend(seeker.found.iter().map(|&(value, row)| (value.cast(), row)));
                part.ends.push(part.entries.len());
            }
            Ok(())
        })?;
        Ok(Self { grid, queries: grid.shape.0, parts })
    }

    /// The number of pairs.
    pub fn count(&self) -> usize {
        self.parts.iter().map(|part| part.entries.len()).sum()
    }

    fn of_query(&self, query: usize) -> impl Iterator<Item = (T, usize)> {
        let (band, spans) = (self.grid.band, self.grid.spans());
        let parts = self.parts[query / band * spans..][..spans].iter();
        parts.flat_map(move |part| part.of_query(query % band)).copied()
    }

    /// Writes them in CSR form, each query's indices in rising order.
    pub fn write(
        &self,
        cx: &Cx<'_>,
        indptr: &mut [i64],
        mut indices: &mut [i64],
        mut distances: &mut [T],
    ) -> Result<()> {
        let (band, mut start) = (self.grid.band, 0);
        indptr[0] = 0;
        let parts =
            self.parts.chunks(self.grid.spans()).zip(indptr[1..=self.queries].chunks_mut(band));
        let bands = parts.enumerate().map(|(index, (parts, ends))| {
            let count = parts.iter().map(|part| part.entries.len()).sum();
            start += count;
            let indices = indices.split_off_mut(..count).unwrap_or_default();
            (
                index * band,
                start - count,
                ends,
                indices,
                distances.split_off_mut(..count).unwrap_or_default(),
            )
        });
        cx.for_each(bands, |(top, start, ends, indices, distances)| {
            let mut at = 0;
            for (query, end) in (top..).zip(ends) {
                self.of_query(query).for_each(|(distance, row)| {
                    (distances[at], indices[at]) = (distance, row as i64);
                    at += 1;
                });
                *end = (start + at) as i64;
            }
            Ok(())
        })
    }
}

/// Fills a row of `distances` and of `indices` with each query's `k` nearest.
pub(crate) fn nearest<T: Float>(
    hunt: &impl Quest,
    k: usize,
    distances: &mut [T],
    indices: &mut [i64],
) -> Result<()> {
    let grid = hunt.grid();
    let bands = distances.chunks_mut(grid.band * k).zip(indices.chunks_mut(grid.band * k));
    if grid.spans() == 1 {
        return hunt.run(grid, bands, |task, seekers, out| {
            write_band(hunt, k, task, seekers, out);
            Ok(())
        });
    }
    let matches = Matches::<T>::find(hunt)?;
    hunt.cx().for_each(bands.enumerate(), |(band, (distances, indices))| {
        let (rows, mut found) = (distances.chunks_mut(k).zip(indices.chunks_mut(k)), Vec::new());
        reserve(&mut found, k * grid.spans())?;
        for (query, (distances, indices)) in (band * grid.band..).zip(rows) {
            found.clear();
            found.extend(matches.of_query(query).map(|(value, row)| (value.cast::<f64>(), row)));
            keep_nearest(&mut found, k)?;
            write(hunt, query, &mut found, distances, indices);
        }
        Ok(())
    })
}

/// Writes the `k` nearest rows of each query of `task`, whose `seekers` have met all the data.
pub(super) fn write_band<T: Float>(
    hunt: &impl Quest,
    k: usize,
    task: &Task,
    seekers: &mut [Seeker],
    (distances, indices): (&mut [T], &mut [i64]),
) {
    let rows = distances.chunks_mut(k).zip(indices.chunks_mut(k));
    for ((query, seeker), (distances, indices)) in task.rows.clone().zip(seekers).zip(rows) {
        write(hunt, query, &mut seeker.found, distances, indices);
    }
}

fn write<T: Float>(
    hunt: &impl Quest,
    query: usize,
    found: &mut [Entry],
    distances: &mut [T],
    indices: &mut [i64],
) {
    let (k, sign) = (indices.len(), hunt.sign());
    for ((distance, index), entry) in distances.iter_mut().zip(&mut *indices).zip(&*found) {
        (*distance, *index) = ((sign * entry.0).cast(), entry.1 as i64);
    }
    if found.len() < k {
        // Every row that was not found is at a distance of NaN.
        found.sort_unstable_by_key(|entry| entry.1);
        let is_found = |row: &usize| found.binary_search_by_key(row, |entry| entry.1).is_ok();
        let others = (0..).filter(|row| !(is_found(row) || hunt.leaves_one_out() && *row == query));
        for (slot, row) in (found.len()..k).zip(others) {
            (distances[slot], indices[slot]) = (T::nan(), row as i64);
        }
    }
}
