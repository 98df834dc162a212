//! The dictionary through the crate's public interface.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use isospan::dictionary::{
    DictionaryFinder, EmpiricalKernelMap, KernelNoveltyDetector, KernelRls, Strategy,
};
use isospan::kernel::{self, Builtin, Kernel};
use isospan::ndarray::{Array2, array, s};
use isospan::{Control, Error, Result};
use proptest::collection::vec;
use proptest::prelude::{ProptestConfig, prop_assert_eq, proptest};
use proptest::test_runner::RngSeed;

use crate::forged;

const FINDER: &[u8] = include_bytes!("../formats/dictionary-v1.isospan");
const SPARSE_FINDER: &[u8] = include_bytes!("../formats/dictionary-sparse-v1.isospan");
const REGRESSION: &[u8] = include_bytes!("../formats/kernel-rls-v1.isospan");
const MAP: &[u8] = include_bytes!("../formats/kernel-map-v2.isospan");
const BUFFERING_MAP: &[u8] = include_bytes!("../formats/kernel-map-waiting-v2.isospan");
const TRACKER: &[u8] = include_bytes!("../formats/kernel-rls-v2.isospan");
const ENGEL: &[u8] = include_bytes!("../formats/kernel-rls-engel-v2.isospan");
const MAP_V3: &[u8] = include_bytes!("../formats/kernel-map-v3.isospan");
const TRACKER_V3: &[u8] = include_bytes!("../formats/kernel-rls-v3.isospan");
const DETECTOR: &[u8] = include_bytes!("../formats/novelty-v1.isospan");

fn make_rows(rows: usize, columns: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| (i as f64 * (j as f64 + 2.1).sqrt()).fract())
}

fn dot(a: &[i8; 4], b: &[i8; 4]) -> i128 {
    a.iter().zip(b).map(|(&a, &b)| i128::from(a * b)).sum()
}

/// The determinant of the rows' Gram matrix, by fraction-free elimination.
fn gram_determinant(rows: &[[i8; 4]]) -> i128 {
    let mut gram =
        Array2::from_shape_fn((rows.len(), rows.len()), |(i, j)| dot(&rows[i], &rows[j]));
    let mut pivot = 1;
    while !gram.is_empty() && pivot != 0 {
        let size = gram.nrows() - 1;
        let reduced = |(i, j)| {
            (gram[(0, 0)] * gram[(i + 1, j + 1)] - gram[(i + 1, 0)] * gram[(0, j + 1)]) / pivot
        };
        (gram, pivot) = (Array2::from_shape_fn((size, size), reduced), gram[(0, 0)]);
    }
    pivot
}

/// The admission rule for the linear kernel and a tiny tolerance, in exact arithmetic.
fn add_with_exact_arithmetic(members: &mut Vec<[i8; 4]>, max_size: usize, sample: [i8; 4]) -> bool {
    let (old, new) =
        (gram_determinant(members), gram_determinant(&[members.as_slice(), &[sample]].concat()));
    if members.len() == max_size {
        // The error is new / old, and the strength of a member is old / (the volume without it).
        let without =
            |index: usize| gram_determinant(&[&members[..index], &members[index + 1..]].concat());
        let weakest = (0..max_size).min_by_key(|&index| -without(index)).expect("members");
        if new * without(weakest) <= old * old {
            return false;
        }
        members.remove(weakest);
    }
    members.extend((new > 0).then_some(sample));
    new > 0
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        cases: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn builtin_and_custom_kernels_match_exact_arithmetic(
        samples in vec([-2i8..3, -1i8..2, 0i8..2, 0i8..3], 1..60),
        max_size in 2usize..6,
        split_index in 0usize..60,
    ) {
        let mut members = Vec::new();
        let expected: Vec<bool> = samples.iter().map(|&x| add_with_exact_arithmetic(&mut members, max_size, x)).collect();

        let closure = kernel::from_fn(|a, b| dot(a, b) as f64);
        let mut custom = DictionaryFinder::new(closure, max_size, 1e-9)?;
        let (head, tail) = samples.split_at(split_index.min(samples.len()));
        prop_assert_eq!(&[custom.add_many(head)?, custom.add_many(tail)?].concat(), &expected);
        prop_assert_eq!(custom.members(), &members);

        let mut builtin = DictionaryFinder::new(Builtin::linear(), max_size, 1e-9)?;
        for (sample, is_admitted) in samples.iter().zip(expected) {
            prop_assert_eq!(builtin.add(&sample.map(f64::from))?, is_admitted);
        }
    }
}

#[test]
fn any_layout_gives_the_same_model() -> Result<()> {
    let rows = make_rows(300, 4);
    let by_columns = rows.t().as_standard_layout().into_owned().reversed_axes();
    let mut models = [(); 3].map(|()| KernelRls::new(Builtin::rbf(2.0), 30, 1e-3).expect("valid"));
    models[0].partial_fit(&rows, rows.slice(s![.., ..1]))?;
    models[1].partial_fit(&by_columns, by_columns.slice(s![.., ..1]))?;
    by_columns.outer_iter().try_for_each(|row| models[2].update(&row, row[0]))?;
    assert!(models.iter().all(|model| model.weights() == models[0].weights()));
    assert_eq!(models[0].predict(&rows)?[(7, 0)], models[2].predict_one(&rows.row(7))?);
    Ok(())
}

