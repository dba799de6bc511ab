"""A benchmark's results as tables and as JSON."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib import metadata
from typing import Any

from osq.evaluation.bench.probes import STAGES
from osq.evaluation.bench.run import PEERS, Plan, Row
from osq.evaluation.bench.summary import Summary, bd_rates, summarise
from osq.evaluation.tables import ERROR_TITLES, cell, error_cells, table
from osq.runtime.wording import plural, without_secrets

_PACKAGES = ("osq", "numba", "onnxruntime", "lazrs", "DracoPy", "zstandard", "mcap", "pureini")


def as_json(rows: Sequence[Row], plan: Plan) -> dict[str, Any]:
    summaries = summarise(rows)
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return {
        "plan": asdict(plan) | {"tmc3": plan.tmc3 and str(plan.tmc3)},
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "versions": {name: installed.get(name.lower()) for name in _PACKAGES},
        "summary": [asdict(summary) for summary in summaries],
        "bd_rates": bd_rates(summaries),
        "rows": [asdict(row) | {"file": without_secrets(row.file)} for row in rows],
    }


def as_text(rows: Sequence[Row], plan: Plan, per_file: bool) -> str:
    summaries = summarise(rows)
    sections = [
        *_settings(summaries, plan),
        ("Errors, the same for every codec", _errors(summaries)),
        ("BD-rate: the change in size at equal PSNR", _bd_rates(summaries)),
        (
            "osq's time by stage, processor ms on one thread under the profiler",
            _profiles(summaries),
        ),
        ("Each file", _files(rows) if per_file else ""),
    ]
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections if text)


def _settings(summaries: Sequence[Summary], plan: Plan) -> Iterator[tuple[str, str]]:
    """A table for each setting, against the strongest peer that holds all files."""
    for step in dict.fromkeys(summary.step for summary in summaries):
        group = {summary.codec: summary for summary in summaries if summary.step == step}
        files = max(summary.files for summary in group.values())
        peer = next((p for p in PEERS.values() if p in group and group[p].files == files), "")
        header = ["codec", "bits/point", f"size/{peer}", "worst", "encode ms", "decode ms"]
        header += [f"encode/{peer}", f"decode/{peer}", "memory MB"]
        lines = []
        for codec, summary in group.items():
            ratios = vars(summary.against[peer]) if peer else {}
            line = [
                codec + f" ({summary.files} of {files} files)" * (summary.files < files),
                cell(summary.bits_per_point, ".2f"),
                cell(ratios.get("size"), ".3f"),
                cell(ratios.get("worst_size") if files > 1 else None, ".3f"),
                *_milliseconds(summary.encode_seconds, summary.decode_seconds),
                *(cell(ratios.get(call), ".2f") for call in ("encode", "decode")),
                cell(summary.peak_memory and summary.peak_memory / 1e6, ".0f"),
            ]
            lines.append(line)
        title = f"Geometry at step {step:g}" if step else "Lossless, with every attribute"
        if plan.of_recordings:
            title = f"Recordings, clouds at step {step:g}" if step else "Recordings, lossless"
        text = table(header, lines)
        if plan.repeats and plan.threads > 1:
            text += (
                f"\n\nosq has {plan.threads} threads and each peer one; `-j 1` makes them equal."
            )
        yield f"{title}, {plural(files, 'file')}", text


def _errors(summaries: Sequence[Summary]) -> str:
    fullest_last = sorted(summaries, key=lambda summary: summary.files)
    errors = {summary.step: summary.errors for summary in fullest_last if summary.errors}
    lines = [[_setting(step), *error_cells(found)] for step, found in errors.items()]
    return table(["step", *ERROR_TITLES], lines)


def _bd_rates(summaries: Sequence[Summary]) -> str:
    lines = [
        [model, peer, *(cell(rate and rate / 100, "+.1%") for rate in rates.values())]
        for model, peers in bd_rates(summaries).items()
        for peer, rates in peers.items()
    ]
    return table(["codec", "against", "point to point", "point to plane"], lines, names=2)


def _profiles(summaries: Sequence[Summary]) -> str:
    lines = [
        [s.codec, _setting(s.step), call, *_milliseconds(*split.values(), sum(split.values()))]
        for s in summaries
        for call, split in s.profile.items()
    ]
    return table(["codec", "step", "call", *STAGES, "total"], lines, names=3)


def _files(rows: Sequence[Row]) -> str:
    lines = [
        [
            without_secrets(row.file),
            _setting(row.step),
            row.codec,
            f"{row.bytes:,}",
            f"{8 * row.bytes / row.points:.2f}",
            *_milliseconds(row.encode_seconds, row.decode_seconds),
        ]
        for row in rows
        if row.bytes
    ]
    header = ["file", "step", "codec", "bytes", "bits/point", "encode ms", "decode ms"]
    return table(header, lines, names=3)


def _setting(step: float | None) -> str:
    return f"{step:g}" if step else "lossless"


def _milliseconds(*seconds: float | None) -> list[str]:
    return [f"{1000 * value:,.1f}" if value else "" for value in seconds]
