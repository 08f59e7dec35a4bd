//! Puts the values, weights and masks of a run or a tile together.

use std::ops::Range;

use quernel_queue::{Cx, Result};

use super::blend::Blend;
use super::block::{Numbering, Plane, Run, Tile};
use super::buffer::Buffer;
use super::loader::{Loader, Part, pitch};
use super::region::Window;
use super::{ARRAYS, Task};

/// The buffers of one mask, and of the values and weights that have passed it.
#[derive(Default)]
struct Sieve {
    mask: Loader,
    passed: [Buffer; 2],
    rows: Vec<usize>,
}

/// One thread's buffers for every input.
#[derive(Default)]
pub struct Stage {
    values: Loader,
    weights: Loader,
    sieves: [Sieve; 2],
}

impl Stage {
    /// The values numbered `rows` of one result.
    pub fn run<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        task: &'a Task<'_>,
        result: usize,
        rows: Range<usize>,
    ) -> Result<Run<'a>> {
        let part = Part::Run { result, first: rows.start, len: rows.len() };
        let planes = self.planes(cx, task, part)?;
        let [values, weights] = planes.map(|plane| {
            plane.map_or(&[][..], |plane| &plane.bytes[..rows.len() * task.needs.size])
        });
        let ahead = planes[0].map_or(0, |plane| plane.ahead);
        Ok(Run { values, weights, first: rows.start, ahead })
    }

    pub fn tile<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        task: &'a Task<'_>,
        window: &Window,
    ) -> Result<Tile<'a>> {
        let part = Part::Tile(window);
        let [values, weights] = self.planes(cx, task, part)?.map(Option::unwrap_or_default);
        let numbering = Numbering {
            first: window.rows.start,
            fold: window.fold,
            results: window.results.len(),
        };
        Ok(Tile { values, weights, width: part.columns() * task.needs.size, numbering })
    }

    /// The values and any weights, with gaps where a mask leaves them out.
    #[inline(always)]
    fn planes<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        task: &'a Task<'_>,
        part: Part<'_>,
    ) -> Result<[Option<Plane<'a>>; 2]> {
        let mut planes = [self.values.load(cx, task, 0, part)?, None];
        if task.operands[1].is_some() {
            planes[1] = self.weights.load(cx, task, 1, part)?;
        }
        for (array, sieve) in (2..ARRAYS).zip(&mut self.sieves) {
            if task.operands[array].is_some() {
                sieve.apply(cx, task, array, part, &mut planes)?;
            }
        }
        Ok(planes)
    }
}

impl Sieve {
    fn apply<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        task: &'a Task<'_>,
        array: usize,
        part: Part<'_>,
        planes: &mut [Option<Plane<'a>>; 2],
    ) -> Result<()> {
        let Some(mask) = self.mask.load(cx, task, array, part)? else { return Ok(()) };
        let (size, columns, height) = (task.needs.size, part.columns(), mask.rows.len());
        let pitch = pitch(columns, size);
        let rows = Plane::even(&[], &mut self.rows, pitch * size, height);
        for ((plane, buffer), gap) in
            planes.iter_mut().zip(&mut self.passed).zip([task.needs.gap, 0])
        {
            if let Some(values) = plane {
                let out = buffer.get(cx, height * pitch * size)?;
                Blend { values: *values, mask, columns, gap }.write(cx.simd(), size, pitch, out);
                *values = Plane { bytes: out, ..rows };
            }
        }
        Ok(())
    }
}
