import pytest

from probesweep import assets
from probesweep.models.memory import batch_bytes, weight_bytes
from probesweep.resolve.resolver import resolve_file
from probesweep.schedule.estimate import describe
from probesweep.schedule.plan import Plan
from probesweep.schedule.slurm import at_least
from support import saved, tiny

GB = 10**9


def test_all_eight_pythias_fit_the_disk_and_the_nodes_that_their_study_names(tmp_path):
    plan = Plan(resolve_file(assets.ROOT / "resources/studies/pythia-suite.yaml", {"store": str(tmp_path)}))
    assert len(plan.resolved.checkpoints) == 8 * 154
    assert plan.packing.kept_bytes + plan.packing.peak_temporary_bytes <= 2000 * GB
    for job in plan.jobs:
        encoders = [product.checkpoint.encoder for product in plan.work[job.key] if job.rule == "extract"]
        assert {job.gpus} >= {encoder.gpus for encoder in encoders}
        assert all(weight_bytes(encoder) / job.gpus + batch_bytes(encoder) < 40 * 2**30 for encoder in encoders)
        # The last attempt asks for 2.25 times the memory, and for four times the time.
        assert 2.25 * job.mem_mb <= 192_000
        assert 4 * job.minutes <= 24 * 60
    # Its model card counts 11,846,072,320 parameters.
    assert "pythia-12b: about 47.4 GB of weights in float32 (23.7 GB on each of 2 GPUs)" in describe(plan)


def test_the_plan_counts_the_saved_weights_in_the_models_dtype(project, hub):
    experts = saved.with_head("mixtral", num_local_experts=64, num_key_value_heads=1)
    saved.save(experts, project.folder / "experts")
    assert experts.num_parameters() == 301_040
    hub.publish("lab/experts", "main", project.folder / "experts")
    hub.parameters["lab/experts"] = 7 * GB
    tiny.save_model(project.folder / "twin")
    project.study["models"] = [
        {"name": "experts", "source": "experts"},
        {"name": "half", "source": "experts", "dtype": "bfloat16"},
        {"name": "remote", "source": "lab/experts", "max_memory": "10GB"},
        "other",
        "twin",
    ]
    for _ in ("from the Hub", "from the store"):
        text = describe(project.plan())
        assert "GPU memory  remote: about 28.0 GB of weights in float32 (10.0 GB on the GPU), and" in text
        assert "experts: about 1.2 MB of weights in float32, and" in text
        assert "half: about 0.6 MB of weights in bfloat16" in text
        assert "other and 1 more: about" in text


@pytest.mark.parametrize(
    ("profile", "for_four"),
    [
        (1, 4),
        ("1", 4),
        (8, 8),
        (None, None),
        (0, 0),
        ("gpu", "gpu:4"),
        ("gpu:1", "gpu:4"),
        ("gpu:a100", "gpu:a100:4"),
        ("gpu:2080ti:1", "gpu:2080ti:4"),
        ("gpu:8", "gpu:8"),
        ("shard:1", "shard:1"),
    ],
)
def test_a_profiles_request_for_gpus_is_raised_and_never_lowered(profile, for_four):
    assert at_least(1, profile) == profile
    assert at_least(4, profile) == for_four


@pytest.mark.parametrize(
    ("request_", "for_one", "for_two"),
    [
        ("gres='gpu:a100:1'", "gres=gpu:a100:1", "gres=gpu:a100:2"),
        ("gpu=attempt", "gpu=1", "gpu=2"),
        ("gpu_model=a100", "gpu=1", "gpu=2"),
    ],
)
def test_snakemake_evaluates_a_profiles_request_before_it_is_raised(request_, for_one, for_two, project):
    project.study["models"][1]["gpus"] = 2
    output = project.run("tables", "--dry-run", "--set-resources", f"extract:{request_}").output
    lines = [line.partition("resources: ")[2] for line in output.splitlines() if "model_gpus=" in line]
    one, two = (set(line.split(", ")) for line in sorted(lines, key=lambda line: "model_gpus=2" in line))
    assert for_one in one
    assert "nodes=1" not in one
    assert {for_two, "nodes=1"} <= two
