"""Gives a new file the owner, group, mode and ACL of the file that it replaces, and never wider access."""

import errno
import os
from contextlib import suppress
from pathlib import Path

PRIVATE = 0o600
_ACLS = ("system.posix_acl_access", "system.nfs4_acl")
_NO_ACL = (errno.ENODATA, errno.ENOTSUP)


def copy_access(replaced: Path, descriptor: int) -> None:
    """If a step is not allowed, the file stays `PRIVATE` or gets a narrower mode than the old one."""
    with suppress(OSError):  # There is no earlier file, or the file system has no modes.
        status, acls = replaced.stat(), {name: _acl(replaced, name) for name in _ACLS}
        with suppress(OSError):
            os.fchown(descriptor, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        mode = status.st_mode & 0o777
        if os.fstat(descriptor).st_gid != status.st_gid:
            if acls[_ACLS[0]]:
                return
            # Members of either group may now fall in either class, so each gets what both had.
            shared = mode >> 3 & mode & 0o7
            mode = mode & 0o700 | shared << 3 | shared
        for name, acl in acls.items():
            if acl:
                os.setxattr(descriptor, name, acl)
            elif _acl(descriptor, name):  # It came from the folder's default ACL.
                os.removexattr(descriptor, name)
        if os.fstat(descriptor).st_mode & 0o777 != mode:  # A needless chmod can discard an NFSv4 ACL.
            os.fchmod(descriptor, mode)


def _acl(file: Path | int, name: str) -> bytes | None:
    if not hasattr(os, "getxattr"):  # Python has it on Linux only.
        return None
    try:
        return os.getxattr(file, name)
    except OSError as error:
        if error.errno not in _NO_ACL:
            raise
        return None
