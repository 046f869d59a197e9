"""The images, the compose file, the unit and the manifests, as far as no container is needed."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from shop import PROGRAM, ROOT, TINY_ENCODER, free_port

DOCKER = ROOT / "docker"
DOCKERFILE = (DOCKER / "Dockerfile").read_text().replace("\\\n", " ")
UNIT_TEXT = (DOCKER / "systemd/nextup.service").read_text()
UNIT = dict(re.findall(r"^(\w+)=(.*)$", UNIT_TEXT, re.MULTILINE))
KUSTOMIZATION = yaml.safe_load((DOCKER / "kubernetes/kustomization.yaml").read_text())
MANIFESTS = [DOCKER / "kubernetes" / name for name in KUSTOMIZATION["resources"]]
RESOURCES = [resource for path in MANIFESTS for resource in yaml.safe_load_all(path.read_text())]
WORKSPACE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]
SECRETS = {"NEXTUP_ADMIN_KEY": "admin", "NEXTUP_API_KEY": "api", "GRAFANA_PASSWORD": "grafana"}
MIB = 1 << 20
# What the comments beside the limits promise, and what docs/memory.md adds to a budget.
ITEMS_SIZED_FOR = 500_000
CODE_AND_KERNEL_BYTES = 100 * MIB


@dataclass
class Launch:
    """One way in which a shipped file starts the program."""

    arguments: list
    environment: dict
    budget: str
    memory_limit: str
    seconds_to_stop: int


def constant(path, name):
    """The first number or version in a constant of the Rust source."""
    return re.search(rf"const {name}:.*= \D*([\d._]+)", (ROOT / path).read_text())[1]


def in_bytes(size):
    number, unit = re.fullmatch(r"(\d+)(?:([MG])(?:iB?)?)?", size).groups()
    return int(number) * {None: 1, "M": MIB, "G": 1024 * MIB}[unit]


def instructions(stage):
    """Those of a stage of the Dockerfile and of the stages that it is based on."""
    found = re.search(rf"^FROM (\S+) AS {stage}$(.*?)(?=^FROM|\Z)", DOCKERFILE, re.M | re.S)
    own = re.findall(r"^([A-Z]+) (.*)$", found[2], re.M)
    return own if ":" in found[1] else instructions(found[1]) + own


def image_environment(stage):
    lines = [text for name, text in instructions(stage) if name == "ENV"]
    return dict(pair.split("=", 1) for line in lines for pair in shlex.split(line))


def compose(*files, secrets=SECRETS):
    command = ["docker-compose", *(f"--file={DOCKER / name}" for name in files)]
    environment = {"PATH": os.environ["PATH"]} | secrets
    command += ["config", "--format=json"]
    return json.loads(subprocess.check_output(command, env=environment))["services"]


def of_kind(kind):
    return [resource for resource in RESOURCES if resource["kind"] == kind]


def pod_of(deployment):
    [found] = [each for each in of_kind("Deployment") if each["metadata"]["name"] == deployment]
    return found["spec"]["template"]


def composed(*files):
    service = compose(*files)["nextup"]
    image = service["build"]["target"]
    environment = image_environment(image) | service["environment"]
    return Launch(
        json.loads(dict(instructions(image))["CMD"]),
        environment,
        environment["NEXTUP_MEMORY_BUDGET"],
        service["mem_limit"],
        int(service["stop_grace_period"].removesuffix("s")),
    )


def deployed(name):
    pod = pod_of(name)["spec"]
    [container] = pod["containers"]
    environment = image_environment("cuda" if container["image"].endswith("-cuda") else "cpu")
    [settings] = KUSTOMIZATION["configMapGenerator"]
    environment |= dict(literal.split("=", 1) for literal in settings["literals"])
    environment |= {variable["name"]: variable["value"] for variable in container["env"]}
    pause = container["lifecycle"]["preStop"]["sleep"]["seconds"] if "lifecycle" in container else 0
    return Launch(
        container["args"],
        environment,
        environment["NEXTUP_MEMORY_BUDGET"],
        container["resources"]["limits"]["memory"],
        pod["terminationGracePeriodSeconds"] - pause,
    )


def as_a_service():
    settings = DOCKER / "systemd/nextup.toml"
    return Launch(
        UNIT["ExecStart"].replace("/etc/nextup.toml", str(settings)).split()[1:],
        {},
        tomllib.loads(settings.read_text())["memory_budget"],
        UNIT["MemoryMax"],
        int(UNIT["TimeoutStopSec"]),
    )


LAUNCHES = {
    "systemd": as_a_service,
    "compose": lambda: composed("compose.yaml"),
    "compose with CUDA": lambda: composed("compose.yaml", "compose.cuda.yaml"),
    "replica": lambda: deployed("nextup"),
    "worker": lambda: deployed("nextup-worker"),
}


@pytest.fixture(scope="module", params=LAUNCHES)
def launch(request):
    return LAUNCHES[request.param]()


@pytest.fixture(scope="module")
def plan(shared_shop):
    """For the default model at fp32, as a GPU runs it, under the budget of a replica."""
    settings = ["--precision", "fp32", "--memory-budget", deployed("nextup").budget]
    return json.loads(shared_shop.run("plan", "--json", "--item-count", ITEMS_SIZED_FOR, *settings))


def test_the_program_takes_the_command_and_the_settings(shop, launch):
    flags = set(re.findall(r"--[a-z-]+", shop.run(launch.arguments[0], "--help")))
    assert {word for word in launch.arguments if word.startswith("--")} <= flags
    variables = {"NEXTUP_" + flag[2:].upper().replace("-", "_") for flag in flags}
    settings = {name: text for name, text in launch.environment.items() if "NEXTUP_" in name}
    assert settings.keys() <= variables | SECRETS.keys()
    # Settings follow any command, and this one does no more than read them.
    shop.environment |= settings
    assert shop.run("completions", "bash", *launch.arguments[1:])


def test_the_limit_leaves_the_budget_and_two_working_sets(launch, plan):
    wanted = in_bytes(launch.budget) + CODE_AND_KERNEL_BYTES + 2 * plan["working_set_bytes"]
    assert in_bytes(launch.memory_limit) >= wanted


def test_the_budget_holds_the_default_model(launch, plan):
    wanted = plan["smallest_budget_bytes"]
    if launch.environment.get("NEXTUP_DEVICE") == "cuda":
        libraries = int(constant("model/src/runtime/limits.rs", "CUDA_HOST_BYTES")) * MIB
        wanted += libraries * plan["memory"]["budget_bytes"] / plan["memory"]["job"]["total_bytes"]
    assert in_bytes(launch.budget) >= wanted


def test_there_is_time_to_answer_the_requests_in_flight(launch):
    assert launch.seconds_to_stop > int(constant("server/src/cli/serve/mod.rs", "TIME_TO_DRAIN"))


def test_the_health_check_passes_and_a_server_with_no_index_is_alive_but_not_ready(shop):
    address = f"127.0.0.1:{free_port()}"
    command = dict(instructions("cpu"))["HEALTHCHECK"].partition(" CMD ")[2]
    environment = {"PATH": os.environ["PATH"], "NEXTUP_LISTEN": address}
    server = shop.serve("--listen", address, *TINY_ENCODER)
    assert subprocess.run(["sh", "-c", command], env=environment).returncode == 0

    [container] = pod_of("nextup")["spec"]["containers"]
    probes = [container[f"{name}Probe"] for name in ["startup", "liveness", "readiness"]]
    assert [server.call("GET", probe["httpGet"]["path"])[0] for probe in probes] == [200, 200, 503]

    server.process.terminate()
    server.process.wait()
    assert subprocess.run(["sh", "-c", command], env=environment).returncode != 0


def test_the_versions_are_those_of_the_source():
    runtime = constant("model/src/runtime/install.rs", "VERSION")
    cuda = int(constant("model/src/runtime/gpu.rs", "WHEEL_CUDA_VERSION")) // 1000
    assert re.findall(r"^ARG ONNX_RUNTIME=(.*)", DOCKERFILE, re.M) == [runtime]
    assert image_environment("cuda")["NVIDIA_REQUIRE_CUDA"] == f"cuda>={cuda}.0"
    assert f"FROM rust:{WORKSPACE['package']['rust-version']}-" in DOCKERFILE
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert wheel["dependencies"] == [f"onnxruntime=={runtime}"]
    release = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["env"]
    assert release["RUST_VERSION"] == WORKSPACE["package"]["rust-version"]
    assert f"maturin=={release['MATURIN_VERSION']}\n" in (ROOT / ".ci/requirements.txt").read_text()
    files = [DOCKER / "Dockerfile", *DOCKER.rglob("*.yaml"), ROOT / "docs/operations.md"]
    tags = {tag for path in files for tag in re.findall(r" nextup:(\d+\.[\d.]+)", path.read_text())}
    assert tags == {WORKSPACE["package"]["version"]}


def test_the_cuda_image_can_load_the_libraries_that_the_program_would_preload():
    source = (ROOT / "model/src/runtime/cuda.rs").read_text()
    folders = {f"/opt/onnxruntime/nvidia/{path}" for path in re.findall(r'"(\w+/lib)/lib', source)}
    assert folders and folders <= set(image_environment("cuda")["LD_LIBRARY_PATH"].split(":"))


def test_the_build_context_has_what_is_copied_and_compiled(tmp_path):
    patterns = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.M)
    assert patterns[0] == "*"
    for path in [pattern.removeprefix("!") for pattern in patterns[1:]]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / path).is_dir() else shutil.copy)(ROOT / path, tmp_path / path)

    copied = [tmp_path / path for path in re.findall(r"^COPY (?!--from)(\S+)", DOCKERFILE, re.M)]
    embedded = [
        (source.parent if macro.endswith(("str", "bytes")) else tmp_path) / path
        for source in tmp_path.rglob("*.rs")
        for macro, path in re.findall(
            r'(include_\w+|migrate)!\(\s*"(?:\$CARGO_MANIFEST_DIR/)?(.+?)"', source.read_text()
        )
    ]
    assert copied and embedded
    assert [path for path in copied + embedded if not path.exists()] == []
    command = ["cargo", "metadata", "--no-deps", "--offline", "--format-version=1"]
    members = json.loads(subprocess.check_output(command, cwd=tmp_path))["packages"]
    assert len(members) == len(WORKSPACE["members"]) + 1


def test_compose_listens_on_loopback_and_its_parts_find_each_other():
    services = compose("compose.yaml")
    ports = {name: port for name, service in services.items() for port in service["ports"]}
    assert {port["host_ip"] for port in ports.values()} == {"127.0.0.1"}
    mounts = [volume for service in services.values() for volume in service["volumes"]]
    assert all(Path(mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")

    def read(path):
        return yaml.safe_load((DOCKER / path).read_text())

    port = ports["nextup"]["target"]
    assert image_environment("cpu")["NEXTUP_LISTEN"] == f"0.0.0.0:{port}"
    [job] = read("prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"nextup:{port}"]}]
    [source] = read("grafana/provisioning/datasources/prometheus.yaml")["datasources"]
    assert source["url"] == f"http://prometheus:{ports['prometheus']['target']}"
    [provider] = read("grafana/provisioning/dashboards/nextup.yaml")["providers"]
    folders = {mount["target"]: mount["source"] for mount in services["grafana"]["volumes"]}
    assert Path(folders[provider["options"]["path"]], "nextup.json").is_file()


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_for_a_secret(missing, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        compose("compose.yaml", secrets=SECRETS | {missing: ""})
    assert missing in capfd.readouterr().err


def test_systemd_accepts_the_unit_and_finds_it_confined(tmp_path):
    unit = tmp_path / "nextup.service"
    unit.write_text(UNIT_TEXT.replace("/usr/local/bin/nextup", str(PROGRAM)))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    # An unknown key is only a warning.
    assert verified.returncode == 0 and "nextup" not in verified.stderr, verified.stderr
    security = ["systemd-analyze", "security", "--offline=true", "--threshold=20", unit]
    subprocess.run(security, check=True)


@pytest.mark.parametrize("version", ["1.33", "1.37"])
def test_the_manifests_match_the_schemas(version):
    command = [sys.executable, "-m", "kubernetes_validate", "--strict", "-k", version, *MANIFESTS]
    report = subprocess.check_output(command, text=True)
    assert report.count("passed for resource") == len(RESOURCES)
    assert {*MANIFESTS} == {*DOCKER.glob("kubernetes/*")} - {
        DOCKER / "kubernetes/kustomization.yaml"
    }


def test_services_and_scaling_select_the_replicas_and_not_the_worker():
    [budget], [scaler] = of_kind("PodDisruptionBudget"), of_kind("HorizontalPodAutoscaler")
    selectors = [service["spec"]["selector"] for service in of_kind("Service")]
    for selector in [*selectors, budget["spec"]["selector"]["matchLabels"]]:
        assert selector.items() <= pod_of("nextup")["metadata"]["labels"].items()
        assert not selector.items() <= pod_of("nextup-worker")["metadata"]["labels"].items()
    [container] = pod_of(scaler["spec"]["scaleTargetRef"]["name"])["spec"]["containers"]
    assert container["args"] == ["serve", "--no-worker"]
    [port] = container["ports"]
    assert image_environment("cpu")["NEXTUP_LISTEN"] == f"0.0.0.0:{port['containerPort']}"
    assert {each["spec"]["ports"][0]["targetPort"] for each in of_kind("Service")} == {port["name"]}


@pytest.mark.parametrize("name", ["nextup", "nextup-worker"])
def test_a_pod_runs_as_the_images_user_with_its_data_dir_on_enough_disk(name, plan):
    pod, image = pod_of(name)["spec"], dict(instructions("base"))
    assert image["USER"] == "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
    [container] = pod["containers"]
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    assert Path(deployed(name).environment["NEXTUP_DATA_DIR"]).is_relative_to(image["VOLUME"])
    [volume] = [
        each["emptyDir"] for each in pod["volumes"] if each["name"] == mounts[image["VOLUME"]]
    ]
    assert "medium" not in volume
    assert in_bytes(volume["sizeLimit"]) >= plan["disk"]["total_bytes"]
