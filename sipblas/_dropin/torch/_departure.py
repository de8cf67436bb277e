"""The one way in which the drop-in declines a call."""


class Departure(Exception):
    """The module's own code must run. The argument says why."""
