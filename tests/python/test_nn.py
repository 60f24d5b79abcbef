"""fusekit.nn against torch.nn."""

import copy

import torch
import torch.nn.functional as F
from cases import DeviceTest
from torch import nn

import fusekit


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


class TimeMix(DeviceTest):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        self.block = fusekit.nn.Rwkv7TimeMix(16, 1, 3, head_size=8, device=self.device)
        for parameter in self.block.parameters():
            parameter.data.add_(torch.randn_like(parameter), alpha=0.2)
        self.x, self.first_value = torch.randn(2, 2, 5, 16, device=self.device)

    def by_the_paper(self, x):
        """One sequence, a token at a time, with the state as value by key."""
        p, outputs = self.block, []
        before, state = torch.zeros_like(x[0]), x.new_zeros(2, 8, 8)
        for token, first_value in zip(x, self.first_value[0], strict=True):
            xr, xw, xk, xv, xa, xg = (token.lerp(before, getattr(p, f"x_{name}")[0, 0]) for name in "rwkvag")
            r, k, v, before = p.receptance(xr), p.key(xk), p.value(xv), token
            decay = torch.exp(-0.606531 * (p.w0 + (xw @ p.w1).tanh() @ p.w2).sigmoid())
            a = (p.a0 + xa @ p.a1 @ p.a2).sigmoid()
            v = v + (first_value - v) * (p.v0 + xv @ p.v1 @ p.v2).sigmoid()
            kk = F.normalize((k * p.k_k).view(2, 8), dim=-1)
            r, decay, k, v, a = (t.view(2, 8) for t in (r, decay, k * (1 + (a - 1) * p.k_a), v, a))
            state = state * decay[:, None] - state @ kk[..., None] @ (kk * a)[:, None] + v[..., None] @ k[:, None]
            y = p.ln_x((state @ r[..., None]).view(1, 16)) + ((r * k * p.r_k).sum(-1, keepdim=True) * v).view(16)
            outputs.append(p.output(y * ((xg @ p.g1).sigmoid() @ p.g2)))
        return torch.cat(outputs)

    def test_values_and_gradients(self):
        results = []
        for y in (self.block(self.x, self.first_value)[0][0], self.by_the_paper(self.x[0])):
            results.append((y, torch.autograd.grad(y.sin().sum(), list(self.block.parameters()))))
        torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)

    def test_packed_sequences_continue_from_a_state(self):
        whole, state = self.block(self.x, self.first_value)[0], fusekit.nn.Rwkv7State()
        for ends, part in (
            ((0, 2, 4), (slice(None), slice(2))),
            ((0, 0, 1), (1, slice(2, 3))),
            ((0, 3, 3), (0, slice(2, 5))),
        ):
            x, first_value, expected = (tensor[part].reshape(1, -1, 16) for tensor in (self.x, self.first_value, whole))
            y, _ = self.block(x, first_value, state=state, cu_seqlens=torch.tensor(ends, device=self.device))
            torch.testing.assert_close(y, expected, rtol=1e-4, atol=1e-4)

    def test_it_compiles_into_one_graph(self):
        compiled = torch.compile(self.block, backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(compiled(self.x, self.first_value), self.block(self.x, self.first_value))
