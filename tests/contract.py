"""The pipe contract, as tests. Each command's test file joins with a subclass:

class TestContract(Contract):
    command = "oto-score"

    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, clip):
        return Example(inputs=[clip], record={"video": clip})
"""

import os
import resource
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from otoptic import __version__
from support import command_line, run

HEAVY = {
    "tensorflow",
    "keras",
    "torch",
    "jax",
    "scipy",
    "sklearn",
    "matplotlib",
    "pandas",
    "polars",
}

# Loaded into the command's process: Python announces every connection and look-up to this hook.
NO_NETWORK = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("network use:", event, arguments, file=sys.stderr, flush=True)
        os._exit(99)
sys.addaudithook(refuse)
"""
# Compiled libraries and child processes bypass that hook, but not the kernel.
STRACE = ("strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg", "-o")


@dataclass(frozen=True)
class Example:
    """The smallest call that succeeds: `command *before *inputs *options`, with absolute paths."""

    inputs: list
    before: list = field(default_factory=list)  # a recipe or a model
    options: list = field(default_factory=list)  # outputs, relative to the working folder
    record: dict | None = None  # one input as a record, if the command passes fields through
    batch: bool = True  # whether the other inputs are still processed when one fails

    def arguments(self, inputs=None):
        return [*self.before, *(self.inputs if inputs is None else inputs), *self.options]


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


class Contract:
    command = ""

    @pytest.fixture(scope="class")
    @classmethod
    def first_run(cls, example, tmp_path_factory):
        hook = tmp_path_factory.mktemp("hook")
        (hook / "sitecustomize.py").write_text(NO_NETWORK)
        folder = tmp_path_factory.mktemp("résultats 1")
        env = {"PYTHONPATH": str(hook)}
        calls = hook / "system-calls"
        under = [*STRACE, calls] if shutil.which("strace") else []
        result = run(cls.command, *example.arguments(), cwd=folder, env=env, under=under)
        assert not under or "AF_INET" not in calls.read_text(), calls.read_text()
        return folder, result

    def assert_only_own_messages(self, result):
        lines = result.stderr.splitlines()
        assert all(line.startswith(f"{self.command}: ") for line in lines), result.stderr
        assert "--debug shows where" not in result.stderr

    def test_help_has_examples_and_imports_nothing_heavy(self):
        result = run(self.command, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
        assert not imported & HEAVY
        assert self.command in result.stdout.decode().split("Examples")[1]

    def test_version(self):
        assert run(self.command, "--version").stdout.decode() == f"{self.command} {__version__}\n"

    def test_shell_completion(self):
        variable = f"_{self.command.replace('-', '_').upper()}_COMPLETE"
        env = {variable: "complete_bash", "COMP_WORDS": f"{self.command} --deb", "COMP_CWORD": "1"}
        assert run(self.command, env=env).stdout.split() == [b"--debug"]

    def test_wrong_usage_is_one_line_and_status_2(self):
        result = run(self.command, "--no-such-option", status=2)
        assert result.stdout == b""
        assert result.stderr.count("\n") == 1
        self.assert_only_own_messages(result)

    def test_stdout_is_records_and_no_connection_is_opened(self, first_run):
        folder, result = first_run
        assert result.records
        self.assert_only_own_messages(result)
        for record in result.records:
            for name in {"image", "video", "scan", "overlay", "heatmap"} & set(record):
                assert Path(record[name]).is_absolute() and Path(record[name]).exists()
        assert not list(folder.rglob(".partial-*"))

    def test_same_input_same_output(self, example, first_run, tmp_path):
        folder, first = first_run
        second = run(self.command, *example.arguments(), cwd=tmp_path)
        assert second.stdout.replace(bytes(tmp_path), bytes(folder)) == first.stdout

    def test_a_missing_file_is_named_and_the_rest_are_done(self, example, first_run, tmp_path):
        missing = tmp_path / f"absent é{Path(example.inputs[0]).suffix}"
        inputs = [missing, *example.inputs] if example.batch else [missing]
        result = run(self.command, *example.arguments(inputs), cwd=tmp_path, status=1)
        assert result.stderr.count("absent é") == 1
        self.assert_only_own_messages(result)
        assert len(result.records) == (len(first_run[1].records) if example.batch else 0)

    def test_debug_adds_the_traceback(self, example, tmp_path):
        arguments = example.arguments([f"absent{Path(example.inputs[0]).suffix}"])
        assert (
            "Traceback" in run(self.command, *arguments, "--debug", cwd=tmp_path, status=1).stderr
        )

    def test_empty_stdin_is_an_error(self, example, tmp_path):
        result = run(self.command, *example.arguments([]), cwd=tmp_path, status=1)
        assert result.stdout == b"" and "stdin" in result.stderr
        self.assert_only_own_messages(result)

    def test_fields_pass_through_and_a_case_cannot_leave_the_folder(self, example, tmp_path):
        if example.record is None:
            pytest.skip("this command sums up its input")
        work = tmp_path / "a" / "b"
        work.mkdir(parents=True)
        record = example.record | {"case": "../../out", "patient": "007", "extra": {"é": [1]}}
        result = run(self.command, *example.arguments([]), stdin=[record], cwd=work)
        assert result.records
        assert all((r["patient"], r["extra"]) == ("007", {"é": [1]}) for r in result.records)
        assert files_in(tmp_path) == files_in(work)

    def test_a_closed_pipe_ends_quietly(self, example, first_run, tmp_path):
        reader, writer = os.pipe()
        os.close(reader)
        line = command_line(self.command, *example.arguments())
        done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path, text=True)
        os.close(writer)
        assert done.returncode == 141
        assert done.stderr.count("\n") <= first_run[1].stderr.count("\n"), done.stderr

    def test_ctrl_c_ends_quietly(self, example, tmp_path):
        with subprocess.Popen(
            command_line(self.command, *example.arguments([])),
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=tmp_path,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        ) as process:
            # More blank lines than a pipe holds: the write returns once the command is reading.
            process.stdin.write(b"\n" * 2**18)
            process.stdin.flush()
            time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
            assert b"Traceback" not in process.stderr.read()

    def test_a_full_disk_leaves_no_half_written_file(self, example, first_run, tmp_path):
        if not files_in(first_run[0]):
            pytest.skip("this call writes no files")

        def allow_small_files_only():
            resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

        result = run(
            self.command,
            *example.arguments(),
            cwd=tmp_path,
            env={"PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=allow_small_files_only,
            status=1,
        )
        self.assert_only_own_messages(result)
        assert all(path.stat().st_size < 200 for path in files_in(tmp_path))
