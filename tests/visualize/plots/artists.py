"""Read what a plot shows from its Matplotlib artists."""

import numpy as np


def find_artists(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def get_boundary(ax):
    return np.vstack(
        [path.vertices for contour in find_artists(ax, "boundary") for path in contour.get_paths()]
    )


def get_curve(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def get_scatter_points(ax):
    return [line.get_xydata() for line in ax.lines if line.get_linestyle() == "None"]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_region_at(ax, point):
    """Return the index of the class whose region contains `point`, by the even-odd rule."""
    for class_index in range(10):
        for region in find_artists(ax, f"region {class_index}"):
            for band in region.get_paths():
                rings = band.to_polygons() if len(band.vertices) else []
                if sum(type(band)(ring).contains_point(point) for ring in rings) % 2:
                    return class_index
