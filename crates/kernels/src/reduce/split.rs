//! Sorts an array's axes into the kept and the reduced, and merges those that lie end to end.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use super::Axes;
use crate::{Dims, Layout, Offsets, Strides};

/// One axis of `N` arrays of the same shape.
#[derive(Clone, Copy)]
struct Axis<const N: usize> {
    len: usize,
    strides: [isize; N],
}

impl<const N: usize> Axis<N> {
    /// The axis walked from its other end, to which `origins` move.
    fn turned(self, origins: &mut [usize; N]) -> Self {
        for (origin, stride) in origins.iter_mut().zip(self.strides) {
            *origin = origin.wrapping_add_signed(stride.wrapping_mul(self.len as isize - 1));
        }
        Self { strides: self.strides.map(isize::wrapping_neg), ..self }
    }
}

type AxisList<const N: usize> = SmallVec<[Axis<N>; 4]>;

/// The kept or the reduced axes of `N` arrays, merged. There is always at least one.
///
/// Its elements are numbered in row-major order. A *line* is a stretch along the last axis.
#[derive(Clone, Debug)]
pub struct Group<const N: usize = 1> {
    shape: Dims,
    strides: [Strides; N],
}

impl<const N: usize> Group<N> {
    /// A group that needs [`fill`](Self::fill). Filling it where it stays saves a slow move.
    const UNFILLED: Self =
        Self { shape: Dims::new_const(), strides: [const { Strides::new_const() }; N] };

    #[inline(always)]
    fn fill(&mut self, axes: impl Iterator<Item = Axis<N>>) {
        let mut last = Axis { len: 1, strides: [1; N] };
        for axis in axes {
            let ends = axis.strides.map(|stride| stride.wrapping_mul(axis.len as isize));
            if last.len != 1 && last.strides != ends {
                self.push(std::mem::replace(&mut last, axis));
            } else {
                last = Axis { len: last.len * axis.len, ..axis };
            }
        }
        self.push(last);
    }

    #[inline(always)]
    fn push(&mut self, axis: Axis<N>) {
        self.shape.push(axis.len);
        self.strides.iter_mut().zip(axis.strides).for_each(|(all, stride)| all.push(stride));
    }

    fn axis(&self, axis: usize) -> Axis<N> {
        Axis { len: self.shape[axis], strides: self.strides.each_ref().map(|all| all[axis]) }
    }

    /// The length of each merged axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step along each merged axis in the array numbered `array`.
    #[inline]
    pub fn strides(&self, array: usize) -> &[isize] {
        &self.strides[array]
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The length of a whole line.
    #[inline]
    pub fn line_len(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// The step along a line in the array numbered `array`.
    #[inline]
    pub fn line_stride(&self, array: usize) -> isize {
        self.strides[array][self.shape.len() - 1]
    }

    /// How many lines are evenly spaced, and the step between them in the array numbered `array`.
    #[inline]
    pub(super) fn tables(&self, array: usize) -> (usize, isize) {
        let axis = self.shape.len().checked_sub(2);
        axis.map_or((1, 0), |axis| (self.shape[axis], self.strides[array][axis]))
    }

    /// Whether the elements numbered `range` are all in one line.
    #[inline]
    pub fn is_one_line(&self, range: &Range<usize>) -> bool {
        let line = self.line_len();
        range.end <= line || range.start % line + range.len() <= line
    }

    /// The positions of the elements numbered `range`, where element 0 lies at `base`.
    #[inline]
    pub fn offsets(&self, array: usize, base: usize, range: Range<usize>) -> Offsets<'_> {
        Offsets::new(&self.shape, &self.strides[array], base, range)
    }

    /// The position of the element numbered `index`, where element 0 lies at `base`.
    #[inline]
    pub fn position(&self, array: usize, base: usize, mut index: usize) -> usize {
        let strides = &self.strides[array];
        let mut position = base;
        for (&len, &stride) in self.shape[1..].iter().zip(&strides[1..]).rev() {
            position = position.wrapping_add_signed((index % len) as isize * stride);
            index /= len;
        }
        position.wrapping_add_signed(index as isize * strides[0])
    }

    /// The elements numbered `range` as pieces of lines: each one's first position and its length.
    #[inline]
    pub fn lines(
        &self,
        array: usize,
        base: usize,
        range: Range<usize>,
    ) -> impl Iterator<Item = (usize, usize)> {
        let outer = self.shape.len() - 1;
        let (width, stride) = (self.line_len().max(1), self.line_stride(array));
        let lines = match range.end {
            _ if range.is_empty() => 0..0,
            end if end <= width => 0..1,
            end => range.start / width..end.div_ceil(width),
        };
        let (mut skip, mut remaining) = (range.start - lines.start * width, range.len());
        let starts = Offsets::new(&self.shape[..outer], &self.strides[array][..outer], base, lines);
        starts.map(move |start| {
            let len = remaining.min(width - skip);
            let first = start.wrapping_add_signed(skip as isize * stride);
            (skip, remaining) = (0, remaining - len);
            (first, len)
        })
    }
}

/// How a reduction walks `N` arrays of one shape, such as values and their weights.
///
/// Result `i` is made of the elements `reduced.offsets(array, base, ..)`, where `base` is
/// `kept.position(array, origins[array], i)`.
#[derive(Clone, Debug)]
pub struct Split<const N: usize = 1> {
    /// The axes that remain, in the result's row-major order.
    pub kept: Group<N>,
    /// The axes that go.
    pub reduced: Group<N>,
    /// Where each array's walk starts.
    pub origins: [usize; N],
}

impl<const N: usize> Split<N> {
    /// Walks the reduced axes in the first array's memory order: forwards, smallest stride last.
    pub fn new(layouts: [&Layout; N], axes: Axes) -> Self {
        let (mut split, mut reduced) = (Self::with_kept(layouts, axes), AxisList::new());
        for axis in some_axes(layouts, axes, true) {
            let is_backwards = axis.strides[0] < 0 && axis.len > 0;
            reduced.push(if is_backwards { axis.turned(&mut split.origins) } else { axis });
        }
        reduced.sort_by_key(|axis| Reverse(distance(axis.strides[0])));
        split.reduced.fill(reduced.iter().copied());
        split
    }

