"""The source types. A type's module is imported only when a source of that type is used."""

import pkgutil

from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.base import Source

# `type` to `module:Class`. The config keys of each type are in `config/sections/source_types.py`.
SOURCE_CLASSES: dict[str, str] = {
    "demo": "pyscheduler.demo.source:DemoSource",
    "system": "pyscheduler.sources.host.system_source:SystemSource",
    "ssh": "pyscheduler.sources.host.ssh_source:SshSource",
    "airflow": "pyscheduler.sources.airflow.airflow_source:AirflowSource",
    "kubernetes": "pyscheduler.sources.kubernetes.kubernetes_source:KubernetesSource",
}


def load_source_class(config: SourceConfig) -> type[Source]:
    source_class: type[Source] = pkgutil.resolve_name(SOURCE_CLASSES[config.type])
    return source_class


def create_source(config: SourceConfig) -> Source:
    return load_source_class(config)(config)
