#!/usr/bin/env python3
"""Tune the encoder to put a prompt near the memories that it needs, and write weights/needs with its manifest.

    tune_needs.py MODEL_FOLDER

Needs what tune.py needs. Memories keep the model's own vectors. One project in twelve is held out.
"""

from __future__ import annotations

import random
import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from tune import HERE, PAD, Encoder, save

# As in actors/policy/src/send/relevance.rs.
SHARPNESS, SILENCE = 20.0, 0.66
EPOCHS, BATCH, RATE, MAX_TOKENS = 3, 48, 1.5e-3, 96


@dataclass
class Prompt:
    ids: list[int]
    memories: Tensor
    needed: list[int]
    """Places among its project's memories; the place after the last means none."""


def vectors(encoder: Encoder, texts: list[list[int]]) -> Tensor:
    """The head sets a vector's length, by which it can fall silent."""
    states = encoder.states(nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in texts], True, PAD))
    direction = functional.normalize(states[:, 0], dim=-1)
    scaled: Tensor = direction * (1 + encoder.head(direction))
    return scaled


def read(file: Path, tokenizer: Tokenizer, untuned: Encoder) -> list[Prompt]:
    rows = [line.split("\t") for line in file.read_text("utf-8").splitlines()]
    memories = {key: tokenizer.encode(text).ids for kind, key, text in rows if kind == "memory"}
    with torch.no_grad():
        own, places = vectors(untuned, list(memories.values())), {key: place for place, key in enumerate(memories)}
    return [
        Prompt(tokenizer.encode(text).ids, own, [places.get(key.strip(), len(places)) for key in keys.split(",")])
        for kind, keys, text in rows
        if kind == "prompt"
    ]


def log_chances(encoder: Encoder, prompts: list[Prompt]) -> list[Tensor]:
    moved = vectors(encoder, [prompt.ids for prompt in prompts])
    cosines = (functional.pad(prompt.memories @ own, (0, 1), value=SILENCE) for prompt, own in zip(prompts, moved, strict=True))
    return [(SHARPNESS * each).log_softmax(0) for each in cosines]


def batches(prompts: list[Prompt]) -> list[list[Prompt]]:
    """Of like length, in random order."""
    ordered = sorted(prompts, key=lambda prompt: len(prompt.ids) + 3 * random.random())
    return sorted((ordered[at : at + BATCH] for at in range(0, len(ordered), BATCH)), key=lambda _: random.random())


def tune(encoder: Encoder, prompts: list[Prompt]) -> None:
    steps = [batch for _ in range(EPOCHS) for batch in batches(prompts)]
    optimiser = torch.optim.AdamW(encoder.parameters(), RATE, weight_decay=0.05)
    for number, batch in enumerate(steps):
        optimiser.param_groups[0]["lr"] = RATE * min((number + 1) / 30, 1 - number / len(steps))
        optimiser.zero_grad()
        losses = [-logs[prompt.needed].mean() for logs, prompt in zip(log_chances(encoder, batch), batch, strict=True)]
        torch.autograd.backward(torch.stack(losses).mean())
        nn.utils.clip_grad_norm_(encoder.parameters(), 1.0)
        optimiser.step()


def right_at_first(encoder: Encoder, prompts: list[Prompt]) -> float:
    with torch.no_grad():
        judged = [pair for batch in batches(prompts) for pair in zip(log_chances(encoder, batch), batch, strict=True)]
    return round(sum(int(logs.argmax()) in prompt.needed for logs, prompt in judged) / len(judged), 3)


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    folder = Path(sys.argv[1])
    tokenizer, encoder = Tokenizer.from_file(str(folder / "tokenizer.json")), Encoder(load_file(folder / "model.safetensors"), 1)
    tokenizer.enable_truncation(MAX_TOKENS)
    for part in encoder.head.parameters():
        nn.init.zeros_(part)
    projects = [read(file, tokenizer, encoder) for file in sorted((HERE / "relevance").glob("*.tsv"))]
    used, held_out = ([it for at, own in enumerate(projects) if (at % 12 == 0) == side for it in own] for side in (False, True))
    before = right_at_first(encoder, held_out)
    tune(encoder, used)
    save("needs", encoder.tensors(), ["relevance"], {"first_choice_right": right_at_first(encoder, held_out), "untuned": before})


if __name__ == "__main__":
    main()
