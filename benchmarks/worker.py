"""A persistent subprocess that isolates a contender's imports and thread pools."""

import multiprocessing
import sys
import traceback
import warnings

from .timing import measure_seconds


class WorkerError(RuntimeError):
    """The worker raised an exception or exited."""


def serve_requests(connection, import_path):
    if import_path:
        sys.path.insert(0, str(import_path))
    warnings.simplefilter("ignore")
    case = None
    while request := connection.recv():
        function, args, is_factory = request
        try:
            if is_factory:
                case = None  # release the previous data before loading more
                case, result = function(*args), None
            else:
                result = function(case, *args)
            connection.send((result, None))
        except Exception:
            connection.send((None, traceback.format_exc()))


class Worker:
    """Holds one case, a callable to be timed. `import_path` goes first in its `sys.path`.

    The process starts on first use, and again after a timeout has killed it.
    """

    def __init__(self, import_path=None):
        self.import_path, self.process = import_path, None

    def __enter__(self):
        return self

    def __exit__(self, exception_type, *_):
        if self.process and exception_type is None:
            self.connection.send(None)
            self.process.join(timeout=10)
        self.kill()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None

    def load_case(self, factory, *args):
        """Replace the case by `factory(*args)`."""
        self._send_request((factory, args, True), timeout=None)

    def apply(self, function, *args, timeout=None):
        """Return `function(case, *args)`, or raise TimeoutError after `timeout` seconds."""
        return self._send_request((function, args, False), timeout)

    def measure_seconds(self):
        return self.apply(measure_seconds)

    def _send_request(self, request, timeout):
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.connection, child_connection = context.Pipe()
            args = child_connection, self.import_path
            self.process = context.Process(target=serve_requests, args=args)
            self.process.start()
            child_connection.close()
        self.connection.send(request)
        if not self.connection.poll(timeout):
            self.kill()
            raise TimeoutError(f"The worker did not respond within {timeout:.3g} s.")
        try:
            result, error = self.connection.recv()
        except EOFError:
            self.kill()
            raise WorkerError("The worker process exited.") from None
        if error:
            raise WorkerError(error)
        return result
