"""Hand-written Python under `compile`: it equals the eager run, or it is refused.

Each idiom takes `wrap`, which is `autograd.compile` or the identity, and returns what it observed.
"""

import collections
import contextlib
import contextvars
import copy
import dataclasses
import datetime
import functools
import gc
import itertools
import math
import numbers
import os
import random
import sys
import time
import types
import warnings

import numpy as np
import pytest
import scipy.special

import autograd as ag
import nn
from autograd import Tensor, Value
from autograd.compiler import TracingError

SUPPORTED, REFUSED = [], []
SCALE = 2.0
CALL_COUNT = 0


def supported(idiom):
    SUPPORTED.append(idiom)


def refused(message):
    return lambda idiom: REFUSED.append(pytest.param(idiom, message, id=idiom.__name__))


def make_vector():
    return np.array([1.0, -2.0, 3.0])


def to_plain(result):
    if isinstance(result, list | tuple):
        return [to_plain(entry) for entry in result]
    return np.array(result.data if isinstance(result, ag.Node) else result, float).tolist()


def observe_around_change(wrap, function, change):
    program = wrap(function, make_vector())
    before = to_plain(program(make_vector()))
    change()
    after = to_plain(program(make_vector()))
    assert before != after
    return [before, after]


def call_once(wrap, function, *args):
    args = args or (make_vector(),)
    return wrap(function, *args)(*args)


def make_model():
    return nn.Sequential(nn.Linear(3, 4, seed=0), nn.Dropout(seed=1), nn.Linear(4, 1, seed=2))


# In-place updates and aliases


@supported
def accumulate_in_place(wrap):
    def function(x):
        total = x * 1.0
        alias = total
        for power in range(3):
            total += x**power
        total *= 2
        return total, alias, x

    return call_once(wrap, function)


@supported
def update_one_of_two_equal_results(wrap):
    def function(x):
        first, second, third = x * 2, x * 2, x.copy()
        first -= 1
        third /= 4
        return first, second, third, x

    return call_once(wrap, function)


@supported
def update_an_array_after_a_node_has_read_it(wrap):
    def function(x):
        doubled = x * 2
        weight = Tensor(doubled)
        product = (weight * doubled).sum()
        doubled += 100
        product.backward()
        return weight.grad, weight.data, doubled

    return call_once(wrap, function)


@supported
def update_a_local_name_for_node_data(wrap):
    weight = Tensor(make_vector())

    def function(x):
        data = weight.data
        data += x
        weight.data -= 0.5 * x
        return data

    return [call_once(wrap, function), weight]


@supported
def update_in_place_keeps_float32(wrap):
    def function(x):
        result = x * 1
        result += np.array([1e-9, 1e-9, 1e-9])
        return result

    return call_once(wrap, function, make_vector().astype(np.float32))


@supported
def update_a_parameter_under_no_grad(wrap):
    weight = nn.Parameter(make_vector())

    def function(x):
        nonlocal weight
        (weight * weight * x).sum().backward()
        with ag.no_grad():
            weight -= 0.1 * weight.grad
        weight.grad = None

    program = wrap(function, make_vector())
    program(make_vector()), program(make_vector())
    return weight


@refused("argument or a view")
def update_arguments_in_place(wrap):
    def function(parameters, gradients):
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter -= 0.1 * gradient

    call_once(wrap, function, [make_vector()], [make_vector()])


@refused("argument or a view")
def update_a_view_in_place(wrap):
    def function(x):
        result = x * 2
        head = result[:2]
        head += 1
        return result

    call_once(wrap, function)


@refused("view of an array after")
def read_a_view_after_an_update(wrap):
    def function(x):
        result = x * 2
        column = result.reshape(3, 1)
        result += 1
        return column

    call_once(wrap, function)


@refused("list or dict among its arguments")
def assign_into_an_argument(wrap):
    def function(state):
        state["m"] = state["m"] * 0.9

    call_once(wrap, function, {"m": make_vector()})


@refused("changes `buffer`")
def write_into_a_closed_over_array(wrap):
    buffer = np.zeros(3)

    def function(x):
        buffer[0] += 1
        return x + buffer

    try:
        call_once(wrap, function)
    finally:
        assert not buffer.any()


# Counters and logs


@refused("changes `count`")
def count_in_a_closure(wrap):
    count = 0

    def function(x):
        nonlocal count
        count += 1
        return x if count % 4 else -x

    try:
        call_once(wrap, function)
    finally:
        assert count == 0


