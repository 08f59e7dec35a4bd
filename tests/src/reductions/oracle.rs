//! One call of any reduction, and the check of its results against the references.

use crate::reductions::{self as reference, Expected, Real};
use quernel::{Array, Complex, DType, Device, Kind, Layout, Queue, Result, f16};
use quernel_kernels::Cast;

use super::inputs::{Random, Sample, parts};

pub const FUNCTIONS: &[&str] = &[
    "sum",
    "nansum",
    "mean",
    "nanmean",
    "average",
    "var",
    "std",
    "nanvar",
    "nanstd",
    "min",
    "max",
    "nanmin",
    "nanmax",
    "ptp",
    "argmin",
    "argmax",
    "nanargmin",
    "nanargmax",
    "count_nonzero",
    "all",
    "any",
    "describe",
];

pub struct Case {
    pub function: &'static str,
    pub values: Sample,
    pub reduced: Vec<bool>,
    pub mask: Option<Sample>,
    pub weights: Option<Sample>,
    pub initial: Option<i32>,
    pub ddof: f64,
}

impl Case {
    /// With no options.
    pub fn plain(function: &'static str, values: Sample, reduced: &[bool]) -> Self {
        Self {
            function,
            values,
            reduced: reduced.to_vec(),
            mask: None,
            weights: None,
            initial: None,
            ddof: 0.0,
        }
    }

    /// Some of the options that the function has.
    pub fn with_options(mut self, random: &mut Random) -> Self {
        let signature = quernel::registry::signature(self.function).unwrap();
        let shape = self.values.array().shape().to_vec();
        if signature.inputs.contains(&"where") && random.below(3) == 0 {
            let (layout, share) = (random.layout(&shape), random.pick(&[0.05, 0.5, 0.99]));
            self.mask = Some(Sample::new(DType::Bool, layout, || {
                Cast::Unsigned((random.unit() < share).into())
            }));
        }
        if signature.inputs.contains(&"weights")
            && (self.function == "average" || random.below(3) == 0)
        {
            let (layout, mut draw) = (random.layout(&shape), random.floats(1000, true));
            self.weights = Some(Sample::new(DType::F64, layout, || Cast::Real(draw(random).abs())));
        }
        if signature.params.contains(&"initial") && (self.mask.is_some() || random.below(3) == 0) {
            self.initial = Some(random.pick(&[0, 1]));
        }
        if signature.params.contains(&"ddof") && self.weights.is_none() {
            self.ddof = random.pick(&[0.0, 0.0, 1.0, 2.5]);
        }
        self
    }

    pub fn is_supported(&self) -> bool {
        quernel::registry::lookup(self.function, &[self.values.dtype], quernel::Backend::Cpu)
            .is_ok()
    }

    pub fn run(&self, device: &Device) -> Result<Vec<Array>> {
        let (queue, ndim) = (Queue::new(device), self.reduced.len() as isize);
        let axes: Vec<_> = (0..ndim)
            .filter(|&axis| self.reduced[axis as usize])
            .map(|axis| axis - axis % 2 * ndim)
            .collect();
        let mut call = quernel::call(self.function)
            .on(&queue)
            .input("a", self.values.array())
            .param("axis", axes.as_slice());
        for (name, sample) in [("where", &self.mask), ("weights", &self.weights)] {
            if let Some(sample) = sample {
                call = call.input(name, sample.array());
            }
        }
        if let Some(initial) = self.initial {
            call = call.param("initial", initial);
        }
        if self.ddof != 0.0 {
            call = call.param("ddof", self.ddof);
        }
        call.run()
    }

    /// Checks the results on each device.
    pub fn check(&self, devices: &[Device]) {
        let array = self.values.array();
        let groups = reference::groups(array.shape(), &self.reduced);
        let functions = if self.function == "describe" {
            &["count", "mean", "var", "min", "max"][..]
        } else {
            &[self.function]
        };
        let expected: Vec<Vec<_>> = functions
            .iter()
            .map(|name| groups.iter().map(|group| self.expected(name, group)).collect())
            .collect();
        let empty =
            array.shape().iter().zip(&self.reduced).any(|(&len, &reduced)| reduced && len == 0);
        let needs_values =
            ["min", "max", "ptp", "describe"].iter().any(|name| self.function.ends_with(name))
                && self.initial.is_none();
        let fails = (empty && needs_values)
            || expected.iter().flatten().flatten().any(|part| matches!(part, Expected::Error));
        for device in devices {
            let context = || self.describe(array.layout(), device);
            let results = self.run(device);
            assert_eq!(results.is_err(), fails, "{:?} from {}", results.as_ref().err(), context());
            for (result, expected) in results.iter().flatten().zip(&expected) {
                assert_eq!(result.len(), expected.len(), "{}", context());
                for (i, (got, expected)) in elements(result).into_iter().zip(expected).enumerate() {
                    for (got, expected) in got.into_iter().zip(expected) {
                        assert!(
                            agrees(got, result.dtype(), expected),
                            "result {i} is {got:?}, not {} in {}",
                            shown(expected),
                            context()
                        );
                    }
                }
            }
        }
    }

