use proptest::prelude::*;
use quernel::{Array, DType, Fault, Layout, Slice, s};
use quernel_tests::config;

use crate::{blame, counting, queue};

/// The model: a shape and every element, with no strides.
#[derive(Clone, Debug)]
struct Dense(Vec<usize>, Vec<i64>);

impl Dense {
    fn build(&self, shape: Vec<usize>, source: impl Fn(&[usize]) -> Vec<usize>) -> Self {
        let elements = (0..shape.iter().product()).map(|mut flat: usize| {
            let mut index = vec![0; shape.len()];
            for axis in (0..shape.len()).rev() {
                (index[axis], flat) = (flat % shape[axis], flat / shape[axis]);
            }
            self.1[source(&index).iter().zip(&self.0).fold(0, |flat, (at, len)| flat * len + at)]
        });
        let elements = elements.collect();
        Self(shape, elements)
    }

    fn pick(&self, axis: usize, positions: &[usize]) -> Self {
        let mut shape = self.0.clone();
        shape[axis] = positions.len();
        self.build(shape, |index| {
            index
                .iter()
                .enumerate()
                .map(|(a, &i)| if a == axis { positions[i] } else { i })
                .collect()
        })
    }
}

#[derive(Clone, Debug)]
enum Step {
    Range(usize, Option<isize>, Option<isize>, isize),
    Transpose,
    Broadcast(usize),
    Reshape(usize, usize),
}

fn step() -> impl Strategy<Value = Step> {
    let end = || proptest::option::of(-7isize..7);
    let stride = prop_oneof![Just(1isize), Just(-1), -3isize..0, 1isize..4];
    prop_oneof![
        3 => (0usize..8, end(), end(), stride).prop_map(|(axis, start, stop, step)| Step::Range(axis, start, stop, step)),
        1 => Just(Step::Transpose),
        1 => (1usize..3).prop_map(Step::Broadcast),
        2 => (1usize..7, 1usize..5).prop_map(|(a, b)| Step::Reshape(a, b)),
    ]
}

fn apply(array: Array, model: Dense, step: &Step) -> (Array, Dense) {
    match *step {
        Step::Range(axis, start, stop, step) => {
            let axis = axis % model.0.len();
            let len = model.0[axis] as isize;
            let place = |end: isize| if end < 0 { end + len } else { end };
            let (start_at, stop_at) = (start.map(place), stop.map(place));
            let positions: Vec<_> = match step > 0 {
                true => (0..len)
                    .filter(|&i| start_at.is_none_or(|s| i >= s) && stop_at.is_none_or(|s| i < s))
                    .collect(),
                false => (0..len)
                    .rev()
                    .filter(|&i| start_at.is_none_or(|s| i <= s) && stop_at.is_none_or(|s| i > s))
                    .collect(),
            };
            let positions: Vec<_> =
                positions.into_iter().step_by(step.unsigned_abs()).map(|i| i as usize).collect();
            let mut slices = vec![Slice::from(..); axis];
            slices.push(Slice::Range { start, stop, step });
            (array.slice(&slices).unwrap(), model.pick(axis, &positions))
        }
        Step::Transpose => {
            let flip = |index: &[usize]| index.iter().rev().copied().collect::<Vec<_>>();
            (array.transpose(), model.build(flip(&model.0), flip))
        }
        Step::Broadcast(times) => {
            let shape = [&[times], &model.0[..]].concat();
            (array.broadcast_to(&shape).unwrap(), model.build(shape, |index| index[1..].to_vec()))
        }
        Step::Reshape(a, b) if model.1.len().is_multiple_of(a * b) => {
            let reshaped = array.reshape(&[a as isize, -1, b as isize]).unwrap();
            (reshaped, Dense(vec![a, model.1.len() / (a * b), b], model.1))
        }
        Step::Reshape(..) => (array, model),
    }
}

proptest! {
    #![proptest_config(config(2000))]

    #[test]
    fn any_chain_of_views_reads_and_writes_the_elements_of_a_plain_model(
        shape in prop::collection::vec(1usize..7, 1..4),
        steps in prop::collection::vec(step(), 1..5),
    ) {
        let base = counting(&shape);
        let start = (base.clone(), Dense(shape, base.to_vec().unwrap()));
        let (view, model) = steps.iter().fold(start, |(array, model), step| apply(array, model, step));
        prop_assert_eq!(view.shape(), &model.0[..]);
        prop_assert_eq!(&view.to_vec::<i64>().unwrap(), &model.1);

        if view.is_writable() && view.overlaps(&base) {
            view.assign(-1).unwrap();
            let expected: Vec<_> = (0..base.len() as i64).map(|i| if model.1.contains(&i) { -1 } else { i }).collect();
            prop_assert_eq!(base.to_vec::<i64>().unwrap(), expected);
        }
    }
}

