"""Make a run independent of the order in which a library draws random numbers, which differs between releases."""

import zlib
from typing import Any

import torch


def _seeded(*about: Any) -> Any:
    return torch.Generator().manual_seed(zlib.crc32(repr(about).encode()))


def _by_shape(plain: Any) -> Any:
    def fill(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        seeded = {**kwargs, "generator": _seeded(*tensor.shape)} if tensor.device.type == "cpu" else kwargs
        return plain(tensor, *args, **seeded)

    return fill


def install() -> None:
    """New weights, masks and the order of the data depend on their sizes alone, and there is no dropout."""
    functional, shuffle = torch.nn.functional, torch.randperm
    attend = functional.scaled_dot_product_attention

    def attend_to_all(query: Any, key: Any, value: Any, attn_mask: Any = None, *rest: Any, **kwargs: Any) -> Any:
        kwargs.pop("dropout_p", None)
        return attend(query, key, value, attn_mask, 0.0, *rest[1:], **kwargs)

    for name in ("normal_", "uniform_"):
        setattr(torch.Tensor, name, _by_shape(getattr(torch.Tensor, name)))
    torch.bernoulli = _by_shape(torch.bernoulli)
    torch.randperm = lambda size, **kwargs: shuffle(size, **{**kwargs, "generator": _seeded(size)})
    functional.dropout = lambda tensor, *args, **kwargs: tensor
    functional.scaled_dot_product_attention = attend_to_all
