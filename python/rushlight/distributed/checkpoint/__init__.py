"""Checkpoints to which each rank writes its own shards, and which load at any world size."""

from ..._missing import missing_name_hook
from . import state_dict, stateful
from ._folder import CheckpointException, DefaultLoadPlanner, FileSystemReader, FileSystemWriter
from ._loading import load, load_state_dict
from ._saving import async_save, save, save_state_dict

__getattr__ = missing_name_hook(__name__, ["format_utils"])
