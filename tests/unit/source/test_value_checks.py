"""Which lines of a script check the values that it computes."""

import pytest

from torchrepro.source.value_checks import first_value_check


@pytest.mark.parametrize(
    "line",
    [
        "assert loss < 1",
        "assert out.shape == (2,) and out[0] == 1",
        "torch.testing.assert_close(a, b)",
        "np.testing.assert_allclose(a, b)",
        "self.assertEqual(a, b)",
        "self.assertTrue(ok)",
        "print(torch.allclose(a, b))",
        "print((a.cpu() - b).abs().max())",
        "print(out_cpu == out_gpu)",
        "print(out.isnan().any())",
        "gradcheck(f, x)",
        "if total != 4: raise ValueError('wrong')",
        "sys.exit(error > 0.1)",
        "for device in ('cpu', 'cuda:0'): print(f(device))",
        "assert x; type X = int[",
    ],
)
def test_a_check_of_values(line):
    assert first_value_check(f"import torch\n{line}\n".encode()) == 2


@pytest.mark.parametrize(
    "line",
    [
        "print(loss.item())",
        "assert out.shape == (2, 3)",
        "assert out.size(0) == n and out.dtype == torch.half",
        "assert torch.cuda.is_available()",
        "assert all(p.grad is not None for p in net.parameters())",
        "assert len(rows) == 3",
        "assert out.device.type == 'cuda'",
        "self.assertEqual(out.shape, (2,))",
        "if torch.cuda.device_count() < 2: sys.exit('two GPUs')",
        "if loss < best: best = loss",
        "print(out.cpu().numpy())",
    ],
)
def test_no_check_of_values(line):
    assert first_value_check(line.encode()) is None
