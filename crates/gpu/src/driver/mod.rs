//! A started GPU: CubeCL's client, and what CubeCL lacks or does slowly.

mod cuda;
mod vulkan;

use cubecl::client::ComputeClient;
use cubecl::cuda::CudaRuntime;
use cubecl::features::Plane;
use cubecl::server::{Handle, ServerError};
use cubecl::wgpu::WgpuRuntime;
use quernel_queue::backend::Description;
use quernel_queue::{Error, Result};

use crate::{Item, Tensor};

/// CubeCL bounds each access by a 32-bit count of its buffer's words.
const MAX_BUFFER: usize = 4 * Tensor::MAX_POSITIONS;

/// CubeCL's client, for whichever runtime drives the GPU. [`with_client!`](crate::with_client)
/// writes code once for both.
pub enum Client {
    /// NVIDIA's driver, with kernels compiled by NVRTC.
    Cuda(ComputeClient<CudaRuntime>),
    /// Vulkan, with kernels compiled through WGSL.
    Vulkan(ComputeClient<WgpuRuntime>),
}

/// Evaluates an expression with the [`Client`] of a [`Session`](crate::Session), of either runtime:
/// `with_client!(session, client => kernel::launch(client, cubes, units, x.arg()))`.
#[macro_export]
macro_rules! with_client {
    ($session:expr, $client:ident => $body:expr) => {
        match $session.client() {
            $crate::Client::Cuda($client) => $body,
            $crate::Client::Vulkan($client) => $body,
        }
    };
}

/// What a GPU can do.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Abilities {
    /// Whether kernels become CUDA C, and not WGSL.
    pub cuda: bool,
    /// Whether kernels may use `f64`.
    pub f64: bool,
    /// The units in a plane (a warp), if there are plane operations and the size is fixed.
    pub plane: Option<u32>,
    /// The multiprocessors, or an estimate where the driver does not say.
    pub processors: usize,
    /// The bytes of shared memory that one cube may have.
    pub shared_bytes: usize,
    /// The bytes in the largest buffer.
    pub max_buffer: usize,
    /// The turns of all its loops together that a unit may take. A software rasteriser silently
    /// ends them after that.
    pub loop_limit: usize,
}

impl Abilities {
    /// Whether kernels can compute with this type.
    pub fn has(&self, item: Item) -> bool {
        item != Item::F64 || self.f64
    }
}

/// A GPU that has been found, and not yet started.
pub(crate) enum Found {
    Cuda(usize),
    Vulkan(Box<vulkan::Found>),
}

/// Asks the drivers, since CubeCL panics where there is none.
pub(crate) fn probe() -> Vec<(Found, Description)> {
    let mut found = cuda::probe();
    found.extend(vulkan::probe(!found.is_empty()));
    found
}

/// Memory from CubeCL, and where the driver has it.
#[derive(Clone)]
pub(crate) struct Block {
    pub handle: Handle,
    pub bytes: usize,
    address: Address,
}

#[derive(Clone)]
enum Address {
    Cuda(u64),
    Vulkan(wgpu::Buffer, u64),
}

/// The part of a driver that is reached around CubeCL, whose transfers make several host copies.
trait Raw: Send + Sync {
    /// Whether an allocation is likely to succeed.
    fn has_room(&self, bytes: usize) -> bool;

    /// Where a new buffer is, or `None` if it could not be allocated.
    fn locate(&self, handle: &Handle) -> Option<Address>;

    fn write(&self, block: &Block, offset: usize, from: &[u8]) -> Result<()>;

    fn read(&self, block: &Block, offset: usize, to: &mut [u8]) -> Result<()>;

    /// Takes an error that CubeCL has not seen.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct Driver {
    client: Client,
    pub abilities: Abilities,
    raw: Box<dyn Raw>,
}

impl Driver {
    pub fn start(found: &Found, software: bool) -> Result<Self> {
        let (client, raw) = match found {
            Found::Cuda(index) => cuda::start(*index)?,
            Found::Vulkan(found) => vulkan::start(found)?,
        };
        let (cuda, properties) = match &client {
            Client::Cuda(client) => (true, client.properties()),
            Client::Vulkan(client) => (false, client.properties()),
        };
        let hardware = &properties.hardware;
        let has_planes = properties.features.plane.contains(Plane::Ops)
            && hardware.plane_size_min == hardware.plane_size_max;
        let estimate = if software { 2 } else { 64 };
        let abilities = Abilities {
            cuda,
            // CubeCL does not list f64 for CUDA, where every card has it.
            f64: cuda || properties.supports_type(Item::F64.storage()),
            plane: has_planes.then_some(hardware.plane_size_max),
            processors: hardware.num_streaming_multiprocessors.unwrap_or(estimate) as usize,
            shared_bytes: hardware.max_shared_memory_size,
            max_buffer: (properties.memory.max_page_size as usize).min(MAX_BUFFER) / 512 * 512,
            loop_limit: if software { u16::MAX.into() } else { usize::MAX },
        };
        Ok(Self { client, abilities, raw })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.raw.has_room(bytes)
    }

    pub fn allocate(&self, bytes: usize) -> Option<Block> {
        // Only a persistent allocation has exactly its size.
        let allocate = || with_client!(self, client => client.memory_persistent_allocation(bytes, |bytes| client.empty(bytes)));
        // Another process may have taken the room since `has_room`, and then CubeCL panics.
        let handle = std::panic::catch_unwind(std::panic::AssertUnwindSafe(allocate)).ok()?.ok()?;
        Some(Block { address: self.raw.locate(&handle)?, handle, bytes })
    }

    /// Gives the driver the memory of blocks that have been dropped.
    pub fn release_unused(&self) -> Result<()> {
        // CubeCL frees at the next flush, and the driver counts the memory free once it is idle.
        self.sync()?;
        with_client!(self, client => { client.memory_cleanup(); client.flush() })
            .map_err(from_server)?;
        self.sync()
    }

    /// Takes the errors of the launches so far. The function that it gives waits for them.
    pub fn fence(&self) -> impl FnOnce() -> Result<()> + Send + use<> {
        let synced = with_client!(self, client => client.sync());
        let unseen = self.raw.check();
        move || unseen.and(cubecl::future::block_on(synced).map_err(from_server))
    }

    /// Waits for every launch, and takes their errors.
    pub fn sync(&self) -> Result<()> {
        self.fence()()
    }

    pub fn write(&self, block: &Block, offset: usize, from: &[u8]) -> Result<()> {
        assert!(offset.saturating_add(from.len()) <= block.bytes);
        self.sync()?;
        if from.is_empty() { Ok(()) } else { self.raw.write(block, offset, from) }
    }

    pub fn read(&self, block: &Block, offset: usize, to: &mut [u8]) -> Result<()> {
        assert!(offset.saturating_add(to.len()) <= block.bytes);
        self.sync()?;
        if to.is_empty() { Ok(()) } else { self.raw.read(block, offset, to) }
    }
}

pub(crate) fn from_server(error: ServerError) -> Error {
    match error {
        ServerError::ServerUnhealthy { mut errors, .. } if !errors.is_empty() => {
            from_server(errors.swap_remove(0))
        }
        ServerError::Launch(error) => failed(error),
        error => failed(error),
    }
}

fn failed<E: ToString>(cause: E) -> Error {
    let cause = cause.to_string();
    // CubeCL appends the kernel's whole source and a backtrace.
    let end = ["[Source]", "Backtrace"].iter().filter_map(|mark| cause.find(mark)).min();
    Error::Driver(cause[..end.unwrap_or(cause.len())].trim().to_owned().into())
}
