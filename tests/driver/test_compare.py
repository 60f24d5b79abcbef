"""`fusekit compare`, on builds whose times differ tenfold or not at all, so that a busy machine cannot matter."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from program import DRIVER, InFolder, plugin

NAP = {"op": "nap", "shapes": {"size": 4}}
FLAGS = ("--plugin", "libnap.so", "--device", "cpu", "--threshold", "150", "--format", "json")
PROJECT = f"""cmake_minimum_required(VERSION 3.25)
project(nap NONE)
file(COPY_FILE {plugin("edition")} ${{CMAKE_BINARY_DIR}}/libnap.so)
configure_file(edition edition COPYONLY)
if(KILL)
  execute_process(COMMAND sh -c "kill -KILL 0")
endif()
"""


def verdicts(done: subprocess.CompletedProcess[str]) -> list[tuple[str, str]]:
    return [(row["provider"], row["verdict"]) for row in json.loads(done.stdout)["rows"]]


class Folders(InFolder):
    def compare(self, old: str, new: str, *more: str, status: int) -> subprocess.CompletedProcess[str]:
        for side, edition in (("old", old), ("new", new)):
            (self.folder / side).mkdir(exist_ok=True)
            shutil.copy(plugin("edition"), self.folder / side / "libnap.so")
            (self.folder / side / "edition").write_text(edition)
        return self.fusekit("compare", "old", "new", self.config(NAP), *more, *FLAGS, status=status)

    def test_a_slower_build_fails_and_the_tables_have_a_sample_for_each_round(self) -> None:
        self.assertEqual(verdicts(self.compare("fast", "slow", "--out", "out", status=1)), [("mine", "slower")])
        [before], [after] = self.rows("out/old/a.json"), self.rows("out/new/a.json")
        self.assertEqual(len(before["samples_us"]), len(after["samples_us"]))
        self.assertGreaterEqual(len(after["samples_us"]), 12)
        self.assertGreater(after["median_us"], 30_000)

    def test_one_slow_process_is_no_alarm_and_nothing_is_written(self) -> None:
        self.assertEqual(verdicts(self.compare("fast", "slow fast", status=0)), [("mine", "same")])
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["a.json", "new", "old"])

    def test_a_build_that_is_wrong_or_crashes_or_lacks_memory_fails(self) -> None:
        for edition, verdict in (("wrong", "failed"), ("crashing", "failed"), ("greedy", "lost")):
            with self.subTest(edition):
                self.assertEqual(verdicts(self.compare("fast", edition, status=1)), [("mine", verdict)])
        self.assertEqual(verdicts(self.compare("crashing", "fast", status=0)), [("mine", "fixed")])

    def test_an_op_that_only_the_new_build_has_is_added(self) -> None:
        done = self.compare("fast", "extended", self.config(NAP | {"op": "extra"}, name="b"), status=0)
        self.assertEqual([(row["op"], row["status"]) for row in json.loads(done.stdout)["added"]], [("extra", "ok")])

    def test_a_copy_of_a_build_of_fusekit_runs_its_own_libraries(self) -> None:
        (self.folder / "copy").mkdir()
        for name in ("fusekit", "libfusekit.so", "libfusekit_driver.so"):
            shutil.copy(DRIVER.with_name(name), self.folder / "copy")
        config = self.config({"op": "rms_norm", "passes": ["fwd", "bwd"], "shapes": {"rows": 16, "hidden": 256}})
        call = ("compare", "copy", DRIVER.parent, config, "--threshold", "400", "--format", "json")
        self.assertEqual(verdicts(self.fusekit(*call)), [("fused", "same")] * 2)  # on a GPU if there is one
        (self.folder / "copy/libfusekit.so").write_text("damaged")
        self.assertIn("cannot start a worker", self.fusekit(*call, status=2).stderr)

    def test_a_side_that_cannot_take_part_is_refused(self) -> None:
        config = self.config(NAP)
        for name in ("empty", "ancient", "half"):
            (self.folder / name).mkdir()
        (self.folder / "ancient/fusekit").write_text("#!/bin/sh\nexit 2\n")
        (self.folder / "ancient/fusekit").chmod(0o755)
        (self.folder / "half/libnap.so").touch()
        for arguments, words in {
            ("nowhere", "empty"): "neither a build folder nor a git revision",
            ("empty", "empty"): "empty holds no build",
            ("ancient", "ancient"): "then `fusekit diff`",
            ("half", "empty", *FLAGS): "is in half, but not in empty",
        }.items():
            self.assertIn(words, self.fusekit("compare", *arguments, config, status=2).stderr)


class Revisions(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.cache = self.folder / "cache"
        self.folder /= "repository"
        self.folder.mkdir()
        self.git("init", "--quiet")
        self.config(NAP)
        self.commit({"CMakeLists.txt": "project(fusekit NONE)\n"})
        self.commit({"CMakeLists.txt": PROJECT, "edition": "slow"})
        self.commit({"edition": "fast"})
        (self.folder / "edition").write_text("staged")
        self.git("add", "edition")
        (self.folder / "edition").write_text("wrong")
        self.before = self.files()

    def tearDown(self) -> None:
        self.assertEqual(self.files(), self.before)

    def git(self, *arguments: str) -> None:
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        subprocess.run(["git", *identity, *arguments], cwd=self.folder, env=environment, check=True)

    def commit(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.folder / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "--quiet", "--message", "change")

    def files(self) -> dict[Path, bytes]:
        """The work tree, the index and all else of the repository."""
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def compare(self, *arguments: str, status: int) -> subprocess.CompletedProcess[str]:
        as_in_a_hook = {"GIT_DIR": str(self.folder / ".git"), "GIT_INDEX_FILE": str(self.folder / ".git/index")}
        call = ("compare", *arguments, "a.json", *FLAGS)
        return self.fusekit(*call, status=status, XDG_CACHE_HOME=str(self.cache), **as_in_a_hook)

    def test_both_revisions_are_built_as_committed(self) -> None:
        self.assertEqual(verdicts(self.compare("HEAD~1", "HEAD", status=0)), [("mine", "faster")])

    def test_a_kill_during_the_build_leaves_the_repository_alone(self) -> None:
        self.compare("HEAD~1", "HEAD", "--cmake-arg=-DKILL=ON", status=-signal.SIGKILL)

    def test_a_fusekit_from_before_compare_is_sent_to_diff_before_anything_is_built(self) -> None:
        self.assertRegex(self.compare("HEAD", "HEAD~2", status=2).stderr, "HEAD~2 is too old .* `fusekit diff`")
        self.assertEqual(list(self.cache.glob("*/*/build")), [])

    def test_a_build_that_fails_names_its_log(self) -> None:
        self.assertRegex(self.compare("HEAD~1", "HEAD", "--cmake-arg=--nonsense", status=2).stderr, "see .*build.log")


class NoiseScript(InFolder):
    def test_it_catches_what_it_plants(self) -> None:
        script = Path(__file__).parents[2] / "scripts/compare_noise.py"
        config = self.folder / "noise.json"
        config.write_text(json.dumps({"benchmarks": [{"op": "rms_norm", "shapes": {"rows": 4, "hidden": 64}}]}))
        flags = ("--equal", "3", "--planted", "1", "--slowdown", "10000", "--threshold", "900")
        call = ["python3", "-B", script, "--build", DRIVER.parent, "--config", config, *flags]
        output = subprocess.run(call, capture_output=True, text=True, check=False).stdout
        self.assertIn("an alarm in 0 of 3 comparisons", output)
        self.assertIn("caught in 1 of 1", output)
