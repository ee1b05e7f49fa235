"""A stand-in for `poolbench.timing.profile.TimingProcess`, for tests that need no fresh one."""

import pickle

from poolbench.timing import child, workloads
from poolbench.timing.process import TimingProcess


class InProcess(TimingProcess):
    def __init__(self, forked=False):
        self.samples, self.timer = {}, child.Timer()

    def __exit__(self, *_):
        workloads._networks.clear()

    def start(self, device, plugins):
        self.timer.device = child.prepare(device)

    def _ask(self, doing, method, *arguments):
        return getattr(self.timer, method)(*pickle.loads(pickle.dumps(arguments)))
