//! Getting elements out of an array.

use std::future::IntoFuture;
use std::pin::Pin;

use quernel_kernels::{Layout, map};
use quernel_queue::backend;

use super::Array;
use crate::call::Input;
use crate::host_array::{Memory, check_dense, check_fits, check_item};
use crate::{Cx, DType, Error, HostArray, HostRead, Result, Scalar, UsmType};

/// An array's memory, held for reading on the host. Commands that would write it are refused meanwhile.
pub struct HostView {
    guard: HostRead<u8>,
    dtype: DType,
    layout: Layout,
}

impl HostView {
    /// The elements, in place.
    pub fn array(&self) -> HostArray<'_> {
        HostArray {
            dtype: self.dtype,
            layout: self.layout.clone(),
            memory: Memory::Borrowed(&self.guard),
        }
    }
}

impl Array {
    /// Waits for pending writes, and lends the memory with no copy. Device memory refuses.
    pub fn host_view(&self) -> Result<HostView> {
        Ok(HostView {
            guard: self.memory.host_read()?,
            dtype: self.dtype,
            layout: self.layout.clone(),
        })
    }

    /// Waits, and copies the elements out in row-major order, as any type that they [fit](DType::fits).
    pub fn to_vec<T: Scalar>(&self) -> Result<Vec<T>> {
        check_fits::<T>(self.dtype)?;
        if self.queue.is_gpu() && check_dense::<T>(self.dtype, &self.layout).is_ok() {
            return Ok(self.usm::<T>()?.to_vec()?.into_iter().map(Into::into).collect());
        }
        let too_large =
            |()| Error::OutOfMemory { bytes: self.len().saturating_mul(size_of::<T>()) };
        let mut stored = bytemuck::try_zeroed_vec::<T::Stored>(self.len()).map_err(too_large)?;
        let layout = Layout::row_major(self.shape())?;
        self.inspect(|cx, host| map::copy(cx, Input::from(host).source(), &mut stored, &layout))?;
        Ok(stored.into_iter().map(Into::into).collect())
    }

    /// As [`to_vec`](Self::to_vec), with no copy if the array is all of an adopted `Vec` that nothing shares.
    pub fn into_vec<T: Scalar>(self) -> Result<Vec<T>> {
        if check_dense::<T>(self.dtype, &self.layout).is_err() {
            return self.to_vec();
        }
        let memory = self.usm::<T>()?;
        drop(self);
        Ok(memory.into_vec()?.into_iter().map(Into::into).collect())
    }

    /// Waits, and returns the only element, as any type that it [fits](DType::fits).
    pub fn item<T: Scalar>(&self) -> Result<T> {
        check_item::<T>(self.dtype, &self.layout)?;
        self.inspect(|_, host| host.item())
    }

    /// Runs `read` as a command that waits for this array's writers and for nothing else.
    pub(crate) fn inspect<R: Send>(
        &self,
        read: impl FnOnce(&Cx<'_>, &HostArray<'_>) -> Result<R> + Send,
    ) -> Result<R> {
        let mut result = None;
        let unordered = crate::Queue::new(self.queue.device().host()?);
        let mut memory = self.memory.clone();
        if self.queue.is_gpu() && self.usm_type() == UsmType::Device {
            memory = backend::lazy(unordered.device(), memory.len(), UsmType::Host)?;
            unordered.run().copy(&self.memory, &memory)?;
        }
        unordered.run().builtin_once(memory.read(), |cx, bytes| {
            let host = HostArray {
                dtype: self.dtype,
                layout: self.layout.clone(),
                memory: Memory::Borrowed(bytes),
            };
            result = Some(read(cx, &host)?);
            Ok(())
        })?;
        Ok(result.expect("a command that succeeds has run"))
    }
}

/// `array.await` gives the array once its pending writes are done, so that reading it does not block.
impl IntoFuture for Array {
    type Output = Result<Self>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<Self>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            self.event()?.await?;
            self.memory.check().map(|()| self)
        })
    }
}
