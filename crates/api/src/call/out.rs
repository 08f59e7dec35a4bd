//! The `out` of a blocking call, which receives its first result.

use quernel_kernels::Layout;
use quernel_queue::backend;

use super::Output;
use crate::host_array::check_memory;
use crate::{Array, DType, Fault, Result};
use quernel_queue::access::Write;

/// Where a blocking call puts its first result. It shares no memory with an input.
pub struct Out<'a> {
    pub(super) dtype: DType,
    pub(super) layout: &'a Layout,
    pub(super) memory: Place<'a>,
    /// Whether integers may wrap on their way in, as in elementwise arithmetic.
    pub(super) may_wrap: bool,
    /// How it is written, once validation has declared the result.
    pub(super) filling: Option<Filling>,
}

pub(super) enum Place<'a> {
    Lent(&'a mut [u8]),
    Tracked(&'a Array),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filling {
    /// The body writes every element.
    Whole,
    /// The body changes some elements.
    Update,
    /// The result has another type or layout, and is copied in.
    Copied,
}

impl<'a> Out<'a> {
    /// Aligned bytes that hold elements of `dtype` under `layout`, which
    /// [is distinct](Layout::is_distinct) and whose lowest position is 0.
    pub fn lent(bytes: &'a mut [u8], dtype: DType, layout: &'a Layout) -> Result<Self> {
        let len = check_memory(bytes.as_ptr().addr(), bytes.len(), dtype, layout)?;
        Ok(Self::new(dtype, layout, Place::Lent(&mut bytes[..len])))
    }

    pub(super) fn tracked(array: &'a Array) -> Result<Self> {
        array.check_writable("out")?;
        Ok(Self::new(array.dtype(), array.layout(), Place::Tracked(array)))
    }

    fn new(dtype: DType, layout: &'a Layout, memory: Place<'a>) -> Self {
        Self { dtype, layout, memory, may_wrap: false, filling: None }
    }

    pub(super) fn reborrow(&mut self) -> Out<'_> {
        let memory = match &mut self.memory {
            Place::Lent(bytes) => Place::Lent(bytes),
            Place::Tracked(array) => Place::Tracked(array),
        };
        Out::new(self.dtype, self.layout, memory)
    }

    /// Takes on a dense result, and says whether the body can write it here.
    pub(super) fn accept(
        &mut self,
        dtype: DType,
        shape: &[usize],
        by_columns: bool,
    ) -> Result<bool> {
        check_out((self.dtype, self.layout.shape()), (dtype, shape), self.may_wrap)?;
        let in_place = dtype == self.dtype && self.layout.is_row_major() && !by_columns;
        self.filling = Some(if in_place { Filling::Whole } else { Filling::Copied });
        Ok(in_place)
    }

    /// A command's claim on `array`, which is this memory.
    pub(super) fn claim(&self, array: &Array) -> Write<u8> {
        let covered =
            self.filling != Some(Filling::Update) && self.layout.span().len() == array.len();
        if covered { backend::produce(array.memory()) } else { array.memory().write() }
    }

    /// This memory as a body sees it. `claimed` is its bytes, if it is tracked.
    pub(super) fn output<'b>(&'b mut self, claimed: Option<&'b mut [u8]>) -> Output<'b> {
        let bytes = match &mut self.memory {
            Place::Lent(bytes) => bytes,
            Place::Tracked(_) => claimed.expect("tracked memory is claimed"),
        };
        Output::Lent { dtype: self.dtype, layout: self.layout, bytes }
    }
}

/// Refuses an `out` of this type and shape that does not suit a result.
pub(super) fn check_out(
    (own_dtype, own_shape): (DType, &[usize]),
    (dtype, shape): (DType, &[usize]),
    may_wrap: bool,
) -> Result<()> {
    if own_shape != shape {
        let cause = format!("its shape is {own_shape:?}, and the result's is {shape:?}");
        return Err(Fault::Shape.of("out", cause));
    }
    let would_wrap = own_dtype.is_integer() && !dtype.fits(own_dtype);
    if dtype.kind() > own_dtype.kind() || would_wrap && !may_wrap {
        return Err(Fault::Type.of("out", format!("cannot cast the {dtype} result to {own_dtype}")));
    }
    Ok(())
}
