//! Serialization of `KernelRls`.

use super::convert::{LoadedSamples, Persist, are_finite, count_below_diagonal, is_positive};
use super::{v1, v2, v3};
use crate::dictionary::finder::DictionaryFinder;
use crate::dictionary::kernel_scale::KernelScale;
use crate::dictionary::regression::KernelRls;
use crate::dictionary::regression::covariance::Covariance;
use crate::dictionary::regression::forgetting::Alternative;
use crate::dictionary::regression::least_squares::LeastSquares;
use crate::dictionary::regression::noise::NoiseScale;
use crate::dictionary::regression::outlier_gate::OutlierGate;
use crate::dictionary::regression::posterior::Posterior;
use crate::dictionary::regression::reservoir::Reservoir;
use crate::dictionary::regression::schedule::RefitSchedule;
use crate::dictionary::regression::settings::{MAX_TARGETS, Settings};
use crate::dictionary::regression::state::{Learner, State};
use crate::envelope::{Body, Format};
use crate::error::{Error, Result, ensure};
use crate::kernel::AnyKernel;

impl<K: AnyKernel> Persist<K> for KernelRls<K> {
    const FORMAT: Format = Format { tag: *b"KRLS", name: "kernel regression", version: 3 };
    type Latest = v3::Regression;

    fn read_body(body: &Body<'_>) -> Result<v3::Regression> {
        match body.version {
            1 => v2::Regression::try_from(body.read::<v1::Regression>()?)
                .map(Into::into)
                .map_err(|error| <Self as Persist<K>>::FORMAT.to_load_error(error)),
            2 => Ok(body.read::<v2::Regression>()?.into()),
            _ => body.read(),
        }
    }

    fn dictionary(&self) -> &DictionaryFinder<K> {
        &self.finder
    }

    #[cfg(feature = "python")]
    fn automatic(&self) -> crate::dictionary::kernel_scale::Automatic {
        self.automatic
    }

    fn retained_samples(&self) -> Option<&K::Members> {
        self.reservoir.as_ref().map(|reservoir| &reservoir.samples)
    }

    fn to_saved(&self) -> v3::Regression {
        let state = &self.state;
        let reservoir = self.reservoir.as_ref();
        let base = v2::Regression {
            dictionary: v2::Dictionary::from_live(&self.finder, self.automatic),
            fixed_alpha: self.settings.alpha,
            forgetting: self.settings.forgetting,
            fit_intercept: self.settings.fit_intercept,
            alpha: state.alpha,
            sample_count: state.sample_count,
            scale_log: state.kernel_scale.mean_log,
            scale_count: state.kernel_scale.count,
            noise: save_noise(&state.noise),
            learner: save_learner(state),
            reservoir: reservoir.map(|reservoir| v2::Reservoir {
                targets: reservoir.targets.clone(),
                weights: reservoir.weights.clone(),
                checked_at: reservoir.schedule.checked_at,
            }),
        };
        let OutlierGate { moments, count, streak } = state.outliers.clone();
        v3::Regression {
            base,
            automatic_size: self.automatic.size,
            mean_weight: state.mean_weight,
            excess_noise: state.excess_noise,
            outliers: v3::Outliers { moments, count, streak },
            bank: self.settings.is_forgetting_automatic.then(|| save_bank(state)),
            refits: reservoir.map(|Reservoir { indices, errors, schedule, .. }| v3::Refits {
                indices: indices.clone(),
                errors: errors.clone(),
                is_warming_up: schedule.is_warming_up,
                credit: schedule.credit,
                reference_errors: schedule.reference_errors.clone(),
            }),
        }
    }

    fn dictionary_mut(saved: &mut v3::Regression) -> &mut v2::Dictionary {
        &mut saved.base.dictionary
    }

