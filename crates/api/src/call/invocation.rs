//! A call's arguments, and the road that they take.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::out::{Out, Place};
use super::request::Ordered;
use super::{
    Arrays, Callee, HostResults, Input, Operand, Output, ResultRoom, SparseSlots, Submitted, Waiter,
};
use crate::dtype::listed;
use crate::registry::{Entry, Params, Signature, Value};
use crate::{Array, Error, Event, Fault, Format, Queue, Result, Scalar, Usm, UsmType};

/// An untyped call, for language bindings. Rust programs use [`Call`](super::Call).
pub struct Invocation<'a> {
    callee: Callee,
    pub(super) inputs: SmallVec<[Option<Operand<'a>>; 2]>,
    /// The parameters, which have the signature's names.
    pub params: Params,
    /// What [`run_into`](Self::run_into) uses in their place, which spares a binding a copy.
    pub lent_params: Option<&'a Params>,
    /// Where to run, if not on the first array's queue or the default one.
    pub queue: Option<&'a Queue>,
    /// The events to start after.
    pub depends: &'a [Event],
    /// Where the first result goes.
    pub out: Option<&'a Array>,
    /// The results' kind of memory, if not the inputs' common kind.
    pub kind: Option<UsmType>,
}

/// The empty place of an array argument.
pub struct Vacancy<'call, 'a>(&'call mut Option<Operand<'a>>);

impl<'a> Vacancy<'_, 'a> {
    /// Puts the argument there.
    #[inline(always)]
    pub fn fill(self, operand: Operand<'a>) {
        // There is nothing to drop, and any code to do so would keep the operand in memory.
        std::mem::forget(self.0.replace(operand));
    }
}

impl<'a> Invocation<'a> {
    /// A call of this function with no arguments yet.
    #[inline(always)]
    pub fn new(callee: Callee) -> Self {
        let inputs = SmallVec::from_buf_and_len([None, None], callee.signature.inputs.len().min(2));
        let params = Params::new();
        Self {
            callee,
            inputs,
            params,
            lent_params: None,
            queue: None,
            depends: &[],
            out: None,
            kind: None,
        }
    }

    /// Sets an array argument by name.
    pub fn set_input(&mut self, name: &str, operand: Operand<'a>) -> Result<()> {
        self.set_input_at(self.input_position(name)?, operand);
        Ok(())
    }

    /// Sets an array argument by its place in the signature.
    pub fn set_input_at(&mut self, position: usize, operand: Operand<'a>) {
        self.vacancy(position).fill(operand);
    }

    /// Empties the place of an array argument, so that one can be built where it will stay.
    ///
    /// Moving what has just been written stalls the CPU for longer than a small kernel takes.
    #[inline(always)]
    pub fn vacancy(&mut self, position: usize) -> Vacancy<'_, 'a> {
        if !matches!(self.inputs.get(position), Some(None)) {
            self.vacate(position);
        }
        Vacancy(&mut self.inputs[position])
    }

    fn vacate(&mut self, position: usize) {
        assert!(position < self.callee.signature.inputs.len());
        self.inputs.resize_with(self.inputs.len().max(position + 1), || None);
        self.inputs[position] = None;
    }

    #[inline(always)]
    pub(super) fn input_position(&self, name: &str) -> Result<usize> {
        self.position("inputs", self.callee.signature.inputs, name)
    }

    /// Sets a sparse argument from its values, indices and offsets. This may change the function.
    pub(crate) fn set_sparse(
        &mut self,
        name: &str,
        form: (Format, [usize; 2]),
        parts: [Operand<'a>; 3],
    ) -> Result<()> {
        let slots = SparseSlots::new(self.callee.signature, self.input_position(name)?)?;
        self.callee = slots.signature.into();
        self.params.set(slots.form, super::sparse::form(form));
        slots.inputs.into_iter().zip(parts).for_each(|(at, part)| self.set_input_at(at, part));
        Ok(())
    }

    /// Sets a parameter by name.
    #[inline(always)]
    pub fn set_param(&mut self, name: &str, value: Value) -> Result<()> {
        let position = self.position("params", self.callee.signature.params, name)?;
        self.params.set(self.callee.signature.params[position], value);
        Ok(())
    }

    #[inline(always)]
    fn position(&self, group: &'static str, names: &[&str], name: &str) -> Result<usize> {
        match names.iter().position(|&known| known == name) {
            Some(position) => Ok(position),
            None => Err(not_taken(self.callee.signature, group, names, name)),
        }
    }

    #[inline]
    pub(super) fn arrays(&self) -> impl Iterator<Item = &Array> {
        self.inputs.iter().flatten().filter_map(Operand::array)
    }

    /// The queue that the call runs on.
    #[inline(always)]
    pub fn queue(&self) -> Result<&Queue> {
        if let Some(queue) = self.queue {
            return Ok(queue);
        }
        for input in &self.inputs {
            if let Some(Operand::Array(array)) = input {
                return Ok(array.queue());
            }
        }
        match self.out {
            Some(out) => Ok(out.queue()),
            None => Queue::global(),
        }
    }

    /// Gives plain numbers their element types.
    #[inline(always)]
    fn settle(&mut self) -> Result<()> {
        let has_number = self.inputs.iter().any(|input| matches!(input, Some(Operand::Number(_))));
        if has_number { self.type_numbers() } else { Ok(()) }
    }

    #[inline(never)]
    fn type_numbers(&mut self) -> Result<()> {
        let keyed = self.inputs.iter().take(self.callee.signature.keyed).flatten();
        let beside =
            keyed.filter(|input| !matches!(input, Operand::Number(_))).map(Operand::dtype).next();
        let backend = self.queue()?.device().backend();
        for (position, input) in self.inputs.iter_mut().enumerate() {
            if let Some(Operand::Number(number)) = *input {
                *input =
                    Some(Operand::Host(self.callee.typed((position, number), beside, backend)?));
            }
        }
        Ok(())
    }

    /// Queues the call through the entry's function pointer.
    pub fn submit(&mut self) -> Result<Submitted> {
        self.settle()?;
        let (queue, dtype) =
            (self.queue()?, |at: usize| self.inputs.get(at)?.as_ref().map(Operand::dtype));
        let (dtypes, backend) = ([dtype(0), dtype(1)], queue.device().backend());
        self.callee.with_entry(dtypes, backend, |entry| self.submit_to(entry, queue))
    }

    fn submit_to(&self, entry: &Entry, queue: &Queue) -> Result<Submitted> {
        let track = |operand: &Operand<'_>| match operand {
            Operand::Array(array) => Ok(Cow::into_owned(array.clone())),
            Operand::Host(host) => Array::copy_host(queue, self.result_kind(), host),
            Operand::Number(_) => unreachable!("every number has a type"),
        };
        let inputs = self
            .inputs
            .iter()
            .map(|input| input.as_ref().map(track).transpose())
            .collect::<Result<_>>()?;
        let mut arrays = Arrays::new(entry, queue, inputs)?.with_kind(self.result_kind());
        if let Some(out) = self.out {
            arrays = arrays.with_out(out)?;
        }
        arrays.submit(entry, &self.params, self.depends)
    }

