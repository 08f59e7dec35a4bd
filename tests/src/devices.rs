//! The devices and seeds that every property test runs on.

use std::sync::LazyLock;

use proptest::test_runner::{Config, RngSeed};
use quernel::{Device, SimdLevel};

/// One two-thread device for each SIMD level that this CPU has.
pub fn device_per_level() -> &'static [Device] {
    static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
        let build = |level| Device::builder().threads(2).simd(level).build().unwrap();
        SimdLevel::available().into_iter().map(build).collect()
    });
    &DEVICES
}

/// A new device with this many workers.
pub fn device_with_threads(threads: usize) -> Device {
    Device::builder().threads(threads).build().unwrap()
}

/// `cases` seeded cases. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override both for a longer hunt.
pub fn config(cases: u32) -> Config {
    let seeded = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    proptest::test_runner::contextualize_config(seeded)
}

/// A queue on the GPU that `QUERNEL_TEST_GPU` names, or else on any GPU, or else on a software one.
///
/// Where there is none, this is `None` and the test skips itself, unless `QUERNEL_REQUIRE_GPU=1`.
pub fn gpu() -> Option<quernel::Queue> {
    let device = match std::env::var("QUERNEL_TEST_GPU") {
        Ok(filter) => Device::select(&filter),
        Err(_) => Device::select("gpu").or_else(|_| Device::select("software")),
    };
    if let Err(error) = &device {
        let required = std::env::var("QUERNEL_REQUIRE_GPU").is_ok_and(|value| value == "1");
        assert!(!required, "QUERNEL_REQUIRE_GPU=1, but {error}");
    }
    device.ok().as_ref().map(quernel::Queue::new)
}
