"""A device's memory: how much is free, giving it back, and which errors mean that it ran out."""

import gc

import torch


def release() -> None:
    """Free the tensors of groups that have ended. Their programs hold them in reference cycles."""
    gc.collect()
    torch.cuda.empty_cache()


def free_on_gpu(device: torch.device) -> int:
    release()
    return torch.cuda.mem_get_info(device)[0]


def is_lasting_cuda_error(error: BaseException) -> bool:
    """After one, every further call to CUDA in the process may fail. Running out of memory is not one."""
    text = str(error)
    from_cuda = any(mark in text for mark in ("CUDA error", "CUDA driver error", "CUBLAS_STATUS"))
    out_of_memory = "out of memory" in text or "ALLOC_FAILED" in text
    return isinstance(error, RuntimeError) and from_cuda and not out_of_memory
