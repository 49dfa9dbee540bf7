"""How a request or a load test fails. A worker can import these without loading the HTTP library."""

from ....schemas.errors import InferdeckError


class RequestError(Exception):
    """A request failed. The experiment records it in the error rate."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # the HTTP status, if the server refused the request


class RequestTimeoutError(RequestError):
    """A request took longer than the client's `timeout`."""


class ServerHungError(InferdeckError):
    """The server has stopped completing requests, so its arm should not go on."""


class ClientLimitError(InferdeckError):
    """This machine could not carry the load, so nothing can be said about the server."""
