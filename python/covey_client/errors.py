class CoveyError(Exception):
    """An error that a retry will not fix. Its message says what to do."""


class Unsupported(CoveyError):
    """The job needs a feature that only the TypeScript client has."""


class Disconnected(Exception):
    """The connection failed. The client joins again."""


class TimedOut(Disconnected):
    """The server was silent for too long."""


class NotFound(Disconnected):
    """A payload no longer exists, because its round is over."""
