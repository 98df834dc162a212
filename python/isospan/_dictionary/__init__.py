"""The dictionary finder, and the models built on it."""

from .finder import DictionaryFinder
from .kernel_map import EmpiricalKernelMap
from .kernel_rls import KernelRLS
from .novelty import KernelNoveltyDetector

__all__ = ["DictionaryFinder", "EmpiricalKernelMap", "KernelNoveltyDetector", "KernelRLS"]

# Pickles name the public path, so the modules here are free to move.
for _public in (DictionaryFinder, EmpiricalKernelMap, KernelNoveltyDetector, KernelRLS):
    _public.__module__ = "isospan"
