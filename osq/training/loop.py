"""The one training loop: schedule, validation, checkpoints and resume."""

import copy
import pickle
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from osq.errors import InputError

Report = Callable[[int, float], None]


def optimisers_for(network: torch.nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for matrices, as it needs far fewer steps on small MLPs, and Adam for the rest."""
    matrices = [p for p in network.parameters() if p.ndim == 2]
    others = [p for p in network.parameters() if p.ndim != 2]
    return [
        torch.optim.Muon(matrices, lr=rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, lr=rate),
    ]


def fit(
    network: torch.nn.Module,
    optimisers: Sequence[torch.optim.Optimizer],
    batch_loss: Callable[[float], torch.Tensor],
    validation_loss: Callable[[], float],
    *,
    steps: int,
    seconds: float | None = None,
    validations: int = 10,
    checkpoint: Path | None = None,
    report: Report | None = None,
) -> float:
    """Trains `network`, leaves it at its best validated weights and returns their loss.

    `batch_loss` gets the share of the run that is done. The run ends after `steps`, or after
    `seconds` if that comes first; the learning rate follows whichever is further along. A run
    whose `checkpoint` exists goes on from it. `report` gets the step and its validation loss.
    """
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    peak_rates = [group["lr"] for group in groups]
    step, spent, best_loss, best_weights = 0, 0.0, float("inf"), None
    if checkpoint and checkpoint.exists():
        try:
            saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
            network.load_state_dict(saved["weights"])
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(
                f"{checkpoint} is from another model, or damaged; delete it to start afresh"
            ) from error
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        groups = [group for optimiser in optimisers for group in optimiser.param_groups]
        step, spent, best_loss, best_weights = saved["progress"]
    start = time.monotonic() - spent

    def share_done() -> float:
        return min(1.0, max(step / steps, (time.monotonic() - start) / seconds if seconds else 0))

    done = share_done()
    while done < 1 or best_weights is None:
        network.train()
        for group, peak in zip(groups, peak_rates, strict=True):
            group["lr"] = peak * min((step + 1) / 100, 1, (1 - done) / 0.7 + 0.002)
        network.zero_grad(set_to_none=True)
        batch_loss(done).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.step()
        step += 1
        before, done = done, share_done()
        if done < 1 and int(done * validations) == int(before * validations):
            continue
        network.eval()
        with torch.no_grad():
            loss = validation_loss()
        if best_weights is None or loss < best_loss:
            best_loss, best_weights = loss, copy.deepcopy(network.state_dict())
        if checkpoint:
            saved = {
                "weights": network.state_dict(),
                "optimisers": [optimiser.state_dict() for optimiser in optimisers],
                "progress": (step, time.monotonic() - start, best_loss, best_weights),
            }
            partial = checkpoint.with_name(checkpoint.name + ".partial")
            torch.save(saved, partial)
            partial.replace(checkpoint)
        if report:
            report(step, loss)
    network.load_state_dict(best_weights)
    network.eval()
    return best_loss
