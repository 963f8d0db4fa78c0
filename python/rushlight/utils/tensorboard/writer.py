"""The writer of TensorBoard's logs."""

from __future__ import annotations

import importlib
import os
import socket
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import rushlight as torch

from . import _summaries
from ._events import EventFile, integer, nested

__all__ = ["SummaryWriter"]


def _pixels_of(figure: Any, close: bool) -> Any:
    canvas = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    canvas.draw()
    pixels = torch.tensor(importlib.import_module("numpy").asarray(canvas.buffer_rgba()), device="cpu")
    if close:
        importlib.import_module("matplotlib.pyplot").close(figure)
    return pixels[..., :3]


def _one_line(value: Any) -> str:
    """A cell of a tab-separated file."""
    return " ".join(str(value).replace("\t", " ").splitlines())


class SummaryWriter:
    """Writes events to a new file in `log_dir`, by default `runs/TIME_HOST` followed by `comment`.

    `purge_step` hides what earlier files logged from that step on. Events are written at once, so `max_queue`
    and `flush_secs` have no effect. Each `add_` method takes the step, and a time that defaults to now.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        default = os.path.join("runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}")
        self.log_dir = log_dir or default
        if "://" in os.fspath(self.log_dir):
            raise NotImplementedError(f"SummaryWriter writes only to local folders, not to {log_dir}")
        self.purge_step, self.max_queue, self.flush_secs = purge_step, max_queue, flush_secs
        self.filename_suffix = filename_suffix
        self._files: dict[str, EventFile] = {}
        self._embeddings: dict[str, str] = {}
        if purge_step is not None:
            self._file().add(nested(7, integer(1, 1)), purge_step)  # A session starts.
        self._file()

    def _file(self, run: str = "") -> EventFile:
        if run not in self._files:
            self._files[run] = EventFile(f"{os.fspath(self.log_dir)}/{run}", self.filename_suffix)
        return self._files[run]

    def get_logdir(self) -> str | os.PathLike[str]:
        """The folder of the logs."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Logs a number."""
        self._file().add(
            _summaries.scalar(tag, scalar_value, new_style, double_precision), global_step, walltime
        )

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Logs several numbers for one chart, each as a run of its own."""
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{tag}".replace("/..", "/_")
            self._file(run).add(_summaries.scalar(main_tag, value), global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: int | None = None, walltime: float | None = None
    ) -> None:
        """Logs text."""
        self._file().add(_summaries.markdown(tag, text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Logs how values are distributed. `bins` is a count, the edges, or the name of a rule of NumPy's."""
        self._file().add(_summaries.histogram(tag, values, bins, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: int,
        sum: float,
        sum_squares: float,
        bucket_limits: Sequence[float],
        bucket_counts: Sequence[float],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Logs a histogram that is already counted."""
        if len(bucket_limits) != len(bucket_counts):
            raise ValueError(
                f"add_histogram_raw: {len(bucket_limits)} limits for {len(bucket_counts)} counts"
            )
        summary = _summaries.raw_histogram(
            tag, (min, max, num, sum, sum_squares), bucket_limits, bucket_counts
        )
        self._file().add(summary, global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Logs an image of bytes, or of values from 0 to 1."""
        self._file().add(_summaries.image(tag, img_tensor, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Logs a batch of images as a grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: int | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Logs a Matplotlib figure, or a list of them, as an image."""
        images = [_pixels_of(each, close) for each in (figure if isinstance(figure, list) else [figure])]
        self.add_image(tag, torch.stack(images), global_step, walltime, "NHWC")

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: int | None = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """Logs a sound, of values from -1 to 1."""
        self._file().add(_summaries.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Logs precision against recall, for labels of 0 and 1 and predictions between those."""
        summary = _summaries.pr_curve(tag, labels, predictions, min(num_thresholds, 127), weights)
        self._file().add(summary, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: dict[str, list[Any]] | None = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Logs hyperparameters and the metrics that they led to, as a run of their own."""
        if not isinstance(hparam_dict, dict) or not isinstance(metric_dict, dict):
            raise TypeError("add_hparams: hparam_dict and metric_dict must be dicts")
        summaries = _summaries.hyperparameters(hparam_dict, metric_dict, hparam_domain_discrete or {})
        summaries += [_summaries.scalar(tag, value) for tag, value in metric_dict.items()]
        file = EventFile(os.path.join(self.log_dir, run_name or str(time.time())), "")
        for summary in summaries:
            file.add(summary, global_step)
        file.close()

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Any]]) -> None:
        """Defines charts, as `{category: {title: ["Multiline" or "Margin", tags]}}`."""
        self._file().add(_summaries.layout(layout))

    def add_embedding(
        self,
        mat: Any,
        metadata: Sequence[Any] | None = None,
        label_img: Any = None,
        global_step: int | None = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Writes a matrix's rows, and a label for each, for the projector."""
        points = _summaries.as_tensor(mat)
        if points.ndim != 2 or any(
            each is not None and len(each) != len(points) for each in (metadata, label_img)
        ):
            raise AssertionError(
                f"add_embedding: needs a matrix and a label a row, but has {list(points.shape)}"
            )
        if label_img is not None:
            warnings.warn(
                "add_embedding: Rushlight writes no label_img, so points show as dots", stacklevel=2
            )
        tables = {"tensor": points.tolist()}
        if metadata is not None:
            labels = metadata.tolist() if hasattr(metadata, "tolist") else metadata
            tables["metadata"] = (
                [metadata_header, *labels] if metadata_header else [[label] for label in labels]
            )
        step = f"{int(global_step or 0):05}"
        folder = f"{step}/" + "".join(char if char.isalnum() else f"%{ord(char):02x}" for char in tag)
        os.makedirs(os.path.join(self.log_dir, folder), exist_ok=True)
        name = "".join(f"\\{byte:03o}" for byte in f"{tag}:{step}".encode())
        self._embeddings[folder] = f'tensor_name: "{name}"'
        for kind, rows in tables.items():
            self._embeddings[folder] += f' {kind}_path: "{folder}/{kind}.tsv"'
            with open(os.path.join(self.log_dir, folder, f"{kind}.tsv"), "w", encoding="utf-8") as file:
                file.writelines("\t".join(map(_one_line, row)) + "\n" for row in rows)
        with open(os.path.join(self.log_dir, "projector_config.pbtxt"), "w", encoding="utf-8") as file:
            file.writelines(f"embeddings {{ {entry} }}\n" for entry in self._embeddings.values())

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """Warns and logs nothing, so that training goes on: the graph would come from TorchScript."""
        warnings.warn("add_graph: Rushlight has no TorchScript graph to log", stacklevel=2)

    def flush(self) -> None:
        """Has nothing to do, since each event is written as it is added."""

    def close(self) -> None:
        """Closes the files. Logging again opens new ones."""
        while self._files:
            self._files.popitem()[1].close()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Rushlight does not have 'SummaryWriter.{name}'")

    def __enter__(self) -> SummaryWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
