//! Maps points by the bandwidth, with twice their digits, and finds those that are not finite.

use cubecl::prelude::*;
use quernel_queue::{Fault, Result};

use super::scale::Scale;
use super::{Rung, refuse_bandwidth};
use crate::pair::float::{Precision, Real, constant, infinity, is_finite, is_nan, nan};
use crate::pair::ranged::scaled;
use crate::pair::rows::{Rows, Table};
use crate::pair::twofold::{Twofold, rounded, sum_of};
use crate::{Item, Session, Tensor, with_client};

/// The places of the [`Flags`]: how many queries are in doubt, whether the data has NaN, whether it
/// overflows once mapped, and the complement of its first row with an infinity.
pub const DOUBTS: usize = 0;
pub const HAS_NAN: usize = 1;
const OVERFLOWS: usize = 2;
const INFINITE_ROW: usize = 3;

/// A centre that is further out, in bandwidths, could make the data overflow.
const FARTHEST_CENTRE: f64 = 1e18;

/// What a pass has found.
pub struct Flags(pub Tensor);

impl Flags {
    pub fn new(session: &Session<'_>) -> Result<Self> {
        session.zeros(Item::U32, &[4]).map(Self)
    }

    /// The number of queries in doubt, unless the data is at fault. Readies them for another pass.
    pub fn take_doubts(&self, session: &Session<'_>) -> Result<usize> {
        let flags = session.download::<u32>(&self.0)?;
        if flags[INFINITE_ROW] != 0 {
            let cause = format!("must be finite, but row {} holds infinity", !flags[INFINITE_ROW]);
            return Err(Fault::Value.of("data", cause));
        } else if flags[OVERFLOWS] != 0 && flags[HAS_NAN] == 0 {
            return Err(refuse_bandwidth(
                "is so small that the data, counted in bandwidths, overflows",
            ));
        } else if flags[DOUBTS] != 0 {
            session.clear(&self.0)?;
        }
        Ok(flags[DOUBTS] as usize)
    }
}

/// Some of the rows that a list names, or of all rows.
#[derive(Clone)]
pub struct Chosen {
    pub rows: Option<Tensor>,
    pub first: usize,
    pub len: usize,
}

/// Mapped points, with a row for each of their numbers.
///
/// Row 0 has a query's squared length, or what a point of the data adds to its exponent. Then come
/// the coordinates, and their rests. The last row has the rest of a point's row 0. For a query it
/// has zero, or else the log density that it gets for not being finite.
pub struct Planes {
    pub values: Tensor,
    pub chosen: Chosen,
}

impl Planes {
    /// The rows are padded to a multiple of this, with points that add nothing.
    pub const MULTIPLE: usize = 128;

    pub fn count(width: usize) -> usize {
        2 * width + 2
    }

    pub fn width(&self) -> usize {
        self.values.shape()[0] / 2 - 1
    }

    pub fn stride(&self) -> usize {
        self.values.shape()[1]
    }

    pub fn arg<R: Runtime>(&self) -> MappedLaunch<R> {
        MappedLaunch::new(
            self.values.arg(),
            self.chosen.arg(&self.values),
            self.stride(),
            self.width(),
        )
    }
}

impl Chosen {
    /// `spare` stands in for an absent list.
    fn arg<R: Runtime>(&self, spare: &Tensor) -> ChoiceLaunch<R> {
        let Self { rows, first, len } = self;
        ChoiceLaunch::new(rows.as_ref().unwrap_or(spare).arg(), rows.is_some().into(), *first, *len)
    }
}

/// [`Chosen`] in a kernel.
#[derive(CubeLaunch, CubeType)]
pub struct Choice {
    rows: Array<u32>,
    listed: u32,
    pub first: usize,
    pub len: usize,
}

#[cube]
impl Choice {
    /// Which of all the rows this one is.
    pub fn row(&self, at: usize) -> usize {
        select(self.listed != 0, self.rows[self.first + at] as usize, self.first + at)
    }
}

/// [`Planes`] in a kernel.
#[derive(CubeLaunch, CubeType)]
pub struct Mapped {
    values: Array<Real>,
    pub choice: Choice,
    stride: usize,
    pub width: usize,
}

#[cube]
impl Mapped {
    /// Row 0, and the last row.
    pub fn ends(&self, point: usize) -> Twofold {
        Twofold {
            high: self.values[point],
            low: self.values[(2 * self.width + 1) * self.stride + point],
        }
    }

    pub fn coordinate(&self, point: usize, axis: usize) -> Twofold {
        let at = (1 + axis) * self.stride + point;
        Twofold { high: self.values[at], low: self.values[at + self.width * self.stride] }
    }
}

/// What the points are, and so what their first and last rows get.
#[derive(CubeLaunch, CubeType)]
struct Role {
    /// The binary logarithm of each point's weight, in two parts.
    biases: Array<Real>,
    is_data: u32,
    is_weighted: u32,
    /// Whether row 0 also takes off the squared length.
    is_expanded: u32,
    is_correlated: u32,
}

