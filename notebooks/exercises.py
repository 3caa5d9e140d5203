"""Marks the course's exercises. Reading on will spoil some of them."""

from itertools import product
from math import factorial

import numpy as np

import autograd as ag
import nn

EXERCISES = {}


def check(name, answer):
    """Say whether `answer` is right. A wrong one gets a hint, never the solution."""
    if name not in EXERCISES:
        raise KeyError(f"there is no exercise {name!r}: choose from {list(EXERCISES)}")
    is_right, hint = EXERCISES[name]
    try:
        verdict = "✓ Right." if is_right(_given(answer)) else f"✗ Not yet. {hint}"
    except _Unanswered:
        verdict = "Not answered yet: put your answer in place of the three dots."
    except Exception as error:
        verdict = f"✗ Trying your answer raised {type(error).__name__}: {error}\n{hint}"
    print(verdict)


class _Unanswered(Exception):
    pass


def _given(answer):
    if answer is ...:
        raise _Unanswered
    return answer


def _close(answer, truth):
    answer = np.ravel(answer.data if isinstance(answer, ag.Node) else answer).astype(float)
    return answer.size == np.size(truth) and np.allclose(answer, np.ravel(truth), rtol=5e-3)


def exercise(name, hint):
    def register(is_right):
        EXERCISES[name] = is_right, hint

    return register


@exercise("coupon", "Start from 1 at the price. What does × pass back, and then what does − do?")
def _(answer):
    return _close(answer, ag.grad(lambda coupon: (100 * 2 - coupon) * 1.1)(30.0))


@exercise("two routes", "Find the share through x·y and the share through x/y, then add them.")
def _(answer):
    return _close(answer, ag.grad(lambda y: 3 * y + 3 / y)(2.0))


@exercise("tanh from parts", "Use exp(x) and exp(-x), with no call to tanh itself.")
def _(f):
    for x in map(ag.Value, (-1.5, 0.3, 2.0)):
        y = _given(f(x))
        y.backward()
        used = {node.op for node in ag.topological_order(y)}
        if "tanh" in used or not _close([y.data, x.grad], ag.value_and_grad(ag.tanh)(x.data)):
            return False
    return True


@exercise("four logits", "What does softmax make of four equal logits? Then use y − t.")
def _(answer):
    return _close(answer, ag.grad(nn.cross_entropy)(np.zeros(4), 2))


@exercise("bouncing", "Write out one step, w − rate × dL/dw, starting from w = 1.")
def _(rate):
    return _close(1 - rate * ag.grad(lambda w: 2 * w**2)(1.0), -1)


@exercise("four of five", "Let every bit count alike. Three votes must fall short, and four pass.")
def _(answer):
    bits = np.array(list(product([0, 1], repeat=5)))
    *weights, bias = answer
    return np.array_equal(bits @ weights + bias > 0, bits.sum(axis=1) >= 4)


@exercise("opposite of xor", "The new output is 1 minus the old one.")
def _(answer):
    *weights, bias = answer
    return _close(np.array([[0, 0], [1, 0], [1, 0], [2, 1]]) @ weights + bias, [1, 0, 0, 1])


@exercise("three units", "Use one hidden layer of up to three units. Train longer, or reseed.")
def _(model):
    X, t = nn.datasets.circles()
    sizes = [layer.nout for layer in model.modules() if isinstance(layer, nn.Linear)]
    # The answer may have been trained with any loss, so either threshold is accepted.
    accuracy = max(nn.accuracy(model.predict(X), t, threshold) for threshold in (0, 0.5))
    return len(sizes) == 2 and sizes[0] <= 3 and accuracy >= 0.9


@exercise("relu delta", "Only the slope differs from the rule for tanh. Where is ReLU's slope 1?")
def _(rule):
    rng = np.random.default_rng(0)
    delta, W, a = rng.normal(size=3), rng.normal(size=(3, 8)), rng.normal(size=8)
    return _close(_given(rule(delta, W, a)), ag.grad(lambda a: delta @ (W @ ag.relu(a)))(a))


@exercise("forward passes", "Count the weights and the biases. Each is nudged up, and then down.")
def _(answer):
    return answer == 2 * sum(p.size for p in nn.MLP(2, [3, 2, 1]).parameters())


@exercise("plateau", "Start from ridge. Move its two cliffs, make them steeper, and scale it.")
def _(f):
    heights = {3: np.linspace(1.2, 1.8, 13), 0: np.r_[-5:0.8:30j, 2.2:8:30j]}
    return all(np.all(abs(_given(f(x)) - height) <= 0.1) for height, x in heights.items())


@exercise("twins", "Each layer has its own swaps and flips, and they combine freely.")
def _(answer):
    return answer == np.prod([factorial(units) * 2**units for units in (3, 2)])


@exercise("five sigmoids", "Read the sigmoid's steepest slope from its plot. Slopes multiply.")
def _(answer):
    return _close(answer, ag.grad(ag.sigmoid)(0.0) ** 5)


@exercise("rescue", "Keep all ten sigmoid layers. Their weights must make up for the small slope.")
def _(model):
    X, t = nn.datasets.moons(200)
    if [type(layer) for layer in model] != [nn.Linear, nn.Sigmoid] * 10 + [nn.Linear]:
        return False
    model.zero_grad()
    nn.binary_cross_entropy_with_logits(model(X), t).backward()
    first, last = (np.linalg.norm(layer.weight.grad) for layer in model[::20])
    return last / 10 <= first <= last * 10


@exercise(
    "count the parameters", "A layer has a weight for each input and unit, and a bias per unit."
)
def _(answer):
    return answer == sum(p.size for p in nn.MLP(64, [64, 10]).parameters())


@exercise("small reader", "How many hidden units can you afford? Train as we did above.")
def _(model):
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    X, t = load_digits(return_X_y=True)
    _, X, _, t = train_test_split(X / 16, t, test_size=0.25, stratify=t, random_state=0)
    is_small = sum(p.size for p in model.parameters()) <= 1000
    return is_small and nn.accuracy(model.predict(X), t) >= 0.95


@exercise("third derivative", "Apply ag.grad three times to the function, then call the result.")
def _(answer):
    return _close(answer, ag.grad(ag.grad(ag.grad(lambda x: x**x)))(1.0))


@exercise("cube root", "If out³ = x, how fast does x change with out? Turn that upside down.")
def _(operation):
    x = np.array([-8.0, 0.5, 27.0])
    # Scaled, so that a rule that forgets the upstream gradient is found out.
    slopes = ag.grad(lambda x: ag.sum(5 * operation(x)))(x)
    return _close(operation(x), np.cbrt(x)) and _close(slopes, 5 * np.cbrt(x) / (3 * x))
