//! Maps (latitude, longitude) to unit vectors, whose chord determines the haversine distance.

use std::f64::consts::TAU;

use super::{LossyTransform, Transform, bound_angle_rounding, transform_dense};
use crate::error::{Result, ensure};
use crate::parallel::Exec;
use crate::rows::{Row, Rows};

/// pi / 2 rounded to f32, which is slightly larger than in f64.
const MAX_LATITUDE: f64 = std::f32::consts::FRAC_PI_2 as f64;

/// A larger difference of longitudes would round away the digits of the smaller one.
const MAX_DIRECT_DIFFERENCE: f64 = 2.0 * TAU;

pub(crate) struct UnitSphere;

impl UnitSphere {
    pub fn new(rows: &Rows<'_>) -> Result<Self> {
        let column_count = rows.width();
        ensure!(
            column_count == 2,
            InvalidInput,
            "the haversine distance needs 2 columns, (latitude, longitude) in radians, \
             not {column_count}"
        );
        Ok(Self)
    }

    pub fn unit_vector(row: Row<'_>) -> [f64; 3] {
        let [latitude, longitude] = read_angles(row);
        let (sin_latitude, cos_latitude) = latitude.sin_cos();
        let (sin_longitude, cos_longitude) = longitude.sin_cos();
        [cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude]
    }
}

fn read_angles(row: Row<'_>) -> [f64; 2] {
    let mut angles = [0.0; 2];
    row.write_dense(&mut angles);
    angles
}

/// `a - b`, up to whole turns.
fn subtract_longitudes(a: f64, b: f64) -> f64 {
    let reduce = |angle: f64| angle.sin().atan2(angle.cos());
    if (a - b).abs() <= MAX_DIRECT_DIFFERENCE { a - b } else { reduce(a) - reduce(b) }
}

impl Transform for UnitSphere {
    fn apply(&self, rows: &Rows<'_>, exec: &Exec) -> Result<Rows<'static>> {
        transform_dense(rows, 3, exec, |row, out| out.copy_from_slice(&Self::unit_vector(row)))
    }

    fn check_domain(&self, rows: &Rows<'_>) -> Result<()> {
        let mut buffer = Vec::new();
        for index in 0..rows.len() {
            let [latitude, _] = read_angles(rows.read(index, &mut buffer));
            ensure!(
                latitude.abs() <= MAX_LATITUDE,
                InvalidInput,
                "row {index} has the latitude {latitude}, which is beyond pi/2; the haversine \
                 distance needs (latitude, longitude) in radians"
            );
        }
        Ok(())
    }

    fn merges_rows(&self) -> bool {
        true
    }

    /// Locations that differ by one f32 ulp are a meter apart on Earth, and are not duplicates. So
    /// only f64 rounding counts.
    fn rounding_radius(&self, row: Row<'_>, _relative_error: f64) -> f64 {
        read_angles(row).into_iter().map(|angle| bound_angle_rounding(angle, TAU)).sum()
    }

    fn as_lossy(&self) -> Option<&dyn LossyTransform> {
        Some(self)
    }
}

impl LossyTransform for UnitSphere {
    fn exact_distance(&self, a: Row<'_>, b: Row<'_>, _scratch: &mut Vec<f64>) -> f64 {
        let (a, b) = (read_angles(a), read_angles(b));
        let latitude_term = (0.5 * (a[0] - b[0])).sin();
        let longitude_term = (0.5 * subtract_longitudes(a[1], b[1])).sin();
        let haversine = latitude_term * latitude_term
            + a[0].cos() * b[0].cos() * longitude_term * longitude_term;
        2.0 * haversine.max(0.0).sqrt()
    }

    /// A coordinate is a product of two sines, so a vector's error is at most 1.5 epsilon. The
    /// difference of two longitudes also has an error proportional to their magnitude.
    fn error_bound(&self, row: Row<'_>, _transformed: Row<'_>) -> (f64, f64) {
        let [_, longitude] = read_angles(row);
        let magnitude = longitude.abs().min(MAX_DIRECT_DIFFERENCE);
        ((4.0 + magnitude) * f64::EPSILON, 8.0 * f64::EPSILON)
    }
}