    fn restore(data: LoadedSamples<K>, saved: v3::Regression) -> Result<Self> {
        let v3::Regression {
            base,
            automatic_size,
            mean_weight,
            excess_noise,
            outliers,
            bank,
            refits,
        } = saved;
        let member_count = data.member_count;
        let target_count = base.noise.len();
        check_counts(&base, member_count)?;
        ensure!(
            is_positive(mean_weight) && are_nonnegative(&[excess_noise]),
            Format,
            "its mean weight or its excess noise is out of range"
        );
        let settings = Settings {
            alpha: base.fixed_alpha,
            forgetting: base.forgetting,
            is_forgetting_automatic: bank.is_some(),
            fit_intercept: base.fit_intercept,
        };
        let mut automatic = base.dictionary.automatic();
        automatic.size = automatic_size;
        let finder = base.dictionary.restore(data.kernel, data.members, member_count)?;
        let mut model = Self::unfitted(finder, automatic, settings)?;
        let state = &mut model.state;
        state.learner = load_learner(base.learner, settings, member_count, target_count)?;
        state.alpha = base.alpha;
        state.sample_count = base.sample_count;
        state.kernel_scale = KernelScale { mean_log: base.scale_log, count: base.scale_count };
        state.noise = load_noise(base.noise)?;
        state.mean_weight = mean_weight;
        state.excess_noise = excess_noise;
        state.outliers = load_outliers(outliers, target_count)?;
        if let Some(bank) = bank {
            load_bank(bank, state, settings, member_count)?;
        }
        let load = |saved| load_reservoir(saved, data.retained, data.retained_count, state);
        model.reservoir = base.reservoir.zip(refits).map(load).transpose()?;
        Ok(model)
    }
}

fn are_nonnegative(values: &[f64]) -> bool {
    values.iter().all(|&value| value >= 0.0 && value.is_finite())
}

fn save_noise(noise: &[NoiseScale]) -> Vec<v2::Noise> {
    let save =
        |&NoiseScale { mean, count, outlier_streak }| v2::Noise { mean, count, outlier_streak };
    noise.iter().map(save).collect()
}

fn load_noise(saved: Vec<v2::Noise>) -> Result<Vec<NoiseScale>> {
    let load = |v2::Noise { mean, count, outlier_streak }| {
        ensure!(mean >= 0.0 && count >= 0.0, Format, "its noise is out of range");
        Ok(NoiseScale { mean, count, outlier_streak })
    };
    saved.into_iter().map(load).collect()
}

fn load_outliers(saved: v3::Outliers, target_count: usize) -> Result<OutlierGate> {
    let v3::Outliers { moments, count, streak } = saved;
    ensure!(
        [0, target_count].contains(&moments.len())
            && moments.iter().all(|&[mean, variance]| mean.is_finite() && variance >= 0.0)
            && are_nonnegative(&[count]),
        Format,
        "the moments of its {target_count} targets are out of range"
    );
    Ok(OutlierGate { moments, count, streak })
}

fn save_bank(state: &State) -> v3::Bank {
    let save = |other: &Alternative| v3::Alternative {
        forgetting: other.forgetting,
        loss: other.loss,
        noise: save_noise(&other.noise),
        learner: save_posterior(&other.posterior),
    };
    let alternatives = state.alternatives.iter().map(save).collect();
    v3::Bank { forgetting: state.forgetting, loss: state.loss, alternatives }
}

fn load_bank(
    saved: v3::Bank,
    state: &mut State,
    settings: Settings,
    member_count: usize,
) -> Result<()> {
    let target_count = state.noise.len();
    let check = |forgetting: f64, loss: f64| {
        ensure!(are_nonnegative(&[loss]), Format, "the loss of a forgetting rate is {loss}");
        Settings { forgetting, ..settings }.validate()
    };
    check(saved.forgetting, saved.loss)?;
    state.forgetting = saved.forgetting;
    state.loss = saved.loss;
    for v3::Alternative { forgetting, loss, noise, learner } in saved.alternatives {
        check(forgetting, loss)?;
        match load_learner(learner, settings, member_count, target_count)? {
            Learner::Gaussian(posterior)
                if noise.len() == target_count && state.sample_count > 0 =>
            {
                state.alternatives.push(Alternative::new(
                    forgetting,
                    loss,
                    posterior,
                    load_noise(noise)?,
                ));
            }
            _ => return Err(Error::Format("its filters do not match its targets".into())),
        }
    }
    Ok(())
}

