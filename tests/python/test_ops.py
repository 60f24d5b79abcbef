"""The ops in PyTorch: opcheck, views, checkpointing, autocast and torch.compile."""

import functools

import torch
from cases import CASES, DIFFERENTIABLE, FEATURES, WIDTH, Case, DeviceTest, outputs_and_gradients
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint

PRODUCTS = [name for name, case in CASES.items() if case.op in ("linear", "matmul", "mlp", "linear_cross_entropy")]


class Registration(DeviceTest):
    def test_every_public_op_has_a_case(self):
        names = torch._C._dispatch_get_all_op_names()
        ours = {name.removeprefix("fusekit::") for name in names if name.startswith("fusekit::")}
        self.assertEqual({name for name in ours if not name.startswith("_")}, {case.op for case in CASES.values()})

    def test_opcheck(self):
        for name, case in CASES.items():
            for dtype in (torch.float32, torch.bfloat16):
                with self.subTest(name, dtype=dtype):
                    arguments = case.arguments(case.tensors(self.device, dtype), self.device)
                    report = torch.library.opcheck(case.overload, *arguments)
                    self.assertEqual(set(report.values()), {"SUCCESS"})

    def test_meta_strides_match_for_transposed_inputs_and_frozen_weights(self):
        for name, case in CASES.items():
            with self.subTest(name):
                first, *rest = (tensor if tensor is None else tensor.detach() for tensor in case.tensors(self.device))
                first = first.mT.contiguous().mT.requires_grad_(not case.in_place)
                report = torch.library.opcheck(case.overload, *case.arguments([first, *rest], self.device))
                self.assertEqual(set(report.values()), {"SUCCESS"})


class Views(DeviceTest):
    def test_a_lazily_negated_view_acts_as_its_values(self):
        for name, case in CASES.items():
            for index, tensor in enumerate(case.tensors(self.device)):
                if tensor is None:
                    continue
                with self.subTest(name, index=index):
                    tensors = list(case.tensors(self.device))
                    tensors[index] = torch._neg_view(-tensor.detach()).requires_grad_(tensor.requires_grad)
                    call = case.bind(self.device)
                    expected = outputs_and_gradients(call, case.tensors(self.device))
                    self.assert_identical(outputs_and_gradients(call, tensors), expected)


class Residual(DeviceTest):
    def test_linear_with_a_residual_passes_opcheck(self):
        x, weight, bias = CASES["linear"].tensors(self.device)
        residual = torch.randn(*x.shape[:-1], len(weight), device=self.device, requires_grad=True)
        for args in ((x, weight, bias), (x, weight), (x, weight, bias, "gelu")):
            torch.library.opcheck(torch.ops.fusekit.linear.default, args, {"residual": residual})


class Checkpointing(DeviceTest):
    def test_recomputing_gives_the_same_gradients(self):
        for name, case in CASES.items():
            if case.in_place:
                continue
            with self.subTest(name):
                call = case.bind(self.device)
                recomputed = functools.partial(checkpoint, call, use_reentrant=False)
                expected = outputs_and_gradients(call, case.tensors(self.device))
                self.assert_identical(outputs_and_gradients(recomputed, case.tensors(self.device)), expected)


class SavedTensorHooks(DeviceTest):
    def test_a_backward_overwrites_nothing_that_a_hook_holds(self):
        for name in ("mlp", "mlp_gated", "loss"):
            held = []

            def pack(tensor, held=held):
                held.append((tensor, tensor.clone()))
                return tensor

            with self.subTest(name), saved_tensors_hooks(pack, lambda tensor: tensor):
                outputs_and_gradients(CASES[name].bind(self.device), CASES[name].tensors(self.device))
                self.assert_identical(*zip(*held, strict=True))

    def test_a_hook_may_return_any_layout(self):
        def misaligned(tensor):
            return tensor.new_empty(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor)

        def spaced(tensor):
            return torch.stack([tensor, tensor], -1)[..., 0]

        more = {
            "odd_loss": Case("linear_cross_entropy", lambda n: [(n, 37), (301, 37)], classes=301),
            "odd_mlp": Case("mlp", lambda n: [(n, 37), (301, 37), (37, 301)], ("silu",)),
            "chunked_wkv7": Case("wkv7", lambda n: [(1, n, 2, 64)] * 6, negative=(1,)),
        }
        for name, case in (DIFFERENTIABLE | more).items():
            call, tensors = case.bind(self.device), case.tensors(self.device, torch.bfloat16)
            expected = outputs_and_gradients(call, tensors)
            for copy in (torch.Tensor.contiguous, misaligned, spaced):
                with self.subTest(name, copy=copy.__name__), saved_tensors_hooks(copy, lambda tensor: tensor):
                    # Another layout may take another kernel, whose roundings differ.
                    for got, want in zip(outputs_and_gradients(call, tensors), expected, strict=True):
                        torch.testing.assert_close(got, want, rtol=0, atol=want.abs().max().item() / 64)


