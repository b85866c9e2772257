"""Finding ops by what people call them, however that is spelled."""

import difflib
import re
from collections.abc import Iterator

from ops.declare import Op, catalogue

# What else people say for a part of an op's name. Unlike an op's `also`, these need not mean exactly that op.
_SYNONYMS = {
    "attention": ("sdpa", "flash attention", "flash attn", "fmha", "mha", "multi head attention", "attn"),
    "grouped_query": ("gqa", "mqa", "multi query"),
    "sliding_window": ("swa", "local"),
    "varlen": ("variable length", "ragged", "packed"),
    "paged": ("kv cache", "block table"),
    "mla": ("multi head latent attention",),
    "moe": ("mixture of experts",),
    "rotary": ("rope",),
    "selective_scan": ("mamba", "ssm"),
    "matmul": ("gemm", "mm", "matrix multiply", "matrix multiplication"),
    "matvec": ("gemv", "mv"),
    "grad": ("backward", "bwd", "gradient"),
    "backprop": ("backward", "bwd", "grad"),
    "conv_backprop_input": ("conv transpose", "deconvolution", "dgrad"),
    "conv_backprop_filter": ("wgrad",),
    "conv": ("convolution",),
    "norm": ("normalization", "normalisation"),
    "avgpool": ("average pool", "mean pool"),
    "cumsum": ("prefix sum", "scan"),
    "cross_entropy": ("xent", "ce loss"),
    "kldiv": ("kl divergence",),
    "smooth_l1": ("huber",),
    "float8": ("fp8",),
    "quantize": ("quantise", "quantization"),
    "resize": ("interpolate", "upsample"),
    "transpose": ("permute",),
    "triangle": ("tril", "triu"),
    "bincount": ("histogram",),
    "im2col": ("unfold",),
    "concat": ("cat",),
}
# Families of names whose first word says nothing.
_PREFIX = re.compile(r"^(apply|reduce)_")
_LEAST_LIKENESS = 0.8


def search(text: str) -> list[Op]:
    """Best match first. Misspellings count only where nothing else matches."""
    words = _words(text)
    if not words:
        return catalogue()
    ranks = {op: rank for op in catalogue() if (rank := _rank(op, words)) is not None}
    found = ranks or {op: -like for op in catalogue() if (like := _likeness(op, "".join(words))) >= _LEAST_LIKENESS}
    return sorted(found, key=lambda op: (found[op], len(op.name)))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _names(op: Op) -> Iterator[str]:
    """Run together, as in `layernorm`. Its own comes first."""
    synonyms = [op.name.replace(part, each) for part, others in _SYNONYMS.items() if part in op.name for each in others]
    for name in (op.name, *op.aliases, _PREFIX.sub("", op.name), *synonyms):
        yield "".join(_words(name))


def _rank(op: Op, words: list[str]) -> float | None:
    wanted, names = "".join(words), list(_names(op))
    unnamed = [word for word in words if not any(word in name for name in names)]
    matches = (
        wanted == names[0],
        wanted in names,
        f"_{'_'.join(words)}_" in f"_{op.name}_",
        wanted in names[0],
        not unnamed,
        _mentions(op.description, unnamed),
        _mentions(f"{op.description} {op.conventions}", unnamed),
    )
    return matches.index(True) if any(matches) else None


def _mentions(text: str, words: list[str]) -> bool:
    return all(re.search(rf"\b{word}", text, re.IGNORECASE) for word in words)


def _likeness(op: Op, wanted: str) -> float:
    return max(difflib.SequenceMatcher(None, wanted, name).ratio() for name in _names(op))
