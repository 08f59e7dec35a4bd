//! Work-groups as scoped parallelism.
//!
//! One thread runs a whole group. Each call of [`Group::items`] is a plain loop, so its return is
//! a barrier that costs nothing, and local memory is an ordinary slice.

use std::marker::PhantomData;

use super::extent::{Dims, Stretch, Stretches, flatten, unflatten, volume};
use super::{Combine, Command, Extent, Mode, PerGroup};
use crate::{Fault, Result, dispatch};

/// A range of items, cut into work-groups. Those at its far edges may be short.
#[derive(Clone, Copy, Debug)]
pub struct NdRange<E> {
    global: E,
    local: E,
    seed: Option<u64>,
}

impl<E: Extent> NdRange<E> {
    /// `global` items, in groups of `local`.
    pub fn new(global: E, local: E) -> Self {
        Self { global, local, seed: None }
    }

    /// Visits each group's items in a scrambled order, for tests. It exposes a kernel in which
    /// one item needs what another wrote with no barrier between, as a GPU would.
    #[must_use]
    pub fn shuffled(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }
}

/// The checked shape of an [`NdRange`].
#[derive(Clone, Copy)]
pub struct Grid {
    pub(super) global: Dims,
    pub(super) local: Dims,
    counts: Dims,
    pub(super) items: usize,
    pub(super) groups: usize,
}

impl Grid {
    fn new<E: Extent>(range: &NdRange<E>) -> Result<Self> {
        let (global, local) = (range.global.to_dims(1), range.local.to_dims(1));
        if volume(local)? == 0 {
            return Err(Fault::Value.of("range", "a work-group must have at least one item"));
        }
        let counts = std::array::from_fn(|axis| global[axis].div_ceil(local[axis]));
        Ok(Self { global, local, counts, items: volume(global)?, groups: volume(counts)? })
    }
}

/// Where one group lies in its grid.
#[derive(Clone, Copy)]
pub struct Place {
    pub(super) grid: Grid,
    /// The row-major position of `id` among the groups.
    pub(super) position: usize,
    id: Dims,
    pub(super) origin: Dims,
    pub(super) size: Dims,
}

impl Place {
    #[inline(always)]
    fn new(grid: Grid, position: usize) -> Self {
        let id = unflatten(position, grid.counts);
        let origin: Dims = std::array::from_fn(|axis| id[axis] * grid.local[axis]);
        let size =
            std::array::from_fn(|axis| grid.local[axis].min(grid.global[axis] - origin[axis]));
        Self { grid, position, id, origin, size }
    }
}

/// One item of a work-group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item<E> {
    /// Its index in the group.
    pub local: E,
    /// Its index in the whole range.
    pub global: E,
    /// Its row-major position in a full-sized group, for indexing local memory.
    pub linear: usize,
}

/// A running work-group.
pub struct Group<E> {
    /// A copy: the parts of buffers were cut from the original.
    place: Place,
    shuffle: Option<u64>,
    extent: PhantomData<E>,
}

impl<E: Extent> Group<E> {
    /// The group's index among the groups.
    #[inline(always)]
    pub fn id(&self) -> E {
        E::from_dims(self.place.id)
    }

    /// The number of groups along each dimension.
    #[inline(always)]
    pub fn count(&self) -> E {
        E::from_dims(self.place.grid.counts)
    }

    /// The global index of the group's first item.
    #[inline(always)]
    pub fn origin(&self) -> E {
        E::from_dims(self.place.origin)
    }

    /// The group's extent, which is short at the edges of the range.
    #[inline(always)]
    pub fn size(&self) -> E {
        E::from_dims(self.place.size)
    }

    /// Runs `body` for each item. Returning is the group's barrier.
    ///
    /// It borrows the group, so a barrier inside `body`, where only some items might reach it,
    /// does not compile.
    #[inline(always)]
    pub fn items(&mut self, mut body: impl FnMut(Item<E>)) {
        let Place { origin, size, grid, .. } = self.place;
        let len = size.iter().product();
        let mut ordered = Stretches::new(0..len, size);
        let mut shuffled = self.shuffle.as_mut().map(|seed| Shuffle::new(seed, len, size));
        // Both orders share one call of `body`, so that it is inlined.
        while let Some(stretch) = shuffled.as_mut().map_or_else(|| ordered.next(), Shuffle::next) {
            let linear = flatten(stretch.first, grid.local);
            for offset in 0..stretch.len {
                let local = stretch.index(offset);
                let global = E::from_dims(std::array::from_fn(|axis| origin[axis] + local[axis]));
                body(Item { local: E::from_dims(local), global, linear: linear + offset });
            }
        }
    }

