"""Nothing is deleted or overwritten that the project did not make, nor the last copy."""

import os
import shutil

import duckdb
import pytest
from markets import Desk
from servers import free_port, running, wait_until

from cyclecast.assets.listing import VALID_SETTINGS, Listing
from cyclecast.assets.storage.ownership import OWNER
from cyclecast.models.errors import UserError


def test_a_look_at_half_saved_settings_loses_no_dataset(desk):
    project = desk.dataset.project
    assert Listing(project).settings("cn")[0]
    project.config_file.write_text("")
    Listing(project)
    project.config_file.write_text("[datasets")
    assert Listing(project).names == ["cn"]
    project.config_file.write_text("")
    os.utime(project.config_file, (0, 0))  # long ago, and so on purpose
    Listing(project)
    assert not list((project.home / VALID_SETTINGS).iterdir())


def test_backups_of_the_mlflow_store_and_of_the_settings_stay(desk):
    home = desk.folder / ".cyclecast"
    (home / "mlflow.db").rename(home / "mlflow.db.old")
    (desk.folder / "cyclecast.toml.new").write_text("mine")
    assert desk.call("models").empty and not (home / "mlflow.db").exists()
    desk.set(keep_versions=5)
    desk.call("night")
    assert "no longer has" in desk.events("outdated").detail.item()
    assert (desk.folder / "cyclecast.toml.new").read_text() == "mine"
    (home / "mlflow.db.old").replace(home / "mlflow.db")
    assert desk.call("load").name == "ridge"


def test_the_snapshot_outlives_a_store_that_is_missing_or_older(desk):
    store, snapshot = (
        desk.folder / ".cyclecast" / f"{each}.duckdb" for each in ("cyclecast", "snapshot")
    )
    shutil.copy(store, desk.folder / "older")
    desk.drop(1)
    desk.call("night")
    issued, whole = len(desk.table("forecasts")), snapshot.read_bytes()
    store.unlink()
    with pytest.raises(UserError, match=r"copy snapshot\.duckdb"):
        desk.call("night")
    assert snapshot.read_bytes() == whole and not store.exists()
    shutil.copy(desk.folder / "older", store)
    desk.call("night")
    [kept] = store.parent.glob("snapshot-*")
    assert kept.name in desk.call("health").detail.item()
    with duckdb.connect(kept, read_only=True) as ahead:
        assert len(ahead.sql("FROM forecasts").df()) == issued


@pytest.mark.long
def test_projects_and_people_that_share_a_server(tmp_path, monkeypatch):
    import httpx

    port = free_port()
    site = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    with running("mlflow", "server", "--port", port, "--workers", 1, cwd=tmp_path):
        wait_until(lambda: httpx.get(f"{site}/health", trust_env=False))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", site)
        for name in ("ours", "theirs"):
            (tmp_path / name).mkdir()
        ours, theirs = (
            Desk(tmp_path / name).start(folds=0, keep_versions=1) for name in ("ours", "theirs")
        )
        ours.call("run")
        client = ours.dataset.registry.client
        assert not list(ours.dataset.project.home.glob("ml*"))
        run_id = ours.dataset.registry.version(1).run_id
        assert ours.dataset.tracking.page_of(run_id).startswith(site)

        # As release 0.1.0 left it, with a colleague's version beside ours.
        client.delete_registered_model_tag("cn", OWNER)
        client.delete_model_version_tag("cn", "1", OWNER)
        run = client.create_run(ours.dataset.tracking.experiment).info
        client.log_text(run.run_id, "weights", "model/mine.txt")
        foreign = client.create_model_version("cn", f"{run.artifact_uri}/model", run.run_id).version
        for command in ("run", "night", "models"):
            with pytest.raises(UserError, match="mlflow_name"):
                theirs.call(command)
        client.set_registered_model_alias("cn", "champion", foreign)
        ours.drop(1)
        ours.call("night")
        assert ours.call("forecast").model[0] == "ridge"
        assert int(foreign) not in set(ours.call("models").version)
        assert client.get_model_version("cn", foreign) and client.list_artifacts(
            run.run_id, "model"
        )
        assert client.get_run(run.run_id).info.status == "RUNNING"

        champion = ours.champion()
        assert client.list_artifacts(ours.dataset.registry.version(champion).run_id, "report")
        assert ours.call("predict").forecast.tolist() == ours.call("forecast").forecast.tolist()
        theirs.set(mlflow_name="cn-theirs")
        theirs.call("night")
        assert (theirs.champion(), ours.champion()) == (1, champion)
