"""examples/text_from_torch.py, on a small model with random weights."""

import runpy

from support.commands import ROOT
from support.torch_modules import needed, torch

transformers = needed("transformers")


def test_it_gives_pytorchs_tokens_and_moves_only_the_token_and_the_logits():
    example = runpy.run_path(str(ROOT / "examples/text_from_torch.py"))
    torch.manual_seed(0)
    sizes = {"vocab_size": 96, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**sizes, **heads, initializer_range=0.5, eos_token_id=None)
    model, prompt = transformers.LlamaForCausalLM(config).eval(), [5, 17, 80]
    theirs = model.generate(torch.tensor([prompt]), max_new_tokens=9, do_sample=False)[0, 3:]
    assert len(theirs.unique()) > 3

    with example["open_session"](model, 12, "compute") as session:
        for _ in range(2):
            assert [*example["generate"](session, prompt, 9)] == theirs.tolist()
        plan = session.plan
    assert [port.type.size for port in plan.inputs + plan.outputs][:2] == [1, 96]
    assert sum(port.type.size for port in plan.outputs) <= 96 + 2  # Two words report a fault.
    assert sum("in place" in dispatch.name for dispatch in plan.dispatches) == 4
