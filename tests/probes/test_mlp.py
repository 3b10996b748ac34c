from dataclasses import replace

import numpy as np
import pytest
import torch

from probesweep import ProbesweepError, score
from probesweep.probes.kinds import MlpProbe
from probesweep.probes.mlp_training import MlpNetwork, initial_layers, score_mlp, split_rows
from probesweep.probes.online_code import cut_points
from probesweep.probes.probe import PAPER_PORTIONS
from support.oracles import plain_mlp, sequential
from support.probe_inputs import make_input


@pytest.mark.parametrize(
    ("sizes", "batch", "dropout"),
    [
        ([32, 16, 16, 2], 20, 0),
        ([37, 9, 9, 3], 7, 0),
        ([5, 33, 33, 33, 19], 1, 0),
        ([1, 1, 2], 1000, 0),
        ([21, 3], 32, 0.2),
        ([21, 18, 3], 32, 0.2),
    ],
)
def test_the_kernel_takes_the_steps_of_pytorch(sizes, batch, dropout):
    data = make_input(n=90, width=sizes[0], classes=sizes[-1])
    layers = initial_layers(sizes, np.random.default_rng(0))
    network, model = MlpNetwork(layers, data.x, data.labels, batch), sequential(layers)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.003)
    x, y, everything = torch.tensor(data.x), torch.tensor(data.labels), np.arange(90)
    before = network.log_probabilities(everything)
    for epoch in range(3):
        order = np.random.default_rng(epoch).permutation(90)
        network.train_epoch(order, 0.003, dropout, np.random.default_rng(epoch))
        rng = np.random.default_rng(epoch)
        masks = [torch.tensor(rng.random((90, size), np.float32) >= dropout) / (1 - dropout) for size in sizes[:-1]]
        for positions in torch.arange(90).split(batch):
            rows = torch.tensor(order)[positions]
            values = x[rows]
            for index, module in enumerate(model):
                values = module(values if index % 2 else values * masks[index // 2][positions])
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(values, y[rows]).backward()
            optimiser.step()
    expected = model(x).log_softmax(1).detach().numpy()
    assert np.abs(expected - before).max() > 1e-3
    np.testing.assert_allclose(network.log_probabilities(everything), expected, atol=5e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True, "width": 10, "depth": 1, "portions": (10, 50, 100)},
        {"learning_rate": 0.02, "batch": 8, "patience": 2, "epochs": 12, "depth": 3},
    ],
)
def test_a_whole_cell_matches_the_plain_recipe(options):
    data, probe = make_input(n=300, classes=3), MlpProbe(name="p", **options)
    bits, accuracy = plain_mlp(data, probe)
    found = score_mlp(data, probe)
    assert [block["bits"] for block in found.blocks] == pytest.approx(bits, rel=1e-3)
    assert (found.n, found.accuracy) == (240, pytest.approx(accuracy))
    assert found.compression == pytest.approx(240 * np.log2(3) / sum(bits), rel=1e-3)
    in_nats = bits[0] + sum(bits[1:]) * np.log(2)
    assert found.compression_nats == pytest.approx(240 * np.log2(3) / in_nats, rel=1e-3)


def test_the_papers_cuts():
    assert cut_points(np.arange(3200), PAPER_PORTIONS) == [3, 6, 12, 25, 51, 102, 200, 400, 800, 1600, 3200]
    assert cut_points(np.arange(40), PAPER_PORTIONS) == [1, 2, 5, 10, 20, 40]
    assert cut_points(np.arange(40) // 3, (10, 50, 99, 100)) == [6, 21, 39, 40]


def test_a_blocks_labels_touch_no_earlier_block():
    data, probe = make_input(), MlpProbe(name="p")
    train, _, test = split_rows(data, np.arange(200))
    labels = data.labels.copy()
    labels[[*train[80:], *test]] ^= 1
    one, other = score_mlp(data, probe).blocks, score_mlp(replace(data, labels=labels), probe).blocks
    assert one[:-1] == other[:-1]
    assert other[-1]["bits"] > one[-1]["bits"]


def test_groups_and_given_splits_are_respected():
    data = make_input(group_size=5)
    parts = split_rows(data, data.groups)
    assert [len(part) for part in parts] == [160, 20, 20]
    assert sum(len(set(data.groups[part])) for part in parts) == 40
    blocks = score_mlp(data, MlpProbe(name="p", keep_groups=True)).blocks
    assert all(block["rows"] % 5 == 0 for block in blocks)

    given = replace(data, splits=np.array(["test"] * 50 + ["train"] * 150))
    train, dev, test = split_rows(given, np.arange(200))
    assert (sorted(test), len(train), len(dev)) == (list(range(50)), 135, 15)


@pytest.mark.parametrize("option", ["standardize", "center"])
def test_vectors_with_a_large_mean_can_be_rescued(option):
    data = make_input(n=600, width=64)
    data = replace(data, x=data.x + 300)
    raw, standardised = (score_mlp(data, MlpProbe(name="p", **{option: flag})) for flag in (False, True))
    assert raw.compression < 1.2 < 2 < standardised.compression


def test_centring_subtracts_the_mean_and_keeps_the_scale():
    x = make_input().x * 7 + 5
    np.testing.assert_allclose(
        MlpProbe(name="p", center=True).inputs(replace(make_input(), x=x)), x - x.mean(0), atol=1e-4
    )


def test_a_rare_label_that_the_recipe_misses_is_warned_of():
    labels = np.arange(2000) < 40
    x = np.random.RandomState(0).normal(size=(2000, 16)) + 3 * np.outer(labels, np.eye(16)[0])
    with pytest.warns(UserWarning, match="Only 40 of 2,000 rows .* Use `logistic`"):
        score(x, labels)
    assert score(x, labels, "ridge")["beat_prior"]
    assert score(x, labels, "logistic")["beat_prior"]
    assert MlpProbe(name="p").check_labels([60, 40]) == []


def test_divergence_is_an_error_and_not_a_number():
    data = make_input()
    with pytest.raises(ProbesweepError, match="diverged"):
        score_mlp(replace(data, x=data.x * 1e30), MlpProbe(name="p", learning_rate=1e20))
