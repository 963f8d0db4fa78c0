"""What compiled code has been doing: the events behind `explain`, `recompiles` and the trace log."""

from .events import report_trace
