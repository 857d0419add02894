"""Turns commands, which take a workspace, into the top-level functions of the `mif` package."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Concatenate

from mif.workspace.session import Workspace


def wrap_with_workspace[**Parameters, Result](
    command: Callable[Concatenate[Workspace, Parameters], Result],
) -> Callable[Parameters, Result]:
    """Return a function that calls `command` with a new workspace at the current working directory."""

    @wraps(command)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return command(Workspace(os.getcwd(), persistent=False), *args, **kwargs)

    signature = inspect.signature(command)
    vars(wrapper)["__signature__"] = signature.replace(parameters=list(signature.parameters.values())[1:])
    wrapper.__module__ = "mif"
    return wrapper
