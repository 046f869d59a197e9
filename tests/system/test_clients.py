"""Builds each client, installs it outside the checkout, and runs its tests against one server."""

import json
import re
import runpy
import shutil
import subprocess
import sys
import tomllib

import pytest
from shop import DIRECT, ROOT, TINY_ENCODER

CLIENTS = ROOT / "clients"
TYPESCRIPT = CLIENTS / "typescript"
TYPES = runpy.run_path(str(CLIENTS / "generate.py"))
# The script for pages, and the routes that it calls.
FOR_BROWSERS = ("/nextup.js", "/v1/public/")


@pytest.fixture(scope="module")
def server(shared_shop):
    """It has no worker, so a job that a test queues stays queued."""
    items = [{"id": f"mug-{n}", "title": "blue thing", "price": n} for n in range(1, 13)]
    shared_shop.run("import", "items", shared_shop.write_lines("items.jsonl", items))
    for label in ("python", "typescript", "first"):
        shared_shop.run("reindex", "--label", label, *TINY_ENCODER)
    return shared_shop.serve("--no-worker").ready()


@pytest.fixture(scope="module")
def document(server):
    return server.ok("GET", "/openapi.json")


@pytest.fixture(scope="module")
def environment(shared_shop, server):
    command = [sys.executable, CLIENTS / "fault_proxy.py", server.url.rpartition(":")[2]]
    proxy = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    shared_shop.processes.append(proxy)
    urls = {"SERVER_URL": server.url, "PROXY_URL": proxy.stdout.readline().strip()}
    return shared_shop.environment | urls


@pytest.fixture(scope="module")
def python_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    build = [
        sys.executable,
        "-c",
        "import sys, flit_core.buildapi as b; b.build_wheel(sys.argv[1])",
    ]
    subprocess.run([*build, folder], cwd=CLIENTS / "python", check=True)
    # With no index, a dependency would fail it.
    install = ["install", "--quiet", "--no-index", "--disable-pip-version-check", "--no-compile"]
    pip = [sys.executable, "-m", "pip", *install, "--target", folder, *folder.glob("*.whl")]
    subprocess.run(pip, check=True)
    shutil.copytree(CLIENTS / "python/tests", folder / "tests")
    return folder


@pytest.fixture(scope="module")
def node_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    subprocess.run(["npm", "pack", "--pack-destination", folder], cwd=TYPESCRIPT, check=True)
    (folder / "package.json").write_text('{"type": "module"}')
    install = ["npm", "install", "--offline", "--no-audit", "--no-fund", *folder.glob("*.tgz")]
    subprocess.run(install, cwd=folder, check=True)
    shutil.copytree(TYPESCRIPT / "test", folder / "test")
    return folder


def operations_not_called(document, environment, tour):
    with DIRECT.open(f"{environment['PROXY_URL']}/{tour}") as answer:
        called = {
            f"{call['method']} {call['path'].partition('?')[0]}" for call in json.load(answer)
        }
    operations = [
        f"{method.upper()} {path}"
        for path, methods in document["paths"].items()
        for method in methods
        if not path.startswith(FOR_BROWSERS)
    ]
    return [
        operation
        for operation in operations
        if not any(re.fullmatch(re.sub(r"{\w+}", "[^/]+", operation), call) for call in called)
    ]


def example(heading, server):
    """The code under a heading of the manual's page, and what the page says that it prints."""
    section = (ROOT / "docs/clients.md").read_text().partition(f"\n## {heading}\n")[2]
    code, printed = re.findall(r"^```(?!sh)\w+\n(.*?)^```$", section, re.M | re.S)[:2]
    return code.replace("http://127.0.0.1:8080", server.url), printed


def test_the_types_are_those_of_the_openapi_document(document):
    assert TYPES["outdated"](document) == [], "run clients/generate.py"


def test_a_changed_field_outdates_both_types(document):
    changed = json.loads(json.dumps(document).replace('"exclude_seen"', '"without_seen"'))
    assert len(TYPES["outdated"](changed)) == 2


def test_the_clients_have_the_version_of_the_server(document):
    python = tomllib.loads((CLIENTS / "python/pyproject.toml").read_text())["project"]
    typescript = json.loads((TYPESCRIPT / "package.json").read_text())
    assert python["version"] == typescript["version"] == document["info"]["version"]


def test_the_python_client(python_project, environment, document):
    command = [sys.executable, "-m", "pytest", "--quiet", "--disable-plugin-autoload", "tests"]
    subprocess.run(command, cwd=python_project, env=environment, check=True, timeout=300)
    assert operations_not_called(document, environment, "python-tour") == []


def test_the_typescript_client(node_project, environment, document):
    command = ["node", "--test", *(node_project / "test").glob("*.test.js")]
    subprocess.run(command, cwd=node_project, env=environment, check=True, timeout=300)
    assert operations_not_called(document, environment, "typescript-tour") == []


def test_a_purchase_with_a_random_id_matches_its_import(python_project, server, shared_shop):
    line = {"user": "cy", "item": "mug-1", "type": "purchase", "basket": "order-17"}
    code = f"import nextup; nextup.Client({server.url!r}).add_events({line})"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=python_project, check=True)
    orders = shared_shop.write_lines("orders.jsonl", [line | {"time": "2026-01-31T09:30:00Z"}])
    shared_shop.run("import", "events", orders)
    [event] = server.ok("GET", "/v1/users/cy")["events"]
    assert event["id"].startswith("nextup-")


def test_the_python_example_needs_no_other_package(python_project, environment, server):
    code, printed = example("Python", server)
    options = {"cwd": python_project, "env": environment, "text": True}
    assert subprocess.check_output([sys.executable, "-S", "-c", code], **options) == printed
    assert (python_project / "nextup/py.typed").exists()


def test_the_typescript_example_compiles_and_mistakes_do_not(node_project, environment, server):
    code, printed = example("TypeScript", server)
    (node_project / "example.ts").write_text(code)
    tools = TYPESCRIPT / "node_modules"
    compile = [tools / ".bin/tsc", "--strict", "--skipLibCheck", "--module", "node16"]
    compile += ["--lib", "es2022", "--typeRoots", tools / "@types", "--types", "node"]
    subprocess.run([*compile, "example.ts", "test/types.ts"], cwd=node_project, check=True)
    options = {"cwd": node_project, "env": environment, "text": True}
    assert subprocess.check_output(["node", "example.js"], **options) == printed
