"""The progress bar that all of dcq draws."""

import threading

from tqdm import tqdm


class ProgressBar(tqdm):
    """tqdm with a lock for threads. Its usual lock starts a process that outlives the program."""


ProgressBar.set_lock(threading.RLock())
