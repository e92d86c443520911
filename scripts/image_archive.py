"""Packs a directory as a container image: image_archive.py DIRECTORY NAME:TAG OUT.tar ENTRYPOINT...

The archive is an OCI layout that also has Docker's manifest, so ctr, podman, docker, kind and skopeo all load it.
The same files give the same bytes.
"""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
from typing import Any

MEDIA = "application/vnd.oci.image"


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def layer_of(directory: str) -> bytes:
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.add(directory, ".", filter=anonymous)
    return layer.getvalue()


def image_files(directory: str, name: str, entrypoint: list[str]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}

    def path_of(blob: dict[str, Any]) -> str:
        return "blobs/" + str(blob["digest"]).replace(":", "/")

    def add_blob(kind: str, content: bytes) -> dict[str, Any]:
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        blob = {"mediaType": f"{MEDIA}.{kind}", "digest": digest, "size": len(content)}
        files[path_of(blob)] = content
        return blob

    layer = add_blob("layer.v1.tar", layer_of(directory))
    settings = {
        "architecture": subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip(),
        "os": "linux",
        "config": {"Entrypoint": entrypoint, "Env": ["PATH=/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    config = add_blob("config.v1+json", json.dumps(settings).encode())
    parts = {"schemaVersion": 2, "mediaType": f"{MEDIA}.manifest.v1+json", "config": config, "layers": [layer]}
    manifest = add_blob("manifest.v1+json", json.dumps(parts).encode())
    manifest["annotations"] = {
        "io.containerd.image.name": name,
        "org.opencontainers.image.ref.name": name.rpartition(":")[2],
    }
    documents = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2, "manifests": [manifest]},
        "manifest.json": [{"Config": path_of(config), "RepoTags": [name], "Layers": [path_of(layer)]}],
    }
    return files | {path: json.dumps(document).encode() for path, document in documents.items()}


def main(directory: str, name: str, output: str, *entrypoint: str) -> None:
    with tarfile.open(output, "w") as archive:
        for path, content in image_files(directory, name, list(entrypoint)).items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    main(*sys.argv[1:])
