"""Load YAML config files into a `Config`."""

__all__ = ["ConfigError", "build_json_schema", "load_config"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyscheduler.config.errors import ConfigError
    from pyscheduler.config.loader import build_json_schema, load_config
else:

    def __getattr__(name: str) -> object:
        """Import the loader on first use: `pysched exec` needs only `lookup`."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from pyscheduler.config import loader

        return getattr(loader, name)
