"""Each command's result, for a reader."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rgbdet.base.errors import PartlyDone
from rgbdet.types.recordings import ExtractResult

Document = dict[str, Any]
SIMILAR_SHOWN = 10


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are names; the others are figures, aligned at the right."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            c.ljust(w) if n < left else c.rjust(w)
            for n, (c, w) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


def _cell(value: object) -> str:
    text = "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def extracted(result: ExtractResult) -> None:
    print(f"format: {result['format']}")
    for role, topic in result["topics"].items():
        print(f"{role} topic: {topic}")
    if span := result["depth_range_m"]:
        how = "registered to colour" if result["registered"] else "already in the colour view"
        print(f"depth: {span[0]:.2f} to {span[1]:.2f} m, {how}")
    for line in result["notes"]:
        print(f"note: {line}")
    print("{frames} of {recorded} frames ({with_depth} with depth) are in {out}".format_map(result))


def check(document: Document) -> None:
    splits = document["splits"]
    print(f"format: {document['format']}, {len(document['classes'])} classes")
    print(f"depth: {document['depth']['summary'] if document['depth'] else 'none in use'}\n")
    counts = ("images", "objects", "with_depth")
    header = "split", "images", "objects", "with depth"
    table(header, ([name, *map(split.get, counts)] for name, split in splits.items()))
    rows = [
        [name, *(s["per_class"].get(name, 0) for s in splits.values())]
        for name in document["classes"]
    ]
    if rows := [row for row in rows if any(row[1:])]:
        print()
        table(("class", *splits), rows)
    print()
    for line in document["notes"]:
        print(f"note: {line}")
    similar: Counter[str] = Counter()
    for problem in sorted(document["problems"], key=lambda problem: problem["severity"]):
        similar[problem["cure"]] += 1
        if similar[problem["cure"]] <= SIMILAR_SHOWN:
            print("{severity}: {file}: {cause}. {cure}".format_map(problem))
    if hidden := sum(max(0, count - SIMILAR_SHOWN) for count in similar.values()):
        print(f"... and {hidden} more like these; --json lists them all")
    print(f"problems: {len(document['problems']) or 'none'}")
    if document["contact_sheet"]:
        print(f"contact sheet: {document['contact_sheet']}")


def scores(document: Document) -> None:
    shapes = [shape for shape in ("box", "mask") if shape in document]
    columns = [document[key] for key in ("per_class", "per_class_mask") if key in document]
    rows = (
        [name, *(column[name] for column in columns)]
        for name, ap in columns[0].items()
        if ap is not None
    )
    table(("class", *(f"{shape} AP" for shape in shapes)), rows)
    keys = ("AP", "AP50", "AP75", "APs", "APm", "APl")
    print(f"\n{document['images']} images of {document['split']}")
    table(("", *keys), ([shape, *(document[shape][key] for key in keys)] for shape in shapes))
    print(
        "VOC AP at IoU {iou:g}: {AP_11_point:.2f} (11 points), "
        "{AP_all_points:.2f} (all points)".format_map(document["voc"])
    )
    if limit := document.get("max_detections"):
        capped = ", ".join(f"{shape} AP {document[shape]['AP_at_100']:.2f}" for shape in shapes)
        print(
            f"Frames are crowded, so {limit} detections count in each image and class. "
            f"COCO's limit of 100 gives {capped}."
        )
    if duplicates := document.get("near_duplicates"):
        rest = duplicates["scores"]
        aps = [f"{s} AP {_cell(rest[s]['AP'])}" for s in shapes if rest and s in rest]
        print(
            f"\n{duplicates['images']} of the {document['images']} scored images have a near "
            f"duplicate in training, such as {_cell(duplicates['names'][0])}.",
            f"Without them: {', '.join(aps)}." if rest else "None is left to score without them.",
        )
    if "run" in document:
        print(f"\nrun: {document['run']}")


def study(document: Document) -> None:
    def row(arm: Document) -> list[str]:
        seeds = " ".join(f"{ap:.1f}" for ap in arm["seed_AP"])
        verdict = "control" if arm["depth"] == "borrowed" else arm["verdict"]
        gain = [f"{arm['gain']:+.1f}", "{:+.1f} to {:+.1f}".format(*arm["interval"]), verdict]
        return [arm["name"], f"{arm['AP']:.1f}", seeds, *(gain if arm["baseline"] else [""] * 3)]

    table(("arm", "AP", "seeds", "gain", "95% interval", "verdict"), map(row, document["arms"]))
    print("", document["answer"], *document["caveats"], sep="\n")
    if advice := list(filter(None, [document["advice"], document["price"]])):
        print("", *advice, sep="\n")
    print(f"\nreport: {document['report']}")
    if document["model"]:
        print(f"use:    rgbdet predict {shlex.quote(document['model'])} YOUR_IMAGES")


def training_plan(document: Document) -> None:
    rows = ((name, str(value)) for name, value in document["recipe"].items() if value is not None)
    table(("option", "value"), rows, left=2)
    print(
        "\n{parameters:,} parameters, {trainable:,} trainable; "
        "{steps:,} steps on {frames:,} frames".format_map(document)
    )


def study_plan(document: Document) -> None:
    arms, seeds, folds = document["arms"], document["seeds"], document["folds"]
    seen = [arm["steps"] * arm["recipe"]["batch_size"] for arm in arms]

    def row(arm: Document, frames: int) -> list[object]:
        counts = f"{arm['trainable'] / 1e6:.1f}M", f"{arm['steps']:,}", f"{frames:,}"
        return [arm["slug"], *counts, arm["recipe"]["size"]]

    print(document["title"])
    table(("arm", "trainable", "steps", "frames seen", "short side"), map(row, arms, seen))
    each = f"{seeds} seeds" + f" x {folds} folds" * (folds > 1)
    print(
        f"\n{len(arms)} arms x {each} = {len(arms) * seeds * folds} runs, "
        f"{seeds * folds * sum(seen):,} frames seen in all"
    )
    if document["most_seeds"] > seeds:
        print(f"Seeds are added while the answer is open, up to {document['most_seeds']}.")
    if folds > 1:
        print("The best arm then trains once more, on all frames.")
    if controls := seeds * folds * document["controls"]:
        wanted = document["control"] == "always"
        more = f"{controls} more runs" if wanted else f"up to {controls} more, where depth helps"
        print(f"Controls take {more}.")
    if not any(arm["depth"] == "estimated" for arm in arms):
        print("With --estimator, each arm with depth has a twin on estimated depth.")


def predictions(records: Iterator[Document]) -> None:
    """A line for each object as it is found, so no column can wait for its widest cell."""
    for number, record in enumerate(records):
        image = record["image"] + (f", frame {record['frame']}" if "frame" in record else "")
        cells = [("label", "<16", record["label"]), ("score", ">5", record["score"])]
        if "track_id" in record:
            cells.append(("id", ">4", str(record["track_id"])))
        cells.append(("box", ">19", " ".join(f"{side:.0f}" for side in record["box"])))
        cells.append(("distance (m)", ">12", record["distance_m"]))
        for key, title in (("position_m", "x y z (m)"), ("robot_position_m", "robot x y z (m)")):
            if key in record:
                place = record[key] and " ".join(f"{n:.2f}" for n in record[key])
                cells.append((title, ">17", place))
        if not number:
            print(*(format(title, width) for title, width, _ in cells), " image")
        line = (format(_cell(value), width) for _, width, value in cells)
        print(*line, "", _cell(image), flush=True)


def json_list(records: Iterator[Document]) -> None:
    """One whole document, also where an error ends the records after some were given."""
    end = ""
    try:
        for record in records:
            print(",\n" if end else "[\n", json.dumps(record), end="", flush=True)
            end = "\n]\n"
        end = end or "[]\n"
    except PartlyDone:
        end = end or "[]\n"
        raise
    finally:
        print(end, end="")


def estimated(document: Document) -> None:
    print("{frames} depth files ({kind}) are in {out}".format_map(document))


def depth_scores(document: Document) -> None:
    keys = ("abs_rel", "rmse", "silog", "delta1", "delta2", "delta3", "edge_f1")
    if "abs_rel" in document:
        table(keys, [[document[key] and f"{document[key]:.3f}" for key in keys]], left=0)
        way = f"aligned by {document['alignment']}" if document["aligned"] else "scored as it is"
        print(f"\n{document['images']} images, {way}")
    if "run" in document:
        print(f"use: --estimator {shlex.quote(document['run'])} (its depth is {document['kind']})")


def exported(document: Document) -> None:
    print(f"{document['file']}: {document['bytes'] / 1e6:.0f} MB, checked against the run")
    if costs := document.get("int8"):
        rows = ([name, cost["AP"], cost["milliseconds"]] for name, cost in costs.items())
        table(("", "box AP", "ms a frame"), rows)


def cache(document: Document) -> None:
    parts = document["parts"].items()
    table(("part", "entries", "GB"), ([name, p["entries"], p["bytes"] / 1e9] for name, p in parts))
    print(f"\nin {document['folder']}, with a limit of {document['limit_bytes'] / 1e9:g} GB")
    if document["freed_bytes"]:
        print(f"cleared {document['freed_bytes'] / 1e9:.2f} GB")


def encoded(document: Document) -> None:
    print("{frames} {encoding} images are in {out}".format_map(document))
