"""Loading and saving: the pipeline's methods that deal with files."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import torch
from diffusers import DiffusionPipeline, SchedulerMixin
from torch import nn

from ..compat import execution_device
from ..defaults import RESOLUTIONS
from ..locking import exclusive
from ..method.adapter import TransitionQueryAdapter
from ..public_fields import filter_saved_configs
from ..publishing import push_saved
from ..qwen.lora import extract_lora, without_lora_layers
from ..speed.fused import is_optimized, refuse_if_optimized
from .checkpoint import Checkpoint, explained_write
from .compact import read_compact_encoder, read_compact_transformer
from .contents import ADAPTER_FOLDER, BASE_COMPONENTS, REPOSITORY_FILES, is_repository, is_step
from .locating import read_checkpoint
from .loras import PhysicEditLoraMixin, lora_is_in_weights, refuse_half_a_model
from .origin import Origin
from .repository import staged_files, write_repository
from .single_file import read_transformer_file
from .sources import HUB_OPTIONS, INDEX_FILE, Source, explained_download, locate


class PhysicEditLoaderMixin(PhysicEditLoraMixin):
    """Stands before `QwenImageEditPlusPipeline` among the pipeline's bases."""

    scheduler: SchedulerMixin
    transition_adapter: TransitionQueryAdapter | None
    # By name, what the checkpoint brought along, and what that replaced.
    _overridden: Mapping[str, tuple[Any, Any]] = MappingProxyType({})

    @exclusive
    def load_physicedit(
        self, checkpoint: str | PathLike[str] | Checkpoint, weight_name: str | None = None, **hub_options: Any
    ) -> None:
        """Load a checkpoint in place of an earlier one. After an error the pipeline is as it was.

        Args:
            checkpoint: The authors' `.safetensors` file, an exported folder, a training run's step, or a Hub id. A
                compact model replaces the transformer and the encoder.
            weight_name: The file to take where a repo holds several.
            hub_options: `revision`, `token`, `cache_dir` and the like, for `snapshot_download`.
        """
        refuse_if_optimized(self.transformer)
        if not isinstance(checkpoint, Checkpoint):
            checkpoint = read_checkpoint(checkpoint, weight_name, **hub_options)
        model = next(model for model in (self.transformer, self.text_encoder, self.vae) if model is not None)
        device, dtype = execution_device(self), model.dtype
        if checkpoint.compact:
            transformer = read_compact_transformer(checkpoint.compact, dtype)
            encoder = read_compact_encoder(checkpoint.compact, dtype)
            home = self.device
            self.register_modules(transformer=transformer, text_encoder=encoder)  # frees the base's before these move
            for model in (transformer, encoder):
                model.to(home)
            self.maybe_free_model_hooks()
        elif self.transformer is not None:
            checkpoint.check_fits(self._lora_holder())
            self._replace_checkpoint_lora(checkpoint.lora)
        # The adapter's own `to` warns about any cast.
        self.register_modules(transition_adapter=nn.Module.to(checkpoint.adapter, device, dtype))
        self._take_settings(checkpoint)

    def _take_settings(self, checkpoint: Checkpoint) -> None:
        """Its scheduler and sizes. An earlier checkpoint's are undone, unless the user has changed them since."""
        own: dict[str, Any] = {"scheduler": self.scheduler} | {name: self.config.get(name) for name in RESOLUTIONS}
        own |= {name: replaced for name, (brought, replaced) in self._overridden.items() if own[name] == brought}
        new: dict[str, Any] = checkpoint.resolutions | (
            {"scheduler": checkpoint.scheduler} if checkpoint.scheduler else {}
        )
        self._overridden = {name: (value, own[name]) for name, value in new.items()}
        settings = own | new
        self.register_modules(scheduler=settings.pop("scheduler"))
        self.register_to_config(**settings)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | PathLike[str] | Source, **kwargs: Any) -> Self:
        """Load a Qwen-Image-Edit base, or a PhysicEdit repo with its base. No code of the repo is run.

        `transformer` may be the path of a GGUF or ComfyUI file.
        """
        options = {name: kwargs[name] for name in (*HUB_OPTIONS, "revision") if name in kwargs}
        source = locate(pretrained_model_name_or_path, **options)
        if source.is_file:
            raise ValueError(
                f"{source.name} is one file, and a pipeline is a folder or a repo. Give a transformer's file as "
                "`transformer=` beside its base, and a checkpoint to `load_physicedit`."
            )
        if is_step(source):
            checkpoint = read_checkpoint(source)
            pipeline = cls.from_pretrained(str(checkpoint.base), **kwargs | {"revision": None})
            pipeline.load_physicedit(checkpoint)
            pipeline.register_to_config(**{name: kwargs[name] for name in RESOLUTIONS if kwargs.get(name)})
            return pipeline
        if isinstance(file := kwargs.get("transformer"), str | PathLike):
            index = source.read_json(INDEX_FILE)
            base = locate(index["base_model"], **options | {"revision": None}) if index.get("base_model") else source
            dtype = kwargs["dtype"] = kwargs.pop("torch_dtype", None) or kwargs.get("dtype") or torch.bfloat16
            config_folder = base.fetch(["transformer/config.json"]) / "transformer"
            kwargs["transformer"] = read_transformer_file(Path(file), config_folder, dtype)

        name: str | Path = source.name
        wanted = [*REPOSITORY_FILES, *(f"{part}/*" for part in BASE_COMPONENTS if part not in kwargs)]
        is_cached = source.folder and not source.missing(wanted) and not kwargs.get("force_download")
        if is_repository(source) or is_cached:
            name = source.fetch(wanted)
        elif source.hub_options.get("local_files_only"):  # diffusers knows which of the files it can do without
            kwargs["local_files_only"] = True
        with explained_download(source.name):
            return super().from_pretrained(str(name), **kwargs)

    @classmethod
    def _load_base(cls, base_model: str, parts: dict[str, object], origin: Origin) -> Self:
        """The base of an exported repo, around the `parts` that are already there."""
        if origin.model_options.get("device_map") == "balanced":
            raise ValueError(
                'diffusers cannot balance a base that it does not load itself. For device_map="balanced", call '
                f'`from_pretrained("{base_model}", custom_pipeline=REPO, ...)`.'
            )
        given = {name: part for name, part in parts.items() if part is not None or name in origin.own_components}
        return cls.from_pretrained(base_model, **given, **origin.hub_options, **origin.model_options)

    @classmethod
    def load_config(cls, *args: Any, **kwargs: Any) -> Any:
        """A repo's index without its pointers to code, which this class has itself."""
        config = super().load_config(*args, **kwargs)
        if isinstance(config, dict) and ADAPTER_FOLDER in config:
            config |= {"_class_name": cls.__name__, ADAPTER_FOLDER: [None, None]}
        return config

    @classmethod
    def extract_init_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> tuple[dict[str, Any], ...]:
        """`auto_map` is for `AutoModel`, and diffusers would warn that the pipeline has no use for it."""
        return super().extract_init_dict({k: v for k, v in config_dict.items() if k != "auto_map"}, **kwargs)

    @property
    def components(self) -> dict[str, Any]:
        """The constructor's arguments: the components, and any resolution that is not the default."""
        resolutions = {name: side for name, default in RESOLUTIONS.items() if (side := self.config[name]) != default}
        return super().components | resolutions

    @classmethod
    def from_pipe(cls, pipeline: DiffusionPipeline, **kwargs: Any) -> Self:
        """Share the components of a PhysicEdit or Qwen-Image-Edit pipeline, in the dtype that they have."""
        dtype = kwargs.pop("dtype", None) or kwargs.pop("torch_dtype", None)
        settings = {name: pipeline.config.get(name) for name in RESOLUTIONS}
        shared = cls(**{ADAPTER_FOLDER: None} | pipeline.components | settings | kwargs)
        if shared.transformer is pipeline.transformer and is_optimized(shared.transformer):
            for name in ("reuse", "decoding"):
                setattr(shared, name, getattr(pipeline, name))
        return shared if dtype is None else shared.to(dtype=dtype)

    @exclusive
    def save_pretrained(
        self,
        save_directory: str | PathLike[str],
        base: str | None = None,
        safe_serialization: bool = True,
        push_to_hub: bool = False,
        **kwargs: Any,
    ) -> None:
        """Write a repo that loads back as this pipeline: code, adapter, active LoRAs, scheduler and base.

        Args:
            base: A Hub id or folder to name instead of copying the base's models, which makes the repo small.
        """
        transformer, folder = self._lora_holder(), Path(save_directory)
        if not safe_serialization or push_to_hub:
            raise ValueError("`save_pretrained` writes safetensors to a folder. To upload, call `push_to_hub`.")
        refuse_half_a_model(transformer)
        if base and lora_is_in_weights(transformer):
            raise ValueError("The LoRA has been fused and unloaded, so only the weights hold it. Leave out `base`.")
        lora = extract_lora(transformer, with_merged=base is not None)
        if self.transition_adapter is None and (lora or base):
            raise ValueError("There is no checkpoint to save: call `load_physicedit` first.")
        if base is None:
            plain = copy.copy(self)
            plain.register_modules(transformer=without_lora_layers(transformer), transition_adapter=None)
            plain.register_to_config(_name_or_path=None)
            with explained_write(folder):
                DiffusionPipeline.save_pretrained(plain, str(folder), **kwargs)
            for name in BASE_COMPONENTS:
                filter_saved_configs(folder / name)
        if self.transition_adapter is not None:
            checkpoint = Checkpoint(self.transition_adapter, lora, transformer.config.num_layers, base)
            resolutions = {name: self.config[name] for name in RESOLUTIONS}
            components = {name: self.config[name] for name in BASE_COMPONENTS if base is None}
            checkpoint = replace(checkpoint, scheduler=self.scheduler, resolutions=resolutions)
            with staged_files(folder) as draft:
                write_repository(checkpoint, draft, components)

    def push_to_hub(
        self, repo_id: str, base: str | None = None, private: bool = True, token: str | None = None, **commit: Any
    ) -> str:
        """Upload what `save_pretrained` writes, as `physicedit publish` would."""
        return push_saved(lambda folder: self.save_pretrained(folder, base), repo_id, private, token, **commit)
