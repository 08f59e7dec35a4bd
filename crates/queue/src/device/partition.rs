//! Sub-devices: a device's cores, divided.

use super::Settings;
use crate::{Device, Fault, Result, os};

impl Device {
    /// A sub-device with one worker pinned to each of `cores`, which must be among this device's.
    ///
    /// Its commands run only on those workers, and they are the first to touch the memory that its
    /// queues allocate, which places it on their NUMA node. Only Linux pins threads.
    pub fn on_cores(&self, cores: &[usize]) -> Result<Self> {
        if self.accelerator().is_some() {
            return Err(Fault::Unsupported.of("device", "a GPU has no sub-devices"));
        }
        let own = self.cores();
        if let Some(core) = cores.iter().find(|core| !own.contains(core)) {
            return Err(Fault::OutOfRange.of("cores", format!("core {core} is not among {own:?}")));
        }
        let distinct = own.iter().filter(|core| cores.contains(core)).count();
        if cores.is_empty() || distinct != cores.len() {
            return Err(Fault::Value.of("cores", "must name at least one core, and none twice"));
        }
        let pinned_to = Some(cores.into());
        Self::start(Settings { threads: cores.len(), pinned_to, ..self.0.settings.clone() })
    }

    /// Divides the device's workers among `parts` sub-devices, as evenly as they go.
    pub fn split(&self, parts: usize) -> Result<Vec<Self>> {
        let cores = self.threads().min(self.cores().len());
        if !(1..=cores).contains(&parts) {
            return Err(Fault::Value.of("parts", format!("{parts} is not from 1 to {cores}")));
        }
        self.split_by_counts(&Vec::from_iter((0..parts).map(|part| (cores + part) / parts)))
    }

    /// Sub-devices with these numbers of cores, which they do not share.
    pub fn split_by_counts(&self, counts: &[usize]) -> Result<Vec<Self>> {
        let cores = self.cores();
        let total = counts.iter().try_fold(0usize, |total, &count| total.checked_add(count));
        if counts.contains(&0) || total.is_none_or(|total| total > cores.len()) {
            let cause = format!("each must be positive, and their sum at most {}", cores.len());
            return Err(Fault::Value.of("counts", cause));
        }
        let mut cores = cores.into_iter();
        counts
            .iter()
            .map(|&count| self.on_cores(&Vec::from_iter(cores.by_ref().take(count))))
            .collect()
    }

    /// One sub-device for each NUMA node that has cores of this device.
    pub fn split_by_numa(&self) -> Result<Vec<Self>> {
        let own = self.cores();
        let mut nodes = os::numa_nodes();
        nodes.iter_mut().for_each(|cores| cores.retain(|core| own.contains(core)));
        nodes.retain(|cores| !cores.is_empty());
        if nodes.is_empty() {
            nodes.push(own.clone());
        }
        // Under a quota a device has fewer workers than cores, and so do its parts.
        let share = |cores: usize| (cores * self.threads()).div_ceil(own.len()).min(cores);
        nodes.iter().map(|cores| self.on_cores(&cores[..share(cores.len())])).collect()
    }
}
