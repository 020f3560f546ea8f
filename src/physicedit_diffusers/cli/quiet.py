"""Keeps what libraries say as they start, and nobody can act on, off the terminal."""

import logging

# Imported whenever they are installed, and then warn of kernels that we do not use.
BYSTANDERS = ("bitsandbytes", "kernels", "torchao")
NOISE = {
    "diffusers.quantizers.torchao.torchao_quantizer": "Unable to import `torchao` Tensor objects",
    "torch.utils._pytree": "is an Enum subclass",
    "torch.utils.cpp_extension": "No CUDA runtime is found",
}


def silence_noise() -> None:
    for name in BYSTANDERS:
        logging.getLogger(name).setLevel(logging.ERROR)
    for name in NOISE:
        logging.getLogger(name).addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    return NOISE[record.name] not in record.getMessage()
