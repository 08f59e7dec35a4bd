//! What a blocking call gives before it is wrapped for a language.

use quernel_kernels::Layout;
use quernel_queue::backend::Room;

use super::Output;
use crate::host_array::item_of;
use crate::{DType, Device, HostArray, Result, Scalar};

/// The stack memory that spares a small first result an allocation.
pub type ResultRoom = Room<u8, ROOM>;

const ROOM: usize = 2048;

/// The results of a blocking call, in plain memory.
pub struct HostResults<'a> {
    pub(super) made: Made,
    pub(super) room: &'a mut [u8; ROOM],
}

/// The results that have been declared.
pub(super) struct Made {
    /// The type of the first, if it lies in the room.
    small: Option<DType>,
    layout: Layout,
    /// The others.
    held: Vec<HostArray<'static>>,
}

impl<'a> HostResults<'a> {
    /// None yet.
    #[inline(always)]
    pub fn new(room: &'a mut ResultRoom) -> Self {
        let made = Made { small: None, layout: Layout::scalar(), held: Vec::new() };
        Self { made, room: room.stale() }
    }

    /// The result, if there is just one.
    #[inline(always)]
    pub fn only(&mut self) -> Option<Output<'_>> {
        self.made.only(self.room)
    }

    /// Each result, in order.
    #[inline(always)]
    pub fn each(&mut self) -> impl Iterator<Item = Output<'_>> {
        self.made.each(self.room)
    }

    /// The only element of the first.
    #[inline(always)]
    pub(super) fn item<T: Scalar>(&self) -> Result<T> {
        match self.made.small {
            Some(dtype) => item_of(dtype, &self.made.layout, self.room),
            None => self.made.held[0].item(),
        }
    }
}

impl Made {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.small.is_none() && self.held.is_empty()
    }

    /// Adds a 0-d result.
    #[inline(always)]
    pub fn add_scalar(&mut self, dtype: DType) {
        match self.is_empty() {
            true => self.small = Some(dtype),
            false => self.hold(HostArray::zero(dtype)),
        }
    }

    /// Adds a dense result with stale contents.
    #[inline(always)]
    pub fn add(
        &mut self,
        device: &Device,
        dtype: DType,
        shape: &[usize],
        by_columns: bool,
    ) -> Result<()> {
        if self.is_empty()
            && self.layout.grow_dense(shape, by_columns, ROOM >> dtype.size().ilog2())
        {
            self.small = Some(dtype);
        } else {
            self.hold(HostArray::recycled(device, dtype, Layout::dense(shape, by_columns)?)?);
        }
        Ok(())
    }

    #[inline(never)]
    pub fn hold(&mut self, result: HostArray<'static>) {
        self.held.push(result);
    }

    #[inline(always)]
    pub fn only<'a>(&'a mut self, room: &'a mut [u8]) -> Option<Output<'a>> {
        match (self.small, &mut *self.held) {
            (dtype, []) => small(dtype, &self.layout, room),
            (None, [only]) => Some(Output::Owned(only)),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn each<'a>(&'a mut self, room: &'a mut [u8]) -> impl Iterator<Item = Output<'a>> {
        small(self.small, &self.layout, room)
            .into_iter()
            .chain(self.held.iter_mut().map(Output::Owned))
    }
}

#[inline(always)]
fn small<'a>(dtype: Option<DType>, layout: &'a Layout, room: &'a mut [u8]) -> Option<Output<'a>> {
    let dtype = dtype?;
    Some(Output::Lent { dtype, layout, bytes: &mut room[..layout.len() * dtype.size()] })
}
