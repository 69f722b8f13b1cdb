"""Made-up scenes whose relations follow a rule that a working model must find."""

import numpy as np

from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import ImageInfo, SceneBuilder
from sgplatform.training.job import Job, hold_out
from sgplatform.training.recipes import read_recipe

SMALL = {
    **{"network.members": 2, "network.width": 24, "network.hidden": 48, "network.message": 12},
    **{"schedule.epochs": 3, "schedule.learning_rate": 0.02, "schedule.validation": 0.2},
}


def world(count, *, seed=0, dataset="toy", split="train", names=("cup", "table", "dog", "on")):
    """A thing on its support, and an animal to one side of that. The second thing is never mentioned."""
    thing, support, animal, resting = names
    random, scenes = np.random.default_rng(seed), []
    for index in range(count):
        x, y, side = random.uniform(300, 400), random.uniform(250, 350), random.choice([-1, 1])
        builder = SceneBuilder()
        below = builder.add_object(support, [x, y, x + 200, y + 150])
        above = builder.add_object(thing, [x + 80, y - 40, x + 120, y + 10])
        beside = builder.add_object(animal, [x + 50 + side * 220, y + 50, x + 150 + side * 220, y + 160])
        builder.add_object(thing, [x + side * 100, 10, x + side * 100 + 40, 60])
        builder.add_relation(above, resting, below)
        builder.add_relation(beside, "to the left of" if side < 0 else "to the right of", below)
        image = ImageInfo(f"{split}-{seed}-{index}.jpg", 900, 600)
        scenes.append(builder.build(image, dataset=dataset, split=split, annotated=True))
    return scenes


def job(scenes, settings=None, recipe="photo", **fields):
    plan = read_recipe(recipe, (SMALL if recipe == "photo" else {}) | (settings or {}))
    training, validation = hold_out(scenes, plan.schedule.validation)
    return Job(plan, training, validation, statistics_of(training), **fields)


def same_weights(first, second):
    return first.weights.keys() == second.weights.keys() and all(
        first.weights[name].equal(second.weights[name]) for name in first.weights
    )
