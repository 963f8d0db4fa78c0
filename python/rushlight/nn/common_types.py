"""Names for the sizes that layers take: one number for all dimensions, or one for each."""

from typing import Optional, Union

_size_any_t = _size_1_t = _size_2_t = _size_3_t = _size_4_t = _size_5_t = _size_6_t = Union[
    int, tuple[int, ...]
]
_size_any_opt_t = _size_2_opt_t = _size_3_opt_t = Union[int, None, tuple[Optional[int], ...]]
_ratio_any_t = _ratio_2_t = _ratio_3_t = Union[float, tuple[float, ...]]
