//! A concurrent union-find (disjoint-set forest) with path halving.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A lock-free union-find over vertex indices. The root of a set is its smallest vertex.
pub(crate) struct UnionFind(Vec<AtomicU32>);

impl UnionFind {
    pub fn new(len: usize) -> Self {
        Self::with_roots(0..len as u32)
    }

    /// Builds the sets from `roots`, which gives the root of each vertex.
    pub fn with_roots(roots: impl Iterator<Item = u32>) -> Self {
        Self(roots.map(AtomicU32::new).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The parent of `vertex`: a smaller vertex of the same set, or `vertex` itself if it is a
    /// root.
    pub fn parent(&self, vertex: u32) -> u32 {
        self.0[vertex as usize].load(Relaxed)
    }

    /// The root of the set that contains `vertex`.
    pub fn find(&self, mut vertex: u32) -> u32 {
        loop {
            let parent = self.parent(vertex);
            let grandparent = self.parent(parent);
            if parent == grandparent {
                return parent;
            }
            // Any ancestor is a valid parent, so racing stores are harmless.
            self.0[vertex as usize].store(grandparent, Relaxed);
            vertex = grandparent;
        }
    }

    /// Merges the sets of `a` and `b`, and returns whether they were different sets.
    pub fn union(&self, mut a: u32, mut b: u32) -> bool {
        loop {
            (a, b) = (self.find(a), self.find(b));
            if a == b {
                return false;
            }
            let larger_root = a.max(b);
            if self.0[larger_root as usize]
                .compare_exchange(larger_root, a.min(b), Relaxed, Relaxed)
                .is_ok()
            {
                return true;
            }
        }
    }
}
