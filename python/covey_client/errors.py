from .printable import printable


class _PrintableError(Exception):
    """A message may quote the server, and a traceback prints it as it is."""

    def __str__(self) -> str:
        return printable(super().__str__())


class CoveyError(_PrintableError):
    """An error that a retry will not fix. Its message says what to do."""


class Unsupported(CoveyError):
    """The job needs a feature that only the TypeScript client has."""


class Disconnected(_PrintableError):
    """The connection failed. The client joins again."""


class ProxyCredentialsError(Disconnected):
    """A proxy on the way to the server wants other credentials."""


class TimedOut(Disconnected):
    """The server was silent for too long."""


class NotFound(Disconnected):
    """A payload no longer exists, because its round is over."""
