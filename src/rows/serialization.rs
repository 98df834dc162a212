//! Serialization of [`Rows`]. Deserialized values are validated before they become `Rows`.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Pattern, Rows, Values};
use crate::error::{Error, Result};

/// The layout of both serialized forms, which differ in the type of `values`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename = "Rows")]
pub(crate) struct Parts<'a, V> {
    len: usize,
    width: usize,
    values: V,
    pattern: Option<Pattern<'a>>,
}

/// Rows serialized in their own element type. [`Rows`] itself serializes as `f64`.
pub(crate) type TypedRows<'a> = Parts<'a, Values<'a>>;

impl<'a> From<&'a Rows<'_>> for TypedRows<'a> {
    fn from(rows: &'a Rows<'_>) -> Self {
        Rows::from(rows).into()
    }
}

impl<'a> From<Rows<'a>> for TypedRows<'a> {
    fn from(Rows { len, width, values, pattern, .. }: Rows<'a>) -> Self {
        Self { len, width, values, pattern }
    }
}

impl<'a> TryFrom<TypedRows<'a>> for Rows<'a> {
    type Error = Error;

    fn try_from(Parts { len, width, values, pattern }: TypedRows<'a>) -> Result<Self> {
        let rows = Self::from_parts(len, width, values, pattern);
        rows.check_structure()?;
        Ok(rows)
    }
}

/// Serializes values of any element type as a sequence of `f64`.
struct AsFloats<'a>(Values<'a>);

impl Serialize for AsFloats<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.0.len()).map(|offset| self.0.get(offset)))
    }
}

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Parts { len, width, values, pattern } = TypedRows::from(self);
        Parts { len, width, values: AsFloats(values), pattern }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Rows<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Parts { len, width, values, pattern } = Parts::<Vec<f64>>::deserialize(deserializer)?;
        let values = Values::F64(Cow::Owned(values));
        Parts { len, width, values, pattern }.try_into().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn value_count_mismatch_is_rejected() {
        let parts = Parts { len: 2, width: 2, values: vec![1.0], pattern: None };
        let bytes = postcard::to_vec(&parts).unwrap();
        assert!(postcard::from_bytes::<Rows<'_>>(&bytes).is_err());
    }

    #[test]
    fn typed_rows_round_trip_in_their_element_type() {
        let array = ndarray::Array2::from_shape_fn((10, 10), |(i, j)| (i * j) as u8);
        let rows = Rows::from(&array);
        let typed = postcard::to_vec(&TypedRows::from(&rows)).unwrap();
        assert!(typed.len() < 110);
        let decoded: TypedRows<'_> = postcard::from_bytes(&typed).unwrap();
        assert_eq!(Rows::try_from(decoded).unwrap(), rows);
        let plain = postcard::to_vec(&rows).unwrap();
        assert_eq!(postcard::from_bytes::<Rows<'_>>(&plain).unwrap(), rows);
    }
}
