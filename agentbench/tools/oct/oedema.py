"""Macular oedema in an OCT scan. `agentbench train classifier` makes its weights."""

from agentbench.tools.trained.classifier import classifier_tool
from agentbench.tools.trained.views import Scope

find_oedema = classifier_tool(
    "oedema",
    Scope(classes=("macular oedema",), domain=("OCT",)),
    "Estimate the probability of diabetic macular oedema in an OCT scan.",
    limits="It cannot tell drusen, choroidal neovascularisation or any other disease, and may take one for oedema.",
)
