//! Conversions to and from ndarray, with no copy wherever that is sound.

use ndarray::{
    ArrayBase, ArrayD, ArrayView, ArrayViewD, Axis, Data, Dimension, IxDyn, ShapeBuilder,
};
use quernel_kernels::{Element, Layout};

use crate::host_array::{check_dtype, elements};
use crate::{Array, Fault, HostArray, IntoOperand, Operand, Queue, Result, Scalar};

/// A view that covers its memory, in any order, reversed or broadcast, is read in place. One with
/// gaps is copied, since someone else may be writing between its elements: to avoid that, pass a
/// [`HostArray::slice`] of the whole.
impl<'a, T: Scalar, D: Dimension> TryFrom<ArrayView<'a, T, D>> for HostArray<'a> {
    type Error = crate::Error;

    fn try_from(view: ArrayView<'a, T, D>) -> Result<Self> {
        let mut distinct = view.clone();
        for axis in (0..view.ndim()).filter(|&axis| view.strides()[axis] == 0 && !view.is_empty()) {
            distinct.collapse_axis(Axis(axis), 0);
        }
        match distinct.to_slice_memory_order() {
            Some(data) => Self::strided(data, Layout::from_strides(view.shape(), view.strides())?),
            None => HostArray::collect(view.iter().copied(), view.shape()),
        }
    }
}

impl<'a, T: Scalar, D: Dimension> IntoOperand<'a> for ArrayView<'a, T, D> {
    fn into_operand(self) -> Result<Operand<'a>> {
        self.try_into().map(Operand::Host)
    }
}

impl<'a, T: Scalar, S: Data<Elem = T>, D: Dimension> IntoOperand<'a> for &'a ArrayBase<S, D> {
    fn into_operand(self) -> Result<Operand<'a>> {
        self.view().into_operand()
    }
}

impl HostArray<'_> {
    /// The elements as an ndarray view, with no copy.
    pub fn to_ndarray<T: Scalar<Stored = T> + Element>(&self) -> Result<ArrayViewD<'_, T>> {
        check_dtype::<T>(self.dtype())?;
        // ndarray takes a negative stride as its two's complement.
        let strides: Vec<_> = self
            .layout()
            .strides()
            .iter()
            .map(|&stride| if self.layout().is_empty() { 0 } else { stride as usize })
            .collect();
        let data = &elements(self.bytes())[self.layout().span()];
        ArrayView::from_shape(IxDyn(self.shape()).strides(IxDyn(&strides)), data)
            .map_err(|error| Fault::Shape.of("array", error.to_string()))
    }
}

impl Array {
    /// Adopts an ndarray array of any layout, with no copy unless the queue is a GPU's.
    pub fn from_ndarray<T: Scalar, D: Dimension>(
        queue: &Queue,
        array: ndarray::Array<T, D>,
    ) -> Result<Self> {
        let (shape, strides) = (array.shape().to_vec(), array.strides().to_vec());
        let (data, offset) = array.into_raw_vec_and_offset();
        let layout = Layout::new(&shape, &strides, offset.unwrap_or(0))?;
        Self::from_bytes(queue, &Self::adopt(queue, data)?.bytes(), T::DTYPE, &layout)
    }

    /// Waits, and gives an owned ndarray array. It copies when [`into_vec`](Self::into_vec) does;
    /// [`host_view`](Self::host_view) and [`HostArray::to_ndarray`] never do.
    pub fn into_ndarray<T: Scalar>(self) -> Result<ArrayD<T>> {
        let by_columns = !self.layout().is_row_major() && self.layout().transposed().is_row_major();
        let shape = IxDyn(self.shape()).set_f(by_columns);
        let dense = if by_columns { self.transpose() } else { self.clone() };
        drop(self);
        ArrayD::from_shape_vec(shape, dense.into_vec()?)
            .map_err(|error| Fault::Shape.of("array", error.to_string()))
    }
}
