//! Isomap through the public Rust API.

use std::sync::{Arc, Mutex};

use isospan::ndarray::{Array2, Axis, array, s};
use isospan::{
    Control, Disconnected, Error, Graph, Isomap, IsomapModel, Neighbors, PathMethod, Refine,
    classical_scaling, geodesic_distances,
};

use crate::forged::resealed;

/// Low-discrepancy points on half a cylinder.
fn make_half_cylinder(rows: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, 3), |(row, column)| {
        let (angle, height) =
            (3.0 * (row as f64 * 0.754_877_666).fract(), (row as f64 * 0.569_840_291).fract());
        [angle.cos(), angle.sin(), height * height][column]
    })
}

fn assert_close(a: &Array2<f64>, b: &Array2<f64>) {
    assert_eq!(a.dim(), b.dim());
    assert!((a - b).iter().all(|difference| difference.abs() < 1e-6));
}

#[test]
fn all_input_kinds_and_separate_steps_agree() -> Result<(), Error> {
    let (all, isomap, control) =
        (make_half_cylinder(330), Isomap::new().neighbors(9), Control::new());
    let (rows, new) = all.view().split_at(Axis(0), 300);
    let model = isomap.fit(rows)?;
    let distance = |a: &usize, b: &usize| (&all.row(*a) - &all.row(*b)).pow2().sum().sqrt();
    let indices: Vec<_> = (0..330).collect();

    let by_samples = isomap.fit_samples(&indices[..300], distance)?;
    assert_close(&by_samples.embedding(), &model.embedding());
    assert_close(&by_samples.transform(&indices[300..])?, &model.transform(new)?);

    let distances = Array2::from_shape_fn((330, 300), |(a, b)| distance(&a, &b));
    let by_distances = isomap.fit_distances(distances.slice(s![..300, ..]))?;
    assert_close(&by_distances.transform(distances.slice(s![300.., ..]))?, &model.transform(new)?);

    let geodesics =
        geodesic_distances(&isomap.neighborhood_graph(rows)?, None, PathMethod::Auto, &control)?;
    assert_close(&classical_scaling(geodesics.view(), 2, &control)?.0, &model.embedding());
    assert_close(&model.inverse_transform(model.embedding().view())?, &rows.to_owned());
    Ok(())
}

#[test]
fn progress_callback_reports_stages_and_cancels() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let control = Control::new().on_progress(move |progress| {
        log.lock().unwrap().push(progress.stage);
        if progress.stage == "geodesics" { Err(Error::Cancelled) } else { Ok(()) }
    });
    assert!(matches!(
        Isomap::new().control(control).fit(&make_half_cylinder(2000)),
        Err(Error::Cancelled)
    ));
    let mut seen = seen.lock().unwrap();
    seen.dedup();
    assert_eq!(*seen, ["neighbors", "contraction", "geodesics"]);
}

#[test]
fn refinement_reports_stress_and_can_be_cancelled() -> Result<(), Error> {
    let (rows, isomap) = (make_half_cylinder(300), Isomap::new().neighbors(12));
    assert_eq!(isomap.fit(&rows)?.stress(), None);
    for (mode, max_stress) in [(Refine::Local, 0.005), (Refine::Global, 0.05)] {
        let isomap = isomap.clone().refine(mode);
        assert!(isomap.fit(&rows)?.stress().is_some_and(|stress| stress < max_stress));
        let control = Control::new().on_progress(|progress| {
            if progress.stage == "refinement" { Err(Error::Cancelled) } else { Ok(()) }
        });
        assert!(matches!(isomap.control(control).fit(&rows), Err(Error::Cancelled)));
    }
    Ok(())
}

#[test]
fn corrupt_refinement_never_panics() -> Result<(), Error> {
    let rows = make_half_cylinder(12);
    for mode in [Refine::Local, Refine::Global] {
        let file = Isomap::new().neighbors(4).refine(mode).fit(&rows)?.to_bytes()?;
        let mut rejected_count = 0;
        // The refinement is the last field before the checksum.
        for (offset, byte) in (5..40).flat_map(|offset| [0, 0x7f, 0xff].map(|byte| (offset, byte)))
        {
            let mut forged = file.clone();
            forged[file.len() - offset] = byte;
            match IsomapModel::from_bytes(&resealed(&forged)) {
                Ok(model) => _ = model.transform(&(&rows + 0.01)),
                Err(_) => rejected_count += 1,
            }
        }
        assert!(rejected_count > 0);
    }
    Ok(())
}

