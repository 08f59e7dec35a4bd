//! What the process holds while no request is under way.

use std::alloc::System;
use std::fmt;

use cap::Cap;
use quernel::Device;

/// Counts live bytes. Resident memory alone would hide a small leak behind what `malloc` keeps.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// Only Linux tells of resident memory and threads. Elsewhere they read as zero.
#[derive(Clone, Copy)]
pub struct Vitals {
    pub pooled: usize,
    pub heap: usize,
    pub resident: usize,
    pub threads: usize,
}

impl Vitals {
    pub fn take(device: &Device) -> Self {
        device.trim();
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name));
            line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(0)
        };
        Self {
            pooled: device.memory_stats().in_use,
            heap: HEAP.allocated(),
            resident: field("VmRSS:") << 10,
            threads: field("Threads:"),
        }
    }
}

impl fmt::Display for Vitals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [pooled, heap, resident] = [self.pooled, self.heap, self.resident].map(|n| n >> 10);
        write!(f, "KiB: {pooled} pool, {heap} heap, {resident} resident; {} threads", self.threads)
    }
}
