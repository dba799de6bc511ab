import numpy as np
import pytest

import osq
from osq.errors import InputError
from osq.formats.ros.recordings import write_messages
from osq.training import scans


def test_recordings_give_evenly_spaced_sweeps_beside_the_clouds(tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "_MOST_SWEEPS_OF_A_TOPIC", 6)
    sweeps = [osq.PointCloud(np.full((5, 3), n, np.float32)) for n in range(20)]
    osq.write(tmp_path / "a.ply", sweeps[1])
    (tmp_path / "calib.txt").write_text("P0: 1 0 0")
    with osq.record(tmp_path / "drive.osq", model="fast") as recorder:
        for time, sweep in enumerate(sweeps):
            recorder.write(sweep, topic="/points", time=time)
    with scans.split_scans(tmp_path) as split:
        assert [osq.read(path).x[0] for path in split.training] == [1, 0, 4, 8, 12]
        assert [osq.read(path).x[0] for path in split.validation] == [16]
    assert not split.validation[0].exists()
    with (
        pytest.raises(InputError, match="has 1 point cloud;"),
        scans.split_scans(tmp_path / "a.ply"),
    ):
        pass


def test_an_mcap_file_gives_its_sweeps(tmp_path):
    sweeps = [osq.PointCloud(np.full((5, 3), n, np.float32)) for n in range(3)]
    write_messages(tmp_path / "drive.mcap", sweeps)
    with scans.split_scans(tmp_path) as split:
        assert [osq.read(path).x[0] for path in split.training + split.validation] == [0, 1, 2]
