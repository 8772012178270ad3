"""The sandbox's process and kernel layers, which a worker puts on itself before any user's code runs."""

import ctypes
import errno
import os
import resource
import signal
import struct
import sys
import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_READ_FILE, _READ_DIR = 1 << 2, 1 << 3
_FILE_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}  # 16 from version 5 on.
_CLONE_THREAD = 0x10000

# Enough to compute, import a module and use the pipes. Any other system call fails.
_ALLOWED = """
    read readv pread64 write writev lseek close open openat getdents64 getcwd readlink readlinkat access faccessat
    faccessat2 stat lstat fstat newfstatat statx mmap munmap mremap mprotect madvise brk futex membarrier rseq
    set_robust_list sched_yield sched_getaffinity getrandom clock_gettime clock_getres clock_nanosleep nanosleep
    gettimeofday time getpid gettid getuid geteuid getgid getegid getrusage sysinfo uname rt_sigaction rt_sigprocmask
    rt_sigreturn sigaltstack restart_syscall exit exit_group
""".split()  # noqa: SIM905


def end_with_parent(parent: int) -> None:
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def lock_down(memory: int, private: list[Path]) -> dict[str, str | None]:
    """Returns each layer, with None if it is active and else the reason why not.

    No folder on `sys.path` is left readable if it holds one of the `private` ones.
    """
    layers: dict[str, str | None] = {"memory limit": None}
    try:
        _limit(memory)
    except (OSError, ValueError) as error:
        layers["memory limit"] = f"the system refused it ({error})"
    if sys.platform != "linux":
        return layers | dict.fromkeys(("seccomp", "Landlock"), "it needs Linux")
    return layers | _confine(private)


def _limit(memory: int) -> None:
    for limit, most in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, 2**20):
        _lower(limit, most)
    with suppress(FileNotFoundError):
        # The limit is on address space, of which the libraries reserve much that they never use.
        reserved, resident = map(int, Path("/proc/self/statm").read_text().split()[:2])
        memory += (reserved - resident) * resource.getpagesize()
    _lower(resource.RLIMIT_AS, memory)


def _lower(limit: int, most: int) -> None:
    ceiling = resource.getrlimit(limit)[1]
    most = most if ceiling == resource.RLIM_INFINITY else min(most, ceiling)
    resource.setrlimit(limit, (most, most))


def _confine(private: list[Path]) -> dict[str, str | None]:
    layers: dict[str, str | None] = {"seccomp": None, "Landlock": None}
    libc = ctypes.CDLL(None, use_errno=True)
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # Finding libseccomp runs a program, so the filter is built before Landlock and loaded after it.
    try:
        load_filter = _system_call_filter()
    except (OSError, RuntimeError, ImportError) as error:
        load_filter, layers["seccomp"] = None, f"install libseccomp ({error})"
    try:
        _landlock(libc, private)
    except OSError as error:
        layers["Landlock"] = f"it needs Linux 5.13 or later, with Landlock on ({error.strerror})"
    if load_filter:
        try:
            load_filter()
        except OSError as error:
            layers["seccomp"] = f"the kernel refused the filter ({error.strerror})"
    return layers


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _system_call_filter() -> Callable[[], None]:
    import fcntl
    import termios

    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    rules.set_attr(seccomp.Attr.CTL_TSYNC, 1)
    for name in _ALLOWED:
        with suppress(OSError):  # Not every architecture has every call.
            rules.add_rule(seccomp.ALLOW, name)
    for command in fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL:
        rules.add_rule(seccomp.ALLOW, "fcntl", seccomp.Arg(1, seccomp.EQ, command))
    rules.add_rule(seccomp.ALLOW, "ioctl", seccomp.Arg(1, seccomp.EQ, termios.FIOCLEX))
    rules.add_rule(seccomp.ALLOW, "tgkill", seccomp.Arg(0, seccomp.EQ, os.getpid()))
    # Threads, but no processes. A filter cannot see clone3's flags, and libc falls back on clone.
    rules.add_rule(seccomp.ALLOW, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD))
    with suppress(OSError):
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    return rules.load  # type: ignore[no-any-return]


def _landlock(libc: ctypes.CDLL, private: list[Path]) -> None:
    def call(*arguments: int | bytes | None) -> int:
        result: int = libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    handled = (1 << _FILE_RIGHTS_BY_ABI.get(call(_CREATE_RULESET, None, 0, 1), 16)) - 1
    ruleset = call(_CREATE_RULESET, struct.pack("Q", handled), 8, 0)
    modules = [path for path in sys.path if not any(folder.is_relative_to(path) for folder in private)]
    libraries = [f"{sys.base_prefix}/lib", "/usr/lib", "/usr/lib64", "/lib", "/lib64"]
    for path in filter(os.path.isdir, [*modules, *libraries, *zoneinfo.TZPATH]):
        folder = os.open(path, os.O_PATH)
        call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", _READ_FILE | _READ_DIR, folder), 0)
        os.close(folder)
    call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
