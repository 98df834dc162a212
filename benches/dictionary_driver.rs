//! Times the crate on a job that `dictionary_drivers.py` wrote, and prints the minimum time in
//! seconds and the final member count.

use std::error::Error;
use std::time::Instant;

use isospan::Rows;
use isospan::dictionary::{DictionaryFinder, KernelRls};
use isospan::kernel::Builtin;
use isospan::ndarray::{Array2, ArrayView2};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, task, max_size, tolerance, budget, name, gamma, coef0, degree] = &arguments[..]
    else {
        println!("run `python benches/dictionary.py`, which gives this program its jobs");
        return Ok(());
    };
    let (max_size, tolerance, budget) = (max_size.parse()?, tolerance.parse()?, budget.parse()?);
    let (gamma, coef0, degree) = (gamma.parse()?, coef0.parse()?, degree.parse()?);
    let kernel = match name.as_str() {
        "RBF" => Builtin::rbf(gamma),
        "Laplacian" => Builtin::laplacian(gamma),
        "Linear" => Builtin::linear(),
        "Polynomial" => Builtin::polynomial(gamma, coef0, degree),
        "Sigmoid" => Builtin::sigmoid(gamma, coef0),
        "HistogramIntersection" => Builtin::histogram_intersection(),
        _ => return Err(format!("unknown kernel {name}").into()),
    };
    let numbers: Vec<f64> =
        std::fs::read(path)?.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect();
    let (targets, rows) = parse(&numbers)?;

    let run = || -> isospan::Result<usize> {
        if task == "rls" {
            let mut model = KernelRls::new(kernel.clone(), max_size, tolerance)?;
            model.partial_fit(&rows, &targets)?;
            return Ok(model.finder().len());
        }
        if task == "fit" {
            let mut model = KernelRls::builder().max_size(max_size).build()?;
            model.fit(&rows, &targets)?;
            return Ok(model.finder().len());
        }
        if task == "track" {
            let builder = KernelRls::builder().kernel(kernel.clone()).max_size(max_size);
            let builder = builder.tolerance(tolerance).alpha(0.03).forgetting(0.999);
            let mut model = builder.fit_intercept(false).build()?;
            for (row, &target) in rows.iter().zip(&targets) {
                std::hint::black_box(model.predict_one(&row)?);
                model.update(&row, target)?;
            }
            return Ok(model.finder().len());
        }
        let mut finder = DictionaryFinder::new(kernel.clone(), max_size, tolerance)?;
        if task == "add" {
            rows.iter().try_for_each(|row| finder.add(&row).map(drop))?;
        } else {
            finder.add_many(&rows)?;
        }
        Ok(finder.len())
    };
    let (mut best_time, mut members, benchmark_start) = (f64::INFINITY, 0, Instant::now());
    while benchmark_start.elapsed().as_secs_f64() < budget {
        let start = Instant::now();
        members = run()?;
        best_time = best_time.min(start.elapsed().as_secs_f64());
    }
    println!("{best_time} {members}");
    Ok(())
}

fn parse(numbers: &[f64]) -> Result<(Array2<f64>, Rows<'_>), Box<dyn Error>> {
    let (row_count, column_count, is_sparse) =
        (numbers[0] as usize, numbers[1] as usize, numbers[2] != 0.0);
    let (targets, remainder) = numbers[3..].split_at(row_count);
    let targets = Array2::from_shape_vec((row_count, 1), targets.to_vec())?;
    if !is_sparse {
        return Ok((targets, ArrayView2::from_shape((row_count, column_count), remainder)?.into()));
    }
    let (counts, entries) = remainder.split_at(row_count);
    let mut starts = vec![0];
    counts.iter().for_each(|&count| starts.push(starts[starts.len() - 1] + count as usize));
    let (columns, values) = entries.split_at(entries.len() / 2);
    let columns: Vec<u32> = columns.iter().map(|&column| column as u32).collect();
    Ok((targets, Rows::sparse(column_count, starts, columns, values)?))
}
