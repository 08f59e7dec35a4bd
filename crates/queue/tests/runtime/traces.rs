//! Chrome traces and DOT.

use quernel_queue::{Queue, Trace};
use serde_json::Value;

use crate::support::*;

const HOSTILE: &str = "a \"name\"\\ </script>\n&lt;\u{1}";

fn events_of(trace: &Trace, phase: &str) -> Vec<Value> {
    let json: Value = serde_json::from_str(&trace.to_chrome_json()).unwrap();
    json["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == phase)
        .cloned()
        .collect()
}

/// The name of the innermost slice that an end of an arrow lies in.
fn slice_at<'a>(slices: &'a [Value], end: &Value) -> &'a str {
    let time = |event: &Value, key| (event[key].as_f64().unwrap() * 1e3).round() as u64;
    let span = |slice| time(slice, "ts")..time(slice, "ts") + time(slice, "dur");
    let around = slices
        .iter()
        .filter(|slice| slice["tid"] == end["tid"] && span(slice).contains(&time(end, "ts")));
    around.min_by_key(|slice| time(slice, "dur")).unwrap()["name"].as_str().unwrap()
}

fn arrows(trace: &Trace) -> Vec<[String; 2]> {
    let slices = events_of(trace, "X");
    let ends = events_of(trace, "s").into_iter().zip(events_of(trace, "f"));
    ends.map(|(from, to)| [from, to].map(|end| slice_at(&slices, &end).to_owned())).collect()
}

#[test]
fn a_trace_has_an_arrow_for_each_dependency_however_early_it_ended() {
    on_each_size(|queue| {
        let trace = Trace::new();
        let [first, second] =
            [(); 2].map(|()| Queue::builder(queue.device()).trace(&trace).build());
        let x = queue.zeros::<u8>(2)?;
        first.run().fill(&x, 1)?;
        let read = second.named(HOSTILE).kernel(x.slice(1..)?.read(), |_, _| fail(HOSTILE))?;
        assert!(first.copy(&x, &x).is_err());
        assert!(first.run().after([&read]).named("last").host_task((), |_, ()| Ok(())).is_err());
        assert_eq!(arrows(&trace), [["fill", HOSTILE], [HOSTILE, "last"]]);
        assert_eq!(events_of(&trace, "X")[1]["args"]["error"], HOSTILE);
        assert!(!trace.to_chrome_json().contains('<'));
        let dot = trace.to_dot();
        assert_eq!(["->", "dashed", " color=red"].map(|part| dot.matches(part).count()), [2, 1, 2]);
        Ok(())
    });
}

#[test]
fn a_traced_replay_shows_its_steps() {
    on_each_size(|queue| {
        let (trace, x) = (Trace::new(), queue.zeros::<u8>(1)?);
        let queue = Queue::builder(queue.device()).trace(&trace).build();
        let (graph, _) = queue.record(|queue| queue.fill(&x, 1).and(queue.prefetch(&x)))?;
        queue.run().replay(&graph)?;
        assert!(trace.commands().iter().map(|(name, _)| name).eq(["replay", "fill", "prefetch"]));
        assert_eq!(arrows(&trace), [["fill", "prefetch"]]);
        Ok(())
    });
}

#[test]
fn a_full_trace_counts_what_it_drops() {
    let trace = Trace::with_capacity(3);
    let queue = Queue::builder(&device(1)).in_order(true).trace(&trace).build();
    (0..5).for_each(|_| queue.run().barrier().unwrap());
    assert_eq!((trace.commands().len(), trace.dropped()), (3, 2));
    trace.clear();
    assert!(events_of(&trace, "X").is_empty());
}

#[test]
fn names_stay_text_in_dot() {
    let recorded = Queue::global().unwrap().record(|queue| {
        let first = queue.named(HOSTILE).barrier()?;
        queue.after([&first]).barrier()
    });
    let dot = recorded.unwrap().0.to_dot();
    assert!(dot.contains(r#"n0 [label="a \"name\"\\ </script>\n&amp;lt;�"];"#), "{dot}");
    assert!(dot.contains("n0 -> n1;"));
}
