//! A device's settings, from a builder or the environment.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::Accelerator;
use crate::{Device, Fault, Result, SimdLevel, os};

const MAX_THREADS: usize = 4096;
const DEFAULT_LINGER: Duration = Duration::from_micros(50);
const MAX_DEFAULT_CACHE: usize = 1 << 30;

/// Everything that it takes to start a device, and to start it again after a fork.
#[derive(Clone)]
pub(crate) struct Settings {
    pub threads: usize,
    pub simd: SimdLevel,
    pub linger: Duration,
    pub pinned_to: Option<Arc<[usize]>>,
    pub memory_limit: usize,
    pub cache_limit: usize,
    pub accelerator: Option<Arc<dyn Accelerator>>,
}

/// The settings of a new [`Device`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeviceBuilder {
    threads: Option<usize>,
    simd: Option<SimdLevel>,
    linger: Option<Duration>,
    memory_limit: Option<usize>,
    cache_limit: Option<usize>,
}

impl DeviceBuilder {
    /// Sets the number of workers, from 1 to 4,096.
    ///
    /// The default is `QUERNEL_THREADS`, or else the cores that the process's affinity mask and
    /// cgroup quota allow.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Caps the SIMD level. The default is `QUERNEL_SIMD`, or else the best that the CPU has.
    pub fn simd(self, cap: SimdLevel) -> Self {
        Self { simd: Some(cap), ..self }
    }

    /// Sets how long a thread that runs out of work spins before it sleeps. Zero never spins.
    ///
    /// The default is `QUERNEL_LINGER_US` microseconds, or else 50.
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger: Some(linger), ..self }
    }

    /// Caps the bytes that the memory pool holds, in use and idle together.
    ///
    /// The default is the machine's memory or the cgroup's limit.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Caps the idle bytes that the pool keeps for reuse.
    ///
    /// The default is an eighth of the machine's memory, and at most 1 GiB.
    pub fn cache_limit(self, bytes: usize) -> Self {
        Self { cache_limit: Some(bytes), ..self }
    }

    /// Starts the device's workers.
    pub fn build(self) -> Result<Device> {
        let threads = or_variable(self.threads, "QUERNEL_THREADS", "a number of threads")?
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        if !(1..=MAX_THREADS).contains(&threads) {
            let name = if self.threads.is_some() { "threads" } else { "QUERNEL_THREADS" };
            return Err(Fault::Value.of(name, format!("{threads} is not from 1 to {MAX_THREADS}")));
        }
        let cap = or_variable(self.simd, "QUERNEL_SIMD", "baseline, avx2 or avx512")?;
        let micros = or_variable(None, "QUERNEL_LINGER_US", "a number of microseconds")?;
        let memory = os::memory().unwrap_or(usize::MAX);
        Device::start(Settings {
            threads,
            simd: cap.unwrap_or(SimdLevel::Avx512).best().0,
            linger: self.linger.or(micros.map(Duration::from_micros)).unwrap_or(DEFAULT_LINGER),
            pinned_to: None,
            memory_limit: self.memory_limit.unwrap_or(memory),
            cache_limit: self.cache_limit.unwrap_or((memory / 8).min(MAX_DEFAULT_CACHE)),
            accelerator: None,
        })
    }
}

/// `chosen`, or else the value of an environment variable that is set and not empty.
fn or_variable<T: FromStr>(
    chosen: Option<T>,
    name: &'static str,
    expected: &str,
) -> Result<Option<T>> {
    let value = std::env::var_os(name).filter(|value| chosen.is_none() && !value.is_empty());
    let Some(value) = value else { return Ok(chosen) };
    let parsed = value.to_str().and_then(|text| text.trim().parse().ok());
    parsed.map(Some).ok_or_else(|| Fault::Value.of(name, format!("{value:?} is not {expected}")))
}
