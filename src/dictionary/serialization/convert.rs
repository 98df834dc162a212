//! The `Persist` trait, and its implementations for the finder and the map.

use serde::Serialize;

use super::{v1, v2, v3};
use crate::dictionary::finder::{DictionaryFinder, MemberState, Span};
use crate::dictionary::kernel_scale::Automatic;
use crate::dictionary::map::EmpiricalKernelMap;
use crate::dictionary::spread_monitor::{ColumnSums, SpreadMonitor};
use crate::envelope::{Body, Format};
use crate::error::{Result, ensure};
use crate::kernel::AnyKernel;
use crate::linalg::ldl::Ldl;

const DICTIONARY: Format = Format { tag: *b"DICT", name: "dictionary", version: 3 };

/// A model that is saved as its kernel, its samples, and the numeric state derived from them.
pub(crate) trait Persist<K: AnyKernel>: Sized {
    const FORMAT: Format;
    type Latest: Serialize;

    /// Reads `body`, and migrates it to the latest version.
    fn read_body(body: &Body<'_>) -> Result<Self::Latest>;
    fn dictionary(&self) -> &DictionaryFinder<K>;
    #[cfg(feature = "python")]
    fn automatic(&self) -> Automatic;
    /// The samples that the model retains in addition to its members.
    fn retained_samples(&self) -> Option<&K::Members>;
    /// The saved form, without the kernel and the samples.
    fn to_saved(&self) -> Self::Latest;
    fn dictionary_mut(saved: &mut Self::Latest) -> &mut v2::Dictionary;
    fn restore(data: LoadedSamples<K>, saved: Self::Latest) -> Result<Self>;
}

/// A kernel, with samples that have passed its `check`.
pub(crate) struct LoadedSamples<K: AnyKernel> {
    pub kernel: K,
    pub members: K::Members,
    pub member_count: usize,
    pub retained: K::Members,
    pub retained_count: usize,
}

pub(super) fn is_positive(value: f64) -> bool {
    value > 0.0 && value.is_finite()
}

pub(super) fn are_finite(values: &[f64]) -> bool {
    values.iter().all(|value| value.is_finite())
}

/// The number of entries below the diagonal of a `size` by `size` matrix, or `None` on overflow.
pub(super) fn count_below_diagonal(size: usize) -> Option<usize> {
    size.checked_mul(size.saturating_sub(1)).map(|twice| twice / 2)
}

impl v2::Factor {
    pub(super) fn from_live(factor: &Ldl) -> Self {
        let mut lower = Vec::with_capacity(factor.len() * factor.len() / 2);
        (0..factor.len()).for_each(|row| lower.extend(factor.row(row)));
        Self { pivots: factor.pivots().to_vec(), lower }
    }

    pub(super) fn restore(self, member_count: usize) -> Result<Ldl> {
        ensure!(
            self.pivots.len() == member_count
                && count_below_diagonal(member_count) == Some(self.lower.len()),
            Format,
            "the size of its factor does not match its {member_count} members"
        );
        ensure!(
            self.pivots.iter().all(|&pivot| is_positive(pivot)) && are_finite(&self.lower),
            Format,
            "its factor is not positive definite"
        );
        let what = || format!("loading a dictionary of {member_count} members");
        crate::memory::check_memory(16.0 * self.lower.len() as f64, what, "free some memory")?;
        let mut factor = Ldl::default();
        let mut lower = self.lower.into_iter();
        for (row, pivot) in self.pivots.into_iter().enumerate() {
            factor.push(lower.by_ref().take(row), pivot);
        }
        Ok(factor)
    }
}

impl v2::Dictionary {
    pub(super) fn from_live<K: AnyKernel>(
        finder: &DictionaryFinder<K>,
        automatic: Automatic,
    ) -> Self {
        let entry =
            |member: &MemberState| [member.norm, member.inverse_diagonal, member.update_magnitude];
        Self {
            data: None,
            max_size: finder.max_size,
            tolerance: finder.tolerance,
            factor: v2::Factor::from_live(finder.span.factor()),
            entries: finder.span.members().iter().map(entry).collect(),
            automatic_kernel: automatic.kernel,
            automatic_tolerance: automatic.tolerance,
            description: finder.description.clone(),
        }
    }

    pub(super) fn automatic(&self) -> Automatic {
        Automatic {
            kernel: self.automatic_kernel,
            tolerance: self.automatic_tolerance,
            size: false,
        }
    }

