//! Devices: a pool of workers, a pool of memory and a SIMD level.

pub(crate) mod accelerator;
mod builder;
mod partition;
mod select;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use accelerator::Accelerator;
pub use builder::DeviceBuilder;
pub(crate) use builder::Settings;

use crate::fork::PerProcess;
use crate::scheduler::Runtime;
use crate::{Cx, Error, Fault, MemoryStats, Priority, Result, SimdLevel, os};

/// The kind of hardware behind a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The host's processors.
    Cpu,
    /// A graphics card, with the feature `gpu`.
    Gpu,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
        })
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Cpu, Self::Gpu].into_iter().find(|backend| backend.to_string() == name);
        known.ok_or_else(|| Fault::Unknown.of("backend", format!("{name:?} is not cpu or gpu")))
    }
}

/// What a device is made of.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// What the processor calls itself.
    pub name: String,
    /// The kind of hardware.
    pub backend: Backend,
    /// How it is driven: `cpu`, `cuda`, `vulkan` or `software`.
    pub interface: &'static str,
    /// The number of workers. A GPU has one, which feeds it.
    pub threads: usize,
    /// The cores that they may run on, as the system numbers them.
    pub cores: Vec<usize>,
    /// Whether each worker is kept on one of those cores.
    pub pinned: bool,
    /// The instruction set that kernels use.
    pub simd: SimdLevel,
    /// The data caches of one core, innermost first. Empty if the system does not say.
    pub caches: Vec<Cache>,
    /// The bytes of memory that this process may use, if the system says.
    pub memory: Option<usize>,
}

/// One level of data cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cache {
    /// 1 for L1, and so on.
    pub level: u8,
    /// Its size.
    pub bytes: usize,
    /// The size of one line.
    pub line_bytes: usize,
}

/// A CPU with its own workers, or a GPU. Clones are handles to the same device.
///
/// The workers end when the device, its queues and events, and the memory they used are all gone.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    settings: Settings,
    runtime: PerProcess<Arc<Runtime>>,
}

impl Device {
    /// The default device, started on first use with the settings of the environment.
    #[inline]
    pub fn global() -> Result<&'static Self> {
        static GLOBAL: PerProcess<Device> = PerProcess::new();
        GLOBAL.get_inherited(|| Self::builder().build())
    }

    /// Starts describing a device with workers of its own.
    pub fn builder() -> DeviceBuilder {
        DeviceBuilder::default()
    }

    fn unstarted(settings: Settings) -> Self {
        Self(Arc::new(Inner { settings, runtime: PerProcess::new() }))
    }

    fn start(settings: Settings) -> Result<Self> {
        let device = Self::unstarted(settings);
        device.runtime()?;
        Ok(device)
    }

    /// The workers and memory of this process. A forked child starts its own here.
    #[inline]
    pub(crate) fn runtime(&self) -> Result<&Arc<Runtime>> {
        self.0.runtime.get(|| Runtime::start(&self.0.settings))
    }

    /// The kind of hardware.
    #[inline]
    pub fn backend(&self) -> Backend {
        if self.accelerator().is_some() { Backend::Gpu } else { Backend::Cpu }
    }

    /// The hardware behind a GPU device.
    #[doc(hidden)]
    #[inline]
    pub fn accelerator(&self) -> Option<&Arc<dyn Accelerator>> {
        self.0.settings.accelerator.as_ref()
    }

    /// The device that does this one's work on the host: itself, or for a GPU the default one.
    #[inline]
    pub fn host(&self) -> Result<&Self> {
        if self.accelerator().is_some() { Self::global() } else { Ok(self) }
    }

    /// Refuses to run the host's code in the name of a GPU.
    pub(crate) fn require_cpu(&self, name: &'static str) -> Result<()> {
        if self.accelerator().is_none() {
            return Ok(());
        }
        let cause = format!(
            "{self} cannot run a Rust closure: use a CPU queue, a host task or a CubeCL kernel"
        );
        Err(Fault::Unsupported.of(name, cause))
    }

    /// Whether both are parts of the same hardware, and so can use each other's memory.
    #[inline]
    pub fn same_root(&self, other: &Self) -> bool {
        let address = |device: &Self| device.accelerator().map(|gpu| Arc::as_ptr(gpu).addr());
        address(self) == address(other)
    }

    /// The number of workers.
    pub fn threads(&self) -> usize {
        self.0.settings.threads
    }

    /// The instruction set that kernels use.
    pub fn simd_level(&self) -> SimdLevel {
        self.0.settings.simd
    }

    #[inline]
    pub(crate) fn is_pinned(&self) -> bool {
        self.0.settings.pinned_to.is_some()
    }

    fn cores(&self) -> Vec<usize> {
        self.0.settings.pinned_to.as_deref().map_or_else(os::allowed_cores, Vec::from)
    }

    /// Asks the system about the device.
    pub fn info(&self) -> DeviceInfo {
        let cores = self.cores();
        let cpu = DeviceInfo {
            name: os::cpu_name().unwrap_or_else(|| std::env::consts::ARCH.into()),
            backend: self.backend(),
            interface: self.interface(),
            threads: self.threads(),
            pinned: self.is_pinned(),
            simd: self.simd_level(),
            caches: os::caches(cores.first().copied().unwrap_or(0)),
            memory: os::memory(),
            cores,
        };
        let Some(gpu) = self.accelerator().map(|gpu| gpu.description()) else { return cpu };
        DeviceInfo { name: gpu.name.clone(), caches: Vec::new(), memory: gpu.memory, ..cpu }
    }

    /// The state of the device's memory pool.
    pub fn memory_stats(&self) -> MemoryStats {
        match self.accelerator() {
            Some(gpu) => gpu.memory_stats(),
            None => self.runtime().map(|runtime| runtime.memory.stats()).unwrap_or_default(),
        }
    }

    /// Gives the pool's idle memory back to the system.
    pub fn trim(&self) {
        self.accelerator().into_iter().for_each(|gpu| gpu.trim());
        if let Ok(runtime) = self.runtime() {
            runtime.memory.trim();
        }
    }

    /// Runs `body` on the caller, with no command or event. Its chunks spread over the pool.
    #[inline]
    pub fn direct<R>(&self, body: impl FnOnce(&Cx<'_>) -> Result<R>) -> Result<R> {
        self.require_cpu("device")?;
        Cx::direct(self.runtime()?, Priority::Normal, false, None, body)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(gpu) = self.accelerator().map(|gpu| gpu.description()) {
            return write!(f, "{} ({}, {})", self.backend(), gpu.name, gpu.interface);
        }
        let plural = if self.threads() == 1 { "" } else { "s" };
        write!(f, "{} ({} thread{plural}, {})", self.backend(), self.threads(), self.simd_level())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
