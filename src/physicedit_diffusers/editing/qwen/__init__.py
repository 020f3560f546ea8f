"""The backbone, Qwen-Image-Edit: its tokens, encoder, autoencoder, transformer and LoRA layers."""
