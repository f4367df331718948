"""A researcher's own script: timm features and logistic regression, on the folds of a run.

    python timm_probe.py TIMM_NAME TABLE RUN/predictions.csv LABEL[,LABEL]

Prints the pooled out-of-fold accuracy of a multi-class task, or else each label's AUC.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torchvision import transforms


def read(table):
    with Path(table).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def features_of(name, paths):
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    normalize = transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    prepare = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor(), normalize])
    features = []
    with torch.inference_mode():
        for start in range(0, len(paths), 16):
            batch = [prepare(Image.open(path).convert("RGB")) for path in paths[start : start + 16]]
            features.append(model(torch.stack(batch)).numpy())
    return np.concatenate(features)


def main(name, table, predictions, labels):
    rows = read(table)
    paths = [(Path(table).parent / row["image"]).resolve() for row in rows]
    fold_of = {Path(row["image"]).resolve(): int(row["fold"]) for row in read(predictions)}
    folds = PredefinedSplit([fold_of[path] for path in paths])
    features = features_of(name, paths)
    head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    for label in labels.split(","):
        classes, truth = np.unique([row[label] for row in rows], return_inverse=True)
        scores = cross_val_predict(head, features, truth, cv=folds, method="predict_proba")
        if len(classes) > 2:
            print(f"accuracy {np.mean(scores.argmax(axis=1) == truth):.3f}")
        else:
            print(f"{label} AUC {roc_auc_score(truth, scores[:, 1]):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
