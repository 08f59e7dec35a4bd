//! Arrays of [`Moments`] that were gathered from separate pieces of data.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::Moments;
use crate::Source;

/// The moments in one chunk.
const CHUNK: usize = 2048;

impl Moments {
    /// Fills `out` with the merger of each of `first` and its partner in `second`.
    ///
    /// Both hold as many moments as `out`, each as a row of [`WORDS`](Self::WORDS).
    pub fn merge_all(
        cx: &Cx<'_>,
        [first, second]: [Source<'_, f64>; 2],
        out: &mut [Self],
    ) -> Result<()> {
        Self::for_chunks(cx, second, out, &|at, others, out| {
            first.gather_flat(cx.simd(), at * Self::WORDS, bytemuck::cast_slice_mut(out));
            out.iter_mut().zip(others).for_each(|(moments, other)| moments.merge(other));
        })
    }

    /// Fills `out` with `statistic` of each row of `states`.
    pub fn finish_all(
        cx: &Cx<'_>,
        states: Source<'_, f64>,
        statistic: &(dyn Fn(&Self) -> f64 + Sync),
        out: &mut [f64],
    ) -> Result<()> {
        Self::for_chunks(cx, states, out, &|_, states, out| {
            out.iter_mut().zip(states).for_each(|(result, moments)| *result = statistic(moments));
        })
    }

    /// Hands `body` each chunk's first number, its moments, and its part of `out`.
    fn for_chunks<T: Send>(
        cx: &Cx<'_>,
        states: Source<'_, f64>,
        out: &mut [T],
        body: &(impl Fn(usize, &[Self], &mut [T]) + Sync),
    ) -> Result<()> {
        let words = out.len().min(CHUNK) * Self::WORDS;
        cx.for_each_with(
            out.chunks_mut(CHUNK).enumerate(),
            || cx.recycled(words),
            |buffer, (chunk, out)| {
                let first = chunk * CHUNK;
                let words = states.flat(
                    cx.simd(),
                    first * Self::WORDS..(first + out.len()) * Self::WORDS,
                    buffer,
                );
                body(first, bytemuck::cast_slice(words), out);
                Ok(())
            },
        )
    }
}