    fn describe(&self, layout: &Layout, device: &Device) -> String {
        let Self { function, reduced, initial, ddof, .. } = self;
        let (dtype, masked, weighted, level) =
            (self.values.dtype, self.mask.is_some(), self.weights.is_some(), device.simd_level());
        format!(
            "{function} of {dtype} {layout:?} over {reduced:?}, masked {masked}, weighted {weighted}, initial {initial:?}, ddof {ddof}, at {level}"
        )
    }

    /// What each part of the result of these elements must be.
    fn expected(&self, function: &str, group: &[usize]) -> Vec<Expected> {
        let (dtype, all) = (self.values.dtype, &self.values.elements);
        let (skip_nan, function) =
            (function.starts_with("nan"), function.trim_start_matches("nan"));
        let kept = |&i: &usize| {
            self.mask.as_ref().is_none_or(|mask| mask.elements[i][0] == Real::Whole(1))
        };
        let skipped = |&i: &usize| {
            skip_nan && !function.starts_with("arg") && all[i].iter().any(|part| part.is_nan())
        };
        let group: Vec<_> = group.iter().copied().filter(|i| kept(i) && !skipped(i)).collect();
        let mut parts: Vec<Vec<_>> = (0..1 + usize::from(dtype.is_complex()))
            .map(|part| group.iter().map(|&i| all[i][part]).collect())
            .collect();
        let mut weights: Vec<_> = group
            .iter()
            .map(|&i| self.weights.as_ref().map_or(1.0, |weights| weights.elements[i][0].rounded()))
            .collect();
        if self.weights.is_some() && weights.iter().all(|&weight| weight == 0.0) {
            return vec![Expected::Error];
        }
        if let Some(initial) = self.initial {
            parts[0].push(if dtype.is_inexact() {
                Real::Float(initial.into())
            } else {
                Real::Whole(initial.into())
            });
            weights.push(1.0);
        }
        let nonzero =
            group.iter().filter(|&&i| all[i].iter().any(|part| part.rounded() != 0.0)).count();
        let (low, high) = if dtype.kind() == Kind::Unsigned {
            (0, u64::MAX.into())
        } else {
            (i64::MIN.into(), i64::MAX.into())
        };
        let (whole, greatest) =
            (|value: usize| Expected::Is(Real::Whole(value as i128)), function.ends_with("max"));
        vec![match function {
            "sum" if !dtype.is_inexact() => reference::whole_sum(&parts[0], low, high),
            "sum" | "mean" | "average" => {
                return parts
                    .iter()
                    .map(|part| reference::total(part, &weights, function != "sum"))
                    .collect();
            }
            "var" | "std" => reference::variance(&parts, &weights, self.ddof, function == "std"),
            "min" | "max" => Expected::Is(reference::extremum(&parts[0], greatest, skip_nan)),
            "argmin" | "argmax" => {
                reference::position(&parts[0], greatest, skip_nan).map_or(Expected::Error, whole)
            }
            "ptp" => reference::range(&parts[0], high),
            "count" => whole(group.len()),
            "count_nonzero" => whole(nonzero),
            "all" => whole((nonzero == group.len()).into()),
            _ => whole((nonzero > 0).into()),
        }]
    }
}

pub fn elements(array: &Array) -> Vec<[Real; 2]> {
    let casts: Vec<_> = match array.dtype().kind() {
        Kind::Bool | Kind::Unsigned => read(array, DType::U64, Cast::Unsigned),
        Kind::Signed => read(array, DType::I64, Cast::Signed),
        _ => read::<Complex<f64>>(array, DType::C128, Cast::Complex),
    };
    casts.into_iter().map(parts).collect()
}

fn read<T: quernel::Scalar>(array: &Array, dtype: DType, wrap: fn(T) -> Cast) -> Vec<Cast> {
    let on_cpu = quernel::astype(array.host_view().unwrap().array(), dtype).run();
    on_cpu.unwrap().to_vec().unwrap().into_iter().map(wrap).collect()
}

pub fn agrees(got: Real, dtype: DType, expected: &Expected) -> bool {
    match (expected, dtype.real()) {
        (Expected::Is(value), _) => got == *value || (got.is_nan() && value.is_nan()),
        (Expected::Near { value, scale }, DType::F16) => {
            value.admits(f16::from_f64(got.rounded()), 1e-3, scale)
        }
        (Expected::Near { value, scale }, DType::F32) => {
            value.admits(got.rounded() as f32, 1e-6, scale)
        }
        (Expected::Near { value, scale }, _) => value.admits(got.rounded(), 1e-13, scale),
        (Expected::Error, _) => false,
    }
}

pub fn shown(expected: &Expected) -> String {
    match expected {
        Expected::Near { value, .. } => format!("about {:e}", value.to_f64()),
        other => format!("{other:?}"),
    }
}
