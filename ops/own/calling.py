"""How a PyTorch reference is called. A PyTorch kernel is called in the same way."""

from pydantic import BaseModel


class Calling(BaseModel):
    """Its texts are Python, as between a call's brackets. They may use the inputs' names, `torch`, `inf` and `nan`."""

    arguments: str
    """Such as `x, 2, dim=-1`."""
    outputs: list[str]
    """A name for each tensor that the call returns, in order. Dicts are read in the order of their sorted keys."""
    keys: list[str] = []
    """If it returns a dict: those that hold tensors, sorted."""
    is_bare: bool = False
    """It returns one tensor, in no tuple or dict."""
    is_class: bool = False
    init_arguments: str = ""
    """For a module's class."""
    seed: int = 0
    """PyTorch's, just before the module is made."""
    training: bool = True
    state: dict[str, str] = {}
    """By dotted path, in the module's own order: the input that holds each parameter or buffer."""
    fingerprints: dict[str, str] = {}
    """By input, of the first values of each one in `state`."""
    buffers: list[str] = []
    """The paths in `state` that are no parameters, which a kernel may do without."""
    attributes: list[str] = []
    """The paths of the module's other tensors, such as a hidden state. Every call starts with their first values."""
    sizes: dict[str, int] = {}
    """A task file's module-level sizes, where they are not its own."""
    changed: list[str] = []
    """The inputs that the reference itself writes to, as a batch norm does to its running mean."""
    written: dict[str, str] = {}
    """By input, for those of them that are results too: the output that holds what the call leaves in it."""
    cotangents: dict[str, str] = {}
    """Under `backward`, by output: the input that holds the gradient that flows into it."""
    gradients: dict[str, str] = {}
    """Under `backward`, by input: the output that holds its gradient."""
