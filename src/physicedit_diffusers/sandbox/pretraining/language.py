"""The tokenizer and the Qwen2.5-VL that describes scenes and reasons about them."""

import json
import re
from collections.abc import Sequence
from random import Random

import torch
from PIL import Image
from tokenizers import pre_tokenizers, trainers
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    Qwen2_5_VLForConditionalGeneration,
    Qwen2Tokenizer,
    Qwen2VLImageProcessor,
    Qwen2VLProcessor,
    Qwen2VLVideoProcessor,
)

from ...editing.qwen.encoder import Encoder
from ...editing.qwen.tokens import REASONING_LABEL
from ..pen import SIDE
from ..prop import NUMBERS
from ..wiring import control_tokenizer, encoder_config
from .lessons import DESCRIBE, random_edit, random_question
from .loop import fit

WIDTH = 96
VISION_SIDE, PATCH = SIDE // 2, 16
IMAGE_LENGTHS = [(VISION_SIDE // PATCH // 2) ** 2]
BATCH = 32
PIXEL_NOISE = 0.03  # datasets hold JPEGs
REQUEST = "system\nSay what happens."  # stored with the tokenizer, where `PromptLayout` finds it
NUMBER_WEIGHT = 5  # only the numbers need the picture


def train_processor(condition_template: str) -> Qwen2VLProcessor:
    """A byte-level vocabulary with a token for each word of the sandbox, and one for each system prompt."""
    rng = Random("tokenizer")
    texts = ["user\nassistant\n"] * 2
    for _ in range(2000):
        question, edit = random_question(rng), random_edit(rng)
        texts += [f"{question.instruction}\n{REASONING_LABEL}{question.answer}\n", question.answer, edit.instruction]
        texts += [f"{REASONING_LABEL}{edit.reasoning or ''}"]
    backend = Qwen2Tokenizer().backend_tokenizer
    trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False)
    backend.train_from_iterator(texts, trainer)
    model = json.loads(backend.to_str())["model"]
    tokenizer = control_tokenizer(model["vocab"], [tuple(pair) for pair in model["merges"]])
    tokenizer.add_tokens([*re.findall(r"system\n[^<]+", condition_template), REQUEST])
    patches = {"patch_size": PATCH, "temporal_patch_size": 1}
    return Qwen2VLProcessor(Qwen2VLImageProcessor(**patches), tokenizer, Qwen2VLVideoProcessor(**patches))


def new_language_model(tokenizer: Qwen2Tokenizer) -> Qwen2_5_VLForConditionalGeneration:
    config = encoder_config(
        tokenizer,
        text={
            "hidden_size": WIDTH,
            "intermediate_size": 2 * WIDTH,
            "num_hidden_layers": 3,
            "num_attention_heads": 3,
            "num_key_value_heads": 3,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [4, 6, 6]},
            "initializer_range": 0.05,
        },
        vision={
            "depth": 2,
            "fullatt_block_indexes": [0, 1],
            "hidden_size": 96,
            "intermediate_size": 192,
            "num_heads": 3,
            "patch_size": PATCH,
            "temporal_patch_size": 1,
            "window_size": VISION_SIDE,
        },
    )
    model = Qwen2_5_VLForConditionalGeneration(config)
    # Large embeddings keep each word legible in the last states, which are all that the transformer reads.
    torch.nn.init.normal_(model.get_input_embeddings().weight)
    # Numbers start on an arc, so that near ones are alike.
    angles = torch.linspace(0, torch.pi, len(NUMBERS))[:, None]
    arc = torch.cat([torch.ones_like(angles), angles.cos(), angles.sin(), (2 * angles).cos() / 2], dim=1)
    model.get_input_embeddings().weight.detach()[_number_ids(tokenizer)] = 0.7 * arc @ torch.randn(4, WIDTH)
    return model


def _number_ids(tokenizer: Qwen2Tokenizer) -> torch.Tensor:
    return torch.tensor(tokenizer.encode("".join(f" {number}" for number in NUMBERS)))


def train_language_model(encoder: Encoder, steps: int) -> None:
    rng, layout = Random("language"), encoder.layout
    numbers = _number_ids(layout.tokenizer)

    def loss() -> torch.Tensor:
        questions = [random_question(rng) for _ in range(BATCH)]
        rows, labels = [], []
        for question in questions:
            if question.instruction == DESCRIBE:
                prompt = layout.condition(IMAGE_LENGTHS, question.instruction, None, 0)
            else:
                prompt = layout.reasoning_request(IMAGE_LENGTHS, question.instruction)
            answer = [*layout.tokenizer.encode(question.answer), layout.turn_end]
            rows.append(prompt + answer[:-1])
            labels.append(torch.tensor([-1] * (len(prompt) - 1) + answer))
        states = read(encoder, rows, [question.scene.draw() for question in questions], PIXEL_NOISE)
        targets = pad_sequence(labels, batch_first=True, padding_value=-1)
        logits, words = encoder.model.lm_head(states[targets >= 0]), targets[targets >= 0]
        is_number, wanted = torch.isin(words, numbers), functional.one_hot(words, logits.shape[1]).float()
        # A measure is shared between the two nearest numbers, so the model knows it more finely than it says it.
        measures = torch.tensor([measure for question in questions for measure in question.measures])
        shares = (1 - (measures[:, None] - torch.arange(len(NUMBERS))).abs()).relu()
        wanted[is_number.nonzero(), numbers] = NUMBER_WEIGHT * shares
        return functional.cross_entropy(logits, wanted)

    fit(encoder.model, loss, steps, 2e-3, "Language model")


def read(encoder: Encoder, rows: list[list[int]], images: Sequence[Image.Image], noise: float = 0) -> torch.Tensor:
    """`Encoder.encode` for a right-padded batch, with gradients. Each row has its one image at the same place."""
    model, sight = encoder.model.model, encoder.look(images)
    assert sight.patches is not None
    tokens = pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    is_image = tokens == encoder.layout.image_token
    positions, _ = model.get_rope_index(tokens[:1], is_image[:1].int(), image_grid_thw=sight.grids[:1])
    patches = sight.patches + noise * torch.randn_like(sight.patches)
    features = torch.cat(model.get_image_features(patches, sight.grids).pooler_output)
    embeddings = model.get_input_embeddings()(tokens)
    embeddings = embeddings.masked_scatter(is_image[..., None], features.to(embeddings))
    return encoder.run(embeddings, positions.expand(-1, len(rows), -1))
