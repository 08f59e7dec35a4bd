//! Each variable's unit and mean, and its weighted deviations from that.

use cubecl::prelude::*;
use quernel_kernels::covariance::Weighing;
use quernel_queue::Result;

use crate::pair::float::{
    Precision, Real, Total, constant, is_finite, is_zero, larger, opaque, two_to,
};
use crate::pair::groups::Fold;
use crate::pair::ranged::{ranged, scaled};
use crate::pair::rows::{Rows, Table};
use crate::pair::twofold::sum_of;
use crate::{Item, Session, Tensor, with_client};

/// Measured variables.
pub struct Variables {
    /// Each has a row of `f32` or `f64` for each of some variables.
    pieces: Vec<Table>,
    pub len: usize,
    /// The root of each observation's weight.
    roots: Option<Tensor>,
    /// The heaviest observation, which means are counted from, and the sum of all weights.
    anchor: usize,
    total: f64,
    /// Each variable's largest magnitude that has weight.
    pub largest: Tensor,
    /// Each variable's weighted sum, less its anchor, in the binade of its largest.
    sums: Tensor,
}

/// [`Variables`] in a kernel, for one piece.
#[derive(CubeLaunch, CubeType)]
struct Known {
    /// The piece's own buffer, for when it is `narrow`: of `f32`, where the work is in `f64`.
    singles: Array<u32>,
    #[cube(comptime)]
    narrow: bool,
    roots: Array<Real>,
    largest: Array<Real>,
    weighted: u32,
    anchor: usize,
    /// The variables in the pieces before this one, and in all of them.
    skipped: usize,
    len: usize,
}

#[cube]
impl Known {
    fn value(&self, rows: &Rows, variable: usize, observation: usize) -> Real {
        if comptime!(self.narrow) {
            let bits = self.singles[rows.origin(variable) + observation * rows.column_step];
            // A conversion may flush a subnormal.
            let small = Real::cast_from(bits & 0x007f_ffff) * two_to(-149i32);
            let small = select(bits < 0x8000_0000u32, small, -small);
            select((bits & 0x7f80_0000) == 0, small, Real::cast_from(f32::reinterpret(bits)))
        } else {
            rows.value(variable, observation)
        }
    }

    fn root(&self, observation: usize) -> Real {
        select(self.weighted != 0, self.roots[observation], constant(1.0))
    }

    fn unit(&self, variable: usize) -> i32 {
        ranged(self.largest[self.skipped + variable]).exponent
    }
}

/// `value / 2^unit`. One with no weight may be of any size, and counts as zero.
#[cube]
fn in_unit(value: Real, root: Real, unit: i32) -> Real {
    select(is_zero(root) && is_finite(value), constant(0.0), scaled(value, -unit))
}

/// A unit's variable and its place among `count`. Neighbours read what lies together.
#[cube]
fn place(rows: &Rows, count: usize) -> (usize, usize) {
    let (at, across) = (ABSOLUTE_POS, rows.is_by_columns());
    (select(across, at % rows.len, at / count), select(across, at / rows.len, at % count))
}

/// Folds every `slots`-th observation of a variable, for each row of `parts`.
#[cube(launch)]
fn measure(
    _real: Precision,
    rows: &Rows,
    known: &Known,
    parts: &mut Array<Real>,
    slots: usize,
    #[comptime] fold: Fold,
) {
    let (variable, slot) = place(rows, slots);
    if variable >= rows.len || slot >= slots {
        terminate!();
    }
    let (at, one) = (slot * known.len + known.skipped + variable, constant(1.0));
    if comptime!(fold == Fold::Largest) {
        let mut largest = constant(0.0);
        for observation in range_stepped(slot, rows.width, slots) {
            let value = known.value(rows, variable, observation);
            largest =
                larger(largest, select(is_zero(known.root(observation)), constant(0.0), value));
        }
        parts[at] = largest;
    } else {
        let unit = known.unit(variable);
        let origin = in_unit(known.value(rows, variable, known.anchor), one, unit);
        let mut sum = Total::new();
        for observation in range_stepped(slot, rows.width, slots) {
            let root = known.root(observation);
            sum.add(
                (in_unit(known.value(rows, variable, observation), root, unit) - origin)
                    * root
                    * root,
            );
        }
        parts[at] = sum.value();
    }
}

/// Writes `count` observations from `first`, of which `out` has a row or a column for each variable.
#[cube(launch)]
fn deviate(
    _real: Precision,
    rows: &Rows,
    known: &Known,
    sums: &Array<Real>,
    out: &mut Array<Real>,
    share: InputScalar,
    first: usize,
    count: usize,
    slots: usize,
    by_columns: u32,
) {
    let (variable, slot) = place(rows, slots);
    if variable >= rows.len || slot >= slots {
        terminate!();
    }
    let (unit, row) = (known.unit(variable), known.skipped + variable);
    let origin = in_unit(known.value(rows, variable, known.anchor), constant(1.0), unit);
    let mean = sum_of(origin, opaque(sums[row] * share.get::<Real>()));
    for column in range_stepped(slot, count, slots) {
        let root = known.root(first + column);
        let value = in_unit(known.value(rows, variable, first + column), root, unit);
        let at = select(by_columns != 0, column * known.len + row, row * count + column);
        out[at] = (opaque(value - mean.high) - mean.low) * root;
    }
}

