"""Exact Isomap in linear memory, and online kernel dictionaries."""

from . import kernels, plot
from ._core import __version__
from ._dictionary import DictionaryFinder, EmpiricalKernelMap, KernelNoveltyDetector, KernelRLS
from ._isomap.cluster import on_cluster
from ._isomap.dimension import estimate_dimension
from ._isomap.estimator import Isomap
from ._isomap.instability import estimate_instability
from ._isomap.quality import continuity, trustworthiness
from ._isomap.steps import classical_scaling, geodesic_distances, neighborhood_graph

__all__ = [
    "DictionaryFinder",
    "EmpiricalKernelMap",
    "Isomap",
    "KernelNoveltyDetector",
    "KernelRLS",
    "__version__",
    "classical_scaling",
    "continuity",
    "estimate_dimension",
    "estimate_instability",
    "geodesic_distances",
    "kernels",
    "neighborhood_graph",
    "on_cluster",
    "plot",
    "trustworthiness",
]
