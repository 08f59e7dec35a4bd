//! Requests that bring their own kernels.

use std::sync::atomic::Ordering::Relaxed;

use quernel::combine::Sum;
use quernel::{Queue, Result};

use crate::dice::Dice;
use crate::server::Server;

/// A host task, a loop and a reduction, which only their memory puts in order.
pub fn pipeline(_: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let (len, start) = (dice.size(17), dice.below(1_000));
    let (x, total) = (queue.zeros::<usize>(len)?, queue.zeros(1)?);
    let loaded = queue.host_task(x.overwrite(), move |_, x| {
        x.fill(start);
        Ok(())
    })?;
    let submitted = (queue.parallel_for(len, x.write(), |i, x| *x += i))
        .and_then(|_| queue.reduce(len, x.read().each(), &total, Sum, |_, x| *x));
    loaded.wait().and(submitted)?;
    assert_eq!(total.to_vec()?, [len * start + len * (len - 1) / 2]);
    Ok(())
}

pub fn borrowing_scope(_: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let (len, factor) = (dice.size(16), dice.below(1_000));
    let (input, mut output) = (dice.values::<usize>(len), vec![0; len]);
    queue.scope(|scope| {
        let y = scope.borrow_mut(&mut output);
        scope.parallel_for(len, y.write(), |i, y| *y = factor * input[i])
    })?;
    assert!(input.iter().zip(&output).all(|(x, y)| factor * x == *y));
    Ok(())
}

pub fn replay(_: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let (len, times) = (dice.size(14), dice.size(3));
    let (x, y) = (queue.zeros::<usize>(len)?, queue.zeros::<usize>(len)?);
    let (graph, _) = queue.record(|queue| {
        queue.parallel_for(len, x.write(), |i, x| *x += i)?;
        queue.copy(&x, &y)
    })?;
    (0..times).try_for_each(|_| queue.replay(&graph).map(drop))?;
    assert!(y.host_read()?.iter().enumerate().all(|(i, &y)| y == times * i));
    Ok(())
}

/// Nobody waits for it: [`Server::settle`] checks the count.
pub fn shared_counter(server: &Server, queue: &Queue, _: &mut Dice) -> Result<()> {
    queue.parallel_for(1, server.counter.write(), |_, count| *count += 1)?;
    server.increments.fetch_add(1, Relaxed);
    Ok(())
}
