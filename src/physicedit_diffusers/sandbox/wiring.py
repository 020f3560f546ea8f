"""A Qwen2.5-VL of any size around a tokenizer of one's own: for the sandbox, the tests and the benchmarks."""

from typing import Any

from tokenizers.pre_tokenizers import ByteLevel
from transformers import Qwen2_5_VLConfig, Qwen2Tokenizer

CONTROL_TOKENS = ("endoftext", "im_start", "im_end", "vision_start", "vision_end", "image_pad", "video_pad")
SPARE_ROWS = 66  # for up to 64 queries and their two markers
# Qwen-Image-Edit's.
SCHEDULE = {"use_dynamic_shifting": True, "max_image_seq_len": 8192, "max_shift": 0.9, "shift_terminal": 0.02}


def control_tokenizer(
    vocab: dict[str, int] | None = None, merges: list[tuple[str, str]] | None = None
) -> Qwen2Tokenizer:
    """With Qwen's control tokens, and by default one token a byte."""
    vocab = vocab or {symbol: number for number, symbol in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = Qwen2Tokenizer(vocab, merges or [])
    tokenizer.add_special_tokens({"extra_special_tokens": [f"<|{name}|>" for name in CONTROL_TOKENS]})
    return tokenizer


def encoder_config(tokenizer: Qwen2Tokenizer, text: dict[str, Any], vision: dict[str, Any]) -> Qwen2_5_VLConfig:
    """`text` and `vision` give the sizes, and this adds what follows from the tokenizer."""
    ids = {name: tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in CONTROL_TOKENS}
    tokens = {
        "vocab_size": len(tokenizer) + SPARE_ROWS,
        "bos_token_id": ids["endoftext"],
        "eos_token_id": ids["im_end"],
    }
    return Qwen2_5_VLConfig(
        text_config=tokens | text,
        vision_config={"out_hidden_size": text["hidden_size"]} | vision,
        image_token_id=ids["image_pad"],
        video_token_id=ids["video_pad"],
        vision_start_token_id=ids["vision_start"],
        vision_end_token_id=ids["vision_end"],
        tie_word_embeddings=False,
    )