@refused("changes `CALL_COUNT`")
def count_in_a_global(wrap):
    def function(x):
        global CALL_COUNT
        CALL_COUNT += 1
        return x

    try:
        call_once(wrap, function)
    finally:
        assert CALL_COUNT == 0


@refused(r"reads `.*\.calls`")
def count_in_an_attribute(wrap):
    class WarmUp(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * min(self.calls / 10, 1.0)

    module = WarmUp()
    try:
        call_once(wrap, module)
    finally:
        assert vars(module) == {}


@refused(r"reads `.*\.calls`")
def count_in_a_class_attribute(wrap):
    class Counter:
        calls = 0

        def scale(self, x):
            Counter.calls = self.calls + 1
            return x

    call_once(wrap, Counter().scale)


@refused(r"reads `.*\.calls`")
def count_in_a_function_attribute(wrap):
    def function(x):
        function.calls = getattr(function, "calls", 0) + 1
        return x

    call_once(wrap, function)


@refused("changes `.*__defaults__")
def count_in_a_default_argument(wrap):
    def function(x, seen=[]):  # noqa: B006
        seen.append(None)
        return x * len(seen)

    call_once(wrap, function)


def make_container_idiom(container, update):
    def idiom(wrap):
        before = copy.copy(container)
        try:
            call_once(wrap, lambda x: (update(container), x)[1])
        finally:
            assert container == before

    idiom.__name__ = f"update_a_{type(container).__name__}"
    return refused("changes `container`")(idiom)


make_container_idiom([], lambda losses: losses.append(1.0))
make_container_idiom({"step": 0}, lambda state: state.update(step=state["step"] + 1))
make_container_idiom(set(), lambda seen: seen.add(1))
make_container_idiom(collections.deque([1], 1), lambda recent: recent.append(2))
make_container_idiom(collections.Counter(a=1), lambda counts: counts.update("a"))
make_container_idiom(collections.defaultdict(int), lambda counts: counts["new"])


# Iterators


def make_iterator_idiom(name, iterator, advance):
    def idiom(wrap):
        try:
            call_once(wrap, lambda x: x * advance(iterator))
        finally:
            assert next(iterator) == 1

    idiom.__name__ = name
    return refused("iterator `iterator`")(idiom)


make_iterator_idiom("advance_a_count", itertools.count(1), next)
make_iterator_idiom("advance_a_generator", (i for i in range(1, 9)), lambda it: it.send(None))
make_iterator_idiom("exhaust_a_list_iterator", iter([1, 2]), lambda it: sum(i for i in it))


@supported
def use_local_iterators(wrap):
    def generate_powers(x):
        for power in itertools.count(1):
            yield x**power

    def function(x):
        powers = itertools.islice(generate_powers(x), 3)
        return functools.reduce(lambda a, b: a + b, powers) * math.factorial(3)

    return call_once(wrap, function)


# Random draws, clocks and the environment

GENERATOR = np.random.default_rng(0)
IMPURE_EXPRESSIONS = {
    "np.random.choice": lambda x: x * np.random.choice([-1.0, 1.0]),
    "np.random.rand": lambda x: x * np.random.rand(),
    "np.random.normal": lambda x: x + GENERATOR.normal(),
    "np.random.default_rng": lambda x: x + np.random.default_rng().normal(),
    "random.random": lambda x: -x if random.random() < 0.1 else x,
    "random.gauss": lambda x: x + random.gauss(),
    "changes `GENERATOR`": lambda x: x + sum(map(GENERATOR.normal, [0.0])),
    "random.SystemRandom": lambda x: nn.Linear(3, 1)(x),
    "time.time": lambda x: x * time.time(),
    "time.perf_counter": lambda x: x * next(iter(time.perf_counter, None)),
    "time.monotonic": lambda x: x * functools.partial(time.monotonic)(),
    "datetime.now": lambda x: x * datetime.datetime.now().second,
    "os._Environ": lambda x: x * len(os.environ["PATH"]),
    "calls print": lambda x: print("step") or x,
    "warnings.warn": lambda x: warnings.warn("step", stacklevel=1) or x,
    "calls eval": lambda x: x * eval("SCALE"),
    "numpy.loadtxt": lambda x: x * np.loadtxt(["1"]),
    "calls type": lambda x: x if type(x) is np.ndarray else -x,
}


@pytest.mark.parametrize("message", IMPURE_EXPRESSIONS)
def test_an_impure_call_is_refused_with_the_users_line(message):
    function = IMPURE_EXPRESSIONS[message]
    generator_state = GENERATOR.bit_generator.state
    with pytest.raises(TracingError, match=message) as raised:
        ag.compile(function, make_vector())
    assert f"test_python_idioms.py, line {function.__code__.co_firstlineno}" in str(raised.value)
    assert GENERATOR.bit_generator.state == generator_state


@refused("random.random")
def catch_the_refusal(wrap):
    def function(x):
        with contextlib.suppress(Exception):
            return x * random.random()
        return x

    call_once(wrap, function)


@refused("Python number")
def catch_a_failed_conversion(wrap):
    def function(x):
        try:
            return x * float(x[0])
        except TypeError:
            return x

    call_once(wrap, function)


@supported
def skip_an_impure_branch(wrap):
    verbose, rng = False, np.random.default_rng(0)

    def function(x):
        if verbose:
            print(rng.normal())
        return x * scipy.special.gamma(4.0)

    return call_once(wrap, function)


# State that the function reads


@supported
def read_a_global(wrap):
    with pytest.MonkeyPatch.context() as patch:
        change = functools.partial(patch.setitem, globals(), "SCALE", 3.0)
        return observe_around_change(wrap, lambda x: x * SCALE, change)


@supported
def read_a_builtin_that_is_later_hidden(wrap):
    with pytest.MonkeyPatch.context() as patch:
        change = functools.partial(patch.setitem, globals(), "abs", lambda x: -x)
        return observe_around_change(wrap, lambda x: abs(x), change)


@supported
def read_an_imported_module(wrap):
    settings = types.ModuleType("user_settings")
    settings.rate = 0.5

    def function(x):
        from user_settings import rate

        return x * rate

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "user_settings", settings)
        return observe_around_change(wrap, function, lambda: setattr(settings, "rate", 2))


