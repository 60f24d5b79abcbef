"""The functions, and the parts of PyTorch that must know of them: export, FLOP counts and selective checkpointing."""

import functools
import inspect
import io

import torch
import torch.nn.functional as F
from cases import CASES, DIFFERENTIABLE, DeviceTest, outputs_and_gradients
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

import fusekit


class Functions(DeviceTest):
    def test_each_has_its_schemas_arguments_and_a_docstring(self):
        for op in {case.overload for case in CASES.values()}:
            with self.subTest(op):
                function = getattr(fusekit, op._opname)
                self.assertIn(op._opname, fusekit.__all__)
                self.assertTrue(function.__doc__)
                parameters = inspect.signature(function).parameters.values()
                for parameter, argument in zip(parameters, op._schema.arguments, strict=True):
                    self.assertEqual(parameter.name, argument.name)
                    self.assertEqual(parameter.kind == parameter.KEYWORD_ONLY, argument.kwarg_only)
                    if argument.has_default_value():
                        self.assertEqual(parameter.default, argument.default_value)

    def test_each_passes_its_arguments_on(self):
        for name, case in DIFFERENTIABLE.items():
            with self.subTest(name):
                args, kwargs = case.arguments(case.tensors(self.device), self.device)
                self.assert_identical(getattr(fusekit, case.op)(*args, **kwargs), case.overload(*args, **kwargs))


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, tensors):
        return self.function(*tensors)


class Export(DeviceTest):
    def test_a_saved_program_keeps_the_op_and_serves_other_sizes(self):
        for name, case in CASES.items():
            with self.subTest(name):
                call, example = case.bind(self.device), case.tensors(self.device)
                sizes = [
                    t if t is None else [torch.export.Dim.AUTO if n == 6 else None for n in t.shape] for t in example
                ]
                file = io.BytesIO()
                torch.export.save(torch.export.export(Call(call), (example,), dynamic_shapes=(sizes,)), file)
                program = torch.export.load(file)
                self.assertIn(case.overload, [node.target for node in program.graph.nodes])
                self.assert_identical(
                    program.module()(case.tensors(self.device, rows=11)), call(*case.tensors(self.device, rows=11))
                )


def flops(function, tensors):
    with FlopCounterMode(display=False) as counter:
        outputs_and_gradients(function, tensors)
    return counter.get_total_flops()


class Flops(DeviceTest):
    def ones(self, *shapes):
        return [torch.ones(shape, device=self.device, requires_grad=True) for shape in shapes]

    def test_linear(self):
        self.assertEqual(flops(lambda *tensors: (fusekit.linear(*tensors),), self.ones((6, 16), (8, 16))), 4608)

    def test_products_count_as_pytorchs_with_any_input_frozen(self):
        target = torch.arange(6, device=self.device)
        pairs = {
            "linear": (
                lambda x, w, g, d: fusekit.linear(x, w, g[:, 0], "gelu"),
                lambda x, w, g, d: F.linear(x, w, g[:, 0]),
            ),
            "matmul": (lambda x, w, g, d: fusekit.matmul(x, d), lambda x, w, g, d: x @ d),
            "mlp": (lambda x, w, g, d: fusekit.mlp(x, w, d, "relu"), lambda x, w, g, d: x @ w.T @ d.T),
            "gated": (
                lambda x, w, g, d: fusekit.mlp(x, w, d, "silu", gate_weight=g),
                lambda x, w, g, d: (x @ w.T * (x @ g.T)) @ d.T,
            ),
            "loss": (lambda x, w, g, d: fusekit.linear_cross_entropy(x, w, target), lambda x, w, g, d: x @ w.T),
        }
        for name, pair in pairs.items():
            for frozen in range(4):
                counts = []
                for function in pair:
                    tensors = self.ones((6, 16), (8, 16), (8, 16), (16, 8))
                    tensors[frozen].requires_grad_(False)
                    with FlopCounterMode(display=False) as counter:
                        function(*tensors).sum().backward()
                    counts.append(counter.get_total_flops())
                self.assertEqual(*counts, (name, frozen))


class SelectiveCheckpointing(DeviceTest):
    def test_no_product_is_recomputed(self):
        for name, case in DIFFERENTIABLE.items():
            with self.subTest(name):
                call = case.bind(self.device)

                def block(*tensors, call=call):
                    return tuple(output.sin() for output in call(*tensors))

                def under(saved, block=block):
                    contexts = functools.partial(create_selective_checkpoint_contexts, saved)
                    return functools.partial(checkpoint, block, use_reentrant=False, context_fn=contexts)

                saving, expected = under(list(fusekit.PRODUCT_OPS)), flops(block, case.tensors(self.device))
                self.assertEqual(flops(saving, case.tensors(self.device)), expected)
                self.assertGreaterEqual(flops(under([]), case.tensors(self.device)), 1.2 * expected)
                self.assert_identical(*(outputs_and_gradients(f, case.tensors(self.device)) for f in (saving, block)))