/// Sets `out` to each 64-bit integer less its row's anchor. `bias` makes them unsigned.
#[cube(launch)]
fn offsets(
    integers: &Array<u64>,
    out: &mut Array<f64>,
    len: usize,
    width: usize,
    anchor: usize,
    bias: u32,
) {
    let (at, bias) = (ABSOLUTE_POS, u64::cast_from(bias) << 32);
    if at < len {
        let (value, origin) = (integers[at] ^ bias, integers[at - at % width + anchor] ^ bias);
        let gap = max(value, origin) - min(value, origin);
        let size =
            f64::cast_from((gap >> 32) as u32) * 4_294_967_296.0f64 + f64::cast_from(gap as u32);
        out[at] = select(value < origin, -size, size);
    }
}

/// A piece in a type that the kernels read, with none of its digits lost.
fn table(session: &Session<'_>, piece: &Tensor, anchor: usize) -> Result<Table> {
    match piece.item() {
        given @ (Item::I64 | Item::U64) => {
            let (integers, out) =
                (session.dense(piece, given)?, session.recycled(Item::F64, piece.shape())?);
            let ((cubes, units), bias) =
                (session.units(out.len()), u32::from(given == Item::I64) << 31);
            with_client!(session, client => offsets::launch(
                client, cubes, units, integers.arg(), out.arg(), out.len(), out.shape()[1], anchor, bias,
            ));
            Ok(Table::dense(out))
        }
        Item::I32 | Item::U32 | Item::F64 => Table::converted(session, piece, Item::F64),
        _ => Table::converted(session, piece, Item::F32),
    }
}

impl Variables {
    pub fn new(
        session: &Session<'_>,
        pieces: &[Tensor],
        weighing: &Weighing,
        item: Item,
    ) -> Result<Self> {
        let Weighing { roots, total, heaviest, .. } = weighing;
        let (len, observations) =
            (pieces.iter().map(|piece| piece.shape()[0]).sum(), pieces[0].shape()[1]);
        let pieces = pieces
            .iter()
            .filter(|piece| !piece.is_empty())
            .map(|piece| table(session, piece, *heaviest));
        let variables = Self {
            roots: roots.as_ref().map(|roots| session.upload_floats(item, roots)).transpose()?,
            pieces: pieces.collect::<Result<_>>()?,
            len,
            anchor: *heaviest,
            total: *total,
            largest: session.zeros(item, &[len])?,
            sums: session.zeros(item, &[len])?,
        };
        let slots = variables.slots(session, observations);
        let parts = session.recycled(item, &[slots, len])?;
        for (fold, folded) in [(Fold::Largest, &variables.largest), (Fold::Sum, &variables.sums)] {
            for (skipped, piece) in variables.numbered() {
                let (cubes, units) = session.units(piece.len * slots);
                with_client!(session, client => measure::launch(
                                    client, cubes, units, item, piece.arg(), variables.arg(skipped, piece), parts.arg(), slots, fold,
                ));
            }
            session.fold_columns(&parts, slots, folded, fold);
        }
        Ok(variables)
    }

    /// The units that share a variable's `observations`.
    fn slots(&self, session: &Session<'_>, observations: usize) -> usize {
        let abilities = session.abilities();
        let wanted = (abilities.processors << 12).div_ceil(self.len).min(observations.div_ceil(8));
        wanted.max(observations.div_ceil(abilities.loop_limit / 2))
    }

    /// Each piece, after the number of variables before it.
    fn numbered(&self) -> impl Iterator<Item = (usize, &Table)> {
        self.pieces
            .iter()
            .scan(0, |next, piece| Some((std::mem::replace(next, *next + piece.len), piece)))
    }

    fn arg<R: Runtime>(&self, skipped: usize, piece: &Table) -> KnownLaunch<R> {
        let Self { roots, largest, anchor, len, .. } = self;
        KnownLaunch::new(
            piece.values.arg(),
            piece.item() != largest.item(),
            roots.as_ref().unwrap_or(largest).arg(),
            largest.arg(),
            roots.is_some().into(),
            *anchor,
            skipped,
            *len,
        )
    }

    /// A row for each variable, with `count` observations from `first`.
    pub fn deviations(&self, session: &Session<'_>, first: usize, count: usize) -> Result<Table> {
        let (item, by_columns, slots) =
            (self.sums.item(), self.pieces[0].is_by_columns(), self.slots(session, count));
        let mut out = session
            .recycled(item, &if by_columns { [count, self.len] } else { [self.len, count] })?;
        for (skipped, piece) in self.numbered() {
            let (cubes, units) = session.units(piece.len * slots);
            with_client!(session, client => deviate::launch(
                            client, cubes, units, item, piece.arg(), self.arg(skipped, piece), self.sums.arg(), out.arg(),
                            InputScalar::new(self.total.recip(), item.storage()), first, count, slots, by_columns.into(),
            ));
        }
        if by_columns {
            out = out.with_layout(out.layout().transposed())?;
        }
        Ok(Table::dense(out))
    }
}
