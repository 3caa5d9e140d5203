"""First calls on several threads, forks beside busy threads, and limits on the thread count."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from autograd.compiler.codegen import jit
from autograd.core.forking import LLVM_LOCK
from tests.nn.helpers import (
    X,
    assert_equal,
    each_compile_mode,
    make_mlp,
    make_stateful_model,
    train_model,
)

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import faulthandler, gc, os, sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import autograd as ag, nn

faulthandler.dump_traceback_later(200, exit=True)
X, y = nn.datasets.moons(200)

def run_fit():
    model = nn.MLP(2, [16, 2], seed=0)
    history = nn.fit(model, X, y, loss=nn.cross_entropy, epochs=20, seed=0, progress=False)
    assert history.compiled
    return history.loss

def run_program():
    return ag.compile(ag.grad(lambda x: ag.tanh(x @ x.T).sum()), X)(X)

def run_eager_pass():
    return ag.Tensor(np.linspace(0, 1, 1 << 20).reshape(1024, -1)).softmax(1).tanh().data

def fork_and_check(work):
    if not (child := os.fork()):
        import signal
        signal.alarm(100)
        work()
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
"""


def run_python(code, *options, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"} | variables
    command = [sys.executable, "-W", "ignore::DeprecationWarning", *options, "-c", PRELUDE + code]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("work", ["run_fit", "run_program", "run_eager_pass"])
def test_first_calls_on_four_threads_share_one_copy_of_each_native_function(work):
    code = f"""
from autograd.compiler.codegen import jit

built, build, barrier = [], jit.RuntimeLibrary.__init__, threading.Barrier(4)

def build_slowly(self, **routines):
    built.append(tuple(routines))
    threading.Event().wait(0.3)  # Lets the other threads miss the cache too.
    build(self, **routines)

def run_after_barrier(_):
    barrier.wait()
    return {work}()

jit.RuntimeLibrary.__init__ = build_slowly
with ThreadPoolExecutor(4) as pool:
    results = list(pool.map(run_after_barrier, range(4)))
assert built and len(built) == len(set(built)), built
gc.collect()
np.testing.assert_equal(results, [{work}()] * 4)
"""
    run_python(code)


def test_machine_code_outlives_its_eviction_from_every_cache():
    code = """
from autograd.compiler.codegen import jit
from autograd.compiler.eager.array_kernel import compile_callable
from autograd.compiler.planning.plan import make_plan

program, expected = ag.compile(ag.grad(lambda x: ag.tanh(x @ x.T).sum()), X), run_eager_pass()

def evict(training=None):
    make_plan.cache_clear(), compile_callable.cache_clear(), jit._compiled.clear()
    gc.collect()

model = nn.MLP(2, [16, 2], seed=0)
options = {"loss": nn.cross_entropy, "epochs": 3, "seed": 0, "progress": False}
losses = nn.fit(model, X, y, callbacks=evict, **options).loss
np.testing.assert_equal([program(X), run_eager_pass()], [run_program(), expected])
assert losses == run_fit()[:3]
"""
    run_python(code)


def test_collecting_machine_code_does_not_wait_for_the_llvm_lock():
    def build_routines():
        return jit.RuntimeLibrary(do_nothing=(lambda writer, argument: None, "i64"))

    libraries = [build_routines()]
    with ThreadPoolExecutor(1) as pool, LLVM_LOCK:
        pool.submit(libraries.clear).result(timeout=60)
        engine, _ = jit._released[-1]
        assert not engine.closed
    build_routines()
    assert engine.closed


@needs_fork
@pytest.mark.parametrize(
    ("module", "work"),
    [
        ("autograd.compiler.planning.plan", "run_fit"),
        ("autograd.compiler.planning.plan", "run_eager_pass"),
        ("llvmlite.binding.targets", "run_program"),
    ],
)
def test_a_fork_during_another_threads_first_import(module, work):
    code = f"""
is_importing = threading.Event()

class SlowFinder:
    def find_spec(name, path, target):
        if name == {module!r}:
            spec = sys.meta_path[-1].find_spec(name, path, target)
            execute = spec.loader.exec_module
            def execute_slowly(module):
                is_importing.set()
                threading.Event().wait(0.5)
                execute(module)
            spec.loader.exec_module = execute_slowly
            return spec

from importlib.machinery import PathFinder
sys.meta_path[:] = [SlowFinder, *sys.meta_path, PathFinder]
threading.Thread(target={work}).start()
is_importing.wait()
fork_and_check({work})
"""
    run_python(code)


@needs_fork
@pytest.mark.parametrize("lock", ["LLVM_LOCK", "GRADIENT_LOCK", "reserve_threads(2)"])
def test_a_fork_while_another_thread_holds_a_lock(lock):
    code = f"""
from autograd.graph.backward import GRADIENT_LOCK
from autograd.compiler.runtime.workers import reserve_threads
from autograd.core.forking import LLVM_LOCK

def hold_lock():
    with {lock}:
        is_held.set()
        threading.Event().wait(0.5)

is_held = threading.Event()
threading.Thread(target=hold_lock).start()
is_held.wait()
fork_and_check(lambda: [run_fit(), run_eager_pass(), (ag.Value(1) * 2).backward()])
"""
    run_python(code)


@needs_fork
def test_a_fork_that_imports_the_compiler_prints_no_error():
    run_python("threading.Timer(0.5, int).start(); fork_and_check(run_fit)")


@needs_fork
def test_a_fork_while_another_thread_draws_a_progress_bar():
    code = """
import io

class SlowStream(io.StringIO):
    def write(self, text):
        if "epoch" in text and not is_writing.is_set():
            is_writing.set()
            threading.Event().wait(0.5)
        return super().write(text)

def fit_with_bar():
    nn.fit(nn.MLP(2, [2]), X, y, loss=nn.cross_entropy, epochs=1, progress="always")

is_writing, sys.stderr = threading.Event(), SlowStream()
threading.Thread(target=fit_with_bar).start()
is_writing.wait()
fork_and_check(fit_with_bar)
"""
    run_python(code)


@needs_fork
def test_a_fork_while_another_thread_runs_native_code():
    code = """
def keep_training():
    while not is_done.is_set():
        model = nn.MLP(2, [256, 256, 2], seed=0)
        nn.fit(model, X, y, loss=nn.cross_entropy, epochs=20, progress=False)
        has_started.set()

has_started, is_done, expected = threading.Event(), threading.Event(), run_fit()
threading.Thread(target=keep_training).start()
has_started.wait()
for _ in range(3):
    fork_and_check(lambda: [np.testing.assert_equal(run_fit(), expected), run_eager_pass()])
is_done.set()
"""
    run_python(code)


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        ([], {"PYTHON_CPU_COUNT": "1"}, 1),
        (["-X", "cpu_count=1"], {}, 1),
        (["-X", "cpu_count=3"], {}, 3),
        (["-X", "cpu_count=3"], {"OMP_NUM_THREADS": "1,2"}, 1),
    ],
)
def test_the_cpu_count_limits_the_threads(options, variables, expected):
    code = """
started, start = [], threading.Thread.start
threading.Thread.start = lambda thread: (started.append(thread), start(thread))
run_eager_pass()
print(1 + len(started))
"""
    thread_count = int(run_python(code, *options, **variables))
    # An idle worker exits and is replaced, so only 1 is an exact count.
    assert thread_count == 1 if expected == 1 else thread_count >= expected


@each_compile_mode
@pytest.mark.parametrize("make_model", [make_mlp, make_stateful_model])
def test_predict_during_fit_on_another_thread(make_model, compile):
    model, expected, is_done = make_model(), make_model(), threading.Event()
    has_started = threading.Event()

    def keep_predicting():
        while not is_done.is_set():
            has_started.set()
            outputs = model.predict(X)
            assert type(outputs) is np.ndarray and np.isfinite(outputs).all()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(1) as pool:
        predictions = pool.submit(keep_predicting)
        try:
            has_started.wait()
            histories = [train_model(model, compile=compile) for _ in range(5)]  # Each traces anew.
        finally:
            is_done.set()
            sys.setswitchinterval(interval)
    predictions.result()
    assert histories == [train_model(expected, compile=compile) for _ in range(5)]
    assert [history.compiled for history in histories] == [bool(compile)] * 5
    assert_equal(model.state_dict(), expected.state_dict())
