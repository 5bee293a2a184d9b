"""Feeds a flight recorder from a torch model."""

import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ..flight.names import NameFilter
from ..flight.recorder import FlightRecorder
from ..flight.samples import Role
from .torch_watch_ops import OperatorCheck
from .torch_watch_probe import TorchProbe, UnwatchableError, call_unobserved
from .torch_watch_scaler import listen_to_scalers
from .torch_watch_sites import Parameter, Site

# The attributes in which torch.compile, FSDP and activation checkpointing keep the module that they wrap.
_WRAPPED = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
_PARALLEL = (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)


class TorchAttachment:
    """Hooks on each module and parameter of a model, from now until `detach`."""

    def __init__(self, model: Any, recorder: FlightRecorder, names: NameFilter, *, ops: bool) -> None:
        self.recorder = recorder
        self.is_attached = True
        self.step_handles: list[Any] = []
        """Hooks to take off when the step ends."""
        self.latest_output: tuple[str, ...] = ()
        self.latest_gradient: tuple[str, ...] = ()
        self._names = names
        self._probe = call_unobserved(TorchProbe)
        self._warned: set[str] = set()
        recorder.probes.append(self._probe)
        self._sites: list[Site] = []
        self._parameters = self._add_sites(model, "", set(), {})
        for parameter in self._parameters:
            parameter.hook()
        # Code that was compiled before has no hooks in it, and no guard that would notice them.
        torch._dynamo.reset_code_caches()
        self._stop_scalers = listen_to_scalers(self.shield(recorder.note_loss_scale))
        self._operators = OperatorCheck(recorder, self._probe).__enter__() if ops else None

    def shield(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that torch does not trace, compile or intercept."""
        return functools.partial(call_unobserved, function)

    def record(
        self, name: str, value: Any, role: Role, inputs: Iterable[str], call: int = 1, path: str = ""
    ) -> list[str]:
        """Record a tensor if the filters let it through, and return its name in a list."""
        if not (self.is_attached and self._names(name + path)):
            return []
        try:
            return [self.recorder.record(name, value, self._probe, role=role, inputs=inputs, call=call, path=path).name]
        except (UnwatchableError, RuntimeError) as error:  # Such as a dtype without arithmetic, or a full device.
            kind = str(error) if isinstance(error, UnwatchableError) else type(error).__name__
            if kind not in self._warned:
                self._warned.add(kind)
                message = f'TensorView leaves out "{name + path}" and others like it: {error}'
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            return []

    def end_step(self) -> None:
        """Forget the step."""
        for handle in self.step_handles:
            handle.remove()
        self.step_handles.clear()
        self.latest_output = self.latest_gradient = ()
        self._probe.forget()
        for site in self._sites:
            site.end_step()
        for parameter in self._parameters:
            parameter.end_step()
        if self._operators:
            self._operators.end_step()

    def detach(self) -> None:
        """Take every hook off."""
        self.is_attached = False
        if self._operators:
            self._operators.__exit__(None, None, None)
        self._stop_scalers()
        self.end_step()
        for site in self._sites:
            site.remove()
        for parameter in self._parameters:
            parameter.remove()

    def _add_sites(self, module: Any, path: str, seen: set[int], known: dict[int, Parameter]) -> list[Parameter]:
        """Hook a module and those inside it, and return the parameters of them all."""
        module = _unwrapped(module)
        if id(module) in seen:
            return []
        seen.add(id(module))
        prefix = f"{path}." if path else ""
        own = [
            known.setdefault(id(value), Parameter(self, prefix + key, module, key))
            for key, value in module._parameters.items()
            if value is not None
        ]
        within = list(own)
        for key, child in module.named_children():
            within += self._add_sites(child, prefix + key, seen, known)
        if not isinstance(module, torch.jit.ScriptModule):  # These take no hooks.
            self._sites.append(Site(self, module, path, own, within))
        return within


def _unwrapped(module: Any) -> Any:
    inner = module.module if isinstance(module, _PARALLEL) else None
    inner = next((module._modules[key] for key in _WRAPPED if key in module._modules), inner)
    return module if inner is None else _unwrapped(inner)
