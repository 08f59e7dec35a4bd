//! Turns the keys that were selected into results, a batch at a time.

use half::f16;
use quernel_queue::backend::Room;

use super::key::{Class, Coding, Key};
use super::method::Position;
use crate::Element;
use crate::convert::{SMALL_LIMIT, small_to_real};
use crate::simd::{Level, dispatch};

const BATCH: usize = 64;

/// Writes interpolated values in the result's type.
type Convert = fn(&[f64], &mut [u8]);

/// How results are stored.
#[derive(Clone, Copy)]
pub struct Format {
    pub size: usize,
    /// `None` copies the selected element's bits.
    convert: Option<Convert>,
}

impl Format {
    /// Results of type `O`, which for a discrete method is the values' own.
    pub fn of<O: Element>(discrete: bool) -> Self {
        fn convert<O: Element>(values: &[f64], out: &mut [u8]) {
            let out: &mut [O] = bytemuck::cast_slice_mut(out);
            out.iter_mut().zip(values).for_each(|(out, value)| *out = value.cast());
        }
        Self { size: size_of::<O>(), convert: (!discrete).then_some(convert::<O>) }
    }
}

/// Fills a stretch of results in order. [`flush`](Self::flush) writes the last of them.
pub struct Results<'a, K> {
    level: Level,
    coding: Coding<K>,
    format: Format,
    out: &'a mut [u8],
    held: usize,
    lows: &'a mut [K; BATCH],
    highs: &'a mut [K; BATCH],
    fractions: &'a mut [f64; BATCH],
}

/// Where a [`Results`] holds its batch.
#[derive(Default)]
pub struct Batch<K: Key>(Room<[K; BATCH], 2>, Room<f64, BATCH>);

impl<'a, K: Key> Results<'a, K> {
    #[inline(always)]
    pub fn new(
        level: Level,
        coding: Coding<K>,
        format: Format,
        out: &'a mut [u8],
        batch: &'a mut Batch<K>,
    ) -> Self {
        let ([lows, highs], fractions) = (batch.0.stale(), batch.1.stale());
        Self { level, coding, format, out, held: 0, lows, highs, fractions }
    }

    /// Adds the point `fraction` of the way from `low` to `high`.
    #[inline(always)]
    pub fn push(&mut self, low: K, high: K, fraction: f64) {
        self.add_each(std::iter::once((low, high, fraction)));
    }

    /// Adds the point at each of `positions`, where the key of rank `r` is `keys[r * stride]`.
    #[inline(always)]
    pub fn gather(&mut self, keys: &[K], stride: usize, positions: &[Position]) {
        let point = |at: &Position| (keys[at.low * stride], keys[at.high() * stride], at.fraction);
        self.add_each(positions.iter().map(point));
    }

    /// As [`push`](Self::push), for each of `points`.
    #[inline(always)]
    pub fn add_each(&mut self, points: impl Iterator<Item = (K, K, f64)>) {
        // A local count stays in a register.
        let mut held = self.held;
        for point in points {
            if held >= BATCH {
                self.held = BATCH;
                self.flush();
                held = 0;
            }
            (self.lows[held], self.highs[held], self.fractions[held]) = point;
            held += 1;
        }
        self.held = held;
    }

    pub fn push_nans(&mut self, count: usize) {
        (0..count).for_each(|_| self.push(self.coding.nan, self.coding.nan, 0.0));
    }

    /// Adds a point between each pair of keys.
    pub fn extend(&mut self, lows: &[K], highs: &[K], fraction: f64) {
        self.flush();
        for (lows, highs) in lows.chunks(BATCH).zip(highs.chunks(BATCH)) {
            let out = take(&mut self.out, lows.len() * self.format.size);
            self.fractions[..lows.len()].fill(fraction);
            write(self.level, self.coding, self.format, [lows, highs], self.fractions, out);
        }
    }

    #[inline]
    pub fn flush(&mut self) {
        let held = std::mem::take(&mut self.held);
        if held > 0 {
            let keys = [&self.lows[..held], &self.highs[..held]];
            let out = take(&mut self.out, held * self.format.size);
            write(self.level, self.coding, self.format, keys, self.fractions, out);
        }
    }
}

fn take<'a>(bytes: &mut &'a mut [u8], len: usize) -> &'a mut [u8] {
    bytes.split_off_mut(..len).expect("each result has its place")
}

