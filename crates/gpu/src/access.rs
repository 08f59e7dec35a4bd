//! How kernels reach elements of any type and layout.
//!
//! WGSL has no integer narrower than 32 bits, so memory is bound as words, and an element is handed
//! over as its bits. Indexing a buffer is checked, so a read at a stray position is harmless.

use cubecl::intrinsic;
use cubecl::prelude::*;
use smallvec::SmallVec;

use crate::{Item, Session, Tensor};

/// The elements that one vector access moves.
pub(crate) const GROUP: u32 = 4;

/// The units in a cube, unless a kernel says otherwise.
pub(crate) const UNITS: u32 = 256;

define_scalar!(Word);
define_size!(Width);

/// How a kernel binds a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Form {
    pub item: Item,
    /// Whether it moves aligned groups, and not single elements.
    pub grouped: bool,
}

impl Form {
    fn per_word(self) -> u32 {
        (4 / self.item.size() as u32).max(1)
    }

    /// The words in one access.
    fn width(self) -> u32 {
        if self.grouped { GROUP / self.per_word() } else { 1 }
    }

    fn binding(self) -> Type {
        let word = if self.item.size() == 8 { Item::U64 } else { Item::U32 };
        Type::new(word.storage()).with_vector_size(self.width() as usize)
    }
}

/// A tensor's buffer.
#[derive(CubeType)]
pub(crate) struct Elements {
    #[allow(dead_code, reason = "only the expanded form is read")]
    words: Array<u32>,
    #[cube(comptime)]
    pub form: Form,
}

impl LaunchArg for Elements {
    type RuntimeArg<R: Runtime> = (ArrayArg<R>, Form);
    type CompilationArg = Form;

    fn register<R: Runtime>(
        (array, form): Self::RuntimeArg<R>,
        launcher: &mut KernelLauncher<R>,
    ) -> Form {
        launcher.register_array(array, form.binding());
        form
    }

    fn expand(&form: &Form, builder: &mut KernelBuilder) -> ElementsExpand {
        ElementsExpand { words: builder.input_array(form.binding()).into(), form }
    }

    fn expand_output(&form: &Form, builder: &mut KernelBuilder) -> ElementsExpand {
        let binding = match !form.grouped && form.per_word() > 1 {
            true => Atomic::<u32>::as_type_native_unchecked(),
            false => form.binding(),
        };
        ElementsExpand { words: builder.output_array(binding).into(), form }
    }
}

impl Tensor {
    /// The buffer as [`Elements`].
    pub(crate) fn elements<R: Runtime>(&self, grouped: bool) -> (ArrayArg<R>, Form) {
        (self.arg(), Form { item: self.item(), grouped })
    }
}

#[cube]
impl Elements {
    /// The buffer as it was bound: `T` is an atomic, or is made of `Word` and `Width`.
    fn view<T: CubePrimitive>(&self) -> Array<T> {
        intrinsic!(|scope| {
            let binding = self.form.binding();
            scope.register_type::<Word>(binding.storage_type());
            scope.register_size::<Width>(binding.vector_size());
            self.words.expand.clone().into()
        })
    }

    /// One element. A boolean is 0 or 1.
    pub fn get(&self, position: u32) -> u64 {
        let form = comptime![self.form];
        let word = u64::cast_from(self.view::<Word>()[(position / form.per_word()) as usize]);
        let shift = u64::cast_from(position % form.per_word() * form.item.bits());
        canonical((word >> shift) & form.item.mask(), form.item)
    }

    /// Stores one element. Other units may be storing its neighbours in the word.
    pub fn set(&mut self, position: u32, bits: u64) {
        let form = comptime![self.form];
        if form.per_word() == 1 {
            let mut words = self.view::<Word>();
            words[position as usize] = Word::cast_from(bits);
        } else {
            let words = self.view::<Atomic<u32>>();
            let index = (position / form.per_word()) as usize;
            let shift = position % form.per_word() * form.item.bits();
            words[index].fetch_and(!((form.item.mask() as u32) << shift));
            words[index].fetch_or(u32::cast_from(bits) << shift);
        }
    }

    fn stored_group(&self, position: u32) -> Sequence<u64> {
        let form = comptime![self.form];
        let index = (position / GROUP) as usize;
        let mut words = Sequence::<u64>::new();
        if form.width() == 1 {
            words.push(u64::cast_from(self.view::<Word>()[index]));
        } else {
            let vector = self.view::<Vector<Word, Width>>()[index];
            #[unroll]
            for word in 0..form.width() as usize {
                words.push(u64::cast_from(vector[word]));
            }
        }
        let mut group = Sequence::<u64>::new();
        #[unroll]
        for place in 0..GROUP {
            let shift = comptime![u64::from(place % form.per_word() * form.item.bits())];
            group.push((words[(place / form.per_word()) as usize] >> shift) & form.item.mask());
        }
        group
    }

    /// Stores a group, or its first `count` elements.
    pub fn set_group(&mut self, position: u32, values: &Sequence<u64>, count: u32) {
        let form = comptime![self.form];
        let mut group = Array::<u64>::new(GROUP as usize);
        #[unroll]
        for place in 0..GROUP as usize {
            group[place] = values[place];
        }
        if count < GROUP {
            // The rest is written back as it was, which is safe as kernels run one at a time.
            let old = self.stored_group(position);
            #[unroll]
            for place in 1..GROUP as usize {
                group[place] = select(count > place as u32, values[place], old[place]);
            }
        }
        let index = (position / GROUP) as usize;
        if form.width() == 1 {
            let mut words = self.view::<Word>();
            words[index] = packed(&group, 0u32, form);
        } else {
            let mut vectors = self.view::<Vector<Word, Width>>();
            let mut vector = Vector::<Word, Width>::empty();
            #[unroll]
            for word in 0..form.width() {
                vector[word as usize] = packed(&group, word, form);
            }
            vectors[index] = vector;
        }
    }

