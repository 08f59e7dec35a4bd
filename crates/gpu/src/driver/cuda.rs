//! NVIDIA's driver.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, PoisonError};

use cubecl::client::ComputeClient;
use cubecl::cuda::{CudaDevice, CudaRuntime, install};
use cubecl::prelude::Runtime;
use cubecl::server::Handle;
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};
use quernel_queue::backend::Description;
use quernel_queue::{Device, Result};

use super::{Address, Block, Client, Found, Raw, failed};

/// What the driver needs for itself, such as to load a kernel.
const SPARE_BYTES: usize = 64 << 20;

/// A transfer goes in pieces of this size, at most `STAGES` at once.
const STAGE_BYTES: usize = 4 << 20;
const STAGES: usize = 8;

/// The cards, if the driver, NVRTC and the toolkit's headers are all there.
pub(super) fn probe() -> Vec<(Found, Description)> {
    // SAFETY: these load and unload the libraries that the loader finds under NVIDIA's names, whose
    // initialisers and finalisers have no conditions.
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
    stages: [Mutex<Option<Stage>>; STAGES],
}

pub(super) fn start(index: usize) -> Result<(Client, Box<dyn Raw>)> {
    let context = CudaContext::new(index).map_err(failed)?;
    let client = CudaRuntime::client(&CudaDevice::new(index));
    Ok((
        Client::Cuda(client.clone()),
        Box::new(Cuda { client, context, stages: Default::default() }),
    ))
}

fn address(block: &Block, offset: usize) -> u64 {
    let Address::Cuda(start) = block.address else { unreachable!("the block is this card's") };
    start + offset as u64
}

/// Pinned memory, and a stream that copies to and from it. It lasts as long as the process.
struct Stage {
    memory: &'static mut [u8],
    stream: Arc<CudaStream>,
}

impl Stage {
    fn new(context: &Arc<CudaContext>) -> Result<Self, DriverError> {
        let stream = context.new_stream()?;
        // SAFETY: the allocation has this size, is initialised here, and is freed only with the
        // context, which `stream` keeps.
        let memory = unsafe {
            let start = result::malloc_host(STAGE_BYTES, 0)?.cast::<u8>();
            start.write_bytes(0, STAGE_BYTES);
            std::slice::from_raw_parts_mut(start, STAGE_BYTES)
        };
        Ok(Self { memory, stream })
    }
}

impl Cuda {
    /// Passes the pieces of a transfer through pinned memory, on several of the CPU's workers: the
    /// driver would stage them on one thread, which is slower than the bus.
    fn in_stages<P: Send>(
        &self,
        pieces: impl ExactSizeIterator<Item = P> + Send,
        transfer: impl Fn(&mut Stage, u64, P) -> Result<(), DriverError> + Sync,
    ) -> Result<()> {
        let lanes = &self.stages[..pieces.len().min(STAGES)];
        let pieces = Mutex::new((0..).step_by(STAGE_BYTES).zip(pieces));
        let next = || pieces.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain = |lane: &Mutex<Option<Stage>>| {
            let mut lane = lane.lock().unwrap_or_else(PoisonError::into_inner);
            while let Some((at, piece)) = next() {
                self.context.bind_to_thread()?;
                // A stage whose transfer fails may still be in use, so it is not put back.
                let mut stage = lane.take().map_or_else(|| Stage::new(&self.context), Ok)?;
                transfer(&mut stage, at, piece)?;
                *lane = Some(stage);
            }
            Ok(())
        };
        Device::global()?.direct(|cx| {
            cx.for_each(lanes.iter(), |lane| drain(lane).map_err(failed::<DriverError>))
        })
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
        let start = address(block, offset);
        self.in_stages(from.chunks(STAGE_BYTES), |stage, at, from| {
            let staged = &mut stage.memory[..from.len()];
            staged.copy_from_slice(from);
            // SAFETY: the caller has checked that the range lies in the block, which it keeps
            // alive, and has waited for every launch within its turn on the card. The stage is not
            // touched again until its stream is idle.
            unsafe { result::memcpy_htod_async(start + at, staged, stage.stream.cu_stream()) }?;
            stage.stream.synchronize()
        })
    }

    fn read(&self, block: &Block, offset: usize, to: &mut [u8]) -> Result<()> {
        let start = address(block, offset);
        self.in_stages(to.chunks_mut(STAGE_BYTES), |stage, at, to| {
            let staged = &mut stage.memory[..to.len()];
            // SAFETY: as in `write`.
            unsafe { result::memcpy_dtoh_async(staged, start + at, stage.stream.cu_stream()) }?;
            stage.stream.synchronize().map(|()| to.copy_from_slice(staged))
        })
    }
}
