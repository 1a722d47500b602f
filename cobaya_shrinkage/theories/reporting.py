"""How a stop at start-up reaches the user."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from cobaya.log import LoggedError

from cobaya_shrinkage.support.memory import out_of_memory
from cobaya_shrinkage.theories import internals


@contextmanager
def reported(log: logging.Logger) -> Iterator[None]:
    """Turn the numerics' errors into Cobaya's, which stop a run with no traceback."""
    try:
        yield
    except (ValueError, MemoryError) as error:
        *_, (origin, _) = traceback.walk_tb(error.__traceback__)
        if isinstance(error, MemoryError):
            message = out_of_memory(error)
        elif origin.f_globals["__name__"].startswith("cobaya_shrinkage."):
            message = str(error)
        else:
            raise  # A bug, in the user's model or in ours, needs its traceback.
        if log.isEnabledFor(logging.ERROR):
            internals.spare_traceback(message)
        raise LoggedError(log, "%s", message) from None
