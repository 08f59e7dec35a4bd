//! A transform of real values for products of polynomials modulo `x^size + 1`.
//!
//! With its second half as the imaginary part, such a polynomial is a complex one modulo
//! `x^(size / 2) - i`. Each butterfly splits a modulus `x^2n - w²` into `x^n - w` and `x^n + w`, until
//! only values at roots of unity are left. Products do not care for their order, so nothing is
//! sorted, and all but the last three splits work on whole vectors in place.

use std::f64::consts::FRAC_PI_4;

use fearless_simd::f64x8;
use quernel_queue::{Error, Result};

use crate::simd::{Level, Simd, SimdBase, SimdFloat, dispatch, shuffle};

/// The complex values that are finished in registers: a square of vectors.
const LEAF: usize = 64;
/// The least size.
pub const SMALLEST: usize = 2 * LEAF;

/// The real and the imaginary part.
type Parts<V> = [V; 2];

/// The roots for three splits of eight moduli, one to a lane.
#[repr(align(64))]
struct Twigs([Parts<[f64; 8]>; 4]);

/// The roots for one size. The moduli are numbered from 1, and `n` splits into `2n` and `2n + 1`.
pub struct Fourier {
    roots: Vec<Parts<f64>>,
    leaves: Vec<Twigs>,
}

/// The `w` of modulus `n`, from an angle within the first octant.
fn root(n: usize) -> Parts<f64> {
    let (depth, place) = (n.ilog2(), n - (1 << n.ilog2()));
    let turns = place.reverse_bits().unbounded_shr(usize::BITS - depth);
    // The angle, in units of which an octant has `2^depth`.
    let (angle, octant) = (4 * turns + 1, 1_usize << depth);
    let (quadrant, within) = (angle / (2 * octant), angle % (2 * octant));
    let least = within.min(2 * octant - within);
    let (sine, cosine) = (FRAC_PI_4 * (least as f64 / octant as f64)).sin_cos();
    let [re, im] = if least == within { [cosine, sine] } else { [sine, cosine] };
    if quadrant == 0 { [re, im] } else { [-im, re] }
}

/// The moduli whose roots three splits of `n` need. Those of the odd ones are `i` times these.
#[inline(always)]
fn descendants(n: usize) -> [usize; 4] {
    [n, 2 * n, 4 * n, 4 * n + 2]
}

fn collected<T>(len: usize, item: impl Fn(usize) -> T) -> Result<Vec<T>> {
    let (mut items, bytes) = (Vec::new(), len * size_of::<T>());
    items.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { bytes })?;
    items.extend((0..len).map(item));
    Ok(items)
}

impl Fourier {
    /// `size` is a power of two, and not under [`SMALLEST`].
    pub fn new(size: usize) -> Result<Self> {
        let count = size / SMALLEST;
        let twigs = |leaf: usize| {
            let mut twigs = Twigs([[[0.0; 8]; 2]; 4]);
            for lane in 0..8 {
                for ([re, im], n) in twigs.0.iter_mut().zip(descendants(8 * (count + leaf) + lane))
                {
                    [re[lane], im[lane]] = root(n);
                }
            }
            twigs
        };
        Ok(Self {
            roots: collected(8 * count, |n| root(n.max(1)))?,
            leaves: collected(count, twigs)?,
        })
    }

    pub fn size(&self) -> usize {
        self.leaves.len() * SMALLEST
    }

    /// Replaces coefficients by values: all the real parts, and then all the imaginary ones.
    pub fn forward(&self, level: Level, values: &mut [f64]) {
        dispatch!(level, simd => self.run::<_, true>(simd, values))
    }

    /// Undoes that, but leaves each coefficient `size / 2` times as large.
    pub fn inverse(&self, level: Level, values: &mut [f64]) {
        dispatch!(level, simd => self.run::<_, false>(simd, values))
    }

    /// Goes depth first, so that each part stays in the nearest cache that holds it.
    #[inline(always)]
    fn run<S: Simd, const FORWARD: bool>(&self, simd: S, values: &mut [f64]) {
        let count = self.leaves.len();
        let ((re, im), is_odd) = (values.split_at_mut(count * LEAF), count.ilog2() % 2 == 1);
        if FORWARD && is_odd {
            self.pass::<S, FORWARD, 2>(simd, 1, [re, im]);
        }
        for leaf in 0..count {
            if !FORWARD {
                self.leaf::<S, FORWARD>(simd, leaf, [re, im]);
            }
            // The passes that start here, from the longest, or those that end here, from the shortest.
            let passes = (count | (leaf + usize::from(!FORWARD))).trailing_zeros() / 2;
            for turn in 0..passes {
                let shift = 2 * if FORWARD { passes - turn } else { turn + 1 };
                let (start, len) = ((leaf >> shift << shift) * LEAF, LEAF << shift);
                let parts = [&mut re[start..][..len], &mut im[start..][..len]];
                self.pass::<S, FORWARD, 4>(simd, (count + leaf) >> shift, parts);
            }
            if FORWARD {
                self.leaf::<S, FORWARD>(simd, leaf, [re, im]);
            }
        }
        if !FORWARD && is_odd {
            self.pass::<S, FORWARD, 2>(simd, 1, [re, im]);
        }
    }

