//! Linux: huge pages, pinning, and what sysfs and cgroups say of the machine.

use std::fs::read_to_string;
use std::path::Path;
use std::ptr::{self, NonNull};

use crate::Cache;

const HUGE_PAGE: usize = 2 << 20;

fn page_size() -> usize {
    // SAFETY: has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Maps zeroed memory, with huge pages if it can hold one.
pub(crate) fn map(bytes: usize) -> Option<NonNull<u8>> {
    let bytes = bytes.checked_next_multiple_of(page_size())?;
    let slack = if bytes >= HUGE_PAGE { HUGE_PAGE } else { 0 };
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping, wherever the kernel likes.
    let raw =
        unsafe { libc::mmap(ptr::null_mut(), bytes.checked_add(slack)?, access, flags, -1, 0) };
    if raw == libc::MAP_FAILED {
        return None;
    }
    if slack == 0 {
        return NonNull::new(raw.cast());
    }
    let lead = raw.addr().next_multiple_of(HUGE_PAGE) - raw.addr();
    // SAFETY: all three ranges are whole pages of the new mapping, since `lead < slack`.
    unsafe {
        let start = raw.byte_add(lead);
        if lead > 0 {
            libc::munmap(raw, lead);
        }
        libc::munmap(start.byte_add(bytes), slack - lead);
        libc::madvise(start, bytes, libc::MADV_HUGEPAGE);
        NonNull::new(start.cast())
    }
}

/// Gives a mapping back.
///
/// # Safety
///
/// `start` must have come from `map(bytes)`, and must not be used again.
pub(crate) unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.as_ptr().cast(), bytes) };
}

/// Asks for the pages under `memory` to be made present, near the calling thread.
pub(crate) fn populate(memory: &[u8], writable: bool) {
    let lead = memory.as_ptr().addr() % page_size();
    let advice = if writable { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    let start = memory.as_ptr().wrapping_sub(lead).cast_mut();
    // SAFETY: this advice faults pages in and changes no byte.
    unsafe { libc::madvise(start.cast(), lead + memory.len(), advice) };
}

/// The cores that this process may run on.
pub(crate) fn allowed_cores() -> Vec<usize> {
    // SAFETY: all zeros is an empty set, its true size is passed, and each index is inside it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sched_getaffinity(libc::getpid(), size_of::<libc::cpu_set_t>(), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
}

/// The core that the calling thread is on just now.
pub(crate) fn current_core() -> Option<usize> {
    // SAFETY: has no preconditions.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok()
}

/// Keeps the calling thread on one of the [`allowed_cores`].
pub(crate) fn pin(core: usize) {
    // SAFETY: all zeros is an empty set, its true size is passed, and `CPU_SET` checks its index.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(core, &mut set);
        libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &set);
    }
}

/// The memory of the machine, or the lowest cgroup limit above this process if that is less.
pub(crate) fn memory() -> Option<usize> {
    // SAFETY: has no preconditions.
    let pages = usize::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).ok()?;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
            ("", group) => Some(("/sys/fs/cgroup", group, "memory.max")),
            ("memory", group) => Some(("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
            _ => None,
        });
    let limits = limits.flat_map(|(root, group, file)| {
        let levels = Path::new(group.trim_start_matches('/')).ancestors();
        levels
            .filter_map(move |level| line_of(Path::new(root).join(level).join(file))?.parse().ok())
    });
    limits.chain([pages.saturating_mul(page_size())]).min()
}

/// The cores of each NUMA node.
pub(crate) fn numa_nodes() -> Vec<Vec<usize>> {
    let list = |path: &str| parse_list(&line_of(format!("/sys/devices/system/node/{path}"))?);
    let nodes = list("online").unwrap_or_default();
    nodes.iter().filter_map(|node| list(&format!("node{node}/cpulist"))).collect()
}

/// The data caches that `core` uses, innermost first.
pub(crate) fn caches(core: usize) -> Vec<Cache> {
    let field = |index: usize, name: &str| {
        line_of(format!("/sys/devices/system/cpu/cpu{core}/cache/index{index}/{name}"))
    };
    let cache = |index| {
        Some(Cache {
            level: field(index, "level")?.parse().ok()?,
            bytes: field(index, "size")?.strip_suffix('K')?.parse::<usize>().ok()? << 10,
            line_bytes: field(index, "coherency_line_size")?.parse().ok()?,
        })
    };
    let kinds = (0..).map_while(|index| Some((index, field(index, "type")?)));
    kinds.filter(|(_, kind)| kind != "Instruction").filter_map(|(index, _)| cache(index)).collect()
}

/// What the processor calls itself.
pub(crate) fn cpu_name() -> Option<String> {
    let info = read_to_string("/proc/cpuinfo").ok()?;
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

fn line_of(path: impl AsRef<Path>) -> Option<String> {
    Some(read_to_string(path).ok()?.trim().to_owned())
}

/// Reads the kernel's list format, as in `0-3,8`.
fn parse_list(list: &str) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    for part in list.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        numbers.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    #[test]
    fn core_lists_hold_ranges_and_single_cores() {
        assert_eq!(super::parse_list("0-2,8,10-11"), Some(vec![0, 1, 2, 8, 10, 11]));
        assert_eq!(super::parse_list(""), None);
    }
}
