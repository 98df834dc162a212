//! Loads forged files, for the tests and the fuzzer. Any result except a panic passes.

use isospan::Rows;
use isospan::dictionary::{
    DictionaryFinder, EmpiricalKernelMap, KernelNoveltyDetector, KernelRls, Strategy,
};
use isospan::ndarray::Array2;

/// `file` with its length and checksum corrected, so that the loader reads its body.
pub fn resealed(file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    if let Some(length) = file.len().checked_sub(28) {
        file[16..24].copy_from_slice(&(length as u64).to_le_bytes());
        let (covered, checksum) = file.split_at_mut(24 + length);
        checksum.copy_from_slice(&crc32fast::hash(covered).to_le_bytes());
    }
    file
}

/// Loads `file` as each kind of model, and exercises those that load. Returns whether any did.
pub fn load_and_use(file: &[u8]) -> bool {
    let (finder, model) = (DictionaryFinder::from_bytes(file), KernelRls::from_bytes(file));
    if let Ok(finder) = &finder {
        let (mut finder, rows) = (finder.clone(), make_samples(finder));
        let saved = finder.to_bytes().expect("a loaded finder can be saved");
        DictionaryFinder::from_bytes(&saved).expect("a saved finder can be loaded");
        let _ = (finder.kernel_matrix(), finder.inverse_kernel_matrix());
        let _ = finder.projection_errors(finder.members());
        for strategy in [Strategy::MaxError, Strategy::MeanError { seed: 0 }] {
            let _ = finder.clone().fill(&rows, strategy);
        }
        let _ = finder.add_many(&rows);
        let _ = EmpiricalKernelMap::from(finder).transform(&rows);
    }
    if let Ok(model) = &model
        && model.targets() <= 1000
    {
        let (mut model, rows) = (model.clone(), make_samples(model.finder()));
        let _ = (model.predict_with_std(&rows), model.to_bytes());
        let _ = model.partial_fit(&rows, &Array2::ones((rows.len(), model.targets())));
        let _ = (model.predict_with_std(&rows), model.weights(), model.intercepts());
    }
    let map = EmpiricalKernelMap::from_bytes(file);
    assert_eq!(map.is_ok(), finder.is_ok(), "a map and a finder open the same files");
    if let Ok(mut map) = map {
        let rows = make_samples(map.finder());
        // Ten batches take the stream past the first check of its spread.
        (0..10).for_each(|_| drop(map.partial_fit(&rows)));
        let _ = map.transform(&rows);
        let saved = map.to_bytes().expect("a loaded map can be saved");
        EmpiricalKernelMap::from_bytes(&saved).expect("a saved map can be loaded");
    }
    let detector = KernelNoveltyDetector::from_bytes(file);
    if let Ok(detector) = &detector {
        let (mut detector, rows) = (detector.clone(), make_samples(detector.finder()));
        let _ = (detector.score_samples(&rows), detector.to_bytes());
        let _ = (detector.partial_fit(&rows), detector.find_outliers(&rows));
    }
    finder.is_ok() || model.is_ok() || detector.is_ok()
}

/// Twelve rows with the members' column count, or 3 columns (as in tests/formats) if there are
/// none.
fn make_samples(finder: &DictionaryFinder) -> Rows<'static> {
    let column_count = if finder.is_empty() { 3 } else { finder.members().width() };
    let columns: Vec<u32> = (0..12).map(|row| (row % column_count) as u32).collect();
    let values: Vec<f64> = (0..12).map(|row| 1.5f64.powi(row)).collect();
    Rows::sparse(column_count, Vec::from_iter(0..=12), columns, values).expect("valid rows")
}