#[test]
fn default_stream_is_independent_of_batch_size_and_dtype() -> Result<()> {
    let rows_f32 = make_rows(1100, 3).mapv(|value| value as f32);
    let rows = rows_f32.mapv(f64::from);
    let mut batched = KernelRls::builder().max_size(20).automatic_forgetting().build()?;
    let mut sequential = batched.clone();
    batched.partial_fit(&rows_f32, rows.slice(s![.., ..1]))?;
    rows.outer_iter().try_for_each(|row| sequential.update(&row, row[0]))?;
    assert_eq!(batched.to_bytes()?, sequential.to_bytes()?);
    assert!((sequential.predict_one(&[0.4, 0.5, 0.6])? - 0.4).abs() < 0.05);
    Ok(())
}

#[test]
fn invalid_kernel_value_rolls_back_the_batch() -> Result<()> {
    let kernel = kernel::from_fn(|a: &f64, b: &f64| (-(a - b).powi(2)).exp());
    let mut finder = DictionaryFinder::new(kernel, 50, 1e-3)?;
    let mut model = KernelRls::builder().kernel(kernel).build()?;
    finder.add(&0.5)?;
    model.update(&0.5, 2.0)?;
    let samples: Vec<f64> = (0..40).map(f64::from).chain([f64::NAN]).collect();
    assert!(matches!(finder.add_many(&samples), Err(Error::InvalidInput(_))));
    let result = model.partial_fit(&samples, &Array2::ones((41, 1)));
    assert!(matches!(result, Err(Error::InvalidInput(_))));
    assert_eq!(finder.members(), [0.5]);
    assert_eq!(model.finder().members(), [0.5]);
    assert_eq!(model.predict_one(&7.0)?, 2.0);
    Ok(())
}

#[test]
fn errors_are_typed_and_change_nothing() -> Result<()> {
    assert!(matches!(
        DictionaryFinder::new(Builtin::rbf(-1.0), 5, 0.1),
        Err(Error::InvalidParameter(_))
    ));
    assert!(matches!(DictionaryFinder::load("no such file"), Err(Error::Io(_))));
    let mut map = EmpiricalKernelMap::new(Builtin::linear(), 5, 1e-3)?;
    map.fit(&array![[2.0, 0.0]], Strategy::MaxError)?;
    assert!(matches!(
        map.fit(&array![[f64::NAN]], Strategy::MaxError),
        Err(Error::InvalidInput(_))
    ));
    assert_eq!(map.transform(&array![[3.0, 4.0]])?, array![[3.0]]);
    Ok(())
}

#[test]
fn a_callback_can_cancel() -> Result<()> {
    let control = Control::new().on_progress(|_| Err(Error::Cancelled));
    let mut finder = DictionaryFinder::default().with_control(control);
    assert!(matches!(finder.add_many(make_rows(9, 2)), Err(Error::Cancelled)));
    assert!(finder.is_empty());
    Ok(())
}

#[test]
fn a_failing_kernel_leaves_a_prefix() -> Result<()> {
    struct Failing(AtomicUsize);
    impl Kernel for Failing {
        type Sample = usize;
        fn value(&self, a: &usize, b: &usize) -> Result<f64> {
            match self.0.fetch_add(1, Relaxed) {
                500 => Err(Error::Callback("kernel failed".into())),
                _ => Ok(f64::from(a == b)),
            }
        }
    }
    let (samples, mut finder) =
        (Vec::from_iter(0..99), DictionaryFinder::new(Failing(0.into()), 99, 0.1)?);
    assert_eq!(
        finder.add_many(&samples).expect_err("the kernel fails on call 500").to_string(),
        "kernel failed"
    );
    assert!(!finder.is_empty() && samples.starts_with(finder.members()));
    finder.add_many(&samples)?;
    assert_eq!(finder.members(), samples);
    Ok(())
}

#[test]
fn files_that_python_saved_open_and_save_to_the_same_bytes() -> Result<()> {
    let (finder, model) =
        (DictionaryFinder::from_bytes(FINDER)?, KernelRls::from_bytes(REGRESSION)?);
    assert_eq!((finder.kernel(), finder.len()), (&Builtin::rbf(0.5).offset(0.25), 5));
    assert_eq!(EmpiricalKernelMap::from_bytes(MAP_V3)?.to_bytes()?, MAP_V3);
    assert_eq!(KernelRls::from_bytes(TRACKER_V3)?.to_bytes()?, TRACKER_V3);
    assert_eq!(KernelNoveltyDetector::from_bytes(DETECTOR)?.to_bytes()?, DETECTOR);
    assert!(DictionaryFinder::from_bytes(SPARSE_FINDER)?.members().is_sparse());

    let directory = tempfile::tempdir()?;
    model.save(directory.path().join("model"))?;
    assert_eq!(KernelRls::load(directory.path().join("model"))?.weights(), model.weights());
    Ok(())
}

#[test]
fn files_of_each_version_open_and_keep_learning() {
    let older = [FINDER, SPARSE_FINDER, REGRESSION, MAP, BUFFERING_MAP, TRACKER, ENGEL];
    assert!(older.into_iter().chain([MAP_V3, TRACKER_V3, DETECTOR]).all(forged::load_and_use));
}
