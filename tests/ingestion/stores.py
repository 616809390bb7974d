"""Projects that start with an empty store, because creating one takes a third of a small test."""

import shutil

import pytest

from cyclecast.assets.project import Project


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    database = Project.at(tmp_path_factory.mktemp("empty")).database
    with database.closed():
        return database.path


@pytest.fixture
def project(project, empty_store):
    shutil.copy(empty_store, project.database.path)
    return project
