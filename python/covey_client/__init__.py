"""Join a Covey federation with your own training loop."""

from .data import Data, scaled
from .errors import CoveyError, JobDeclined, Unsupported
from .site import join
from .tasks import Evaluated, Score, Task, Trained

__all__ = [
    "CoveyError",
    "Data",
    "Evaluated",
    "JobDeclined",
    "Score",
    "Task",
    "Trained",
    "Unsupported",
    "join",
    "scaled",
]
