//! Cuts the pairs into tasks for the threads, and each task into pieces that fit the cache.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};
use smallvec::SmallVec;

use super::along::SIDE;
use super::panels::{MAX_LANES, wide_rows};
use super::tile::STRIP;
use super::{Block, GROUP, Panels, Rows, Table};
use crate::effort;
use crate::packing::lanes;
use crate::simd::Float;

/// The bytes of `y` that stay in the second-level cache while rows of `x` pass over them.
const BLOCK_BYTES: usize = 256 << 10;
/// The bytes of unpacked `y` that stay in the first-level cache.
const STREAM_BYTES: usize = 16 << 10;
/// The bytes of `y` that are read where they lie at a time: enough to start streams for, and
/// no power of two, or they would evict each other.
const RUN_BYTES: usize = 1000 << 10;
/// The most bytes of `x` that a task holds.
pub(super) const BAND_BYTES: usize = 2 << 20;
/// The bytes in one row of a [`Tile`].
const TILE_ROW_BYTES: usize = 4 << 10;
/// What a pair costs beyond its coordinates, counted in coordinates.
const PAIR_COST: usize = 16;
/// About the cost of a nanosecond's work.
pub(crate) const NANOSECOND: usize = 100;
/// The cost below which bands are not cut further.
const TASK_COST: usize = 1 << 20;
/// The most rows on the shorter side for which vectors run along the rows.
const MOST_ALONG: usize = 40;
/// The cost between checks for cancellation.
const PIECE_COST: usize = 1 << 22;

/// Computes a piece into one slice for each of its rows.
pub type Compute<'a, T> = dyn Fn(&Piece<'_, T>, &mut [&mut [T]]) -> Result<()> + Sync + 'a;

/// The pairs that one thread takes at a time.
#[derive(Clone, Debug)]
pub struct Task {
    /// Rows of `x`.
    pub rows: Range<usize>,
    /// Rows of `y`. If they are packed, from a multiple of [`GROUP`] to another or to the end.
    pub columns: Range<usize>,
}

/// A cut of all pairs into bands of `x` and spans of `y`.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The rows of `x` and of `y`.
    pub shape: (usize, usize),
    /// The rows of `x` in a band.
    pub band: usize,
    /// The rows of `y` in a span.
    pub span: usize,
}

impl Grid {
    /// The same cut with bands of at most about `rows`.
    pub fn with_band_at_most(self, rows: usize) -> Self {
        Self { band: self.band.min(rows.max(1).next_multiple_of(STRIP)), ..self }
    }

    /// The same bands, each against all of `y`.
    pub fn with_one_span(self) -> Self {
        Self { span: self.shape.1.max(1), ..self }
    }

    /// The number of bands.
    pub fn bands(&self) -> usize {
        self.shape.0.div_ceil(self.band)
    }

    /// The number of spans, at least 1.
    pub fn spans(&self) -> usize {
        self.shape.1.div_ceil(self.span).max(1)
    }

    /// Every task, band after band.
    pub fn tasks(self) -> impl ExactSizeIterator<Item = Task> + Send {
        let ((m, n), spans) = (self.shape, self.spans());
        (0..self.bands() * spans).map(move |index| {
            let (top, left) = (index / spans * self.band, index % spans * self.span);
            Task { rows: top..m.min(top + self.band), columns: left..n.min(left + self.span) }
        })
    }
}

/// Some pairs whose rows are ready for a [`Kernel`](super::Kernel).
pub struct Piece<'a, T> {
    /// The numbers of the rows of `x`.
    pub rows: Range<usize>,
    /// The numbers of the rows of `y`.
    pub columns: Range<usize>,
    /// Those rows of `x`.
    pub x: Rows<'a, T>,
    /// Those rows of `y`.
    pub y: Block<'a, T>,
}

/// The values of a few rows of `x` against some rows of `y`, still in the first-level cache.
pub struct Tile<'a, T> {
    /// The numbers of the rows of `x`.
    pub rows: Range<usize>,
    /// The numbers of the rows of `y`.
    pub columns: Range<usize>,
    /// The values, [`stride`](Self::stride) to a row. Past the columns they are stale.
    pub values: &'a mut [T],
    /// The number of columns, rounded up to a multiple of [`GROUP`].
    pub stride: usize,
}

/// One thread's working memory.
pub struct Worker<T> {
    memory: Scratch<T>,
    spare: Option<Scratch<f64>>,
    /// The room for a band of `x`, a block of `y`, and rows of `y` on their way to be packed.
    rooms: [usize; 3],
}

/// The pairs of two tables of one width.
#[derive(Clone, Copy)]
pub struct Sweep<'a, T> {
    /// The queries.
    pub x: Table<'a, T>,
    /// The rows that they meet.
    pub y: Table<'a, T>,
    packed: Option<Panels<'a, T>>,
    along: bool,
    /// The rows of `y` in a block.
    block: usize,
    cost: usize,
}

