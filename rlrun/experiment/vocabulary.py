"""All keys of `config`, today's and classic, in one look-up."""

from rlrun.experiment import config_keys
from rlrun.experiment.classic_keys import CLASSIC
from rlrun.experiment.installed import BUILDERS
from rlrun.experiment.model_keys import MODEL
from rlrun.experiment.rules import Table, Vocabulary
from rlrun.experiment.unused_keys import UNUSED

TODAY: dict[str, Table] = {
    "Sampling": config_keys.SAMPLING,
    "Learning": config_keys.LEARNING,
    "Replay": config_keys.REPLAYING,
    "DreamerV3": config_keys.DREAMING,
    "Recorded data": config_keys.FROM_DATA,
    "Model": MODEL,
    "Several agents": config_keys.MULTI_AGENT,
    "Evaluation during training": config_keys.EVALUATING,
    "Your own code": config_keys.OWN_CODE,
}

CONFIG = Vocabulary(
    *TODAY.values(), classic=CLASSIC, last=UNUSED, groups=(*BUILDERS, "multiagent", "rollouts", "exploration")
)
