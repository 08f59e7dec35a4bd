//! Devices: a worker pool and a SIMD level.

use std::sync::Arc;

use fearless_simd::Level;

use crate::{Cx, Fault, Result, SimdLevel};

/// A CPU with its own worker pool.
#[derive(Clone)]
pub struct Device {
    pub(crate) pool: Arc<rayon::ThreadPool>,
    pub(crate) simd: Level,
}

impl Device {
    /// Starts describing a device.
    pub fn builder() -> DeviceBuilder {
        DeviceBuilder::default()
    }

    /// Runs `body` on the caller, with no command or event. Its chunks spread over the pool.
    pub fn direct<R>(&self, body: impl FnOnce(&Cx<'_>) -> Result<R>) -> Result<R> {
        body(&Cx { device: self })
    }
}

/// The settings of a new [`Device`].
#[derive(Default)]
pub struct DeviceBuilder {
    threads: usize,
    simd: Option<SimdLevel>,
}

impl DeviceBuilder {
    /// Sets the number of workers.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Caps the SIMD level.
    pub fn simd(self, cap: SimdLevel) -> Self {
        Self { simd: Some(cap), ..self }
    }

    /// Makes the device.
    pub fn build(self) -> Result<Device> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads).build();
        let pool = pool.map_err(|error| Fault::Value.of("threads", error.to_string()))?;
        let simd = self.simd.and_then(SimdLevel::token).unwrap_or_else(Level::new);
        Ok(Device { pool: Arc::new(pool), simd })
    }
}
