"""Pickles survive moves and renames through the migration tables alone."""

import copy
import inspect
import io
import pickle
import pydoc
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import joblib
import pytest

import autograd as ag
import nn
import nn.estimators
import visualize
from autograd.core import stored_names
from autograd.core.operation import OPERATIONS
from autograd.core.stored_names import MIGRATIONS, STATE_VERSION, Picklable
from tests.compatibility import scenarios

ROOT = Path(__file__).parents[2]
FIXTURES = Path(__file__).with_name("fixtures")
PUBLIC_MODULES = ag, nn, nn.scalar, nn.estimators, visualize
ALIASES = {
    (module_name, name): path
    for package in ("autograd", "nn", "visualize")
    for module_name, paths in MIGRATIONS[package].list_aliases().items()
    for name, path in paths.items()
}


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def list_stored_globals(serialized):
    stored_globals = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module_name, name):
            if module_name.partition(".")[0] in MIGRATIONS:
                stored_globals.add((module_name, name))
            return super().find_class(module_name, name)

    RecordingUnpickler(io.BytesIO(serialized)).load()
    return stored_globals


def test_each_stored_name_resolves_to_its_row():
    """It fails if a row is stale, or if new code reuses a stored name for another object."""
    for (module_name, name), path in ALIASES.items():
        assert pickle.loads(f"c{module_name}\n{name}\n.".encode()) is resolve_name(path), path


def test_each_versioned_row_names_a_current_class_or_operation():
    for migration in MIGRATIONS.values():
        tables = migration.attributes, migration.operation_names, migration.operation_parameters
        assert all(0 < version <= STATE_VERSION for table in tables for version in table)
        for path in set().union(*migration.attributes.values()):
            assert issubclass(resolve_name(path), Picklable)
            assert stored_names.get_class_path(resolve_name(path)) == path
        assert set().union(*migration.operation_parameters.values()) <= OPERATIONS.keys()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.pickle")), ids=lambda path: path.stem)
def test_released_pickles_use_only_listed_names_and_are_rewritten_with_public_ones(path):
    public_modules = {module.__name__ for module in PUBLIC_MODULES}
    for module_name, name in list_stored_globals(path.read_bytes()):
        assert module_name in public_modules or (module_name, name) in ALIASES
    public_objects = [getattr(module, name) for module in PUBLIC_MODULES for name in module.__all__]
    rewritten = pickle.dumps(pickle.loads(path.read_bytes()))
    for module_name, name in list_stored_globals(rewritten):
        stored_object = resolve_name(f"{module_name}:{name}")
        assert module_name in public_modules or stored_object not in public_objects


def test_public_names_keep_their_source_and_help():
    assert inspect.getsource(nn.Linear).startswith("class Linear(")
    assert "def cross_entropy(" in inspect.getsource(nn.cross_entropy)
    assert inspect.getdoc(ag.grad).splitlines()[0] in pydoc.plain(pydoc.render_doc(ag.grad))
    assert nn.cross_entropy.__module__ == "nn"


class SlottedModule(nn.Module):
    __slots__ = ("layer",)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_keeps_attributes_slots_and_cycles(protocol):
    model = SlottedModule()
    model.layer = nn.Linear(2, 3)
    model.layer.owner = model
    for duplicate in pickle.loads(pickle.dumps(model, protocol)), copy.deepcopy(model):
        assert duplicate.layer.owner is duplicate
        assert vars(duplicate.layer).keys() == vars(model.layer).keys()
        assert (duplicate.layer.weight.data == model.layer.weight.data).all()


@pytest.mark.parametrize("build", [nn.ReLU, lambda: ag.Value(1), lambda: ag.exp])
def test_pickle_of_a_later_release_is_rejected(build, monkeypatch):
    serialized = pickle.dumps(build())
    monkeypatch.setattr(stored_names, "STATE_VERSION", STATE_VERSION - 1)
    with pytest.raises(ValueError, match="upgrade chainrule"):
        pickle.loads(serialized)


@pytest.mark.parametrize("loader", ["pickle", "joblib"])
@pytest.mark.parametrize("version", ["0.1.0", "0.2.0", "current"])
def test_graph_loads_with_no_prior_import(tmp_path, version, loader):
    path = FIXTURES / version / "tensor_graph.pickle"
    if version == "current":
        path = tmp_path / "graph.pickle"
        with path.open("wb") as file:
            {"pickle": pickle, "joblib": joblib}[loader].dump(scenarios.build_tensor_graph(), file)
    script = (
        f"import sys, {loader}\n"
        f"leaves, output = {loader}.load(open(sys.argv[1], 'rb'))\n"
        "output.backward()\n"
        "assert leaves[0].grad.all()"
    )
    run_python(script, path)


@pytest.mark.parametrize("layer", [nn.ELU(), nn.LayerNorm(2, elementwise_affine=False), None])
def test_operation_of_nn_loads_without_importing_nn(tmp_path, layer):
    x = ag.Tensor([[0.5, -1.0]])
    output = nn.cross_entropy(x, [0]) if layer is None else layer(x)[0, 1]
    (tmp_path / "graph").write_bytes(pickle.dumps((x, output)))
    output.backward()
    script = (
        "import pickle, sys\n"
        "x, output = pickle.load(open(sys.argv[1], 'rb'))\n"
        "output.backward()\n"
        f"assert x.grad.tolist() == {x.grad.tolist()}"
    )
    run_python(script, tmp_path / "graph")


