//! Serialization of `KernelNoveltyDetector`.

use super::convert::{LoadedSamples, Persist, are_finite};
use super::{v2, v3};
use crate::dictionary::finder::DictionaryFinder;
use crate::dictionary::novelty::{KernelNoveltyDetector, NoveltySettings, Scorer, TrainingSample};
use crate::envelope::{Body, Format};
use crate::error::{Result, ensure};
use crate::kernel::AnyKernel;

impl<K: AnyKernel> Persist<K> for KernelNoveltyDetector<K> {
    const FORMAT: Format = Format { tag: *b"NOVL", name: "novelty detector", version: 1 };
    type Latest = v3::Novelty;

    fn read_body(body: &Body<'_>) -> Result<v3::Novelty> {
        body.read()
    }

    fn dictionary(&self) -> &DictionaryFinder<K> {
        &self.finder
    }

    #[cfg(feature = "python")]
    fn automatic(&self) -> crate::dictionary::kernel_scale::Automatic {
        self.automatic
    }

    fn retained_samples(&self) -> Option<&K::Members> {
        Some(&self.training.samples)
    }

    fn to_saved(&self) -> v3::Novelty {
        v3::Novelty {
            dictionary: v2::Dictionary::from_live(&self.finder, self.automatic),
            contamination: self.settings.contamination,
            seed: self.settings.seed,
            factor: v2::Factor::from_live(&self.scorer.factor),
            baseline: self.scorer.baseline,
            offset: self.offset,
            keys: self.training.keys.clone(),
            max_key: self.training.max_key,
            sample_count: self.training.sample_count,
        }
    }

    fn dictionary_mut(saved: &mut v3::Novelty) -> &mut v2::Dictionary {
        &mut saved.dictionary
    }

    fn restore(data: LoadedSamples<K>, saved: v3::Novelty) -> Result<Self> {
        let v3::Novelty {
            contamination, seed, baseline, offset, keys, max_key, sample_count, ..
        } = saved;
        let retained_count = data.retained_count;
        ensure!(
            keys.len() == retained_count
                && (retained_count == 0) == (sample_count == 0)
                && data.member_count <= retained_count,
            Format,
            "its keys and its members do not match its {retained_count} retained samples"
        );
        ensure!(are_finite(&[baseline, offset]), Format, "its threshold is not finite");
        let automatic = saved.dictionary.automatic();
        let finder = saved.dictionary.restore(data.kernel, data.members, data.member_count)?;
        Ok(Self {
            scorer: Scorer { factor: saved.factor.restore(data.member_count)?, baseline },
            offset,
            training: TrainingSample { samples: data.retained, keys, max_key, sample_count },
            ..Self::unfitted(finder, automatic, NoveltySettings { contamination, seed })?
        })
    }
}
