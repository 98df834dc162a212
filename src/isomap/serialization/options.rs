//! Conversion of the settings to and from the newest format.

use super::v2;
use crate::isomap::settings::{Disconnected, Isomap, Landmarks, Neighbors};

use crate::neighbors::{MetricSpace, QueryKind as Rule};
use crate::parallel::Control;
use crate::paths::PathMethod;

/// Implements `From` in both directions between two enums with the same variant names. An unlisted
/// variant is a compile error.
macro_rules! same_variants {
    ($name:ident { $($variant:ident $(($field:ident))?),* }) => {
        same_variants!($name => v2::$name { $($variant $(($field))?),* });
        same_variants!(v2::$name => $name { $($variant $(($field))?),* });
    };
    ($from:ty => $to:ty { $($variant:ident $(($field:ident))?),* }) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value {
                    $(Source::$variant $(($field))? => Self::$variant $(($field))?),*
                }
            }
        }
    };
}

same_variants!(Rule { Nearest(count), Within(radius) });
same_variants!(Disconnected { Bridge, BridgeAll, Largest, Fail });
same_variants!(PathMethod { Auto, Dijkstra, FloydWarshall });

pub(super) fn to_saved(settings: &Isomap) -> v2::Settings {
    v2::Settings {
        neighbors: match settings.neighbors {
            Neighbors::Nearest(count) => Some(v2::Rule::Nearest(count)),
            Neighbors::Within(radius) => Some(v2::Rule::Within(radius)),
            Neighbors::Auto => None,
        },
        components: settings.components,
        approximate: settings.approximate,
        disconnected: settings.disconnected.into(),
        mutual: settings.mutual,
        conformal: settings.conformal,
        landmarks: settings.landmarks.as_ref().map(|landmarks| match landmarks {
            Landmarks::Farthest(count) => v2::Landmarks::Count(*count),
            Landmarks::Rows(rows) => v2::Landmarks::Rows(rows.clone()),
            Landmarks::Auto => v2::Landmarks::Auto,
        }),
        max_memory: settings.max_memory,
        path_method: settings.path_method.into(),
        accuracy: settings.accuracy,
        max_passes: settings.max_passes,
    }
}

/// The metric is saved with the features, and `refine` with the refinement.
pub(super) fn from_saved(saved: v2::Settings, features: Option<&MetricSpace>) -> Isomap {
    Isomap {
        neighbors: match saved.neighbors {
            Some(v2::Rule::Nearest(count)) => Neighbors::Nearest(count),
            Some(v2::Rule::Within(radius)) => Neighbors::Within(radius),
            None => Neighbors::Auto,
        },
        components: saved.components,
        metric: features.map(|features| features.metric).unwrap_or_default(),
        metric_params: features.map(MetricSpace::user_params).unwrap_or_default(),
        approximate: saved.approximate,
        disconnected: saved.disconnected.into(),
        mutual: saved.mutual,
        conformal: saved.conformal,
        landmarks: saved.landmarks.map(|landmarks| match landmarks {
            v2::Landmarks::Count(count) => Landmarks::Farthest(count),
            v2::Landmarks::Rows(rows) => Landmarks::Rows(rows),
            v2::Landmarks::Auto => Landmarks::Auto,
        }),
        refine: None,
        max_memory: saved.max_memory,
        path_method: saved.path_method.into(),
        accuracy: saved.accuracy,
        max_passes: saved.max_passes,
        control: Control::new(),
    }
}
