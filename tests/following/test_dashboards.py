"""The export to TensorBoard and to Weights & Biases, read back with their own code, and the run's own loss."""

import json
import shutil
import struct
import sys
from collections import defaultdict

import pandas as pd
import pytest
import wandb
from tensorboard.backend.event_processing import plugin_event_accumulator
from wandb.proto.wandb_internal_pb2 import Record

from probesweep import ProbesweepError, draw_figure, read_scores
from probesweep.cli import main
from probesweep.export import to_tensorboard, to_wandb
from probesweep.export.curves import curves_by_model
from probesweep.export.dashboards import export_after_a_run
from probesweep.results.folder import ResultsFolder
from support.live_run import files_in, tensorboard_curves

BLOCK_BYTES = 2**15


@pytest.fixture(autouse=True, scope="module")
def _end_wandbs_service():
    yield
    wandb.teardown()


def wandb_records(path):
    """A .wandb file is a LevelDB log after a header of 7 bytes. These are small enough for one block."""
    content = path.read_bytes()
    assert len(content) < BLOCK_BYTES
    position = 7
    while position < len(content):
        _, length, _ = struct.unpack_from("<IHB", content, position)
        yield Record.FromString(content[position + 7 : position + 7 + length])
        position += 7 + length


def wandb_runs(folder):
    """The rows of each offline run, in the order in which the runs began."""
    runs = defaultdict(list)
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb*"), key=lambda path: path.stat().st_mtime_ns):
        records = list(wandb_records(path))
        assert ("*", "training_step") in [(item.metric.glob_name, item.metric.step_metric) for item in records]
        run = next(item.run for item in records if item.HasField("run"))
        for record in records:
            row = {"/".join(item.nested_key) or item.key: json.loads(item.value_json) for item in record.history.item}
            if row:
                runs[run.run_id].append({key: row[key] for key in row if key not in ("_runtime", "_timestamp")})
    return list(runs.values())


def test_the_exported_curves_are_the_tables_numbers(followed):
    (followed.folder / "exported_analysis.py").write_text(
        "def sizes(model, tokenizer):\n    return [{'part': 'all', 'sum': sum(p.sum() for p in model.parameters())}]\n"
    )
    followed.train(10, 20, num_hidden_layers=6)
    analyses = ["drift", "geometry", {"name": "sizes", "model": "exported_analysis:sizes"}]
    followed.study |= {"layers": [1, 2, 6], "seeds": [0, 1], "analyses": analyses, "controls": ["shuffled_labels"]}
    followed.study["export"] = {"tensorboard": "tb"}
    followed.make_tables()
    assert main(["export", str(followed.results)]) == 0
    curves = tensorboard_curves("tb/study/run")

    def assert_curve(name, by_step):
        assert [step for step, _ in curves[name]] == list(by_step.index)
        assert [value for _, value in curves[name]] == pytest.approx(list(by_step), rel=1e-6)

    for metric in ("compression", "accuracy"):
        layers = followed.scores().query("control == 'none'").pivot_table(metric, "step", "layer")
        assert_curve(f"a/ridge/{metric}/bottom", layers[[1, 2]].median(axis=1))
        assert_curve(f"a/ridge/{metric}/last", layers[6])
        assert_curve(f"a/ridge/{metric}/best_layer", layers.max(axis=1))
        assert_curve(f"a/ridge/{metric}/best_layer_number", layers.idxmax(axis=1))
    for name, column in [("drift", "cka_previous"), ("geometry", "offset")]:
        rows = read_scores(followed.results / f"{name}.parquet").query("layer < 6")
        assert_curve(f"{name}/a/bottom/{column}", rows.groupby("step")[column].median().dropna())
    assert_curve(
        "analyses/sizes/all/sum", read_scores(followed.results / "analyses/sizes.parquet").set_index("step")["sum"]
    )


def test_a_table_of_interventions_is_exported_at_its_highest_row(followed):
    followed.train(10)
    followed.make_tables()
    keys = {"model": "run", "step": 10, "layer": [1, 2, 3]}
    tables = {
        "interchange": {"task": "a", "method": "swap", "log_odds": [1, 3, None], "accuracy": [0.9, 0.7, 1.0]},
        "erasure": {"task": "a", "excess": [0.5, -2, 0.1]},
        "induction": {"head": 0, "score": [0.1, 0.2, 0.8], "loss_first": 9.0, "loss_second": 2.0},
    }
    for name, columns in tables.items():
        pd.DataFrame(keys | columns).to_parquet(followed.results / f"{name}.parquet")
    curves = curves_by_model(ResultsFolder(followed.results))["run"]
    assert {name: curve[10] for name, curve in curves.items() if not name.startswith("a/")} == {
        "interchange/a/swap/log_odds": 3,
        "interchange/a/swap/accuracy": 0.7,
        "erasure/a/excess": 0.5,
        "induction/score": 0.8,
        "induction/loss_first": 9,
        "induction/loss_second": 2,
    }


