"""Reading a clip's chosen frames at the working size and finding where each one lies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from otoptic.errors import OnError
from otoptic.otoscopy.clips.clip import Clip
from otoptic.otoscopy.clips.field import Field, Survey
from otoptic.otoscopy.clips.frame import Frame, fitted
from otoptic.otoscopy.stitching.registration import Scene, bridge, find_scenes, tighten
from otoptic.otoscopy.stitching.views import View, make_view
from otoptic.otoscopy.stitching.wall import find_drum
from otoptic.parallel import ordered_map

_SURVEYED_FRAMES = 24
_MAX_STEPPING_STONES = 120
_TOLERATED_LOSS = 0.05  # of the frames; more is worth decoding the clip again


@dataclass(frozen=True)
class Placement:
    field: Field
    views: dict[int, View]
    scenes: list[Scene]

    def main_scene(self, numbers: Iterable[int]) -> Scene:
        """The scene with most of these frames and most to see; the canal has little."""
        wanted = set(numbers)

        def claim(scene: Scene) -> float:
            ours = sum(1 + view.sharpness for view in scene.poses if view.index in wanted)
            return ours * sum(view.contrast + 1e-6 for view in scene.poses)

        return max(self.scenes, key=claim)


def place(clip: Clip, numbers: Iterable[int], on_error: OnError) -> Placement | None:
    """Register the frames together, or return None if none can be read."""
    numbers = set(numbers)
    # Frames from the way in show best what is fixed to the camera, as all else changes.
    surveyed = {*clip.spread(_SURVEYED_FRAMES, max(numbers))} if clip.is_video else set()
    surveyed |= {*sorted(numbers)[:: 1 + len(numbers) // _SURVEYED_FRAMES]}
    frames, survey = [], Survey()
    for frame in clip.read_small(on_error, numbers | surveyed):
        if frame.index in surveyed or not survey.count:
            survey.add(frame.pixels)
        if frame.index in numbers:
            frames.append(frame)
    if not frames:
        return None
    field = survey.field()
    views = _views(clip, frames, field)
    del frames
    scenes = find_scenes(list(views.values()), clip.threads)
    if gaps := _gaps(clip, scenes):
        between = clip.read_small(lambda _: None, (n for *_, stones in gaps for n in stones))
        stones = _views(clip, between, field)
        for a, b, gap in gaps:
            bridge(scenes, [a, *(stones[number] for number in gap if number in stones), b])
    for scene in scenes:
        tighten(scene, clip.threads)
    # Only a scope that was followed down a canal has a wall around it.
    if any(member.get("zoom") for member in clip.members.values()):
        for scene in scenes:
            scene.drum = find_drum(scene.poses, scene.links)
    return Placement(field, views, scenes)


def _views(clip: Clip, frames: Iterable[Frame], field: Field) -> dict[int, View]:
    def view_of(frame: Frame) -> View:
        sharpness = clip.members.get(frame.index, {}).get("sharpness") or 0
        return make_view(frame.index, sharpness, fitted(frame.pixels, field.lit.shape), field)

    return {view.index: view for view in ordered_map(view_of, frames, clip.threads)}


def _gaps(clip: Clip, scenes: Sequence[Scene]) -> list[tuple[View, View, Sequence[int]]]:
    """Successive views of different scenes, with the frames between that might connect them."""
    scene_of = {view: scene for scene in scenes for view in scene.poses if not view.is_blank}
    if len(scenes[0].poses) >= (1 - _TOLERATED_LOSS) * len(scene_of):
        return []
    gaps = [
        (a, b, range(a.index + 1, b.index) if clip.is_video else _listed(clip, a, b))
        for a, b in pairwise(sorted(scene_of, key=lambda view: view.index))
        if scene_of[a] is not scene_of[b]
    ]
    step = 1 + sum(len(gap) for *_, gap in gaps) // _MAX_STEPPING_STONES
    return [(a, b, gap[step - 1 :: step]) for a, b, gap in gaps if len(gap) >= step]


def _listed(clip: Clip, a: View, b: View) -> list[int]:
    return [number for number in clip.members if a.index < number < b.index]
