"""A stack's blocks as those of one graph, so that no layer computes the rows of its padding."""

from collections.abc import Sequence

import scipy.sparse as sp
from torch import Tensor

from gsp_tune.models.field import Field
from gsp_tune.models.layers import Block
from gsp_tune.models.matrix import Matrix, padded

# With less padding than this, what is saved does not pay for cutting the blocks again.
LEAST_PADDING = 0.1


def pays_to_unpad(field: Field) -> bool:
    """Whether the field is a stack on a CPU, and much of its first layer is padding."""
    if field.device.type != "cpu" or len(field.blocks) < 2:
        return False
    operator = field.blocks[0].operators[0]
    real_rows = sum(part.shape[0] for part in operator.parts)
    return real_rows < (1 - LEAST_PADDING) * len(operator.parts) * operator.shape[0]


def unpadded_blocks(field: Field) -> list[Block]:
    """Returns blocks that read and write the stack's padded rows, flattened, and none in between.

    All splits then pass through the same weights, so the encoder must be frozen.
    """
    blocks = []
    for index, block in enumerate(field.blocks):
        writes_items = index == len(field.blocks) - 1 and block.readout is None
        operators = [_joined(op, writes_items, index == 0) for op in block.operators]
        readout = block.readout and _joined(block.readout, pads_rows=True, pads_columns=False)
        blocks.append(Block(operators, readout))
    return blocks


def as_one_graph(field: Field, stack: Tensor) -> Tensor:
    """Puts each trial's splits below one another. Only a pack keeps a leading axis, of trials."""
    trials = (field.copies,) if field.copies > 1 else ()
    return stack.reshape(*trials, -1, stack.shape[-1])


def as_stack(field: Field, rows: Tensor) -> Tensor:
    """Reverses `as_one_graph`."""
    return rows.view(field.copies * len(field.cuts), -1, rows.shape[-1])


def _joined(stack: Matrix, pads_rows: bool, pads_columns: bool) -> Matrix:
    parts: Sequence[sp.csr_array] = [
        padded(
            part,
            stack.shape[0] if pads_rows else part.shape[0],
            stack.shape[1] if pads_columns else part.shape[1],
        )
        for part in stack.parts
    ]
    return Matrix([sp.block_diag(parts, format="csr")], stack.device, stack.copies)
