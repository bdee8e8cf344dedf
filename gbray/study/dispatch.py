"""Handing stages to a cluster that other studies share, and whose nodes come and go."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

import ray
from ray.experimental import internal_kv

from gbray.study import cluster
from gbray.study.faults import LOST_NODE, LOST_WORKER, Failure
from gbray.study.resources import Share, possible_nodes
from gbray.study.schedule import Schedule
from gbray.study.stages import Stage

_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_A_CLAIM_HOLDS = 30
_SECONDS_TO_NOTICE_A_DEATH = 30


class Dispatcher:
    """Ray serves requests in turn, but a trial's actor is reused, so the first study would keep all that it got."""

    def __init__(self, schedule: Schedule, share: Share) -> None:
        self.schedule, self.share, self.limit = schedule, share, share.at_once
        self._claims = b"gbray/claims/gpu/" if share.gpus else b"gbray/claims/cpu/"
        self._own_claim = self._claims + uuid.uuid4().hex.encode()
        self._handed_out: dict[str, float] = {}
        self._dead = _dead_nodes()
        self._last_look = self._last_death = -float("inf")

    def __enter__(self) -> "Dispatcher":
        self.tick()
        return self

    def __exit__(self, *exception: object) -> None:
        internal_kv._internal_kv_del(self._own_claim)

    def take(self) -> Stage | None:
        stage = self.schedule.take() if len(self.schedule.running) < self.limit else None
        if stage:
            self._handed_out[stage.key] = time.monotonic()
        return stage

    def threads_for(self, stage: Stage) -> int:
        """On a single machine, a stage that all trials wait for borrows their cores."""
        plan = self.schedule.plan
        borrows = plan.is_shared_by_all(stage) and len(possible_nodes()) == 1
        return self.share.threads_of(min(self.limit, plan.width()) if borrows else 1)

    def finish(self, key: str, failure: Failure | None) -> None:
        started = self._handed_out.pop(key)
        # To a data-parallel worker, a lost peer is an ordinary error.
        unclear = failure is LOST_WORKER or (self.share.workers > 1 and failure and failure.blame == "trial")
        if failure and unclear and self._lost_a_node(started):
            failure = replace(LOST_NODE, traceback=failure.traceback)
        self.schedule.finish(key, failure)

    def tick(self) -> None:
        """Call this often, also while nothing ends."""
        if time.monotonic() - self._last_look < _SECONDS_BETWEEN_LOOKS:
            return
        self._note_deaths()
        places = max(1, self.share.places(possible_nodes()))
        wish = min(1, len(self.schedule.plan.wanted) / places)
        internal_kv._internal_kv_put(self._own_claim, json.dumps([time.time(), wish]).encode())
        self.limit = max(1, round(places * fair_share(self._others_wishes())))
        self.schedule.on_change(self.schedule)
        self._last_look = time.monotonic()

    def _others_wishes(self) -> list[float]:
        wishes = []
        for key in set(internal_kv._internal_kv_list(self._claims)) - {self._own_claim}:
            made, wish = json.loads(internal_kv._internal_kv_get(key) or "[0, 0]")
            if time.time() - made < _SECONDS_A_CLAIM_HOLDS:
                wishes.append(wish)
            else:
                internal_kv._internal_kv_del(key)
        return wishes

    def _note_deaths(self) -> None:
        if (dead := _dead_nodes()) - self._dead:
            self._dead, self._last_death = dead, time.monotonic()

    def _lost_a_node(self, since: float) -> bool:
        """Ray reports a broken connection well before it declares the node dead, so the living are asked."""
        if None in cluster.ask_workers(lambda: True).values():
            return True
        self._note_deaths()
        return self._last_death > since - _SECONDS_TO_NOTICE_A_DEATH


def fair_share(others: Sequence[float]) -> float:
    """The part of the cluster for one study, given the parts that others wish: equal, plus what they leave."""
    left = 1.0
    for served, wish in enumerate(sorted(others)):
        left -= min(wish, left / (len(others) - served + 1))
    return left


def _dead_nodes() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if not node["Alive"]}
