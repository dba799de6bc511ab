"""Training samples: the contexts of nodes in trees built on random grids."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from osq.cloud import PointCloud
from osq.geometry import ancestors, context, octree
from osq.geometry.context.shape import Shape
from osq.geometry.fitting import fit_sensor
from osq.geometry.occupancy import MIRRORED
from osq.geometry.sensor import Sensor
from osq.geometry.survey import GridSurvey
from osq.training.recipe import Recipe

#: The kind of row (which is the network that reads it), the rows, and their occupancy bytes.
Samples = tuple[str, np.ndarray, np.ndarray]
_MOST_POINTS = 300_000


def samples_of(cloud: PointCloud, recipe: Recipe, seed: int) -> list[Samples]:
    random = np.random.default_rng([recipe.seed, seed])
    xyz = cloud.xyz
    xyz = xyz[np.isfinite(xyz).all(axis=1)]
    if len(xyz) > _MOST_POINTS:
        away = np.abs(xyz - random.choice(xyz)).max(axis=1)
        xyz = xyz[away <= np.partition(away, _MOST_POINTS)[_MOST_POINTS]]
    if len(xyz) < 100 or not np.ptp(xyz, axis=0).any():
        return []
    is_paper = recipe.context == ancestors.NAME
    keys, depth, sensor = _random_tree(xyz, _lattice(cloud), random, beams=not is_paper)
    walk = _ancestor_samples if is_paper else _neighbour_samples
    levels = octree.occupancy_levels(keys, depth)
    # Equal numbers from each level, as users choose coarse steps as often as fine ones.
    kept = [random.random(len(level)) < recipe.nodes_a_level / len(level) for level in levels]
    parts = defaultdict(list)
    for kind, rows, symbols in walk(levels, kept, recipe, sensor):
        parts[kind].append((rows, symbols))
    return [
        (kind, np.concatenate([p[0] for p in found]), np.concatenate([p[1] for p in found]))
        for kind, found in parts.items()
    ]


def _lattice(cloud: PointCloud) -> float:
    """The step to which the cloud's coordinates were rounded, or a fine one."""
    survey = GridSurvey()
    survey.add(cloud)
    return float(max(survey.choose().step))


def spacing(xyz: np.ndarray) -> float:
    """Roughly the distance between neighbours: the cell size that merges a quarter of the points."""
    size = np.ptp(xyz, axis=0).max() / (1 << 20)
    keys = np.unique(octree.morton_keys(((xyz - xyz.min(axis=0)) / size).astype(np.int64)))
    counts = octree.level_counts(keys, octree.MAX_DEPTH)
    return float(size * 2.0 ** (octree.MAX_DEPTH - np.argmax(counts > 0.75 * len(keys))))


def _random_tree(
    xyz: np.ndarray, lattice: float, random: np.random.Generator, beams: bool
) -> tuple[np.ndarray, int, Sensor]:
    step = spacing(xyz) * 2 ** random.uniform(-6.5, 2)
    xyz = xyz * [random.choice([-1, 1]), random.choice([-1, 1]), 1]
    if random.random() < 0.65:  # Keep the source's rounding aligned with the cells, as users do.
        step = lattice * 2 ** max(round(np.log2(step / lattice)), 0)
        xyz = xyz[:, [1, 0, 2]] if random.random() < 0.5 else xyz
    else:
        step, angle = max(step, 2 * lattice), random.uniform(0, 2 * np.pi)
        cos, sin = np.cos(angle), np.sin(angle)
        xyz = xyz @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]
    step = max(step, np.ptp(xyz, axis=0).max() / (1 << octree.MAX_DEPTH - 1))
    points = xyz / step
    corner = np.floor(points.min(axis=0)) - random.integers(0, np.ptp(points, axis=0) // 8 + 2)
    points -= corner
    cells = np.rint(points + random.uniform(-1e-3, 1e-3, points.shape)).astype(np.int64)
    sensor = fit_sensor(points, -corner, step, beams=beams)
    if sensor.has_beams and random.random() < 0.08:  # Some sensors' beams will not be found.
        sensor = fit_sensor(points, -corner, step, beams=False)
    elif random.random() < 0.08:  # Nor their firings.
        sensor = Sensor(sensor.settings, sensor.beams)
    return np.unique(octree.morton_keys(cells)), max(int(cells.max()).bit_length(), 1), sensor


def _neighbour_samples(
    levels: list[np.ndarray], kept: list[np.ndarray], recipe: Recipe, sensor: Sensor
) -> Iterator[Samples]:
    walk = context.Walk(len(levels), Shape.of(recipe.settings), sensor)
    for occupancy, keep in zip(levels, kept, strict=True):
        for nodes, rows in walk.blocks(occupancy):
            chosen = nodes[keep[nodes]]
            symbols = MIRRORED[walk.level.scan.wedges[chosen], occupancy[chosen]]
            yield walk.network, rows[keep[nodes]], symbols
        walk.descend(occupancy)


def _ancestor_samples(
    levels: list[np.ndarray], kept: list[np.ndarray], recipe: Recipe, sensor: Sensor
) -> Iterator[Samples]:
    walk = ancestors.Walk(len(levels), recipe.settings["inputs"], sensor)
    width = ancestors.WIDTH * (recipe.settings["aggregations"] + 1)
    chains = np.zeros((1, width), np.uint8)
    for occupancy, lone, keep in zip(levels, ancestors.lone_nodes(levels), kept, strict=True):
        chains = np.hstack([walk.rows(), chains[walk.parents, : width - ancestors.WIDTH]])
        symbols, keep = walk.symbols(occupancy, lone), keep[~walk.ended]
        yield "chain", chains[keep], symbols[keep]
        walk.descend(occupancy, symbols)
