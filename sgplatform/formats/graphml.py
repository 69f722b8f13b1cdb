"""Scenes as networkx graphs, and as one GraphML file."""

import json
import math
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
from networkx.readwrite.graphml import GraphMLWriter

from sgplatform.errors import InputError
from sgplatform.scene import SceneGraph

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_networkx(scene: SceneGraph) -> nx.MultiDiGraph:
    """Node i is object i, and the edge with key j is relation j. The image is described in `graph.graph`."""
    image, objects, relations = scene.image, scene.objects, scene.relations
    graph = nx.MultiDiGraph(
        image=scene.id,
        name=image.name,
        width=image.width,
        height=image.height,
        dataset=scene.dataset,
        partly_labelled=scene.partly_labelled,
    )
    graph.graph |= {key: value for key, value in (("split", scene.split), ("uri", image.uri)) if value}
    for row, ((x1, y1, x2, y2), label, score, source, crowd) in enumerate(objects.rows()):
        graph.add_node(
            row,
            label=label,
            x1=x1,
            y1=y1,
            x2=x2,
            y2=y2,
            score=score,
            source=source,
            crowd=crowd,
            attributes=[],
        )
    for owner, name, *_ in scene.attributes.rows():
        graph.nodes[owner]["attributes"].append(name)
    for row, (pair, predicate, score, source, salience, count) in enumerate(relations.rows()):
        known = {} if math.isnan(salience) else {"salience": salience}
        graph.add_edge(*pair, row, predicate=predicate, score=score, source=source, count=count, **known)
    return graph


def write(scenes: Iterable[SceneGraph], path: Path) -> None:
    """One graph, in which each object says what image it is from.

    networkx would hold all of it in memory, so it gets a scene at a time, and the keys it collects go first.
    """
    writer = GraphMLWriter()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as body:
        for number, scene in enumerate(scenes):
            writer.add_graph_element(_as_part(to_networkx(scene), f"s{number}"))
            writer.xml.remove(part := writer.xml[-1])
            writer.attributes.clear()
            if len(part):
                text = ElementTree.tostring(part, "unicode")
                if found := NOT_XML.search(text):
                    raise InputError(f"{scene.image.name!r}: XML cannot hold the character {found[0]!r}")
                body.write(text[text.index(">") + 1 : text.rindex("<")] + "\n")
        ElementTree.SubElement(writer.xml, "graph", edgedefault="directed").text = "\n"
        start, end, rest = ElementTree.tostring(writer.xml, "unicode").rpartition("</graph>")
        body.seek(0)
        with path.open("w", encoding="utf-8") as file:
            file.write(f'<?xml version="1.0" encoding="utf-8"?>\n{start}')
            shutil.copyfileobj(body, file)
            file.write(f"{end}{rest}\n")


def _as_part(graph: nx.MultiDiGraph, prefix: str) -> nx.MultiDiGraph:
    """With ids that no other scene has, and only the plain values that GraphML takes."""
    image = {"image": graph.graph["image"], "image_name": graph.graph["name"]}
    image |= {key: graph.graph[key] for key in ("dataset", "split", "partly_labelled") if key in graph.graph}
    part = nx.MultiDiGraph()
    for row, node in graph.nodes.items():
        node["attributes"] = json.dumps(node["attributes"], ensure_ascii=False)
        part.add_node(f"{prefix}o{row}", **node, **image)
    for subject, target, row, edge in graph.edges(keys=True, data=True):
        part.add_edge(f"{prefix}o{subject}", f"{prefix}o{target}", f"{prefix}r{row}", **edge)
    return part
