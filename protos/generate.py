"""Writes the Python stubs, the descriptor set and the OpenAPI documents into the folder given."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import grpc_tools
from google.api import annotations_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc
from servicer_types import stub_file

PROTOS = Path(__file__).parent


def compile_protos(*arguments: str) -> None:
    includes = [
        PROTOS,
        Path(annotations_pb2.__file__).parents[2],
        Path(grpc_tools.__file__).parent / "_proto",
    ]
    sources = sorted(str(path.relative_to(PROTOS)) for path in PROTOS.glob("sendy/**/*.proto"))
    if protoc.main(["protoc", *(f"-I{path}" for path in includes), *arguments, *sources]):
        sys.exit(1)


def generate(out: Path) -> None:
    package = out / "sendy"
    shutil.rmtree(package, ignore_errors=True)
    package.mkdir(parents=True)
    plugins = Path(sysconfig.get_path("scripts"))
    compile_protos(
        *(f"--plugin={plugins / name}" for name in ("protoc-gen-mypy", "protoc-gen-mypy_grpc")),
        f"--python_out={out}",
        f"--grpc_python_out={out}",
        f"--mypy_out=quiet:{out}",
        f"--mypy_grpc_out=quiet,only_async:{out}",
    )
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__init__.py").touch()
    (package / "py.typed").touch()

    # Envoy needs the error details to turn a gRPC status into a body.
    path = package / "descriptors.binpb"
    compile_protos(
        f"--descriptor_set_out={path}",
        "--include_imports",
        "--include_source_info",
        "google/rpc/error_details.proto",
    )
    descriptors = FileDescriptorSet.FromString(path.read_bytes())
    for file in descriptors.file:
        if not file.name.startswith("sendy/"):
            file.ClearField("source_code_info")
    path.write_bytes(descriptors.SerializeToString(deterministic=True))
    (package / "servicers.pyi").write_text(stub_file(descriptors))
    # In a process of its own, which imports the code that was just written.
    environment = os.environ | {"PYTHONPATH": f"{out}{os.pathsep}{PROTOS}"}
    subprocess.run([sys.executable, "-m", "openapi", package], env=environment, check=True)


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
