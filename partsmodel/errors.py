"""The error that a user's own mistake raises."""


class InputError(ValueError):
    """A file or an argument cannot be used. The message names it and says why."""
