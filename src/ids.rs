//! Newtypes for Isomap's three sample numberings, so that the compiler rejects a mix-up.

/// Defines a 32-bit index.
macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub(crate) struct $name(pub u32);

        impl $name {
            /// Requires `index <= u32::MAX`, which the limit on the row count guarantees.
            #[inline(always)]
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline(always)]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

index_type! {
    /// The index of a sample in the input. Adding rows never changes it.
    RowId
}

index_type! {
    /// The index of a unique sample. Feature rows are numbered in lexicographic order, so that
    /// results computed on vertices do not depend on the row order.
    Vertex
}

index_type! {
    /// The index of a vertex in [`Paths`](crate::paths::Paths), which reorders the graph for memory
    /// locality.
    Position
}
