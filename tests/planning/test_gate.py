import random

import pytest

from probesweep.planning import costs
from probesweep.planning.estimate import estimate
from probesweep.planning.gate import DOWNLOADS_AT_ONCE, Gate
from probesweep.planning.plan import Plan
from probesweep.planning.resolve import plan_study


def plan_of(tmp_path, checkpoints, **keys):
    (tmp_path / "s.yaml").write_text("name: s\ntasks: [passive, mix]")
    model = {"name": "m", "source": "EleutherAI/pythia-70m", "checkpoints": list(range(checkpoints))}
    return plan_study(tmp_path / "s.yaml", {"models": [model], "store": str(tmp_path / "store"), **keys})


@pytest.mark.parametrize("seed", range(12))
def test_no_schedule_or_failure_exceeds_the_cap_or_starves_a_job(seed, tmp_path):
    rng = random.Random(seed)
    cap = rng.choice([1, 3])
    plan = plan_of(tmp_path, 15, max_checkpoints_on_disk=cap, keep_embeddings=seed % 2 == 0)
    done, running, failed = set(), [], set()
    gate = Gate(plan, done.__contains__)
    folders = {
        c.key: (c.encoder.weights.folder, plan.store.embedding(c.encoder.fingerprint, "t").parent)
        for c in plan.checkpoints
    }

    def ready():
        waiting = plan.jobs.keys() - done - failed - set(running)
        return sorted(name for name in waiting if done.issuperset(plan.jobs[name].after))

    while ready() or running:
        admitted = gate.admit(ready(), running)
        chosen = rng.sample(admitted, min(len(admitted), rng.randint(not running, 4)))
        gate.start(chosen, [*ready(), *running])
        for name in chosen:
            weights, vectors = folders.get(plan.jobs[name].holder, (None, None))
            rule = name.partition("/")[0]
            assert {"extract": weights, "probe": vectors}.get(rule, tmp_path).exists()
            {"download": weights, "extract": vectors}.get(rule, tmp_path).mkdir(parents=True, exist_ok=True)
        running += chosen
        assert running, "jobs are ready, but none may start"
        assert sum(name.startswith("download") for name in running) <= DOWNLOADS_AT_ONCE
        assert (
            sum(any(p.exists() and p.parent == plan.store.transient for p in pair) for pair in folders.values()) <= cap
        )
        name = running.pop(rng.randrange(len(running)))
        (failed if rng.random() < 0.1 and not name.startswith("task") else done).add(name)
    assert len(done) > 30


def test_the_estimate_of_peak_disk_grows_only_with_what_is_kept(tmp_path):
    def peak(checkpoints, keep):
        return estimate(plan_of(tmp_path, checkpoints, max_checkpoints_on_disk=4, keep_embeddings=keep)).peak_disk_bytes

    assert peak(40, False) == peak(4, False) == peak(4, True)
    assert peak(40, True) - peak(4, True) == 36 * 7 * 8000 * 512 * 4


def test_requests_follow_model_size_and_attempt(tmp_path):
    plan = plan_of(tmp_path, 1, models=["EleutherAI/pythia-70m", "EleutherAI/pythia-12b"])
    for rule in ("extract", "probe"):
        small, *_, large = plan.jobs_of(rule).values()
        for requested in (costs.requested_mem_mb, costs.requested_minutes):
            assert requested(small, 1) < requested(large, 1) < requested(large, 2)


def test_a_thawed_plan_loads_only_the_job_that_is_asked_for(tmp_path):
    plan = plan_of(tmp_path, 12)
    plan.freeze(tmp_path / "plan.json")
    thawed = Plan.thaw(tmp_path / "plan.json")
    assert thawed.digest() == plan.digest()
    assert thawed.job("extract/m/step1") == plan.jobs["extract/m/step1"]
    assert list(thawed.jobs) == ["extract/m/step1"]
