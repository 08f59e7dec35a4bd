//! A sparse matrix is accepted exactly if it is well formed, and then holds what its entries add
//! up to, in every form and to the distance functions.

#![no_main]

use std::collections::BTreeMap;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use quernel::{Format, Matrix, Result};
use quernel_fuzz::{Int, agreed, queue};

#[derive(Arbitrary, Debug)]
struct Input {
    by_columns: bool,
    narrow_indices: bool,
    line_len: Int,
    lines: Vec<Vec<(Int, i8)>>,
    /// Few random arrays are well formed, so they are built from `lines`, and then damaged.
    damage: Vec<Damage>,
}

#[derive(Arbitrary, Debug)]
enum Damage {
    Offset(u8, Int),
    Lines(Int),
    DropOffset,
    DropIndex,
    DropValue,
}

#[derive(Default)]
struct Parts {
    lines: usize,
    line_len: usize,
    indptr: Vec<i64>,
    indices: Vec<i64>,
    values: Vec<f64>,
}

/// The sum at each (line, index) that has an entry.
type Cells = BTreeMap<(usize, usize), f64>;

impl Parts {
    fn new(input: &Input) -> Self {
        let (lines, line_len) = (input.lines.len(), input.line_len.0 as usize);
        let mut parts = Self { lines, line_len, indptr: vec![0], ..Self::default() };
        for line in &input.lines {
            parts.indices.extend(line.iter().map(|(index, _)| index.0 as i64));
            parts.values.extend(line.iter().map(|&(_, value)| f64::from(value)));
            parts.indptr.push(parts.indices.len() as i64);
        }
        for damage in &input.damage {
            match *damage {
                Damage::Offset(at, to) => {
                    parts.indptr.iter_mut().skip(at.into()).take(1).for_each(|x| *x = to.0 as i64)
                }
                Damage::Lines(lines) => parts.lines = lines.0 as usize,
                Damage::DropOffset => drop(parts.indptr.pop()),
                Damage::DropIndex => drop(parts.indices.pop()),
                Damage::DropValue => drop(parts.values.pop()),
            }
        }
        if input.narrow_indices {
            let all = parts.indptr.iter_mut().chain(&mut parts.indices);
            all.for_each(|number| *number = i64::from(*number as i32));
        }
        parts
    }

    /// SciPy's rules, by which entries past the last offset are spare room.
    fn cells(&self) -> Option<Cells> {
        let Self { lines, line_len, indptr, indices, values } = self;
        let is_well_formed = indptr.len().checked_sub(1) == Some(*lines)
            && isize::try_from(*line_len).is_ok()
            && indices.len() == values.len()
            && indptr[0] == 0
            && indptr.is_sorted()
            && indptr[*lines] <= indices.len() as i64;
        let mut cells = is_well_formed.then(Cells::new)?;
        for line in 0..*lines {
            for at in indptr[line] as usize..indptr[line + 1] as usize {
                let index = usize::try_from(indices[at]).ok().filter(|index| index < line_len)?;
                *cells.entry((line, index)).or_default() += values[at];
            }
        }
        Some(cells)
    }

    fn matrix(self, format: Format, narrow_indices: bool) -> Result<Matrix> {
        let shape = format.orient([self.lines, self.line_len]);
        let narrow = |numbers: Vec<i64>| Vec::from_iter(numbers.into_iter().map(|x| x as i32));
        let Self { indptr, indices, values, .. } = self;
        match narrow_indices {
            true => Matrix::sparse(queue(), format, shape, values, narrow(indices), narrow(indptr)),
            false => Matrix::sparse(queue(), format, shape, values, indices, indptr),
        }
    }
}

/// Checks a matrix whose rows are the lines of `cells`.
fn check(rows: &Matrix, cells: &Cells) -> Result<()> {
    let [height, width] = rows.shape();
    let line = |row| cells.range((row, 0)..(row + 1, 0)).map(|(&(_, at), &value)| (at, value));
    for row in 0..height {
        assert_eq!(rows.row_entries::<f64>(row)?, Vec::from_iter(line(row)));
    }

    let pairs = (0..height).flat_map(|a| (a + 1..height).map(move |b| (a, b)));
    let distances = pairs.map(|(a, b)| {
        let mut differences = BTreeMap::from_iter(line(a));
        line(b).for_each(|(at, value)| *differences.entry(at).or_default() -= value);
        differences.values().map(|difference| difference.abs()).sum::<f64>()
    });
    let found = quernel::pdist(rows).metric("cityblock").run()?;
    assert_eq!(found.to_vec::<f64>()?, Vec::from_iter(distances));

    if width <= 64 {
        let mut dense = vec![0.0; height * width];
        cells.iter().for_each(|(&(row, column), &value)| dense[row * width + column] = value);
        assert_eq!(rows.to_vec::<f64>()?, dense);
        assert_eq!(rows.to_sparse(Format::Csc)?.to_vec::<f64>()?, dense);
    }
    Ok(())
}

fuzz_target!(|input: Input| {
    let (parts, format) =
        (Parts::new(&input), [Format::Csr, Format::Csc][input.by_columns as usize]);
    let (cells, matrix) = (parts.cells(), parts.matrix(format, input.narrow_indices));
    if let Some((matrix, cells)) = agreed(matrix, cells).filter(|_| input.lines.len() <= 64) {
        check(&if input.by_columns { matrix.transpose() } else { matrix }, &cells).unwrap();
    }
});
