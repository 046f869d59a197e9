#!/usr/bin/env python3
"""Writes the types of both clients from the OpenAPI document of the program.

    clients/generate.py

The program is target/debug/nextup, or NEXTUP_PROGRAM. Each file starts with a hash of the schemas,
this script and its own text. So a test can tell that it is out of date without the generators.
"""

import copy
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

CLIENTS = Path(__file__).resolve().parent
PYTHON_TYPES = CLIENTS / "python/src/nextup/types.py"
TYPESCRIPT_TYPES = CLIENTS / "typescript/src/schema.ts"
TYPESCRIPT_GENERATOR = CLIENTS / "typescript/generator/index.js"
PYTHON_GENERATOR = ["datamodel-code-generator==0.118.0", "ruff==0.17.8"]
PYTHON_OPTIONS = [
    *("--input-file-type", "openapi", "--output-model-type", "typing.TypedDict"),
    *("--target-python-version", "3.10", "--enum-field-as-literal", "all", "--no-formatters"),
    *("--use-schema-description", "--use-field-description", "--use-single-line-docstring"),
    *("--no-use-closed-typed-dict", "--strict-nullable", "--use-generic-container-types"),
    *("--import-overrides", '{"NotRequired": "nextup._compat"}'),
    *("--custom-file-header", '# ruff: noqa: E501\n"""The requests and answers of the API."""'),
    "--disable-future-imports",
]

Json = dict[str, Any]


def named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def schemas_of(document: Json) -> Json:
    """The document's schemas, made exact where the server declares any object or any value."""
    schemas: Json = copy.deepcopy(document["components"]["schemas"])
    schemas["Batch"]["properties"]["requests"]["items"] = named("RecommendRequest")
    schemas["SearchResult"]["properties"]["items"]["items"] = named("Item")
    schemas["SavedPlacement"]["allOf"][0] = named("PlacementDefinition")
    schemas["ArmReport"]["allOf"][0] = named("Arm")
    for name in ("PlacementDefinition", "PlacementEdit", "Arm"):
        schemas[name]["properties"]["request"] = named("RecommendRequest")
    # In an answer, a field with a default is always there.
    report = schemas["Report"]
    report["required"] = [name for name, part in report["properties"].items() if "default" in part]
    return schemas


def as_document(schemas: Json) -> str:
    info = {"title": "Nextup", "version": "1"}
    return json.dumps(
        {"openapi": "3.1.0", "info": info, "paths": {}, "components": {"schemas": schemas}}
    )


def python_types(schemas: Json) -> str:
    tools = CLIENTS.parent / "target/python-generator"
    if not (tools / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", tools], check=True)
    subprocess.run([tools / "bin/pip", "install", "--quiet", *PYTHON_GENERATOR], check=True)
    time = {"type": "string", "format": "date-time"}
    schemas = schemas | {
        # A TypedDict cannot have further keys before Python 3.15. This gives a Mapping.
        "Item": {"oneOf": [{"type": "object"}]},
        "Time": {"oneOf": [*schemas["Time"]["oneOf"], time | {"customTypePath": "datetime.date"}]},
    }
    text = pipe([tools / "bin/datamodel-codegen", *PYTHON_OPTIONS], as_document(schemas))
    name = ("--stdin-filename", PYTHON_TYPES)
    text = pipe([tools / "bin/ruff", "check", "--quiet", "--fix", *name], text)
    return pipe([tools / "bin/ruff", "format", *name], text)


def typescript_types(schemas: Json) -> str:
    install = ["npm", "install", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=TYPESCRIPT_GENERATOR.parent, check=True)
    return pipe(["node", TYPESCRIPT_GENERATOR], as_document(schemas))


def pipe(command: list[str | Path], text: str) -> str:
    return subprocess.check_output(command, input=text, encoding="utf-8")


def stamped(file: Path, schemas: Json, text: str) -> str:
    sources = [path.read_text("utf-8") for path in (Path(__file__), TYPESCRIPT_GENERATOR)]
    digest = hashlib.sha256(json.dumps([schemas, sources, text]).encode()).hexdigest()
    comment = "#" if file.suffix == ".py" else "//"
    return f"{comment} Written by clients/generate.py. Do not edit. Hash: {digest[:32]}\n{text}"


def outdated(document: Json) -> list[Path]:
    """The files that were not generated from this document, or were changed since."""

    def is_current(file: Path) -> bool:
        text = file.read_text("utf-8")
        return text == stamped(file, schemas_of(document), text.partition("\n")[2])

    return [file for file in (PYTHON_TYPES, TYPESCRIPT_TYPES) if not is_current(file)]


def served_document() -> Json:
    program = os.environ.get("NEXTUP_PROGRAM", CLIENTS.parent / "target/debug/nextup")
    settings = {name: text for name, text in os.environ.items() if not name.startswith("NEXTUP_")}
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "serve", "--json", "--no-worker", "--listen", "127.0.0.1:0"]
        # With no model named, it would fetch the default one.
        command += ["--data-dir", folder, "--pooling", "mean", "--max-tokens", "16"]
        command += ["--model", CLIENTS.parent / "tests/fixtures/tiny-encoder"]
        with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                url = json.loads(server.stdout.readline())["url"]
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with direct.open(f"{url}/openapi.json", timeout=60) as answer:
                    document: Json = json.load(answer)
                    return document
            finally:
                server.kill()


def main() -> None:
    schemas = schemas_of(served_document())
    for file, generate in [(PYTHON_TYPES, python_types), (TYPESCRIPT_TYPES, typescript_types)]:
        file.write_text(stamped(file, schemas, generate(schemas)), "utf-8")


if __name__ == "__main__":
    main()