#[test]
fn errors_are_typed() {
    let (rows, isomap) = (make_half_cylinder(50), Isomap::new);
    for settings in [
        isomap().neighbors(0),
        isomap().components(0),
        isomap().landmarks(vec![0, 1, 50]),
        isomap().neighbors(Neighbors::Within(f64::NAN)),
    ] {
        assert!(matches!(settings.fit(&rows), Err(Error::InvalidParameter(_))));
    }
    for bad in [Array2::zeros((0, 3)), Array2::zeros((3, 0)), &rows / 0.0] {
        assert!(matches!(isomap().fit(&bad), Err(Error::InvalidInput(_))));
    }
    let disconnected = isomap().neighbors(Neighbors::Within(0.0)).disconnected(Disconnected::Fail);
    assert!(matches!(disconnected.fit(&rows), Err(Error::Disconnected { components: 50, .. })));
    assert!(matches!(Graph::from_edges(2, [(0, 2, 1.0)]), Err(Error::InvalidInput(_))));
    let model = isomap().fit(&rows).unwrap();
    assert!(matches!(model.transform(rows.t()), Err(Error::InvalidInput(_))));
    assert_eq!(model.transform(&Array2::<f64>::zeros((0, 3))).unwrap().dim(), (0, 2));
}

#[test]
fn loads_format_version_1() -> Result<(), Error> {
    let model = IsomapModel::from_bytes(include_bytes!("../formats/isomap-v1.isospan"))?;
    let embedded = model.transform(&array![[-2.46093701, 13.42308734, -9.79840671]])?;
    assert_close(&embedded, &array![[-1.27299718, -1.45020534]]);
    Ok(())
}

#[test]
fn loads_format_version_2() -> Result<(), Error> {
    let model = IsomapModel::from_bytes(include_bytes!("../formats/isomap-v2.isospan"))?;
    assert_close(&model.transform(&array![[1.0, 2.0, 3.0]])?, &array![[-0.17968634, -0.78371149]]);
    assert!(model.is_mutual() && model.landmark_error() > 0.0);
    Ok(())
}

#[test]
fn loads_format_version_3() -> Result<(), Error> {
    let model = IsomapModel::from_bytes(include_bytes!("../formats/isomap-v3.isospan"))?;
    assert_close(&model.transform(&array![[1.0, 2.0, 3.0]])?, &array![[1.31035825, 6.27822751]]);
    assert_eq!(model.stress(), Some(0.19147178994307068));
    Ok(())
}

#[test]
fn partial_fit_extends_format_version_1_model() -> Result<(), Error> {
    let mut model = IsomapModel::from_bytes(include_bytes!("../formats/isomap-v1.isospan"))?;
    let row = array![[-2.46093701, 13.42308734, -9.79840671]];
    let before = model.embedding().nrows();
    model.partial_fit(&row)?;
    assert_close(&model.transform(&row)?, &model.embedding().slice(s![before.., ..]).to_owned());
    Ok(())
}

#[test]
fn partial_fit_on_samples_equals_full_fit_and_is_atomic() -> Result<(), Error> {
    let (numbers, bad) = ([0.0, 1.0, 3.0, 7.0, 8.5, -2.0], [f64::NAN]);
    let distance = |a: &f64, b: &f64| (a - b).abs();
    let mut model =
        Isomap::new().neighbors(2).components(1).fit_samples(&numbers[..4], distance)?;
    assert!(model.partial_fit(&bad).is_err());
    model.partial_fit(&numbers[4..])?;
    let line = model.embedding();
    assert_close(&(&line - line[[0, 0]]), &Array2::from_shape_fn((6, 1), |(row, _)| numbers[row]));
    Ok(())
}

#[test]
fn corrupted_model_with_valid_checksum_never_panics() -> Result<(), Error> {
    let rows = make_half_cylinder(12);
    let model = Isomap::new().neighbors(2).landmarks(5).conformal(true).fit(&rows)?;
    let saved = model.to_bytes()?;
    assert_eq!(IsomapModel::from_bytes(&saved)?.transform(&rows)?, model.transform(&rows)?);
    for (offset, byte) in
        (0..saved.len() - 4).flat_map(|offset| [0, 1, 0x7f, 0xff].map(|byte| (offset, byte)))
    {
        let mut bytes = saved[..saved.len() - 4].to_vec();
        bytes[offset] = byte;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        match IsomapModel::from_bytes(&bytes) {
            Ok(model) => drop((
                model.transform(&rows),
                model.residual_variance(),
                model.reconstruction_error(),
                model.geodesic_path(0, 11),
            )),
            Err(error) => assert!(matches!(error, Error::Format(_))),
        }
    }
    Ok(())
}

#[test]
fn default_selects_graph_and_smoothing_averages_out_noise() -> Result<(), Error> {
    let clean = make_half_cylinder(600);
    let noise =
        Array2::from_shape_fn((600, 3), |(row, column)| ((row * 3 + column) as f64).powi(2).sin());
    let noisy = &clean + 0.05 * noise;
    let model = Isomap::new().fit(&noisy)?;
    assert!(model.candidates().len() >= 10);
    let points = model.embedding();
    assert_close(&model.inverse_transform_with(points.view(), 0)?, &noisy);
    let error = |rows: &Array2<f64>| (rows - &clean).pow2().sum();
    assert!(error(&model.inverse_transform_with(points.view(), 40)?) < 0.9 * error(&noisy));
    Ok(())
}