@supported
def read_a_closure_that_changes_sign(wrap):
    zero = 0.0

    def change():
        nonlocal zero
        zero = -0.0

    return observe_around_change(wrap, lambda x: x * math.copysign(1, zero), change)


@supported
def read_nested_containers(wrap):
    config = {"layers": [{"scale": 2}, (np.ones(3),)]}

    def function(x):
        return x * config["layers"][0]["scale"] + config["layers"][1][0]

    return [
        observe_around_change(wrap, function, lambda: config["layers"][0].update(scale=5)),
        observe_around_change(wrap, function, lambda: config["layers"][1][0].fill(7)),
    ]


@supported
def read_a_large_strided_array(wrap):
    table = np.zeros((300, 300))
    column_view = table.T[::2]
    return observe_around_change(
        wrap, lambda x: x + column_view.sum(), lambda: table.__setitem__((299, 298), 1.0)
    )


@supported
def read_slots_properties_and_class_attributes(wrap):
    @dataclasses.dataclass(slots=True)
    class Settings:
        base: float = 1.0
        factor = 2.0

        @property
        def scale(self):
            return self.base * self.factor

    settings = Settings()
    changes = [(settings, "base", 4.0), (Settings, "factor", 3.0), (Settings, "scale", -1.0)]
    return [
        observe_around_change(wrap, lambda x: x * settings.scale, functools.partial(setattr, *c))
        for c in changes
    ]


@supported
def read_an_attribute_by_a_computed_name(wrap):
    settings = types.SimpleNamespace(scale_1=2.0)

    def function(x):
        return x * getattr(settings, f"scale_{1}") + getattr(settings, f"shift_{1}", 0)

    return [
        observe_around_change(wrap, function, lambda: setattr(settings, "scale_1", 3.0)),
        observe_around_change(wrap, function, lambda: setattr(settings, "shift_1", 3.0)),
    ]


@supported
def read_a_context_variable(wrap):
    scale = contextvars.ContextVar("scale", default=1.0)
    return observe_around_change(wrap, lambda x: x * scale.get(), lambda: scale.set(2.0))


@supported
def read_through_transforms_partials_and_primitives(wrap):
    scale = [2.0]
    double = ag.primitive("double", lambda x: 2 * x, lambda g, out, x: g * scale[0])
    loss = functools.partial(lambda x, power: (double(x) ** power).sum(), power=2)
    return [
        observe_around_change(wrap, ag.grad(loss), lambda: loss.keywords.update(power=3)),
        observe_around_change(wrap, ag.grad(loss), lambda: scale.insert(0, 5.0)),
    ]


