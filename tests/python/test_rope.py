"""rope with norm weights that need gradients, which it takes by keyword only."""

import torch
from cases import CASES, WIDTH, DeviceTest


class NormWeights(DeviceTest):
    def test_opcheck(self):
        for names in (["q_norm_weight"], ["k_norm_weight"], ["q_norm_weight", "k_norm_weight"]):
            with self.subTest(names):
                weights = {name: torch.randn(WIDTH, device=self.device, requires_grad=True) for name in names}
                tensors = tuple(CASES["rope"].tensors(self.device, torch.bfloat16))
                report = torch.library.opcheck(torch.ops.fusekit.rope.default, tensors, weights)
                self.assertEqual(set(report.values()), {"SUCCESS"})
