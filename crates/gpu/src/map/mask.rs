//! The places that a mask selects.

use cubecl::prelude::*;
use quernel_queue::Result;

use super::Places;
use crate::access::{GROUP, Operand, OperandLaunch, Steps, UNITS};
use crate::number::nonzero;
use crate::{Item, Session, Tensor, with_client};

/// The neighbouring elements of one unit.
const RUN: u32 = 16;

/// Counts each cube's selected elements in `tallies`. Once those are the counts of all the cubes
/// before, `lists` has it store the elements' numbers.
#[cube(launch)]
fn scan_mask(
    mask: &Operand,
    tallies: &mut Array<u32>,
    places: &mut Array<u32>,
    len: u32,
    lists: u32,
) {
    let item = comptime![mask.elements.form.item];
    let first = ABSOLUTE_POS as u32 * RUN;
    let mut selected = 0u32;
    #[unroll]
    for group in 0..RUN / GROUP {
        let run = mask.elements.run(&mask.walk, 0u32, first + group * GROUP, GROUP);
        #[unroll]
        for member in 0..GROUP {
            let place = group * GROUP + member;
            let is_selected = first + place < len && nonzero(run[member as usize], item);
            selected |= u32::cast_from(is_selected) << place;
        }
    }
    let mut totals = SharedMemory::<u32>::new(UNITS as usize);
    let mut total = u32::count_ones(selected);
    #[unroll]
    for level in 0..UNITS.ilog2() {
        totals[UNIT_POS as usize] = total;
        sync_cube();
        if UNIT_POS >= 1u32 << level {
            total += totals[(UNIT_POS - (1u32 << level)) as usize];
        }
        sync_cube();
    }
    if lists != 0 {
        let mut next = tallies[CUBE_POS] + total - u32::count_ones(selected);
        while selected != 0 {
            places[next as usize] = first + u32::trailing_zeros(selected);
            selected &= selected - 1;
            next += 1;
        }
    } else if UNIT_POS == UNITS - 1 {
        tallies[CUBE_POS] = total;
    }
}

impl Session<'_> {
    /// The row-major numbers of the elements of `mask` that are not zero. This waits for their count.
    pub fn selected(&self, mask: &Tensor) -> Result<Places> {
        let (runs, steps) = (mask.len().div_ceil(RUN as usize), Steps::of(mask));
        let scan = |tallies: &Tensor, places: Option<&Tensor>| {
            let ((cubes, units), len, lists) =
                (self.units(runs), mask.len() as u32, places.is_some().into());
            with_client!(self, client => {
                let mask = OperandLaunch::new(mask.elements(steps.is_grouped()), steps.walk());
                let places = places.unwrap_or(tallies).arg();
                scan_mask::launch(client, cubes, units, mask, tallies.arg(), places, len, lists)
            });
        };
        let counts = self.recycled(Item::U32, &[runs.div_ceil(UNITS as usize)])?;
        scan(&counts, None);
        let (mut before, mut count) = (self.download::<u32>(&counts)?, 0);
        for tally in &mut before {
            (*tally, count) = (count, count + *tally);
        }
        let tensor = self.recycled(Item::U32, &[count as usize])?;
        scan(&self.upload(Item::U32, &before)?, Some(&tensor));
        Ok(Places { tensor, may_repeat: false })
    }
}
