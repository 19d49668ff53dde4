"""Keeping detections.csv up to date with the page's corrections. In a large run that takes a cluster, and a while."""

import subprocess
import sys
import threading
from pathlib import Path

from chainsdask.web.background import Worker


class TableKeeper:
    def __init__(self, run: Path) -> None:
        self.fault = ""
        self._run = run
        self._corrections = 0
        self._in_table = 0
        self._lock = threading.Lock()
        self._worker = Worker(self._update)

    @property
    def is_behind(self) -> bool:
        return self._in_table != self._corrections

    def notice_correction(self) -> None:
        self._corrections += 1
        self._worker.wake()

    def close(self) -> None:
        if self.is_behind:
            print("Bringing detections.csv up to date with the corrections.", flush=True)
            self._update()
            if self.fault:
                print(self.fault, file=sys.stderr)
        self._worker.stop()

    def _update(self) -> bool:
        with self._lock:
            if not self.is_behind:
                return False
            corrections = self._corrections
            # Any call of `correct` remakes the table. In a session of its own, the Ctrl-C that ends the page spares it.
            words = [sys.executable, "-P", "-m", "chainsdask", "correct", str(self._run), "--history", "--quiet"]
            done = subprocess.run(words, capture_output=True, text=True, errors="replace", start_new_session=True)
            reason = done.stderr.strip().rpartition("\n")[2]
            self.fault = f"detections.csv lacks the last corrections: {reason}" if done.returncode else ""
            self._in_table = corrections
        return True
