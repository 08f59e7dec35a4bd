//! The shapes in which the engine hands values to a statistic.

use bytemuck::Pod;

/// The bytes in the widest vector of any SIMD level.
pub const VECTOR: usize = 64;

/// The most bytes in a row of a tile.
pub const WIDE: usize = 2048;

/// Values that lie end to end and all go into one result.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub values: &'a [u8],
    /// One `f64` for each value, or none.
    pub weights: &'a [u8],
    /// The number of the first value among those of its result.
    pub first: usize,
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn values<T: Pod>(&self) -> &'a [T] {
        bytemuck::cast_slice(self.values)
    }

    #[inline(always)]
    pub fn weights(&self) -> &'a [f64] {
        bytemuck::try_cast_slice(self.weights).unwrap_or_default()
    }
}

/// Rows that start anywhere in some memory.
#[derive(Clone, Copy, Default)]
pub struct Plane<'a> {
    pub bytes: &'a [u8],
    /// Where each row starts, in bytes.
    pub rows: &'a [usize],
    /// What to add to an address in here to get one that will soon be read. It may wrap.
    pub ahead: usize,
}

impl<'a> Plane<'a> {
    #[inline(always)]
    pub fn row(&self, row: usize, width: usize) -> &'a [u8] {
        &self.bytes[self.rows[row]..][..width]
    }

    fn copy_column(&self, column: usize, size: usize, out: &mut [u8]) {
        fn copy<const N: usize>(plane: &Plane<'_>, column: usize, out: &mut [u8]) {
            for (row, element) in plane.rows.iter().zip(out.as_chunks_mut::<N>().0) {
                element.copy_from_slice(&plane.bytes[row + column * N..][..N]);
            }
        }
        if size == 4 { copy::<4>(self, column, out) } else { copy::<8>(self, column, out) }
    }
}

/// Rows of values, of which each column goes into a state of its own.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub values: Plane<'a>,
    /// One `f64` for each value, or no rows.
    pub weights: Plane<'a>,
    /// The bytes of a row that count. At least [`VECTOR`] can be read.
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

/// Evenly spaced runs of at least a vector, each of which is all the values of one result.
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
        Run { values: &self.bytes[start..][..self.len], weights: &[], first: 0 }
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

    /// Whether one result's values, which are floats of 4 or 8 bytes, hold a NaN.
    pub fn has_nan(self, result: usize, size: usize) -> bool {
        let is_nan = |bytes: &[u8]| match size {
            4 => bytemuck::pod_read_unaligned::<f32>(&bytes[..4]).is_nan(),
            _ => bytemuck::pod_read_unaligned::<f64>(&bytes[..8]).is_nan(),
        };
        match self {
            Self::Columns(tile) => {
                tile.values.rows.iter().any(|row| is_nan(&tile.values.bytes[row + result * size..]))
            }
            Self::Runs(runs) => runs.get(result).values.chunks_exact(size).any(is_nan),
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
        Run { values, weights, first: 0 }
    }
}
