"""Validation of input data. Every estimator and function gets its data through this package.

Imports run one way: `distances` -> `samples` -> `objects` -> `numeric` -> `frames` -> `labels`.
Only `numeric` converts values to real numbers, so all entry points accept and reject the same
inputs. NaN and infinity in an array are left to the Rust core, which finds them while it reads the
rows and names the row.
"""

from .distances import check_distances, check_graph, check_metric_input, check_query_distances
from .labels import (
    Labels,
    are_feature_names,
    check_column_labels,
    convert_labels,
    get_column_labels,
)
from .numeric import check_floats, check_row, check_row_indices, check_rows
from .objects import (
    are_samples_equal,
    as_object_array,
    copy_nested,
    copy_sample,
    is_numeric_table,
    split_samples,
    stack_blocks,
    stack_samples,
    upcast_sample,
)
from .samples import (
    FEATURE_ATTRIBUTES,
    Samples,
    check_matrix,
    check_objects,
    check_samples,
    get_unnamed_feature_count,
    record_features,
)
from .targets import check_sample_weight, check_target_labels, check_targets, record_target_labels

__all__ = [
    "FEATURE_ATTRIBUTES",
    "Labels",
    "Samples",
    "are_feature_names",
    "are_samples_equal",
    "as_object_array",
    "check_column_labels",
    "check_distances",
    "check_floats",
    "check_graph",
    "check_matrix",
    "check_metric_input",
    "check_objects",
    "check_query_distances",
    "check_row",
    "check_row_indices",
    "check_rows",
    "check_sample_weight",
    "check_samples",
    "check_target_labels",
    "check_targets",
    "convert_labels",
    "copy_nested",
    "copy_sample",
    "get_column_labels",
    "get_unnamed_feature_count",
    "is_numeric_table",
    "record_features",
    "record_target_labels",
    "split_samples",
    "stack_blocks",
    "stack_samples",
    "upcast_sample",
]
