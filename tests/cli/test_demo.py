import osq


def test_the_demo_leaves_a_scan_its_codes_and_two_previews(run_osq, tmp_path):
    result = run_osq("demo")
    assert "The original can be deleted" in result.stderr
    assert result.stdout.count("bits/point") == 5
    scan, coarse, finer = (
        osq.read(tmp_path / f"osq-demo/street{part}.las") for part in ("", ".level9", ".level12")
    )
    assert len(coarse) < len(finer) < len(scan)
    assert "exists" in run_osq("demo", status=1).stderr
