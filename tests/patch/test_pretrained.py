"""Real weights, from the Hugging Face Hub."""

import torch
from models import PatchTest, assert_near, step, with_patched_copy

TEXT = "The river rose in the night, and by morning the lower road was gone. We took the path over the hill instead."
STEPS, WINDOW = 20, 6


class Pretrained(PatchTest):
    def check(self, name):
        import transformers

        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        except OSError as error:
            self.skipTest(f"needs a download of {name}, which failed with {type(error).__name__}")
        model, patched = with_patched_copy(model.to(self.device))
        tokens = tokenizer(TEXT, return_tensors="pt").input_ids.to(self.device)
        assert_near(*(step(one, input_ids=tokens, labels=tokens) for one in (patched, model)))
        self.assert_identical(
            *(one.generate(tokens[:, :8], max_new_tokens=4, do_sample=False) for one in (patched, model))
        )

        start = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
        results = []
        for one in (patched, model):
            optimizer, losses = torch.optim.SGD(one.parameters(), lr=1e-4), []
            for first in range(STEPS):
                window = tokens[:, first : first + WINDOW]
                optimizer.zero_grad()
                losses.append(one(window, labels=window).loss)
                losses[-1].backward()
                optimizer.step()
            moves = [(parameter.detach() - start[name]).flatten() for name, parameter in one.named_parameters()]
            results.append({"losses": torch.stack(losses), "moves": torch.cat(moves)})
        assert_near(*results, 1e-3)

    def test_smollm2(self):
        self.check("HuggingFaceTB/SmolLM2-135M")

    def test_gpt2(self):
        self.check("openai-community/gpt2")