    /// Combines `values`, in an order that depends only on their number.
    #[inline(always)]
    pub fn reduce<T: Copy>(&self, values: &[T], operation: impl Combine<T>) -> T {
        const LANES: usize = 16;
        let (vectors, rest) = values.as_chunks::<LANES>();
        let mut lanes = [operation.identity(); LANES];
        for vector in vectors {
            for lane in 0..LANES {
                lanes[lane] = operation.combine(lanes[lane], vector[lane]);
            }
        }
        lanes
            .iter()
            .chain(rest)
            .fold(operation.identity(), |total, &value| operation.combine(total, value))
    }

    /// Replaces each value by the combination of it and those before. Returns the total.
    #[inline(always)]
    pub fn inclusive_scan<T: Copy>(&self, values: &mut [T], operation: impl Combine<T>) -> T {
        values.iter_mut().fold(operation.identity(), |before, value| {
            *value = operation.combine(before, *value);
            *value
        })
    }

    /// Replaces each value by the combination of those before it. Returns the total.
    #[inline(always)]
    pub fn exclusive_scan<T: Copy>(&self, values: &mut [T], operation: impl Combine<T>) -> T {
        values.iter_mut().fold(operation.identity(), |before, value| {
            operation.combine(before, std::mem::replace(value, before))
        })
    }

    /// Gives every item the value at `from`, and returns it.
    #[inline(always)]
    pub fn broadcast<T: Copy>(&self, values: &mut [T], from: usize) -> T {
        let value = values[from];
        values.fill(value);
        value
    }

    /// Whether `test` holds for any item. It is run for all of them.
    #[inline(always)]
    pub fn any(&mut self, mut test: impl FnMut(Item<E>) -> bool) -> bool {
        let mut any = false;
        self.items(
            #[inline(always)]
            |item| any |= test(item),
        );
        any
    }

    /// Whether `test` holds for every item. It is run for all of them.
    #[inline(always)]
    pub fn all(&mut self, mut test: impl FnMut(Item<E>) -> bool) -> bool {
        !self.any(
            #[inline(always)]
            |item| !test(item),
        )
    }
}

/// Every item once, by a random stride that shares no factor with their number.
struct Shuffle {
    position: usize,
    stride: usize,
    left: usize,
    len: usize,
    size: Dims,
}

impl Shuffle {
    #[cold]
    fn new(seed: &mut u64, len: usize, size: Dims) -> Self {
        let mut draw = || {
            *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (*seed >> 33) as usize % len
        };
        let (position, from) = (draw(), draw());
        let coprime = |&stride: &usize| {
            let (mut a, mut b) = (stride, len);
            while b > 0 {
                (a, b) = (b, a % b);
            }
            a == 1
        };
        let stride = (from.max(2)..len).find(coprime).unwrap_or(len - 1);
        Self { position, stride, left: len, len, size }
    }

    #[cold]
    fn next(&mut self) -> Option<Stretch> {
        self.left = self.left.checked_sub(1)?;
        self.position = (self.position + self.stride) % self.len;
        Some(Stretch {
            first: unflatten(self.position, self.size),
            position: self.position,
            len: 1,
        })
    }
}

impl<'env, M: Mode> Command<'_, 'env, M> {
    /// Runs `body` for each work-group of `range`, in parallel and at the device's SIMD level.
    ///
    /// See [`PerGroup`] for what it receives. A barrier across groups is a second command.
    pub fn groups<E: Extent, A: PerGroup<E>>(
        self,
        range: NdRange<E>,
        access: A,
        body: impl for<'v> Fn(&mut Group<E>, A::Part<'v>) + Send + Sync + 'env,
    ) -> Result<M::Output> {
        let grid = Grid::new(&range)?;
        access.check_fit(&grid)?;
        self.reusable("groups", access, move |cx, access| {
            cx.paced(grid.groups, grid.groups, &|spans| {
                let mut state = access.state(cx)?;
                while let Some(span) = spans.next()? {
                    dispatch!(cx.simd(), _simd => for position in span {
                        let place = Place::new(grid, position);
                        let shuffle = range.seed.map(|seed| seed.wrapping_add(position as u64));
                        // SAFETY: the claims are held, they fit `grid`, and the group is ours alone.
                        let part = unsafe { access.part(&mut state, &place) };
                        body(&mut Group { place, shuffle, extent: PhantomData }, part);
                    });
                }
                Ok(())
            })
        })
    }
}
