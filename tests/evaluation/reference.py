"""Both protocols in plain loops, straight from their definitions."""

from collections import Counter
from statistics import mean


def iou(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    shared = max(width, 0) * max(height, 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def around(a, b):
    return [min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])]


def row(objects, subject, predicate, target):
    names = objects.labels[subject], predicate, objects.labels[target]
    return names, objects.boxes[subject].tolist(), objects.boxes[target].tolist()


def truth_rows(scene):
    relations = scene.relations
    edges = zip(relations.pairs, relations.predicates, relations.counts, strict=True)
    return [row(scene.objects, s, predicate, o) for (s, o), predicate, count in edges for _ in range(count)]


def top(scored, per_pair, limit):
    """`scored` holds (score, subject, predicate, object)."""
    on_pair, kept = Counter(), []
    for _, subject, predicate, target in sorted(scored, key=lambda each: -each[0]):
        on_pair[subject, target] += 1
        if per_pair is None or on_pair[subject, target] <= per_pair:
            kept.append((subject, predicate, target))
    return kept[:limit]


def overlap(task, guess, truth):
    if guess[0] != truth[0]:
        return 0
    if task == "phrase":
        return iou(around(*guess[1:]), around(*truth[1:]))
    if task == "sgdet":
        guess, truth = ([None, *([a, b, c + 1, d + 1] for a, b, c, d in one[1:])] for one in (guess, truth))
    return min(iou(guess[1], truth[1]), iou(guess[2], truth[2]))


def found(task, truths, guesses):
    if task == "sgdet":
        return [any(overlap(task, guess, truth) >= 0.5 for guess in guesses) for truth in truths]
    taken = [False] * len(truths)
    for guess in guesses:
        free = [0 if taken[i] else overlap(task, guess, truth) for i, truth in enumerate(truths)]
        if max(free, default=0) >= 0.5:
            taken[free.index(max(free))] = True
    return taken


def recall(task, images, counts=lambda names: True):
    """`images` holds, for each, its truth rows and whether each was found. None if no row counts."""
    kept = [[hit for truth, hit in zip(*image, strict=True) if counts(truth[0])] for image in images]
    if not (kept := [hits for hits in kept if hits]):
        return None
    return 100 * (mean(map(mean, kept)) if task == "sgdet" else mean(hit for hits in kept for hit in hits))
