//! Vulkan, through wgpu.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use cubecl::client::ComputeClient;
use cubecl::future::block_on;
use cubecl::prelude::Runtime;
use cubecl::server::Handle;
use cubecl::wgpu::{RuntimeOptions, WgpuRuntime, WgpuSetup, init_device};
use quernel_queue::backend::Description;
use quernel_queue::{Error, Result};
use wgpu::{BufferUsages, Features};

use super::{Address, Block, Client, Raw, failed, from_server};

const NVIDIA: u32 = 0x10de;

/// Transfers go in whole words.
const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;

/// Bounds the staging memory of a transfer.
const STAGE_BYTES: usize = 16 << 20;

pub(crate) struct Found {
    instance: wgpu::Instance,
    adapter: wgpu::Adapter,
}

/// The adapters. NVIDIA's are not listed a second time if CUDA drives them.
pub(super) fn probe(has_cuda: bool) -> Vec<(super::Found, Description)> {
    if !wgpu::Instance::enabled_backend_features().contains(wgpu::Backends::VULKAN) {
        return Vec::new();
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::VULKAN,
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN));
    // Counts and positions are 64-bit.
    adapters.retain(|adapter| adapter.features().contains(Features::SHADER_INT64));
    adapters.sort_by_key(|adapter| adapter.get_info().device_type != wgpu::DeviceType::DiscreteGpu);
    let describe = |adapter: wgpu::Adapter| {
        let info = adapter.get_info();
        let software = info.device_type == wgpu::DeviceType::Cpu;
        let description = Description {
            name: info.name,
            interface: if software { "software" } else { "vulkan" },
            listed: !(software || has_cuda && info.vendor == NVIDIA),
            memory: None,
        };
        (super::Found::Vulkan(Box::new(Found { instance: instance.clone(), adapter })), description)
    };
    adapters.into_iter().map(describe).collect()
}

struct Vulkan {
    client: ComputeClient<WgpuRuntime>,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// The first error that no scope caught. By default wgpu would panic.
    uncaught: Arc<Mutex<Option<Error>>>,
}

pub(super) fn start(Found { instance, adapter }: &Found) -> Result<(Client, Box<dyn Raw>)> {
    let wanted =
        Features::SHADER_F64 | Features::SHADER_INT64 | Features::SHADER_F16 | Features::SUBGROUP;
    let (device, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: adapter.features() & wanted,
        required_limits: adapter.limits(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    }))
    .map_err(failed)?;
    let uncaught = Arc::new(Mutex::new(None));
    let slot = uncaught.clone();
    device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
        slot.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(failed(error));
    }));
    let setup = WgpuSetup {
        instance: instance.clone(),
        adapter: adapter.clone(),
        device: device.clone(),
        queue: queue.clone(),
        backend: wgpu::Backend::Vulkan,
    };
    let client = WgpuRuntime::client(&init_device(setup, RuntimeOptions::default()));
    if WgpuRuntime::name(&client) != "wgpu<wgsl>" {
        return Err(failed("a dependency turns on CubeCL's feature `vulkan`, which miscompiles"));
    }
    Ok((Client::Vulkan(client.clone()), Box::new(Vulkan { client, device, queue, uncaught })))
}

/// Cuts a range into stages, each with the whole words that hold it.
fn stages(offset: usize, len: usize) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let end = offset + len;
    (offset / WORD * WORD..end).step_by(STAGE_BYTES).map(move |start| {
        let bytes = start.max(offset)..end.min(start + STAGE_BYTES);
        (start..bytes.end.next_multiple_of(WORD), bytes)
    })
}

impl Raw for Vulkan {
    fn has_room(&self, bytes: usize) -> bool {
        // Vulkan does not say what is free, so this tries.
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let (size, usage) = (bytes as u64, BufferUsages::STORAGE);
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.device.create_buffer(&descriptor).destroy();
        block_on(scope.pop()).is_none()
    }

    fn locate(&self, handle: &Handle) -> Option<Address> {
        let found = self.client.get_resource(handle.clone()).ok()?;
        self.check().ok()?;
        Some(Address::Vulkan(found.resource().buffer.clone(), found.resource().offset))
    }

    fn write(&self, block: &Block, offset: usize, from: &[u8]) -> Result<()> {
        let Address::Vulkan(buffer, base) = &block.address else {
            unreachable!("the block is this card's")
        };
        for (words, bytes) in stages(offset, from.len()) {
            let (at, from) =
                (base + words.start as u64, &from[bytes.start - offset..][..bytes.len()]);
            if words == bytes {
                self.queue.write_buffer(buffer, at, from);
            } else {
                let mut merged = vec![0; words.len()];
                let (first, last) = (0, words.len() - WORD);
                for edge in [first, last] {
                    self.read(block, words.start + edge, &mut merged[edge..][..WORD])?;
                }
                merged[bytes.start - words.start..][..from.len()].copy_from_slice(from);
                self.queue.write_buffer(buffer, at, &merged);
            }
            self.queue.submit([]);
            self.device.poll(wgpu::PollType::wait_indefinitely()).map_err(failed)?;
        }
        self.check()
    }

    fn read(&self, block: &Block, offset: usize, to: &mut [u8]) -> Result<()> {
        for (words, bytes) in stages(offset, to.len()) {
            let handle = block.handle.clone().offset_start(words.start as u64);
            let handle = handle.offset_end((block.bytes - words.end) as u64);
            let staged = self.client.read_one(handle).map_err(from_server)?;
            to[bytes.start - offset..][..bytes.len()]
                .copy_from_slice(&staged[bytes.start - words.start..][..bytes.len()]);
        }
        self.check()
    }

    fn check(&self) -> Result<()> {
        self.uncaught.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }
}