    /// Walks the reduced axes in row-major order, for results that are indices.
    pub fn in_order(layouts: [&Layout; N], axes: Axes) -> Self {
        let mut split = Self::with_kept(layouts, axes);
        split.reduced.fill(some_axes(layouts, axes, true));
        split
    }

    #[inline(always)]
    fn with_kept(layouts: [&Layout; N], axes: Axes) -> Self {
        let origins = layouts.map(Layout::offset);
        let mut split = Self { kept: Group::UNFILLED, reduced: Group::UNFILLED, origins };
        split.kept.fill(some_axes(layouts, axes, false));
        split
    }

    /// Whether, in the first array, neighbouring results lie closer than one result's values.
    pub fn results_lie_closer(&self) -> bool {
        distance(self.kept.line_stride(0)) < distance(self.reduced.line_stride(0))
    }

    /// Whether, in the first array, neighbouring results lie between one line of values and the next.
    pub(super) fn results_lie_between_lines(&self) -> bool {
        let (lines, step) = self.reduced.tables(0);
        let apart = distance(self.kept.line_stride(0));
        lines > 1 && self.kept.count() > 1 && !self.results_lie_closer() && apart < distance(step)
    }

    /// The walk that keeps the last reduced axis too, as the last of the kept.
    pub(super) fn with_lines_kept(&self) -> Self {
        let last = self.reduced.shape.len() - 1;
        let mut split =
            Self { kept: Group::UNFILLED, reduced: Group::UNFILLED, origins: self.origins };
        let kept = (0..self.kept.shape.len()).map(|axis| self.kept.axis(axis));
        split.kept.fill(kept.chain([self.reduced.axis(last)]));
        split.reduced.fill((0..last).map(|axis| self.reduced.axis(axis)));
        split
    }

    /// Renumbers the results in the first array's memory order, if they are not in it. Only if it
    /// `turns` does that include walking each axis forwards.
    ///
    /// Returns the old shape of `kept`, and the strides that find each old result among the new.
    pub(super) fn sort_kept(&mut self, turns: bool) -> Option<(Dims, Strides)> {
        let Group { shape, strides } = &self.kept;
        let far_first = |axis: &usize| Reverse(distance(strides[0][*axis]));
        let is_turned = |axis: usize| turns && strides[0][axis] < 0;
        let mut order: Dims = (0..shape.len()).collect();
        if order.is_sorted_by_key(far_first) && !(0..shape.len()).any(is_turned) {
            return None;
        }
        order.sort_by_key(far_first);
        let (mut places, mut step) = (Strides::from_elem(0, shape.len()), 1);
        for &axis in order.iter().rev() {
            places[axis] = if is_turned(axis) { -step } else { step };
            step *= shape[axis] as isize;
        }
        let mut sorted = Group::UNFILLED;
        sorted.fill(order.iter().map(|&axis| match is_turned(axis) {
            true => self.kept.axis(axis).turned(&mut self.origins),
            false => self.kept.axis(axis),
        }));
        Some((std::mem::replace(&mut self.kept, sorted).shape, places))
    }
}

/// How far apart an axis's elements lie. A broadcast axis counts as farthest: no vector loads it.
fn distance(stride: isize) -> usize {
    stride.unsigned_abs().wrapping_sub(1)
}

/// The reduced or else the kept axes, less those of length 1.
#[inline(always)]
fn some_axes<const N: usize>(
    layouts: [&Layout; N],
    axes: Axes,
    reduced: bool,
) -> impl Iterator<Item = Axis<N>> {
    let all = layouts[0].shape().iter().enumerate();
    all.filter(move |&(index, &len)| len != 1 && axes.contains(index) == reduced).map(
        move |(index, &len)| Axis { len, strides: layouts.map(|layout| layout.strides()[index]) },
    )
}
