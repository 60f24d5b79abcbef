"""Trainer, DDP and FSDP2 on a patched model."""

import tempfile

import torch
from models import Calls, PatchTest, assert_near, batch, gradients, step, tiny, with_patched_copy
from ranks import on_two_ranks
from torch.distributed.fsdp import fully_shard

import fusekit


def examples():
    """Their numbers of labels differ, so the mean of the micro-batches' means would be wrong."""
    tokens = torch.randint(100, (12, 9), generator=torch.Generator().manual_seed(0))
    return [
        {"input_ids": row, "labels": row.masked_fill(torch.arange(9) < place % 7, -100), "unused": 0}
        for place, row in enumerate(tokens)
    ]


class WithTrainer(PatchTest):
    def trainer(self, model, **options):
        import transformers

        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        arguments = transformers.TrainingArguments(
            folder.name,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=3,
            max_steps=4,
            optim="sgd",
            learning_rate=0.1,
            logging_steps=1,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            use_cpu=self.device == "cpu",
            **options,
        )
        trainer = transformers.Trainer(model, arguments, train_dataset=examples())
        trainer.remove_callback(transformers.PrinterCallback)
        return trainer

    def test_gradient_accumulation_and_prediction(self):
        results = []
        for model in with_patched_copy(tiny("llama")):
            trainer = self.trainer(model, gradient_checkpointing=True)
            trainer.train()
            losses = torch.tensor([entry["loss"] for entry in trainer.state.log_history if "loss" in entry])
            predictions = torch.from_numpy(trainer.predict(examples()[:2]).predictions)
            results.append({"losses": losses, "predictions": predictions} | model.state_dict())
        assert_near(results[1], results[0])

    def test_its_step_computes_no_logits_and_unpatch_works_afterwards(self):
        _, patched = with_patched_copy(tiny("qwen3"))
        with Calls() as calls:
            self.trainer(patched, bf16=True).train()
        self.assertEqual((calls.counts["logits"], calls.counts["_linear_cross_entropy"]), (0, 12))
        for change, fused in ((fusekit.unpatch, 0), (fusekit.patch, 1)):
            change(patched)
            with Calls() as calls:
                patched(**batch(self.device))
            self.assertEqual(calls.counts["_linear_cross_entropy"], fused)


def ddp_computes_no_logits(mesh):
    model, patched = with_patched_copy(tiny("llama"))
    wrapped = torch.nn.parallel.DistributedDataParallel(patched, find_unused_parameters=True)
    with Calls() as calls:
        wrapped(**batch()).loss.backward()
    assert calls.counts["logits"] == 0
    step(model, **batch())
    assert_near(gradients(patched), gradients(model))


def fsdp_keeps_the_tie_and_the_logits(mesh):
    for patch_first in (False, True):
        model, patched = tiny("llama"), tiny("llama")
        if patch_first:
            fusekit.patch(patched)
        for module in (*patched.model.layers, patched):
            fully_shard(module, mesh=mesh, reshard_after_forward=True)
        assert patch_first or not fusekit.patch(patched).left
        with Calls() as calls:
            actual = step(patched, **batch())
        assert (calls.counts["logits"], calls.counts["_mlp_hidden"]) == (0, 2), calls.counts
        actual |= {name: grad.full_tensor() for name, grad in gradients(patched).items()}
        assert_near(actual, step(model, **batch()))


class TwoRanks(PatchTest):
    def test_ddp_and_fsdp(self):
        if self.device != "cpu":
            self.skipTest("runs on the CPU")
        on_two_ranks(ddp_computes_no_logits, fsdp_keeps_the_tie_and_the_logits)
