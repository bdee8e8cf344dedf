"""Handing stages to a cluster that other studies share, and whose nodes come and go."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import ray

from gbray.core import signals
from gbray.runtime import cluster, ray_private
from gbray.runtime.cluster import possible_nodes
from gbray.runtime.faults import LOST_NODE, LOST_WORKER, Failure
from gbray.runtime.resources import Share
from gbray.runtime.work import Queue, Work

_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_A_CLAIM_HOLDS = 30
_SECONDS_TO_NOTICE_A_DEATH = 30


@dataclass(frozen=True)
class Assignment:
    """Work, and what its worker may use."""

    work: Work
    share: Share
    threads: int


class Dispatcher:
    """Ray serves requests in turn, but a trial's actor is reused, so the first study would keep all that it got."""

    def __init__(self, queue: Queue, share: Share) -> None:
        self.queue, self.share, self.limit = queue, share, share.at_once
        self._claims = "gbray/claims/gpu/" if share.gpus else "gbray/claims/cpu/"
        self._own_claim = self._claims + uuid.uuid4().hex
        self._handed_out: dict[str, float] = {}
        self._dead = _dead_nodes()
        self._last_look = self.last_death = -float("inf")

    def __enter__(self) -> "Dispatcher":
        self.tick()
        return self

    def __exit__(self, *exception: object) -> None:
        # Where the whole machine shuts down, Ray's head may be gone, and this would hang. The claim lapses anyway.
        if not signals.is_stopping():
            ray_private.remove_value(self._own_claim)

    def take(self) -> Assignment | None:
        work = self.queue.take() if len(self.queue.running) < self.limit else None
        if work is None:
            return None
        self._handed_out[work.key] = time.monotonic()
        # Elsewhere than on a single machine, the idle cores may be another node's.
        borrows = self.share.may_borrow and work.crowd < self.limit and len(possible_nodes()) == 1
        return Assignment(work, self.share, self.share.threads_of(self.limit / work.crowd if borrows else 1))

    def finish(self, key: str, failure: Failure | None) -> None:
        started = self._handed_out.pop(key)
        # To a data-parallel worker, a lost peer is an ordinary error.
        unclear = failure is LOST_WORKER or (self.share.workers > 1 and failure and failure.blame == "trial")
        if failure and unclear and self._lost_a_node(started):
            failure = replace(LOST_NODE, traceback=failure.traceback)
        self.queue.finish(key, failure)

    def tick(self) -> None:
        """Call this often, also while nothing ends."""
        if time.monotonic() - self._last_look < _SECONDS_BETWEEN_LOOKS:
            return
        self._note_deaths()
        places = max(1, self.share.places(possible_nodes()))
        wish = min(1, len(self.queue.wanted) / places)
        ray_private.share_value(self._own_claim, json.dumps([time.time(), wish]).encode())
        self.limit = max(1, round(places * fair_share(self._others_wishes())))
        self.queue.tick()
        self._last_look = time.monotonic()

    def _others_wishes(self) -> list[float]:
        wishes = []
        for key, claim in ray_private.shared_values(self._claims).items():
            made, wish = json.loads(claim)
            if time.time() - made >= _SECONDS_A_CLAIM_HOLDS:
                ray_private.remove_value(key)
            elif key != self._own_claim:
                wishes.append(wish)
        return wishes

    def _note_deaths(self) -> None:
        if (dead := _dead_nodes()) - self._dead:
            self._dead, self.last_death = dead, time.monotonic()

    def _lost_a_node(self, since: float) -> bool:
        """Ray reports a broken connection well before it declares the node dead, so the living are asked."""
        if None in cluster.ask_workers(lambda: True).values():
            return True
        self._note_deaths()
        return self.last_death > since - _SECONDS_TO_NOTICE_A_DEATH


def fair_share(others: Sequence[float]) -> float:
    """The part of the cluster for one study, given the parts that others wish: equal, plus what they leave."""
    left = 1.0
    for served, wish in enumerate(sorted(others)):
        left -= min(wish, left / (len(others) - served + 1))
    return left


def _dead_nodes() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if not node["Alive"]}
