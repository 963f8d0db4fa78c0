"""The Python state that a trace keeps up with: modules, optimizers, schedulers and generators.

While a function is traced, their classes get members that tell the trace of each use, and `math` gets
functions that keep a schedule's formulas. So all other code pays nothing for this.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Callable, NoReturn

from .. import _C
from .._batching import PlainDraws
from .._creation import ones_like
from .._tensor import Tensor
from ..nn.modules.module import Module
from ..optim.lr_scheduler import LRScheduler
from ..optim.optimizer import Optimizer
from ..random import Generator
from ..utils._pytree import tree_map
from . import numbers, patterns, state
from .patterns import Pattern

_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_MEMBER_TABLES = ("_parameters", "_buffers", "_modules", *_HOOK_TABLES)
_MISSING: Any = object()
_STREAM_METHODS = ("manual_seed", "seed", "get_state", "set_state")
_MATH_FUNCTIONS = ("sqrt", "exp", "log", "log2", "sin", "cos", "tan", "tanh")
_DRAWS = [
    name for name in vars(_C.Generator) if name[0] == "_" and name[1] != "_" and not name.endswith("_state")
]


class _RateAfterSchedule:
    """A learning rate after a scheduler's step, which a replay takes only when the rest has run."""

    def _refuse_in_jit(self, *operands: Any) -> NoReturn:
        raise NotImplementedError(
            "jit: the learning rate is used after its scheduler's step(); make that the last use of it in "
            "the function, or step the scheduler outside"
        )

    __float__ = __neg__ = __bool__ = __format__ = __lt__ = __gt__ = __le__ = __ge__ = _refuse_in_jit
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse_in_jit


def _subclasses(kind: Any) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _subclasses(subclass)


def _table_pattern(table: dict[Any, Any], values: Sequence[Pattern] | None = None) -> Pattern:
    parts = patterns.Parts((), (), dict, tuple(table))
    return patterns.container(
        table, parts, list(map(patterns.constant, table.values())) if values is None else values
    )


def _store(places: Sequence[tuple[Callable[[], dict[Any, Any]], Any]], values: Sequence[Any]) -> None:
    for (find_table, key), value in zip(places, values):
        find_table()[key] = value