impl<'a, T: Float> Sweep<'a, T> {
    /// The pairs of `x` and `y`, under a step that costs about as much as `effort` multiply-adds.
    #[inline]
    pub fn new(cx: &Cx<'_>, x: Table<'a, T>, y: Table<'a, T>, effort: usize) -> Self {
        let (width, lanes) = (y.width(), lanes::<T>(cx.simd()));
        // Folding a pair's lanes costs about as much as packing a vector of a row for all its pairs.
        let most = (width / lanes).clamp(2, MOST_ALONG);
        let are_columns = y.is_columnar() && 2 * y.len() > x.len().max(lanes);
        let along = width > lanes && x.len().min(y.len()) <= most && !are_columns;
        let row_bytes = width.max(1).saturating_mul(size_of::<T>());
        let least = if y.prepared(None).is_columnar() { GROUP } else { SIDE };
        let block = match along {
            // Rows that lie in columns are read in long runs.
            true if y.room(1) > 0 => {
                let rows = (STREAM_BYTES / row_bytes).max((RUN_BYTES / row_bytes).clamp(1, least));
                1 << rows.ilog2()
            }
            true => (RUN_BYTES / row_bytes).max(1).next_multiple_of(MAX_LANES),
            false => {
                let bytes = if x.len() <= STRIP { STREAM_BYTES } else { BLOCK_BYTES };
                let wide = wide_rows::<T>(cx.simd());
                (bytes / row_bytes / wide).max(1) * wide
            }
        };
        let cost = (width.saturating_mul(effort) / 4).saturating_add(PAIR_COST / 4);
        Self { x, y, packed: None, along, block, cost: cost.saturating_mul(size_of::<T>()) }
    }

    /// Reads `y` from `packed`, which holds all of it, and packs nothing more.
    pub fn with_packed(self, packed: Panels<'a, T>) -> Self {
        Self { packed: Some(packed), ..self.always_packed() }
    }

    /// Packs `y` however few the rows are, so that a pair's value never depends on the shapes.
    pub fn always_packed(self) -> Self {
        let block = if self.along { self.block.next_multiple_of(GROUP) } else { self.block };
        Self { along: false, block, ..self }
    }

    /// What a pair costs, in multiply-adds of `f32`.
    pub fn pair_cost(&self) -> usize {
        self.cost
    }

    /// Whether tasks pack their own blocks of `y`.
    pub fn packs(&self) -> bool {
        !self.along && self.packed.is_none()
    }

    /// What one row of `x` costs, and how many tasks all pairs are worth.
    #[inline]
    fn worth(&self) -> (usize, usize) {
        // Reading a row costs about as much as using it several times.
        let columns = self.y.len().max(SIDE) + STRIP * self.x.passes();
        let reading = self.y.len().saturating_mul(STRIP * (1 + self.y.passes()));
        let cost =
            columns.saturating_mul(self.x.len()).saturating_add(reading).saturating_mul(self.cost);
        (columns.saturating_mul(self.cost), effort::tasks(cost / NANOSECOND))
    }

    /// Whether all pairs make one task.
    #[inline]
    pub fn is_small(&self) -> bool {
        self.worth().1 < 2
    }

    /// A cut into about `tasks` tasks, or fewer if the job is small.
    ///
    /// Bands are cut down to about `band` rows before `y` is cut, and are longer only if `y` is
    /// so short that they would be too little work.
    pub fn grid(&self, band: usize, tasks: usize) -> Grid {
        let (m, n) = (self.x.len(), self.y.len());
        let (row_cost, worth) = self.worth();
        if self.is_small() {
            return Grid { shape: (m, n), band: m.max(1), span: n.max(1) };
        }
        let held = BAND_BYTES / size_of::<T>() / self.x.width().max(1);
        if m <= band.min(n).min(held) && (self.along || n >= 2 * GROUP && n >= 4 * m) {
            return self.spans(tasks);
        }
        let band = if n < 4 * GROUP { band.min(m / tasks) } else { band };
        let band = band.min(held).max((TASK_COST / row_cost).min(m.div_ceil(2))).max(1);
        let band = m.div_ceil(m.div_ceil(band).max(1)).max(1).next_multiple_of(STRIP);
        let spans = tasks.min(worth).div_ceil(m.div_ceil(band).max(1));
        Grid { shape: (m, n), band, span: n.div_ceil(spans).max(1).next_multiple_of(GROUP) }
    }

    /// A cut of `y` alone into about `tasks` tasks, or fewer if the job is small.
    pub(super) fn spans(&self, tasks: usize) -> Grid {
        let (m, n) = (self.x.len(), self.y.len());
        let span = n.div_ceil(tasks.min(self.worth().1)).max(1);
        let unit = if self.along { (1 << span.ilog2()).clamp(SIDE, MAX_LANES) } else { GROUP };
        Grid { shape: (m, n), band: m.max(1), span: span.next_multiple_of(unit) }
    }

    /// The same with blocks of at most about so many `rows` of `y`.
    pub fn with_block_at_most(self, rows: usize) -> Self {
        Self { block: self.block.min((rows / GROUP).max(1) * GROUP), ..self }
    }

    /// The most rows of `y` in a piece.
    pub fn block(&self) -> usize {
        self.block
    }

