//! The road for NumPy's arrays and plain numbers, which are read in place while the caller waits.

use std::cell::Cell;

use pyo3::prelude::*;
use quernel::{
    Backend, HostResults, Input, Invocation, Layout, Operand, Out, Queue, ResultRoom, Waiter,
};

use super::{Arguments, FEW, Held, MOST_ELEMENTS_UNDER_GIL, Others, one_or_tuple};
use crate::errors::{OrRaise, exception};
use crate::ndarray::{self, Plain};

/// A call's result, or `None` if it must take another road, with nothing done.
type Outcome<'py> = PyResult<Option<Bound<'py, PyAny>>>;

impl<'py> Arguments<'py> {
    /// For the commonest call: NumPy's arrays among the first `N` inputs, and parameters.
    #[inline(always)]
    pub(super) fn block_plain<const N: usize>(
        &self,
        number: Option<(usize, Input<'_>)>,
    ) -> Outcome<'py> {
        let queue = Queue::global().or_raise()?;
        if !queue.allows_direct() {
            return Ok(None);
        }
        let (mut layouts, mut inputs) = ([const { Layout::scalar() }; N], [None; N]);
        let mut elements = 0usize;
        for ((input, layout), plain) in inputs.iter_mut().zip(&mut layouts).zip(&self.plain) {
            let Some(plain) = plain else { continue };
            let Some(found) = plain.input(layout) else { return Ok(None) };
            (*input, elements) = (Some(found), elements.saturating_add(found.layout.len()));
        }
        if let Some((position, number)) = number {
            inputs[position] = Some(number);
        }
        let (mut room, callee, params) = (ResultRoom::default(), &self.callee, &self.params);
        let results = &mut HostResults::new(&mut room);
        let done = wait(
            self.py,
            elements,
            None,
            results,
            #[inline(always)]
            |waiter| callee.run(queue, (&inputs, params), waiter),
        )?;
        if !done {
            return Ok(None);
        }
        if let Some(only) = results.only() {
            return ndarray::from_result(self.py, only).map(Some);
        }
        converted(self.py, results, None).map(Some)
    }

    /// As [`block_plain`](Self::block_plain), for more inputs or with a number among them.
    #[inline(never)]
    pub(super) fn block_few(&self) -> Outcome<'py> {
        let typed = |(position, number)| {
            let beside = self.plain[..self.callee.signature.keyed].iter().flatten().next();
            let typed =
                self.callee.typed((position, number), beside.map(Plain::dtype), Backend::Cpu);
            typed.map(|typed| (position, typed)).or_raise()
        };
        let number = self.number.map(typed).transpose()?;
        self.block_plain::<FEW>(number.as_ref().map(|(position, typed)| (*position, typed.into())))
    }

    /// For any call that needs no command.
    pub(super) fn block(&self, others: &Others<'py>) -> Outcome<'py> {
        let queue = others.queue.as_ref().map_or_else(|| Queue::global(), Ok).or_raise()?;
        if others.kind.is_some() || !others.depends.is_empty() || !queue.allows_direct() {
            return Ok(None);
        }
        let (mut call, mut elements) = (Invocation::new(self.callee), 0usize);
        (call.lent_params, call.queue) = (Some(&self.params), Some(queue));
        for (position, held) in &others.inputs {
            let vacancy = call.vacancy(*position);
            match held {
                Held::NumPy(plain) => {
                    vacancy.fill(Operand::Host(plain.borrow()?));
                    elements = elements.saturating_add(plain.len());
                }
                Held::Number(number) => vacancy.fill(Operand::Number(*number)),
                Held::Array(_) => return Ok(None),
            }
        }
        let mut room = ResultRoom::default();
        let results = &mut HostResults::new(&mut room);
        let mut run = |elements, out: Option<&mut Out<'_>>| {
            wait(self.py, elements, out, results, |waiter| call.run_into(waiter))
        };
        let done = match others.out.as_ref().map(Plain::new) {
            None => run(elements, None)?,
            Some(None) => false,
            Some(Some(out)) => {
                let inputs = others.inputs.iter().filter_map(|(_, held)| match held {
                    Held::NumPy(plain) => Some(plain),
                    _ => None,
                });
                out.lend(inputs, |lent| run(elements.max(out.len()), Some(lent)))? == Some(true)
            }
        };
        done.then(|| converted(self.py, results, others.out.as_ref())).transpose()
    }
}

/// The results as NumPy's, with any `out` as the first.
#[inline(never)]
fn converted<'py>(
    py: Python<'py>,
    results: &mut HostResults<'_>,
    mut out: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let convert =
        |result| out.take().map_or_else(|| ndarray::from_result(py, result), |out| Ok(out.clone()));
    one_or_tuple(py, results.each().map(convert))
}

/// Runs a blocking call on this many elements, checking for Ctrl-C between its chunks.
#[inline(always)]
fn wait(
    py: Python<'_>,
    elements: usize,
    out: Option<&mut Out<'_>>,
    results: &mut HostResults<'_>,
    run: impl FnOnce(Waiter<'_, '_, '_>) -> quernel::Result<bool> + Send,
) -> PyResult<bool> {
    match elements <= MOST_ELEMENTS_UNDER_GIL {
        true => interruptibly::<true>(out, results, run),
        false => py.detach(|| interruptibly::<false>(out, results, run)),
    }
}

#[inline(always)]
fn interruptibly<const HOLDS_GIL: bool>(
    out: Option<&mut Out<'_>>,
    results: &mut HostResults<'_>,
    run: impl FnOnce(Waiter<'_, '_, '_>) -> quernel::Result<bool>,
) -> PyResult<bool> {
    let raised = Cell::new(None);
    let interrupt = || {
        let pause = |py: Python<'_>| {
            if HOLDS_GIL {
                // Few elements can still be much work, so other threads get a turn.
                py.detach(|| ());
            }
            py.check_signals()
        };
        Python::attach(pause).map_err(|error| raised.set(Some(Box::new(error)))).is_err()
    };
    match run(Waiter { out, interrupt: Some(&interrupt), results }) {
        Ok(done) => match raised.take() {
            None => Ok(done),
            Some(error) => Err(*error),
        },
        Err(error) => Err(raised.take().map_or_else(|| exception(error), |error| *error)),
    }
}
