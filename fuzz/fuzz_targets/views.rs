//! A chain of views holds the elements that the same steps pick from a plain list, and a step is
//! refused exactly if NumPy's rules refuse it.

#![no_main]

use std::collections::BTreeSet;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use quernel::{Array, DType, Layout, Slice, Usm};
use quernel_fuzz::{Int, agreed, queue, signed, unsigned};

const STORED: i128 = 256;
/// The model lists every element, so it follows only arrays up to this size.
const MOST_LISTED: usize = 512;

#[derive(Arbitrary, Debug)]
struct Input {
    axes: Vec<(Int, Int)>,
    offset: u8,
    steps: Vec<Step>,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Slice(Vec<Pick>),
    Transpose,
    Permute(Vec<Int>),
    Broadcast(Vec<Int>),
    Reshape(Vec<Int>),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Pick {
    At(Int),
    Range(Option<Int>, Option<Int>, Int),
    NewAxis,
    Ellipsis,
}

impl From<&Pick> for Slice {
    fn from(pick: &Pick) -> Self {
        match *pick {
            Pick::At(at) => Self::At(at.0),
            Pick::Range(start, stop, step) => {
                Self::Range { start: start.map(|x| x.0), stop: stop.map(|x| x.0), step: step.0 }
            }
            Pick::NewAxis => Self::NewAxis,
            Pick::Ellipsis => Self::Ellipsis,
        }
    }
}

/// An array as its elements in row-major order.
struct Model {
    shape: Vec<usize>,
    values: Vec<i64>,
}

fn is_listable(shape: &[usize]) -> bool {
    shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len.max(1))) <= MOST_LISTED
}

/// Every index of `shape` in row-major order, if it has few enough axes.
fn indices(shape: &[usize]) -> Option<Vec<Vec<usize>>> {
    let extend = |all: Vec<Vec<usize>>, &len: &usize| {
        all.iter().flat_map(|index| (0..len).map(move |at| [index, &[at][..]].concat())).collect()
    };
    (shape.len() <= Layout::MAX_DIMS).then(|| shape.iter().fold(vec![vec![]], extend))
}

fn wrapped(position: Int, len: usize) -> Option<usize> {
    (0..len).find(|&at| [at as isize, at as isize - len as isize].contains(&position.0))
}

/// The positions of Python's `start:stop:step`.
fn range(start: Option<Int>, stop: Option<Int>, step: Int, len: usize) -> Option<Vec<usize>> {
    let place = |end: Int| if end.0 < 0 { end.0 + len as isize } else { end.0 };
    let reached = |end: Int, at: usize| (at as isize).cmp(&place(end)) != 0.cmp(&step.0);
    let mut all = Vec::from_iter(0..len);
    all.retain(|&at| start.is_none_or(|x| reached(x, at)) && !stop.is_some_and(|x| reached(x, at)));
    if step.0 < 0 {
        all.reverse();
    }
    (step.0 != 0).then(|| all.into_iter().step_by(step.0.unsigned_abs()).collect())
}

impl Model {
    fn strided(shape: Vec<usize>, strides: &[isize], offset: u8) -> Option<Self> {
        let position = |index: Vec<usize>| {
            let steps = index.iter().zip(strides).map(|(&at, &by)| at as i128 * by as i128);
            let position = i128::from(offset) + steps.sum::<i128>();
            (0..STORED).contains(&position).then_some(position as i64)
        };
        Some(Self {
            values: indices(&shape)?.into_iter().map(position).collect::<Option<_>>()?,
            shape,
        })
    }

    /// The array of `shape` whose element at each index is ours at `source(index)`.
    fn gather(&self, shape: Vec<usize>, source: impl Fn(&[usize]) -> Vec<usize>) -> Option<Self> {
        let flat = |index: Vec<usize>| {
            index.iter().zip(&self.shape).fold(0, |flat, (at, len)| flat * len + at)
        };
        let values = indices(&shape)?.iter().map(|at| self.values[flat(source(at))]).collect();
        Some(Self { shape, values })
    }

    fn slice(&self, picks: &[Pick]) -> Option<Self> {
        let indexed = picks.iter().filter(|pick| matches!(pick, Pick::At(_) | Pick::Range(..)));
        let whole =
            vec![Pick::Range(None, None, Int(1)); self.shape.len().checked_sub(indexed.count())?];
        let mut halves = picks.split(|pick| matches!(pick, Pick::Ellipsis));
        let picks = [halves.next()?, &whole, halves.next().unwrap_or(&[])].concat();
        // For each of our axes, the positions that are picked and the new axis that runs over them.
        let (mut shape, mut sources) = (Vec::new(), Vec::new());
        for pick in picks {
            match pick {
                Pick::At(at) => sources.push((vec![wrapped(at, self.shape[sources.len()])?], None)),
                Pick::Range(start, stop, step) => {
                    let positions = range(start, stop, step, *self.shape.get(sources.len())?)?;
                    shape.push(positions.len());
                    sources.push((positions, Some(shape.len() - 1)));
                }
                _ => shape.push(1),
            }
        }
        let source = |index: &[usize]| {
            sources
                .iter()
                .map(|(picked, axis)| picked[axis.map_or(0, |axis| index[axis])])
                .collect()
        };
        halves.next().is_none().then(|| self.gather(shape, source))?
    }

