//! Where a caller's sparse matrix has its entries, checked as it is read.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Error, Fault, Result, Scratch};

use crate::Source;
use crate::simd::dispatch;

/// The entries and lines that one thread takes at a time.
pub(super) const CHUNK: usize = 1 << 14;

/// Which way a sparse matrix is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Compressed sparse rows: `indptr` delimits rows, and `indices` are columns.
    Csr,
    /// Compressed sparse columns: `indptr` delimits columns, and `indices` are rows.
    Csc,
}

impl Format {
    /// SciPy's name for it.
    pub fn name(self) -> &'static str {
        self.orient(["csr", "csc"])[0]
    }

    /// The format in which the same arrays hold the transpose.
    #[must_use]
    pub fn transposed(self) -> Self {
        self.orient([Self::Csc, Self::Csr])[0]
    }

    /// Reorders a row's and a column's part so that the compressed axis comes first, or back.
    #[doc(hidden)]
    pub fn orient<T>(self, [row, column]: [T; 2]) -> [T; 2] {
        match self {
            Self::Csr => [row, column],
            Self::Csc => [column, row],
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Csr, Self::Csc].into_iter().find(|format| format.name() == name);
        known.ok_or_else(|| Fault::Value.of("format", format!("{name:?} is not one of csr, csc")))
    }
}

/// The structure of a sparse argument. A line is a row in CSR form, and a column in CSC form.
#[derive(Clone, Copy)]
pub struct Pattern<'a> {
    /// The argument that errors blame.
    pub name: &'static str,
    /// Which way it is compressed.
    pub format: Format,
    /// Its height and width.
    pub shape: [usize; 2],
    /// Where each line's entries start, and the last line's end.
    pub indptr: Source<'a, i64>,
    /// Where each entry lies along its line.
    pub indices: Source<'a, i64>,
}

impl Pattern<'_> {
    /// Checks the shapes of the values, `indices` and `indptr` of the argument `name`.
    pub fn check_shapes(
        name: &'static str,
        format: Format,
        shape: [usize; 2],
        parts: [&[usize]; 3],
    ) -> Result<()> {
        let ([lines, _], [line, _]) = (format.orient(shape), format.orient(["row", "column"]));
        let cause = match parts {
            _ if shape.iter().any(|&len| len > isize::MAX as usize) => {
                format!("shape {shape:?} is impossibly large")
            }
            [[values], [indices], [_]] if values != indices => {
                format!("it has {values} values for {indices} indices")
            }
            [[_], [_], &[offsets]] if offsets != lines + 1 => {
                format!("indptr has {offsets} offsets, but {lines} {line}s take {}", lines + 1)
            }
            [[_], [_], [_]] => return Ok(()),
            _ => format!("its values, indices and indptr must be 1-D, but have shapes {parts:?}"),
        };
        Err(Fault::Shape.of(name, cause))
    }

    /// Checks every offset and index, and returns the number of entries.
    pub fn check(&self, cx: &Cx<'_>) -> Result<usize> {
        let offsets = self.offsets(cx)?;
        let count = offsets[offsets.len() - 1];
        let verdicts = cx.map_chunks(count.div_ceil(CHUNK), |chunk| {
            let mut indices = cx.recycled(CHUNK.min(count - chunk * CHUNK))?;
            Ok(self.read(cx, &offsets, chunk * CHUNK, &mut indices))
        })?;
        verdicts.into_iter().collect::<Result<()>>().map(|()| count)
    }

    /// A checked copy of `indptr`.
    pub(crate) fn offsets(&self, cx: &Cx<'_>) -> Result<Scratch<usize>> {
        let (stored, mut before) = (self.indices.layout().len(), 0);
        let mut offsets = cx.recycled::<usize>(self.indptr.layout().len())?;
        for (first, run) in (0..).step_by(CHUNK).zip(offsets.chunks_mut(CHUNK)) {
            cx.check()?;
            let run: &mut [i64] = bytemuck::cast_slice_mut(run);
            self.indptr.gather_flat(cx.simd(), first, run);
            for (at, &offset) in (first..).zip(&*run) {
                if offset < before || offset as usize > stored || at == 0 && offset != 0 {
                    let why = match at {
                        0 => "but must be 0".into(),
                        _ if offset < before => format!("less than the {before} before it"),
                        _ => format!("past the {stored} stored entries"),
                    };
                    let cause = format!("indptr[{at}] is {offset}, {why}");
                    return Err(Fault::Value.of(self.name, cause));
                }
                before = offset;
            }
        }
        Ok(offsets)
    }

    /// Fills `out` with checked indices, from entry `first`.
    pub(crate) fn read(
        &self,
        cx: &Cx<'_>,
        offsets: &[usize],
        first: usize,
        out: &mut [usize],
    ) -> Result<()> {
        let ([_, len], level) = (self.format.orient(self.shape), cx.simd());
        self.indices.gather_flat(level, first, bytemuck::cast_slice_mut(out));
        if !dispatch!(level, _ => out.iter().fold(false, |any, &index| any | (index >= len))) {
            return Ok(());
        }
        let at = first + out.iter().take_while(|&&index| index < len).count();
        let (index, number) = (out[at - first] as i64, offsets.partition_point(|&to| to <= at) - 1);
        let [line, across] = self.format.orient(["row", "column"]);
        let cause =
            format!("indices[{at}], in {line} {number}, is {index}: there are {len} {across}s");
        Err(Fault::Value.of(self.name, cause))
    }
}

/// Cuts the lines that `offsets` delimit into runs of about [`CHUNK`] entries and lines.
pub(super) fn runs(offsets: &[usize]) -> Vec<Range<usize>> {
    let (lines, mut runs, mut start) = (offsets.len() - 1, Vec::new(), 0);
    while start < lines {
        let ends = &offsets[start + 1..lines.min(start + CHUNK)];
        let end = start + 1 + ends.partition_point(|&end| end < offsets[start] + CHUNK);
        runs.push(start..end);
        start = end;
    }
    runs
}
