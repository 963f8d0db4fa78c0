"""Traces a module into one file that Python, C++ and C can run. Calling this module is `export` itself."""

import sys
from types import ModuleType

from .._C import ExportInputError as InputError
from .._missing import missing_name_hook
from ..utils._pytree import register_dataclass
from . import dynamic_shapes
from ._saving import load, save
from ._tracing import export
from .dynamic_shapes import Dim, ShapesCollection, dims
from .exported_program import ExportedProgram

__all__ = [
    "Dim",
    "ExportedProgram",
    "InputError",
    "ShapesCollection",
    "dims",
    "export",
    "load",
    "register_dataclass",
    "save",
]
__getattr__ = missing_name_hook(__name__)

InputError.__doc__ = "A call's inputs are not ones that the exported program accepts."


class _ExportingModule(ModuleType):
    __call__ = staticmethod(export)


sys.modules[__name__].__class__ = _ExportingModule
