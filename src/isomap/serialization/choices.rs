//! Conversion of [`Selection`] to and from the newest format.

use super::v2;
use crate::isomap::auto::{Candidate, Selection, Verdict};

impl From<&Selection> for v2::Choices {
    fn from(selection: &Selection) -> Self {
        let saved = |candidate: &Candidate| v2::Candidate {
            neighbors: candidate.neighbors,
            mutual: candidate.mutual,
            residual_variance: candidate.residual_variance,
            detour: candidate.detour,
            verdict: candidate.verdict.into(),
        };
        Self {
            candidates: selection.candidates.iter().map(saved).collect(),
            curve: selection.curve.clone(),
        }
    }
}

impl From<v2::Choices> for Selection {
    fn from(selection: v2::Choices) -> Self {
        let candidate = |saved: v2::Candidate| Candidate {
            neighbors: saved.neighbors,
            mutual: saved.mutual,
            residual_variance: saved.residual_variance,
            detour: saved.detour,
            verdict: saved.verdict.into(),
        };
        Self {
            candidates: selection.candidates.into_iter().map(candidate).collect(),
            curve: selection.curve,
        }
    }
}

impl From<Verdict> for v2::Verdict {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Chosen => Self::Chosen,
            Verdict::LessFlat => Self::LessFlat,
            Verdict::InPieces => Self::InPieces,
            Verdict::TearsLoop => Self::TearsLoop,
            Verdict::Thread => Self::Thread,
            Verdict::NotTried => Self::NotTried,
        }
    }
}

impl From<v2::Verdict> for Verdict {
    fn from(verdict: v2::Verdict) -> Self {
        match verdict {
            v2::Verdict::Chosen => Self::Chosen,
            v2::Verdict::LessFlat => Self::LessFlat,
            v2::Verdict::InPieces => Self::InPieces,
            v2::Verdict::TearsLoop => Self::TearsLoop,
            v2::Verdict::Thread => Self::Thread,
            v2::Verdict::NotTried => Self::NotTried,
        }
    }
}
