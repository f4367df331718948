"""The Methods on each model, written from the settings in its card."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from otoptic.errors import counted
from otoptic.report.grids.cells import Row
from otoptic.report.prose.inputs import input_sentences
from otoptic.report.prose.statistics import aim_of
from otoptic.report.prose.words import between, listed
from otoptic.report.results import Result

_OPTIMISERS = {"adam": "Adam", "rmsprop": "RMSprop"}
_POOLS = {
    "global": "global average pooling",
    "grid": "3 \u00d7 3 average pooling",
    "weighted": "average pooling (even, or weighted to the centre)",
}
_KEPT = {
    "best-loss": "the lowest validation loss",
    "best-auc": "the highest validation AUC",
}
_FLIPS = {"flip_left_right": "left-right", "flip_up_down": "up-down", "flip_depth": "head-foot"}


def _choices(values: Sequence[float]) -> str:
    if len(values) <= 6:
        return listed((f"{value:g}" for value in values), "or")
    return f"one of {len(values)} values from {min(values):g} to {max(values):g}"


def _classes(card: Row) -> Iterator[str]:
    if card.get("labels"):
        columns = "columns" if len(card["labels"]) > 1 else "column"
        yield f"The truth came from the {columns} {listed(card['labels'])}"
    if card.get("merge"):
        rules = (text.partition("=") for text in card["merge"])
        merged = (f"{new} (from {'all others' if old == '*' else old})" for new, _, old in rules)
        yield f"as the classes {listed(merged)}"
    if card.get("bands"):
        yield f"cut into bands at {listed(f'{edge:g}' for edge in card['bands'])}"


def _network(model: Row) -> str:
    spec = model["settings"]["network"]
    name = spec["backbone"]
    if name == "conv3d":
        filters, side = listed(spec["filters"]), spec["kernel"]
        name = f"a 3D convolutional one, with blocks of {filters} filters {side} voxels wide"
    elif taps := spec.get("taps"):
        name += f", read after {listed(f'{share:.0%}' for share in taps)} of its blocks"
    head = [_POOLS[spec["pool"]]]
    if spec["batch_norm"]:
        head.append("batch normalisation")
    if spec["hidden_units"]:
        head.append(f"a hidden layer of {spec['hidden_units']} units")
    if spec["dropout"]:
        head.append(f"dropout of {spec['dropout']:g}")
    output = "an output layer for each label" if spec["parallel"] else "one output layer"
    head.append(output + (f" with an L2 penalty of {spec['l2']:g}" if spec["l2"] else ""))
    size = f" ({model['parameters']:,} parameters)" if model["parameters"] else ""
    return f"The network was {name}, followed by {listed(head)}{size}."


def _weights(model: Row) -> str:
    """The cards of the first release do not say which pretrained weights were used."""
    origins = model.get("card", {}).get("weights", {})
    if "file" in origins:
        return f"Its backbone started from the weights in a file with the hash {origins['file']}."
    if origins:
        named = listed(f"{source} ({version[:20]})" for source, version in origins.items())
        return f"Its backbone started from the pretrained weights {named}."
    if model["backbone"] in ("tiny", "conv3d"):
        return "It started from random weights."
    return "Its backbone started from pretrained weights."


def _loss(settings: Row) -> str:
    spec = settings["loss"]
    parts = {
        "none": ["unweighted"],
        "balanced": ["weighted to balance the classes"],
        "released": ["with each label's weighted by its ratio of negatives to positives"],
    }[spec["class_weights"]]
    if spec["costs"]:
        costs = listed(f"{name} {cost:g}" for name, cost in spec["costs"].items())
        parts.append(f"with {spec['cost_share']:.0%} of it weighted by the costs {costs}")
    if spec["label_smoothing"]:
        parts.append(f"with label smoothing of {spec['label_smoothing']:g}")
    if settings["training"]["oversample"]:
        parts.append("and smaller classes were oversampled to the size of the largest")
    return f"The loss was cross-entropy, {', '.join(parts)}."


def _changes(spec: Row) -> Iterator[str]:
    if spec["rotations_deg"]:
        yield f"rotation by {_choices(spec['rotations_deg'])} degrees"
    if spec["max_rotation_deg"]:
        yield f"rotation by up to {spec['max_rotation_deg']:g} degrees"
    if spec["scales"]:
        yield f"scaling by {_choices(spec['scales'])}"
    if spec["max_shift"]:
        yield f"shifts of up to {spec['max_shift']:.0%}"
    if flips := [name for field, name in _FLIPS.items() if spec[field]]:
        yield f"{listed(flips)} flips"
    if spec["blur_sigma_px"]:
        yield f"blur with a sigma of {between(spec['blur_sigma_px'])} pixels"
    if spec["jitter"]:
        yield f"changes of up to {spec['jitter']:.0%} in brightness, contrast and saturation"
    if spec["max_hue_turns"]:
        yield f"hue shifts of up to {360 * spec['max_hue_turns']:g} degrees"


def _reuse(model: Row, phases: Sequence[Row]) -> str:
    """Only the output of a frozen start can be kept, and only a CPU keeps it."""
    views = model["settings"]["training"]["cached_views"]
    accelerated = model.get("card", {}).get("accelerated")
    if all(phase["optimizer"] == "lbfgs" for phase in phases):
        return f"It was fitted to each input and to {counted(views, 'fixed view')} of it."
    if accelerated or not views or not any(phase["frozen"] for phase in phases):
        return "New views were drawn in every epoch."
    device = "If it ran on a CPU, then while" if accelerated is None else "While"
    fixed = counted(views, "fixed view")
    return f"{device} part of the backbone was frozen, each input cycled through {fixed}."


def _augmentation(model: Row, phases: Sequence[Row]) -> str:
    training, changes = model["settings"]["training"], list(_changes(model["settings"]["augment"]))
    if not training["cached_views"] and all(phase["optimizer"] == "lbfgs" for phase in phases):
        changes = []
    sentences = ["There was no random augmentation."]
    if changes:
        sentences = [f"Training inputs were augmented by {listed(changes)}.", _reuse(model, phases)]
    if training["mirror"]:
        sentences.append("A mirrored copy of each training input was added.")
    if training["repeats"] > 1:
        sentences.append(f"An epoch held each input {training['repeats']} times.")
    return " ".join(sentences)


def _phase(phase: Row, training: Row) -> str:
    if phase["optimizer"] == "lbfgs":
        text = "the output layer was fitted by L-BFGS on the frozen backbone, with an L2 penalty "
        text += f"of {_choices(phase['penalties'])}"
        return text + (
            ", and fitted again with any drawn validation cases" if phase["refit"] else ""
        )
    trained = {0: "the whole network", 1: "the head alone"}.get(
        phase["frozen"], f"all but the first {phase['frozen']:.0%} of the backbone's blocks"
    )
    text = f"{trained} was trained for {'up to ' if training['patience'] else ''}"
    text += f"{counted(phase['epochs'], 'epoch')} by {_OPTIMISERS[phase['optimizer']]}"
    text += f" at a rate of {phase['learning_rate']:g}"
    if phase["schedule"] == "step":
        step = counted(phase["step_epochs"], "epoch")
        text += f", multiplied by {phase['step_factor']:g} every {step}"
    elif phase["schedule"] == "cosine":
        text += ", on a cosine schedule"
    if phase["weight_decay"]:
        text += f", with a weight decay of {phase['weight_decay']:g}"
    return text


def _schedule(model: Row, phases: Sequence[Row], validated: bool) -> str:
    training = model["settings"]["training"]
    text = "; then ".join(_phase(phase, training) for phase in phases)
    sentences = [f"{text[0].upper()}{text[1:]}."]
    if any(phase["optimizer"] != "lbfgs" for phase in phases):
        sentences.append(f"Batches held {training['batch_size']} inputs.")
        if training["patience"] and validated:
            sentences.append(
                f"A phase ended after {counted(training['patience'], 'epoch')} without improvement."
            )
    kept = _KEPT.get(training["keep"]) if validated else None
    sentences.append(f"The fit with {kept} was kept." if kept else "The last fit was kept.")
    return " ".join(sentences)


def _ridge(phase: Row, training: Row) -> dict[str, str]:
    """Such a head takes no loss, augmentation or schedule from its recipe."""
    criterion = "AUC" if training["keep"] == "best-auc" else "squared error"
    schedule = (
        "The output layer was fitted by ridge regression on the frozen backbone. Its penalty "
        f"({_choices(phase['penalties'])}) and the pooling were chosen by the {criterion} on "
        "training cases left out one group at a time."
    )
    if phase["refit"]:
        schedule += " Validation cases that were drawn at random, and not named, trained it too."
    return {"augmentation": "There was no augmentation or class weighting.", "schedule": schedule}


def _fitting(model: Row, validated: bool) -> dict[str, str]:
    settings = model["settings"]
    phases = [phase for phase in settings["phases"].values() if phase["epochs"]]
    if _is_ridge(model):
        return _ridge(phases[0], settings["training"])
    return {
        "loss": _loss(settings),
        "augmentation": _augmentation(model, phases),
        "schedule": _schedule(model, phases, validated),
    }


def _scoring(settings: Row) -> str:
    views = settings["views"]
    rule = "the most confident" if views["rule"] == "max" else "the mean"
    turned = max(1, len(views["rotations_deg"])) * max(1, len(views["scales"]))
    changes = []
    if views["rotations_deg"] or views["scales"]:
        changes.append(f"in {counted(turned, 'view')} turned or scaled")
    if views["flip"]:
        changes.append("mirrored")
    how = f"as it is, {listed(changes)}" if changes else "once"
    return f"Each test input was scored {how}, and a case took {rule} of its scores."


def _is_ridge(model: Row) -> bool:
    return any(
        p["optimizer"] == "ridge" and p["epochs"] for p in model["settings"]["phases"].values()
    )


def _decision(model: Row, held_out: bool) -> str:
    rule = model["settings"]["training"]["threshold"]
    if model.get("card", {}).get("task") == "multiclass":
        return "The class with the highest score was its decision."
    if not isinstance(rule, str):
        is_moved = (
            held_out and model["settings"]["training"].get("calibrate") and not _is_ridge(model)
        )
        when = ", before calibration" if is_moved else ""
        return f"Its own decisions use a threshold of {rule:g}{when}."
    if not held_out:
        return "There were no validation cases on which to choose a threshold."
    return f"Its own thresholds were chosen before testing, on held-out cases, to {aim_of(rule)}."


def _thresholds(model: Row) -> str:
    ranges = (
        f"{between(round(value, 2) for value in values)} for {name}"
        for name, values in model["thresholds"].items()
    )
    return f"On its probabilities, the thresholds were {listed(ranges)}."


def training_sentences(model: Row, section: Result) -> dict[str, str]:
    """What was done to make one model, topic by topic."""
    settings, found = model["settings"], dict(input_sentences(model))
    if classes := ", ".join(_classes(model.get("card", {}))):
        found["classes"] = f"{classes}."
    if "phases" in settings:
        found |= {"network": _network(model), "weights": _weights(model)}
        parts = {row["part"] for row in section["splits"] if row["name"] == model["name"]}
        found |= _fitting(model, "validation" in parts)
        held_out = "validation" in parts or _is_ridge(model)
        if held_out and settings["training"].get("calibrate"):
            found["calibration"] = (
                "Each fold's logits were rescaled on held-out cases, to calibrate them."
            )
        found |= {"testing": _scoring(settings), "decision": _decision(model, held_out)}
    if model.get("thresholds"):
        found["thresholds"] = _thresholds(model)
    if any(row["name"] == model["name"] for row in section.get("declined", ())):
        found["declining"] = (
            "It declines an input whose features lie far from its training inputs'."
        )
    return found | {"seed": f"It was trained with seed {model['seed']}."}


def _splits(rows: Sequence[Row]) -> str:
    sizes = defaultdict(list)
    for row in rows:
        sizes[row["part"]].append(row["cases"])
    folds = len({row["fold"] for row in rows})
    uses = {"train": "for training", "validation": "for validation", "test": "for testing"}
    parts = listed(
        f"{between(cases)} cases {uses.get(part, f'in the test set {part}')}"
        for part, cases in sizes.items()
        if part != "excluded"
    )
    return f"{folds} folds, each with {parts}" if folds > 1 else f"one split, with {parts}"


def split_sentences(section: Result) -> list[str]:
    """Models with splits of the same sizes share a sentence."""
    by_model, alike = defaultdict(list), defaultdict(list)
    for row in section["splits"]:
        by_model[row["name"]].append(row)
    for name, rows in by_model.items():
        alike[_splits(rows)].append(name)
    sentences = [f"The training of {listed(names)} used {text}." for text, names in alike.items()]
    if len(alike) == 1:
        sentences = [f"Training used {text}." for text in alike]
    patients = {
        True: "Each patient's cases stayed in one set.",
        False: "Cases were not grouped by patient, so a patient may be in training and in testing.",
        None: "The table named no patients, so only cases known to belong together shared a set.",
    }
    known = (model for model in section["models"] if "keeps_patients" in model)
    return [*sentences, *(patients[model["keeps_patients"]] for model in known)]