#[test]
fn positions_new_axes_and_ellipsis() {
    let cube = counting(&[2, 3, 4]);
    let picked = cube.slice(s![-1, Slice::NewAxis, Slice::Ellipsis, 1..-1]).unwrap();
    assert_eq!(picked.shape(), [1, 3, 2]);
    assert_eq!(picked.to_vec::<i64>().unwrap(), [13, 14, 17, 18, 21, 22]);
    assert_eq!(cube.slice(s![1, 2, 3]).unwrap().item::<i64>().unwrap(), 23);
    assert_eq!(
        cube.permute(&[-1, 0, 1]).unwrap().slice(s![1, 1]).unwrap().to_vec::<i64>().unwrap(),
        [13, 17, 21]
    );
    assert_eq!(cube.slice(s![Slice::step(isize::MIN)]).unwrap().shape(), [1, 3, 4]);
}

#[test]
fn a_reshape_is_a_view_whenever_strides_can_describe_it() {
    let table = counting(&[4, 6]);
    assert!(
        table.slice(s![.., Slice::step(2)]).unwrap().reshape(&[2, 6]).unwrap().overlaps(&table)
    );
    assert!(table.transpose().reshape(&[3, 2, 4]).unwrap().overlaps(&table));
    assert!(!table.transpose().reshape(&[-1]).unwrap().overlaps(&table));
}

#[test]
fn bad_views_name_their_argument() {
    let table = counting(&[2, 3]);
    assert_eq!(blame(table.slice(s![2])), ("index", Fault::OutOfRange));
    assert_eq!(blame(table.slice(s![0, 0, 0])), ("index", Fault::OutOfRange));
    assert_eq!(blame(table.slice(s![Slice::step(0)])), ("index", Fault::Value));
    assert_eq!(blame(table.permute(&[0, 0])), ("axes", Fault::Value));
    assert_eq!(blame(table.permute(&[0, 2])), ("axes", Fault::Axis));
    for shape in [&[4][..], &[-1, -1], &[-1, 4], &[-2, 3], &[0, -1], &[isize::MAX, isize::MAX]] {
        assert_eq!(blame(table.reshape(shape)), ("shape", Fault::Shape));
    }
    assert_eq!(blame(table.broadcast_to(&[3])), ("shape", Fault::Shape));
    assert_eq!(blame(table.broadcast_to(&[2, 2, 3]).unwrap().assign(1)), ("out", Fault::Value));
    assert_eq!(blame(Layout::new(&[3], &[-1], 1)), ("strides", Fault::OutOfRange));
    let past_the_end = Layout::new(&[4], &[2], 0).unwrap();
    assert_eq!(
        blame(Array::from_bytes(queue(), table.memory(), DType::I64, &past_the_end)),
        ("layout", Fault::OutOfRange)
    );
}

#[test]
fn assignment_between_overlapping_views_reads_the_old_values() {
    let row = counting(&[6]);
    row.slice(s![1..]).unwrap().assign(row.slice(s![..-1])).unwrap();
    assert_eq!(row.to_vec::<i64>().unwrap(), [0, 0, 1, 2, 3, 4]);
    row.assign(row.slice(s![Slice::step(-1)])).unwrap();
    assert_eq!(row.to_vec::<i64>().unwrap(), [4, 3, 2, 1, 0, 0]);
}

#[test]
fn printing_aligns_columns_and_abridges() {
    assert_eq!(
        counting(&[2, 6]).to_string(),
        "[[ 0,  1,  2,  3,  4,  5],\n [ 6,  7,  8,  9, 10, 11]]"
    );
    assert_eq!(counting(&[2000]).to_string(), "[   0,    1,    2, ..., 1997, 1998, 1999]");
    assert_eq!(counting(&[0, 3]).to_string(), "[]");
    let floats = Array::copy_of(queue(), &[0.1f32, -2.0]).unwrap();
    assert_eq!(
        (floats.to_string(), format!("{floats:.2}")),
        ("[ 0.1, -2.0]".into(), "[ 0.10, -2.00]".into())
    );
    assert!(counting(&[1]).broadcast_to(&[2; 60]).unwrap().to_string().len() < 10_000_000);
}
