"""Each op's CUDA kernel beside the same op in plain torch, on the same GPU."""

import pytest
import torch

from support.cuda_cases import TIMED, kernel_and_plain

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.measurement,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
]


@pytest.mark.parametrize("name", TIMED)
@pytest.mark.full
def test_cuda_against_plain_torch(in_turns, figure, monkeypatch, name):
    ours, theirs = in_turns(*kernel_and_plain(name, monkeypatch.setenv))
    detail = f"{ours * 1e3:.2f} ms, {torch.cuda.get_device_name()}"
    figure(theirs / ours, "times faster", detail=detail)
