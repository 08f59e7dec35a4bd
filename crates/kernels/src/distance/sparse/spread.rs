//! The deviations of sparse columns, for a standardised distance that was given no `V`.

use bytemuck::{Pod, Zeroable};
use quernel_queue::{Cx, Result};

use super::rows::{Row, Side, resize};

/// How far the width may exceed the entries before a value for each column is too much.
const SPARE_COLUMNS: usize = 1 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Column {
    count: f64,
    /// A power of two near the largest magnitude.
    unit: f64,
    /// A value and its rest. Taking it out first leaves a constant column exactly zero.
    anchor: [f64; 2],
    mean: f64,
    /// The sum of squares, and what its rounding lost.
    squares: [f64; 2],
}

impl Column {
    fn shifted(&self, [value, rest]: [f64; 2]) -> f64 {
        (value / self.unit - self.anchor[0] / self.unit) + (rest - self.anchor[1]) / self.unit
    }
}

/// The standard deviation of each column, with one degree of freedom taken.
///
/// It is `None` if the rows are so wide that most columns are empty, and so have none.
pub(super) fn deviations(cx: &Cx<'_>, samples: &[Side<'_>]) -> Result<Option<Vec<f64>>> {
    let (width, mut row) = (samples[0].width(), Row::default());
    if width > samples.iter().map(Side::stored).fold(SPARE_COLUMNS, usize::saturating_add) {
        return Ok(None);
    }
    let rows = samples.iter().map(Side::len).sum::<usize>() as f64;
    let mut columns = cx.scratch::<Column>(width)?;
    let mut each_entry = |visit: &dyn Fn(&mut Column, [f64; 2])| -> Result<()> {
        for (side, index) in samples.iter().flat_map(|side| (0..side.len()).map(move |i| (side, i)))
        {
            cx.check()?;
            side.read(cx.simd(), index, &mut row)?;
            for (at, (&column, &value)) in row.columns.iter().zip(&row.values).enumerate() {
                visit(&mut columns[column], [value, row.rests.get(at).map_or(0.0, |&rest| rest)]);
            }
        }
        Ok(())
    };
    each_entry(&|column, entry| {
        let unit = f64::from_bits(entry[0].abs().to_bits() >> 52 << 52).max(f64::MIN_POSITIVE);
        (column.count, column.unit) = (column.count + 1.0, column.unit.max(unit));
        column.anchor = if column.count == rows { entry } else { [0.0; 2] };
    })?;
    each_entry(&|column, entry| column.mean += column.shifted(entry) / rows)?;
    each_entry(&|column, entry| {
        let ([sum, lost], gap) = (column.squares, column.shifted(entry) - column.mean);
        let term = gap * gap + lost;
        column.squares = [sum + term, term - ((sum + term) - sum)];
    })?;
    let mut deviations = Vec::new();
    resize(&mut deviations, width)?;
    for (deviation, column) in deviations.iter_mut().zip(columns.iter()) {
        let squares = column.squares[0] + (rows - column.count) * column.mean * column.mean;
        *deviation = (squares / (rows - 1.0)).sqrt() * column.unit;
    }
    Ok(Some(deviations))
}
