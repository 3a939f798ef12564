"""Drives whose power can be cut.

Each is a file system on a loop device. Shutting that down loses what the kernel holds, but keeps every direct write,
synced or not. So the drives' images lie in one more file system, whose page cache stands for the disks' write caches:
only a flush empties it. Shutting that one down cuts all drives at one instant.
"""

import ctypes
import fcntl
import mmap
import os
import signal
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from trial import Failure, run

# ext4 and XFS share the call and the flag.
IOC_SHUTDOWN, NO_LOG_FLUSH = 0x8004587D, 2
DRIVE_BYTES = 2 << 30
CANARY_BYTES = 4096


def make(file_system: str, image: Path, size: int) -> None:
    with image.open("wb") as file:
        file.truncate(size)
    run(f"mkfs.{file_system}", "-q", image)


def shut_down(mounts: list[Path]) -> None:
    # All are opened first, since XFS refuses that once its disk has failed.
    with ExitStack() as stack:
        descriptors = []
        for mount in mounts:
            # Were the mount missing, this would reach the file system around it.
            if not mount.is_mount():
                raise Failure(f"{mount} is not mounted")
            descriptors.append(os.open(mount, os.O_RDONLY | os.O_DIRECTORY))
            stack.callback(os.close, descriptors[-1])
        for descriptor in descriptors:
            fcntl.ioctl(descriptor, IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))


def halt(pid: int) -> None:
    """Thread by thread: a signal to the process stops none of them until the one that takes it gets a core."""
    libc = ctypes.CDLL(None)
    for thread in os.listdir(f"/proc/{pid}/task"):
        libc.tgkill(pid, int(thread), signal.SIGSTOP)


def write_canary(path: Path, text: str, flags: int = 0) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | flags)
    try:
        # Direct I/O needs aligned memory.
        with mmap.mmap(-1, CANARY_BYTES) as block:
            block.write(text.encode())
            os.write(descriptor, block)
    finally:
        os.close(descriptor)


def has_canary(path: Path, text: str) -> bool:
    return path.exists() and path.read_bytes().rstrip(b"\0") == text.encode()


class Power:
    def __init__(self, directory: Path, mounts: list[Path]) -> None:
        self.image, self.caches = directory / "disks.img", directory / "disks"
        self.images = {mount: self.caches / f"{mount.name}.img" for mount in mounts}
        self.mounted: list[Path] = []

    def mount(self, image: Path, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        run("mount", "-o", "loop", image, path)
        self.mounted.append(path)

    def unmount_all(self) -> None:
        while self.mounted:
            run("umount", self.mounted.pop())

    @contextmanager
    def formatted(self, file_system: str) -> Iterator[None]:
        try:
            # On XFS, syncing one image writes out no other's data.
            make("xfs", self.image, DRIVE_BYTES * (len(self.images) + 1))
            self.mount(self.image, self.caches)
            for mount, image in self.images.items():
                make(file_system, image, DRIVE_BYTES)
                self.mount(image, mount)
            yield
        finally:
            self.unmount_all()

    def cut(self) -> None:
        shut_down(self.mounted)

    def restore(self) -> None:
        self.unmount_all()
        self.mount(self.image, self.caches)
        for mount, image in self.images.items():
            self.mount(image, mount)

    def prove(self) -> None:
        """That a cut loses unsynced writes of both kinds on every drive, and keeps synced ones."""
        kinds = {"synced": os.O_DSYNC, "buffered": 0, "direct": os.O_DIRECT}
        canaries = {mount / kind: flags for mount in self.images for kind, flags in kinds.items()}
        for path in canaries:
            write_canary(path, "old")
        self.restore()
        for path, flags in canaries.items():
            write_canary(path, "new", flags)
        self.cut()
        self.restore()
        for path in canaries:
            if not has_canary(path, "new" if path.name == "synced" else "old"):
                raise Failure(f"the cut is not like a real one here: see the canary {path}")
            path.unlink()
