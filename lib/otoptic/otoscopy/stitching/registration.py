"""Placing a clip's views in scenes: sets of views that overlap, directly or through others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from otoptic.otoscopy.stitching.adjustment import Poses, adjusted, is_level
from otoptic.otoscopy.stitching.geometry import moved
from otoptic.otoscopy.stitching.matching import Link, match, search
from otoptic.otoscopy.stitching.views import View
from otoptic.otoscopy.stitching.wall import Disc
from otoptic.parallel import ordered_map

_LARGEST_SCENES = 3  # those that the others try to join: all pairs would take quadratic time
_KEY_SPACING = 0.15  # of the field's width
_KEY_REACH = 0.55
_LINKS_PER_KEY = 4


@dataclass(eq=False)
class Scene:
    poses: Poses
    links: list[Link] = field(default_factory=list)
    drum: Disc | None = None  # if a wall was seen around it

    @classmethod
    def of(cls, view: View) -> "Scene":
        return cls({view: np.eye(3)})

    @property
    def error_px(self) -> float:
        """How far the usual link is from fitting its two views."""
        return float(np.median([link.error_px for link in self.links] or [0]))

    def absorb(self, other: "Scene", link: Link) -> None:
        """Take in another scene, given a link from a view of this one to a view of that."""
        across = self.poses[link.a] @ np.linalg.inv(other.poses[link.b] @ link.a_to_b)
        self.poses |= {view: across @ pose for view, pose in other.poses.items()}
        self.links += [*other.links, link]


def find_scenes(views: Sequence[View], threads: int) -> list[Scene]:
    """The scenes, largest first. A view that matches no other is a scene by itself."""
    scenes = _joined(_chains([view for view in views if not view.is_blank], threads), threads)
    return scenes + [Scene.of(view) for view in views if view.is_blank]


def bridge(scenes: list[Scene], path: Sequence[View]) -> None:
    """Merge the scenes of a path's first and last views, if it leads from one to the other."""
    start, end = (next(s for s in scenes if view in s.poses) for view in (path[0], path[-1]))
    if start is end:
        return
    links: list[Link] = []
    for view in path[1:]:
        if link := search(links[-1].b if links else path[0], view, thorough=False):
            links.append(link)
    if links and links[-1].b is path[-1]:
        for link in links:
            start.absorb(end if link.b is path[-1] else Scene.of(link.b), link)
        scenes.remove(end)


def tighten(scene: Scene, threads: int) -> None:
    """Close the scene's loops and adjust all its poses together."""
    size = next(iter(scene.poses)).size
    scene.links += _shortcuts(scene, threads)
    scene.poses = adjusted(scene.poses, scene.links, size)
    # Better poses are better guesses, so links that failed or were rough may now succeed.
    rough = [link for link in scene.links if link.is_rough]
    if len(rough) < len(scene.links) / 2 and (rough or not is_level(scene.poses)):
        scene.links += _matched(scene, [(link.a, link.b) for link in rough], threads)
        scene.links += _shortcuts(scene, threads)
        scene.poses = adjusted(scene.poses, scene.links, size)


def _chains(views: Sequence[View], threads: int) -> list[Scene]:
    """Runs of views, each of which matches the one before."""
    scenes = [Scene.of(view) for view in views[:1]]
    links = ordered_map(lambda pair: search(*pair, thorough=False), pairwise(views), threads)
    for view, link in zip(views[1:], links, strict=True):
        if link:
            scenes[-1].absorb(Scene.of(view), link)
        else:
            scenes.append(Scene.of(view))
    return scenes


def _joined(scenes: list[Scene], threads: int) -> list[Scene]:
    tried: set[frozenset[View]] = set()
    budget = 150 + 3 * len(scenes)
    rank = 0
    while rank < min(_LARGEST_SCENES, len(scenes)) and len(tried) < budget:
        scenes.sort(key=lambda scene: -len(scene.poses))
        main, others = scenes[rank], scenes[rank + 1 :]
        attempts = [
            [p for p in _likely_pairs(main, o) if frozenset(p) not in tried] for o in others
        ]
        tried.update(frozenset(pair) for pairs in attempts for pair in pairs)
        links = list(ordered_map(_first_link, attempts, threads))
        for other, link in zip(others, links, strict=True):
            if link:
                main.absorb(other, link)
                scenes.remove(other)
        rank = 0 if any(links) else rank + 1
    return sorted(scenes, key=lambda scene: -len(scene.poses))


def _first_link(pairs: list[tuple[View, View]]) -> Link | None:
    return next(filter(None, (search(*pair) for pair in pairs)), None)


def _likely_pairs(main: Scene, other: Scene) -> Iterator[tuple[View, View]]:
    """Those nearest in time, and then sharp views from all over each scene."""
    ends = [pick(other.poses, key=lambda view: view.index) for pick in (min, max)]
    pairs = [
        (near, end)
        for end in ends
        for near in sorted(main.poses, key=lambda view: abs(view.index - end.index))[:2]
    ]
    pairs += [(a, b) for b in _keys(other.poses)[:2] for a in _keys(main.poses)[:5]]
    return iter(dict.fromkeys(pairs))


def _centres(poses: Poses) -> dict[View, np.ndarray]:
    """Where each view's centre lies in the scene, in widths of the field."""
    return {view: moved(pose, view.size / 2) / view.size.min() for view, pose in poses.items()}


def _keys(poses: Poses) -> list[View]:
    """The sharpest view of each neighbourhood, sharpest first."""
    centres = _centres(poses)
    keys: list[View] = []
    taken = np.empty((0, 2))
    for view in sorted(poses, key=lambda view: -view.sharpness):
        if (np.hypot(*(taken - centres[view]).T) > _KEY_SPACING).all():
            keys.append(view)
            taken = np.vstack([taken, centres[view]])
    return keys


def _shortcuts(scene: Scene, threads: int) -> list[Link]:
    """Links that close loops: from views to the nearest key view, and between key views."""
    centres, keys = _centres(scene.poses), _keys(scene.poses)
    key_centres = np.array([centres[key] for key in keys])
    linked = {frozenset((link.a, link.b)) for link in scene.links}
    pairs = []
    for position, (view, centre) in enumerate(centres.items()):
        if position % 2 and view not in keys:  # its neighbours in the chain hold it
            continue
        distances = np.hypot(*(key_centres - centre).T)
        near = [keys[k] for k in np.argsort(distances) if distances[k] < _KEY_REACH]
        near = [key for key in near if key is not view and frozenset((key, view)) not in linked]
        for key in near[: _LINKS_PER_KEY if view in keys else 1]:
            linked.add(frozenset((key, view)))
            pairs.append((key, view))
    return _matched(scene, pairs, threads)


def _matched(scene: Scene, pairs: list[tuple[View, View]], threads: int) -> list[Link]:
    """The links between those pairs of views that bear out their poses."""

    def link(pair: tuple[View, View]) -> Link | None:
        return match(*pair, np.linalg.inv(scene.poses[pair[1]]) @ scene.poses[pair[0]])

    return list(filter(None, ordered_map(link, pairs, threads)))
