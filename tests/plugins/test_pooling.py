"""What the bundled poolings give, in torch and as ONNX graphs."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import automed
from automed_plugins.pooling.attention import Attention
from automed_plugins.pooling.baselines import Max, Mean, TopK


def series(seed, cases=60):
    """24 slices of 100 features. In every second case, 2 slices show a lesion in the first ten."""
    bags = np.random.default_rng(seed).normal(size=(cases, 24, 100)).astype(np.float32)
    bags[1::2, :2, :10] += 1.5
    return bags, np.arange(cases) % 2


def fitted(pooling, bags, targets):
    task = automed.PoolingTask(list(bags), targets, np.ones(len(bags)), np.random.default_rng(0))
    return pooling.fit(task)


@pytest.mark.parametrize(
    ("pooling", "row"),
    [(Mean(), [3, 2]), (Max(), [6, 5]), (TopK(k=2), [4, 3]), (TopK(k=9), [3, 2])],
)
def test_each_column_is_pooled_by_itself(pooling, row):
    assert pooling.pool({}, torch.tensor([[1.0, 5], [6, 0], [2, 1]])).tolist() == row


@pytest.mark.parametrize("as_numbers", [False, True])
def test_attention_finds_a_lesion_in_2_of_24_slices_of_new_cases(as_numbers):
    (bags, labels), (new, truth) = series(0), series(1, cases=200)
    targets = 500 + 100.0 * labels[:, None] if as_numbers else np.eye(2)[labels]
    targets[::9] = np.nan
    state = fitted(Attention(), bags, targets)
    pooled = np.array([Attention().pool(state, torch.tensor(bag)).numpy() for bag in new])
    assert roc_auc_score(truth, pooled[:, :10].sum(axis=1)) > 0.98
    assert pooled[1::2, :10].mean() > 3 * new[1::2, :, :10].mean()


def test_attention_takes_features_that_never_vary():
    state = fitted(Attention(steps=3), np.ones((4, 2, 3), np.float32), np.eye(4))
    assert Attention().pool(state, torch.ones(5, 3)).tolist() == pytest.approx([1, 1, 1])


def test_every_pooling_exports_for_any_number_of_images():
    onnxruntime = pytest.importorskip("onnxruntime")
    (bags, labels), poolings = series(0), [Mean(), Max(), TopK(), Attention(steps=5)]
    states = [fitted(pooling, bags, np.eye(2)[labels]) for pooling in poolings]

    class Graph(torch.nn.Module):
        def forward(self, rows):
            return torch.stack([p.pool(s, rows) for p, s in zip(poolings, states, strict=True)])

    program = torch.onnx.export(
        Graph().eval(),
        (torch.tensor(bags[0, :2]),),
        dynamic_shapes=({0: torch.export.Dim("images")},),
        dynamo=True,
        verbose=False,
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for rows in (bags[1, :count] for count in (1, 2, 3, 24)):
        [given] = session.run(None, {"rows": rows})
        assert given == pytest.approx(Graph()(torch.tensor(rows)).numpy(), abs=1e-5)
