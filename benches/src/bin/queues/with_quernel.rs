//! The cases on quernel's default device.

use quernel::{Event, Priority, Queue, Result, Usm};

use crate::{BATCH_ITEMS, COMMANDS, SIDE, grind, loop_len, per_command, spaced, urgent_quantile};

pub fn time(case: &str) -> Result<Option<f64>> {
    let queue = Queue::global()?;
    let cell = queue.zeros::<f32>(1)?;
    let all = |commands, submit: &dyn Fn() -> Result<()>| {
        per_command(commands, || {
            submit().and_then(|()| queue.wait()).expect("empty commands succeed")
        })
    };
    Ok(Some(match case {
        "run" => per_command(1, || {
            queue.run().leaf().kernel(cell.write(), |_, _| Ok(())).expect("empty commands succeed");
        }),
        "independent" => {
            all(COMMANDS, &|| (0..COMMANDS).try_for_each(|_| empty(queue, &[]).map(drop)))
        }
        "chain" => all(COMMANDS, &|| {
            (0..COMMANDS).try_fold(Event::done(), |last, _| empty(queue, &[last])).map(drop)
        }),
        "wavefront" => all(SIDE * SIDE, &|| wavefront(queue)),
        "replay" => {
            let (graph, ()) = queue.record(wavefront)?;
            all(SIDE * SIDE, &|| queue.replay(&graph).map(drop))
        }
        "cold-submit" => spaced(0.5, || empty(queue, &[]).expect("the queue has no limit")),
        "cold-wait" => spaced(0.5, || request(queue)),
        _ => match (loop_len(case), urgent_quantile(case)) {
            (Some(len), _) => multiply_add(queue, len, case == "for"),
            (_, Some(quantile)) => urgent(queue, quantile)?,
            _ => return Ok(None),
        },
    }))
}

fn empty(queue: &Queue, after: &[Event]) -> Result<Event> {
    queue.after(after).single_task((), |_, ()| Ok(()))
}

fn request(queue: &Queue) {
    empty(queue, &[]).and_then(|event| event.wait()).expect("empty commands succeed");
}

fn wavefront(queue: &Queue) -> Result<()> {
    let mut row = vec![Event::done(); SIDE + 1];
    for column in (0..SIDE).flat_map(|_| 1..=SIDE) {
        row[column] = empty(queue, &row[column - 1..=column])?;
    }
    Ok(())
}

fn multiply_add(queue: &Queue, len: usize, leaf: bool) -> f64 {
    let (x, y) = (Usm::from_vec(vec![1f32; len]), Usm::from_vec(vec![1f32; len]));
    per_command(1, || {
        let command = if leaf { queue.run().leaf() } else { queue.run() };
        let done = command.parallel_for(len, (x.read(), y.write()), |i, (x, y)| *y += 0.5 * x[i]);
        done.expect("the buffers fit the range");
    })
}

fn urgent(queue: &Queue, quantile: f64) -> Result<f64> {
    let batch =
        queue.parallel_for(BATCH_ITEMS * 100_000, (), |item, ()| grind(item))?.cancel_on_drop();
    let urgent = Queue::builder(queue.device()).priority(Priority::High).build();
    let seconds = spaced(quantile, || request(&urgent));
    assert!(!batch.is_done(), "the long kernel must outlast the requests");
    Ok(seconds)
}
