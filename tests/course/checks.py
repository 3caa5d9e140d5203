"""Assertions on each lesson. A check runs in the notebook's kernel, after the cell with its tag.

Names without a leading underscore are the notebook's variables.
"""

PRELUDE = """
import numpy as _np
from scipy import special as _special

def _assert_close(actual, expected, atol=1e-9):
    _np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)

def _solve_least_squares(X, t):
    return _np.linalg.lstsq(_np.column_stack([X, _np.ones(len(X))]), t)[0]

def _get_weights(layer):
    return _np.append(layer.weight.data, layer.bias.data)

def _get_norms(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}
"""

CHECKS = {
    "lesson-1": """
_assert_close([price.data, apple.grad, count.grad, tax.grad], [220, 2.2, 110, 200])
""",
    "lesson-2": """
_assert_close(price.data, 715)
_leaves = apple, apple_count, orange, orange_count, tax
_assert_close([leaf.grad for leaf in _leaves], [2.2, 110, 3.3, 165, 650])
""",
    "lesson-3": """
_assert_close([x.grad, y.grad], 2 * (x.data + y.data))
assert [rule(10) for rule in (x + y).local_derivatives] == [10, 10]
assert [rule(10) for rule in (x * y).local_derivatives] == [10 * y.data, 10 * x.data]
""",
    "lesson-3-fork": "assert (b.grad, a.grad) == (13, 39)",
    "lesson-4-sigmoid": """
_assert_close([y.data, x.grad], [_special.expit(0.5), _special.expit(0.5) * _special.expit(-0.5)])
assert (on.grad, off.grad) == (5, 0)
""",
    "lesson-4-affine": """
_assert_close(X.grad, dY @ W.data)
_assert_close(W.grad, dY.T @ X.data)
_assert_close(b.grad, [1, 3, 3])
""",
    "lesson-5-linear": "_assert_close(a.grad, 2.5 - 1)",
    "lesson-5-sigmoid": "_assert_close(a.grad, _special.expit(-1) - 1)",
    "lesson-5-softmax": "_assert_close(a.grad, _special.softmax(a.data) - t)",
    "lesson-6-batch": """
_assert_close([w, b], _solve_least_squares(x, t))
_assert_close(_get_weights(line), _solve_least_squares(x, t), 1e-4)
""",
    "lesson-6-paths": """
for _history in paths.values():
    _assert_close(_history.path[0], 0)
    _assert_close(_history.path[-1], _solve_least_squares(x, t), 0.3)
""",
    "lesson-6-many": "_assert_close(_get_weights(plane), _solve_least_squares(X, targets), 2e-3)",
    "lesson-7-settling": """
_late_ranges = {name: _np.ptp(mistakes[-50:]) for name, mistakes in runs.items()}
assert min(_late_ranges["perceptron, steady rate"], _late_ranges["perceptron, decaying rate"]) > 5
assert _late_ranges["logistic, steady rate"] > 1 >= _late_ranges["logistic, decaying rate"]
""",
    "lesson-7-gradient": """
_assert_close(errors, _special.expit(A @ _get_weights(logistic)) - classes)
_assert_close(logistic.weight.grad[0], errors[i] * points[i])
_assert_close(errors @ A, 0, 1e-3)
assert abs(errors).min() < 0.01 and abs(errors).max() > 0.9
""",
    "lesson-7-majority": """
assert ((voter.predict(bits)[:, 0] > 0) == (bits.sum(1) >= 3)).all()
assert _np.ptp(voter.weight.data) < 0.05 * voter.weight.data.mean()
""",
    "lesson-8-linear": "_assert_close(single.predict(X), 0.5, 1e-3)",
    "lesson-8-by-hand": "assert answers.data.tolist() == [[0], [1], [1], [0]]",
    "lesson-8-trained": """
_assert_close(_special.expit(trained.predict(X)[:, 0]), [0, 1, 1, 0], 0.02)
from scipy.optimize import linprog as _linprog

def _is_separable(points):
    sides = (1 - 2 * t)[:, None] * _np.column_stack([points, _np.ones(4)])
    return _linprog(_np.zeros(3), sides, -_np.ones(4), bounds=(None, None)).success

assert [_is_separable(m.predict(X)) for m in (nn.Identity(), by_hand[:2], trained[:2])] == [0, 1, 1]
_stalled_history = nn.fit(nn.MLP(2, [2, 1], "tanh", seed=0), X, t, loss=logistic_loss, epochs=2000)
assert _stalled_history.loss[-1] > 0.3
""",
    "lesson-9": """
_assert_close(collapsed.predict(points), stack.predict(points))
assert sum(p.size for p in stack.parameters()) == 337
""",
    "live": """
assert nn.accuracy(bent.predict(points), classes, model=bent) > 0.98
assert nn.accuracy(stack.predict(points), classes, model=stack) < 0.92
""",
    "lesson-10-gradients": """
for _manual, _engine, _numerical in zip(by_hand, by_engine, by_nudging, strict=True):
    _assert_close(_manual, _engine, 1e-14)
    _assert_close(_manual, _numerical, 1e-8)
""",
    "lesson-10-neurons": """
_assert_close(output.data, model.predict(x), 1e-14)
for _layer, _delta, _input in zip(neurons.layers, (delta1, delta2, delta3), (x, h1, h2)):
    _assert_close([[w.grad for w in n.w] for n in _layer.neurons], _np.outer(_delta, _input), 1e-14)
""",
    "lesson-11": """
assert len(x) == 50 and len(shapes) == 4
for _ax, (_name, _t) in zip(axes.flat, shapes.items(), strict=True):
    assert _np.mean((fits[_name].predict(x)[:, 0] - _t) ** 2) < 1e-3, _name
    assert [line.get_linestyle() for line in _ax.lines].count("--") == 3
""",
    "lesson-11-bump": """
assert bump[20, 20] > 0.99 and bump[_np.maximum(abs(x1), abs(x2)) > 1.5].max() < 0.01
""",
    "lesson-12": """
assert len({model[0].weight.data.tobytes() + model[0].bias.data.tobytes() for model in twins}) == 48
for _model in twins:
    _assert_close(_model.predict(x), original.predict(x), 1e-12)
""",
    "lesson-13": """
assert gradcheck(skip, sample) and gradcheck(sparse, rows[:5]) and gradcheck(feedback, 1.5, 0.3)
assert ((sparse[0].weight.data != 0) == mask).all() and not sparse[0].weight.grad[mask == 0].any()
assert sparse.last_history.loss[-1] < sparse.last_history.loss[0] / 10
""",
    "lesson-14-leaky": "assert (leaky(-2.0), grad(leaky)(-2.0)) == (-0.4, 0.2)",
    "lesson-14-prelu": "_assert_close(prelu.weight.data, -1, 0.01)",
    "lesson-14-rrelu": """
_training, _evaluation = (line.get_ydata()[x < 0] / x[x < 0] for line in ax.lines)
assert 0.1 <= _training.min() < 0.12 and 0.38 < _training.max() <= 0.4
_assert_close(_evaluation, 0.25)
""",
    "lesson-15-vanishing": """
_ratios = {name: norms[0] / norms[-1] for name, norms in _get_norms(flow).items()}
assert _ratios["sigmoid"] < 1e-5, _ratios
assert 0.1 < _ratios["tanh"] < 10 and 0.1 < _ratios["relu"] < 10, _ratios
""",
    "lesson-15-init": """
_large, _he, _small = _get_norms(flow).values()
assert _large.min() > 10 and 1e-3 < _he.min() < _he.max() < 10 and _small.max() < 1e-5
""",
    "lesson-15-batch-norm": """
for _name, _norms in _get_norms(flow).items():
    assert _norms.min() > 0.01 if "normalised" in _name else _norms[0] < 1e-5, _name
""",
    "lesson-15-training": """
for _name, _model in rivals.items():
    _final_loss = _np.median(_model.last_history.loss[-20:])
    _is_expected = _final_loss < 0.45 if "normalised" in _name else abs(_final_loss - 0.69) < 0.01
    assert _is_expected, (_name, _final_loss)
""",
    "lesson-15-dead": """
_nonzero_counts = {name: _np.isfinite(_get_norms(flow)[name]).sum() for name in patients}
assert _nonzero_counts["ReLU"] == 0, _nonzero_counts
assert _nonzero_counts["leaky ReLU"] == _nonzero_counts["ReLU, normalised"] == 11, _nonzero_counts
""",
    "lesson-16": """
assert (len(X_train), len(X_test), model[0].nout) == (1347, 450, 64)
assert _np.mean(model.predict(X_test).argmax(1) == t_test) >= 0.97
""",
    "higher": "assert (slope(2.0), curvature(2.0)) == (12, 12)",
    "newton": """
_assert_close(newton[-1], [1, 1], 1e-4)
assert _np.linalg.norm(descent[-1] - 1) > 0.1
""",
    "primitive": """
_assert_close(ag.grad(softsign)(3.0), 1 / 16)
assert "gradcheck failed" in complaint
""",
    "compile": """_assert_close(last["compiled"], last["eager"], 1e-8)""",
}
