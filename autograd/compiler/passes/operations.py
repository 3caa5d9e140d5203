"""Operations that only the compiler emits."""

from autograd.core.operation import Operation

# The other shard's copy of the operand. Adding it to the operand completes an all-reduce.
OTHER_SHARD = Operation("other_shard", None, NotImplemented)
