"""Each op's CUDA kernel beside plain torch, on the same GPU."""

from functools import partial

import pytest
import torch

from support.cuda_timings import (
    LEAST_BANDWIDTH,
    TIMED,
    finished,
    kernel_and_plain,
    least_seconds,
    peak_bandwidth,
)

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
]


@pytest.mark.parametrize("name", TIMED)
@pytest.mark.full
def test_cuda_against_plain_torch(in_turns, figure, monkeypatch, name):
    calls = kernel_and_plain(TIMED[name], monkeypatch.setenv)
    ours, theirs = in_turns(*(partial(finished, call) for call in calls))
    detail = f"{ours * 1e3:.2f} ms, {torch.cuda.get_device_name()}"
    figure(theirs / ours, "times faster", at_least=TIMED[name].least_speedup, detail=detail)


@pytest.mark.parametrize("name", [name for name, timed in TIMED.items() if timed.n_passes])
@pytest.mark.full
def test_cuda_against_memory_bandwidth(figure, monkeypatch, name):
    timed = TIMED[name]
    seconds = least_seconds(kernel_and_plain(timed, monkeypatch.setenv)[0])
    figure(timed.n_bytes / seconds / peak_bandwidth(), "of the peak", at_least=LEAST_BANDWIDTH)
