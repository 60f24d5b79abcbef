"""The loss's arguments, and logits that are computed when read."""

import copy
import math
import pickle

import torch
from models import Calls, PatchTest, assert_near, batch, gradients, tiny, with_patched_copy

import fusekit


class Arguments(PatchTest):
    def test_the_loss_takes_them_as_before(self):
        model, patched = with_patched_copy(tiny("llama", self.device))
        tokens = batch(self.device)["input_ids"]
        for changes in (
            {"num_items_in_batch": 40},
            {"num_items_in_batch": torch.tensor(40)},
            {"shift_labels": tokens.flip(0)},
            {"labels": tokens, "ignore_index": tokens[0, 3].item()},
            {"logits_to_keep": 1, "labels": tokens[:, :1], "shift_labels": tokens[:, :1].contiguous()},
            {"logits_to_keep": torch.tensor([1, 5, 6], device=self.device), "labels": tokens[:, :3]},
        ):
            with self.subTest(list(changes)):
                self.assert_same_step(model, patched, **changes)

    def test_without_labels_there_is_no_loss(self):
        model, patched = with_patched_copy(tiny("gemma2", self.device))
        tokens = batch(self.device)["input_ids"]
        for options in ({"shift_labels": tokens}, {"logits_to_keep": 1}):
            outputs = patched(tokens, **options)
            self.assertIsNone(outputs.loss)
            self.assertIs(type(outputs.logits), torch.Tensor)
            assert_near({"logits": outputs.logits}, {"logits": model(tokens, **options).logits})

    def test_labels_that_do_not_fit_raise_as_before(self):
        for one in with_patched_copy(tiny("llama", self.device)):
            with self.assertRaisesRegex(ValueError, "batch_size"):
                one(**batch(self.device), logits_to_keep=1)

    def test_micro_batches_share_the_count_of_items(self):
        model = tiny("llama", self.device, vocab_size=2, tie_word_embeddings=False)
        fusekit.patch(model)
        model.model.norm.register_forward_hook(lambda module, args, output: torch.ones_like(output) / 32)
        model.lm_head.weight.data.copy_(torch.tensor([[0], [math.log(3)]]))
        for targets, expected in (([0], 0.462098), ([1, -100, 1], 0.191788)):
            labels = torch.tensor([[0, *targets]], device=self.device)
            loss = model(torch.zeros_like(labels), labels=labels, num_items_in_batch=3).loss
            self.assertAlmostEqual(loss.item(), expected, places=5)
            loss.backward()
        torch.testing.assert_close(model.lm_head.weight.grad.sum(1).cpu(), torch.tensor([-1 / 12, 1 / 12]))


class Lazy(PatchTest):
    def outputs(self, family="gemma2"):
        self.models = with_patched_copy(tiny(family, self.device))
        return [one(**batch(self.device)) for one in self.models]

    def test_they_are_computed_once_and_only_when_read(self):
        from accelerate.utils import convert_to_fp32

        _, patched = with_patched_copy(tiny("gemma2", self.device).bfloat16())
        with Calls() as calls:
            outputs = convert_to_fp32(patched(**batch(self.device)))
            outputs["loss"].backward()
            logits = outputs.logits.detach()
            self.assertEqual((logits.shape[:2], logits.dtype, calls.counts["logits"]), ((2, 9), torch.float32, 0))
            self.assertEqual(logits.max(), outputs.logits.max())
            self.assertEqual(calls.counts["logits"], 1)

    def test_every_way_to_read_them(self):
        def written(logits):
            before = logits.clone()
            logits[:, -1] /= 2
            return torch.stack([before, logits.add_(1)])

        for read in (
            lambda logits: logits[..., :-1, :].contiguous().view(-1, logits.size(-1)),
            lambda logits: torch.from_numpy(logits.detach().cpu().numpy()),
            lambda logits: torch.tensor(logits.tolist()),
            lambda logits: pickle.loads(pickle.dumps(logits)),
            lambda logits: copy.deepcopy(logits.detach()),
            lambda logits: torch.from_dlpack(logits.detach()),
            lambda logits: torch.cat([logits, logits.double()]),
            lambda logits: fusekit.rms_norm(logits),
            lambda logits: torch.tensor(len(f"{logits}") > 100),
            written,
        ):
            expected, actual = (read(outputs.logits) for outputs in self.outputs())
            torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)

    def test_a_second_loss_on_them_has_gradients(self):
        for outputs in self.outputs():
            (outputs.loss + outputs.logits.float().logsumexp(-1).square().mean()).backward()
        assert_near(*map(gradients, reversed(self.models)))

    def test_they_outlast_the_optimisers_step(self):
        expected, actual = self.outputs("llama")
        with torch.inference_mode():
            evaluated = self.models[1](**batch(self.device))
        actual.loss.backward()
        for parameter in self.models[1].parameters():
            parameter.data -= parameter.grad
        torch.optim.AdamW(self.models[1].parameters(), lr=1, fused=True).step()
        for outputs in (actual, evaluated):
            assert_near({"logits": outputs.logits}, {"logits": expected.logits})

    def test_they_outlast_a_step_that_follows_no_backward_of_theirs(self):
        expected, actual = self.outputs("llama")
        weight = self.models[1].lm_head.weight
        weight.grad = torch.ones_like(weight)
        optimizer = torch.optim.AdamW([weight], lr=1, fused=True)
        optimizer.step()
        assert_near({"logits": actual.logits}, {"logits": expected.logits})

    def test_a_compiled_step_is_not_split(self):
        _unread = self.outputs("llama")
        weight = self.models[1].lm_head.weight
        weight.grad = torch.ones_like(weight)
        optimizer = torch.optim.SGD([weight], lr=1)
        self.assertEqual(torch._dynamo.explain(lambda: optimizer.step())().graph_break_count, 0)

    def test_they_never_come_from_overwritten_weights(self):
        _, actual = self.outputs()
        torch.nn.init.zeros_(self.models[1].lm_head.weight)
        with self.assertRaisesRegex(RuntimeError, "read them sooner"):
            actual.logits.sum()
