"""What `--set` can change in the agents."""

import re
from typing import Literal

from pydantic import field_validator

from agentbench.core.frozen import Frozen

Decider = Literal["guarded", "model", "evidence"]
Indicator = Literal["cdr", "isnt_order", "rim_status", "signs", "probability"]


class AgentOptions(Frozen):
    decider: Decider = "guarded"
    evidence: Literal["fused", "outlines", "heads", "both"] = "fused"
    reasoner: Literal["steps", "one_reply"] = "steps"
    withhold: tuple[Indicator, ...] = ()

    @field_validator("withhold", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        if isinstance(value, str):
            return sorted(set(re.findall(r"[^+,\s]+", value)))
        return value

    @property
    def measures(self) -> bool:
        return self.evidence != "heads"

    @property
    def predicts(self) -> bool:
        return self.evidence in ("heads", "both")


DEFAULTS = AgentOptions()
