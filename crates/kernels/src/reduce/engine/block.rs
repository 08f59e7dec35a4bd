//! The shapes in which the engine hands values to a statistic.

use bytemuck::Pod;

/// The bytes in the widest vector of any SIMD level.
pub const VECTOR: usize = 64;

/// The most bytes in a row of a tile that every statistic takes.
pub const WIDE: usize = 2048;

/// How far ahead of a run that is read in place its memory is asked for, in bytes.
pub const AHEAD: usize = 8192;

/// Values that lie end to end and all go into one result.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub values: &'a [u8],
    /// One `f64` for each value, or none.
    pub weights: &'a [u8],
    /// The number of the first value among those of its result.
    pub first: usize,
    /// As [`Plane::ahead`], or 0 where the values to come are likely to be in a near cache.
    pub ahead: usize,
}

impl<'a> Run<'a> {
    /// All the values of a result, unweighted.
    #[inline(always)]
    pub fn of(values: &'a [u8]) -> Self {
        Self { values, weights: &[], first: 0, ahead: 0 }
    }

    #[inline(always)]
    pub fn values<T: Pod>(&self) -> &'a [T] {
        bytemuck::cast_slice(self.values)
    }

    #[inline(always)]
    pub fn weights(&self) -> &'a [f64] {
        bytemuck::try_cast_slice(self.weights).unwrap_or_default()
    }
}

/// Narrow tables that stand for one wide one. Each has `width` bytes in a row, and starts `step`
/// bytes after the one before. At least [`VECTOR`] can be read of each.
#[derive(Clone, Copy)]
pub struct Tables {
    pub width: usize,
    pub step: usize,
}

/// Rows that start anywhere in some memory.
#[derive(Clone, Copy, Default)]
pub struct Plane<'a> {
    pub bytes: &'a [u8],
    /// Where each row starts, in bytes.
    pub rows: &'a [usize],
    /// The bytes from each row to the next, if they are always the same.
    pub pitch: Option<usize>,
    /// How a row is broken up, if it is.
    pub tables: Option<Tables>,
    /// What to add to an address in here to get one that will soon be read. It may wrap.
    pub ahead: usize,
}

impl<'a> Plane<'a> {
    /// Rows that start every `pitch` of `bytes`. `table` holds nothing but such lists of them.
    pub fn even(bytes: &'a [u8], table: &'a mut Vec<usize>, pitch: usize, height: usize) -> Self {
        if table.len() < height || table.get(1).is_some_and(|&second| second != pitch) {
            table.clear();
            table.extend((0..height).map(|row| row * pitch));
        }
        Self { bytes, rows: &table[..height], pitch: Some(pitch), ..Self::default() }
    }

    /// One row.
    pub fn line(bytes: &'a [u8], ahead: usize) -> Self {
        Self { bytes, rows: &[0], ahead, ..Self::default() }
    }

    #[inline(always)]
    pub fn row(&self, row: usize, width: usize) -> &'a [u8] {
        &self.bytes[self.rows[row]..][..width]
    }

    /// How far into a row a column of values of `size` bytes lies.
    fn place(&self, column: usize, size: usize) -> usize {
        let at = column * size;
        self.tables.map_or(at, |Tables { width, step }| at / width * step + at % width)
    }

    fn copy_column(&self, column: usize, size: usize, out: &mut [u8]) {
        fn copy<const N: usize>(plane: &Plane<'_>, at: usize, out: &mut [u8]) {
            for (row, element) in plane.rows.iter().zip(out.as_chunks_mut::<N>().0) {
                element.copy_from_slice(&plane.bytes[row + at..][..N]);
            }
        }
        let at = self.place(column, size);
        if size == 4 { copy::<4>(self, at, out) } else { copy::<8>(self, at, out) }
    }
}

/// Rows of values, of which each column goes into a state of its own.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub values: Plane<'a>,
    /// One `f64` for each value, or no rows.
    pub weights: Plane<'a>,
    /// The bytes of a row that count. At least [`VECTOR`] can be read, unless it
    /// [is low](super::fold::is_low).
    pub width: usize,
    pub numbering: Numbering,
}

impl Tile<'_> {
    #[inline(always)]
    pub fn height(&self) -> usize {
        self.values.rows.len()
    }
}

/// Which of its result's values each place in a tile holds.
///
/// A narrow table is *folded*: one row of the tile is `fold` of its rows, side by side.
#[derive(Clone, Copy)]
pub struct Numbering {
    pub first: usize,
    pub fold: usize,
    /// The columns before folding.
    pub results: usize,
}

impl Numbering {
    #[inline(always)]
    pub fn of(&self, row: usize, column: usize) -> usize {
        self.first + if self.fold == 1 { row } else { row * self.fold + column / self.results }
    }
}

/// Evenly spaced runs that are not empty, each of which is all the values of one result.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    pub bytes: &'a [u8],
    /// Where the first starts, how far apart they start, and how long each is, in bytes.
    pub start: usize,
    pub step: isize,
    pub len: usize,
    pub count: usize,
}

impl<'a> Runs<'a> {
    #[inline(always)]
    pub fn get(&self, run: usize) -> Run<'a> {
        let start = self.start.wrapping_add_signed(run as isize * self.step);
        Run { ahead: AHEAD, ..Run::of(&self.bytes[start..][..self.len]) }
    }
}

/// All the values of several results.
#[derive(Clone, Copy)]
pub enum Whole<'a> {
    Columns(&'a Tile<'a>),
    Runs(&'a Runs<'a>),
}

impl<'a> Whole<'a> {
    /// How many values of `size` bytes each result has.
    #[inline(always)]
    pub fn depth(self, size: usize) -> usize {
        match self {
            Self::Columns(tile) => tile.height(),
            Self::Runs(runs) => runs.len / size,
        }
    }

    /// Whether one result's values, which are floats of 4 or 8 bytes, hold a `nan`, or else a number.
    #[inline]
    pub fn has(self, result: usize, size: usize, nan: bool) -> bool {
        let is_sought = |bytes: &[u8]| {
            nan == match size {
                4 => bytemuck::pod_read_unaligned::<f32>(&bytes[..4]).is_nan(),
                _ => bytemuck::pod_read_unaligned::<f64>(&bytes[..8]).is_nan(),
            }
        };
        match self {
            Self::Columns(tile) => {
                let at = tile.values.place(result, size);
                tile.values.rows.iter().any(|row| is_sought(&tile.values.bytes[row + at..]))
            }
            Self::Runs(runs) => runs.get(result).values.chunks_exact(size).any(is_sought),
        }
    }

    /// The values of one result, which have 4 or 8 bytes each. A column is copied into `room`.
    pub fn run<'b>(self, result: usize, size: usize, room: &'b mut Vec<u64>) -> Run<'b>
    where
        'a: 'b,
    {
        let tile = match self {
            Self::Runs(runs) => return runs.get(result),
            Self::Columns(tile) => tile,
        };
        let (height, weights) = (tile.height(), tile.weights.rows.len());
        room.resize(height + weights, 0);
        let (values, weights) = bytemuck::cast_slice_mut(room).split_at_mut(height * 8);
        let values = &mut values[..height * size];
        tile.values.copy_column(result, size, values);
        tile.weights.copy_column(result, size, weights);
        Run { weights, ..Run::of(values) }
    }
}