def test_tensorboard_gets_each_step_once_and_in_order_even_while_it_is_running(tmp_path, caplog):
    foreign = tmp_path / "events.out.tfevents.1.the-trainers"
    foreign.touch()
    running = plugin_event_accumulator.EventAccumulator(str(tmp_path), tensor_size_guidance={"scalars": 0})
    for curve in [{20: 2.0}, {20: 2.0, 30: 3.0}, {20: 2.0, 30: 3.0, 10: 1.0}, {10: 1.0, 20: 5.0}]:
        to_tensorboard.write_curves({"x": curve}, tmp_path)
        written = files_in(tmp_path)
        to_tensorboard.write_curves({"x": curve}, tmp_path)
        assert files_in(tmp_path) == written
        assert tensorboard_curves(tmp_path) == {"x": sorted(curve.items())}
        points = running.Reload().Tensors("x")
        assert [(point.step, point.tensor_proto.float_val[0]) for point in points] == sorted(curve.items())
        assert ("shows them until restarted" in caplog.text) == (curve == {10: 1.0, 20: 5.0})
    assert foreign.exists()


def test_wandb_gets_each_value_once_and_a_new_run_if_one_changes(followed, caplog):
    def send(curves):
        to_wandb.send_curves(curves, "lab/project", "study", "run", followed.folder)
        # Offline, two exports within one second would share a folder.
        for number, folder in enumerate(sorted(followed.folder.glob("wandb/offline-run-2*"))):
            folder.rename(folder.with_name(f"offline-run-_{len(list(folder.parent.iterdir()))}-{number}"))
        return wandb_runs(followed.folder)

    first = [{"_step": 0, "training_step": 20, "x": 2.0}]
    assert send({"x": {20: 2.0}}) == [first]
    assert send({"x": {20: 2.0}}) == [first]
    late = [{"_step": 1, "training_step": 10, "x": 1.0}, {"_step": 2, "training_step": 20, "y": 7.0}]
    assert send({"x": {10: 1.0, 20: 2.0}, "y": {20: 7.0}}) == [first + late]
    assert "new run" not in caplog.text
    assert send({"x": {20: 3.0}}) == [first + late, [{"_step": 0, "training_step": 20, "x": 3.0}]]
    assert "have since changed or been left out. It goes on in a new run" in caplog.text


def test_a_dashboard_that_fails_or_is_missing_does_not_keep_the_other_from_its_curves(followed, monkeypatch, caplog):
    followed.train(10)
    followed.study["export"] = {"tensorboard": "a.csv", "wandb": "project"}
    followed.make_tables()
    failure, *_, advice = export_after_a_run(followed.results)
    assert failure.startswith("WARNING: The export to tensorboard failed")
    assert advice.endswith(f"probesweep export {followed.results}")
    ((row,),) = wandb_runs(followed.results / "export")
    assert row["a/ridge/compression/last"] == followed.scores()["compression"].iloc[-1]

    monkeypatch.setitem(sys.modules, "wandb", None)
    followed.study["export"]["tensorboard"] = "tb"
    assert "pip install 'probesweep[wandb]'" in followed.warnings()
    followed.make_tables()
    assert main(["export", str(followed.results)]) == 1
    assert "pip install 'probesweep[wandb]'" in caplog.text
    assert tensorboard_curves("tb/study/run")


@pytest.mark.parametrize(
    ("export", "message"),
    [({"tensorbord": "tb"}, "Did you mean 'tensorboard'"), ({"wandb": "a/b/c"}, "entity/project")],
)
def test_a_wrong_export_is_refused(followed, export, message):
    with pytest.raises(ProbesweepError, match=message):
        followed.resolved(export=export)


@pytest.mark.parametrize(("tokens_per_step", "scale"), [(None, 1), (64, 64)])
def test_the_runs_own_loss_is_a_table_and_is_drawn_on_the_axis_of_the_scores(followed, tokens_per_step, scale):
    followed.train(10, 20)
    log = [
        {"step": 5, "loss": 20.0},
        {"step": 10, "loss": 10.0},
        {"step": 15, "loss": float("nan")},
        {"step": 20, "loss": 5.0},
        {"step": 20, "eval_loss": 6.0},
        {"step": 20, "train_loss": 9.0},
    ]
    (followed.checkpoint(20) / "trainer_state.json").write_text(json.dumps({"log_history": log}))
    shutil.copytree(followed.checkpoint(10), "alone")
    followed.study["models"] = [{"name": "run", "source": "run", "tokens_per_step": tokens_per_step}, "alone"]
    followed.make_tables()
    losses = read_scores(followed.results / "training_loss.parquet")[["model", "step", "loss", "eval_loss"]]
    assert losses.fillna(0).to_numpy().tolist() == [
        *(["run", 5, 20, 0], ["run", 10, 10, 0], ["run", 15, 0, 0], ["run", 20, 5, 6]),
        *(["alone", 5, 20, 0], ["alone", 10, 10, 0]),
    ]

    above, below = draw_figure(followed.results, "training_loss-ridge").axes
    assert above.get_xlim() == below.get_xlim()
    assert list(above.lines[0].get_xdata()) == [10 * scale, 20 * scale]
    drawn = [line.get_xydata().tolist() for line in below.lines]
    assert drawn == [[[5 * scale, 20], [10 * scale, 10], [20 * scale, 5]], [[20 * scale, 6]]]
