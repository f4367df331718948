#!/usr/bin/env bash
# Install a wheel, an sdist or a git URL into a new environment outside the checkout, and run all
# eight commands and a pipeline from it.   Usage: tests/installed.sh WHAT [PYTHON]
set -euo pipefail
constraints=$(cd "$(dirname "$0")/.." && pwd)/constraints.txt
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${2:-python3}" -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --constraint "$constraints" "$1"
cd "$work"
PATH=$work/venv/bin:$PATH

python - <<'END'
from importlib.metadata import distributions, files

from otoptic.phantoms.clips import write_clip
from otoptic.phantoms.head import write_cohort
from otoptic.phantoms.photos import write_photos
from otoptic.training import load_recipe, recipe_names

tops = {file.parts[0] for file in files("otoptic")} - {".."}
assert all(top.startswith("otoptic") for top in tops), tops
assert sum(each.name.startswith("opencv") for each in distributions()) == 1
assert len([load_recipe(name) for name in recipe_names()]) >= 20
write_clip("clip.mp4", frames=30, size=(320, 240))
write_cohort("ct", 1)
write_photos("eyes", 40)
END

oto-score clip.mp4 --plot scores.png > scores.jsonl
oto-frames --best 1 < scores.jsonl > frames.jsonl
oto-stitch < scores.jsonl > composites.jsonl
ct-roi ct/labels.csv -o ears --preview > ears.jsonl
train-cnn keratitis-mobilenetv2 eyes/labels.csv -o run --folds 2 \
    --set backbone=tiny --set epochs=1 > run.jsonl
predict run < composites.jsonl | gradcam run > heatmaps.jsonl
roc-compare run --pictures heatmaps.jsonl --report report.html > result.json
otoptic-make keratitis DATA=eyes/images LABELS=eyes/labels.csv SPLIT='--folds 2' \
    NETWORKS=mobilenetv2 TRAIN='--set backbone=tiny --set epochs=1' > /dev/null

for output in *.jsonl result.json report.html results/keratitis/report.html; do test -s "$output"; done
echo "All eight commands work from $1 on $(python --version)."
