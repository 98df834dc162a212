//! The value array of a matrix, in the caller's element type.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::simd::vectorized;

/// A value array. Each element type converts to `f64` exactly. The order of the variants is part of
/// the file formats.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Values<'a> {
    F64(Cow<'a, [f64]>),
    F32(Cow<'a, [f32]>),
    U8(Cow<'a, [u8]>),
    I8(Cow<'a, [i8]>),
    U16(Cow<'a, [u16]>),
    I16(Cow<'a, [i16]>),
}

/// Evaluates an expression for the slice in some [`Values`], whatever its type is.
macro_rules! with_slice {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            $crate::rows::Values::F64($slice) => $body,
            $crate::rows::Values::F32($slice) => $body,
            $crate::rows::Values::U8($slice) => $body,
            $crate::rows::Values::I8($slice) => $body,
            $crate::rows::Values::U16($slice) => $body,
            $crate::rows::Values::I16($slice) => $body,
        }
    };
}
pub(crate) use with_slice;

/// An element type that [`Rows`](super::Rows) store without conversion: `f64`, `f32`, `u8`, `i8`,
/// `u16` or `i16`. Results are the same as for the same values passed as `f64`.
pub trait Element: Stored + Copy + Default + PartialEq + Into<f64> + Send + Sync + 'static {}

/// A sealing supertrait: it cannot be named outside the crate, so [`Element`] has no other
/// implementations.
pub trait Stored: Clone {
    fn store(values: Cow<'_, [Self]>) -> Values<'_>;

    /// The slice, if it is of this type.
    fn slice<'a>(values: &'a Values<'_>) -> Option<&'a [Self]>;
}

macro_rules! elements {
    ($($element:ty => $variant:ident),*) => {$(
        impl Element for $element {}

        impl Stored for $element {
            fn store(values: Cow<'_, [Self]>) -> Values<'_> {
                Values::$variant(values)
            }

            fn slice<'a>(values: &'a Values<'_>) -> Option<&'a [Self]> {
                if let Values::$variant(values) = values { Some(values) } else { None }
            }
        }
    )*};
}
elements!(f64 => F64, f32 => F32, u8 => U8, i8 => I8, u16 => U16, i16 => I16);

impl Values<'_> {
    pub(crate) fn len(&self) -> usize {
        with_slice!(self, values => values.len())
    }

    /// The size of one element in bytes.
    pub(crate) fn element_size(&self) -> usize {
        fn size<T>(_: &[T]) -> usize {
            size_of::<T>()
        }
        with_slice!(self, values => size(values))
    }

    #[inline]
    pub(crate) fn get(&self, offset: usize) -> f64 {
        with_slice!(self, values => widen(values[offset]))
    }

    pub(crate) fn borrowed(&self) -> Values<'_> {
        with_slice!(self, values => Stored::store(Cow::Borrowed(&**values)))
    }

    pub(crate) fn into_owned(self) -> Values<'static> {
        with_slice!(self, values => Stored::store(Cow::Owned(values.into_owned())))
    }

    /// Replaces the contents of `out` by the values in `span`, converted to `f64`.
    #[inline]
    pub(crate) fn widen_into(&self, span: std::ops::Range<usize>, out: &mut Vec<f64>) {
        out.resize(span.len(), 0.0);
        let out = out.as_mut_slice();
        with_slice!(self, values => {
            let values = &values[span];
            vectorized!(_ => out.iter_mut().zip(values).for_each(|(out, &x)| *out = widen(x)))
        });
    }
}

#[inline(always)]
pub(crate) fn widen<T: Element>(value: T) -> f64 {
    value.into()
}
