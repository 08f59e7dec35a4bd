//! The machine's root devices, and the filters that name them.

use super::accelerator::Discovery;
use super::{Backend, Settings};
use crate::fork::PerProcess;
use crate::{Device, Fault, Result};

/// A GPU's commands leave the cores idle, and waking one costs as much as a short kernel takes.
const GPU_LINGER_FACTOR: u32 = 40;

impl Device {
    /// Every root device of this machine: the CPU, then any GPUs.
    pub fn all() -> Result<Vec<Self>> {
        let gpus = gpus()?.iter().filter(|gpu| gpu.is_listed());
        Ok(std::iter::once(Self::global()?).chain(gpus).cloned().collect())
    }

    /// The root device that a filter names: a kind, a number, or both, as in `gpu:0`.
    ///
    /// The kinds are `cpu`, `gpu` and `*` for either; `cuda` and `vulkan`, for GPUs by their interface; and
    /// `software`, for a Vulkan driver that emulates a GPU, which no other filter matches.
    pub fn select(filter: &str) -> Result<Self> {
        let (kind, number) = match filter.split_once(':') {
            Some(both) => both,
            None if filter.parse::<usize>().is_ok() => ("*", filter),
            None => (filter, "0"),
        };
        let number = number.parse().map_err(|_| {
            Fault::Value.of("filter", format!("{filter:?} is not of the form cpu, gpu or gpu:0"))
        })?;
        let kind = kind.to_ascii_lowercase();
        let named = |gpu: &&Self| match kind.as_str() {
            "gpu" => gpu.is_listed(),
            interface => gpu.interface() == interface,
        };
        let found = match kind.as_str() {
            // Asking for the CPU loads no driver.
            "cpu" => Some(Self::global()?.clone()).filter(|_| number == 0),
            "*" => Self::all()?.into_iter().nth(number),
            _ => gpus()?.iter().filter(named).nth(number).cloned(),
        };
        found.ok_or_else(|| {
            Fault::Unknown.of("filter", format!("no device matches {filter:?}; {}", choices()))
        })
    }

    fn is_listed(&self) -> bool {
        self.accelerator().is_none_or(|gpu| gpu.description().listed)
    }

    pub(super) fn interface(&self) -> &'static str {
        self.accelerator().map_or("cpu", |gpu| gpu.description().interface)
    }
}

fn gpus() -> Result<&'static Vec<Device>> {
    static GPUS: PerProcess<Vec<Device>> = PerProcess::new();
    GPUS.get_inherited(|| {
        let cpu = &Device::global()?.0.settings;
        let found = inventory::iter::<Discovery>.into_iter().flat_map(|discovery| discovery.0());
        // A GPU runs one command at a time, so one worker feeds it.
        let linger = cpu.linger.saturating_mul(GPU_LINGER_FACTOR);
        let feed = |gpu| Settings { threads: 1, linger, accelerator: Some(gpu), ..cpu.clone() };
        Ok(found.map(|gpu| Device::unstarted(feed(gpu))).collect())
    })
}

fn choices() -> String {
    let all = Device::all().unwrap_or_default();
    match all.iter().filter(|device| device.backend() == Backend::Gpu).count() {
        0 if inventory::iter::<Discovery>.into_iter().next().is_none() => {
            "there is cpu:0, and this build lacks the feature `gpu`".into()
        }
        0 => "there is cpu:0, and no GPU with a CUDA or Vulkan driver was found".into(),
        1 => "there are cpu:0 and gpu:0".into(),
        gpus => format!("there are cpu:0, and gpu:0 to gpu:{}", gpus - 1),
    }
}
