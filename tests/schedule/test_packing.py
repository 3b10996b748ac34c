import random
import shutil
from collections import Counter

import pytest

from probesweep import ProbesweepError, assets
from probesweep.resolve.resolver import resolve_file
from probesweep.schedule.estimate import describe, wall_seconds
from probesweep.schedule.packing import split_evenly
from probesweep.schedule.plan import Plan

GB = 10**9


def papers_study(tmp_path, cores=None, **keys):
    return Plan(resolve_file(assets.ROOT / "config.yaml", {"store": str(tmp_path), **keys}), cores)


def plan_of(tmp_path, checkpoints, cores=None, **keys):
    model = {"name": "m", "source": "EleutherAI/pythia-70m", "checkpoints": list(range(checkpoints))}
    small = {"models": [model], "tasks": ["passive", "mix"], "controls": [], "analyses": [], "probes": ["ridge"]}
    return papers_study(tmp_path, cores, **small | keys)


def jobs_of(plan, *rules):
    return [job for job in plan.jobs if job.rule in rules]


@pytest.mark.parametrize(("keys", "most"), [({}, 100), ({"max_disk": "100GB", "keep_embeddings": False}, 500)])
def test_the_papers_study_is_few_jobs_with_modest_requests(keys, most, tmp_path):
    plan = papers_study(tmp_path, **keys)
    extract = jobs_of(plan, "extract")
    assert len(jobs_of(plan, "extract", "probe")) <= most
    assert sum(60 * job.minutes for job in extract) <= 3 * sum(job.seconds for job in extract)
    assert all(job.seconds < 33 * 60 for job in jobs_of(plan, "extract", "probe"))
    assert plan.packing.kept_bytes + plan.packing.peak_temporary_bytes <= (100 if keys else 600) * GB


def planned_cells(plan):
    products = [product for job in jobs_of(plan, "probe") for product in plan.work[job.key]]
    return Counter((product.key, layer) for product in products for layer in product.layers)


def checkpoints_of(plan, job):
    return list(dict.fromkeys(product.checkpoint for product in plan.work[job.key]))


@pytest.mark.parametrize("seed", range(12))
def test_any_packing_has_each_cell_once_and_no_schedule_exceeds_the_disk(seed, tmp_path):
    rng = random.Random(seed)
    keep, cap = seed % 2 == 0, rng.choice([None, 1, 3, 7])
    kept_bytes = 15 * 7 * 8000 * 512 * 4 * keep
    plan = plan_of(
        tmp_path,
        15,
        keep_embeddings=keep,
        max_checkpoints_on_disk=cap,
        max_disk=kept_bytes + rng.choice([0.3, 1, 2]) * GB,
        checkpoints_per_job=rng.choice(["auto", "auto", 1, 4]),
        layers_per_job=rng.choice(["all", 1, 3]),
    )
    cells = planned_cells(plan)
    assert (len(cells), set(cells.values())) == (15 * 2 * 7, {1})

    output = plan.graph.output
    sizes = {job.name: len(checkpoints_of(plan, job)) for job in jobs_of(plan, "extract")}
    last_users = {
        job.name: [job] if keep else [p for p in jobs_of(plan, "probe") if output(job) in p.inputs]
        for job in jobs_of(plan, "extract")
    }
    done, waiting, on_disk = set(), list(plan.jobs), set()
    while waiting:
        ready = [job for job in waiting if done.issuperset([*job.inputs, *job.waits_for])]
        # The worst scheduler downloads whenever it may.
        job = rng.choice([job for job in ready if job.rule == "download"] or ready)
        on_disk |= {job.name} if job.rule == "download" else set()
        held = sum(sizes[name] for name in on_disk)
        assert held <= (cap or 15)
        assert kept_bytes + held * plan.packing.work[0].temporary_bytes <= plan.resolved.study.max_disk
        waiting.remove(job)
        done.add(output(job))
        on_disk = {name for name in on_disk if not done.issuperset(map(output, last_users[name]))}


