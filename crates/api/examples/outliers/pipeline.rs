//! The whole job as one graph of events, with one wait at its end.

use quernel::{Array, DType, Event, Fault, Result};

const MOST_OUTLIERS: usize = 10;

/// A row that few others are near.
pub struct Outlier {
    pub row: usize,
    pub nearest_row: usize,
    /// To that row, in standard deviations.
    pub distance: f64,
}

pub struct Findings {
    pub bandwidth: f64,
    /// Each row's log density among the other rows.
    pub scores: Vec<f64>,
    /// The lowest score first.
    pub outliers: Vec<Outlier>,
    pub commands: Vec<(&'static str, Event)>,
}

pub fn find_outliers(table: &Array) -> Result<Findings> {
    let &[rows @ (2..), columns @ (1..)] = table.shape() else {
        let cause = format!(
            "its shape is {:?}, and it needs two axes, two rows and a column",
            table.shape()
        );
        return Err(Fault::Shape.of("table", cause));
    };
    if table.dtype().is_complex() {
        return Err(Fault::Type.of("table", "its values are complex"));
    }
    let queue = table.queue();
    let count = rows.min(MOST_OUTLIERS);
    // Scott's rule, for columns whose standard deviation is 1.
    let bandwidth = (rows as f64).powf(-1.0 / (columns as f64 + 4.0));

    // Each command names the memory that it uses, and that alone puts them in order.
    let convert = quernel::astype(table, DType::F64).launch()?;
    let values = convert.results()?;
    let mean = quernel::mean(&values).axis(0).launch()?;
    let var = quernel::var(&values).axis(0).launch()?;

    let standard = queue.zeros::<f64>(rows * columns)?;
    let moments = (mean.results()?.usm::<f64>()?.read(), var.results()?.usm::<f64>()?.read());
    let access = (values.usm::<f64>()?.read(), moments, standard.write());
    let standardise =
        queue.command().kernel(access, move |cx, (values, (mean, var), standard)| {
            check_columns(values, mean, var)?;
            let block = columns * 1024;
            cx.for_each(
                standard.chunks_mut(block).zip(values.chunks(block)),
                |(standard, values)| {
                    for ((z, x), (mean, var)) in
                        standard.iter_mut().zip(values).zip(mean.iter().zip(var).cycle())
                    {
                        *z = if *var == 0.0 { 0.0 } else { (x - mean) / var.sqrt() };
                    }
                    Ok(())
                },
            )
        })?;

    let standard_table = Array::from_usm(queue, &standard, &[rows, columns])?;
    let score = quernel::kde_self(&standard_table, bandwidth).log(true).launch()?;
    let scores = score.results()?.usm::<f64>()?;

    let (picked, picked_rows) =
        (queue.zeros::<usize>(count)?, queue.zeros::<f64>(count * columns)?);
    let access = (scores.read(), standard.read(), picked.write(), picked_rows.write());
    let pick =
        queue.command().kernel(access, move |_, (scores, standard, picked, picked_rows)| {
            let by_score = |a: &usize, b: &usize| scores[*a].total_cmp(&scores[*b]).then(a.cmp(b));
            let mut order: Vec<_> = (0..rows).collect();
            order.select_nth_unstable_by(count - 1, by_score);
            picked.copy_from_slice(&order[..count]);
            picked.sort_by(by_score);
            for (copy, &row) in picked_rows.chunks_mut(columns).zip(&*picked) {
                copy.copy_from_slice(&standard[row * columns..][..columns]);
            }
            Ok(())
        })?;

    let measure =
        quernel::cdist(Array::from_usm(queue, &picked_rows, &[count, columns]), &standard_table)
            .launch()?;

    let (nearest, gaps) = (queue.zeros::<usize>(count)?, queue.zeros::<f64>(count)?);
    let access =
        (measure.results()?.usm::<f64>()?.read(), picked.read(), nearest.write(), gaps.write());
    let choose = queue.command().parallel_for(
        count,
        access,
        move |i, (distances, picked, nearest, gap)| {
            let others = distances[i * rows..][..rows]
                .iter()
                .copied()
                .enumerate()
                .filter(|&(row, _)| row != picked[i]);
            (*nearest, *gap) =
                others.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are two rows or more");
        },
    )?;

    // A failure anywhere above arrives here.
    choose.wait()?;

    let found = picked.to_vec()?.into_iter().zip(nearest.to_vec()?).zip(gaps.to_vec()?);
    Ok(Findings {
        bandwidth,
        scores: scores.to_vec()?,
        outliers: found
            .map(|((row, nearest_row), distance)| Outlier { row, nearest_row, distance })
            .collect(),
        commands: vec![
            ("astype", convert.event().clone()),
            ("mean", mean.event().clone()),
            ("var", var.event().clone()),
            ("standardise", standardise),
            ("kde", score.event().clone()),
            ("pick lowest", pick),
            ("cdist", measure.event().clone()),
            ("pick nearest", choose),
        ],
    })
}

/// Refuses a column that cannot be standardised.
fn check_columns(values: &[f64], mean: &[f64], var: &[f64]) -> Result<()> {
    for column in (0..var.len()).filter(|&column| !var[column].is_normal()) {
        let cells = || values[column..].iter().step_by(var.len());
        if let Some((row, value)) = cells().enumerate().find(|(_, value)| !value.is_finite()) {
            return Err(Fault::Value.of("table", format!("row {row}, column {column} is {value}")));
        }
        if cells().any(|&value| value != values[column]) {
            let cause = format!(
                "the variance of column {column} (mean {:e}) is outside the range of f64: rescale it",
                mean[column]
            );
            return Err(Fault::Value.of("table", cause));
        }
    }
    Ok(())
}
