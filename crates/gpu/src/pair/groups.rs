//! Groups of a cube's units that each work through one row.

use cubecl::prelude::*;

use super::float::{Precision, Real, Total, constant, larger};

/// The units in a cube.
pub const UNITS: usize = crate::access::UNITS as usize;

/// The number of this unit's group of `lanes`. `ABSOLUTE_POS` would wrap in a long launch.
#[cube]
pub fn group_number(lanes: usize) -> usize {
    CUBE_POS * (UNITS / lanes) + UNIT_POS as usize / lanes
}

/// The units that share a row of `len`: a power of two.
pub fn lanes(len: usize) -> usize {
    len.div_ceil(4).next_power_of_two().min(UNITS)
}

/// The units that share a column of `height`, in a matrix that has `len` of them.
pub fn column_lanes(height: usize, len: usize) -> usize {
    lanes(height).min(((1 << 17) / len.max(1)).next_power_of_two())
}

/// How values are brought together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    /// The largest magnitude, or NaN if any is.
    Largest,
    /// The greatest value. None is NaN.
    Greatest,
}

/// A unit's place in its group.
#[derive(CubeType)]
pub struct Group {
    pub row: usize,
    pub lane: usize,
    pub lanes: usize,
    room: SharedMemory<Real>,
}

#[cube]
impl Group {
    pub fn new(lanes: usize) -> Group {
        let unit = UNIT_POS as usize;
        Group {
            row: CUBE_POS * (UNITS / lanes) + unit / lanes,
            lane: unit % lanes,
            lanes,
            room: SharedMemory::<Real>::new(UNITS),
        }
    }

    /// The fold of the group's values, in a fixed order. Every unit of the cube calls it.
    pub fn fold(&mut self, value: Real, #[comptime] fold: Fold) -> Real {
        let unit = UNIT_POS as usize;
        self.room[unit] = value;
        sync_cube();
        let mut reach = self.lanes / 2;
        while reach > 0 {
            if self.lane < reach {
                let (own, other) = (self.room[unit], self.room[unit + reach]);
                self.room[unit] = match fold {
                    Fold::Sum => own + other,
                    Fold::Largest => larger(own, other),
                    Fold::Greatest => max(own, other),
                };
            }
            sync_cube();
            reach /= 2;
        }
        let folded = self.room[unit - self.lane];
        sync_cube();
        folded
    }
}

/// Folds each column of `parts`, which has `height` rows of `len`, into its element of `out`.
#[cube(launch)]
pub fn fold_columns(
    _real: Precision,
    parts: &Array<Real>,
    out: &mut Array<Real>,
    height: usize,
    len: usize,
    lanes: usize,
    #[comptime] fold: Fold,
) {
    let mut group = Group::new(lanes);
    let mut total = Total::new();
    let mut largest = constant(0.0);
    for row in range_stepped(group.lane, height, lanes) {
        let part = parts[row * len + group.row];
        total.add(part);
        largest = larger(largest, part);
    }
    let is_sum = comptime!(fold == Fold::Sum);
    let folded = group.fold(if is_sum { total.value() } else { largest }, fold);
    if group.lane == 0 && group.row < len {
        let held = out[group.row];
        out[group.row] = if is_sum { held + folded } else { larger(held, folded) };
    }
}
