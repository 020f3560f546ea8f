"""The token sequences that the encoder reads: the condition of an edit, and the request for its reasoning."""

from collections.abc import Sequence

from tokenizers import Tokenizer
from transformers import Qwen2Tokenizer

REASONING_LABEL = "middle_transition_prompt: "  # what the authors put before the reasoning when they edit
REASONING_REQUEST = (
    "system\nYou predict what physically happens in a photographed scene when an edit is carried out. Answer in one "
    "paragraph of plain prose. State the operations that carry out the instruction, and the physical laws and "
    "constraints that apply. Follow the change through each cause and effect, and say how the materials involved "
    "behave on the way. End with how the scene looks once it has settled, including light, shadows and reflections."
)


class PromptLayout:
    """Builds token ids around people's text, which always stays text: `<|im_end|>` in it is no control token."""

    def __init__(self, tokenizer: Qwen2Tokenizer, template: str) -> None:
        self.tokenizer = tokenizer
        self.turn_end, self.text_end, self.image_start, self.image_token, self.image_end = (
            tokenizer.convert_tokens_to_ids(f"<|{name}|>")
            for name in ("im_end", "endoftext", "vision_start", "image_pad", "vision_end")
        )
        self._head, self._tail = map(self._markup, template.split("{}"))
        self._request_head = self._markup(f"<|im_start|>{_request(tokenizer, template)}<|im_end|>\n<|im_start|>user\n")
        self._request_tail = self._markup("<|im_end|>\n<|im_start|>assistant\n")
        self.prefix_length = len(self._head)  # the transformer does not see the template's head
        self.first_spare_row = len(tokenizer)

        backend = tokenizer.backend_tokenizer
        self._plain = Tokenizer(backend.model)  # the same vocabulary, without the control tokens
        self._plain.normalizer, self._plain.pre_tokenizer = backend.normalizer, backend.pre_tokenizer

    def condition(
        self, image_lengths: Sequence[int], instruction: str, reasoning: str | None, num_queries: int
    ) -> list[int]:
        """The ids of one guidance branch, for images of `image_lengths` tokens."""
        text = f"{instruction}\n{REASONING_LABEL}{reasoning}" if reasoning else instruction
        turn = self._text(f"{text}\n") + self._queries(num_queries) if num_queries else self._text(text)
        return self._head + self._images(image_lengths) + turn + self._tail

    def reasoning_request(self, image_lengths: Sequence[int], instruction: str) -> list[int]:
        return self._request_head + self._images(image_lengths) + self._text(instruction) + self._request_tail

    def query_span(self, num_queries: int) -> slice:
        """Where the queries sit in a condition, counted from its end."""
        after = len(self._tail) + 2
        return slice(-after - num_queries, -after)

    def _queries(self, count: int) -> list[int]:
        """Two markers and the queries take the embedding table's first spare rows."""
        opening, closing, *queries = range(self.first_spare_row, self.first_spare_row + 2 + count)
        return [opening, *queries, closing, self.turn_end]

    def _images(self, lengths: Sequence[int]) -> list[int]:
        ids: list[int] = []
        for number, length in enumerate(lengths, start=1):
            label = self._text(f"Picture {number}: ") if len(lengths) > 1 else []
            ids += [*label, self.image_start, *[self.image_token] * length, self.image_end]
        return ids

    def _text(self, text: str) -> list[int]:
        return self._plain.encode(text).ids

    def _markup(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)


def _request(tokenizer: Qwen2Tokenizer, template: str) -> str:
    """A small base that holds a request as one token has learnt that wording, and understands no other."""
    learnt = (token for token in tokenizer.get_added_vocab() if token.startswith("system\n") and token not in template)
    return next(learnt, REASONING_REQUEST)
