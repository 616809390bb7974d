"""Lists the packages, which setuptools cannot discover in folders installed under other names."""

from setuptools import find_packages, setup

FOLDERS = {"cyclecast": "pipeline", "cyclecast.assets": "assets", "cyclecast.models": "models"}

inner = [f"{name}.{each}" for name, folder in FOLDERS.items() for each in find_packages(folder)]
setup(packages=[*FOLDERS, *inner])
