"""Join a Covey federation with your own training loop."""

from .data import Data, scaled
from .errors import CoveyError, JobDeclined, Unsupported
from .flower import join_flower
from .simulation import Metrics, simulate
from .site import join
from .tasks import Evaluated, Score, Task, Trained

__all__ = [
    "CoveyError",
    "Data",
    "Evaluated",
    "JobDeclined",
    "Metrics",
    "Score",
    "Task",
    "Trained",
    "Unsupported",
    "join",
    "join_flower",
    "scaled",
    "simulate",
]
