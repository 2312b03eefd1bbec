"""The kernel's event counters, through perf_event_open."""

import ctypes
import errno
import os
import struct
import sys

SOFTWARE, RAW = 1, 4
_SYSCALL_NUMBERS = {"aarch64": 241, "x86_64": 298}
# The first version of perf_event_attr: type, size, config, period, sample type, read format, flags.
_ATTRIBUTES = struct.Struct("IIQQQQQ16x")
_WITH_TIMES = 0b11
_INHERIT, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 1, 1 << 5, 1 << 6
_CLOSE_ON_EXEC = 8
_READING = struct.Struct("QQQ")


class EventCounter:
    """Counts in user space, which needs the fewest rights, for this thread and those that it starts later."""

    def __init__(self, kind: int, event: int) -> None:
        number = _SYSCALL_NUMBERS.get(os.uname().machine) if sys.platform == "linux" else None
        if number is None or sys.maxsize < 2**32:
            raise OSError(errno.ENOSYS, "they need 64-bit Linux")
        flags = _INHERIT | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
        attributes = _ATTRIBUTES.pack(kind, _ATTRIBUTES.size, event, 0, 0, _WITH_TIMES, flags)
        this_thread, any_core, no_group = (ctypes.c_long(value) for value in (0, -1, -1))
        self._file = ctypes.CDLL(None, use_errno=True).syscall(
            ctypes.c_long(number), attributes, this_thread, any_core, no_group, ctypes.c_long(_CLOSE_ON_EXEC)
        )
        if self._file < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._last = (0, 0, 0)

    def take(self) -> float | None:
        """Events since the last call; None if other programs held every counter throughout."""
        last, now = self._last, _READING.unpack(os.read(self._file, _READING.size))
        self._last = now
        events, enabled_ns, running_ns = now[0] - last[0], now[1] - last[1], now[2] - last[2]
        return events * enabled_ns / running_ns if running_ns else None

    def close(self) -> None:
        os.close(self._file)
