"""Each module and name that is here for compatibility. Keys are relative to `torch`; "" is `torch` itself."""

from __future__ import annotations

from contextlib import nullcontext
from types import SimpleNamespace as Group
from typing import Any


class Entry:
    """Offers `values`, and what the modules listed in `source` export, or only `names` of that.

    Each name in `absent`, or any name if that is "*", is a placeholder that raises an error when used.
    So is any module below one with "*".
    """

    is_settings = False

    def __init__(self, source: str = "", names: str = "", absent: str = "", **values: Any) -> None:
        self.source, self.names, self.absent, self.values = source, names, absent, values


class Settings(Entry):
    """A module of switches, none of which can change a result. Any name may be assigned."""

    is_settings = True


def _absent(modules: str) -> dict[str, Entry]:
    return dict.fromkeys(modules.split(), Entry(absent="*"))


def _repeating(source: str, modules: str) -> dict[str, Entry]:
    return dict.fromkeys(modules.split(), Entry(source, absent="*"))


PYTORCH_RELEASE = "2.14.1+rushlight"  # The metadata in `_alias/` repeats it.

MODULES = {
    "": Entry("_compat.top_level"),
    "_C": Entry("_compat.extension", absent="Graph Value DispatchKey ScriptModule"),
    "torch_version": Entry("_compat.versions"),
    "version": Entry(
        "_compat.driver_versions",
        "cuda hip",
        __version__=PYTORCH_RELEASE,
        xpu=None,
        debug=False,
        git_version="",
    ),
    "types": Entry("_compat.type_aliases"),
    "library": Entry("_compat.library", absent="opcheck triton_op wrap_triton"),
    "_ops": Entry("_compat.namespaces", "OpOverload OpOverloadPacket", absent="HigherOrderOperator"),
    "_subclasses": Entry(absent="FakeTensor FakeTensorMode"),
    "_tensor_str": Entry("_compat.extension", "printoptions"),
    "utils.checkpoint": Entry("_compat.extension", "get_device_states set_device_states"),
    "overrides": Entry(absent="TorchFunctionMode"),
    "utils.flop_counter": Entry(absent="FlopCounterMode"),
    "utils.hooks": Entry("_hooks", "RemovableHandle"),
    "utils._python_dispatch": Entry(
        "_compat.extension", "is_traceable_wrapper_subclass", "TorchDispatchMode"
    ),
    # PyTorch's compiler.
    "compiler": Entry("_compat.dynamo", absent="set_stance"),
    "compiler.config": Settings(),
    "_dynamo": Entry("_compat.dynamo _jit.marks", absent="export register_backend"),
    "_dynamo.config": Settings(
        automatic_dynamic_shapes=True,
        accumulated_cache_size_limit=256,
        cache_size_limit=8,
        recompile_limit=8,
        capture_dynamic_output_shape_ops=False,
        capture_scalar_outputs=False,
        compiled_autograd=False,
        disable=False,
        optimize_ddp=True,
        suppress_errors=False,
        verbose=False,
    ),
    "_dynamo._trace_wrapped_higher_order_op": Entry(TransformGetItemToIndex=nullcontext),
    "_dynamo.decorators": Entry("_compat.dynamo _jit.marks"),
    "_dynamo.eval_frame": Entry("_compat.dynamo", "OptimizedModule is_dynamo_supported"),
    "_dynamo.exc": Entry("_compat.dynamo", "Unsupported TorchDynamoException BackendCompilerFailed"),
    "_dynamo.utils": Entry("_compat.dynamo", "is_compile_supported"),
    "_functorch": Entry(),
    "_functorch.config": Settings(
        enable_autograd_cache=True, donated_buffer=True, activation_memory_budget=1.0
    ),
    "_inductor": Entry(absent="list_mode_options aoti_compile_and_package"),
    "_inductor.config": Settings(
        assert_indirect_indexing=True,
        coordinate_descent_tuning=False,
        epilogue_fusion=True,
        freezing=False,
        fx_graph_cache=True,
        max_autotune=False,
        aot_inductor=Group(),
        cpp=Group(),
        cuda=Group(),
        trace=Group(enabled=False),
        triton=Group(cudagraph_trees=True, cudagraphs=False, unique_kernel_names=True),
    ),
    "_higher_order_ops.associative_scan": Entry("_compat.scan"),
    "_logging": Entry("_compat.dynamo", "set_logs"),
    # Capturing and exporting programs.
    "jit": Entry("_compat.torchscript", absent="trace trace_module save load freeze optimize_for_inference"),
    "jit.annotations": Entry("_compat.type_aliases"),
    "fx": Entry(
        "_compat.torchscript",
        "wrap",
        "Graph GraphModule Interpreter Node Proxy Tracer Transformer replace_pattern symbolic_trace",
    ),
    "fx.experimental": Entry(),
    "fx.experimental.symbolic_shapes": Entry("_jit"),
    "_higher_order_ops": Entry("_jit", "cond while_loop"),
    "_higher_order_ops.cond": Entry("_jit", "cond"),
    "_higher_order_ops.while_loop": Entry("_jit", "while_loop"),
    "fx._symbolic_trace": Entry("_compat.torchscript", "is_fx_tracing"),
    "onnx": Entry("_compat.torchscript", "is_in_onnx_export register_custom_op_symbolic", "*"),
    "onnx.symbolic_helper": Entry("_compat.torchscript", "parse_args", "*"),
    **_absent("fx.graph fx.graph_module fx.node fx.proxy _custom_ops _subclasses.fake_tensor"),
    "export": Entry(
        absent="AdditionalInputs ExportGraphSignature default_decompositions draft_export unflatten"
    ),
    **_absent("ao quantization sparse utils.cpp_extension distributions.wishart"),
    "nn.functional": Entry(
        "overrides",
        "has_torch_function has_torch_function_unary has_torch_function_variadic handle_torch_function",
    ),
    "nn.attention": Entry("_compat.switches", "SDPBackend sdpa_kernel"),
    "nn.attention.flex_attention": Entry(absent="*", _DEFAULT_SPARSE_BLOCK_SIZE=128),
    # Devices.
    "cpu": Entry("_compat.cpu"),
    "cpu.amp": Entry("amp._cpu"),
    "cuda": Entry(absent="CUDAGraph graph make_graphed_callables ExternalStream"),
    "cuda.memory": Entry("cuda"),
    "cuda.streams": Entry("cuda"),
    "cuda.amp": Entry("amp._cuda"),
    "cuda.amp.autocast_mode": Entry("amp._cuda"),
    "cuda.amp.grad_scaler": Entry("amp._cuda"),
    "cuda.nccl": Entry("distributed._nccl"),
    "cuda.nvtx": Entry("_compat.switches", "range range_push range_pop"),
    "cuda.random": Entry("cuda"),
    "mtia": Entry("_compat.accelerators"),
    "mps": Entry("_compat.accelerators"),
    "xpu": Entry("_compat.accelerators"),
    "backends": Settings(fp32_precision="none"),
    "backends.cpu": Entry("_compat.cpu", "get_cpu_capability"),
    "backends.cuda": Settings(
        "_compat.switches",
        matmul=Group(
            allow_tf32=False,
            allow_fp16_reduced_precision_reduction=True,
            allow_bf16_reduced_precision_reduction=True,
            fp32_precision="none",
        ),
    ),
    "backends.cudnn": Settings(
        "_compat.switches",
        "flags is_available version",
        enabled=True,
        allow_tf32=True,
        benchmark=False,
        deterministic=False,
        conv=Group(fp32_precision="tf32"),
        rnn=Group(fp32_precision="tf32"),
    ),
    "backends.mha": Entry("_compat.switches", "get_fastpath_enabled set_fastpath_enabled"),
    "backends.mkl": Entry("_compat.switches", "is_available"),
    "backends.mkldnn": Settings("_compat.switches", "flags is_available", enabled=False),
    "backends.mps": Entry("_compat.switches", "is_available is_built"),
    "backends.openmp": Entry("_compat.switches", "is_available"),
    "backends.opt_einsum": Settings("_compat.switches", "flags is_available", enabled=False, strategy=None),
    "backends.quantized": Settings(engine="none", supported_engines=["none"]),
    # Several processes.
    "distributed": Entry(absent="*"),
    **_repeating("distributed", "distributed.distributed_c10d"),
    **_repeating("distributed.device_mesh", "distributed.tensor.device_mesh distributed._tensor.device_mesh"),
    **_repeating(
        "distributed.tensor",
        "distributed._tensor distributed._tensor.placement_types distributed.tensor.placement_types",
    ),
    **_repeating("distributed.fsdp", "distributed._composable.fsdp"),
    **_repeating(
        "distributed.checkpoint",
        "distributed.checkpoint.api distributed.checkpoint.default_planner distributed.checkpoint.filesystem",
    ),
    **_repeating("distributed._comm_hooks", "distributed.algorithms.ddp_comm_hooks.default_hooks"),
    **_repeating("distributed._launcher.errors", "distributed.elastic.multiprocessing.errors"),
}