    /// Working memory for tasks of up to `band` rows. It holds a [`Tile`] if `tiles` is set.
    pub fn worker(&self, cx: &Cx<'_>, band: usize, tiles: bool) -> Result<Worker<T>> {
        self.worker_with(cx, band, if tiles { STRIP * self.tile_columns() } else { 0 })
    }

    /// Working memory for tasks of up to `band` rows, with room for so many values.
    pub(super) fn worker_with(&self, cx: &Cx<'_>, band: usize, tile: usize) -> Result<Worker<T>> {
        let block = self.block.min(self.y.len());
        // Short rows are read by whole vectors, which run past the last.
        let staged = GROUP.min(block) + MAX_LANES / self.y.width().max(1);
        let rooms = match self.packs() {
            true => [Panels::<T>::size(cx.simd(), block, self.y.width()), staged],
            false if self.along => [self.y.room(block), 0],
            false => [0, 0],
        };
        let rooms = [self.x.room(band.min(self.x.len())), rooms[0], self.y.room(rooms[1])];
        let rooms = rooms.map(|room| room.saturating_add(MAX_LANES - 1) / MAX_LANES * MAX_LANES);
        let spare = self.x.spare().max(self.y.spare());
        Ok(Worker {
            memory: cx.recycled(rooms.into_iter().fold(tile, usize::saturating_add))?,
            spare: (spare > 0).then(|| cx.recycled(spare)).transpose()?,
            rooms,
        })
    }

    fn tile_columns(&self) -> usize {
        (TILE_ROW_BYTES / size_of::<T>()).min(self.block).min(self.y.len()).next_multiple_of(GROUP)
    }

    /// Hands `task` to `visit` a piece at a time. Each row meets its columns in rising order.
    pub fn pieces(
        &self,
        cx: &Cx<'_>,
        worker: &mut Worker<T>,
        task: &Task,
        visit: &mut dyn FnMut(&Piece<'_, T>) -> Result<()>,
    ) -> Result<()> {
        self.walk(cx, worker, task, self.block, &mut |piece, _| visit(piece))
    }

    /// Computes `task` a tile at a time for `sink`. Each row meets its columns in rising order.
    pub fn tiles(
        &self,
        cx: &Cx<'_>,
        worker: &mut Worker<T>,
        task: &Task,
        compute: &Compute<'_, T>,
        sink: &mut dyn FnMut(Tile<'_, T>) -> Result<()>,
    ) -> Result<()> {
        self.walk(cx, worker, task, self.tile_columns().min(self.block), &mut |piece, buffer| {
            let (columns, first) = (&piece.columns, piece.rows.start);
            let stride = columns.len().next_multiple_of(GROUP);
            for top in piece.rows.clone().step_by(STRIP) {
                let rows = top..piece.rows.end.min(top + STRIP);
                let values = &mut buffer[..rows.len() * stride];
                let x = piece.x.slice(top - first..rows.end - first);
                let strip = Piece { rows, columns: columns.clone(), x, y: piece.y };
                let lines = values.chunks_exact_mut(stride).map(|line| &mut line[..columns.len()]);
                compute(&strip, &mut lines.collect::<SmallVec<[_; STRIP]>>())?;
                sink(Tile { rows: strip.rows, columns: strip.columns, values, stride })?;
            }
            Ok(())
        })
    }

    /// Hands `task` to `visit` in pieces of up to `block` columns.
    pub(super) fn walk(
        &self,
        cx: &Cx<'_>,
        worker: &mut Worker<T>,
        Task { rows, columns }: &Task,
        block: usize,
        visit: &mut Visit<'_, T>,
    ) -> Result<()> {
        let (level, spare) = (cx.simd(), worker.spare.as_deref_mut().unwrap_or_default());
        let (x_room, rest) = worker.memory.split_at_mut(worker.rooms[0]);
        let (y_room, rest) = rest.split_at_mut(worker.rooms[1]);
        let (staging, tile) = rest.split_at_mut(worker.rooms[2]);
        if rows.is_empty() || columns.is_empty() {
            return Ok(());
        }
        let x = self.x.rows(level, rows.clone(), spare, x_room);
        let row_cost = block.min(columns.len()).saturating_mul(self.cost);
        let height = (PIECE_COST / row_cost).max(1).next_multiple_of(STRIP);
        for left in columns.clone().step_by(block) {
            let columns = left..columns.end.min(left + block);
            let range = columns.clone();
            let y = match self.packed {
                Some(packed) => Block::Panels(packed.slice(range)),
                None if self.along => Block::Rows(self.y.rows(level, range, spare, y_room)),
                None => {
                    Block::Panels(Panels::pack(level, &self.y, range, (spare, staging), y_room))
                }
            };
            for top in (0..rows.len()).step_by(height) {
                cx.check()?;
                let end = rows.len().min(top + height);
                let rows = rows.start + top..rows.start + end;
                visit(&Piece { rows, columns: columns.clone(), x: x.slice(top..end), y }, tile)?;
            }
        }
        Ok(())
    }
}

/// Takes a piece and the worker's room for a tile.
pub(super) type Visit<'a, T> = dyn FnMut(&Piece<'_, T>, &mut [T]) -> Result<()> + 'a;
