//! Finding, describing and dividing devices.

use quernel_queue::{Backend, Device, SimdLevel};

use crate::support::*;

#[test]
fn filters_name_root_devices() {
    let global = Device::global().unwrap();
    assert_eq!(Device::all().unwrap(), std::slice::from_ref(global));
    for filter in ["cpu", "cpu:0", "CPU", "0"] {
        assert_eq!(&Device::select(filter).unwrap(), global);
    }
    assert_fault!(Device::select("cpu:1"), Unknown);
    assert_fault!(Device::select("gpu"), Unknown);
    assert_fault!(Device::select("cpu:first"), Value);
}

#[test]
fn a_builder_sets_what_info_reports() {
    let device = Device::builder().threads(3).simd(SimdLevel::Baseline).build().unwrap();
    let info = device.info();
    assert_eq!((info.backend, info.threads, info.simd), (Backend::Cpu, 3, SimdLevel::Baseline));
    assert!(
        !info.pinned && !info.cores.is_empty() && info.caches.is_sorted_by_key(|cache| cache.level)
    );
    assert_eq!(device.to_string(), "cpu (3 threads, baseline)");
    assert_fault!(Device::builder().threads(0).build(), Value);
    assert_fault!(Device::builder().threads(1 << 20).build(), Value);
}

#[test]
fn sub_devices_divide_the_cores() {
    let cores = Device::global().unwrap().info().cores;
    let root = device(cores.len());
    let cores_of = |parts: Vec<Device>| {
        let mut cores = Vec::from_iter(parts.iter().flat_map(|part| part.info().cores));
        cores.sort_unstable();
        cores
    };
    assert_eq!(cores_of(root.split(cores.len().min(2)).unwrap()), cores);
    assert_eq!(cores_of(root.split_by_numa().unwrap()), cores);
    assert_eq!(cores_of(root.split_by_counts(&[1]).unwrap()), cores[..1]);
    assert_fault!(root.split(0), Value);
    assert_fault!(root.split_by_counts(&[cores.len(), 1]), Value);
    assert_fault!(root.on_cores(&[cores[0], cores[0]]), Value);
    assert_fault!(root.on_cores(&[usize::MAX]), OutOfRange);
}

#[test]
#[cfg(target_os = "linux")]
fn a_sub_device_keeps_its_work_on_its_cores() {
    let root = Device::global().unwrap();
    let core = *root.info().cores.last().unwrap();
    let queue = quernel_queue::Queue::new(&root.on_cores(&[core]).unwrap());
    assert!(queue.device().same_root(root) && !queue.allows_direct());
    let x = queue.upload(&[1u8; 100_000]).unwrap();
    let on_core = queue.run().leaf().kernel(x.read(), |_, x| {
        let status = std::fs::read_to_string("/proc/thread-self/status")?;
        assert!(status.contains(&format!("Cpus_allowed_list:\t{core}\n")) && x[99_999] == 1);
        Ok(())
    });
    on_core.unwrap();
}
