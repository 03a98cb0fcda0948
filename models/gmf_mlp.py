"""GMF+MLP: IFDNAMF without attributes, or GMF with a tower."""

from torch import nn

from harness.baselines.gmf import GMF
from harness.models.layers import Tower, TowerParams


class GMFMLP(GMF):
    Params = TowerParams
    cost = 0.8

    def make_head(self, params: TowerParams) -> nn.Module:
        return Tower(params)
