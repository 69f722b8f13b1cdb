"""GQA (Hudson and Manning 2019): `{image id: {width, height, objects: {id: object}}}`."""

from collections.abc import Iterator

from sgplatform.formats import files, records
from sgplatform.formats.read_context import ReadContext, image_fields
from sgplatform.formats.record_builder import RecordBuilder, corners, id_text


def read(reading: ReadContext) -> Iterator[RecordBuilder]:
    for image_id, graph in files.json_members(reading.path):
        with reading.record(place := reading.place(f"image {image_id}")):
            objects = graph["objects"].items()
            draft = RecordBuilder(reading, place, records.name_from_id(image_id), image_fields(graph))
            for key, row in objects:
                draft.add_object(key, row["name"], corners(row["x"], row["y"], row["w"], row["h"]))
                draft.add_attributes_of(key, row)
            for key, row in objects:
                relations = row.get("relations") or ()
                # GQA's files hold a list here, and its web page shows an object.
                for relation in relations.values() if isinstance(relations, dict) else relations:
                    draft.add_relation(key, relation["name"], id_text(relation["object"]))
            yield draft
