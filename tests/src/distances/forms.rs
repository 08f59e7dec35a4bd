//! Seeded sparse clouds, and the forms that they can be stored in.

use super::{Spec, Want};
use proptest::prelude::*;
use quernel::{Array, DType, Format, Matrix, Metric, Queue, SparseParts};

use super::calls::{distance, values};
use super::clouds::{Cloud, Seeded};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Dense,
    Csr,
    Csc,
    /// CSR with 64-bit indices, in no order, with duplicates and stored zeros.
    Messy,
}

pub fn sparse_forms() -> impl Strategy<Value = Form> {
    prop::sample::select(vec![Form::Csr, Form::Csr, Form::Csc, Form::Messy])
}

/// The forms of two inputs, of which one at least is sparse.
pub fn form_pairs() -> impl Strategy<Value = [Form; 2]> {
    prop_oneof![
        3 => [sparse_forms(), sparse_forms()],
        1 => sparse_forms().prop_map(|form| [form, Form::Dense]),
        1 => sparse_forms().prop_map(|form| [Form::Dense, form]),
    ]
}

pub fn metrics() -> impl Strategy<Value = Metric> {
    prop::sample::select(Metric::ALL)
}

/// How often each column is kept.
#[derive(Clone, Copy, Debug)]
pub enum Spread {
    Even(f64),
    /// As words in text.
    Words,
    /// One of three patterns, so that near-duplicates stay near.
    Alike,
}

pub fn spreads() -> impl Strategy<Value = Spread> {
    use Spread::*;
    prop::sample::select(vec![Even(0.02), Even(0.2), Even(0.9), Even(1.0), Words, Words, Alike])
}

/// `cloud` with most of its values set to zero, and now and then a whole row.
pub fn thinned(mut cloud: Cloud, spread: Spread, seed: u64) -> Cloud {
    let mut random = Seeded(seed ^ 0x5eed);
    for row in cloud.values.chunks_mut(cloud.width.max(1)) {
        let (is_empty, mut pattern) = (random.below(20) == 0, Seeded(random.below(3) as u64 + 9));
        for (column, value) in row.iter_mut().enumerate() {
            let is_kept = match spread {
                Spread::Even(share) => random.unit() < share,
                Spread::Words => random.unit() * ((column + 1) as f64) < 3.0,
                Spread::Alike => pattern.unit() < 0.1,
            };
            *value = if is_kept && !is_empty { *value } else { 0.0 };
        }
    }
    cloud
}

pub fn stored(queue: &Queue, cloud: &Cloud, form: Form) -> Matrix {
    let dtype = if cloud.single { DType::F32 } else { DType::F64 };
    let typed = |values: &[f64], dtype| quernel::astype(values, dtype).on(queue).run().unwrap();
    let shape = [cloud.len, cloud.width];
    if form == Form::Dense {
        let flat = typed(&cloud.values, dtype);
        return flat.reshape(&shape.map(|len| len as isize)).unwrap().try_into().unwrap();
    }
    let format = if form == Form::Csc { Format::Csc } else { Format::Csr };
    let ([lines, len], mut random) = (format.orient(shape), Seeded(3));
    let (mut indptr, mut entries) = (vec![0.0], Vec::new());
    for line in 0..lines {
        let start = entries.len();
        for index in 0..len {
            let [row, column] = format.orient([line, index]);
            let value = cloud.row(row)[column];
            let halves = value == 0.0 || (1e-30..1e30).contains(&value.abs());
            if form == Form::Messy && halves && random.below(8) == 0 {
                entries.extend([(index as f64, value / 2.0); 2]);
            } else if value != 0.0 {
                entries.push((index as f64, value));
            }
        }
        for at in (start..entries.len()).filter(|_| form == Form::Messy) {
            entries.swap(at, start + random.below(at + 1 - start));
        }
        indptr.push(entries.len() as f64);
    }
    let (indices, values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
    let index = if form == Form::Messy { DType::I64 } else { DType::I32 };
    let (indptr, indices) = (typed(&indptr, index), typed(&indices, index));
    let parts = SparseParts { indptr, indices, values: Some(typed(&values, dtype)) };
    Matrix::from_parts(format, shape, parts).unwrap()
}

pub fn cdist(x: &Matrix, y: &Matrix, spec: &Spec) -> Vec<f64> {
    values(&quernel::cdist(x, y).metric(distance(spec)).run().unwrap())
}

pub fn admits(want: &Want, got: f64, single: bool) -> bool {
    if single { want.admits(got as f32) } else { want.admits(got) }
}

pub fn bits(array: &Array) -> Vec<u64> {
    values(array).into_iter().map(f64::to_bits).collect()
}
