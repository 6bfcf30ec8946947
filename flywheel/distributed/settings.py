"""The [dask] section of flywheel.toml."""

from flywheel.section import Section


class DaskSettings(Section):
    """A Dask cluster for scrubbing, embedding and replay."""