def _apply_math(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and numbers.is_symbol(args[0]):
        return numbers.on_reals(function.__name__, function, args[0])
    return function(*args, **kwargs)


class LiveState:
    def __init__(self, core: _C.Trace) -> None:
        self._core = core
        self._replaced: list[tuple[Any, str, Any]] = []
        self._modules: dict[int, tuple[Module, Any]] = {}
        self._assigned_modes: dict[int, Module] = {}
        self._flags: list[tuple[Any, str, Any]] = []  # With their values before the call.
        self._watched: set[tuple[int, str]] = set()
        # Each dict that holds symbols now: how a replay finds it, the dict, its values, and their stand-ins.
        self._tables: list[tuple[Callable[[], Any], dict[Any, Any], dict[Any, Any], dict[Any, Any]]] = []
        self._scheduled: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self._rates_before_schedule: list[tuple[dict[str, Any], Any]] = []
        self._epochs: dict[int, Any] = {}  # By scheduler. None after its step.
        self.watches: list[tuple[dict[str, Any], str, Pattern]] = []
        self.watch_names: list[str] = []
        self.generators: set[Generator] = set()
        self.is_repeatable = True

    # Classes.

    def install(self) -> None:
        self._watch_attribute(Module, "training", self._note_module, self._note_mode)
        self._watch_attribute(Optimizer, "param_groups", self._note_groups)
        self._watch_attribute(Optimizer, "state", self._note_state)
        self._wrap(Module, "__call__", self._call_module)
        self._replace(Module, "__getattribute__", self._member_reader())
        self._wrap(Module, "__setattr__", self._set_on_module)
        for kind in set(_subclasses(LRScheduler)):
            if "step" in vars(kind):
                self._wrap(kind, "step", self._step_scheduler)
        self._wrap(LRScheduler, "get_last_lr", self._last_rates)
        self._watch_attribute(LRScheduler, "last_epoch", self._last_epoch)
        for name in _MATH_FUNCTIONS:
            self._wrap(math, name, _apply_math)
        for name in _STREAM_METHODS:
            self._wrap(Generator, name, self._use_generator)
        for name in _DRAWS:
            self._wrap(PlainDraws, name, self._use_generator)
        for name in ("_get_state", "_set_state"):  # Copying or pickling a generator.
            self._wrap(Generator, name, self._call_unrepeatably)

    def _replace(self, kind: Any, name: str, member: Any) -> None:
        self._replaced.append((kind, name, vars(kind).get(name, _MISSING)))
        setattr(kind, name, member)

    def _wrap(self, kind: Any, name: str, traced: Callable[..., Any]) -> None:
        original = getattr(kind, name)

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            return traced(original, args, kwargs) if _C.is_tracing() else original(*args, **kwargs)

        self._replace(kind, name, method)

    def _watch_attribute(
        self,
        kind: type,
        name: str,
        before_get: Callable[[Any], Any],
        before_set: Callable[[Any], None] | None = None,
    ) -> None:
        """`before_get` may give a stand-in for the value."""

        def get(instance: Any) -> Any:
            if name not in vars(instance):
                raise AttributeError(name)
            stand_in = before_get(instance) if _C.is_tracing() else None
            return vars(instance)[name] if stand_in is None else stand_in

        def put(instance: Any, value: Any) -> None:
            if before_set is not None and _C.is_tracing() and name in vars(instance):
                before_set(instance)
            vars(instance)[name] = value

        self._replace(kind, name, property(get, put))

    def _watch(self, owner: Any, key: str, pattern: Pattern) -> None:
        self.watches.append((vars(owner), key, pattern))
        self.watch_names.append(f"{type(owner).__name__}.{key}")

    def _is_new(self, owner: Any, key: str) -> bool:
        is_new = (id(owner), key) not in self._watched
        self._watched.add((id(owner), key))
        return is_new

    def _refuse_in_block(self, what: str) -> None:
        if self._core.is_in_block():
            raise NotImplementedError(f"jit: {what} cannot be inside cond or while_loop; use compile")

    def keep_up_with(self, owner: Any, names: Sequence[str]) -> None:
        """Guards these plain attributes as they are now, and replays changes to them."""
        for name in names:
            if self._is_new(owner, name):
                self._flags.append((owner, name, vars(owner)[name]))
                self._watch(owner, name, patterns.constant(vars(owner)[name]))

    # Modules.

    def _note_module(self, module: Module) -> None:
        if "training" in vars(module):
            self._modules.setdefault(id(module), (module, vars(module)["training"]))

    def _member_reader(self) -> Callable[[Module, str], Any]:
        """A function may read a module's members without calling it, as a jitted `forward` does."""

        def read(module: Module, name: str) -> Any:
            value = object.__getattribute__(module, name)
            if isinstance(value, (Tensor, Module)) and _C.is_tracing():
                self._note_module(module)
            return value

        return read

    def _note_mode(self, module: Module) -> None:
        self._note_module(module)
        self._assigned_modes[id(module)] = module

    def _call_module(self, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._note_module(args[0])
        return call(*args, **kwargs)

    def _set_on_module(self, assign: Callable[..., Any], args: Any, kwargs: Any) -> None:
        if args[1] == "training" and "training" in vars(args[0]):
            self._note_mode(args[0])
        module, name, value = args
        if numbers.is_symbol(value):
            before = numbers.plain(vars(module).get(name))
            if before is not NotImplemented and numbers.hint(before) != numbers.hint(value):
                state.give_up(
                    f"the call before changed {type(module).__name__}.{name}, and a replay would not; "
                    "pass that number as an argument, or keep it in a tensor"
                )
        assign(*args, **kwargs)

    # Optimizers and schedulers.

    def _take(self, value: Any, name: str) -> tuple[Any, Pattern]:
        kind = patterns.number_kind(value)
        if kind is not None:
            return self._core.add_number(value, name), (kind, type(value), ())
        if type(value) not in (tuple, list):
            return value, patterns.constant(value)
        taken = [self._take(item, f"{name}[{index}]") for index, item in enumerate(value)]
        stand_ins = type(value)(stand_in for stand_in, _ in taken)
        pattern = patterns.SEQUENCE, type(value), tuple(pattern for _, pattern in taken)
        return stand_ins if any(map(numbers.is_symbol, stand_ins)) else value, pattern

    def _take_table(self, table: dict[Any, Any], find_table: Callable[[], Any]) -> Pattern:
        taken = {key: self._take(value, str(key)) for key, value in table.items()}
        stand_ins = {key: stand_in for key, (stand_in, _) in taken.items()}
        self._tables.append((find_table, table, dict(table), stand_ins))
        pattern = _table_pattern(table, [pattern for _, pattern in taken.values()])
        table.update(stand_ins)
        return pattern

    def _note_groups(self, optimizer: Optimizer) -> None:
        if not self._is_new(optimizer, "param_groups"):
            return
        groups = vars(optimizer)["param_groups"]
        children = tuple(
            self._take_table(group, lambda index=index: optimizer.param_groups[index])  # type: ignore[misc]
            for index, group in enumerate(groups)
        )
        self._watch(optimizer, "param_groups", (patterns.SEQUENCE, type(groups), children))

    def _note_state(self, optimizer: Optimizer) -> None:
        self._refuse_in_block("an optimizer's step")
        if not self._is_new(optimizer, "state"):
            return
        entries = vars(optimizer)["state"]
        values = [
            self._take_table(entry, lambda key=key: optimizer.state[key])  # type: ignore[misc]
            if type(entry) is dict
            else patterns.constant(entry)
            for key, entry in entries.items()
        ]
        self._watch(optimizer, "state", _table_pattern(entries, values))

    def _step_scheduler(self, step: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self._refuse_in_block("a scheduler's step")
        self._scheduled.append((lambda given, named: step(*given, **named), (args, kwargs)))
        self._epochs[id(args[0])] = None
        for group in args[0].optimizer.param_groups:
            self._rates_before_schedule.append((group, group["lr"]))
            group["lr"] = _RateAfterSchedule()

    def _last_epoch(self, scheduler: LRScheduler) -> Any:
        if id(scheduler) not in self._epochs:
            self._epochs[id(scheduler)], pattern = self._take(vars(scheduler)["last_epoch"], "last_epoch")
            self._watch(scheduler, "last_epoch", pattern)
        if self._epochs[id(scheduler)] is None:
            raise NotImplementedError(
                "jit: last_epoch is read after its scheduler's step(); read it before, or outside"
            )
        return self._epochs[id(scheduler)]

    def _last_rates(self, get_last_lr: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return [group["lr"] for group in args[0].optimizer.param_groups]

    # Generators.

    def _call_unrepeatably(self, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.is_repeatable = False
        return method(*args, **kwargs)

    def _use_generator(self, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        generator, core, builder = args[0], self._core, patterns.Builder()
        args = (*args, *kwargs.values())
        self.generators.add(generator)
        gives_self = method.__name__ in ("manual_seed", "set_state", "seed")
        pattern = builder.call((lambda *given: method(*given) and None) if gives_self else method, args)
        if any(isinstance(leaf, _C.TensorBase) for leaf in builder.leaves):
            _C.run_record()
        core.suspend()
        try:
            given = tree_map(numbers.hint, args)
            result = self._pretend(method, given) if core.is_dry() else method(*given)
            shape = getattr(result, "shape", None)
        finally:
            core.resume()
        if gives_self:
            core.add_host_call(pattern, builder.leaves, None, None)
            return result
        return core.add_host_call(
            pattern, builder.leaves, result, _drawn_shape(args[1]) if args[1:] else shape
        )

    @staticmethod
    def _pretend(method: Callable[..., Any], args: Any) -> Any:
        """In a branch that is not taken, the stream must not move, and tensors have no values."""
        generator, saved = args[0], args[0]._get_state()
        if method.__name__ == "set_state":
            return generator
        try:
            return method(*(ones_like(item) if isinstance(item, Tensor) else item for item in args))
        finally:
            generator._set_state(saved)

    # The end of the trace.

    def effects(self, builder: patterns.Builder) -> Pattern | None:
        """What a replay does to this state after its steps. It also completes the watches."""
        self._take_back_rates()
        calls, places, values = [], [], []
        for find_table, table, _, stand_ins in self._tables:
            self.is_repeatable &= stand_ins.keys() <= table.keys()
            for key, value in table.items():
                if value is stand_ins.get(key, _MISSING):
                    continue
                if numbers.plain(value) is NotImplemented and type(value) is not tuple:
                    self.is_repeatable = False
                    continue
                places.append((find_table, key))
                values.append(value)
        for module in self._assigned_modes.values():
            places.append((functools.partial(vars, module), "training"))
            values.append(vars(module)["training"])
        for owner, name, before in self._flags:
            if vars(owner)[name] != before:
                places.append((functools.partial(vars, owner), name))
                values.append(vars(owner)[name])
        if places:
            calls.append(builder.call(functools.partial(_store, places), [tuple(values)]))
        calls += [builder.call(function, args) for function, args in self._scheduled]

        for module, training in self._modules.values():
            self._watch(module, "training", patterns.constant(training))
            for name in _MEMBER_TABLES:
                if name in vars(module):
                    self._watch(module, name, _table_pattern(vars(module)[name]))
        return (patterns.SEQUENCE, None, tuple(calls)) if calls else None

    def _take_back_rates(self) -> None:
        while self._rates_before_schedule:
            group, rate = self._rates_before_schedule.pop()
            if isinstance(group["lr"], _RateAfterSchedule):
                group["lr"] = rate

    def restore(self) -> None:
        """Puts back the classes' own members."""
        self.restore_numbers()
        while self._replaced:
            kind, name, member = self._replaced.pop()
            if member is _MISSING:
                delattr(kind, name)
            else:
                setattr(kind, name, member)

    def restore_numbers(self) -> None:
        """Puts plain numbers in place of symbols."""
        self._take_back_rates()
        self._scheduled.clear()
        while self._tables:
            _, table, originals, stand_ins = self._tables.pop()
            for key, value in table.items():
                if value is stand_ins.get(key, _MISSING):
                    table[key] = originals[key]
                elif numbers.is_symbol(value) or type(value) is tuple:
                    table[key] = tree_map(numbers.hint, value)


def _drawn_shape(first: Any) -> Any:
    """A draw's first argument is its shape, its length, or a tensor of its shape."""
    return (
        first
        if isinstance(first, (tuple, list))
        else first.shape
        if isinstance(first, _C.TensorBase)
        else (first,)
    )
