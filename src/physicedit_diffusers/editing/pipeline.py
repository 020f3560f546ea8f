"""The pipeline: PhysicEdit behind the interface of diffusers' `QwenImageEditPlusPipeline`."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from accelerate.hooks import add_hook_to_module
from diffusers import (
    AutoencoderKLQwenImage,
    FlowMatchEulerDiscreteScheduler,
    QwenImageEditPlusPipeline,
    QwenImageTransformer2DModel,
)
from transformers import Qwen2_5_VLForConditionalGeneration, Qwen2Tokenizer, Qwen2VLProcessor

from .call.arguments import Photos, add_guidance, plan_edits
from .call.encoding import PhysicEditPromptMixin
from .call.outputs import OUTPUT_TYPES, PhysicEditOutput, build_output
from .call.stepping import StepCallback, Stepping, starts_of
from .compat import accelerate_hook, callback_tensors, execution_device, set_call_state, uncompiled
from .defaults import GUIDANCE, MAX_REASONING_TOKENS, MAX_SEQUENCE_LENGTH, RESOLUTIONS, STEPS
from .hub.contents import BASE_COMPONENTS
from .hub.loading import PhysicEditLoaderMixin
from .hub.locating import read_checkpoint
from .hub.loras import refuse_half_a_model
from .hub.origin import find_origin
from .images.photos import Photo
from .locking import exclusive
from .method.conditioning import conditions_of
from .method.edit import Reasoning
from .method.sampling import Generators
from .qwen.autoencoder import Autoencoder
from .qwen.transformer import Denoiser, Setting, plain_denoiser
from .speed.conversion import convert
from .speed.fused import fuse, is_optimized, refuse_if_optimized
from .speed.presets import checked_reuse, choose_kernels, resolve_preset
from .speed.reuse import NO_REUSE

logger = logging.getLogger(__name__)


class PhysicEditPipeline(PhysicEditLoaderMixin, PhysicEditPromptMixin, QwenImageEditPlusPipeline):
    """Physics-aware image editing (arXiv 2602.21778) on Qwen-Image-Edit.

    Example:
        >>> pipe = PhysicEditPipeline.from_pretrained("Qwen/Qwen-Image-Edit-2509", dtype=torch.bfloat16).to("cuda")
        >>> pipe.load_physicedit("metazlb/PhysicEdit")
        >>> out = pipe(image="photo.jpg", prompt="Turn off the lamp")
        >>> out.images[0].save("edited.png")

    Args:
        transition_adapter: A `TransitionQueryAdapter`; `load_physicedit` sets it. The other components are Qwen's.
        working_resolution: The side of the area that the model edits at: 1024, unless the base says otherwise.
        vision_resolution: The side of the area that the vision tower sees: 384, unless the base says otherwise.
        base_model: Where to load the components that are not given. An exported repo sets this.
        physicedit: A checkpoint to load at once. The Hub code takes the one that it came with.
    """

    # Optional, but with no default: diffusers would otherwise drop a component that the user passes.
    _optional_components: ClassVar[list[str]] = [*BASE_COMPONENTS, "transition_adapter"]
    _exclude_from_cpu_offload: ClassVar[list[str]] = ["transition_adapter"]
    reuse = NO_REUSE  # what `optimize("fast")` has set

    def __init__(
        self,
        scheduler: FlowMatchEulerDiscreteScheduler,
        vae: AutoencoderKLQwenImage,
        text_encoder: Qwen2_5_VLForConditionalGeneration,
        tokenizer: Qwen2Tokenizer,
        processor: Qwen2VLProcessor,
        transformer: QwenImageTransformer2DModel,
        transition_adapter: torch.nn.Module | None,
        working_resolution: int | None = None,
        vision_resolution: int | None = None,
        base_model: str | None = None,
        physicedit: str | None = None,
    ) -> None:
        origin = find_origin()
        source, revision = (physicedit, None) if physicedit else (origin.checkpoint, origin.revision)
        checkpoint = source and read_checkpoint(source, revision=revision, **origin.hub_options)
        parts = dict(
            zip(BASE_COMPONENTS, (scheduler, vae, text_encoder, tokenizer, processor, transformer), strict=True)
        )
        resolutions = dict(RESOLUTIONS)
        if base_model:
            base = self._load_base(base_model, parts, origin)
            parts = {name: getattr(base, name) for name in BASE_COMPONENTS}
            resolutions = {name: base.config[name] for name in RESOLUTIONS}

        super().__init__(**parts)
        self.register_modules(transition_adapter=transition_adapter)
        given = {"working_resolution": working_resolution, "vision_resolution": vision_resolution}
        stated = {name: side for name, side in given.items() if side}
        self.register_to_config(**resolutions if base_model and checkpoint else resolutions | stated)
        if checkpoint:
            self.load_physicedit(checkpoint)
            # What the caller passed comes before what the checkpoint brings.
            own = {"scheduler": scheduler, "transition_adapter": transition_adapter}
            self.register_modules(**{name: part for name, part in own.items() if name in origin.own_components})
        self.register_to_config(**{name: side for name, side in stated.items() if name not in origin.from_the_index})

    @exclusive
    @torch.no_grad()
    def __call__(
        self,
        image: Photos | None = None,
        prompt: str | list[str] | None = None,
        negative_prompt: str | list[str] | None = "",
        true_cfg_scale: float = GUIDANCE,
        height: int | None = None,
        width: int | None = None,
        num_inference_steps: int = STEPS,
        sigmas: list[float] | None = None,
        guidance_scale: float | None = None,
        num_images_per_prompt: int = 1,
        generator: Generators = None,
        latents: torch.Tensor | None = None,
        prompt_embeds: torch.Tensor | None = None,
        prompt_embeds_mask: torch.Tensor | None = None,
        negative_prompt_embeds: torch.Tensor | None = None,
        negative_prompt_embeds_mask: torch.Tensor | None = None,
        output_type: str = "pil",
        return_dict: bool = True,
        attention_kwargs: dict[str, Any] | None = None,
        callback_on_step_end: StepCallback | None = None,
        callback_on_step_end_tensor_inputs: Sequence[str] = ("latents",),
        max_sequence_length: int = MAX_SEQUENCE_LENGTH,
        *,
        reasoning: Reasoning | list[Reasoning] = True,
        max_reasoning_tokens: int = MAX_REASONING_TOKENS,
        on_reasoning: Callable[[str], None] | None = None,
        transition_queries: bool = True,
        recurrent_queries: bool = False,
        keep_detail: bool = True,
        mask_image: Photo | list[Photo] | None = None,
        padding_mask_crop: int | None = None,
        working_resolution: int | None = None,
    ) -> PhysicEditOutput:
        """Edit photos. Arguments that are not listed here mean what they do in the parent pipeline.

        Args:
            image: A PIL image, path, array or tensor. With one prompt, a list is one edit of several photos. With
                several prompts, give one photo for all, or a photo or list of photos for each.
            height, width: The result's size, which is also computed at. By default the photo is edited at the
                model's working area and comes back at its own size. Given one, the other follows the photo.
            return_dict: `False` returns the output's fields as a tuple.
            max_sequence_length: Longer conditions are refused, never cut.
            reasoning: `True` generates it, a string is used as given, and `False` leaves it out; or one per prompt.
                A model trained without reasoning generates none.
            on_reasoning: Called with each new piece of generated reasoning, and with `""` at its end.
            transition_queries: `False` leaves the queries out, for ablations.
            recurrent_queries: `True` feeds the heads their own output at each step, as the authors' script does.
            keep_detail: Carry the edit back to the photo by `transfer_edit`. `False` gives the model's own pixels.
            mask_image: White may change, and black stays as it is. It has the orientation in which a viewer shows the
                photo. One for all prompts, or one for each.
            padding_mask_crop: Show the model only the mask's white and this many of the photo's pixels around it.
            working_resolution: The side of the area that the model edits at in this call. The result's size stays.
        """
        steps = num_inference_steps if sigmas is None else len(sigmas)
        state = {"guidance_scale": guidance_scale, "attention_kwargs": attention_kwargs, "num_timesteps": steps}
        set_call_state(self, **state, current_timestep=None, interrupt=False)
        callback_inputs = getattr(callback_on_step_end, "tensor_inputs", callback_on_step_end_tensor_inputs)
        self._check_call(steps, num_images_per_prompt, output_type, callback_inputs)
        adapter = self._adapter(transition_queries)
        if transition_queries:
            refuse_half_a_model(self.transformer)

        sizes: dict[str, Any] = {"height": height, "width": width, "working_resolution": working_resolution}
        prepare = partial(self.prepare_sources, **sizes, padding_mask_crop=padding_mask_crop)
        edits = plan_edits(prepare, image, prompt, reasoning, prompt_embeds, prompt_embeds_mask, mask_image)
        if true_cfg_scale > 1:
            add_guidance(edits, negative_prompt, negative_prompt_embeds, negative_prompt_embeds_mask)
        starts = starts_of(self, edits, num_images_per_prompt, generator, latents)
        span = self._layout().query_span(adapter.config.num_queries) if adapter else slice(0)
        conditions = partial(conditions_of, adapter=adapter, span=span, recurrent=recurrent_queries)
        stepping = Stepping(
            self, steps, sigmas, true_cfg_scale, conditions, self._denoiser, callback_on_step_end, callback_inputs
        )
        vae = Autoencoder(self.vae)
        try:
            self._encode(edits, adapter, max_sequence_length, max_reasoning_tokens, on_reasoning)
            output = build_output(vae, edits, stepping.run(starts, vae), output_type, keep_detail)
        finally:
            self.maybe_free_model_hooks()
        return output if return_dict else output.to_tuple()

    @exclusive
    @torch.no_grad()
    def optimize(
        self, preset: str = "exact", *, device: str | torch.device | None = None, compile: bool = True, **reuse: float
    ) -> list[str]:
        """Make edits faster, for good: afterwards LoRAs cannot change. Returns what this machine could not do.

        The pipeline gets a new transformer. Another pipeline that shares the old one keeps it as it is.

        Args:
            preset: `exact` keeps the arithmetic. `int8` and `fp8` add 8-bit products. `fast` takes the best of those
                that the device has, and reuses work across steps.
            device: Where edits will run, if the weights are not there yet because you will offload them.
            compile: `False` saves the first edit's compilation, and gives up its gain.
            reuse: For `fast`, other values for the fields of `Reuse`.
        """
        target, settings = torch.device(device or execution_device(self)), checked_reuse(preset, reuse)
        self.transformer = uncompiled(self.transformer)
        refuse_half_a_model(self.transformer)
        plan = resolve_preset(self.transformer, preset, target, compile)
        if plan.products != getattr(self.transformer, "products", None):
            self._rewrite_transformer(plan.products, target)
        self.reuse, self.decoding = settings, choose_kernels(self.transformer, target, plan.compile)
        for feature in plan.left_out:
            logger.warning("`%s` leaves out %s.", preset, feature)
        return plan.left_out

    def _rewrite_transformer(self, products: str, device: torch.device) -> None:
        hook = accelerate_hook(self.transformer)
        self.register_modules(transformer=fuse(self.transformer))
        if products != "own":
            convert(self.transformer, products, device)
        if hook:  # of a device map or of model offloading
            add_hook_to_module(self.transformer, hook)
            self.maybe_free_model_hooks()

    def _denoiser(self, setting: Setting, name: str) -> Denoiser:
        if is_optimized(self.transformer):
            return self.transformer.denoiser(setting, self.reuse)
        return plain_denoiser(self.transformer, setting, name, self.attention_kwargs)

    def _check_call(self, steps: int, count: int, output_type: str, callback_inputs: Sequence[str]) -> None:
        if missing := [name for name in ("transformer", "vae", "scheduler") if getattr(self, name) is None]:
            raise ValueError(f"This pipeline cannot edit without its {' and '.join(missing)}.")
        if steps < 1 or count < 1:
            raise ValueError("`num_inference_steps` and `num_images_per_prompt` must be at least 1.")
        if output_type not in OUTPUT_TYPES:
            raise ValueError(f"`output_type` must be one of {', '.join(OUTPUT_TYPES)}, not {output_type!r}.")
        if unknown := set(callback_inputs) - set(callback_tensors(self)):
            raise ValueError(f"A callback can ask for {callback_tensors(self)}, not {sorted(unknown)}.")
        if (self.attention_kwargs or {}).get("scale", 1) != 1:
            refuse_if_optimized(self.transformer)
        if self.guidance_scale not in (None, 1):
            logger.warning("This model ignores `guidance_scale`. Its guidance is `true_cfg_scale`.")
