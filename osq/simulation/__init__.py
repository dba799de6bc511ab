"""Simulated scans, for the demo, the tests and wider training. A seed always gives the same one."""

from dataclasses import replace
from typing import Any

import numpy as np

from osq.cloud import PointCloud, concatenate
from osq.simulation import scene
from osq.simulation.spinning import Spinner


def sweep(seed: int = 0, **sensor: Any) -> PointCloud:
    """One turn of a spinning sensor in a street. Keywords set the fields of `Spinner`."""
    random = np.random.default_rng(seed)
    return Spinner(**sensor).scan(scene.street(random), random)


def any_sweep(seed: int) -> PointCloud:
    """A sweep of a random sensor, indoors or out. Sometimes a second sensor's points join it."""
    random = np.random.default_rng(seed)
    place = scene.room(random) if random.random() < 0.15 else scene.street(random)
    sensor = Spinner.random(random)
    clouds = [sensor.scan(place, random)]
    if sensor.vehicle_frame and random.random() < 0.5:
        clouds.append(replace(sensor, height=sensor.height + 0.2).scan(place, random))
    return concatenate(clouds)


def rosette(seed: int) -> PointCloud:
    """A frame of a sensor whose two prisms draw flower petals across a narrow view."""
    random = np.random.default_rng(seed)
    lines, count = random.choice([1, 6]), random.integers(20_000, 80_000)
    time = np.arange(count) // lines * random.uniform(0.002, 0.008)
    aim = (np.exp(1j * time) + np.exp(-0.637j * time)) * random.uniform(0.15, 0.35)
    directions = _unit([np.ones(count), aim.real, aim.imag + np.arange(count) % lines * 0.004])
    distance = scene.street(random).cast(np.array([0, 0, 1.5]), directions, 150, seed)[0]
    distance += random.normal(0, random.uniform(0.003, 0.02), count)
    seen = np.isfinite(distance)
    return PointCloud(np.round(directions[seen] * distance[seen, None], 3))


def survey(seed: int = 0, points: int = 200_000) -> PointCloud:
    """An airborne strip in time order, stored as LAS stores it: centimetres from a UTM offset."""
    random = np.random.default_rng(seed)
    size, per_line = np.sqrt(points / random.uniform(4, 40)), int(np.sqrt(points)) + 1
    time = np.arange(points) / points
    angle = (np.abs(np.arange(points) / per_line % 2 - 1) - 0.5) * size / 500
    origins = np.column_stack([np.full(points, size / 2), time * size, np.full(points, 500)])
    directions = _unit([angle, angle * random.uniform(-0.3, 0.3), -np.ones(points)])
    distance, kind, reflectance = scene.town(random, size).cast(origins, directions, 1000, seed)
    xyz = origins + directions * (distance + random.normal(0, 0.015, points))[:, None]
    fields = {
        "intensity": np.clip(900 * reflectance + random.normal(0, 20, points), 0, None).astype(
            "u2"
        ),
        "classification": kind,
        "gps_time": np.round(3e8 + time * size / 60, 6),
    }
    return PointCloud(np.rint(xyz * 100).astype(np.int32), fields, (0.01,) * 3, (5e5, 54e5, 0.0))


def depth_image(seed: int) -> PointCloud:
    """A depth camera's view of a room, z forward. Most measure disparity in whole steps."""
    random = np.random.default_rng(seed)
    width, pitch = random.choice([320, 512, 640]), random.uniform(0, 0.6)
    v, u = np.indices((width * 3 // 4, width)).reshape(2, -1) / width
    rays = np.column_stack([u - 0.5, v - 0.375, np.full(len(u), random.uniform(0.7, 0.95))])
    rays /= rays[:, 2:]
    cos, sin = np.cos(pitch), np.sin(pitch)
    directions = _unit(list((rays @ [[0, -1, 0], [-sin, 0, -cos], [cos, 0, -sin]]).T))
    depth = scene.room(random).cast(np.array([0, 0, 1.4]), directions, 8, seed)[0]
    depth /= np.linalg.norm(rays, axis=1)
    blur = random.normal(0, 1, (width * 3 // 16, width // 4)).repeat(4, 0).repeat(4, 1).ravel()
    noise = random.uniform(0.05, 0.4) * (blur + random.normal(0, 0.5, len(u)))
    steps, seen = random.uniform(250, 800), np.isfinite(depth)
    disparity = steps / depth[seen] + noise[seen]
    disparity = np.round(disparity) if random.random() < 0.7 else disparity
    return PointCloud(rays[seen] * np.round(steps / disparity, 3)[:, None])


def fused_surface(seed: int) -> PointCloud:
    """Mesh vertices as volumetric fusion leaves them: where surfaces cross a voxel grid's edges."""
    random = np.random.default_rng(seed)
    place, voxel = scene.room(random), random.uniform(0.004, 0.02)
    axes = np.linalg.qr(random.normal(size=(3, 3)))[0] if random.random() < 0.7 else np.eye(3)
    lattice, parts = (np.indices((240, 240)).reshape(2, -1).T - 120) * voxel, []
    for axis, sign in zip([0, 1, 2] * 2, [1] * 3 + [-1] * 3, strict=True):
        starts, way = np.insert(lattice, axis, 0, axis=1), np.eye(3)[axis] * sign
        directions = np.tile(way @ axes, (len(starts), 1))
        distance = place.cast(starts @ axes + [1.5, 0, 0.9], directions, 120 * voxel, seed)[0]
        seen = np.isfinite(distance)
        ends = starts[seen] + distance[seen, None] * way
        ripple = np.sin(ends @ random.normal(0, 40, (3, 6))).sum(axis=1) * voxel / 25
        parts.append(ends + (ripple + random.normal(0, voxel / 30, len(ends)))[:, None] * way)
    return PointCloud(np.concatenate(parts))


def _unit(components: list[np.ndarray]) -> np.ndarray:
    vectors = np.column_stack(components)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
