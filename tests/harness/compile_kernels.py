"""Compile every kernel that a model and its training launch for each architecture in argv, and run none."""

import sys

import numpy as np
import pyarrow as pa
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

import corpusflow
from corpusflow.models import torch_utils


def compile_without_running(kernel, *positional, grid, warmup, **keywords):
    arguments = dict(zip(kernel.arg_names, positional, strict=False))
    arguments |= {name: keywords.pop(name) for name in kernel.arg_names[len(positional) :]}
    arguments[kernel.arg_names[0]].zero_()  # The kernel's output may be used as an index.
    constants = {
        parameter.name: arguments[parameter.name] for parameter in kernel.params if parameter.is_constexpr
    }
    signature = {
        name: "constexpr" if name in constants else mangle_type(value) for name, value in arguments.items()
    }
    for architecture in map(int, sys.argv[1:]):
        target = GPUTarget("cuda", architecture, 32)
        compiled = triton.compile(ASTSource(kernel, signature, constants), target, keywords)
        print(kernel.__name__, architecture, len(compiled.asm["cubin"]), compiled.metadata.shared)


if __name__ == "__main__":
    JITFunction.run = compile_without_running
    torch_utils.get_gpu_device = lambda _: torch.device("cpu")
    from corpusflow.models.labeller.gpu import GpuLabeller
    from corpusflow.models.tagger.gpu.crf import compute_crf_loss
    from corpusflow.models.tagger.gpu.ensemble import GpuEnsemble

    GpuEnsemble.run_self_test = GpuLabeller.run_self_test = lambda *_: None
    corpusflow.load("ja", device="cuda").annotate(pa.array(["雨"]))
    compute_crf_loss(torch.zeros(2, 5), torch.zeros(6, 6), np.zeros(2, np.uint8), np.array([2]))
