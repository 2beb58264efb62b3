"""Small building blocks that several networks share."""

from typing import TypeVar

from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)


def perceptron(inputs: int, width: int, outputs: int, dropout: float) -> nn.Sequential:
    """A classifier with one hidden layer: DialogueRNN's equations 9 and 10."""
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, outputs)
    )


def zero_initialised(module: Module) -> Module:
    """Zero a layer, or the last of a sequence, so that what it adds starts as nothing."""
    last = module[-1] if isinstance(module, nn.Sequential) else module
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return module


def fixed_linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    """A frozen linear layer with these values."""
    layer = nn.Linear(weight.shape[1], weight.shape[0]).requires_grad_(False)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer
