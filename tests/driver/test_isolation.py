"""A provider that crashes or hangs costs its own rows. These tests take a GPU if there is one."""

import resource
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from program import DRIVER, InFolder, plugin

RUN = ("run", "--plugin", plugin("unruly"), "--out", "out")

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def unruly(*deeds: str) -> dict[str, object]:
    return {"op": "unruly", "shapes": {"size": [2, 3, 4]}, "options": {"deed": deeds}}


class Isolation(InFolder):
    def errors(self) -> dict[tuple[str, str], str]:
        """The reasons by deed and provider. Every other row must have a time."""
        rows = self.rows("out/a.json")
        self.assertTrue(all(row["median_us"] or (row["status"], row["params"]["size"]) == ("error", 3) for row in rows))
        self.assertEqual(rows[-1]["params"]["size"], 4)
        return {(row["params"]["deed"], row["provider"]): row["reason"] for row in rows if row["status"] != "ok"}

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def test_only_the_culprit_loses_its_row(self) -> None:
        words = {"crash": "crashed: ", "exit": "status 0", "hang": "hung: no end after 5 s", "fault": ""}
        self.fusekit(*RUN, self.config(unruly(*words)), "--timeout", "5", status=1)
        errors = self.errors()
        self.assertEqual(set(errors), {(deed, "mine") for deed in words})
        for deed, word in words.items():
            self.assertIn(word, errors[deed, "mine"])

    def test_a_crash_after_the_check_is_blamed_on_the_culprit_too(self) -> None:
        self.fusekit(*RUN, self.config(unruly("crash_when_timed")), status=1)
        self.assertEqual(set(self.errors()), {("crash_when_timed", "mine")})

    def test_a_crash_outside_any_provider_costs_the_case(self) -> None:
        self.fusekit(*RUN, self.config(unruly("crash_in_reference", "crash_in_workload")), status=1)
        in_reference = {("crash_in_reference", name) for name in ("sound", "mine", "torch")}
        self.assertEqual(set(self.errors()), in_reference | {("crash_in_workload", "workload")})

    def test_ctrl_c_lets_the_case_finish_and_resume_goes_on(self) -> None:
        self.fusekit(*RUN, self.config(unruly("interrupt")), status=130)
        self.assertIn("resuming after 2 of 3", self.fusekit(*RUN, "a.json", "--resume").stderr)
        self.assertEqual(self.errors(), {})

    def test_a_hung_worker_ends_with_the_driver(self) -> None:
        note = self.folder / "hung"
        with subprocess.Popen([DRIVER, *RUN, self.config(unruly("hang"))], cwd=self.folder) as driver:
            try:
                self.wait_until(lambda: note.exists() and note.read_text().endswith("\n"))
            finally:
                driver.kill()
        self.wait_until(lambda: not Path(f"/proc/{int(note.read_text())}/exe").exists())

    def test_in_process_has_no_worker(self) -> None:
        self.fusekit(*RUN, self.config(unruly("crash_in_workload")), "--in-process", status=-6)

    def test_a_worker_passes_on_a_wrong_call(self) -> None:
        self.assertIn("got 'tpu'", self.fusekit(*RUN, self.config(unruly("none")), "--device", "tpu", status=2).stderr)
