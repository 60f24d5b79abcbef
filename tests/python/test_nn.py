"""fusekit.nn against torch.nn."""

import copy

import fusekit
import torch
import torch.nn.functional as F
from cases import DeviceTest
from torch import nn


class GatedBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = nn.Linear(8, 12), nn.Linear(8, 12), nn.Linear(12, 8)

    def forward(self, x):
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


PAIRS = {
    "Linear": (lambda: fusekit.nn.Linear(8, 5), lambda: nn.Linear(8, 5)),
    "Linear without a bias": (lambda: fusekit.nn.Linear(8, 5, False), lambda: nn.Linear(8, 5, False)),
    "MLP": (lambda: fusekit.nn.MLP(8, 12, "silu", gated=True, bias=True), GatedBlock),
    "RMSNorm": (lambda: fusekit.nn.RMSNorm(8), lambda: nn.RMSNorm(8)),
    "RMSNorm of two dimensions": (lambda: fusekit.nn.RMSNorm([3, 8], 0.1), lambda: nn.RMSNorm([3, 8], 0.1)),
    "RMSNorm without a weight": (lambda: fusekit.nn.RMSNorm(8, None, False), lambda: nn.RMSNorm(8, None, False)),
    "LayerNorm": (lambda: fusekit.nn.LayerNorm([3, 8]), lambda: nn.LayerNorm([3, 8])),
    "LayerNorm without a bias": (lambda: fusekit.nn.LayerNorm(8, bias=False), lambda: nn.LayerNorm(8, bias=False)),
}


class Modules(DeviceTest):
    def made(self, *makers):
        modules = []
        for make in makers:
            torch.manual_seed(0)
            modules.append(make().to(self.device))
        return modules

    def results(self, module, call=None):
        torch.manual_seed(1)
        x = torch.randn(2, 3, 8, device=self.device, requires_grad=True)
        y = (call or module)(x)
        return y, torch.autograd.grad(y, [x, *module.parameters()], torch.randn_like(y))

    def test_state_dicts_values_and_gradients_match(self):
        for name, makers in PAIRS.items():
            with self.subTest(name):
                ours, theirs = self.made(*makers)
                self.assertEqual(list(ours.state_dict()), list(theirs.state_dict()))
                self.assert_identical(ours.state_dict(), theirs.state_dict())
                theirs.load_state_dict({key: torch.randn_like(value) for key, value in ours.state_dict().items()})
                ours.load_state_dict(theirs.state_dict())
                torch.testing.assert_close(
                    self.results(copy.deepcopy(ours)), self.results(theirs), rtol=1e-4, atol=1e-4
                )

    def test_all_compile_into_one_graph(self):
        names = ("RMSNorm of two dimensions", "MLP", "LayerNorm", "Linear")
        model = nn.Sequential(*self.made(*(PAIRS[name][0] for name in names)))
        compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(self.results(compiled), self.results(model))
        program = torch.export.export(model, (torch.ones(2, 3, 8, device=self.device),))
        self.assertIn(torch.ops.fusekit.mlp.default, [node.target for node in program.graph.nodes])

    def test_the_default_eps_is_pytorchs(self):
        for dtype in (torch.float32, torch.bfloat16):
            row = torch.full((1, 8), 1e-3, device=self.device, dtype=dtype)
            ours, theirs, patched = (m.to(row) for m in (fusekit.nn.RMSNorm(8), nn.RMSNorm(8), nn.RMSNorm(8)))
            self.assertEqual(fusekit.patch(patched).replaced, {"": "rms_norm"})
            torch.testing.assert_close((ours(row), patched(row)), (theirs(row), theirs(row)))
            self.assertAlmostEqual(patched(row)[0, 0].item(), 0.9452, delta=1e-4 + torch.finfo(dtype).eps)

    def test_a_residual(self):
        x, residual = torch.randn(2, 2, 3, 8, device=self.device)
        for name in ("RMSNorm of two dimensions", "LayerNorm"):
            ours, theirs = self.made(*PAIRS[name])
            torch.testing.assert_close(ours(x, residual), (theirs(x + residual), x + residual))
        ours, theirs = self.made(*PAIRS["MLP"])
        torch.testing.assert_close(ours(x, residual), theirs(x) + residual)

    def test_a_weight_offset_starts_as_the_identity(self):
        ours, theirs = self.made(lambda: fusekit.nn.RMSNorm(8, weight_offset=1), lambda: nn.RMSNorm(8))
        self.assertEqual(ours.weight.count_nonzero(), 0)
        torch.testing.assert_close(self.results(ours), self.results(theirs))

    def test_a_norm_refuses_another_shape(self):
        with self.assertRaisesRegex(RuntimeError, r"must end in \[3, 8\], got \[8, 3\]"):
            fusekit.nn.LayerNorm([3, 8], elementwise_affine=False)(torch.ones(8, 3))

    def test_a_hook_inside_an_mlp_runs(self):
        for gated in (False, True):
            (block,) = self.made(lambda gated=gated: fusekit.nn.MLP(8, 12, "gelu", gated=gated))
            x = torch.randn(4, 8, device=self.device)
            expected = 2 * block(x)
            block.down_proj.register_forward_hook(lambda module, args, output: 2 * output)
            torch.testing.assert_close(block(x), expected)

    def test_the_output_layer_with_its_loss(self):
        target = torch.tensor([[0, 4, 2], [1, 1, 3]], device=self.device)
        options = {"label_smoothing": 0.1, "ignore_index": 1}
        ours, theirs = self.made(lambda: fusekit.nn.LinearCrossEntropy(8, 5, **options), lambda: nn.Linear(8, 5))
        self.assert_identical(ours.state_dict(), theirs.state_dict())
        torch.testing.assert_close(
            self.results(ours, lambda x: ours(x, target)),
            self.results(theirs, lambda x: F.cross_entropy(theirs(x).mT, target, **options)),
        )
