"""Pictures that 0.2.0 pickled work with the current attribute names, script and styles."""

import pickle
from pathlib import Path

from autograd import Value
from tests.visualize.gallery import label_and_backpropagate
from visualize import draw, explore

FIXTURE = Path(__file__).parents[1] / "compatibility/fixtures/0.2.0/pictures.pickle"


def test_stored_pictures_equal_new_ones():
    price = label_and_backpropagate(Value(100, "apple") * Value(2, "count"), "price")
    diagram, _, explorer = pickle.loads(FIXTURE.read_bytes())
    assert diagram.to_graphviz().source == draw(price).to_graphviz().source
    (stored_view,), (view,) = explorer._views, explore(price)._views
    assert stored_view.pop("svg").replace("data-wire", "data-edge") == view.pop("svg")
    assert stored_view == view