def test_torch_load_reads_a_released_pickle_stream(tmp_path):
    """`torch.load` has its own `Unpickler`, and takes the stream from a zip archive."""
    script = (
        "import sys, torch, zipfile\n"
        "with zipfile.ZipFile(sys.argv[2], 'w') as archive:\n"
        "    archive.write(sys.argv[1], 'archive/data.pkl')\n"
        "    archive.writestr('archive/version', '3')\n"
        "model = torch.load(sys.argv[2], weights_only=False)\n"
        "assert model.predict([[0.0, 1.0]]).shape == (1, 2)"
    )
    run_python(script, FIXTURES / "0.2.0" / "float32_model.pickle", tmp_path / "model.pt")


PACKAGE_INIT = """
from example import migration
from autograd.core.stored_names import publish_functions
from example.{layers} import Layer
from example.{losses} import compute_loss
__all__ = ["Layer", "compute_loss"]
publish_functions(__name__)
"""
BEFORE_REFACTORING = {
    "__init__.py": PACKAGE_INIT.format(layers="layers", losses="losses"),
    "migration.py": """
from autograd.core.stored_names import Migration, register_migration
register_migration(Migration("example", {}, {}))
""",
    "layers.py": """
from autograd.core.stored_names import Picklable
class Layer(Picklable):
    def __init__(self, helper):
        self._helper = helper
""",
    "losses.py": """
from autograd.core.operation import define
times = define("times", lambda x, by: x * by, lambda g, out, x, by: g * by)
def compute_loss(x):
    return times(x, by=3.0).sum()
def _helper(): ...
""",
    "tools.py": """
from autograd.core.stored_names import Picklable
class Tally(Picklable):
    __slots__ = ("n",)
""",
}
# A module moves, a module becomes a package, and a module stays while its class is renamed.
AFTER_REFACTORING = {
    "__init__.py": PACKAGE_INIT.format(layers="modules.dense", losses="losses.regression"),
    "migration.py": """
from autograd.core.stored_names import STATE_VERSION as VERSION, Migration, register_migration
register_migration(Migration(
    "example",
    public_names={"layers": "Layer"},
    private_names={
        "losses": {"_helper": "example.losses.regression._run_callback"},
        "tools": {"Tally": "example.tools.Counter"},
    },
    attributes={VERSION: {
        "example.Layer": {"_helper": "_callback"}, "example.tools.Counter": {"n": "count"}
    }},
    operation_names={VERSION: {"times": "scale"}},
    operation_parameters={VERSION: {"scale": {"by": "factor"}}},
))
""",
    "modules/__init__.py": "",
    "modules/dense.py": BEFORE_REFACTORING["layers.py"].replace("_helper", "_callback"),
    "losses/__init__.py": "",
    "losses/regression.py": """
from autograd.core.operation import define
scale = define("scale", lambda x, factor: x * factor, lambda g, out, x, factor: g * factor)
def compute_loss(x):
    return scale(x, factor=3.0).sum()
def _run_callback(): ...
""",
    "tools.py": """
from autograd.core.stored_names import Picklable
class Counter(Picklable):
    __slots__ = ("count",)
""",
}
WRITE_SCRIPT = """
import pickle, sys
sys.path.insert(0, sys.argv[1])
import autograd, example.tools
class Subclass(example.Layer): ...
tally, x = example.tools.Tally(), autograd.Tensor([1.0])
tally.n = 7
layers = example.Layer(example.losses._helper), Subclass(example.compute_loss)
pickle.dump((example.Layer, *layers, tally, x, example.compute_loss(x)), open(sys.argv[2], "wb"))
"""
READ_SCRIPT = """
import pickle, sys
sys.path.insert(0, sys.argv[1])
import autograd
for module in list(sys.modules.values()):  # As the next release would define it.
    if module.__name__.startswith("autograd") and "STATE_VERSION" in vars(module):
        module.STATE_VERSION += 1
def __getattr__(name):  # Defined on demand, so that the pickle is what imports `example`.
    if name != "Subclass":
        raise AttributeError(name)
    return globals().setdefault(name, type(name, (sys.modules["example"].Layer,), {}))

cls, layer, subclass_instance, counter, x, loss = pickle.load(open(sys.argv[2], "rb"))
import example
assert type(layer) is cls is example.Layer
assert vars(layer) == {"_callback": example.losses.regression._run_callback}
assert vars(subclass_instance) == {"_callback": example.compute_loss}
assert (type(counter).__name__, counter.count) == ("Counter", 7)
loss.backward()
assert (loss.parents[0].op, x.grad.tolist()) == ("scale", [3.0])
subclass_instance._helper = 1  # In a current pickle, a stored name is free for other uses.
assert pickle.loads(pickle.dumps(subclass_instance))._helper == 1
"""


def test_moves_and_renames_need_only_table_rows(tmp_path):
    for name, sources in ("before", BEFORE_REFACTORING), ("after", AFTER_REFACTORING):
        for relative_path, source in sources.items():
            path = tmp_path / name / "example" / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source)
    run_python(WRITE_SCRIPT, tmp_path / "before", tmp_path / "objects.pickle")
    run_python(READ_SCRIPT, tmp_path / "after", tmp_path / "objects.pickle")
