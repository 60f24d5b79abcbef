"""What takes an op's plain formula: second derivatives, forward mode and torch.func."""

import itertools
import typing

import torch
from cases import DIFFERENTIABLE, DeviceTest, outputs_and_gradients
from torch.autograd import forward_ad

import fusekit


def of_variables(case, tensors, device):
    """The op as a function of those tensors that need a gradient, and those tensors."""
    places = [place for place, tensor in enumerate(tensors) if tensor is not None and tensor.requires_grad]
    call = case.bind(device)

    def function(*variables):
        given = dict(zip(places, variables, strict=True))
        return call(*(given.get(place, tensor) for place, tensor in enumerate(tensors)))

    return function, tuple(tensors[place] for place in places)


def assert_near(actual, expected, tolerance=2e-5):
    for got, want in zip(actual, expected, strict=True):
        torch.testing.assert_close(got, want, rtol=0, atol=tolerance * want.abs().max().item() + 1e-7)


class FiniteDifferences(DeviceTest):
    """In fp64, against the kernels' own values and first derivatives."""

    def setUp(self):
        if self.device != "cpu":
            self.skipTest("fp64 runs only on the CPU")

    def check(self, function, variables):
        torch.manual_seed(0)
        options = {"fast_mode": True, "check_batched_grad": True}
        self.assertTrue(torch.autograd.gradcheck(function, variables, check_forward_ad=True, **options))
        self.assertTrue(torch.autograd.gradgradcheck(function, variables, check_fwd_over_rev=True, **options))

    def tensors(self, case):
        return [
            t if t is None else (t / 4).detach().requires_grad_(t.requires_grad)
            for t in case.tensors("cpu", torch.float64)
        ]

    def test_each_op(self):
        for name, case in DIFFERENTIABLE.items():
            if "out_dtype" not in case.kwargs:
                with self.subTest(name):
                    self.check(*of_variables(case, self.tensors(case), "cpu"))

    def test_each_input_alone(self):
        """An op saves less when some inputs are frozen."""
        for name, case in DIFFERENTIABLE.items():
            for asked, tensor in enumerate(self.tensors(case)):
                if tensor is None or not tensor.requires_grad or "out_dtype" in case.kwargs:
                    continue
                tensors = [t if t is None else t.requires_grad_(i == asked) for i, t in enumerate(self.tensors(case))]
                function, variables = of_variables(case, tensors, "cpu")
                with self.subTest(name, asked=asked):
                    self.assertTrue(torch.autograd.gradgradcheck(function, variables, fast_mode=True))

    def test_each_activation(self):
        torch.manual_seed(0)
        x, weight, bias = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((5, 4), (4, 4), 4))
        for activation in typing.get_args(fusekit.Activation):
            with self.subTest(activation):
                self.check(lambda *tensors, f=activation: fusekit.linear(*tensors, f), (x, weight, bias))
                self.check(lambda x, w, f=activation: fusekit.mlp(x, w, w.T, f, gate_weight=w.sin()), (x, weight))

    def test_an_input_that_is_computed_from_another(self):
        x = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
        for function in (lambda x: fusekit.rms_norm(x, x[0].exp()), lambda x: fusekit.gated_activation(x, x)):
            (plain,) = torch.autograd.grad(function(x).sum(), x)
            torch.testing.assert_close(torch.autograd.grad(function(x).sum(), x, create_graph=True)[0], plain)
            self.check(function, (x,))


class AgainstTheKernels(DeviceTest):
    def each(self, dtype=torch.float32):
        for name, case in DIFFERENTIABLE.items():
            yield name, *of_variables(case, case.tensors(self.device, dtype), self.device)

    def test_vjp_and_create_graph(self):
        for (dtype, tolerance), graph in itertools.product({torch.float32: 2e-5, torch.bfloat16: 4e-2}.items(), (0, 1)):
            for name, function, variables in self.each(dtype):
                with self.subTest(name, dtype=dtype, create_graph=graph):
                    expected = outputs_and_gradients(function, variables)
                    outputs, pull_back = (function(*variables), None) if graph else torch.func.vjp(function, *variables)
                    generator = torch.Generator().manual_seed(0)
                    seeds = tuple(torch.randn(output.shape, generator=generator).to(output) for output in outputs)
                    grads = (
                        torch.autograd.grad(outputs, variables, seeds, create_graph=True) if graph else pull_back(seeds)
                    )
                    assert_near((*outputs, *grads), expected, tolerance)

    def test_forward_mode_is_the_transpose_of_the_backward(self):
        for name, function, variables in self.each():
            with self.subTest(name):
                torch.manual_seed(0)
                tangents = tuple(map(torch.randn_like, variables))
                outputs, pushed = torch.func.jvp(function, variables, tangents)
                with forward_ad.dual_level(), torch.no_grad():
                    duals = function(*map(forward_ad.make_dual, variables, tangents))
                    assert_near([forward_ad.unpack_dual(dual).tangent for dual in duals], pushed)
                pulled = torch.autograd.grad(function(*variables), variables, pushed)
                product = sum((grad * tangent).sum() for grad, tangent in zip(pulled, tangents, strict=True))
                assert_near([product], [sum(output.square().sum() for output in pushed)], 1e-4)

    def test_vmap_over_each_input(self):
        for name, function, variables in self.each():
            for mapped, variable in enumerate(variables):
                with self.subTest(name, mapped=mapped), torch.inference_mode():
                    batch = torch.stack([variable, variable / 2, -variable])

                    def of_one(one, function=function, variables=variables, mapped=mapped):
                        return function(*variables[:mapped], one, *variables[mapped + 1 :])

                    expected = [torch.stack(outputs) for outputs in zip(*map(of_one, batch), strict=True)]
                    assert_near(torch.vmap(of_one)(batch), expected)

    def test_autocast_applies_under_a_transform(self):
        for name, function, variables in self.each():
            with self.subTest(name), torch.autocast(self.device, torch.bfloat16):
                assert_near(torch.func.vjp(function, *variables)[0], function(*variables), 4e-2)

    def test_gradients_of_each_sample_and_a_hessian(self):
        torch.manual_seed(0)
        x, gain, weight = (torch.randn(shape, device=self.device) for shape in ((3, 5, 8), 8, (6, 8)))
        target = torch.randint(6, (3, 5), device=self.device)

        def fused(gain, x, target):
            return fusekit.linear_cross_entropy(fusekit.rms_norm(x, gain), weight, target)

        def plain(gain, x, target):
            return torch.nn.functional.cross_entropy(torch.rms_norm(x, (8,), gain, 1e-6) @ weight.T, target)

        for transform in (torch.func.grad, torch.func.hessian):
            assert_near(*(torch.vmap(transform(loss), (None, 0, 0))(gain, x, target) for loss in (fused, plain)))

    def test_the_checks_still_hold(self):
        x = torch.ones(2, 3, 4, device=self.device)
        with self.assertRaisesRegex(RuntimeError, "weight must have shape"):
            torch.vmap(lambda x: fusekit.rms_norm(x, x[0, :1]))(x)
        with self.assertRaisesRegex(RuntimeError, "must not need a gradient"), forward_ad.dual_level():
            fusekit.rms_norm_out(x, forward_ad.make_dual(x.clone(), x))
