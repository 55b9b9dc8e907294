"""Print how many passages a second PyTorch embeds on one thread, at its best batch size. Arguments: MODEL PASSAGES."""

import json
import sys
import time
from pathlib import Path

import torch
from transformers import AutoModel, PreTrainedTokenizerFast

folder, file = map(Path, sys.argv[1:])
torch.set_num_threads(1)
model = AutoModel.from_pretrained(folder, dtype=torch.float32).eval()
tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), pad_token="<pad>")
# Sorted, so that a batch has little padding.
passages: list[str] = sorted(json.loads(file.read_text(encoding="utf-8")), key=lambda text: len(tokenizer.encode(text)))


def rate(batch: int) -> float:
    started = time.perf_counter()
    with torch.inference_mode():
        for first in range(0, len(passages), batch):
            texts = passages[first : first + batch]
            model(**tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt"))
    return len(passages) / (time.perf_counter() - started)


print(max(rate(batch) for batch in (1, 8, 32)))
