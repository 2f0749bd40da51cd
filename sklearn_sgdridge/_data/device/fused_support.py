"""Whether the Triton kernels apply. This imports neither Triton nor PyTorch."""

import os
import sys
from importlib.util import find_spec
from shutil import which
from typing import Any

from .array import DeviceArray

# 512 MiB of float32. On less data, the kernels would need very many fits to amortize compilation.
MIN_FUSED_VALUES = 2**27
# A row of fewer than MIN_FUSED_FEATURES leaves most threads of a warp idle. A row of more than
# MAX_FUSED_FEATURES does not fit in registers.
MIN_FUSED_FEATURES, MAX_FUSED_FEATURES = 32, 8192
# The oldest NVIDIA GPUs that Triton supports.
MIN_TRITON_CAPABILITY = 8, 0


def supports_fused_kernels(X: DeviceArray, n_targets: int) -> bool:
    torch, tensor = sys.modules.get("torch"), X.tensor
    return (
        os.environ.get("SKLEARN_SGDRIDGE_TRITON") == "1"
        and torch is not None
        and isinstance(tensor, torch.Tensor)
        and tensor.is_contiguous()
        and tensor.dtype in (torch.float32, torch.float64)
        and n_targets == 1
        and X.size >= MIN_FUSED_VALUES
        and MIN_FUSED_FEATURES <= X.shape[1] <= MAX_FUSED_FEATURES
        and _is_triton_device(tensor.device)
    )


def _is_triton_device(device: Any) -> bool:
    import torch

    is_nvidia = device.type == "cuda" and torch.version.cuda is not None  # AMD's is "cuda" too
    is_supported = is_nvidia and torch.cuda.get_device_capability(device) >= MIN_TRITON_CAPABILITY
    has_compiler = any(map(which, [os.environ.get("CC", "gcc"), "clang"]))  # Triton needs one
    return is_supported and has_compiler and find_spec("triton") is not None
