"""The stages that send one request a clip, to the model in the config's section of their name."""

from abc import abstractmethod
from functools import cached_property
from math import ceil
from typing import Any

from pydantic import BaseModel

from ....llm import ChatClient, ChatSettings, Part, schema_request
from ..clips import Clip
from ..store import key_of
from .base import Stage

# Format 1 of the work folder left the wording out of its keys. Its replies answer these wordings, and no others.
FIRST_WORDINGS = {
    "prompts": "3ed4b5c8f5c9e4bf2cb046258bcb6675",
    "principles": "2defa230662e418ee05fa0b72921d4d0",
    "verification": "2d2afcb411bee439fc268822a67ae346",
    "annotation": "5458fed07eea2c2ffeb67ee9a55ffdac",
}


class ChatStage[Record: BaseModel](Stage[Record]):
    unit = "requests"

    @abstractmethod
    def wording(self) -> Any:
        """All of the request that is the same for every clip."""

    @abstractmethod
    def request(self, clip: Clip) -> list[Part]: ...

    @property
    def settings(self) -> ChatSettings:
        return getattr(self.config, self.name)

    @cached_property
    def client(self) -> ChatClient:
        return ChatClient(self.settings)

    def compute(self, clip: Clip) -> Record:
        return self.client.ask(self.request(clip), self.record, lambda reply: self.check(clip, reply))

    def threads(self, processes: int) -> int:
        return ceil(self.settings.concurrency / processes)

    def key(self, clip: Clip) -> str:
        """The key of the current model's reply, unless only an earlier model has given one."""
        # Where the model is served, and how patiently it is asked, does not change its answer.
        question = [self.settings.options, self.inputs(clip), *self._wording_key]
        keys = {model: key_of(model, *question) for model in (self.settings.model, *self.config.earlier_models)}
        answered = (model for model, key in keys.items() if self.store.path(self.folder, key, ".json").exists())
        model = next(answered, self.settings.model)
        clip.models = clip.models | {self.name: model}
        return keys[model]

    def run(self, clips: list[Clip], processes: int, show_progress: bool) -> None:
        try:
            super().run(clips, processes, show_progress)
        finally:
            self.store.add_usage(self.name, self.client.usage)

    @cached_property
    def _wording_key(self) -> list[str]:
        key = key_of(self.wording(), self.record.model_json_schema(), schema_request(self.record))
        return [] if key == FIRST_WORDINGS.get(self.name) else [key]
