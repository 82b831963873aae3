"""The memory check inside containers, on stand-ins for Linux's control-group files."""

import numpy as np
import psutil
import pytest
import torch

from skdcr import IDCRNClustering
from skdcr._backend import containers
from skdcr._backend.memory import require_memory
from skdcr._backend.random import Random
from skdcr._backend.sparse import Sparse
from skdcr._graphs.sketch import compute_sketched_embeddings
from skdcr._graphs.spectral import compute_graph_spectrum


@pytest.fixture
def groups(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(containers, "MOUNT", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def make_cgroup_v2_files(directory, limit, use=0):
    stat = "anon 5\nactive_file 30\ninactive_file 20"
    files = {"memory.max": limit, "memory.current": use, "memory.stat": stat}
    return {f"{directory}/{name}": text for name, text in files.items()}


def test_the_tightest_group_counts_and_cached_files_do_not(groups):
    groups(
        {"cgroup": "0::/pod/app"}
        | make_cgroup_v2_files("pod/app", "max")
        | make_cgroup_v2_files("pod", 1000, 400)
    )
    assert containers.get_available_memory() == 650
    groups(make_cgroup_v2_files("pod/app", 500, 400))
    assert containers.get_available_memory() == 150


def test_version_1_in_a_container_that_sees_only_its_own_group(groups):
    groups(
        {
            "cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/",
            "memory/memory.limit_in_bytes": 1000,
            "memory/memory.usage_in_bytes": 700,
            "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 200",
        }
    )
    assert containers.get_available_memory() == 500


def test_a_throttling_limit_counts(groups):
    groups({"cgroup": "0::/", "memory.high": 600} | make_cgroup_v2_files(".", "max", 400))
    assert containers.get_available_memory() == 250


def test_version_1_with_controllers_mounted_together_and_a_hidden_ancestor(groups):
    groups(
        {
            "cgroup": "4:cpu,memory:/docker/a",
            "cpu,memory/memory.limit_in_bytes": 2**63 - 4096,
            "cpu,memory/memory.usage_in_bytes": 700,
            "cpu,memory/memory.stat": "hierarchical_memory_limit 900",
        }
    )
    assert containers.get_available_memory() == 200


def test_the_user_can_override_the_check(groups, monkeypatch):
    groups({"cgroup": "0::/"} | make_cgroup_v2_files(".", 10**8))
    with pytest.raises(MemoryError, match="set SKDCR_AVAILABLE_MEMORY=inf"):
        require_memory(10**9, torch.device("cpu"), "Work", "")
    monkeypatch.setenv("SKDCR_AVAILABLE_MEMORY", "2e9")
    require_memory(10**9, torch.device("cpu"), "Work", "")
    monkeypatch.setenv("SKDCR_AVAILABLE_MEMORY", "8 GB")
    with pytest.raises(ValueError, match="number of bytes"):
        containers.get_available_memory()


def test_without_groups_the_machine_counts(groups):
    assert containers.get_available_memory() == pytest.approx(
        psutil.virtual_memory().available, rel=0.2
    )


def test_work_beyond_the_limit_is_refused(groups):
    groups({"cgroup": "0::/"} | make_cgroup_v2_files(".", 10**8))
    with pytest.raises(MemoryError, match=r"0\.1 GB is available"):
        IDCRNClustering(4, device="cpu").fit(np.broadcast_to(np.float32(1), (10**6, 8)))
    graph, random = Sparse.from_diagonal(torch.ones(10**5)), Random(0, torch.device("cpu"))
    for embed in (
        lambda: compute_graph_spectrum(graph, 60, 0, random),
        lambda: compute_sketched_embeddings(graph, random),
    ):
        with pytest.raises(MemoryError, match="Embedding a graph"):
            embed()