/// `fractions` is overwritten.
#[inline(never)]
fn write<K: Key>(
    level: Level,
    coding: Coding<K>,
    format: Format,
    keys: [&[K]; 2],
    fractions: &mut [f64],
    out: &mut [u8],
) {
    let Some(convert) = format.convert else {
        return match format.size {
            1 => copy_bits::<K, u8>(coding, keys[0], out),
            2 => copy_bits::<K, u16>(coding, keys[0], out),
            _ => copy_bits::<K, K>(coding, keys[0], out),
        };
    };
    let values = &mut fractions[..keys[0].len()];
    macro_rules! each {
        (|$bits:ident| $value:expr, $between:ident) => {
            for ((out, &low), &high) in values.iter_mut().zip(keys[0]).zip(keys[1]) {
                let value = |$bits: i64| $value;
                let (low, high) = (coding.decode(low).into(), coding.decode(high).into());
                *out = $between(value(low), value(high), *out);
            }
        };
    }
    match (coding.class, size_of::<K>()) {
        (Class::F16, 4) => each!(|bits| f16::from_bits(bits as u16).to_f64(), between),
        (Class::F32, 4) => {
            dispatch!(level, _ => each!(|bits| f32::from_bits(bits as u32).into(), between));
        }
        (Class::Unsigned, 4) => each!(|bits| f64::from(bits as u32), between),
        (_, 4) => dispatch!(level, _ => each!(|bits| f64::from(bits as i32), between)),
        (Class::F64, _) => {
            dispatch!(level, _ => each!(|bits| f64::from_bits(bits as u64), between))
        }
        (Class::Signed, _) if dispatch!(level, _ => are_small(keys)) => {
            dispatch!(level, _ => each!(|bits| small_to_real(bits), between))
        }
        (Class::Unsigned, _) => each!(|bits| i128::from(bits as u64), between_integers),
        _ => each!(|bits| i128::from(bits), between_integers),
    }
    convert(values, out);
}

/// Whether the keys of signed integers, which are their values, are all [small](SMALL_LIMIT).
#[inline(always)]
fn are_small<K: Key>(keys: [&[K]; 2]) -> bool {
    let mut spread = 0;
    for (&low, &high) in keys[0].iter().zip(keys[1]) {
        let (low, high): (i64, i64) = (low.into(), high.into());
        spread |= low.wrapping_add(SMALL_LIMIT / 2) | high.wrapping_add(SMALL_LIMIT / 2);
    }
    (0..SMALL_LIMIT).contains(&spread)
}

fn copy_bits<K: Key, Bits: Element>(coding: Coding<K>, keys: &[K], out: &mut [u8]) {
    let out: &mut [Bits] = bytemuck::cast_slice_mut(out);
    out.iter_mut().zip(keys).for_each(|(out, &key)| *out = coding.decode(key).cast());
}

/// The point `fraction` of the way from `low` to `high`.
///
/// It steps from the nearer end, which keeps results in order and within the ends.
#[inline(always)]
pub fn between(low: f64, high: f64, fraction: f64) -> f64 {
    let gap = high - low;
    let stepped = if fraction < 0.5 { low + gap * fraction } else { high - gap * (1.0 - fraction) };
    // A midpoint is rounded once, even where its ends cancel.
    let value = if fraction == 0.5 { (low + high) * 0.5 } else { stepped };
    // An infinite end, or a gap too wide for the type.
    let weighed = low * (1.0 - fraction) + high * fraction;
    let value = if value.is_finite() { value } else { weighed };
    if fraction == 0.0 { low } else { value }
}

/// As [`between`], without first rounding ends that have more digits than an `f64`.
#[inline(always)]
fn between_integers(low: i128, high: i128, fraction: f64) -> f64 {
    const EXACT: i128 = 1 << f64::MANTISSA_DIGITS;
    const UNIT: f64 = (1_u64 << 62) as f64;
    if -EXACT <= low && high <= EXACT {
        return between(low as i64 as f64, high as i64 as f64, fraction);
    }
    let (gap, whole) = (high - low, (fraction * UNIT) as i64);
    let rest = gap as f64 * (fraction * UNIT - whole as f64);
    (((low << 62) + gap * i128::from(whole)) as f64 + rest) / UNIT
}