    /// `member_count` must be the number of samples in `members`.
    pub(super) fn restore<K: AnyKernel>(
        self,
        kernel: K,
        members: K::Members,
        member_count: usize,
    ) -> Result<DictionaryFinder<K>> {
        ensure!(member_count <= self.max_size, Format, "it has more members than its max_size");
        ensure!(
            self.entries.len() == member_count
                && self.entries.iter().flatten().all(|&x| is_positive(x)),
            Format,
            "its strengths do not match its members"
        );
        let state = |[norm, inverse_diagonal, update_magnitude]: [f64; 3]| MemberState {
            norm,
            inverse_diagonal,
            update_magnitude,
        };
        let states = self.entries.into_iter().map(state).collect();
        let span = Span::from_parts(self.factor.restore(member_count)?, states);
        let empty = DictionaryFinder::new(kernel, self.max_size, self.tolerance)?;
        Ok(DictionaryFinder { members, span, description: self.description, ..empty })
    }
}

impl v3::Spread {
    fn from_live(monitor: &SpreadMonitor) -> Self {
        let columns = monitor.columns.iter().map(|column| (column.origin, column.sums)).collect();
        Self { fitted_count: monitor.fitted_count, added_count: monitor.added_count, columns }
    }

    /// No value can cause a panic: the map discards `columns` if their number is wrong.
    fn restore(self) -> SpreadMonitor {
        let columns = self.columns.into_iter().map(|(origin, sums)| ColumnSums { origin, sums });
        let Self { fitted_count, added_count, .. } = self;
        SpreadMonitor { fitted_count, added_count, columns: columns.collect() }
    }
}

fn read_dictionary(body: &Body<'_>) -> Result<v3::Dictionary> {
    match body.version {
        1 => Ok(v2::Dictionary::from(body.read::<v1::Dictionary>()?).into()),
        2 => Ok(body.read::<v2::Dictionary>()?.into()),
        _ => body.read(),
    }
}

impl<K: AnyKernel> Persist<K> for DictionaryFinder<K> {
    const FORMAT: Format = DICTIONARY;
    type Latest = v3::Dictionary;

    fn read_body(body: &Body<'_>) -> Result<v3::Dictionary> {
        read_dictionary(body)
    }

    fn dictionary(&self) -> &Self {
        self
    }

    #[cfg(feature = "python")]
    fn automatic(&self) -> Automatic {
        Automatic::default()
    }

    fn retained_samples(&self) -> Option<&K::Members> {
        None
    }

    fn to_saved(&self) -> v3::Dictionary {
        v2::Dictionary::from_live(self, Automatic::default()).into()
    }

    fn dictionary_mut(saved: &mut v3::Dictionary) -> &mut v2::Dictionary {
        &mut saved.base
    }

    fn restore(data: LoadedSamples<K>, saved: v3::Dictionary) -> Result<Self> {
        saved.base.restore(data.kernel, data.members, data.member_count)
    }
}

impl<K: AnyKernel> Persist<K> for EmpiricalKernelMap<K> {
    const FORMAT: Format = DICTIONARY;
    type Latest = v3::Dictionary;

    fn read_body(body: &Body<'_>) -> Result<v3::Dictionary> {
        read_dictionary(body)
    }

    fn dictionary(&self) -> &DictionaryFinder<K> {
        &self.finder
    }

    #[cfg(feature = "python")]
    fn automatic(&self) -> Automatic {
        self.automatic
    }

    fn retained_samples(&self) -> Option<&K::Members> {
        Some(&self.buffer)
    }

    fn to_saved(&self) -> v3::Dictionary {
        let spread = self.spread.as_ref().map(v3::Spread::from_live);
        v3::Dictionary { base: v2::Dictionary::from_live(&self.finder, self.automatic), spread }
    }

    fn dictionary_mut(saved: &mut v3::Dictionary) -> &mut v2::Dictionary {
        &mut saved.base
    }

    fn restore(data: LoadedSamples<K>, saved: v3::Dictionary) -> Result<Self> {
        let automatic = saved.base.automatic();
        let finder = saved.base.restore(data.kernel, data.members, data.member_count)?;
        let spread = saved.spread.map(v3::Spread::restore);
        Ok(Self { finder, automatic, buffer: data.retained, spread })
    }
}