    /// As [`Callee::run`], on any queue and for any inputs.
    pub fn run_into(&mut self, waiter: Waiter<'_, '_, '_>) -> Result<bool> {
        self.settle()?;
        let queue = self.queue()?;
        let mut is_command = !self.depends.is_empty()
            || !queue.allows_direct()
            || matches!(waiter.out, Some(Out { memory: Place::Tracked(_), .. }));
        let (mut few, mut many) = ([None, None], Vec::new());
        let inputs = few.get_mut(..self.inputs.len()).unwrap_or_else(|| {
            many.resize(self.inputs.len(), None);
            &mut many
        });
        for (input, operand) in inputs.iter_mut().zip(&self.inputs) {
            match operand {
                Some(Operand::Host(host)) => *input = Some(host.into()),
                Some(Operand::Array(array)) => {
                    (*input, is_command) = (Some(Input::unread(array)), true)
                }
                Some(Operand::Number(_)) | None => {}
            }
        }
        let ordered = Ordered { operands: &self.inputs, depends: self.depends };
        let params = self.lent_params.unwrap_or(&self.params);
        self.callee.run_as(is_command.then_some(&ordered), queue, (inputs, params), waiter)
    }

    pub(super) fn run(&mut self) -> Result<Vec<Array>> {
        let (mut room, out) = (ResultRoom::default(), self.out);
        let results = &mut HostResults::new(&mut room);
        // A queued command knows how to read an input that it overwrites.
        let is_clear = out.is_none_or(|out| !self.arrays().any(|input| input.overlaps(out)));
        let mut place = out.map(Out::tracked).transpose()?;
        if is_clear && self.run_into(Waiter { out: place.as_mut(), interrupt: None, results })? {
            let (queue, kind) = (self.queue()?, self.result_kind());
            let mut arrays = Vec::with_capacity(1);
            for result in results.each() {
                match (out, result) {
                    (Some(out), _) if arrays.is_empty() => arrays.push(out.clone()),
                    (_, Output::Owned(host)) => {
                        let memory = host.take_tracked(queue, kind)?;
                        arrays.push(Array::of_result(queue, memory, host.dtype, &host.layout));
                    }
                    (_, Output::Lent { dtype, layout, bytes }) => {
                        let memory = Usm::from_slice(queue.device(), bytes, kind)?;
                        arrays.push(Array::of_result(queue, memory, dtype, layout));
                    }
                }
            }
            return Ok(arrays);
        }
        let submitted = self.submit()?;
        submitted.event().wait()?;
        submitted.results()
    }

    #[inline(always)]
    pub(super) fn item<T: Scalar>(&mut self) -> Result<T> {
        let mut room = ResultRoom::default();
        let results = &mut HostResults::new(&mut room);
        if self.out.is_none() && self.run_into(Waiter { out: None, interrupt: None, results })? {
            return results.item();
        }
        self.submitted_item()
    }

    #[cold]
    fn submitted_item<T: Scalar>(&mut self) -> Result<T> {
        let results = self.submit()?.results()?;
        results
            .first()
            .ok_or_else(|| Fault::Value.of("function", "its entry made no result"))?
            .item()
    }

    #[inline]
    fn result_kind(&self) -> UsmType {
        self.kind.unwrap_or_else(|| common_kind(self.arrays()))
    }
}

#[cold]
fn not_taken(signature: &Signature, group: &'static str, names: &[&str], name: &str) -> Error {
    Fault::Type.of(group, format!("{} takes no {name:?}, only [{}]", signature.name, listed(names)))
}

/// Device over shared over host.
pub(super) fn common_kind<'a>(arrays: impl Iterator<Item = &'a Array>) -> UsmType {
    let rank = |kind: &UsmType| {
        [UsmType::Host, UsmType::Shared, UsmType::Device].iter().position(|known| known == kind)
    };
    arrays.map(Array::usm_type).max_by_key(rank).unwrap_or(UsmType::Shared)
}

/// Calls run where their data is, and never move it silently.
pub(crate) fn check_device(name: &'static str, array: &Array, queue: &Queue) -> Result<(), Error> {
    let (here, there) = (queue.device(), array.queue().device());
    if !here.same_root(there) {
        let cause =
            format!("it is on a different device ({there:?}) from the call's queue ({here:?})");
        return Err(Fault::Value.of(name, cause));
    }
    Ok(())
}
