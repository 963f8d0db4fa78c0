"""Stands in for `compile` in a serving workload, and runs the model on ONNX Runtime."""

import io

import onnxruntime
import torch


class Closure(torch.nn.Module):
    """A function of one tensor, with the modules that it closes over."""

    def __init__(self, function):
        super().__init__()
        known = [function, *(cell.cell_contents for cell in getattr(function, "__closure__", None) or ())]
        self.parts = torch.nn.ModuleList(part for part in known if isinstance(part, torch.nn.Module))
        self.call = lambda x: function(x)

    def forward(self, x):
        return self.call(x)


class Exported:
    """Exports at the first call. Token ids may then change size; images keep theirs, which is faster."""

    def __init__(self, function):
        self.module, self.session = Closure(function).eval(), None

    def __call__(self, x):
        if self.session is None:
            file, axes = io.BytesIO(), None if x.is_floating_point() else {"x": {0: "batch", 1: "length"}}
            torch.onnx.export(self.module, (x,), file, input_names=["x"], dynamic_axes=axes, dynamo=False)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = torch.get_num_threads()
            self.session = onnxruntime.InferenceSession(file.getvalue(), options)
        return torch.from_numpy(self.session.run(None, {"x": x.numpy()})[0])
