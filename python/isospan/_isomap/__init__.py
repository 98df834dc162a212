"""Isomap: scikit-learn's conventions around the Rust core."""
