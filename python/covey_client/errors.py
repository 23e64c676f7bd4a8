from .printable import printable


class _PrintableError(Exception):
    """A message may quote the server, and a traceback prints it as it is."""

    def __str__(self) -> str:
        return printable(super().__str__())


class CoveyError(_PrintableError):
    """An error that a retry will not fix. Its message says what to do."""


class Unsupported(CoveyError):
    """The job needs a feature that only the TypeScript client has."""


class JobDeclined(CoveyError):
    """The site's policy does not allow the job. The server is told the reason, which says nothing about the data."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"This site's policy does not allow the job: {reason}.")
        self.reason = reason


class UnknownLabel(CoveyError):
    """The site has a label that the run lacks. The server is told that, and not the label."""


class Refused(_PrintableError):
    """The site does not answer one assignment, and stays in the run. The server is told why, so quote no data."""


class Disconnected(_PrintableError):
    """The connection failed. The client joins again."""


class ProxyCredentialsError(Disconnected):
    """A proxy on the way to the server wants other credentials."""


class TimedOut(Disconnected):
    """The server was silent for too long."""


class NotFound(Disconnected):
    """A payload no longer exists, because its round is over."""