@supported
def read_through_an_inner_program(wrap):
    scale = [2.0]
    inner = wrap(lambda x: x * scale[0], make_vector())
    return observe_around_change(wrap, lambda x: inner(x) + 1, lambda: scale.insert(0, 5.0))


@supported
def replace_a_method(wrap):
    class Network(nn.Module):
        def forward(self, x):
            return x * 2

    model = Network()
    changes = [(Network, "forward", lambda self, x: x * 3), (model, "forward", lambda x: x * 4)]
    return [observe_around_change(wrap, model, functools.partial(setattr, *c)) for c in changes]


@supported
def change_a_model(wrap):
    model = make_model()
    changes = [
        model.eval,
        lambda: setattr(model[0], "weight", nn.Parameter(np.ones(model[0].weight.shape))),
        lambda: model.append(nn.Tanh()),
        lambda: model.__setitem__(3, nn.Sigmoid()),
    ]
    return [observe_around_change(wrap, lambda x: model(x[None]), change) for change in changes]


@supported
def change_the_optimizer_and_freeze_a_layer(wrap):
    model = make_model()
    optimizer = nn.SGD(model.parameters(), lr=0.01)

    def step(x):
        optimizer.zero_grad()
        (model(x[None]) ** 2).sum().backward()
        optimizer.step()

    program = wrap(step, make_vector())
    changes = [(optimizer, "momentum", 0.9), (optimizer, "weight_decay", 0.1)]
    changes += [(model[0].weight, "requires_grad", flag) for flag in (False, True)]
    for change in changes:
        setattr(*change)
        program(make_vector()), program(make_vector())
    return model.parameters()


