//! Increasing functions from the reduced distance, by which an index ranks pairs, to the distance.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DistanceMap {
    Identity,
    Scaled(f64),
    Square,
    /// `1 - cosine`, from the chord between two unit vectors.
    HalfSquare,
    /// The angle in radians, from the chord between two unit vectors.
    Arc,
    Rbf(f64),
    Laplacian(f64),
    Matern {
        gamma: f64,
        nu: f64,
    },
}

/// Terms of the exponential series that reach f64 precision for an argument below 1.
const SERIES_TERMS: u32 = 20;

/// `1 - k` for the Matern kernel `k` at the scaled distance `s`, without cancellation near 0.
fn compute_matern_complement(s: f64, nu: f64) -> f64 {
    if nu < 1.0 {
        return -(-s).exp_m1();
    }
    let quadratic = if nu > 2.0 { 1.0 / 3.0 } else { 0.0 };
    if s >= 1.0 {
        // The cap keeps the polynomial finite where the exponential is already 0.
        let s = s.min(1e3);
        return 1.0 - (1.0 + s + quadratic * s * s) * (-s).exp();
    }
    // `exp(s) - 1 - s` is `series * s^2 / 2`.
    let series = (3..=SERIES_TERMS).rev().fold(1.0, |sum, k| 1.0 + sum * s / f64::from(k));
    (0.5 * series - quadratic) * s * s * (-s).exp()
}

impl DistanceMap {
    #[inline]
    pub fn distance(self, norm: f64) -> f64 {
        match self {
            Self::Identity => norm,
            Self::Scaled(factor) => factor * norm,
            Self::Square => norm * norm,
            Self::HalfSquare => 0.5 * norm * norm,
            Self::Arc => 2.0 * (0.5 * norm).min(1.0).asin(),
            Self::Rbf(gamma) => (-2.0 * (-gamma * norm * norm).exp_m1()).sqrt(),
            Self::Laplacian(gamma) => (-2.0 * (-gamma * norm).exp_m1()).sqrt(),
            Self::Matern { gamma, nu } => {
                (2.0 * compute_matern_complement(norm * (2.0 * nu * gamma).sqrt(), nu)).sqrt()
            }
        }
    }

    /// The inverse of [`Self::distance`]: the largest norm that maps to at most `radius`, up to
    /// rounding.
    pub fn reduced_radius(self, radius: f64) -> f64 {
        match self {
            Self::Identity => radius,
            // Squaring a rounded root can overshoot, which would drop pairs at exactly the radius.
            Self::Square => radius.sqrt(),
            Self::HalfSquare => (2.0 * radius).sqrt() + 8.0 * f64::EPSILON,
            _ => self.bisect(radius),
        }
    }

    /// Bisects on bit patterns, which order nonnegative floats.
    fn bisect(self, radius: f64) -> f64 {
        let mut low = 0;
        let mut high = f64::INFINITY.to_bits() + 1;
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            if self.distance(f64::from_bits(middle)) <= radius {
                low = middle;
            } else {
                high = middle;
            }
        }
        f64::from_bits(low)
    }
}
