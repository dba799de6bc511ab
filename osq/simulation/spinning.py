"""A spinning LiDAR."""

from dataclasses import dataclass

import numpy as np

from osq.cloud import PointCloud
from osq.simulation.scene import Scene


@dataclass(frozen=True)
class Spinner:
    """A sensor and how it is mounted. Lengths are in metres and angles in degrees."""

    beams: int = 64
    firings: int = 1800
    lowest: float = -25
    highest: float = 3
    #: 0 spaces the beams evenly; more crowds them near the horizon.
    crowding: float = 0
    #: How far apart the lasers sit and point.
    stagger: float = 0.02
    fan: float = 4
    #: The azimuth encoder's steps a turn, or 0 for evenly spaced firings.
    encoder_steps: int = 0
    azimuth_noise: float = 0
    range_step: float = 0.002
    range_noise: float = 0.01
    dropout: float = 0.02
    reach: float = 100
    height: float = 1.8
    #: How far the vehicle moves in one turn. Points are compensated for it.
    travel: float = 0
    #: Whether points are relative to the ground below the sensor, which then leans a little.
    vehicle_frame: bool = False
    #: Whether points come firing by firing, and not beam by beam.
    by_column: bool = False

    @classmethod
    def random(cls, random: np.random.Generator) -> "Spinner":
        choice, uniform = random.choice, random.uniform
        beams = int(choice([16, 32, 32, 40, 64, 64, 80, 128]))
        return cls(
            beams=beams,
            firings=int(choice([900, 1024, 1085, 1800, 2048, 2650])) // (1 + (beams > 80)),
            lowest=-uniform(14, 35),
            highest=uniform(2, 22),
            crowding=choice([0, uniform(0, 0.6)]),
            stagger=choice([0, 0.01, 0.03]),
            fan=choice([0, 2, 5]),
            encoder_steps=int(choice([0, 4000, 36000])),
            azimuth_noise=choice([0, 0, 0.003, 0.02]),
            range_step=choice([1e-5, 0.001, 0.002, 0.004, 0.005, 0.008]),
            range_noise=np.exp(uniform(np.log(0.002), np.log(0.03))),
            dropout=uniform(0, 0.4) ** 2,
            reach=uniform(40, 150),
            height=uniform(0.5, 2.3),
            travel=choice([0, 0, uniform(0, 2)]),
            vehicle_frame=random.random() < 0.25,
            by_column=random.random() < 0.5,
        )

    def scan(self, scene: Scene, random: np.random.Generator) -> PointCloud:
        """One turn, with float64 positions and the fields intensity, ring and classification."""
        ring, firing = np.indices((self.beams, self.firings)).reshape(2, -1)
        if self.by_column:
            firing, ring = np.indices((self.firings, self.beams)).reshape(2, -1)
        even = np.linspace(self.lowest, self.highest, self.beams)
        spaced = even * (1 - self.crowding + self.crowding * (even / self.lowest) ** 2)
        elevation = np.radians(spaced + random.normal(0, 0.01, self.beams))[ring]
        time = (np.arange(self.firings) + 0.5) / self.firings - 0.5
        if self.encoder_steps:
            time = np.round(time * self.encoder_steps) / self.encoder_steps
        fan, sideways, raised = random.uniform(-1, 1, (3, self.beams))[:, ring]
        jitter = random.normal(0, self.azimuth_noise, len(ring))
        azimuth = 2 * np.pi * time[firing] + np.radians(self.fan * fan + jitter)
        cos, sin, flat = np.cos(azimuth), np.sin(azimuth), np.cos(elevation)
        directions = np.column_stack([cos * flat, sin * flat, np.sin(elevation)])
        origins = self.stagger * np.column_stack([-sin * sideways, cos * sideways, raised / 8])
        if self.vehicle_frame:
            pitch = random.uniform(-0.03, 0.03)
            lean = [
                [np.cos(pitch), 0, np.sin(pitch)],
                [0, 1, 0],
                [-np.sin(pitch), 0, np.cos(pitch)],
            ]
            directions, origins = directions @ lean, origins @ lean
        origins += [0, 0, self.height]
        origins[:, 0] += self.travel * time[firing]
        distance, kind, reflectance = scene.cast(origins, directions, self.reach, self.firings)
        seen = np.isfinite(distance) & (random.random(len(ring)) >= self.dropout)
        distance = distance[seen] + random.normal(0, self.range_noise, seen.sum())
        distance = np.round(distance / self.range_step) * self.range_step
        xyz = origins[seen] + directions[seen] * distance[:, None]
        xyz += [1.2, 0, 0] if self.vehicle_frame else [0, 0, -self.height]
        intensity = np.clip(255 * reflectance[seen] + random.normal(0, 4, len(xyz)), 0, 255)
        fields = {"intensity": intensity, "ring": ring[seen], "classification": kind[seen]}
        return PointCloud(xyz, {name: values.astype(np.uint8) for name, values in fields.items()})
