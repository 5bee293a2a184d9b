"""The errors that users see. Each message gives the thing, the cause and the way out."""


class TensorViewError(Exception):
    """Base of every expected failure. Programs tell them apart by `code`, never by the message."""

    code = "error"


class BadRequestError(TensorViewError, ValueError):
    """An argument that cannot be used, such as a slice out of range."""

    code = "bad_request"


class NotFoundError(TensorViewError, LookupError):
    """A run, tensor or step that is not there."""

    code = "not_found"


class NoValuesError(NotFoundError):
    """A step at which only statistics were recorded."""

    code = "no_values"


class TooLargeError(TensorViewError, ValueError):
    """An input or a result past one of the limits."""

    code = "too_large"


class FormatError(TensorViewError, ValueError):
    """A file or text that is damaged, or in a form that cannot be read."""

    code = "unreadable"


class FileChangedError(TensorViewError):
    """A file is no longer the one that was indexed, so what was read from it cannot be trusted."""

    code = "changed"


class UnavailableError(FileChangedError):
    """An object store failed to answer. As with a changed file, nothing read counts, and another try may work."""

    code = "unavailable"


class CancelledError(TensorViewError):
    """Nobody waits for the job any more."""

    code = "cancelled"
