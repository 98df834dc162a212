//! The types that can be passed as samples.

use std::borrow::Cow;

use ndarray::{Array2, ArrayBase, Data, Ix1, Ix2};

use super::{AnyKernel, Builtin, Kernel};
use crate::rows::{Element, Row, Rows};

/// One sample for the kernel `K`.
///
/// For a [`Builtin`] kernel: a slice, array, `Vec` or `ndarray` vector of `f64`, or a [`Row`].
/// For a [`Kernel`]: its own sample type.
#[expect(private_bounds, reason = "the private bound seals it and hides the method")]
pub trait AsSample<K: AnyKernel>: OneSample<K> {}

impl<K: AnyKernel, T: OneSample<K> + ?Sized> AsSample<K> for T {}

pub(crate) trait OneSample<K: AnyKernel> {
    fn batch_of_one<'a>(&'a self) -> K::Batch<'a>
    where
        K: 'a;
}

/// Any number of samples for the kernel `K`.
///
/// For a [`Builtin`] kernel, as for [`Isomap`](crate::Isomap): an `ndarray` matrix or view of any
/// [`Element`] in any layout, or [`Rows`]. For a [`Kernel`]: a slice, array or `Vec` of its own
/// sample type. References to these are accepted too.
#[expect(private_bounds, reason = "the private bound seals it and hides the method")]
pub trait AsSamples<K: AnyKernel>: ManySamples<K> {}

impl<K: AnyKernel, T: ManySamples<K> + ?Sized> AsSamples<K> for T {}

pub(crate) trait ManySamples<K: AnyKernel> {
    fn batch<'a>(&'a self) -> K::Batch<'a>
    where
        K: 'a;
}

/// Implements `OneSample` or `ManySamples` from a conversion expression.
macro_rules! convert {
    ([$($generics:tt)*] $source:ty: $name:ident<$kernel:ty>::$method:ident, $this:ident => $body:expr) => {
        impl<$($generics)*> $name<$kernel> for $source {
            #[inline]
            fn $method<'a>(&'a self) -> <$kernel as super::evaluate::Evaluate>::Batch<'a>
            where
                $kernel: 'a,
            {
                let $this = self;
                $body
            }
        }
    };
}

convert!([K: AnyKernel, T: ManySamples<K> + ?Sized] &T: ManySamples<K>::batch, x => T::batch(x));
convert!([T, K: Kernel<Sample = T>] T: OneSample<K>::batch_of_one, x => std::slice::from_ref(x));
convert!([K: Kernel] [K::Sample]: ManySamples<K>::batch, x => x);
convert!([K: Kernel] Vec<K::Sample>: ManySamples<K>::batch, x => x.as_slice());
convert!([K: Kernel, const N: usize] [K::Sample; N]: ManySamples<K>::batch, x => x.as_slice());

convert!([] [f64]: OneSample<Builtin>::batch_of_one, x => Rows::dense(1, x.len(), x));
convert!([] Vec<f64>: OneSample<Builtin>::batch_of_one, x => Rows::dense(1, x.len(), x));
convert!([const N: usize] [f64; N]: OneSample<Builtin>::batch_of_one, x => Rows::dense(1, N, x));
convert!([S: Data<Elem = f64>] ArrayBase<S, Ix1>: OneSample<Builtin>::batch_of_one, x => {
    Rows::dense(1, x.len(), x.as_slice().map_or_else(|| Cow::Owned(x.to_vec()), Cow::Borrowed))
});
convert!([] Row<'_>: OneSample<Builtin>::batch_of_one, x => match x.columns {
    None => Rows::dense(1, x.width, x.values),
    Some(columns) => Rows::sparse(x.width, vec![0, columns.len()], columns, x.values)
        .expect("a row of valid rows is valid"),
});
convert!([S: Data<Elem: Element>] ArrayBase<S, Ix2>: ManySamples<Builtin>::batch, x => x.view().into());
convert!([] Rows<'_>: ManySamples<Builtin>::batch, x => x.into());

impl From<&Rows<'_>> for Array2<f64> {
    /// A dense copy.
    fn from(rows: &Rows<'_>) -> Self {
        let mut array = Array2::zeros((rows.len(), rows.width()));
        for (mut target, row) in array.outer_iter_mut().zip(rows.iter()) {
            row.entries().for_each(|(column, value)| target[column] = value);
        }
        array
    }
}
