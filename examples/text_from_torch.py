"""Generate text with a language model whose cache stays on the device.

    pip install '.[torch]' transformers
    python examples/text_from_torch.py "What is a tensor?" --check

The model is HuggingFaceTB/SmolLM2-135M-Instruct (Apache-2.0), which is downloaded on the first run.
Exporting it takes most of a minute. Its cache becomes the graph's state, so a step takes a token
and gives its logits.
"""

import argparse
import time

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, StaticCache, TextStreamer

import tosaspv

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def open_session(model, context, backend="auto"):
    token, cache = torch.zeros(1, 1, dtype=torch.int64), StaticCache(model.config, context)
    graph = tosaspv.from_torch(model, {"input_ids": token, "past_key_values": cache})
    return tosaspv.Session(graph, backend)


def generate(session, prompt, count, last=None):
    """Yield up to `count` tokens, the likeliest each time, as far as the token `last`."""
    session.reset_state()
    for token in prompt[:-1]:
        session.run(np.array([[token]]))
    token = prompt[-1]
    for _ in range(count):
        [logits] = session.run(np.array([[token]])).values()
        token = int(logits.argmax())
        yield token
        if token == last:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question", nargs="?", default="What is a tensor?")
    parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--check", action="store_true", help="compare with PyTorch's own tokens")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chat = [{"role": "user", "content": arguments.question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]

    tokens, printer = [], TextStreamer(tokenizer, skip_special_tokens=True)
    with open_session(model, len(prompt) + arguments.tokens, arguments.backend) as session:
        start = time.perf_counter()
        for token in generate(session, prompt, arguments.tokens, tokenizer.eos_token_id):
            tokens.append(token)
            printer.put(torch.tensor([token]))
        printer.end()
        seconds = (time.perf_counter() - start) / (len(prompt) + len(tokens) - 1)
        kept = sum(array.nbytes for array in session.read_state().values())
        print(f"\n{seconds * 1000:.0f} ms a step on {session.device or session.backend}")
        print(f"{kept:,} bytes of state stayed there")

    if arguments.check:
        theirs = model.generate(torch.tensor([prompt]), max_new_tokens=len(tokens), do_sample=False)
        if theirs[0, len(prompt) :].tolist() != tokens:
            raise SystemExit("PyTorch gives other tokens")
        print(f"PyTorch gives the same {len(tokens)} tokens")


if __name__ == "__main__":
    main()
