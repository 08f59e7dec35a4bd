//! NVIDIA's driver.

#![allow(unsafe_code)]

use std::sync::Arc;

use cubecl::client::ComputeClient;
use cubecl::cuda::{CudaDevice, CudaRuntime, install};
use cubecl::prelude::Runtime;
use cubecl::server::Handle;
use cudarc::driver::{CudaContext, result};
use quernel_queue::Result;
use quernel_queue::backend::Description;

use super::{Address, Block, Client, Found, Raw, failed};

/// What the driver needs for itself, such as to load a kernel.
const SPARE_BYTES: usize = 64 << 20;

/// The cards, if the driver, NVRTC and the toolkit's headers are all there.
pub(super) fn probe() -> Vec<(Found, Description)> {
    // SAFETY: these load NVIDIA's own libraries, whose initialisers have no conditions.
    let has_libraries = || unsafe {
        cudarc::driver::sys::is_culib_present() && cudarc::nvrtc::sys::is_culib_present()
    };
    let has_headers =
        install::cuda_path().is_some_and(|root| root.join("include/cuda_runtime.h").exists());
    if !has_headers || !has_libraries() {
        return Vec::new();
    }
    let describe = |index| {
        let device = result::device::get(index).ok()?;
        // SAFETY: the driver has just returned `device`.
        let memory = unsafe { result::device::total_mem(device) }.ok();
        let name = result::device::get_name(device).ok()?;
        Some((
            Found::Cuda(index as usize),
            Description { name, interface: "cuda", listed: true, memory },
        ))
    };
    (0..CudaContext::device_count().unwrap_or(0)).filter_map(describe).collect()
}

struct Cuda {
    client: ComputeClient<CudaRuntime>,
    /// The primary context, which is CubeCL's too.
    context: Arc<CudaContext>,
}

pub(super) fn start(index: usize) -> Result<(Client, Box<dyn Raw>)> {
    let context = CudaContext::new(index).map_err(failed)?;
    let client = CudaRuntime::client(&CudaDevice::new(index));
    Ok((Client::Cuda(client.clone()), Box::new(Cuda { client, context })))
}

impl Cuda {
    fn address(&self, block: &Block, offset: usize) -> Result<u64> {
        let Address::Cuda(start) = block.address else { unreachable!("the block is this card's") };
        self.context.bind_to_thread().map_err(failed)?;
        Ok(start + offset as u64)
    }
}

impl Raw for Cuda {
    fn has_room(&self, bytes: usize) -> bool {
        let memory = self.context.bind_to_thread().and_then(|()| result::mem_get_info());
        memory.is_ok_and(|(free, _)| bytes + SPARE_BYTES <= free)
    }

    fn locate(&self, handle: &Handle) -> Option<Address> {
        Some(Address::Cuda(self.client.get_resource(handle.clone()).ok()?.resource().ptr))
    }

    fn write(&self, block: &Block, offset: usize, from: &[u8]) -> Result<()> {
        // SAFETY: the caller has checked that the range lies in the block, which it keeps alive.
        unsafe { result::memcpy_htod_sync(self.address(block, offset)?, from) }.map_err(failed)?;
        // The copy may still be on its way from the driver's staging memory.
        self.context.default_stream().synchronize().map_err(failed)
    }

    fn read(&self, block: &Block, offset: usize, to: &mut [u8]) -> Result<()> {
        // SAFETY: the caller has checked that the range lies in the block, which it keeps alive.
        unsafe { result::memcpy_dtoh_sync(to, self.address(block, offset)?) }.map_err(failed)
    }
}
