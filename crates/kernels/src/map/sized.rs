//! Turns a run-time size into a constant, for the loops that only move bytes.

use bytemuck::{Pod, Zeroable};

/// Eight bytes that move as one integer, aligned no more than a `complex64` is.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Word(u64);

/// Evaluates `$body` with `$T` naming a type that can stand for any element of `$size` bytes.
macro_rules! with_sized_type {
    ($size:expr, $T:ident => $body:expr) => {
        with_sized_type!(@ $size, $T, $body, 1 => u8, 2 => u16, 4 => u32, 8 => $crate::map::sized::Word, _ => [u64; 2])
    };
    (@ $size:expr, $T:ident, $body:expr, $($bytes:pat => $ty:ty),*) => {
        match $size {
            $($bytes => {
                type $T = $ty;
                $body
            })*
        }
    };
}

/// Evaluates `$body` with `$name` as `$bytes`, a constant if it is a small power of two.
macro_rules! with_run_length {
    ($bytes:expr, $name:ident => $body:expr) => {
        with_run_length!(@ $bytes, $name, $body, 4, 8, 12, 16, 24, 32)
    };
    (@ $bytes:expr, $name:ident, $body:expr, $($constant:literal),*) => {
        match $bytes {
            $($constant => {
                let $name: usize = $constant;
                $body
            })*
            $name => $body,
        }
    };
}

pub(super) use {with_run_length, with_sized_type};
