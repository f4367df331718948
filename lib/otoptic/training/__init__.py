"""Recipes, labelled data, splits, fitting and model folders.

`train(make_plan(load_recipe("quick"), ["labels.csv"]), "run")` does what `train-cnn` does.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
