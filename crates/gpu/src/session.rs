//! A command's turn on a GPU.

use std::sync::Arc;

use bytemuck::Pod;
use cubecl::prelude::CubeCount;
use quernel_kernels::Layout;
use quernel_queue::{Cx, Error, Result};

use crate::driver::Driver;
use crate::pool::{Buffer, Pool};
use crate::{Abilities, Client, Item, Tensor};

/// The most cubes along one axis of a launch on Vulkan.
const MAX_CUBES_PER_AXIS: usize = u16::MAX as usize;

/// A command's turn on a GPU. Its launches run in order, and the command ends when they have.
pub struct Session<'a> {
    driver: &'a Driver,
    pool: &'a Arc<Pool>,
    cx: Option<&'a Cx<'a>>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(driver: &'a Driver, pool: &'a Arc<Pool>, cx: Option<&'a Cx<'a>>) -> Self {
        Self { driver, pool, cx }
    }

    pub(crate) fn driver(&self) -> &Driver {
        self.driver
    }

    /// The command's context, for the host's share of a built-in function.
    pub fn cx(&self) -> &Cx<'a> {
        self.cx.expect("only a transfer has no command")
    }

    /// What kernels are launched on: see [`with_client!`](crate::with_client).
    pub fn client(&self) -> &Client {
        self.driver.client()
    }

    /// What the GPU can do.
    pub fn abilities(&self) -> &Abilities {
        &self.driver.abilities
    }

    /// A launch of at least `count` cubes, numbered by `CUBE_POS`. The kernel ignores any extra.
    pub fn cubes(&self, count: usize) -> CubeCount {
        let rows =
            if self.abilities().cuda { 1 } else { count.div_ceil(MAX_CUBES_PER_AXIS).max(1) };
        CubeCount::Static(count.div_ceil(rows).max(1) as u32, rows as u32, 1)
    }

    /// Waits for the launches so far, and fails if one did or the command has been cancelled.
    pub fn check(&self) -> Result<()> {
        self.driver.sync()?;
        self.cx.map_or(Ok(()), Cx::check)
    }

    pub(crate) fn buffer(&self, bytes: usize) -> Result<Arc<Buffer>> {
        self.pool.take(self.driver, bytes)
    }

    /// A row-major tensor at the start of a buffer of its own. Its contents are stale.
    pub(crate) fn recycled(&self, item: Item, shape: &[usize]) -> Result<Tensor> {
        let layout = Layout::row_major(shape)?;
        Tensor::new(self.buffer(layout.len().saturating_mul(item.size()))?, item, layout)
    }

    /// A row-major tensor of zeros, at the start of a buffer of its own.
    pub fn zeros(&self, item: Item, shape: &[usize]) -> Result<Tensor> {
        let tensor = self.recycled(item, shape)?;
        self.clear(&tensor).map(|()| tensor)
    }

    /// A vector with the bytes of `values`. This waits for the launches so far.
    pub fn upload<T: Pod>(&self, item: Item, values: &[T]) -> Result<Tensor> {
        let tensor = self.recycled(item, &[size_of_val(values) / item.size()])?;
        self.driver.write(tensor.buffer.block(), 0, bytemuck::cast_slice(values)).map(|()| tensor)
    }

    /// The elements, in row-major order, of a tensor whose type has the size of `T`. This waits
    /// for the launches so far.
    pub fn download<T: Pod>(&self, tensor: &Tensor) -> Result<Vec<T>> {
        assert_eq!(size_of::<T>(), tensor.item().size());
        tensor.buffer.assert_current();
        if !tensor.layout().is_row_major() {
            return self.download(&self.dense(tensor, tensor.item())?);
        }
        let too_large = |()| Error::OutOfMemory { bytes: tensor.len() * size_of::<T>() };
        let mut values = bytemuck::try_zeroed_vec(tensor.len()).map_err(too_large)?;
        let offset = if tensor.is_empty() { 0 } else { tensor.offset() * size_of::<T>() };
        self.driver.read(tensor.buffer.block(), offset, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}