@supported
def leave_a_parameter_without_a_gradient(wrap):
    used, unused = nn.Parameter(make_vector()), nn.Parameter(np.ones(3))
    optimizer = nn.AdamW([used, unused], lr=0.1, weight_decay=0.1)

    def step(x):
        (used * x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    program = wrap(step, make_vector())
    for _ in range(3):
        program(make_vector())
    assert unused.data.tolist() == [1, 1, 1]
    unused.sum().backward()
    program(make_vector())
    return [used, unused]


@supported
def pass_a_frozen_node(wrap):
    program = wrap(lambda a, b: (a * b).sum().backward(), Tensor([0.0]), Tensor([0.0]))
    frozen, trained = Tensor([2.0], requires_grad=False), Tensor([3.0])
    program(frozen, trained)
    return [frozen.has_grad, trained.grad]


@supported
def check_types(wrap):
    def function(x, scale):
        checks = [isinstance(x, np.ndarray), isinstance(x, Tensor), np.isscalar(scale)]
        checks += [isinstance(scale, float), isinstance(scale, numbers.Real), np.isscalar(x)]
        return x * sum(check << index for index, check in enumerate(checks))

    return call_once(wrap, function, make_vector(), 2.0)


# Attribute writes


class Recording(nn.Module):
    def __init__(self, scale):
        self.scale = Value(scale)

    def forward(self, x):
        self.out = x * self.scale
        self.details = {"shape": x.shape, "positive": self.out.data > 0, "sum": self.out.data.sum()}
        return self.out


@supported
def store_activations(wrap):
    model = nn.Sequential(Recording(2.0), Recording(-3.0))
    program = wrap(lambda x: (model(x) ** 2).sum().backward(), make_vector())
    assert not hasattr(model[0], "out")
    program(make_vector())
    first = model[0].out
    program(2 * make_vector())
    return [first, model[0].out, model[0].out.grad, model[1].out, *model[1].details.values()]


@supported
def switch_modes_inside_the_function(wrap):
    model = make_model()
    program = wrap(lambda x: model.eval()(x[None]), make_vector())
    results = [program(make_vector()), model.training]
    model.train()
    return [*results, program(make_vector()), model.training]


@refused(r"reads `.*\.hidden`")
def carry_a_hidden_state_in_an_attribute(wrap):
    class Recurrent(nn.Module):
        hidden = 0.0

        def forward(self, x):
            self.hidden = ag.tanh(x + self.hidden)
            return self.hidden

    call_once(wrap, Recurrent())


@refused(r"changes `.*\.layer`")
def create_a_layer_on_the_first_call(wrap):
    class Lazy(nn.Module):
        def forward(self, x):
            if not hasattr(self, "layer"):
                self.layer = nn.Linear(3, 1, seed=0)
            return self.layer(x)

    call_once(wrap, Lazy())


@refused("changes `requires_grad`")
def freeze_inside_the_function(wrap):
    weight = Tensor(make_vector())
    try:
        call_once(wrap, lambda x: setattr(weight, "requires_grad", False))
    finally:
        assert weight.requires_grad


# Masks and integers


@supported
def combine_masks(wrap):
    def function(x):
        mask = (x > 0) & ~(x > 2)
        mask |= x < -1
        return np.where(mask, x, 0.0), mask.sum()

    return call_once(wrap, function)


@supported
def read_the_low_bit(wrap):
    return call_once(wrap, lambda n: np.where(n & 1, 1.0, -1.0), np.arange(4))


@refused("np.take")
def index_a_plain_array(wrap):
    class_weights = np.array([0.5, 2.0])
    call_once(wrap, lambda target: class_weights[target], np.array([0, 1, 1]))


@pytest.mark.parametrize("idiom", SUPPORTED, ids=lambda idiom: idiom.__name__)
def test_compiled_equals_eager(idiom, backend):
    def flatten(result):
        return [x for entry in result for x in flatten(entry)] if type(result) is list else [result]

    expected = to_plain(idiom(lambda function, *example_args: function))
    np.testing.assert_allclose(flatten(to_plain(idiom(ag.compile))), flatten(expected), 1e-12)


@pytest.mark.parametrize(("idiom", "message"), REFUSED)
def test_refused(idiom, message):
    with pytest.raises(TracingError, match=message):
        idiom(ag.compile)


def test_a_list_of_booleans_is_a_mask():
    with pytest.raises(TypeError, match="mask"):
        ag.compile(lambda x, keep: x[keep], make_vector(), [True, False, True])
    with pytest.raises(TypeError, match="mask"):
        ag.compile(lambda x, keep: x[keep], make_vector(), [0, 1, 2])(make_vector(), [True] * 3)


def test_updating_a_parameter_outside_no_grad_is_the_eager_error():
    weight = nn.Parameter(make_vector())

    def step(parameter):
        (parameter * parameter).sum().backward()
        parameter -= 0.1 * parameter.grad

    for function, args in (step, [weight]), (lambda: step(weight), []):
        with pytest.raises(RuntimeError, match="no_grad"):
            ag.compile(function, *args)


def test_a_program_follows_no_grad_and_detect_anomaly():
    weight = Tensor(make_vector())
    program = ag.compile(lambda x: (weight * x).log().sum().backward(), make_vector())
    with ag.no_grad(), pytest.raises(RuntimeError, match="not tracked"):
        program(make_vector())
    with ag.detect_anomaly(), pytest.raises(FloatingPointError):
        program(-make_vector())


def test_unread_state_causes_no_new_trace():
    model = make_model()
    model.losses = []
    program = ag.compile(lambda x: model(x[None]), make_vector())
    for mode in (True, False, True, False):
        model.train(mode).losses.append(program(make_vector()))
    assert len(program._specializations) <= 3


def test_monitoring_is_left_as_it_was_found():
    lines = []
    monitoring = sys.monitoring
    tools_before = [monitoring.get_tool(tool_id) for tool_id in range(6)]

    def function(x):
        return x * 2

    def trace_lines(frame, event, argument):
        lines.extend([frame.f_lineno] * (event == "line"))
        return trace_lines if frame.f_code is function.__code__ else None

    previous = sys.gettrace()
    sys.settrace(trace_lines)
    try:
        ag.compile(function, 1.0)
    finally:
        sys.settrace(previous)
    assert lines == [function.__code__.co_firstlineno + 1]
    assert [monitoring.get_tool(tool_id) for tool_id in range(6)] == tools_before
    assert all(monitoring.get_local_events(i, function.__code__) == 0 for i in range(6))


def test_garbage_collection_during_a_trace_is_not_the_functions_side_effect():
    timestamps = []

    def record_time(phase, info):
        timestamps.append(time.perf_counter())

    gc.callbacks.append(record_time)
    try:
        program = ag.compile(lambda x: x * len([[] for _ in range(20_000)]), 1.0)
    finally:
        gc.callbacks.remove(record_time)
    assert timestamps and program(2.0) == 40_000
