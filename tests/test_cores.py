from types import SimpleNamespace

import torch

from gbray.core import cores


def test_threads_follow_the_cores_that_others_leave_and_never_exceed_the_first_count(monkeypatch):
    clock, threads = SimpleNamespace(now=0, idle=0), [3]
    monkeypatch.setattr(cores, "time", SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.now / 2))
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    monkeypatch.setattr(cores.psutil, "cpu_times", lambda percpu: [SimpleNamespace(idle=clock.idle / 4, iowait=0)] * 4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    governor = cores.ThreadGovernor()
    for seconds, idle_cores in ((1, 0), (9, 3.5), (10, 1.5), (10, 0), (10, 3.5)):
        clock.now, clock.idle = clock.now + seconds, clock.idle + seconds * idle_cores
        governor.adjust()
    assert threads == [3, 2, 1, 3]
