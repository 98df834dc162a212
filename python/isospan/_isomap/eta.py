"""An early warning, with an estimated time to completion (ETA), for a slow fit."""

import math
from time import monotonic
from typing import Any

from .. import kernels
from .._checks import is_auto
from .._warnings import warn_caller
from . import cluster

# A fit whose estimated duration exceeds this emits the warning.
_SLOW_FIT_SECONDS = 60
# Minimum time over which a stage's rate is measured. Its first work units include cache warm-up.
_MIN_SAMPLE_SECONDS = 3
# A cluster reports only whole tasks, so its rate is reliable only after this fraction of a stage.
_MIN_CLUSTER_FRACTION = 0.3


class EtaMonitor:
    """A progress callback that warns once if an Isomap fit will exceed `_SLOW_FIT_SECONDS`."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._start_time = self._first_time = monotonic()
        self._stage = ""
        self._first_done = self._last_done = 0
        self._min_fraction = _MIN_CLUSTER_FRACTION if cluster.is_active() else 0
        self._has_warned = False

    def __call__(self, stage: str, done: int, total: int, can_approximate: bool = False) -> None:
        now = monotonic()
        is_new_stage = stage != self._stage or done < self._last_done
        # The rate is measured from the first completed unit, to exclude a stage's setup time.
        if is_new_stage or self._first_done == 0:
            self._stage, self._first_time, self._first_done = stage, now, done
        # Running work is not counted in `done`, so a report without progress gives no rate.
        has_progressed = done > max(self._last_done, self._min_fraction * total)
        self._last_done = done
        seconds, units = now - self._first_time, done - self._first_done
        if self._has_warned or seconds < _MIN_SAMPLE_SECONDS or not has_progressed or done == total:
            return
        estimate = now - self._start_time + (total - done) * seconds / units
        if estimate > _SLOW_FIT_SECONDS:
            self._has_warned = True
            warn_caller(self._format_message(stage, estimate, can_approximate))

    def _format_message(self, stage: str, estimate: float, can_approximate: bool) -> str:
        scope = "of this fit" if stage == "geodesics" else f"to the end of stage {stage!r}"
        remedies = " or ".join(self._list_remedies(stage, can_approximate))
        return (
            f"Estimated time {scope}: {_format_duration(estimate)}. To shorten it, use {remedies}."
        )

    def _list_remedies(self, stage: str, can_approximate: bool) -> list[str]:
        """Return only changes that shorten `stage`."""
        model, remedies = self._model, []
        if stage in ("neighbors", "bridges"):
            if callable(model.metric) and kernels._get_native(model.metric) is None:
                remedies.append("a built-in metric")
            if stage == "neighbors" and can_approximate:
                remedies.append('neighbors_algorithm="approximate"')
            return remedies or ["fewer rows or columns"]
        if stage == "refinement":
            return ["refine=None"]
        if stage not in ("geodesics", "landmarks", "placing"):
            return ["fewer rows"]
        if model.path_method != "auto":
            remedies.append('path_method="auto"')
        if model.landmarks is None:
            return [*remedies, 'landmarks="auto"']
        return [*remedies, "a larger tol" if is_auto(model.landmarks) else "fewer landmarks"]


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{10 * math.ceil(seconds / 10)} seconds"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.0f} hours"
