"""The vendor's status codes as exceptions."""

REPEAT_INITIALIZE = 100002
OUT_OF_MEMORY = 200000, 207001, 207018

_NAMES = {
    100000: "INVALID_PARAM",
    100001: "UNINITIALIZE",
    100002: "REPEAT_INITIALIZE",
    100021: "OP_INPUT_NOT_MATCH",
    100022: "OP_OUTPUT_NOT_MATCH",
    100026: "UNSUPPORTED_DATA_TYPE",
    100027: "FORMAT_NOT_MATCH",
    100037: "REPEAT_FINALIZE",
    107000: "RT_PARAM_INVALID",
    107001: "RT_INVALID_DEVICEID",
    107002: "RT_CONTEXT_NULL",
    107003: "RT_STREAM_CONTEXT",
    107006: "RT_EVENT_TIMESTAMP_INVALID",
    107007: "RT_EVENT_TIMESTAMP_REVERSAL",
    107008: "RT_ADDR_UNALIGNED",
    200000: "BAD_ALLOC",
    200001: "API_NOT_SUPPORT",
    207000: "RT_FEATURE_NOT_SUPPORT",
    207001: "RT_MEMORY_ALLOCATION",
    207004: "RT_NO_DEVICE",
    207006: "RT_NO_PERMISSION",
    207007: "RT_NO_EVENT_RESOURCE",
    207008: "RT_NO_STREAM_RESOURCE",
    207018: "RT_DEVICE_OOM",
    500000: "INTERNAL_ERROR",
    507000: "RT_INTERNAL_ERROR",
    507014: "RT_AICORE_TIMEOUT",
    507015: "RT_AICORE_EXCEPTION",
    507033: "RT_DEV_SETUP_ERROR",
    507034: "RT_VECTOR_CORE_TIMEOUT",
    507035: "RT_VECTOR_CORE_EXCEPTION",
    507046: "RT_STREAM_SYNC_TIMEOUT",
    507899: "RT_DRV_INTERNAL_ERROR",
}


class AclError(RuntimeError):
    """A call to the vendor's libraries failed, or they or the device are missing.

    When device memory ran out, it is also a `MemoryError`.

    Attributes
    ----------
    message : str
        The runtime's own message, or what is missing and how to get it.
    call : str or None
        The vendor's function that failed.
    code : int or None
        The status that it returned.
    name : str or None
        The vendor's name for that status.
    """

    def __init__(self, message: str, call: str | None = None, code: int | None = None) -> None:
        super().__init__(message, call, code)
        self.message, self.call, self.code = message, call, code
        self.name = f"ACL_ERROR_{_NAMES[code]}" if code in _NAMES else None

    def __str__(self) -> str:
        if self.call is None:
            return self.message
        status = "" if self.code is None else f" with {self.code} ({self.name or 'unknown status'})"
        return f"{self.call} failed{status}" + (self.message and f": {self.message}")


class DeviceMemoryError(AclError, MemoryError):
    pass
