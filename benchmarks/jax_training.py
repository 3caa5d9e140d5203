"""The peer for compiled training: one jitted `lax.scan` over every step of the run."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


class Case(NamedTuple):
    sizes: tuple[int, ...]
    batch_size: int
    target: float | None
    activation: str = "relu"
    dtype: str = "float32"
    optimizer: str = "Adam"
    loss: str = "cross_entropy"
    regularizer: str = ""  # "dropout" or "batch norm", after each hidden Linear.

    def __str__(self):
        overrides = [v for k, v in self._asdict().items() if self._field_defaults.get(k, v) != v]
        return ", ".join(["-".join(map(str, self.sizes)), f"batch {self.batch_size}", *overrides])


LEARNING_RATE, DROPOUT_RATE = 1e-3, 0.1


def make_trainer(case, unroll):
    """Return `train(layers, X, y, batch_indices)`, which returns the layers and the losses."""
    activate = {"relu": jax.nn.relu, "tanh": jnp.tanh, "sigmoid": jax.nn.sigmoid}[case.activation]

    def compute_loss(layers, x, y, key):
        for layer_index, (weight, bias, *norm) in enumerate(layers[:-1]):
            x = x @ weight + bias
            if norm:
                x = (x - x.mean(0)) * jax.lax.rsqrt(x.var(0) + 1e-5) * norm[0] + norm[1]
            if case.regularizer == "dropout":
                keep_mask = jax.random.uniform(
                    jax.random.fold_in(key, layer_index), x.shape, x.dtype
                )
                x = x * (keep_mask >= DROPOUT_RATE) / (1 - DROPOUT_RATE)
            x = activate(x)
        x = x @ layers[-1][0] + layers[-1][1]
        if case.loss == "mse_loss":
            return ((x - y) ** 2).mean()
        return -(jax.nn.log_softmax(x) * jax.nn.one_hot(y, x.shape[1], dtype=x.dtype)).sum(1).mean()

    @jax.jit
    def train(layers, X, y, batch_indices):
        def step(state, indices):
            layers, first_moment, second_moment, step_count = state
            key = jax.random.fold_in(jax.random.key(0), step_count.astype("int32"))
            loss, gradients = jax.value_and_grad(compute_loss)(layers, X[indices], y[indices], key)
            step_count += 1
            if case.optimizer == "SGD":
                layers = jax.tree.map(lambda p, g: p - LEARNING_RATE * g, layers, gradients)
                return (layers, first_moment, second_moment, step_count), loss
            first_moment = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first_moment, gradients)
            second_moment = jax.tree.map(
                lambda v, g: 0.999 * v + 0.001 * g * g, second_moment, gradients
            )
            step_size = LEARNING_RATE / (1 - 0.9**step_count)
            bias_correction = jnp.sqrt(1 - 0.999**step_count)
            layers = jax.tree.map(
                lambda p, m, v: p - step_size * m / (jnp.sqrt(v) / bias_correction + 1e-8),
                layers,
                first_moment,
                second_moment,
            )
            return (layers, first_moment, second_moment, step_count), loss

        zeros = jax.tree.map(jnp.zeros_like, layers) if case.optimizer == "Adam" else None
        initial_state = layers, zeros, zeros, jnp.zeros((), case.dtype)
        state, losses = jax.lax.scan(step, initial_state, batch_indices, unroll=unroll)
        return state[0], losses

    return lambda *args: jax.block_until_ready(train(*args))
