"""Stand-ins for a build's models: a tiny random Wan, and a chat model whose replies follow from the request."""

import json


def save_tiny_wan(folder):
    """Wan2.2's architecture, with both experts."""
    import torch
    from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast, UMT5Config, UMT5EncoderModel

    torch.manual_seed(0)
    words = Tokenizer(models.WordLevel({"<pad>": 0, "<unk>": 1, "melting": 2, "gravity": 3}, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    expert = {"num_attention_heads": 1, "attention_head_dim": 12, "text_dim": 8, "ffn_dim": 8, "num_layers": 1}
    WanPipeline(
        tokenizer=PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>"),
        text_encoder=UMT5EncoderModel(UMT5Config(vocab_size=4, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=1)),
        transformer=WanTransformer3DModel(**expert),
        transformer_2=WanTransformer3DModel(**expert),
        vae=AutoencoderKLWan(base_dim=3, dim_mult=[1, 1, 1, 1], num_res_blocks=1),
        scheduler=UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True),
        boundary_ratio=0.875,
    ).save_pretrained(folder)


def brief_of(request):
    """The JSON that ends a stage's request, before the client's own line about the schema."""
    return json.loads(request.body["messages"][0]["content"][-2]["text"])


def verdicts_of(transition):
    """Falling things are drawn badly; everything else passes with two of three."""
    return (
        ["supported", "contradicted", "unknown"] if transition == "gravity" else ["supported", "supported", "unknown"]
    )


def physicist(request):
    brief = brief_of(request)
    match request.schema:
        case "VideoPlan":
            return {
                "start_state": f"A {brief['subject']} in {brief['place']}, {brief['light']}, {brief['framing']}.",
                "trigger": "It is left alone.",
                "transition": f"It undergoes {brief['transition']}.",
                "final_state": "It has changed.",
            }
        case "PrinciplePlan":
            name = brief.get("transition_name", "Freezing")
            principles = [{"id": f"{name}_{n}", "instruction": f"Law {n} of {name}."} for n in range(3)]
            return {"transition_name": name, "principles": principles}
        case "Critique":
            verdicts = verdicts_of(brief[0]["id"].rpartition("_")[0])
            checks = [{"id": claim["id"], "result": verdict} for claim, verdict in zip(brief, verdicts, strict=False)]
            return {"rule_checks": checks[::-1], "summary": {"supported": 3, "contradicted": 0, "unknown": 0}}
    return {
        "first_state_prompt": "Before.",
        "middle_transition_prompt": " ".join(brief["supported_principles"]) or "It changes.",
        "final_state_prompt": "After.",
        "edit_instruction": f"Show {brief['transition']}.",
    }
