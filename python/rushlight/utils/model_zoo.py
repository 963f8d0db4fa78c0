"""The older names of what `hub` provides."""

from .. import hub as _hub
from ..hub import load_state_dict_from_url as load_url

__all__ = ["load_url", "tqdm"]

tqdm = _hub._progress_bar_class()
