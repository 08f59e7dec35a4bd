//! The SIMD instruction sets that kernels are built for, and the choice among them.

use std::fmt;
use std::str::FromStr;

use fearless_simd::Level;

use crate::{Error, Fault};

/// An instruction set that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SimdLevel {
    /// What every CPU of the target has: SSE2 on x86-64, NEON on AArch64.
    Baseline,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512, as on Ice Lake, Zen 4 and later.
    Avx512,
}

impl SimdLevel {
    const ALL: [Self; 3] = [Self::Baseline, Self::Avx2, Self::Avx512];

    /// The levels that this CPU has, lowest first.
    pub fn available() -> Vec<Self> {
        Self::ALL.into_iter().filter(|level| level.token().is_some()).collect()
    }

    /// The highest level that this CPU has, up to `self`, and its token.
    pub(crate) fn best(self) -> (Self, Level) {
        let allowed = Self::ALL.into_iter().rev().filter(|&level| level <= self);
        let mut present = allowed.filter_map(|level| Some((level, level.token()?)));
        present.next().unwrap_or((Self::Baseline, Level::baseline()))
    }

    /// Proof that the CPU has this level.
    fn token(self) -> Option<Level> {
        match self {
            Self::Baseline => Some(Level::baseline()),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Level::new().as_avx2().map(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Level::new().as_avx512().map(Level::Avx512),
            #[cfg(not(target_arch = "x86_64"))]
            _ => None,
        }
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Baseline => "baseline",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        })
    }
}

impl FromStr for SimdLevel {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let level =
            Self::ALL.into_iter().find(|level| name.eq_ignore_ascii_case(&level.to_string()));
        level.ok_or_else(|| {
            Fault::Value.of("simd", format!("{name:?} is not baseline, avx2 or avx512"))
        })
    }
}

/// Compiles `$body` once for each [`SimdLevel`] and runs the one for `$level`.
///
/// Everything that `$body` calls must be `#[inline(always)]`, closures too, or it runs at the
/// baseline level. Unlike `fearless_simd::dispatch!` this builds no SSE4.2 copy.
#[macro_export]
macro_rules! dispatch {
    ($level:expr, $simd:pat => $body:expr) => {
        match $level {
            #[cfg(target_arch = "x86_64")]
            $crate::fearless_simd::Level::Avx512(token) => $crate::dispatch!(@at token, $simd => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::fearless_simd::Level::Avx2(token) => $crate::dispatch!(@at token, $simd => $body),
            _ => $crate::dispatch!(@at $crate::baseline_simd(), $simd => $body),
        }
    };
    (@at $token:expr, $simd:pat => $body:expr) => {{
        let token = $token;
        let $simd = token;
        $crate::fearless_simd::Simd::vectorize(token, #[inline(always)] || $body)
    }};
}

/// The token of [`SimdLevel::Baseline`], for [`dispatch!`].
#[doc(hidden)]
#[inline(always)]
pub fn baseline_simd() -> impl fearless_simd::Simd {
    #[cfg(target_arch = "x86_64")]
    let token = Level::baseline().as_sse2();
    #[cfg(target_arch = "aarch64")]
    let token = Level::baseline().as_neon();
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let token = Some(fearless_simd::Fallback::new());
    token.expect("the target guarantees its baseline")
}
