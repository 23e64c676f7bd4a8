class CoveyError(Exception):
    """Something that trying again will not mend. Its message says what to do."""


class Unsupported(CoveyError):
    """The job needs something that only Covey's own client has."""


class Disconnected(Exception):
    """Joining again is the remedy."""


class Unanswered(Disconnected):
    """The server was silent for too long."""


class Gone(Disconnected):
    """The round that needed a payload is over."""
