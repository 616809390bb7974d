import pytest
import torch
from literal_semixer import literal_chain
from panels import random_batch, untrained
from torch.testing import assert_close

from cyclecast.models.errors import UserError

SMALL = {"preset": "paper", "width": 8, "dropout": 0}


def test_the_paper_preset_has_the_published_number_of_parameters():
    model = untrained("semixer_mpmc", {"preset": "paper"}, channels=7, lookback=1280, horizon=96)
    assert model.benchmark_lookback("paper", 96) == 1280
    assert sum(weight.numel() for weight in model.parameters()) == 1_051_888


@pytest.mark.parametrize(("lookback", "counts"), [(96, [17, 9, 5, 3]), (384, [64, 32, 16, 8])])
def test_the_paper_preset_cuts_the_published_patches(lookback, counts):
    model = untrained("semixer_mpmc", SMALL, lookback=lookback)
    assert [len(embedding.position) for embedding in model.embeddings] == counts


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("lookback", "length", "stride"), [(96, 6, 6), (128, 4, 2), (203, 6, 3)])
def test_the_chain_and_its_gradients_agree_with_the_literal_one(lookback, length, stride, training):
    model = untrained("semixer_mpmc", SMALL, lookback=lookback).train(training)
    assert (model.settings.patch_length, model.settings.stride) == (length, stride)
    batch = random_batch(model.task)

    def with_gradients(forecast):
        torch.manual_seed(2)  # the same links for both
        output = forecast()
        return output, torch.autograd.grad(output.square().mean(), list(model.parameters()))

    assert_close(
        with_gradients(lambda: model(batch)),
        with_gradients(lambda: literal_chain(model, batch.past)),
        atol=1e-4,
        rtol=1e-4,
    )


def test_links_are_redrawn_at_each_training_step():
    model = untrained("semixer_mpmc", SMALL, lookback=96).train()
    batch = random_batch(model.task)
    assert not torch.allclose(model(batch), model(batch))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"patch_length": 24}, "at least 192"), ({"stride": 9, "patch_length": 8}, "Use 1 to 8")],
)
def test_patches_that_do_not_fit_are_refused_with_the_valid_range(settings, cause):
    with pytest.raises(UserError, match=cause):
        untrained("semixer_mpmc", settings, lookback=96)
