"""Export to ONNX."""

import logging
import warnings

import torch

from fastcast.plans.transformer import TransformerPlan
from fastcast.support.atomic import PathLike, replacing
from fastcast.support.checks import import_extra
from fastcast.transformer.module import TransformerModule


def export(plan: TransformerPlan, path: PathLike, flat_output: bool) -> None:
    import_extra("onnxscript", "onnx", "Exporting to ONNX")
    shape = plan.architecture
    inputs = {"past": torch.zeros(2, shape.lookback, shape.n_channels)}
    if shape.n_known:
        inputs["future"] = torch.zeros(2, shape.horizon, shape.n_known)
    module = TransformerModule.of(plan)
    if flat_output:
        module.register_forward_hook(lambda module, inputs, output: output[..., 0])
    # Without an upper bound, torch 2.6 silently fixes the batch size.
    batch, log = torch.export.Dim("batch", max=2**31 - 1), logging.getLogger("torch.onnx")
    level = log.level
    # The exporter logs irrelevant warnings, such as that torchvision is missing.
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), replacing(path) as draft:
            torch.onnx.export(
                module,
                tuple(inputs.values()),
                draft,
                input_names=list(inputs),
                output_names=["forecast"],
                dynamic_shapes=[{0: batch}] * len(inputs),
                dynamo=True,
                external_data=False,
                verbose=False,
            )
    finally:
        log.setLevel(level)
