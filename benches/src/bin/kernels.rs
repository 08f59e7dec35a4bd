//! Times one blocking call of any function in the registry, on borrowed input.

#![forbid(unsafe_code)]

use quernel::registry::Value;
use quernel::{DType, Function, HostArray, Layout, Result, call};
use quernel_benches::{Dense, Job, Outcome, median_seconds};
use serde_json::{Value as Json, json};

fn value(json: &Json) -> Option<Value> {
    Some(match json {
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => {
            number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?
        }
        // A program's names are literals, which are not copied on each call.
        Json::String(text) => Value::from(&*text.clone().leak()),
        Json::Array(items) => Value::List(items.iter().map(value).collect::<Option<_>>()?),
        Json::Null | Json::Object(_) => return None,
    })
}

fn borrow(dense: &Dense) -> Result<HostArray<'_>> {
    let layout = Layout::new(&dense.shape, &dense.strides, dense.offset)?;
    HostArray::from_bytes(dense.data(), dense.dtype.parse::<DType>()?, layout)
}

/// The registry's arguments for one input. A CSR matrix is three arrays and a form.
fn arguments(name: &str, input: &Json) -> Vec<(String, Json)> {
    if input["indptr"].is_null() {
        return vec![(name.into(), input.clone())];
    }
    let form = json!(["csr", input["shape"][0], input["shape"][1]]);
    let parts = [("", "data"), ("_indices", "indices"), ("_indptr", "indptr")];
    let parts = parts.map(|(suffix, part)| (suffix, input[part].clone()));
    let all = parts.into_iter().chain([("_form", form)]);
    all.map(|(suffix, json)| (format!("{name}{suffix}"), json)).collect()
}

fn main() -> Outcome {
    let job = Job::from_arguments()?;
    let is_sparse = job.inputs.iter().any(|input| !input["indptr"].is_null());
    let name = format!("{}{}", if is_sparse { "sparse_" } else { "" }, job.function);
    let Ok(function) = name.parse::<Function>() else { return job.skip() };
    let positional = function.signature().inputs.iter().zip(&job.inputs);
    let positional: Vec<_> = positional.flat_map(|(name, json)| arguments(name, json)).collect();
    let positional = positional.iter().map(|(name, json)| (name.as_str(), json));
    let named = job.params.iter().map(|(name, json)| (name.as_str(), json));
    let (mut loaded, mut params) = (Vec::new(), Vec::new());
    for (name, json) in positional.chain(named) {
        match json.is_object() {
            true => loaded.push((name, Dense::load(json)?)),
            false => params.extend(value(json).map(|value| (name, value))),
        }
    }
    let inputs = loaded
        .iter()
        .map(|(name, dense)| Ok((*name, borrow(dense)?)))
        .collect::<Result<Vec<_>>>()?;

    let prepare = || {
        let call =
            inputs.iter().fold(call(function), |call, (name, input)| call.input(name, input));
        params.iter().fold(call, |call, (name, value)| call.param(name, value.clone()))
    };
    let results = prepare().run()?;
    let is_number =
        matches!(&results[..], [only] if only.ndim() == 0 && only.dtype().fits(DType::F64));
    let seconds = match (is_number, &inputs[..], &params[..]) {
        // A program writes such a call as one chain, and folding it would add moves of its own.
        (true, [(name, input)], []) => {
            median_seconds(job.budget, || call(function).input(name, input).item::<f64>())
        }
        (true, ..) => median_seconds(job.budget, || prepare().item::<f64>()),
        (false, ..) => median_seconds(job.budget, || prepare().run()),
    };
    let first = results[0].contiguous()?.host_view()?;
    job.reply(seconds, first.array().dtype().name(), first.array().bytes())
}