    /// The `count` elements from number `index` of a walk that starts `base` later.
    ///
    /// If the form is grouped, they are one group.
    pub fn run(&self, walk: &Walk, base: u32, index: u32, #[comptime] count: u32) -> Sequence<u64> {
        let form = comptime![self.form];
        let mut values = Sequence::<u64>::new();
        if form.grouped {
            let group = self.stored_group(base + walk.position(index));
            #[unroll]
            for place in 0..GROUP as usize {
                values.push(canonical(group[place], form.item));
            }
        } else {
            #[unroll]
            for place in 0..count {
                values.push(self.get(base + walk.position(index + place)));
            }
        }
        values
    }
}

#[cube]
fn canonical(bits: u64, #[comptime] item: Item) -> u64 {
    if item == Item::Bool { u64::cast_from(bits != 0) } else { bits }
}

#[cube]
fn packed(group: &Array<u64>, #[comptime] word: u32, #[comptime] form: Form) -> Word {
    let mut bits = 0u64;
    #[unroll]
    for place in 0..form.per_word() {
        bits |=
            group[(word * form.per_word() + place) as usize] << (place * form.item.bits()) as u64;
    }
    Word::cast_from(bits)
}

/// Where the elements of some axes lie, by their number. Negative steps wrap.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Walk {
    /// Of every axis but the slowest, fastest first.
    lengths: Sequence<u32>,
    strides: Sequence<u32>,
    offset: u32,
}

#[cube]
impl Walk {
    pub fn position(&self, index: u32) -> u32 {
        let axes = self.strides.len().comptime();
        let mut position = self.offset;
        let mut rest = index;
        #[unroll]
        for axis in 0..axes {
            if axis + 1 == axes {
                position += rest * self.strides[axis];
            } else {
                let outer = rest / self.lengths[axis];
                position += (rest - outer * self.lengths[axis]) * self.strides[axis];
                rest = outer;
            }
        }
        position
    }
}

/// A [`Walk`] as the host plans it.
#[derive(Clone, Default)]
pub(crate) struct Steps {
    /// Lengths and strides, fastest first.
    axes: SmallVec<[(usize, isize); 4]>,
    offset: isize,
}

impl Steps {
    /// Takes lengths and strides, fastest first, and merges the axes that continue one another.
    pub fn new(axes: impl IntoIterator<Item = (usize, isize)>, offset: isize) -> Self {
        let mut merged = SmallVec::<[(usize, isize); 4]>::new();
        for (len, stride) in axes.into_iter().filter(|&(len, _)| len != 1) {
            match merged.last_mut() {
                Some((inner, step)) if step.wrapping_mul(*inner as isize) == stride => {
                    *inner *= len
                }
                _ => merged.push((len, stride)),
            }
        }
        if let [(_, 0)] = merged[..] {
            merged.clear();
        }
        Self { axes: merged, offset }
    }

    /// A tensor's elements in row-major order.
    pub fn of(tensor: &Tensor) -> Self {
        let axes = tensor.shape().iter().copied().zip(tensor.layout().strides().iter().copied());
        Self::new(axes.rev(), tensor.offset() as isize)
    }

    /// Whether every position is the start of a group.
    pub fn is_aligned(&self) -> bool {
        self.strides_align(0)
    }

    /// Whether elements number `4k` to `4k + 3` are always a group.
    pub fn is_grouped(&self) -> bool {
        let &[(len, 1), ref outer @ ..] = &self.axes[..] else { return false };
        (outer.is_empty() || len.is_multiple_of(GROUP as usize)) && self.strides_align(1)
    }

    fn strides_align(&self, skipped: usize) -> bool {
        let strides = self.axes[skipped..].iter().map(|&(_, stride)| stride);
        strides.chain([self.offset]).all(|step| step % GROUP as isize == 0)
    }

    pub fn walk<R: Runtime>(&self) -> WalkLaunch<R> {
        let inner = &self.axes[..self.axes.len().saturating_sub(1)];
        WalkLaunch::new(
            inner.iter().map(|&(len, _)| len.max(1) as u32).collect(),
            self.axes.iter().map(|&(_, stride)| stride as u32).collect(),
            self.offset as u32,
        )
    }
}

/// A tensor, in the order that a kernel visits its elements.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Operand {
    pub elements: Elements,
    pub walk: Walk,
}

#[cube]
impl Operand {
    pub fn get(&self, index: u32) -> u64 {
        self.elements.get(self.walk.position(index))
    }

    pub fn set(&mut self, index: u32, bits: u64) {
        self.elements.set(self.walk.position(index), bits);
    }
}

impl Tensor {
    /// This tensor along `steps`, an element at a time.
    pub(crate) fn operand<R: Runtime>(&self, steps: &Steps) -> OperandLaunch<R> {
        OperandLaunch::new(self.elements(false), steps.walk())
    }
}

impl Session<'_> {
    /// A launch with at least `count` units, numbered by `ABSOLUTE_POS`.
    pub(crate) fn units(&self, count: usize) -> (CubeCount, CubeDim) {
        (self.cubes(count.div_ceil(UNITS as usize)), CubeDim::new_1d(UNITS))
    }

    /// Whether the floating-point unit follows IEEE 754 and has accurate functions.
    pub(crate) fn is_strict(&self) -> bool {
        self.abilities().cuda
    }
}