fn check_counts(saved: &v2::Regression, member_count: usize) -> Result<()> {
    let target_count = saved.noise.len();
    ensure!(
        target_count <= MAX_TARGETS
            && (target_count > 0 || saved.sample_count == 0)
            && (saved.sample_count > 0 || member_count == 0),
        Format,
        "its targets do not match its members"
    );
    ensure!(
        are_nonnegative(&[saved.alpha]) && saved.scale_log.is_finite(),
        Format,
        "its noise is out of range"
    );
    Ok(())
}

fn save_learner(state: &State) -> v2::Learner {
    match &state.learner {
        Learner::LeastSquares(problem) => v2::Learner::LeastSquares {
            factor: v2::Factor::from_live(&problem.factor),
            sides: (0..state.noise.len()).flat_map(|target| problem.side(target)).collect(),
        },
        Learner::Gaussian(posterior) => save_posterior(posterior),
    }
}

fn save_posterior(Posterior { means, covariance, .. }: &Posterior) -> v2::Learner {
    let row_count = covariance.len();
    let mut entries = Vec::with_capacity(row_count * (row_count + 1) / 2);
    (0..row_count).for_each(|row| entries.extend(covariance.row(row)));
    v2::Learner::Gaussian { means: means.concat(), covariance: entries }
}

fn load_learner(
    saved: v2::Learner,
    settings: Settings,
    row_count: usize,
    target_count: usize,
) -> Result<Learner> {
    let is_least_squares = matches!(saved, v2::Learner::LeastSquares { .. });
    ensure!(
        !is_least_squares || settings == Settings::ENGEL,
        Format,
        "its state does not match its settings"
    );
    let check_weights = |weights: &[f64], per_target: usize| {
        let is_expected_length = target_count.checked_mul(per_target) == Some(weights.len());
        ensure!(
            is_expected_length && are_finite(weights),
            Format,
            "its targets do not match its members"
        );
        Ok(())
    };
    match saved {
        v2::Learner::LeastSquares { factor, sides } => {
            check_weights(&sides, row_count)?;
            Ok(Learner::LeastSquares(LeastSquares::new(
                factor.restore(row_count)?,
                target_count,
                &sides,
            )))
        }
        v2::Learner::Gaussian { means, covariance: entries } => {
            check_weights(&means, row_count + 1)?;
            ensure!(
                count_below_diagonal(row_count + 2) == Some(entries.len()) && are_finite(&entries),
                Format,
                "its covariance does not match its members"
            );
            let mut covariance = Covariance::default();
            let mut remainder = entries.as_slice();
            for row in 0..=row_count {
                covariance.push(remainder[..row].iter().copied(), remainder[row]);
                remainder = &remainder[row + 1..];
            }
            let means = means.chunks(row_count + 1).map(<[f64]>::to_vec).collect();
            Ok(Learner::Gaussian(Posterior {
                has_intercept: settings.fit_intercept,
                means,
                covariance,
            }))
        }
    }
}

fn load_reservoir<M>(
    (saved, refits): (v2::Reservoir, v3::Refits),
    samples: M,
    row_count: usize,
    state: &State,
) -> Result<Reservoir<M>> {
    let v2::Reservoir { targets, weights, checked_at } = saved;
    let v3::Refits { indices, errors, is_warming_up, credit, reference_errors } = refits;
    let target_count = state.noise.len();
    ensure!(
        (target_count > 0 || row_count == 0)
            && weights.len() == row_count
            && targets.len() == row_count * target_count
            && weights.iter().all(|&weight| is_positive(weight))
            && are_finite(&targets),
        Format,
        "the targets and weights of its reservoir do not match the {row_count} retained samples"
    );
    ensure!(
        indices.len() == row_count
            && indices.is_sorted()
            && indices.iter().all(|&index| index < state.sample_count)
            && errors.len() <= targets.len()
            && errors.len().is_multiple_of(target_count)
            && are_nonnegative(&errors)
            && are_nonnegative(&[credit])
            && reference_errors.iter().all(|&error| error >= 0.0),
        Format,
        "its refit schedule does not match the {row_count} retained samples"
    );
    let schedule = RefitSchedule { checked_at, is_warming_up, credit, reference_errors };
    Ok(Reservoir { samples, targets, weights, indices, errors, schedule, keys: Vec::new() })
}