/// `numbers` has each axis's exponent and centre, then the map's entries in two parts.
#[cube(launch)]
fn whiten(
    _real: Precision,
    rows: &Rows,
    choice: &Choice,
    numbers: &Array<Real>,
    role: &Role,
    out: &mut Array<Real>,
    flags: &mut Array<Atomic<u32>>,
    stride: usize,
) {
    let (point, width, zero) = (ABSOLUTE_POS, rows.width, constant(0.0));
    if point >= stride {
        terminate!();
    }
    let (row, is_real) = (choice.row(point), point < choice.len);
    let mut has_nan = false;
    let mut has_infinity = false;
    let mut overflows = false;
    let mut length = sum_of(zero, zero);
    let mut entry = 2 * width;
    for axis in 0..width {
        let mut mapped = sum_of(zero, zero);
        for other in select(role.is_correlated != 0, 0usize, axis)..axis + 1 {
            let value = rows.value(row, other);
            let gap =
                sum_of(scaled(value, -i32::cast_from(numbers[2 * other])), -numbers[2 * other + 1]);
            mapped.set(
                mapped.plus(gap.times(Twofold { high: numbers[entry], low: numbers[entry + 1] })),
            );
            has_nan = has_nan || is_nan(value);
            has_infinity = has_infinity || !is_finite(value) && !is_nan(value);
            entry += 2;
        }
        let is_kept = is_real && is_finite(mapped.high);
        let kept = Twofold {
            high: select(is_kept, mapped.high, zero),
            low: select(is_kept, mapped.low, zero),
        };
        overflows = overflows || !is_kept;
        out[(1 + axis) * stride + point] = kept.high;
        out[(1 + width + axis) * stride + point] = kept.low;
        length.set(length.plus(Twofold { high: kept.high * kept.high, low: zero }));
    }
    let length = select(is_finite(length.high), length.high, infinity());
    let mut first = length;
    let mut last = select(has_nan, nan(), select(overflows, -infinity(), zero));
    if role.is_data != 0 {
        let bias = select(role.is_weighted != 0, role.biases[2 * row], zero);
        first = select(is_real, bias - select(role.is_expanded != 0, length, zero), -infinity());
        last = select(role.is_weighted != 0, role.biases[2 * row + 1], zero);
        if is_real && overflows {
            flags[OVERFLOWS].fetch_max(1u32);
            flags[HAS_NAN].fetch_max(u32::cast_from(has_nan));
            flags[INFINITE_ROW].fetch_max(select(has_infinity, u32::MAX - row as u32, 0u32));
        }
    }
    out[point] = first;
    out[(2 * width + 1) * stride + point] = last;
}

/// A [`Scale`] and a centre, on the device.
pub struct Mapping<'a> {
    numbers: Tensor,
    is_correlated: bool,
    biases: Option<&'a Tensor>,
    pub flags: &'a Flags,
}

impl<'a> Mapping<'a> {
    pub fn new(
        session: &Session<'_>,
        scale: &Scale,
        centre: &[f64],
        item: Item,
        biases: Option<&'a Tensor>,
        flags: &'a Flags,
    ) -> Result<Self> {
        let axes = centre.iter().enumerate().map(|(k, &centre)| {
            let centre = scale.reduced(k, centre);
            [scale.exponents[k].into(), if centre.abs() < FARTHEST_CENTRE { centre } else { 0.0 }]
        });
        let entries = scale.map.iter().map(|&entry| rounded(entry, item == Item::F32));
        let numbers =
            session.upload_floats(item, &axes.chain(entries).flatten().collect::<Vec<_>>())?;
        Ok(Self { numbers, is_correlated: scale.is_correlated(), biases, flags })
    }

    pub fn queries(
        &self,
        session: &Session<'_>,
        queries: &Table,
        chosen: &Chosen,
    ) -> Result<Planes> {
        self.apply(session, queries, chosen.clone(), [false; 2])
    }

    pub fn data(&self, session: &Session<'_>, band: &Table, rung: Rung) -> Result<Planes> {
        let chosen = Chosen { rows: None, first: band.first, len: band.len };
        self.apply(
            session,
            &Table::dense(band.values.clone()),
            chosen,
            [true, rung == Rung::Expanded],
        )
    }

    fn apply(
        &self,
        session: &Session<'_>,
        table: &Table,
        chosen: Chosen,
        role: [bool; 2],
    ) -> Result<Planes> {
        let stride = chosen.len.next_multiple_of(Planes::MULTIPLE);
        let values = session.recycled(table.item(), &[Planes::count(table.width), stride])?;
        let ([is_data, is_expanded], (cubes, units)) = (role.map(u32::from), session.units(stride));
        let (biases, is_weighted) =
            (self.biases.unwrap_or(&self.numbers), self.biases.is_some().into());
        with_client!(session, client => whiten::launch(
                    client, cubes, units, table.item(), table.arg(), chosen.arg(&self.numbers), self.numbers.arg(),
                    RoleLaunch::new(biases.arg(), is_data, is_weighted, is_expanded, self.is_correlated.into()),
                    values.arg(), self.flags.0.arg(), stride,
        ));
        Ok(Planes { values, chosen })
    }
}
