"""Training and prediction in several threads and processes."""

import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import autograd as ag
from tests.nn.helpers import (
    X,
    assert_equal,
    each_compile_mode,
    make_stateful_model,
    train_and_return_model,
    train_model,
)


@pytest.fixture
def short_switch_interval():
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(previous_interval)


@each_compile_mode
def test_two_threads_train_two_models_while_a_third_holds_no_grad(compile, short_switch_interval):
    expected = [
        train_and_return_model(make_stateful_model(seed), compile).state_dict() for seed in (0, 1)
    ]
    with ag.no_grad(), ThreadPoolExecutor(2) as pool:
        models = list(
            pool.map(
                train_and_return_model,
                [make_stateful_model(0), make_stateful_model(1)],
                [compile] * 2,
            )
        )
    for model, state in zip(models, expected, strict=True):
        assert_equal(model.state_dict(), state)


def test_threads_can_predict_with_one_model(short_switch_interval):
    model = make_stateful_model()
    expected = model.predict(X)
    with ThreadPoolExecutor(3) as pool:
        for outputs in pool.map(model.predict, [X] * 200):
            assert_equal(outputs, expected)
    assert model.training


def test_concurrent_predict_does_not_affect_eager_training(short_switch_interval):
    model, done = make_stateful_model(), threading.Event()

    def predict_until_done():
        row_count = 0
        while not done.is_set():
            row_count += len(model.predict(X))
        return row_count

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(predict_until_done)
        try:
            history = train_model(model, compile=False)
        finally:
            done.set()
    assert future.result()
    assert history == train_model(make_stateful_model(), compile=False)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork:RuntimeWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods()))
)
def test_worker_process_resumes_training_like_the_parent(method):
    compile_modes = [False, "auto"]
    models = [train_and_return_model(make_stateful_model(), compile) for compile in compile_modes]
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        results = list(pool.map(train_and_return_model, models, compile_modes, timeout=60))
    for result, model, compile in zip(results, models, compile_modes, strict=True):
        assert_equal(result.state_dict(), train_and_return_model(model, compile).state_dict())
