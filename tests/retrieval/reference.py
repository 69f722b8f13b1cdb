"""A plain matcher on networkx graphs: every binding of every image, by brute force."""

import math
from itertools import permutations, product

import networkx as nx

from sgplatform.scene import layers


def graph_of(scenes, dataset=None, source=None):
    """One node a thing, with the best score of each fact. `scenes` are one image's, one a dataset."""
    scenes = sorted(scenes, key=lambda scene: scene.dataset)
    parts = [*map(layers.human_layer, scenes), layers.predicted_layer(scenes[0])]
    graph = nx.MultiDiGraph()
    for part, things in zip(parts, layers.match_things(parts), strict=True):
        human = part is not parts[-1] or part.objects.is_human.any()
        if source not in (None, "human" if human else "predicted") or (
            human and dataset not in (None, part.dataset)
        ):
            continue
        for thing, label, score in zip(things, part.objects.labels, part.objects.scores, strict=True):
            known = graph.nodes.get(thing, {"score": 0, "attributes": {}})
            graph.add_node(
                thing, label=label, score=max(score, known["score"]), attributes=known["attributes"]
            )
        for (s, o), name, score in zip(
            part.relations.pairs, part.relations.predicates, part.relations.scores, strict=True
        ):
            known = graph.get_edge_data(things[s], things[o], name, {"score": 0})
            graph.add_edge(things[s], things[o], name, score=max(score, known["score"]))
        for row, name, score in zip(
            part.attributes.owners, part.attributes.names, part.attributes.scores, strict=True
        ):
            known = graph.nodes[things[row]]["attributes"]
            known[name] = max(score, known.get(name, 0))
        for thing, box in zip(things, part.objects.boxes.tolist(), strict=True):
            graph.nodes[thing].setdefault("boxes", []).append(box)
    return graph


def positions(a, b):
    """Those that box `a` has to box `b`."""
    (ax, ay, aw, ah), (bx, by, bw, bh) = (((x + X) / 2, (y + Y) / 2, X - x, Y - y) for x, y, X, Y in (a, b))

    def inside(inner, outer, w, h):
        sticking_out = outer[0] - inner[0], outer[1] - inner[1], inner[2] - outer[2], inner[3] - outer[3]
        return all(out < side * 0.1 for out, side in zip(sticking_out, (w, h, w, h), strict=True))

    near = max(2 * abs(ax - bx) / (aw + bw), 2 * abs(ay - by) / (ah + bh)) < 1.5
    holds = {
        "@left": bx - ax > min(aw, bw) / 2,
        "@right": ax - bx > min(aw, bw) / 2,
        "@above": by - ay > min(ah, bh) / 2,
        "@below": ay - by > min(ah, bh) / 2,
        "@inside": inside(a, b, aw, ah) and aw * ah < bw * bh,
        "@around": inside(b, a, bw, bh) and aw * ah > bw * bh,
        "@near": near,
        "@far": not near,
        "@smaller": aw * ah < bw * bh,
        "@larger": aw * ah > bw * bh,
    }
    return {name for name in holds if holds[name]}


def _bindings(graph, variables, taken=()):
    for things in permutations(set(graph) - set(taken), len(variables)):
        pairs = zip(variables, things, strict=True)
        if all(not v.labels or graph.nodes[thing]["label"] in v.labels for v, thing in pairs):
            yield dict(zip(variables, things, strict=True))


def _score(graph, clause, binding, about=None):
    """The product of the facts whose variables are bound, or None if one does not hold."""

    def due(*variables):
        return set(variables) <= set(binding) and (about is None or about in variables)

    options = [[graph.nodes[binding[v]]["score"]] for v in clause.variables if due(v)]
    for fact in clause.relations:
        s, names, o = fact
        if due(s, o) and fact.position:
            pairs = product(*(graph.nodes[binding[end]]["boxes"] for end in (s, o)))
            options.append([1.0 for pair in pairs if fact.position in positions(*pair)])
        elif due(s, o):
            edges = graph.get_edge_data(binding[s], binding[o], default={})
            options.append([edge["score"] for name, edge in edges.items() if not names or name in names])
    for owner, names in clause.attributes:
        if due(owner):
            held = graph.nodes[binding[owner]]["attributes"]
            options.append([held[name] for name in names if name in held])
    return math.prod(map(max, options)) if all(options) else None


def _excluded(graph, pattern, binding, about=None):
    shared = set(pattern.required.variables)
    for clause in pattern.exclusions:
        if next((v for v in clause.variables if v.counted and v in shared), None) == about:
            local = [v for v in clause.variables if v not in shared]
            ways = sum(
                _score(graph, clause, binding | more) is not None
                for more in _bindings(graph, local, binding.values())
            )
            counted = next((v for v in local if v.counted), None)
            if _enough(counted, ways) if counted else ways:
                return True
    return False


def _enough(variable, count):
    return count == variable.count if variable.exactly else count >= variable.count


def best_score(graph, pattern):
    required, scores = pattern.required, []
    for binding in _bindings(graph, [v for v in required.variables if not v.counted]):
        score = _score(graph, required, binding)
        if score is None or _excluded(graph, pattern, binding):
            continue
        for variable in (v for v in required.variables if v.counted):
            members = [binding | one for one in _bindings(graph, [variable], binding.values())]
            shares = [
                _score(graph, required, one, variable)
                for one in members
                if not _excluded(graph, pattern, one, variable)
            ]
            shares = sorted((share for share in shares if share is not None), reverse=True)
            if not _enough(variable, len(shares)):
                break
            score *= math.prod(shares[: variable.count])
        else:
            scores.append(round(float(score), 12))
    return max(scores, default=None)


def expected_rows(scenes_by_image, pattern, dataset=None, split=None, source=None, min_score=0, limit=None):
    rows = []
    for image, scenes in scenes_by_image.items():
        if any(dataset in (None, scene.dataset) and split in (None, scene.split) for scene in scenes):
            score = best_score(graph_of(scenes, dataset, source), pattern)
            if score is not None and score >= min_score:
                rows.append((image, score))
    return sorted(rows, key=lambda row: (-row[1], row[0]))[:limit]
