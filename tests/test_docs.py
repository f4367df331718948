"""The manual is true: `sh` and `python` examples run, and print what a `console` block after them
shows. `bash` examples parse, and links resolve."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from otoptic.images import read_image, write_image
from otoptic.phantoms.clips import write_clip
from otoptic.phantoms.head import write_cohort
from otoptic.phantoms.photos import write_photos
from otoptic.tables import write_csv
from otoptic_tools._reference import reference
from support import BIN, ROOT
from training_support import LEARNING, plan_of, trained

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FROM_SCRATCH = [ROOT / "README.md", *sorted((ROOT / "docs/tutorials").glob("*.md"))]
RELEASE = "1341118"  # whose manual's examples must keep working


def blocks(page, *languages):
    text = page if isinstance(page, str) else page.read_text()
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", text, re.M | re.S)


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True).stdout


def released_pages():
    """The release's pages whose examples have changed since. Without its history there are none."""
    for name in git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").split():
        old = (
            blocks(git("show", f"{RELEASE}:{name}"), "sh", "python") if name.endswith(".md") else []
        )
        if old and not (
            (ROOT / name).exists() and blocks(ROOT / name, "sh", "python")[: len(old)] == old
        ):
            yield pytest.param(old, id=f"released {name}")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The files that the manual's examples name."""
    folder = tmp_path_factory.mktemp("examples")
    write_clip(folder / "clip.mp4", frames=30, size=(320, 240))
    clips = [{"video": f"clips/p0{n}.mp4", "patient": n, "label": "normal"} for n in (1, 2)]
    for row in clips:
        write_clip(folder / row["video"], seed=row["patient"], frames=20, size=(320, 240))
    write_csv(folder / "patients.csv", clips)
    write_cohort(folder, 2).rename(folder / "ears.csv")
    shutil.copytree(next((folder / "scans").iterdir()), folder / "scan")
    labels = write_photos(folder, 24)
    write_image(folder / "photo.jpg", read_image(folder / "images/eye000.png"))
    trained(
        plan_of("keratitis-mobilenetv2", labels, *LEARNING, "epochs=1", folds=2), folder / "run"
    )
    write_score_tables(folder)
    return folder


def write_score_tables(folder):
    rng, cases = np.random.default_rng(0), range(60)
    for name in ("a", "b"):
        rows = [
            {"case": n, "truth": n % 2, "score": rng.beta(2 + n % 2, 2), "patient": n // 2}
            | {"sex": "FM"[n // 2 % 2], "age": 10 + n}
            for n in cases
        ]
        write_csv(folder / f"{name}.csv", rows)
    reads = [{"case": n} | {f"reader{r}": rng.beta(2 + n % 2, 2) for r in (1, 2, 3)} for n in cases]
    write_csv(folder / "graders.csv", reads)


def without_figures(text):
    """Numbers and hashes differ between machines, and with them the widths of columns."""
    return " ".join(re.sub(r"\b[0-9a-f]{6,}\b|-?\d[\d.e-]*", "0", text).split())


def run_examples(page, folder):
    """Run a page's blocks in order. A `cd` holds for the later ones."""
    env = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    env |= {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "100"}
    where, printed = folder / ".where", ""
    where.write_text(str(folder))
    for language, code in page:
        if language == "console":
            for shown in re.split(r"\n|\.\.\.", code):
                assert without_figures(shown) in without_figures(printed), printed
            continue
        line = [sys.executable, "-c", code]
        if language == "sh":
            line = ["bash", "-euo", "pipefail", "-c", f'{code}\npwd > "$0"', where]
        done = subprocess.run(
            line,
            cwd=where.read_text().strip(),
            env=env,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        printed = done.stderr + done.stdout
        assert done.returncode == 0, f"{code}\n{done.stderr}"


REFERENCE = [
    pytest.param(code, id=page.stem)
    for page in PAGES
    if page not in FROM_SCRATCH and (code := blocks(page, "sh", "python", "console"))
]


@pytest.mark.parametrize("page", [*REFERENCE, *released_pages()])
def test_examples_run(page, examples, tmp_path):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    run_examples(page, tmp_path)


@pytest.fixture(scope="module")
def demo_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, "-m", "otoptic.phantoms", folder], check=True)
    return folder


@each(FROM_SCRATCH)
def test_a_newcomer_needs_only_the_demos_data(page, demo_data, tmp_path):
    shutil.copytree(demo_data, tmp_path / "demo/data")
    run_examples(blocks(page, "sh", "console"), tmp_path)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links_resolve_and_slow_examples_parse(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for _, code in blocks(page, "bash"):
        assert subprocess.run(["bash", "-n", "-c", code]).returncode == 0, code


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make docs`"
