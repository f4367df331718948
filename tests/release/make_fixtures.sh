#!/usr/bin/env bash
# Store what a release writes, from phantoms, with the answers that it gives.
# Usage, with that release's commands on the PATH: tests/release/make_fixtures.sh ARCHIVE
set -euo pipefail
archive=$(realpath "$1")
work=/tmp/otoptic-release  # records hold absolute paths, so the name is fixed
mkdir "$work"
trap 'rm -rf "$work"' EXIT
cd "$work"

python - <<'END'
from otoptic.phantoms.head import write_cohort
from otoptic.phantoms.photos import write_photos

write_photos("eyes", 24, size_px=48)
write_photos("new", 4, seed=1, size_px=48)
write_cohort("heads", 6)
END

toy=(--folds 2 --set frozen=0 --set train_batch_norm=true --set learning_rate=0.005 --set epochs=3)
train-cnn keratitis-mobilenetv2 eyes/labels.csv -o photo-run "${toy[@]}" \
    --set backbone=tiny --set 'size=[32,32]' > /dev/null
ct-roi heads/labels.csv -o ears --size 16 --spacing 2,2,1.4 --mirror > ears.jsonl
train-cnn com-3d ears.jsonl --label side --positive left -o ct-run "${toy[@]}" \
    --set 'filters=[2,4]' > /dev/null
ct-roi "$(find heads/scans -mindepth 1 -maxdepth 1 | sort | head -1)" -o nifti --format nifti \
    --size 16 --spacing 2,2,1.4 --mirror > /dev/null

predict photo-run new/images eyes/images > photo-answers.jsonl
predict photo-run/fold-1 new/images > fold-answers.jsonl
predict ct-run ears nifti > ct-answers.jsonl
roc-compare photo-run --by sex --title 'A saved result' > result.json
roc-compare result.json --format csv > result.csv

rm -r heads eyes/masks new/masks ./*-run/.work ./*-run/learning.png
tar --create --xz --sort=name --owner=0 --group=0 --file "$archive" ./*