class Autocast(DeviceTest):
    def check(self, case, tensors, dtypes, autocast_dtype=torch.bfloat16):
        """Under autocast, with the backward outside it, the op acts as if its tensors had been cast to `dtypes`."""
        call = case.bind(self.device)

        def cast_by_hand(*args):
            return call(*(tensor.to(dtype) for tensor, dtype in zip(args, dtypes, strict=True)))

        under_autocast = torch.autocast(self.device, autocast_dtype)(call)
        copies = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in tensors]
        expected = outputs_and_gradients(cast_by_hand, copies)
        self.assert_identical(outputs_and_gradients(under_autocast, tensors), expected)

    def test_products_run_in_the_lower_precision(self):
        for name in PRODUCTS:
            for dtype in (torch.bfloat16, torch.float16):
                with self.subTest(name, dtype=dtype):
                    tensors = CASES[name].tensors(self.device)
                    dtypes = [dtype] * len(tensors)
                    if "residual" in CASES[name].keywords:
                        dtypes[-1] = torch.float32
                    self.check(CASES[name], tensors, dtypes, dtype)

    def test_linear_keeps_an_fp32_residual(self):
        x, weight, bias = CASES["linear"].tensors(self.device)
        residual = torch.randn(*x.shape[:-1], len(weight), device=self.device)
        with torch.autocast(self.device, torch.bfloat16):
            y = torch.ops.fusekit.linear(x, weight, bias, residual=residual)
            expected = torch.ops.fusekit.linear(x, weight, bias) + residual
        self.assert_identical([y], [expected])

    def test_the_other_ops_keep_their_precision(self):
        for name in sorted(CASES.keys() - {*PRODUCTS, "rms_norm_no_weight"}):
            for dtype in (torch.float32, torch.bfloat16):
                with self.subTest(name, dtype=dtype):
                    tensors = CASES[name].tensors(self.device, dtype)
                    self.check(CASES[name], tensors, [dtype] * len(tensors))

    def test_a_low_precision_activation_meets_fp32_parameters(self):
        wide, low = torch.float32, torch.bfloat16
        casts = {"k_update": [wide] * 3, "add_rms_norm": [low, wide, wide], "rms_norm": [low, wide]}
        casts |= {"layer_norm": [low, wide, wide], "add_layer_norm": [low, wide, wide, wide]}
        for name, dtypes in casts.items():
            with self.subTest(name):
                first, *rest = CASES[name].tensors(self.device)
                self.check(CASES[name], [first.detach().to(low).requires_grad_(), *rest], dtypes)


def block(x, gain, up, bias, down):
    """Every op that has a gradient, in one graph."""
    ops = torch.ops.fusekit
    hidden = ops.linear(ops.rms_norm(x, gain), up, bias, "gelu")
    mixed = ops.cumsum(ops.k_update(ops.matmul(hidden, down), x, gain), 0)
    return ops.add_rms_norm(mixed, x, gain)


class Compile(DeviceTest):
    def check(self, function, tensors_for, backend):
        """One graph, with its backward, serves several sizes and gives what the eager call gives."""
        torch.compiler.reset()
        compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=True)
        for rows, stance in ((6, "default"), (11, "fail_on_recompile"), (37, "fail_on_recompile")):
            expected = outputs_and_gradients(function, tensors_for(rows))
            with torch.compiler.set_stance(stance):
                torch.testing.assert_close(outputs_and_gradients(compiled, tensors_for(rows)), expected)

    def test_each_op(self):
        for name, case in CASES.items():
            with self.subTest(name):
                self.check(case.bind(self.device), lambda n, case=case: case.tensors(self.device, rows=n), "aot_eager")

    def test_sizes_that_depend_on_data(self):
        def select_and_sum(x, weight):
            kept = x[:, 0] > 0
            chosen = x[kept]
            product = torch.ops.fusekit.matmul(chosen, weight, chosen, "gelu")
            return product.sum(0), torch.ops.fusekit.cumsum(x, 0, cu_seqlens=kept.nonzero()[:, 0])

        def tensors_for(rows):
            torch.manual_seed(rows)
            x = torch.randn(rows, WIDTH, device=self.device)
            x[:3, 0] = 1
            return [x.requires_grad_(), torch.randn(WIDTH, WIDTH, device=self.device, requires_grad=True)]

        self.check(select_and_sum, tensors_for, "aot_eager")

    # Inductor takes seconds for a graph, so it gets one for all ops with a gradient and one for those without.
    def test_a_block_under_inductor(self):
        def tensors_for(rows):
            torch.manual_seed(rows)
            shapes = [(rows, WIDTH), (WIDTH,), (FEATURES, WIDTH), (FEATURES,), (FEATURES, WIDTH)]
            return [torch.randn(shape, device=self.device).div(4).requires_grad_() for shape in shapes]

        self.check(block, tensors_for, "inductor")

    def test_in_place_ops_under_inductor(self):
        def in_place(x, residual, weight):
            torch.ops.fusekit.add_rms_norm_(x, residual, weight)
            torch.ops.fusekit.rms_norm_out(x, x, weight)
            return x, residual

        self.check(in_place, lambda rows: CASES["add_rms_norm_"].tensors(self.device, rows=rows), "inductor")
