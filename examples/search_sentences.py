"""Find the sentences that are nearest in meaning to a question, with MiniLM on Vulkan.

    pip install '.[onnx,examples]'
    python examples/search_sentences.py "How do I keep bread from going stale?" [--lines FILE]

The model is sentence-transformers/all-MiniLM-L6-v2 (Apache-2.0), in Xenova's ONNX export, which is
downloaded from Hugging Face on the first run. Sentences have many lengths, so the session keeps a
few ready and pads to them. The model's attention mask makes that exact.
"""

import argparse
from pathlib import Path

import numpy as np

import tosaspv

MODEL = "Xenova/all-MiniLM-L6-v2"
LENGTHS = (16, 32, 64, 128, 256)
SENTENCES = (
    "A loaf stays fresh for longer in a closed tin.",
    "The night train to Vienna leaves from platform nine.",
    "Water tomato plants at the root, early in the morning, and keep their leaves dry.",
    "A shader runs once for each invocation in a workgroup.",
    "Cats sleep for most of the day.",
    "The bank raised its interest rate by a quarter of a point, to slow the rise in prices.",
    "Mend a flat bicycle tyre with a patch and a little glue.",
    "Jupiter is the largest planet.",
)


def embedding(session, encoding):
    """The mean of the tokens' vectors, scaled to a length of 1."""
    inputs = {
        "input_ids": [encoding.ids],
        "attention_mask": [encoding.attention_mask],
        "token_type_ids": [encoding.type_ids],
    }
    outputs = session.run({name: np.array(each, np.int64) for name, each in inputs.items()})
    mean = outputs["last_hidden_state"][0].mean(axis=0)
    return mean / np.linalg.norm(mean)


def main():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question", nargs="?", default="How do I keep bread from going stale?")
    parser.add_argument("--lines", type=Path, help="a text file to search, a sentence on each line")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--precision", help="f16 halves the weights")
    arguments = parser.parse_args()
    lines = arguments.lines.read_text("utf-8-sig").splitlines() if arguments.lines else SENTENCES
    sentences = [line.strip() for line in lines if line.strip()]

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LENGTHS[-1])
    shapes = [{"batch_size": 1, "sequence_length": length} for length in LENGTHS]
    graph = tosaspv.load(hf_hub_download(MODEL, "onnx/model.onnx"), shapes[0])
    options = {"shapes": shapes, "pad": True, "precision": arguments.precision}
    with tosaspv.Session(graph, arguments.backend, **options) as session:
        encodings = tokenizer.encode_batch([arguments.question, *sentences])
        question, *others = (embedding(session, each) for each in encodings)

    scores = [float(question @ other) for other in others]
    for score, sentence in sorted(zip(scores, sentences, strict=True), reverse=True)[:3]:
        print(f"{score:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
