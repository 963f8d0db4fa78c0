"""`version.cuda` and `version.hip`: the version of the driver that was found, or None."""

from .._gpu.platforms import platform_of

_platform = platform_of("cuda")
cuda, hip = (_platform.version if _platform.vendor == vendor else None for vendor in ("cuda", "hip"))