    /// Splits modulus `n` into `RADIX`, or joins those.
    #[inline(always)]
    fn pass<S: Simd, const FORWARD: bool, const RADIX: usize>(
        &self,
        simd: S,
        n: usize,
        [re, im]: Parts<&mut [f64]>,
    ) {
        let (lanes, len, roots) =
            (S::f64s::LEN, re.len() / RADIX, self.splat::<S, S::f64s>(simd, n));
        let (mut reals, mut imaginaries) = (re, im);
        let mut runs: [Parts<&mut [f64]>; RADIX] = std::array::from_fn(|_| Default::default());
        for run in &mut runs {
            (run[0], reals) = reals.split_at_mut(len);
            (run[1], imaginaries) = imaginaries.split_at_mut(len);
        }
        for at in (0..len / lanes).map(|vector| vector * lanes) {
            let mut values = [roots[0]; RADIX];
            for i in 0..RADIX {
                for part in 0..2 {
                    values[i][part] = SimdBase::from_slice(simd, &runs[i][part][at..at + lanes]);
                }
            }
            splits::<S, _, FORWARD, RADIX>(&mut values, &roots);
            for i in 0..RADIX {
                for part in 0..2 {
                    values[i][part].store_slice(&mut runs[i][part][at..at + lanes]);
                }
            }
        }
    }

    /// The last six splits.
    #[inline(always)]
    fn leaf<S: Simd, const FORWARD: bool>(&self, simd: S, leaf: usize, parts: Parts<&mut [f64]>) {
        let [re, im] = parts;
        let parts = [&mut re[leaf * LEAF..][..LEAF], &mut im[leaf * LEAF..][..LEAF]];
        let across = self.splat::<S, f64x8<S>>(simd, self.leaves.len() + leaf);
        let (mut values, mut along) = ([across[0]; 8], across);
        for part in 0..2 {
            for i in 0..8 {
                values[i][part] = f64x8::from_slice(simd, &parts[part][8 * i..][..8]);
            }
            for (root, stored) in along.iter_mut().zip(&self.leaves[leaf].0) {
                root[part] = f64x8::from_slice(simd, &stored[part]);
            }
        }
        splits::<S, _, FORWARD, 8>(&mut values, if FORWARD { &across } else { &along });
        transpose::<S, 0>(&mut values);
        transpose::<S, 1>(&mut values);
        splits::<S, _, FORWARD, 8>(&mut values, if FORWARD { &along } else { &across });
        for part in 0..2 {
            for i in 0..8 {
                values[i][part].store_slice(&mut parts[part][8 * i..][..8]);
            }
        }
    }

    #[inline(always)]
    fn splat<S: Simd, V: SimdFloat<S, Element = f64>>(&self, simd: S, n: usize) -> [Parts<V>; 4] {
        let mut roots = [[V::splat(simd, 0.0); 2]; 4];
        for (root, n) in roots.iter_mut().zip(descendants(n)) {
            let [re, im] = self.roots[n];
            *root = [V::splat(simd, re), V::splat(simd, im)];
        }
        roots
    }
}

#[inline(always)]
fn transpose<S: Simd, const PART: usize>(values: &mut [Parts<f64x8<S>>; 8]) {
    let mut square = [values[0][PART]; 8];
    for i in 0..8 {
        square[i] = values[i][PART];
    }
    shuffle::transpose(&mut square, 8, 8);
    for i in 0..8 {
        values[i][PART] = square[i];
    }
}

/// Splits a modulus into `RADIX`, or joins those, given the roots of its [`descendants`].
#[inline(always)]
fn splits<S: Simd, V: SimdFloat<S>, const FORWARD: bool, const RADIX: usize>(
    values: &mut [Parts<V>; RADIX],
    roots: &[Parts<V>; 4],
) {
    // Written out, since the compiler would keep a loop's vectors in memory.
    macro_rules! rounds {
        ($($depth:literal)*) => {$(if const { RADIX >> $depth > 1 } {
            let gap = RADIX >> $depth >> 1;
            for pair in 0..RADIX / 2 {
                let (modulus, first) = (pair / gap, pair / gap * gap + pair);
                let [re, im] = roots[$depth + modulus / 2];
                let root = if modulus % 2 == 0 { [re, im] } else { [-im, re] };
                [values[first], values[first + gap]] =
                    butterfly::<S, V, FORWARD>(values[first], values[first + gap], root);
            }
        })*};
    }
    if FORWARD {
        rounds!(0 1 2);
    } else {
        rounds!(2 1 0);
    }
}

#[inline(always)]
fn butterfly<S: Simd, V: SimdFloat<S>, const FORWARD: bool>(
    a: Parts<V>,
    b: Parts<V>,
    [re, im]: Parts<V>,
) -> [Parts<V>; 2] {
    if FORWARD {
        let turned = [b[0].mul_sub(re, b[1] * im), b[1].mul_add(re, b[0] * im)];
        return [[a[0] + turned[0], a[1] + turned[1]], [a[0] - turned[0], a[1] - turned[1]]];
    }
    let gap = [a[0] - b[0], a[1] - b[1]];
    [[a[0] + b[0], a[1] + b[1]], [gap[0].mul_add(re, gap[1] * im), gap[1].mul_sub(re, gap[0] * im)]]
}
