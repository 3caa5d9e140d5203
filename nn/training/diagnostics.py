"""Checks the first step's graph for errors that would otherwise train silently and wrongly."""

from collections.abc import Iterable

from autograd import Node, topological_order
from autograd.core.mode import get_current_mode
from autograd.core.operation import OPERATIONS
from autograd.ops import elementwise as ew
from autograd.ops.indexing import index_operation
from autograd.ops.reductions import softmax_operation
from autograd.ops.shapes import reshape_operation, stack_operation
from nn.losses.output_kinds import LOGIT_LOSSES
from nn.modules.module import Module

_LOGIT_LOSSES = frozenset(OPERATIONS[loss.__name__] for loss in LOGIT_LOSSES)
_PROBABILITY_OPERATIONS = frozenset({softmax_operation, ew.sigmoid})
_LAYOUT_OPERATIONS = frozenset({stack_operation, index_operation, reshape_operation})
_ARITHMETIC_OPERATIONS = frozenset({ew.add, ew.sub, ew.mul})


def check_loss(prediction: object, loss: object) -> None:
    """Raise ValueError unless `loss` is a scalar node that uses `prediction` plausibly."""
    if not isinstance(loss, Node) or loss.size != 1:
        raise ValueError(
            f"loss must return a node with a single element, got {loss!r:.60}: compute it from "
            "the prediction with autograd's operations, and take the mean"
        )
    if not isinstance(prediction, Node):
        return
    for node in topological_order(
        loss, lambda node: node.sequence_number > prediction.sequence_number
    ):
        if node.operation in _LOGIT_LOSSES:
            _check_logits(node)
        elif node.operation in _ARITHMETIC_OPERATIONS:
            _check_broadcast(node, prediction)


def _check_logits(loss: Node) -> None:
    source = loss.parents[0]
    while source.operation in _LAYOUT_OPERATIONS:
        source = source.parents[0]
    if source.operation in _PROBABILITY_OPERATIONS:
        raise ValueError(
            f"the model ends in {source.operation.name.title()}, but {loss.op} takes logits and "
            "applies that function itself: remove the last layer"
        )


def _check_broadcast(node: Node, prediction: Node) -> None:
    """Reject broadcasting `(N, 1)` against `(N,)` if one operand is a constant, such as `y`."""
    row_count = prediction.size
    if row_count == 1 or prediction.shape[:1] != (row_count,):
        return
    is_outer_broadcast = {parent.shape for parent in node.parents} == {(row_count, 1), (row_count,)}
    # A ranking loss may compare the predictions with each other deliberately.
    if is_outer_broadcast and not all(parent.requires_grad for parent in node.parents):
        raise ValueError(
            f"the loss broadcasts shapes ({row_count}, 1) and ({row_count},) against each other, "
            "pairing every row with every other: give the prediction and y the same shape"
        )


class UntrainedTensorCheck:
    """Rejects a model attribute that receives gradients but that no optimiser updates.

    Args:
        model: The model being trained.
        members: Its modules, nodes and random streams.
        trained: The parameters of the model and of the optimiser.
    """

    def __init__(self, model: Module, members: Iterable[object], trained: Iterable[Node]) -> None:
        self._model, self._trained = model, set(trained)
        self._candidates = self._select_untrained(members)
        self._is_first_step = True

    def _select_untrained(self, members: Iterable[object]) -> set[Node]:
        return {m for m in members if isinstance(m, Node) and m.requires_grad} - self._trained

    def __call__(self, loss: Node) -> None:
        """Raise ValueError if `loss` depends on such an attribute."""
        is_eager = get_current_mode().trace is None
        if not self._candidates and not (is_eager and self._is_first_step):
            return
        # An attribute that `forward` has reassigned is an activation or a hidden state.
        names = {
            member: name for name, member in self._model._list_members() if isinstance(member, Node)
        }
        if candidates := self._candidates.intersection(names):
            for node in topological_order(loss, lambda node: node.requires_grad):
                if node in candidates:
                    raise ValueError(
                        f"{type(self._model).__name__}.{names[node]} receives gradients, but is "
                        "not a parameter, so fit would never update it: wrap its data in "
                        "nn.Parameter to train it, or create it with requires_grad=False"
                    )
        if is_eager:
            # The first `forward` may have created attributes.
            created = (
                [node for node in names if node.operation is None] if self._is_first_step else []
            )
            self._candidates = candidates | self._select_untrained(created)
            self._is_first_step = False
