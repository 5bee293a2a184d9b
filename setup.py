"""Maps the top-level frontend/ into the package. The rest of the metadata is in pyproject.toml."""

from setuptools import find_packages, setup

PACKAGE = "tensorboard_plugin_tensorview"
FRONTEND = f"{PACKAGE}.frontend"

setup(
    packages=[*find_packages(include=[PACKAGE, f"{PACKAGE}.*"]), FRONTEND],
    package_dir={FRONTEND: "frontend"},
    package_data={PACKAGE: ["py.typed"], FRONTEND: ["**/*"]},
    exclude_package_data={FRONTEND: ["**/*.d.ts"]},
    include_package_data=False,
)
