"""The algorithms that `run` may name."""

from rlrun.experiment import checks
from rlrun.experiment.findings import Invalid, suggestion

PPO = ("PPO",)
APPO = ("APPO",)
VTRACE = ("IMPALA", "APPO")
DQN = ("DQN", "R2D2")
SAC = ("SAC", "TQC")
DREAMER = ("DreamerV3",)
CLONING = ("BC", "MARWIL")
CQL = ("CQL",)
IQL = ("IQL",)
REPLAY = DQN + SAC
OFFLINE = CLONING + CQL + IQL
ONLINE = PPO + VTRACE + REPLAY + DREAMER
ALL = ONLINE + OFFLINE

_REPLACED_BY = {
    "PPO": "A2C PG DDPPO ES ARS MAML MBMPO AlphaZero contrib/AlphaZero LeelaChessZero QMIX APEX_QMIX",
    "APPO": "A3C AlphaStar",
    "DQN": "APEX APEX_DQN ApexDQN SimpleQ SlateQ BanditLinTS BanditLinUCB contrib/LinTS contrib/LinUCB",
    "SAC": "DDPG TD3 APEX_DDPG ApexDDPG MADDPG contrib/MADDPG RNNSAC",
    "DreamerV3": "Dreamer",
    "IQL": "CRR",
    "BC": "DT",
}
REMOVED = {name: nearest for nearest, names in _REPLACED_BY.items() for name in names.split()}
_BY_LOWER = {name.lower(): name for name in (*ALL, *REMOVED)}


def is_import_path(text: str) -> bool:
    return "." in text.strip(".") or ":" in text


def algorithm_named(text: str) -> str:
    """The algorithm's proper name, or the import path of a user's own Trainable."""
    name = _BY_LOWER.get(text.lower().replace("-", "_"))
    if name in REMOVED:
        nearest = REMOVED[name]
        message = f"was removed from RLlib. The nearest algorithm is {nearest}:\n--set run={nearest}"
        raise Invalid(message, "removed-algorithm")
    if name is None and is_import_path(text):
        return checks.IMPORT_PATH(text)
    if name is None:
        choices = f"There are {', '.join(ALL)}, or give the import path of your own Trainable."
        raise Invalid(f"is no algorithm.{suggestion(text, ALL)}\n{choices}")
    return name
