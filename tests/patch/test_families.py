"""A patched model of each family gives what it gave before."""

import copy
import inspect
import io

import torch
from models import FAMILIES, Calls, PatchTest, assert_near, batch, step, tiny, with_patched_copy

import fusekit


class EachFamily(PatchTest):
    def pairs(self, **changes):
        return [(family, *with_patched_copy(tiny(family, self.device, **changes))) for family in FAMILIES]

    def test_loss_logits_and_gradients(self):
        for family, model, patched in self.pairs():
            for training in (True, False):
                with self.subTest(family, training=training):
                    self.assert_same_step(model.train(training), patched.train(training))

    def test_every_part_is_fused(self):
        for family, _, patched in self.pairs():
            with self.subTest(family):
                self.assertEqual(fusekit.patch(patched).left, {})
                with Calls() as calls:
                    patched(**batch(self.device))
                expected = {"_norm_and_statistics": 9 if family == "gemma2" else 5, "_linear_cross_entropy": 1}
                expected |= {"_mlp_hidden": 2, "_gemm": 2} | ({} if family == "gpt2" else {"rope": 2, "_gemm": 10})
                self.assertEqual(dict(calls.counts), expected)

    def test_16_bits_are_as_near_to_fp32_as_before(self):
        for family, model, patched in self.pairs():
            exact = step(model.eval(), **batch(self.device))
            for autocast in (True, False):
                errors = []
                for one in (model, patched):
                    one = copy.deepcopy(one).eval().to(torch.float32 if autocast else torch.bfloat16)
                    one.forward = torch.autocast(self.device, torch.bfloat16, enabled=autocast)(one.forward)
                    result = step(one, **batch(self.device))
                    errors.append(sum((result[name] - exact[name]).square().sum() for name in exact).sqrt().item())
                    self.assertEqual((result["loss"].dtype, result["logits"].dtype), (torch.float32, torch.bfloat16))
                self.assertLess(errors[1], 1.2 * errors[0], (family, autocast))

    def test_generate(self):
        prompt = {name: value.flip(1) for name, value in batch(self.device).items() if name != "labels"}
        for family, model, patched in self.pairs():
            for options in ({}, {"num_beams": 2}, {"cache_implementation": "static", "disable_compile": True}):
                with self.subTest(family, **options):
                    texts = [
                        one.eval().generate(**prompt, max_new_tokens=6, do_sample=False, pad_token_id=0, **options)
                        for one in (patched, model)
                    ]
                    self.assert_identical(*texts)

    def test_gradient_checkpointing(self):
        for family, model, patched in self.pairs(use_cache=False):
            for reentrant in (False, True):
                with self.subTest(family, reentrant=reentrant):
                    patched.gradient_checkpointing_enable({"use_reentrant": reentrant})
                    self.assert_same_step(model.train(), patched.train())

    def test_hidden_states_attentions_and_tuples(self):
        for family, model, patched in self.pairs(_attn_implementation="eager"):
            with self.subTest(family):
                options = {"output_hidden_states": True, "output_attentions": True, "use_cache": False}
                outputs = [one.eval()(**batch(self.device), **options, return_dict=False) for one in (patched, model)]
                self.assertIs(type(outputs[0]), tuple)
                torch.testing.assert_close(*outputs, rtol=1e-4, atol=1e-4)

    def test_compile(self):
        for family, fullgraph in (("qwen3", True), ("gemma2", False), ("gpt2", True)):
            with self.subTest(family):
                graphs = []

                def backend(graph, inputs, graphs=graphs):
                    graphs.append(graph.code)
                    return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

                model, patched = with_patched_copy(
                    tiny(family, self.device, use_cache=False, num_hidden_layers=1).eval()
                )
                patched.loss_type = "ForCausalLM"  # GPT-2 logs that it has none, which breaks the graph
                torch.compiler.reset()
                patched.compile(backend=backend, fullgraph=fullgraph)
                self.assert_same_step(model, patched)
                for op in ("mlp", "add_layer_norm") if family == "gpt2" else ("mlp", "add_rms_norm", "rope"):
                    self.assertIn(f"fusekit.{op}", "".join(graphs))

    def test_gradients_through_torch_func(self):
        def gradients(model):
            def loss(parameters):
                return torch.func.functional_call(model, parameters, (), batch(self.device)).loss

            return torch.func.grad(loss)(dict(model.named_parameters()))

        model, patched = with_patched_copy(tiny("qwen3", self.device))
        assert_near(gradients(patched), gradients(model))


class OneInstance(PatchTest):
    def state(self, model):
        return [(type(module), type(module).forward, list(vars(module))) for module in model.modules()]

    def test_no_class_parameter_or_other_model_changes_and_unpatch_undoes_it(self):
        for family in FAMILIES:
            with self.subTest(family):
                model, other = tiny(family, self.device), tiny(family, self.device)
                before, weights = self.state(model), model.state_dict(keep_vars=True)
                names = dict(vars(inspect.getmodule(type(model))))
                signature = inspect.signature(model.forward)
                self.assertEqual(fusekit.patch(model), fusekit.patch(model))
                self.assertEqual(inspect.signature(model.forward), signature)
                self.assertEqual(vars(inspect.getmodule(type(model))), names)
                self.assertEqual(self.state(other), before)
                for name, value in model.state_dict(keep_vars=True).items():
                    self.assertIs(value, weights.pop(name))
                self.assertEqual(weights, {})

                fusekit.unpatch(model)
                self.assertEqual(self.state(model), before)
                with Calls() as calls:
                    self.assert_identical(step(model, **batch(self.device)), step(other, **batch(self.device)))
                self.assertEqual(list(calls.counts), ["logits"])

    def test_copies_use_their_own_weights(self):
        model, patched = with_patched_copy(tiny("qwen3", self.device))
        file = io.BytesIO()
        torch.save(patched, file)
        copies = copy.deepcopy(patched), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        norm = patched.model.norm._replicate_for_data_parallel()
        self.assertIs(norm.forward.__self__, norm)
        for parameter in patched.parameters():
            parameter.data.zero_()
        for one in copies:
            self.assert_same_step(model, one)
            self.assertEqual(fusekit.patch(one).left, {})

    def test_the_report_groups_the_layers(self):
        lines = [line.split() for line in str(fusekit.patch(tiny("llama"))).splitlines()]
        self.assertIn(["model.layers.*.mlp", "(2)", "mlp"], lines)
        self.assertEqual(lines[-1], ["left:", "nothing"])
