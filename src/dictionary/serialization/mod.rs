//! Serialization. `docs/formats.md` describes the layouts.
//!
//! The factors are saved rather than recomputed, so a loaded model continues with bitwise identical
//! results. Loading validates every value that could cause a panic, and its allocations are
//! proportional to the file size.

mod convert;
mod novelty;
mod regression;
#[cfg(test)]
mod tests;
mod v1;
mod v2;
mod v3;

use std::path::Path;

use convert::LoadedSamples;
pub(crate) use convert::Persist;

use super::finder::DictionaryFinder;
use super::map::EmpiricalKernelMap;
use super::novelty::KernelNoveltyDetector;
use super::regression::KernelRls;
use crate::envelope::write_atomically;
use crate::error::{Error, Result, ensure};
use crate::kernel::evaluate::Evaluate;
use crate::kernel::members::Members;
use crate::kernel::{AnyKernel, Builtin};

/// `description` replaces the one that the model was loaded with.
pub(crate) fn encode<T: Persist<Builtin>>(model: &T, description: &str) -> Result<Vec<u8>> {
    let DictionaryFinder { kernel, members, .. } = model.dictionary();
    let mut saved = copy_state(model)?;
    let dictionary = T::dictionary_mut(&mut saved);
    description.clone_into(&mut dictionary.description);
    dictionary.data = Some(v2::Data {
        kernel: kernel.into(),
        members: save_samples(members),
        retained: save_samples(model.retained_samples().unwrap_or(&Members::default())),
    });
    T::FORMAT.encode(&saved)
}

/// A copy of the model's numeric state: at most three triangular matrices, in vectors of up to
/// twice their size.
fn copy_state<K: AnyKernel, T: Persist<K>>(model: &T) -> Result<T::Latest> {
    let member_count = model.dictionary().len();
    let what = || format!("saving a dictionary of {member_count} members");
    crate::memory::check_memory(20.0 * (member_count as f64).powi(2), what, "free some memory")?;
    Ok(model.to_saved())
}

pub(crate) fn decode<T: Persist<Builtin>>(bytes: &[u8]) -> Result<T> {
    let mut saved = T::read_body(&T::FORMAT.open(bytes)?)?;
    let data = T::dictionary_mut(&mut saved).data.take();
    load_data(data)
        .and_then(|data| T::restore(data, saved))
        .map_err(|error| T::FORMAT.to_load_error(error))
}

/// Encodes the numeric state only, for a pickle that holds the kernel and the samples as Python
/// objects.
#[cfg(feature = "python")]
pub(crate) fn encode_without_samples<K: AnyKernel, T: Persist<K>>(model: &T) -> Result<Vec<u8>> {
    T::FORMAT.encode(&copy_state(model)?)
}

#[cfg(feature = "python")]
pub(crate) fn decode_with_samples<K: crate::kernel::Kernel, T: Persist<K>>(
    bytes: &[u8],
    kernel: K,
    members: Vec<K::Sample>,
    retained: Vec<K::Sample>,
) -> Result<T> {
    let data = LoadedSamples {
        kernel,
        member_count: members.len(),
        members,
        retained_count: retained.len(),
        retained,
    };
    T::restore(data, T::read_body(&T::FORMAT.open(bytes)?)?)
        .map_err(|error| T::FORMAT.to_load_error(error))
}

fn save_samples(samples: &Members) -> v2::Samples {
    v2::Samples { rows: samples.to_stored_rows(), is_exported_sparse: samples.is_sparse() }
}

fn load_data(data: Option<v2::Data>) -> Result<LoadedSamples<Builtin>> {
    let v2::Data { kernel, members, retained } =
        data.ok_or_else(|| Error::Format("it has no kernel or members".into()))?;
    let kernel = Builtin::try_from(kernel)?;
    let member_count = members.rows.len();
    let retained_count = retained.rows.len();
    ensure!(
        member_count == 0 || retained_count == 0 || members.rows.width() == retained.rows.width(),
        Format,
        "its members and its retained samples have different column counts"
    );
    let members = load_samples(&kernel, &members)?;
    let retained = load_samples(&kernel, &retained)?;
    Ok(LoadedSamples { kernel, members, member_count, retained, retained_count })
}

fn load_samples(kernel: &Builtin, saved: &v2::Samples) -> Result<Members> {
    let v2::Samples { rows, is_exported_sparse } = saved;
    if rows.is_empty() {
        return Ok(Members::default());
    }
    let is_exportable =
        if *is_exported_sparse { rows.width() < u32::MAX as usize } else { !rows.is_sparse() };
    ensure!(is_exportable, Format, "the storage of its samples does not match their sparse flag");
    kernel.check(&Members::default(), rows, 0..rows.len())?;
    let mut samples = Members::empty(rows.width(), *is_exported_sparse, rows.is_sparse());
    (0..rows.len()).try_for_each(|row| kernel.push(&mut samples, rows, row))?;
    Ok(samples)
}

macro_rules! persistence {
    ($model:ident) => {
        impl $model<Builtin> {
            /// Serializes all state except the [`Control`](crate::Control), with a version and a
            /// checksum.
            pub fn to_bytes(&self) -> Result<Vec<u8>> {
                encode(self, &self.dictionary().description)
            }

            /// Deserializes the output of [`to_bytes`](Self::to_bytes). Corrupt bytes, another kind
            /// of model or a newer version give [`Error::Format`].
            pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
                decode(bytes)
            }

            /// Writes [`to_bytes`](Self::to_bytes) to a file, which Python reads too. A failure
            /// leaves an existing file unchanged.
            pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
                write_atomically(path.as_ref(), &self.to_bytes()?)
            }

            /// Reads a file that either language saved.
            pub fn load(path: impl AsRef<Path>) -> Result<Self> {
                Self::from_bytes(&std::fs::read(path)?)
            }
        }
    };
}
persistence!(DictionaryFinder);
persistence!(EmpiricalKernelMap);
persistence!(KernelNoveltyDetector);
persistence!(KernelRls);
