//! An anomaly-scoring service on a single-threaded tokio runtime, which quernel never blocks.
//!
//! Requests are scored by their log density under a shared model. A new model is built at low
//! priority and swapped in under load, slow requests time out, and a burst is shed.
//!
//! `cargo run --release --example scoring_service`

use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use quernel::{Array, Device, Error, Priority, Queue, Result};
use tokio::task::JoinSet;

const FEATURES: usize = 4;
const MODEL_ROWS: usize = 50_000;
const BANDWIDTH: f64 = 0.2;
const MAX_PENDING: usize = 16;
const DEADLINE: Duration = Duration::from_millis(100);

/// Points that are normal around `centre`, frozen so that requests read them without a lock.
struct Model {
    centre: f32,
    points: Array,
}

enum Reply {
    Scored { centre: f32, scores: Vec<f32> },
    TimedOut,
    Shed,
}

struct Service {
    requests: Queue,
    model: RwLock<Arc<Model>>,
}

impl Service {
    async fn score(&self, rows: Vec<f32>, deadline: Duration) -> Result<Reply> {
        // A request keeps the model that it began with, whatever is swapped in meanwhile.
        let model = self.model.read().expect("no holder panics").clone();
        let shape = [rows.len() / FEATURES, FEATURES];
        let rows = Array::from_vec(&self.requests, rows, &shape)?;
        let call = match quernel::kde(&rows, &model.points, BANDWIDTH).log(true).launch() {
            Err(Error::Busy) => return Ok(Reply::Shed),
            call => call?,
        };
        // If the deadline drops the event, the kernel stops at its next chunk.
        let Ok(ended) = tokio::time::timeout(deadline, call.event().clone().cancel_on_drop()).await
        else {
            return Ok(Reply::TimedOut);
        };
        ended?;
        let scores = call.results()?.usm::<f32>()?.to_vec_async().await?;
        Ok(Reply::Scored { centre: model.centre, scores })
    }
}

/// Stands for training: draws points around `centre`, behind any request.
async fn train(device: &Device, centre: f32) -> Result<Model> {
    let batch = Queue::builder(device).priority(Priority::Low).build();
    let points = batch.zeros::<f32>(MODEL_ROWS * FEATURES)?;
    let draw = move |i: usize, point: &mut f32| {
        let uniform = |round: u64| {
            let mixed = (12 * i as u64 + round).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f32
                / (1 << 24) as f32
        };
        *point = centre + (0..12).map(uniform).sum::<f32>() - 6.0;
    };
    batch.parallel_for(points.len(), points.overwrite(), draw)?.await?;
    Ok(Model {
        centre,
        points: Array::from_usm(&batch, &points.freeze()?, &[MODEL_ROWS, FEATURES])?,
    })
}

/// Asks about a point at 0 and one at 5, and returns the time that each answer took.
async fn client(service: Arc<Service>) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    // It goes on until the new model has answered for a while.
    let mut answers_from_new = 0;
    while answers_from_new < 50 {
        let start = Instant::now();
        match service.score([[0.0; FEATURES], [5.0; FEATURES]].concat(), DEADLINE).await? {
            Reply::Scored { centre, scores } => {
                assert_eq!(
                    scores[0] > scores[1],
                    centre == 0.0,
                    "the nearer point is the likelier"
                );
                answers_from_new += usize::from(centre != 0.0);
                times.push(start.elapsed());
            }
            Reply::Shed => service.requests.ready().await,
            Reply::TimedOut => {}
        }
    }
    Ok(times)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let device = Device::global()?;
    let service = Arc::new(Service {
        requests: Queue::builder(device).priority(Priority::High).limit(MAX_PENDING).build(),
        model: RwLock::new(Arc::new(train(device, 0.0).await?)),
    });

    let clients = JoinSet::from_iter((0..2).map(|_| client(service.clone())));
    tokio::time::sleep(Duration::from_millis(20)).await;
    let retrained = Arc::new(train(device, 5.0).await?);
    *service.model.write().expect("no holder panics") = retrained;
    let mut times = clients.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    times.sort();
    let [median, p99] = [50, 99].map(|percent| times[times.len() * percent / 100]);
    println!(
        "{} requests across a model swap on {device}: p50 {median:.0?}, p99 {p99:.0?}",
        times.len()
    );

    // Each of these would take far longer than its deadline, and there are more than the limit.
    let burst =
        JoinSet::from_iter(
            (0..4 * MAX_PENDING).map(|_| {
                let service = service.clone();
                async move {
                    service.score(vec![5.0; 100_000 * FEATURES], Duration::from_millis(20)).await
                }
            }),
        );
    let replies = burst.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    let shed = replies.iter().filter(|reply| matches!(reply, Reply::Shed)).count();
    let timed_out = replies.iter().filter(|reply| matches!(reply, Reply::TimedOut)).count();
    let start = Instant::now();
    service.requests.barrier()?.await?;
    println!(
        "a burst of {}: {shed} shed, {timed_out} timed out and stopped within {:.0?}",
        replies.len(),
        start.elapsed()
    );
    assert!(shed > 0 && timed_out > 0);
    Ok(())
}
