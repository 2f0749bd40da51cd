"""Whether the Triton kernels apply. This imports neither Triton nor PyTorch."""

import os
import sys
import threading
from typing import Any

from .array import DeviceArray

# 512 MiB of float32. On less data, the kernels would need very many fits to amortize compilation.
MIN_FUSED_VALUES = 2**27
# A row of fewer than MIN_FUSED_FEATURES leaves most threads of a warp idle. A row of more than
# MAX_FUSED_FEATURES does not fit in registers.
MIN_FUSED_FEATURES, MAX_FUSED_FEATURES = 32, 8192
# The oldest NVIDIA GPUs that Triton supports.
MIN_TRITON_CAPABILITY = 8, 0


# Set once the kernels have failed to import, compile or launch. The process then does without them.
has_failed = threading.Event()


def supports_fused_kernels(X: DeviceArray, n_targets: int) -> bool:
    torch, tensor = sys.modules.get("torch"), X.tensor
    return (
        torch is not None
        and os.environ.get("SKLEARN_SGDRIDGE_TRITON") != "0"
        and not has_failed.is_set()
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
    return is_nvidia and torch.cuda.get_device_capability(device) >= MIN_TRITON_CAPABILITY