    fn permute(&self, axes: &[Int]) -> Option<Self> {
        let ndim = self.shape.len();
        let axes: Vec<_> = axes.iter().map(|&axis| wrapped(axis, ndim)).collect::<Option<_>>()?;
        let places = (0..ndim).map(|axis| axes.iter().position(|&named| named == axis));
        let places: Vec<_> = places.collect::<Option<_>>().filter(|_| axes.len() == ndim)?;
        let shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        self.gather(shape, |index| places.iter().map(|&place| index[place]).collect())
    }

    fn broadcast(&self, shape: Vec<usize>) -> Option<Self> {
        let added = shape.len().checked_sub(self.shape.len())?;
        let fits =
            self.shape.iter().zip(&shape[added..]).all(|(&old, &new)| old == new || old == 1);
        let source = |index: &[usize]| {
            index[added..].iter().zip(&self.shape).map(|(at, len)| at % len).collect()
        };
        fits.then(|| self.gather(shape, source))?
    }

    fn reshape(&self, lengths: &[Int]) -> Option<Self> {
        let with_rest = |rest| {
            let mut rest = Some(rest);
            let length = |len: &Int| if len.0 == -1 { rest.take() } else { len.0.try_into().ok() };
            let shape: Vec<usize> = lengths.iter().map(length).collect::<Option<_>>()?;
            (shape.iter().product::<usize>() == self.values.len()).then_some(shape)
        };
        let shapes = BTreeSet::from_iter((0..=self.values.len().max(1)).filter_map(with_rest));
        let shape =
            shapes.first().filter(|shape| shapes.len() == 1 && shape.len() <= Layout::MAX_DIMS)?;
        Some(Self { shape: shape.clone(), values: self.values.clone() })
    }
}

/// Takes the step on both. Gives nothing if it is refused, or leads past what the model can list.
fn take(step: &Step, array: &Array, model: &Model) -> Option<(Array, Model)> {
    match step {
        Step::Slice(picks) => {
            agreed(array.slice(&Vec::from_iter(picks.iter().map(Slice::from))), model.slice(picks))
        }
        Step::Transpose => {
            let reversed = Vec::from_iter((0..array.ndim() as isize).rev().map(Int));
            agreed(Ok(array.transpose()), model.permute(&reversed))
        }
        Step::Permute(axes) => agreed(array.permute(&signed(axes)), model.permute(axes)),
        Step::Broadcast(shape) => {
            let (found, shape) = (array.broadcast_to(&unsigned(shape)), unsigned(shape));
            is_listable(&shape).then(|| agreed(found, model.broadcast(shape)))?
        }
        Step::Reshape(shape) => {
            let found = array.reshape(&signed(shape));
            let lengths = Vec::from_iter(shape.iter().map(|len| len.0.unsigned_abs()));
            is_listable(&lengths).then(|| agreed(found, model.reshape(shape)))?
        }
    }
}

fn check(array: &Array, model: &Model) {
    assert_eq!(array.shape(), model.shape);
    assert_eq!(array.to_vec::<i64>().unwrap(), model.values);
    assert_eq!(quernel::sum(array).item::<i64>().unwrap(), model.values.iter().sum());
    if array.is_writable() {
        let positions = BTreeSet::from_iter(array.layout().offsets());
        assert_eq!(positions.len(), array.len(), "a write would reach one element twice");
    }
}

fuzz_target!(|input: Input| {
    let (shape, strides): (Vec<_>, Vec<_>) = input.axes.iter().copied().unzip();
    let (shape, strides) = (unsigned(&shape), signed(&strides));
    let memory = Usm::from_vec(Vec::from_iter(0..STORED as i64)).bytes();
    let array = Layout::new(&shape, &strides, input.offset.into())
        .and_then(|layout| Array::from_bytes(queue(), &memory, DType::I64, &layout));
    let start =
        is_listable(&shape).then(|| agreed(array, Model::strided(shape, &strides, input.offset)));
    let Some((mut array, mut model)) = start.flatten() else { return };
    check(&array, &model);
    for step in &input.steps {
        if let Some(next) = take(step, &array, &model) {
            (array, model) = next;
            check(&array, &model);
        }
    }
});
