//! The outliers example, against the same job done the plain way.

#[path = "../../crates/api/examples/outliers/pipeline.rs"]
mod pipeline;
#[path = "../../crates/api/examples/outliers/report.rs"]
mod report;

use pipeline::find_outliers;
use quernel::{Array, Queue};
use quernel_tests::device_per_level;

fn wines() -> Vec<Vec<f64>> {
    linfa_datasets::winequality().records.rows().into_iter().map(|row| row.to_vec()).collect()
}

fn table(queue: &Queue, rows: &[Vec<f64>]) -> Array {
    Array::from_vec(queue, rows.concat(), &[rows.len(), rows[0].len()]).unwrap()
}

fn standardised(rows: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let mut standard = rows.to_vec();
    for column in 0..rows[0].len() {
        let cells = || rows.iter().map(|row| row[column] - rows[0][column]);
        let mean = cells().sum::<f64>() / rows.len() as f64;
        let spread =
            (cells().map(|cell| (cell - mean).powi(2)).sum::<f64>() / rows.len() as f64).sqrt();
        for (row, cell) in standard.iter_mut().zip(cells()) {
            row[column] = if spread == 0.0 { 0.0 } else { (cell - mean) / spread };
        }
    }
    standard
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

fn log_density_among_others(rows: &[Vec<f64>], row: usize, bandwidth: f64) -> f64 {
    let others = (0..rows.len()).filter(|&other| other != row);
    let exponents: Vec<_> = others
        .map(|other| -0.5 * (distance(&rows[row], &rows[other]) / bandwidth).powi(2))
        .collect();
    let largest = exponents.iter().copied().fold(f64::MIN, f64::max);
    let mean = exponents.iter().map(|exponent| (exponent - largest).exp()).sum::<f64>()
        / exponents.len() as f64;
    largest + mean.ln()
        - 0.5 * rows[0].len() as f64 * (std::f64::consts::TAU * bandwidth * bandwidth).ln()
}

#[test]
fn scores_picks_and_neighbours_agree_with_the_plain_job_on_the_real_table() {
    let mut rows = wines();
    rows.iter_mut().for_each(|row| row.push(0.1));
    let standard = standardised(&rows);
    let bandwidth = (rows.len() as f64).powf(-1.0 / 16.0);
    let scores: Vec<_> =
        (0..rows.len()).map(|row| log_density_among_others(&standard, row, bandwidth)).collect();
    let mut lowest: Vec<_> = (0..rows.len()).collect();
    lowest.sort_by(|&a, &b| scores[a].total_cmp(&scores[b]));

    for device in device_per_level() {
        let findings = find_outliers(&table(&Queue::new(device), &rows)).unwrap();
        for (got, want) in findings.scores.iter().zip(&scores) {
            assert!((got - want).abs() <= 1e-11 * want.abs().max(1.0), "{got} against {want}");
        }
        assert_eq!(
            findings.outliers.iter().map(|outlier| outlier.row).collect::<Vec<_>>(),
            lowest[..10]
        );
        for outlier in &findings.outliers {
            let to = |other: usize| distance(&standard[outlier.row], &standard[other]);
            let nearest = (0..rows.len())
                .filter(|&other| other != outlier.row)
                .min_by(|&a, &b| to(a).total_cmp(&to(b)));
            assert_eq!(Some(outlier.nearest_row), nearest);
            assert!((outlier.distance - to(outlier.nearest_row)).abs() < 1e-11);
        }
    }
}

#[test]
fn planted_outliers_come_first_and_are_printed() {
    let mut rows = wines();
    let planted = [(7, 0, 60.0), (800, 8, 9.0), (1598, 10, 45.0)];
    planted.iter().for_each(|&(row, column, value)| rows[row][column] = value);
    let queue = Queue::builder(&device_per_level()[0]).profiling(true).build();
    let findings = find_outliers(&table(&queue, &rows)).unwrap();
    let mut first: Vec<_> = findings.outliers[..3].iter().map(|outlier| outlier.row).collect();
    first.sort_unstable();
    assert_eq!(first, [7, 800, 1598]);

    let mut printed = Vec::new();
    report::print(&mut printed, "wines", &table(&queue, &rows), &findings).unwrap();
    let printed = String::from_utf8(printed).unwrap();
    assert!(
        printed.contains("1598") && printed.contains("60.00") && printed.contains("###"),
        "{printed}"
    );
    assert_eq!(printed.matches(" ms\n").count(), findings.commands.len());
}

#[test]
fn unusable_tables_say_why() {
    let queue = Queue::global().unwrap();
    let cause = |rows: &[Vec<f64>]| find_outliers(&table(queue, rows)).err().unwrap().to_string();
    assert!(cause(&[vec![1.0, 2.0]]).contains("two rows"));
    assert_eq!(cause(&[vec![1.0, 2.0], vec![3.0, f64::NAN]]), "table: row 1, column 1 is NaN");
    assert!(cause(&[vec![1e-200], vec![-1e-200]]).contains("rescale"));
    assert_eq!(find_outliers(&table(queue, &[vec![1.0], vec![1.0]])).unwrap().outliers.len(), 2);
}
