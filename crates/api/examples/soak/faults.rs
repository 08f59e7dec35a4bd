//! Requests that go wrong, each of which must fail in its own way and harm no other.

use std::time::Duration;

use quernel::{Array, Error, Fault, Format, HostArray, Layout, Matrix, Queue, Result};

use crate::dice::Dice;
use crate::functions::{check_distances, rows};
use crate::server::{MEMORY_LIMIT, PANIC, POINTS, Server, WIDTH};

/// The error that a request must end in, unless its queue was full.
fn failure<T>(result: Result<T>) -> Result<Error> {
    match result {
        Ok(_) => panic!("a faulty request succeeded"),
        Err(Error::Busy) => Err(Error::Busy),
        Err(error) => Ok(error),
    }
}

/// One item panics. What reads its output fails too, until that is written again.
pub fn panic(_: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let len = dice.size(16);
    let (x, faulty) = (queue.zeros::<f64>(len)?, dice.below(len));
    queue.parallel_for(len, x.write(), move |i, x| match i == faulty {
        // Unlike `panic!`, this does not call the hook, which ends the run.
        true => std::panic::resume_unwind(Box::new(PANIC)),
        false => *x = 1.0,
    })?;
    let array = Array::from_usm(queue, &x, &[len])?;
    let error = failure(quernel::mean(&array).submit().and_then(|mean| mean.item::<f64>()))?;
    assert!(matches!(&error, Error::Panicked(text) if **text == *PANIC), "{error}");
    queue.fill(&x, 2.0)?;
    assert_eq!(quernel::mean(&array).item::<f64>()?, 2.0);
    Ok(())
}

/// A call is cancelled before, during or after its run. It gives the right answer or none.
pub fn cancellation(server: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let x = rows(dice, 7);
    let call = quernel::cdist(&x, &server.frozen).metric("sqeuclidean").on(queue).launch()?;
    let endless = queue.kernel((), |cx, ()| cx.for_chunks(1 << 60, |_| Ok(())))?;
    if dice.below(4) > 0 {
        std::thread::sleep(Duration::from_micros(dice.size(8) as u64));
    }
    call.cancel();
    endless.cancel();
    assert!(matches!(endless.wait(), Err(Error::Cancelled)));
    match call.results().and_then(|found| check_distances(server, &x, &found)) {
        Err(Error::Cancelled) => Ok(()),
        checked => checked,
    }
}

/// The client goes away, and drops the input, the result and the event.
pub fn abandoned_call(server: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let x = Array::copy_of(queue, &rows(dice, 6))?;
    quernel::median(quernel::cdist(&x, &server.frozen).submit()).axis(1).submit().map(drop)
}

pub fn bad_argument(server: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let (x, data) = (rows(dice, 3), &server.frozen);
    let (result, fault) = match dice.below(7) {
        0 => (quernel::mean(data).axis(2).on(queue).run(), Fault::Axis),
        1 => (quernel::cdist(&[[1.0; WIDTH + 1]], data).on(queue).run(), Fault::Shape),
        2 => (quernel::kde(&x, data, -1.0).on(queue).submit(), Fault::Value),
        3 => (quernel::bincount(&[0.5]).on(queue).submit(), Fault::Type),
        4 => (server.index.knn(&x, POINTS + 1).on(queue).run().map(|found| found.0), Fault::Value),
        // These two are found in the values, once the command runs.
        5 => (quernel::dense_bincount(&[3, -1], 4).on(queue).submit(), Fault::Value),
        _ => {
            let matrix = Matrix::sparse(queue, Format::Csr, [1, 3], vec![1.0], vec![3], vec![0, 1]);
            (matrix.and_then(|matrix| matrix.data()), Fault::Value)
        }
    };
    let error = failure(result.and_then(|array| array.wait()))?;
    assert_eq!(error.fault(), Some(fault), "{error}");
    Ok(())
}

pub fn oversized_call(server: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let height = MEMORY_LIMIT / POINTS * dice.size(20);
    let x = HostArray::strided(&[1.0], Layout::new(&[height, WIDTH], &[0, 0], 0)?)?;
    let error = failure(quernel::cdist(&x, &server.frozen).on(queue).run())?;
    assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
    Ok(())
}
