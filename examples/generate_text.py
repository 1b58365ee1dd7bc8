"""Chat with a language model whose weights stay in 4 bits, and whose cache stays on the device.

    pip install '.[onnx,examples]' transformers jinja2 onnxruntime
    python examples/generate_text.py
    python examples/generate_text.py "What is a tensor?" "Give an example." --check

The model is HuggingFaceTB/SmolLM2-135M-Instruct (Apache-2.0). The first run downloads it, and
writes it as ONNX in 4 bits. What is new in a prompt goes in as one run, and tokens follow one at a
time. All those shapes share the weights and the cache.
"""

import argparse
import itertools
import operator
import sys
import time
from pathlib import Path

import numpy as np
from llama_in_4_bits import MODEL, write

import tosaspv


class Generator:
    """Its cache has places for `context` tokens."""

    def __init__(self, path, context, backend="auto", gpu=None):
        graph = tosaspv.load(path, {"tokens": 1, "past": context, "total": context})
        caches = [x.name for x in graph.inputs if x.name.startswith("past_key_values")]
        state = {name.replace("past_key_values", "present"): name for name in caches}
        self.session = tosaspv.Session(graph, backend, gpu=gpu, state=state)
        self.context, self._cached = context, []

    def logits_after(self, tokens):
        """Only the tokens that the cache does not hold are run."""
        matches = map(operator.eq, self._cached, tokens[:-1])
        kept = sum(itertools.takewhile(bool, matches))
        mask = (np.arange(self.context) < len(tokens)).astype(np.int64)
        outputs = self.session.run(
            {"input_ids": np.int64([tokens[kept:]]), "attention_mask": mask[None]}
        )
        self._cached = [*tokens]
        return outputs["logits"][0, -1]

    def tokens_after(self, prompt, count, last=None):
        """Yield the likeliest each time, up to `count`, the token `last`, or the cache's end."""
        tokens = [*prompt]
        for _ in range(min(count, self.context + 1 - len(prompt))):
            tokens.append(int(self.logits_after(tokens).argmax()))
            yield tokens[-1]
            if tokens[-1] == last:
                return


def onnx_runtimes_tokens(path, prompt, count):
    """It uses the model as most programs do, with a cache that grows."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    empty = {x.name: (1, x.shape[1], 0, x.shape[3]) for x in session.get_inputs()[2:]}
    cache = {name: np.zeros(shape, np.float32) for name, shape in empty.items()}
    tokens, new = [], prompt
    while len(tokens) < count:
        mask = np.ones((1, len(prompt) + len(tokens)), np.int64)
        inputs = {"input_ids": np.int64([new]), "attention_mask": mask, **cache}
        logits, *present = session.run(None, inputs)
        cache, new = dict(zip(cache, present, strict=True)), [int(logits[0, -1].argmax())]
        tokens += new
    return tokens


def typed_questions():
    print("Type a question. An empty line ends the chat.")
    for line in sys.stdin:
        if not line.strip():
            return
        yield line.strip()


def main():
    from transformers import AutoTokenizer, TextStreamer

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("questions", nargs="*", help="without them, it reads what you type")
    parser.add_argument("--tokens", type=int, default=100, help="the most in an answer")
    parser.add_argument("--context", type=int, default=2048, help="the most in the whole chat")
    parser.add_argument("--file", type=Path, default=Path("smollm2_q4.onnx"), help="the model's")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--check", action="store_true", help="compare with ONNX Runtime's tokens")
    arguments = parser.parse_args()

    if not arguments.file.exists():
        write(arguments.file)
    tokenizer, chat = AutoTokenizer.from_pretrained(MODEL), []
    generator = Generator(arguments.file, arguments.context, arguments.backend)
    for question in arguments.questions or typed_questions():
        chat.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        if len(prompt) > arguments.context:
            raise SystemExit(f"the chat has {len(prompt)} tokens; give a larger --context")
        answer, times, printer = [], [], TextStreamer(tokenizer, skip_special_tokens=True)
        for token in generator.tokens_after(prompt, arguments.tokens, tokenizer.eos_token_id):
            answer.append(token)
            times.append(time.perf_counter())
            printer.put(np.array([token]))
        printer.end()
        said = tokenizer.decode(answer, skip_special_tokens=True)
        chat.append({"role": "assistant", "content": said})
        if len(answer) > 1:
            print(f"[{1 / np.diff(times).mean():.1f} tokens a second]")
        if arguments.check:
            if onnx_runtimes_tokens(arguments.file, prompt, len(answer)) != answer:
                raise SystemExit("ONNX Runtime gives other tokens")
            print(f"[ONNX Runtime gives the same {len(answer)} tokens]")


if __name__ == "__main__":
    main()
