//! User-defined kernels on user-defined sample types.

use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2};

use super::evaluate::{Evaluate, Plan};
use crate::error::{Result, ensure};
use crate::simd::tiles::{Block, LANES, flat_mut};

/// A symmetric similarity between samples of any type. For a closure, see [`from_fn`].
///
/// Only [`value`](Self::value) is required. A value that is not finite is reported as an error.
///
/// ```
/// use isospan::dictionary::DictionaryFinder;
/// use isospan::kernel::Kernel;
///
/// /// The number of positions at which two words agree.
/// struct Matches;
///
/// impl Kernel for Matches {
///     type Sample = &'static str;
///
///     fn value(&self, a: &&str, b: &&str) -> isospan::Result<f64> {
///         Ok(a.chars().zip(b.chars()).filter(|(a, b)| a == b).count() as f64)
///     }
/// }
///
/// let mut finder = DictionaryFinder::new(Matches, 10, 1e-6)?;
/// finder.add_many(&["cat", "cot", "bat", "bot"])?;
/// assert_eq!(finder.members(), ["cat", "cot", "bat"]); // bot = cot + bat - cat
/// # Ok::<(), isospan::Error>(())
/// ```
pub trait Kernel: Sync {
    /// What the kernel compares.
    type Sample: Clone + Send + Sync;

    /// k(a, b). Wrap an error of your own in [`Error::Callback`](crate::Error::Callback).
    fn value(&self, a: &Self::Sample, b: &Self::Sample) -> Result<f64>;

    /// Writes k(a\[i\], b\[j\]) at `(i, j)`. Override it if a block is cheaper than its pairs.
    fn values(
        &self,
        a: &[&Self::Sample],
        b: &[Self::Sample],
        mut out: ArrayViewMut2<'_, f64>,
    ) -> Result<()> {
        for ((i, j), value) in out.indexed_iter_mut() {
            *value = self.value(a[i], &b[j])?;
        }
        Ok(())
    }

    /// Writes k(x, x) for each sample.
    fn self_values(&self, samples: &[&Self::Sample], out: &mut [f64]) -> Result<()> {
        for (sample, value) in samples.iter().zip(out) {
            *value = self.value(sample, sample)?;
        }
        Ok(())
    }

    /// The preferred length of `a` in [`values`](Self::values), up to 1,024.
    fn block_size(&self) -> usize {
        8
    }

    /// Whether to call the kernel from several threads at once.
    fn is_parallel(&self) -> bool {
        true
    }

    /// The copy of a sample that is stored. Override it if a clone shares data that may change.
    fn keep(&self, sample: &Self::Sample) -> Result<Self::Sample> {
        Ok(sample.clone())
    }
}

/// Makes a [`Kernel`] of a closure.
///
/// ```
/// use isospan::{dictionary::DictionaryFinder, kernel};
///
/// let shared_bits = kernel::from_fn(|a: &u32, b: &u32| f64::from((a & b).count_ones()));
/// let mut finder = DictionaryFinder::new(shared_bits, 32, 1e-6)?;
/// assert_eq!(finder.add_many(&[0b01, 0b10, 0b11])?, [true, true, false]);
/// # Ok::<(), isospan::Error>(())
/// ```
pub fn from_fn<T, F: Fn(&T, &T) -> f64>(function: F) -> FromFn<T, F> {
    FromFn(function, PhantomData)
}

/// The kernel that [`from_fn`] returns.
#[derive(Clone, Copy, Debug)]
pub struct FromFn<T, F>(F, PhantomData<fn(&T)>);

impl<T: Clone + Send + Sync, F: Fn(&T, &T) -> f64 + Sync> Kernel for FromFn<T, F> {
    type Sample = T;

    fn value(&self, a: &T, b: &T) -> Result<f64> {
        Ok(self.0(a, b))
    }
}

fn require_finite(value: f64, row: usize) -> Result<f64> {
    ensure!(
        value.is_finite(),
        InvalidInput,
        "the kernel returned {value} for row {row}; its values must be finite"
    );
    Ok(value)
}

impl<K: Kernel> Evaluate for K {
    type Batch<'a>
        = &'a [K::Sample]
    where
        K: 'a;
    type Members = Vec<K::Sample>;

    fn validate(&self) -> Result<()> {
        Ok(())
    }

    fn count(batch: &&[K::Sample]) -> usize {
        batch.len()
    }

    fn plan(&self, _: &Self::Members) -> Plan {
        let rows = self.block_size().clamp(1, 1024);
        Plan { rows, cost: 1000, divisible: rows <= 8, parallel: self.is_parallel() }
    }

    fn rounding_factor(&self, _: &Self::Members) -> f64 {
        1.0
    }

    fn can_fail_in_evaluation(&self) -> bool {
        true
    }

    fn check(&self, _: &Self::Members, _: &&[K::Sample], _: Range<usize>) -> Result<()> {
        Ok(())
    }

    fn diagonal(&self, batch: &&[K::Sample], rows: &[usize], out: &mut [f64]) -> Result<()> {
        let samples: Vec<_> = rows.iter().map(|&row| &batch[row]).collect();
        self.self_values(&samples, out)?;
        rows.iter().zip(out).try_for_each(|(&row, value)| require_finite(*value, row).map(drop))
    }

    fn block(
        &self,
        members: &Self::Members,
        columns: Range<usize>,
        batch: &&[K::Sample],
        rows: &[usize],
        out: &mut Block,
    ) -> Result<()> {
        if rows.is_empty() || columns.is_empty() {
            return Ok(());
        }
        let samples: Vec<_> = rows.iter().map(|&row| &batch[row]).collect();
        let mut values = Array2::zeros((rows.len(), columns.len()));
        self.values(&samples, &members[columns.clone()], values.view_mut())?;
        for ((i, j), &value) in values.indexed_iter() {
            flat_mut(out.row_mut(i))[columns.start + j] = require_finite(value, rows[i])?;
        }
        if columns.end == members.len() {
            let padding = columns.end..columns.end.next_multiple_of(LANES);
            (0..rows.len())
                .for_each(|offset| flat_mut(out.row_mut(offset))[padding.clone()].fill(0.0));
        }
        Ok(())
    }

    fn push(&self, members: &mut Self::Members, batch: &&[K::Sample], row: usize) -> Result<()> {
        members.push(self.keep(&batch[row])?);
        Ok(())
    }

    fn push_borrowed(
        &self,
        members: &mut Self::Members,
        batch: &&[K::Sample],
        row: usize,
    ) -> Result<()> {
        members.push(batch[row].clone());
        Ok(())
    }

    fn remove(members: &mut Self::Members, index: usize) {
        members.remove(index);
    }

    fn as_batch<'a>(members: &'a Self::Members) -> &'a [K::Sample]
    where
        K: 'a,
    {
        members
    }
}
