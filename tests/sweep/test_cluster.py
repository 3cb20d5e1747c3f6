"""Sweeps on a scheduler and workers that are processes of their own."""

import json

import pytest

from crucible_timer.asv_plugin.opening import open_project
from crucible_timer.errors import CrucibleError
from crucible_timer.sweep.cluster import open_cluster
from crucible_timer.sweep.sweeping import sweep
from tests.projects import Project, finish
from tests.sweep.clusters import CASES, SUITE, card, cards_of, wait_for


def test_a_killed_workers_cases_move_and_the_regression_is_marked(
    tmp_path, cluster, fake_driver, monkeypatch
):
    for name in ("OMP_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED"):
        monkeypatch.delenv(name, raising=False)
    project = Project(tmp_path / "project", SUITE, crucible={"samples": 3})
    commits = [project.commit(seconds) for seconds in (1e-3, 1e-3, 1e-3, 1.5e-3, 1.5e-3, 1.5e-3)]

    def on(index):
        return fake_driver | {"FAKE_CARDS": "AAB", "CUDA_VISIBLE_DEVICES": str(index)}

    victim = cluster.add_worker("victim", "--no-nanny", STALL_AT=commits[3], **on(0))
    cluster.add_worker("survivor", "--nthreads", "4", MKL_NUM_THREADS="1", **on(1))
    cluster.add_worker("other-model", "--no-nanny", **on(2))
    cluster.wait_for_workers(3)
    no_torch = {"PYTHONPATH": fake_driver["ASV_PYTHONPATH"]}
    arguments = "sweep", "ALL", "--scheduler", cluster.address
    client = project.start("crucible_timer", *arguments, environ=no_torch)
    try:
        wait_for((cluster.folder / "victim" / "stalled").exists, client)
    finally:
        victim.kill()
        output = finish(client)

    assert f"Cases moved from {card(0)} to {card(1)}: 2" in output
    assert "it is Fake B" in output
    assert [path.name for path in project.results_dir.iterdir() if path.is_dir()] == ["fake-a"]
    for index, commit in enumerate(commits):
        own = 1e-3 if index < 3 else 1.5e-3
        values = [project.cases(commit)[name].value for name in CASES]
        assert values == pytest.approx([own, 1e-3, 2 * own, 2e-3], rel=2e-3)
    # Coarse to fine: the victim had got through both ends, and stalled at the middle.
    cards = [cards_of(project, commit) for commit in commits]
    assert cards[5] == cards[0]
    assert sorted(cards[5]) == [card(0)] * 2 + [card(1)] * 2
    assert cards[5][0] == cards[5][1]  # a case and its baseline
    assert cards[3] == cards[1] == [card(1)] * 4

    project.crucible("report", "--output", tmp_path / "site")
    changes = json.loads((tmp_path / "site" / "changes.json").read_text())["changes"]
    slower = {(c["name"], c["before"], c["after"]) for c in changes if c["verdict"] == "slower"}
    assert slower == {(name, commits[2], commits[3]) for name in CASES[::2]}

    # What the nanny set is gone, and what the user set is kept.
    environ = json.loads((cluster.folder / "survivor" / "environ.json").read_text())
    assert not environ.keys() & {"OMP_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED"}
    assert environ["MKL_NUM_THREADS"] == "1"
    for name in ("victim", "survivor", "other-model"):
        wait_for(lambda name=name: not cluster.leftovers(name))


def test_a_sweep_ends_when_no_worker_can_measure(tmp_path, cluster):
    project = Project(tmp_path / "project", SUITE)
    project.commit(1e-3)
    options = {"scheduler": cluster.address, "config": project.root / "asv.conf.json"}
    with pytest.raises(CrucibleError, match=r"no worker has been ready for 0\.1 s"):
        sweep(open_project, "ALL", patience_s=0.1, **options)

    without_keys = cluster.address.replace("tcp:", "tls:")
    output = project.crucible("sweep", "ALL", "--scheduler", without_keys, status=2)
    assert "Dask's TLS settings" in output
    assert "Traceback" not in output

    record = tmp_path / "old" / "crucible_timer-0.0.1.dist-info" / "METADATA"
    record.parent.mkdir(parents=True)
    record.write_text("Name: crucible-timer\nVersion: 0.0.1\n")
    cluster.add_worker("old", "--no-nanny", PYTHONPATH=str(tmp_path / "old"))
    with pytest.raises(CrucibleError, match=r"its crucible-timer is 0\.0\.1; install"):
        sweep(open_project, "ALL", **options)


@pytest.mark.parametrize("address", ["", "udp://127.0.0.1:1", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_named(address):
    with pytest.raises(CrucibleError, match="cannot join a Dask scheduler at"):
        open_cluster(address).__enter__()


def test_a_shared_card_has_one_worker_and_a_killed_client_leaves_nothing(
    tmp_path, cluster, fake_driver
):
    project = Project(tmp_path / "project", SUITE)
    commit = project.commit(1e-3)
    for name in ("one", "two"):
        cluster.add_worker(name, "--no-nanny", FAKE_CARDS="A", STALL_AT=commit, **fake_driver)
    cluster.wait_for_workers(2)
    client = project.start("crucible_timer", "sweep", "ALL", "--scheduler", cluster.address)
    try:
        wait_for(lambda: list(cluster.folder.glob("*/stalled")), client)
    finally:
        client.kill()
    assert "stands by" in client.communicate()[0]
    assert len(list(cluster.folder.glob("*/stalled"))) == 1
    wait_for(lambda: not cluster.leftovers("one") + cluster.leftovers("two"))
