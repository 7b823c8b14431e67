"""What rlrun changes in RLlib's networks for speed changes nothing else."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog

from rlrun.policy.fast_layers import FEWEST_VALUES, FastLinear, FastTanh
from rlrun.policy.policy import Policy
from tests.sessions import trial_of

BOX = spaces.Box(-1, 1, (3,), np.float32)


class DropoutCatalog(PPOCatalog):
    def build_pi_head(self, framework):
        return torch.nn.Sequential(torch.nn.Dropout(0.5), super().build_pi_head(framework))


def test_the_fast_tanh_has_torch_s_values_and_gradients():
    values = torch.cat([sign * torch.logspace(-20, 3, FEWEST_VALUES) for sign in (1, -1)]).requires_grad_()
    ours, theirs = FastTanh()(values), values.tanh()
    assert type(ours.grad_fn) is not type(theirs.grad_fn)
    torch.testing.assert_close(ours, theirs, rtol=3e-7, atol=0)
    gradients = [
        torch.autograd.grad(result, values, torch.full_like(result, 2.0)) for result in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-6)


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="it is used only in place of MKL")
def test_the_fast_linear_layer_has_torch_s_values_and_gradients():
    layer, values, slopes = (
        FastLinear(300, 200),
        torch.randn(150, 300).requires_grad_(),
        torch.randn(150, 200),
    )
    ours, theirs = layer(values), torch.nn.Linear.forward(layer, values)
    assert type(ours.grad_fn) is not type(theirs.grad_fn)
    results = [
        (each, *torch.autograd.grad(each, [values, *layer.parameters()], slopes)) for each in (ours, theirs)
    ]
    for one, other in zip(*results, strict=True):
        assert (one - other).norm() <= 1e-6 * other.norm()


@pytest.mark.parametrize("run", ["PPO", "APPO", "IMPALA", "SAC", "TQC"])
def test_rllib_s_networks_act_alike_in_training_and_inference_mode(run):
    trial = trial_of(run, model_config={"fcnet_use_layernorm": True})
    module, batch = Policy(trial, "default_policy", BOX, BOX).module, {"obs": torch.randn(5, 3)}
    assert module.training
    for name in ("forward_inference", "forward_exploration"):
        ours, stock = getattr(module, name)(batch), getattr(type(module), name)(module, batch)
        assert torch.equal(ours["action_dist_inputs"], stock["action_dist_inputs"])


def test_a_user_s_dropout_is_off_while_acting():
    trial = trial_of(rl_module_spec={"catalog_class": f"{__file__}:DropoutCatalog"})
    policy, seen = Policy(trial, "default_policy", BOX, BOX), {"obs": np.ones((20, 3), np.float32)}
    actions = policy.pick(seen, explore=False, clock=0)["actions"]
    np.testing.assert_allclose(actions, actions[:1].repeat(20, axis=0), rtol=1e-5)
