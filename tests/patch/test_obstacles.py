"""What the patch cannot reproduce, it leaves alone, whether that came before the patch or after."""

import copy
from unittest import mock

import torch
from models import Calls, PatchTest, batch, gradients, tiny, with_patched_copy

import fusekit


def with_lora(model, *targets):
    import peft

    torch.manual_seed(3)
    options = {"r": 2, "init_lora_weights": False, "fan_in_fan_out": model.config.model_type == "gpt2"}
    return peft.get_peft_model(model, peft.LoraConfig(target_modules=list(targets), task_type="CAUSAL_LM", **options))


class Int8Linear(torch.nn.Linear):
    def forward(self, x):
        return torch.nn.functional.linear(x, (self.weight * 16).round() / 16 + 0 * self.weight, self.bias)


class Doubled(torch.nn.Parameter):
    """A weight that only means something to `linear`, as a quantised one does."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs or {})
        return 2 * result if function is torch.nn.functional.linear else result


def double(module):
    module.register_forward_hook(lambda module, args, output: 2 * output)


def with_own_forward(module):
    forward = module.forward
    module.forward = lambda *args, **kwargs: forward(*args, **kwargs).flip(-1)


def doubled_weight(module):
    module.weight = Doubled(module.weight.data)


def unequal_halves(rotary):
    rotary.register_forward_hook(lambda module, args, angles: tuple(angle.cumsum(-1) / 8 for angle in angles))


LAYER = "model.layers.0"
CHANGES = [
    (f"{LAYER}.mlp.up_proj", double, f"{LAYER}.mlp", "up_proj has a hook"),
    (f"{LAYER}.mlp.act_fn", double, f"{LAYER}.mlp", "act_fn has a hook"),
    (f"{LAYER}.mlp", double, LAYER, "mlp has a hook"),
    (f"{LAYER}.post_attention_layernorm", double, LAYER, "post_attention_layernorm has a hook"),
    (f"{LAYER}.self_attn.k_norm", double, f"{LAYER}.self_attn", "k_norm has a hook"),
    ("lm_head", double, "", "lm_head has a hook"),
    (
        f"{LAYER}.mlp.gate_proj",
        lambda m: m.register_full_backward_hook(lambda _, g, __: (2 * g[0],)),
        f"{LAYER}.mlp",
        "hook",
    ),
    (f"{LAYER}.mlp.down_proj", with_own_forward, f"{LAYER}.mlp", "down_proj has a forward of its own"),
    (f"{LAYER}.mlp", with_own_forward, LAYER, "mlp has a forward of its own"),
    (f"{LAYER}.mlp.down_proj", lambda m: setattr(m, "__class__", Int8Linear), f"{LAYER}.mlp", "Int8Linear"),
    (f"{LAYER}.mlp.up_proj", doubled_weight, f"{LAYER}.mlp", "up_proj has a quantised weight"),
    ("lm_head", torch.nn.utils.parametrizations.weight_norm, "", "ParametrizedLinear"),
    ("", lambda m: setattr(m, "loss_function", lambda logits, **_: logits.square().mean()), "", "loss_function"),
    ("model.rotary_emb", unequal_halves, "model.rotary_emb", "hook"),
]


class Obstacles(PatchTest):
    def test_changed_layers(self):
        for name, change, reported, reason in CHANGES:
            for patch_first in (False, True):
                with self.subTest(name, reason=reason, patch_first=patch_first):
                    model, patched = tiny("qwen3", self.device), tiny("qwen3", self.device)
                    if patch_first:
                        fusekit.patch(patched)
                    change(model.get_submodule(name))
                    change(patched.get_submodule(name))
                    if not patch_first:
                        self.assertIn(reason, fusekit.patch(patched).left[reported])
                    self.assert_same_step(model, patched)

    def test_a_projection_of_attention_that_changes_after_the_patch(self):
        for change in (double, doubled_weight, lambda module: setattr(module, "__class__", Int8Linear)):
            model, patched = with_patched_copy(tiny("qwen2", self.device))
            for one in (model, patched):
                change(one.model.layers[0].self_attn.v_proj)
            self.assert_same_step(model, patched)

    def test_adapters_get_their_gradients(self):
        for family, targets, fused in (
            ("llama", ["gate_proj"], "gated_activation"),
            ("qwen3", ["q_proj", "down_proj", "lm_head"], "gated_activation"),
            ("gpt2", ["c_proj"], "_gemm_and_preactivation"),
            ("gpt2", ["c_fc", "c_attn"], "_linear_cross_entropy"),
        ):
            for patch_first in (False, True):
                with self.subTest(family, targets=targets, patch_first=patch_first):
                    model, patched = tiny(family, self.device), tiny(family, self.device)
                    if patch_first:
                        fusekit.patch(patched)
                    model, patched = with_lora(model, *targets), with_lora(patched, *targets)
                    if not patch_first:
                        self.assertIn("peft", str(fusekit.patch(patched)))
                    with Calls() as calls:
                        self.assert_same_step(model, patched)
                    self.assertIn(fused, calls.counts)
                    self.assertTrue(all(grad.count_nonzero() for grad in gradients(patched).values()))

    def test_a_merged_adapter_lets_the_mlp_fuse_again(self):
        model, patched = (with_lora(one, "up_proj").merge_and_unload() for one in with_patched_copy(tiny("llama")))
        with Calls() as calls:
            torch.testing.assert_close(patched(**batch()).loss, model(**batch()).loss)
        self.assertEqual(calls.counts["_mlp_hidden"], 2)

    def test_activations(self):
        from transformers.activations import ACT2CLS

        known = {"gelu", "gelu_fast", "gelu_new", "gelu_pytorch_tanh", "leaky_relu", "relu", "relu2", "silu", "swish"}
        for activation in sorted(ACT2CLS.keys() - {"xielu"}):
            with self.subTest(activation):
                model = tiny("llama", self.device, hidden_act=activation, num_hidden_layers=1)
                patched = copy.deepcopy(model)
                left = fusekit.patch(patched).left
                self.assertFalse(left and activation in known)
                self.assertTrue(left or activation != "mish")
                self.assert_same_step(model, patched)

    def test_a_global_hook_sees_every_projection(self):
        model, patched = with_patched_copy(tiny("llama", self.device))
        with torch.nn.modules.module.register_module_forward_hook(
            lambda module, args, output: output / 2 if type(module) is torch.nn.Linear else None
        ):
            self.assert_same_step(model, patched)

    def test_a_class_that_another_library_has_patched(self):
        model = tiny("llama", self.device)
        with mock.patch.object(type(model.model.norm), "forward", lambda self, x: x * self.weight):
            patched = copy.deepcopy(model)
            self.assertIn("another library", fusekit.patch(patched).left["model.norm"])
            self.assert_same_step(model, patched)

    def test_cross_attention(self):
        model, patched = with_patched_copy(tiny("gpt2", self.device, add_cross_attention=True))
        self.assert_same_step(model, patched, encoder_hidden_states=torch.randn(2, 3, 32, device=self.device))

    def test_an_unknown_family_is_named(self):
        import transformers

        config = transformers.GPTNeoXConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, vocab_size=8)
        report = fusekit.patch(transformers.GPTNeoXForCausalLM(config))
        self.assertIn("no family that fusekit knows", report.left[""])
        self.assertEqual(set(report.replaced.values()), {"layer_norm"})
