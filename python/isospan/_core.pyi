from ._dictionary._stubs import *  # noqa: F403

__version__: str

def cores() -> int: ...
