"""Models that take a while on a worker without computing, so that work spreads over a cluster."""

import sys
import time

from offset_model import Offset


class Slow(Offset):
    def fit(self, train):
        time.sleep(0.2 * ("harness.cluster.fitter" in sys.orig_argv))
        super().fit(train)


class SlowOnGpu(Slow):
    uses_gpu = True