def test_ones_give_a_job_for_each_checkpoint_layer_and_task(tmp_path):
    plan = plan_of(tmp_path, 3, checkpoints_per_job=1, layers_per_job=1)
    assert [job.name for job in jobs_of(plan, "extract")] == ["m/step0", "m/step1", "m/step2"]
    names = {f"m/step{step}/{task}/{n}" for step in range(3) for task in ("passive", "mix") for n in range(7)}
    assert {job.name for job in jobs_of(plan, "probe")} == names


def test_a_small_study_is_spread_over_this_machines_cores_but_not_a_clusters(tmp_path, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 16)
    plans = {cores: plan_of(tmp_path, 4, cores, probes=["paper"], seeds=[0, 1, 2]) for cores in (8, 1024)}
    assert sum(job.threads for job in jobs_of(plans[8], "probe")) >= 8
    assert len(jobs_of(plans[1024], "probe")) == 1
    assert planned_cells(plans[8]) == planned_cells(plans[1024])


@pytest.mark.parametrize("seed", range(20))
def test_an_even_split_keeps_the_order_and_its_limits(seed):
    rng = random.Random(seed)
    items, most, longest = [rng.uniform(0, 10) for _ in range(rng.randint(1, 300))], rng.uniform(20, 200), 40
    runs = split_evenly(items, float, most, longest)
    assert [item for run in runs for item in run] == items
    assert all(0 < len(run) <= longest and sum(run) <= most + 10 for run in runs)
    assert len(runs) <= 1.3 * max(sum(items) / most, len(items) / longest) + 1


def test_a_disk_too_small_is_refused_with_what_is_needed(tmp_path):
    with pytest.raises(ProbesweepError, match=r"would hold 1\.3 GB .* `keep_embeddings: false`"):
        plan_of(tmp_path, 10, max_disk="1GB")
    assert plan_of(tmp_path, 10, max_disk="1GB", keep_embeddings=False).jobs
    with (tmp_path / "of another study").open("wb") as stream:
        stream.truncate(9 * 10**8)
    with pytest.raises(ProbesweepError, match="max_disk"):
        plan_of(tmp_path, 10, max_disk="1GB", keep_embeddings=False)


def test_without_max_disk_weights_take_half_of_the_free_space(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=10 * GB))
    assert 4 * GB < plan_of(tmp_path, 154, keep_embeddings=False).packing.peak_temporary_bytes <= 5 * GB


def test_models_of_one_shape_share_a_job(tmp_path):
    seeds = [{"name": f"s{n}", "source": "EleutherAI/pythia-70m", "checkpoints": [n]} for n in range(9)]
    assert [job.name for job in jobs_of(plan_of(tmp_path, 1, models=seeds), "extract")] == ["s0~s8/step0~step8"]


def test_requests_follow_the_models_size(tmp_path):
    plan = plan_of(tmp_path, 1, models=["EleutherAI/pythia-70m", "EleutherAI/pythia-12b"])
    for rule in ("extract", "probe"):
        small, *_, large = jobs_of(plan, rule)
        assert small.mem_mb < large.mem_mb
        assert small.minutes < large.minutes


def test_the_wall_time_counts_a_wait_for_each_cluster_job_of_the_longest_chain(tmp_path):
    plan = plan_of(tmp_path, 4, max_checkpoints_on_disk=1, keep_embeddings=False)
    assert wall_seconds(plan, 0) == pytest.approx(sum(job.seconds for job in plan.jobs))
    assert wall_seconds(plan, 30) - wall_seconds(plan, 0) == pytest.approx(8 * 30 * 60)
    assert (
        f"roughly {wall_seconds(plan, 30) / 3600:.1f} hours on a cluster where each job waits 30 minutes"
        in describe(plan, 30)
    )


def test_a_job_is_told_of_its_own_checkpoints_alone(tmp_path):
    plan = plan_of(tmp_path, 12, checkpoints_per_job=5)
    assert [checkpoint.step for checkpoint in checkpoints_of(plan, jobs_of(plan, "extract")[1])] == [5, 6, 7, 8, 9]
