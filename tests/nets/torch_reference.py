"""PyTorch's answers, in a process of their own: `python torch_reference.py JOB FOLDER ARG...`."""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import load_file, save_file


def features(folder, *names):
    """Each timm network's feature maps. A `NAME=PATH` is loaded; a bare name is saved, random."""
    pixels = torch.from_numpy(np.load(folder / "pixels.npy")).permute(0, 3, 1, 2) / 255
    for name, _, path in (entry.partition("=") for entry in names):
        # Without its classifier, VGG's file would still hold 400 MB of fully connected layers.
        with torch.device("meta"):
            model = timm.create_model(name, **({"dynamic_img_size": True} if "vit" in name else {}))
        state = load_file(path) if path else random_state(model, folder / f"{name}.safetensors")
        model.load_state_dict(state, strict=False, assign=True)
        mean, std = (torch.tensor(model.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
        with torch.no_grad():
            maps = model.eval().forward_features((pixels - mean) / std)
            if "convnext" in name:
                maps = model.head.norm(maps)
            elif "vit" in name:
                maps = maps[:, 1:].unflatten(1, (16, 16)).permute(0, 3, 1, 2)
        np.save(folder / f"{name}.npy", maps.permute(0, 2, 3, 1).numpy())


def random_state(model, path):
    torch.manual_seed(0)
    state = {
        key: torch.randn(value.shape) * (1.5 / value[0].numel()) ** 0.5
        if value.ndim == 4
        else torch.rand(value.shape) * 0.5 + 0.5 * key.endswith(("var", "weight"))
        for key, value in model.state_dict().items()
        if value.ndim in (1, 4) and not key.startswith("pre_logits")
    }
    save_file(state, path)
    return state


def cams(folder):
    """pytorch-grad-cam's maps of class 1, for each saved stack of convolutions and its input."""
    from pytorch_grad_cam import GradCAM, HiResCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    for path in folder.glob("*.npz"):
        saved = np.load(path)
        inputs = torch.from_numpy(saved["inputs"]).movedim(-1, 1)
        weights = [torch.from_numpy(saved[f"arr_{n}"]) for n in range(len(saved) - 1)]
        model, rectifiers = (volume_network if inputs.ndim == 5 else tiny_network)(weights)
        targets = [ClassifierOutputTarget(1)] * len(inputs)
        for name, method, depth in (
            ("gradcam", GradCAM, -1),
            ("hirescam", HiResCAM, -2),
        ):
            if inputs.ndim == 4 or method is GradCAM:
                with method(model.eval(), [rectifiers[depth]]) as cam:
                    maps = cam(inputs, targets) if inputs.ndim == 4 else in_3d(cam, inputs, targets)
                np.save(folder / f"{path.stem}-{name}.npy", maps)
        model(inputs.requires_grad_())[:, 1].sum().backward()
        np.save(folder / f"{path.stem}-saliency.npy", inputs.grad.abs().amax(1).numpy())


def in_3d(cam, inputs, targets):
    """Its own 3D enlargement puts the outer cells' centres on the volume's corners, so PyTorch's
    takes that step, as OpenCV's does in 2D."""
    cam.get_target_width_height = lambda _: None
    cells = torch.from_numpy(cam(inputs, targets))[:, None]
    return torch.nn.functional.interpolate(cells, inputs.shape[2:], mode="trilinear")[:, 0].numpy()


def filled(layers, weights):
    """Keras lists a layer's weights in PyTorch's order, with the kernels' axes turned."""
    model = torch.nn.Sequential(*layers)
    keys = [key for key in model.state_dict() if "num_batches" not in key]
    turned = [w.movedim((-1, -2), (0, 1)) if w.ndim > 1 else w for w in weights]
    model.load_state_dict(dict(zip(keys, turned, strict=True)), strict=False)
    return model, [layer for layer in layers[:-2] if isinstance(layer, torch.nn.ReLU)]


def tiny_network(weights):
    nn, layers = torch.nn, []
    for before, after, stride in ((3, 16, 2), (16, 32, 2), (32, 32, 1)):
        layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False)]
        layers += [nn.BatchNorm2d(after), nn.ReLU()]
    return filled([*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 2)], weights)


def volume_network(weights):
    nn, layers = torch.nn, []
    for before, after in ((1, 4), (4, 8), (8, 8)):
        layers += [nn.Conv3d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool3d(2)]
        layers += [nn.BatchNorm3d(after, eps=1e-3)]
    head = [nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2)]
    return filled(layers + head, weights)


if __name__ == "__main__":
    {"features": features, "cams": cams}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
