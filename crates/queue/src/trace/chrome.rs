//! Writing the Trace Event Format of Chrome and Perfetto.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::Record;

/// A command's place in the picture, in nanoseconds from the first submit.
#[derive(Clone, Copy)]
struct Slice {
    /// The thread, and which of its rows.
    row: (u64, usize),
    start: u128,
    end: u128,
}

/// The JSON for records that have all ended.
pub(super) fn export(records: &[Arc<Record>]) -> String {
    let origin = records.iter().map(|record| record.submit).min().unwrap_or_else(Instant::now);
    let slices = lay_out(records, origin);
    let mut rows = BTreeMap::new();
    for record in records {
        let name = record.start.get().and_then(|start| start.thread_name.as_deref());
        rows.insert(slices[&record.id].row, name.unwrap_or("thread"));
    }
    let tids = HashMap::<_, _>::from_iter(rows.keys().zip(1..));
    let place = |slice: &Slice, at: u128| {
        format!(r#""pid":1,"tid":{},"ts":{}"#, tids[&slice.row], micros(at))
    };

    let mut events =
        vec![r#"{"ph":"M","pid":1,"name":"process_name","args":{"name":"quernel"}}"#.to_owned()];
    for (row, name) in &rows {
        let (tid, name) = (tids[row], quote(name));
        events.push(format!(
            r#"{{"ph":"M","pid":1,"tid":{tid},"name":"thread_name","args":{{"name":{name}}}}}"#
        ));
    }
    for record in records {
        let slice = &slices[&record.id];
        let (name, at, duration) =
            (quote(&record.name), place(slice, slice.start), micros(slice.end - slice.start));
        let waited = micros(slice.start - (record.submit - origin).as_nanos());
        let error =
            record.error().map(|error| format!(r#","error":{}"#, quote(error))).unwrap_or_default();
        let args =
            format!(r#""id":{},"queue":{},"waited_us":{waited}{error}"#, record.id, record.queue);
        events.push(format!(
            r#"{{"ph":"X","cat":"command","name":{name},{at},"dur":{duration},"args":{{{args}}}}}"#
        ));
        for earlier in record.earlier().iter().filter_map(|(id, _)| slices.get(id)) {
            // Chrome's DevTools binds an arrow only to a slice of its category that starts at its time.
            let flow = format!(r#""cat":"command","name":"after","id":{}"#, events.len());
            events.push(format!(r#"{{"ph":"s",{flow},{}}}"#, place(earlier, earlier.start)));
            events.push(format!(r#"{{"ph":"f","bp":"e",{flow},{at}}}"#));
        }
    }
    format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
}

/// Gives each record a row of its thread. Viewers drop slices that overlap without nesting, as a
/// replay's may, so those go to further rows.
fn lay_out(records: &[Arc<Record>], origin: Instant) -> HashMap<u64, Slice> {
    let mut timed = Vec::from_iter(
        records
            .iter()
            .filter_map(|record| Some((record.times()?, record.start.get()?.thread, record.id))),
    );
    timed.sort_by_key(|(times, ..)| times.start);
    // For each row of each thread, the ends of the slices that are open, outermost first.
    let mut open = HashMap::<u64, Vec<Vec<u128>>>::new();
    let slices = timed.into_iter().map(|(times, thread, id)| {
        let start = (times.start - origin).as_nanos();
        let end = (times.end - origin).as_nanos().max(start + 1);
        let rows = open.entry(thread).or_default();
        rows.iter_mut().for_each(|ends| ends.retain(|&other| other > start));
        let row = rows.iter().position(|ends| ends.last().is_none_or(|&outer| end <= outer));
        let row = row.unwrap_or_else(|| {
            rows.push(Vec::new());
            rows.len() - 1
        });
        rows[row].push(end);
        (id, Slice { row: (thread, row), start, end })
    });
    slices.collect()
}

fn micros(nanos: u128) -> String {
    format!("{}.{:03}", nanos / 1000, nanos % 1000)
}

/// A JSON string that is also safe to paste into a page's script.
fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\0'..='\x1f' | '<' | '\u{2028}' | '\u{2029}' => {
                quoted += &format!("\\u{:04x}", u32::from(character))
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
