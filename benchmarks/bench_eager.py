"""`nn` in eager mode, beside PyTorch's eager mode. Everything is float32.

Both sides start from the same weights and see the same batches, and their first results must
agree. PyTorch is timed with one thread and with all of them, and with its fused optimisers where
it has them; the fastest counts. A layer or a loss is timed forward and backward, against the thread
count that is fastest in a short trial. Both sides flush a saved file to disk.

The eager JIT compiles kernels after a warm-up, which is excluded:
a large layer first runs for 0.2 s.

`python -m benchmarks.bench_eager GROUP...` runs some of the `GROUPS`.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F

import nn
from autograd import Tensor
from benchmarks.harness import Row, compare_speed, measure_seconds, print_groups, warm_up

# Layer sizes, batch size and target ratio.
NETWORKS = [
    ((2, 4, 2), 4, 2),
    ((2, 16, 16, 2), 32, 2),
    ((64, 64, 10), 32, 2),
    ((784, 50, 10), 100, 1),
    ((784, 256, 128, 10), 128, 1),
]
SMALL, LARGE = NETWORKS[1][0], NETWORKS[-1][0]
SHAPES = [(32, 20), (500, 300)]
RNG = np.random.default_rng(0)


def sample_normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def format_sizes(sizes):
    return "-".join(map(str, sizes))


def run_with_threads(thread_count, workload):
    if torch.get_num_threads() != thread_count:
        torch.set_num_threads(thread_count)
    return workload()


def make_torch_peers(make_workload):
    thread_counts = sorted({1, os.cpu_count() or 1})
    return {
        f"PyTorch, threads={n}": partial(run_with_threads, n, make_workload())
        for n in thread_counts
    }


def select_fastest(peers):
    """Return only the peer that is fastest in a short trial, which shortens the suite."""
    best = min(peers, key=lambda name: min(measure_seconds(peers[name]) for _ in range(12)))
    return {best: peers[best]}


def compare_gradient(name, shape, workload, make_peer, tolerance):
    if shape == SHAPES[-1]:
        warm_up(workload)
    name = f"{name}, {shape[0]} × {shape[1]}"
    return compare_speed(
        name,
        workload,
        select_fastest(make_torch_peers(make_peer)),
        tolerance=tolerance,
        round_count=2,
    )


def build_network(sizes):
    return nn.MLP(sizes[0], sizes[1:], dtype="float32", seed=0)


def build_torch_network(sizes):
    pairs = [(torch.nn.Linear(*pair), torch.nn.ReLU()) for pair in itertools.pairwise(sizes)]
    model = torch.nn.Sequential(*itertools.chain(*pairs))[:-1]
    model.load_state_dict(
        {k: torch.from_numpy(v) for k, v in build_network(sizes).state_dict().items()}
    )
    return model


def make_data(sizes, row_count):
    return sample_normal(row_count, sizes[0]), RNG.integers(sizes[-1], size=row_count)


def make_step(model, optimizer, loss_function, X, y, batch_size):
    """Return one step of a manual training loop, whose code is the same in both libraries."""
    slices = [slice(start, start + batch_size) for start in range(0, len(X), batch_size)]
    batches = itertools.cycle([(X[row_slice], y[row_slice]) for row_slice in slices])

    def step():
        inputs, targets = next(batches)
        optimizer.zero_grad()
        loss = loss_function(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def make_chainrule_step(sizes, X, y, batch_size):
    model = build_network(sizes)
    return make_step(model, nn.Adam(model.parameters()), nn.cross_entropy, X, y, batch_size)


def make_torch_step(sizes, X, y, batch_size):
    model = build_torch_network(sizes)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    return make_step(
        model, optimizer, F.cross_entropy, torch.tensor(X), torch.tensor(y), batch_size
    )


def repeat_step(step, step_count):
    return lambda: [step() for _ in range(step_count)]


def measure_steps():
    for sizes, batch_size, target in NETWORKS:
        arguments = sizes, *make_data(sizes, 20 * batch_size), batch_size
        name = f"Adam step, {format_sizes(sizes)}, batch {batch_size}"
        workload = repeat_step(make_chainrule_step(*arguments), 20)
        peers = make_torch_peers(
            lambda arguments=arguments: repeat_step(make_torch_step(*arguments), 20)
        )
        yield compare_speed(name, workload, peers, target=target, tolerance=1e-3, steps_per_call=20)


def measure_memory():
    step = make_chainrule_step((2, 4, 2), *make_data((2, 4, 2), 40), 4)
    repeat_step(step, 1000)()
    initial_blocks = sys.getallocatedblocks()
    for _ in range(99_000):
        step()
    tracemalloc.start()  # Counts array buffers too, but is too slow for the whole run.
    for _ in range(1000):
        step()
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    leaked_blocks = max(0, sys.getallocatedblocks() - initial_blocks)
    yield Row("Objects gained over 100,000 steps", leaked_blocks, target=1000, unit="objects")
    yield Row("Memory held from the last 1,000 of them", retained_bytes / 1e3, target=50, unit="kB")


def make_chainrule_gradient(function, x, cotangent=None, parameters=()):
    x = Tensor(x)

    def workload():
        for leaf in (x, *parameters):
            leaf.grad = None
        function(x).backward(cotangent)
        return x.grad

    return workload


def make_torch_gradient(function, x, cotangent=None, parameters=()):
    x = torch.tensor(x, requires_grad=True)
    cotangent = None if cotangent is None else torch.tensor(cotangent)

    def workload():
        for leaf in (x, *parameters):
            leaf.grad = None
        function(x).backward(cotangent)
        return x.grad.numpy()

    return workload


def build_layer_pairs(width):
    constructor_args = {
        "Linear": (width, width),
        "BatchNorm1d": (width,),
        "LayerNorm": (width,),
        "PReLU": (),
    }
    for name, sizes in constructor_args.items():
        yield name, getattr(nn, name)(*sizes, dtype="float32"), getattr(torch.nn, name)(*sizes)
    parameterless = "ReLU LeakyReLU RReLU ELU GELU SiLU Sigmoid Tanh Hardtanh Softplus Dropout"
    for name in parameterless.split():
        yield name, getattr(nn, name)(), getattr(torch.nn, name)()
    yield "Softmax", nn.Softmax(), torch.nn.Softmax(-1)


def measure_layers():
    for shape in SHAPES:
        x, cotangent = sample_normal(*shape), sample_normal(*shape)
        for name, module, torch_module in build_layer_pairs(shape[1]):
            module.load_state_dict({k: v.numpy() for k, v in torch_module.state_dict().items()})
            peer = partial(
                make_torch_gradient, torch_module, x, cotangent, list(torch_module.parameters())
            )
            workload = make_chainrule_gradient(module, x, cotangent, module.parameters())
            is_random = name in ("Dropout", "RReLU")
            yield compare_gradient(name, shape, workload, peer, None if is_random else 1e-4)


def measure_embeddings():
    for row_count, width in SHAPES:
        weights, cotangent = sample_normal(1000, width), sample_normal(row_count, width)
        indices = RNG.integers(1000, size=row_count)
        embedding = nn.Embedding(1000, width, dtype="float32")
        embedding.weight.data = weights

        def workload(embedding=embedding, indices=indices, cotangent=cotangent):
            embedding.weight.grad = None
            embedding(indices).backward(cotangent)
            return embedding.weight.grad

        lookup = partial(F.embedding, torch.tensor(indices))
        peer = partial(make_torch_gradient, lookup, weights, cotangent)
        yield compare_gradient("Embedding", (row_count, width), workload, peer, 1e-4)


def torch_hinge_loss(prediction, target):
    return torch.relu(1 - target * prediction).mean()


def measure_losses():
    for row_count, width in SHAPES:
        x, probabilities = (
            sample_normal(row_count, width),
            RNG.uniform(0.01, 0.99, (row_count, width)).astype("f"),
        )
        cases = {
            "mse_loss": (x, probabilities),
            "l1_loss": (x, probabilities),
            "huber_loss": (x, probabilities),
            "hinge_loss": (x, np.sign(probabilities - 0.5)),
            "binary_cross_entropy": (probabilities, np.round(probabilities[::-1])),
            "binary_cross_entropy_with_logits": (x, probabilities),
            "cross_entropy": (x, RNG.integers(width, size=row_count)),
        }
        for name, (prediction, target) in cases.items():
            torch_loss = partial(getattr(F, name, torch_hinge_loss), target=torch.tensor(target))
            workload = make_chainrule_gradient(
                partial(getattr(nn, name), target=target), prediction
            )
            peer = partial(make_torch_gradient, torch_loss, prediction)
            yield compare_gradient(name, (row_count, width), workload, peer, 1e-6)


def make_chainrule_update(name, options, sizes, gradients):
    parameters = build_network(sizes).parameters()
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    optimizer = getattr(nn, name)(parameters, **options)
    return lambda: optimizer.step() or parameters[0].data


def make_torch_update(name, options, sizes, gradients):
    parameters = list(build_torch_network(sizes).parameters())
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = torch.tensor(gradient)
    implementation = {"foreach": True} if name == "RMSprop" else {"fused": True}
    optimizer = getattr(torch.optim, name)(parameters, **options, **implementation)
    return lambda: optimizer.step() or parameters[0].detach().numpy()


def measure_optimizers():
    names = ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad"]
    for sizes, name in itertools.product([SMALL, LARGE], names):
        gradients = [sample_normal(*p.shape) for p in build_network(sizes).parameters()]
        arguments = name, {"momentum": 0.9} if name == "SGD" else {}, sizes, gradients
        peers = make_torch_peers(partial(make_torch_update, *arguments))
        workload = make_chainrule_update(*arguments)
        yield compare_speed(
            f"{name}.step, {format_sizes(sizes)}", workload, peers, tolerance=1e-5, round_count=2
        )


def make_chainrule_fit(sizes, X, y, batch_size):
    model = build_network(sizes)
    options = {"epochs": 3, "batch_size": batch_size, "shuffle": False, "progress": False}
    optimizer = nn.Adam(model.parameters())
    return lambda: (
        nn.fit(
            model, X, y, loss=nn.cross_entropy, optimizer=optimizer, compile=False, **options
        ).loss
    )


def make_torch_fit(sizes, X, y, batch_size):
    epoch = repeat_step(make_torch_step(sizes, X, y, batch_size), len(X) // batch_size)
    return lambda: [np.mean(epoch()) for _ in range(3)]


def make_torch_predict(sizes, X):
    model = build_torch_network(sizes).eval()
    return torch.inference_mode()(lambda: model(torch.from_numpy(X)).numpy())


def measure_models():
    for sizes, batch_size in (SMALL, 32), (LARGE, 128):
        arguments = sizes, *make_data(sizes, 20 * batch_size), batch_size
        name = f"Eager fit, {format_sizes(sizes)}, batch {batch_size}, per step"
        peers = make_torch_peers(partial(make_torch_fit, *arguments))
        yield compare_speed(
            name,
            make_chainrule_fit(*arguments),
            peers,
            tolerance=1e-2,
            steps_per_call=60,
            round_count=2,
        )
    for sizes, row_count in (SMALL, 1), (SMALL, 100_000), (LARGE, 1), (LARGE, 10_000):
        X = sample_normal(row_count, sizes[0])
        name = f"predict, {format_sizes(sizes)}, {row_count:,} × {sizes[0]}"
        peers = make_torch_peers(partial(make_torch_predict, sizes, X))
        yield compare_speed(
            name,
            warm_up(partial(build_network(sizes).predict, X)),
            peers,
            tolerance=1e-4,
            round_count=2,
        )


def save_and_sync(write, model, path):
    write(model.state_dict(), path)
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def load_chainrule(model, path):
    nn.load(model, path)
    return model[0].weight.data


def load_torch(read, model, path):
    model.load_state_dict(read(path))
    return model[0].weight.detach().numpy()


def measure_files():
    writers = {"torch.save": torch.save, "safetensors.torch": safetensors.torch.save_file}
    readers = {"torch.load": torch.load, "safetensors.torch": safetensors.torch.load_file}
    for sizes in SMALL, (2000, 2000, 10):
        model, torch_model = build_network(sizes), build_torch_network(sizes)
        with tempfile.TemporaryDirectory() as directory:
            path, *peer_paths = (Path(directory, name) for name in ("ours", "pickled", "safe"))
            savers = zip(writers.items(), peer_paths, strict=True)
            peers = {
                name: partial(save_and_sync, write, torch_model, peer_path)
                for (name, write), peer_path in savers
            }
            # The load rows verify the saved files.
            save = partial(nn.save, model, path)
            yield compare_speed(
                f"save, {format_sizes(sizes)}", save, peers, tolerance=None, round_count=2
            )
            loaders = zip(readers.items(), peer_paths, strict=True)
            peers = {
                name: partial(load_torch, read, torch_model, peer_path)
                for (name, read), peer_path in loaders
            }
            yield compare_speed(
                f"load, {format_sizes(sizes)}",
                partial(load_chainrule, model, path),
                peers,
                round_count=2,
            )


def measure_imports():
    def make_import(module):
        return partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)

    # This peer imports faster than PyTorch. The first run of each fills the page cache.
    peer = "sklearn.neural_network"
    duration, peer_duration = (
        min(measure_seconds(make_import(name)) for _ in range(2)) for name in ("nn", peer)
    )
    yield Row("Start Python and import nn", duration, peer, peer_duration)


GROUPS = {
    "steps": measure_steps,
    "memory": measure_memory,
    "layers": measure_layers,
    "embeddings": measure_embeddings,
    "losses": measure_losses,
    "optimizers": measure_optimizers,
    "models": measure_models,
    "files": measure_files,
    "imports": measure_imports,
}


def measure_rows():
    for measure_group in GROUPS.values():
        yield from measure_group()


if __name__ == "__main__":
    print_groups(GROUPS, sys.argv[1:])
