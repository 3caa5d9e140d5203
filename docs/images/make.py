"""Redraws the graphs and plots here. From the project's root: python -m docs.images.make"""

from pathlib import Path

import nn
from tests.visualize import gallery
from tests.visualize.plots.gallery import GALLERY
from visualize import draw

subjects = {
    "apple": gallery.build_apple(),
    "fork": gallery.build_fork(),
    "digits": gallery.build_digits(),
    "moons": gallery.build_moons(),
    "chain": gallery.build_chain(),
    "network": nn.MLP(2, [3, 1], "tanh", seed=1),
}
for name, subject in subjects.items():
    draw(subject).save(Path(__file__).with_name(f"{name}.svg"))
for path in Path(__file__).with_name("plots").glob("*.png"):
    if path.stem in GALLERY:  # The playground's picture is a screenshot.
        GALLERY[path.stem]().figure.savefig(path)
