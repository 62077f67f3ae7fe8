"""Counts a printed plan's traffic and balance, straight from their definitions."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Counted:
    volume: float
    work: np.ndarray
    is_balanced: bool


def count_plan(plan, mask, shares=None):
    ranks, home, sites = plan["ranks"], np.array(plan["home"]), np.array(plan["site"])
    shares = np.full(ranks, 1 / ranks) if shares is None else np.array(shares) / sum(shares)
    is_split = np.isin(np.arange(len(home)), plan["split_rows"])
    volume, work = 0.0, np.zeros(ranks)
    for kept, site in zip(
        np.broadcast_to(mask, (len(sites), *mask.shape[-2:])), sites, strict=True
    ):
        computed_at = np.where(is_split[:, None], site[None, :], site[:, None])
        volume += 2 * np.sum((site != home) & ~is_split)
        for rank in range(ranks):
            entries = kept & (computed_at == rank)
            work[rank] += entries.sum()
            volume += 2 * np.sum(entries.any(axis=0) & (home != rank))
            volume += (2 + 1 / 64) * np.sum(entries.any(axis=1) & is_split & (home != rank))
    most_blocks = [math.ceil(1.05 * len(home) * share - 1e-9) for share in shares]
    fits = np.all(np.bincount(home, minlength=ranks) <= most_blocks)
    return Counted(volume, work, bool(fits and np.all(work <= 1.05 * work.sum() * shares)))
