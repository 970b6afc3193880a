"""A PyTorch network as OpenVINO files, at full precision or in int8."""

import copy
import io
import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import openvino as ov
import torch

from ...core.files import file_hash, read_note, write_note


def export(network: torch.nn.Module, file: Path) -> None:
    example = torch.zeros(1, 256, 320, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # Tracing warns about every shape it meets.
        traced = torch.jit.trace(copy.deepcopy(network), example, check_trace=False)
        _save(ov.convert_model(traced, example_input=example, input=[([1, -1, -1, 3], ov.Type.u8)]), file)


def quantise(source: Path, images: Sequence[np.ndarray], in_float: Sequence[str], file: Path) -> None:
    """Layers whose names match a pattern of `in_float` are spared."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF has it look for CUDA, aloud.
    import nncf
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet

    nncf.set_log_level(logging.ERROR)
    with redirect_stdout(io.StringIO()):  # Its progress bars cannot be turned off.
        model = nncf.quantize(
            ov.Core().read_model(source),
            nncf.Dataset([image[None] for image in images]),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(images),
            ignored_scope=nncf.IgnoredScope(patterns=list(in_float), validate=False),
            # By default a layer's range is the mean of each image's, which clips the clearest objects' scores.
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX
            ),
        )
    _save(model, file)


def _save(model: ov.Model, file: Path) -> None:
    draft = file.with_name("draft.xml")
    ov.save_model(model, draft, compress_to_fp16=False)
    for suffix in (".bin", ".xml"):
        draft.with_suffix(suffix).replace(file.with_suffix(suffix))
    write_note(file.with_suffix(".sums"), _checksums(file))


def is_intact(file: Path) -> bool:
    """OpenVINO would run a partly zeroed network without a word."""
    try:
        return read_note(file.with_suffix(".sums")) == _checksums(file)
    except FileNotFoundError:
        return False


def _checksums(file: Path) -> dict[str, str]:
    return {suffix: file_hash(file.with_suffix(suffix)) for suffix in (".bin", ".xml")}
