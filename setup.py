"""Omits the requirements that have no wheel for this platform, so that pip never compiles them.

Environment markers cannot do this, since they see neither musl nor the version of glibc or macOS.
The rest of the metadata is in setup.cfg.
"""

from packaging.requirements import Requirement
from packaging.tags import Tag, sys_tags
from setuptools import setup
from setuptools.config.setupcfg import read_configuration

# The platform tags of the published wheels. The library runs without either package.
WHEEL_PLATFORMS = {
    "llvmlite": {
        "macosx_12_0_arm64",
        "manylinux_2_27_aarch64",
        "manylinux_2_27_x86_64",
        "win_amd64",
    },
    "pygraphviz": {
        "macosx_11_0_arm64",
        "macosx_11_0_x86_64",
        "manylinux_2_28_aarch64",
        "manylinux_2_28_x86_64",
        "win_amd64",
    },
}


def has_wheel(package: str, tag: Tag) -> bool:
    # llvmlite is built for each CPython ABI; pygraphviz for abi3, which free-threaded builds lack.
    has_abi = tag.abi.startswith("cp3") if package == "llvmlite" else tag.abi == "abi3"
    return has_abi and tag.platform in WHEEL_PLATFORMS[package]


def choose_platform_tag(supported_tags: list[Tag]) -> str:
    """Return the platform tag of our own wheel, whose requirements do not hold on every platform.

    It is the most restrictive tag among the required wheels, so that an installer rejects a wheel
    built on glibc when it runs on musl. A plain `linux_*` tag would be accepted by both.
    """
    required = [tag for tag in supported_tags if any(has_wheel(p, tag) for p in WHEEL_PLATFORMS)]
    specific = [tag for tag in supported_tags if not tag.platform.startswith("linux_")]
    platforms = [tag.platform for tag in supported_tags]
    return min(required or specific, key=lambda tag: platforms.index(tag.platform)).platform


supported_tags = list(sys_tags())
omitted = {p for p in WHEEL_PLATFORMS if not any(has_wheel(p, tag) for tag in supported_tags)}
requirements = read_configuration("setup.cfg")["options"]["install_requires"]
setup(
    install_requires=[line for line in requirements if Requirement(line).name not in omitted],
    options={"bdist_wheel": {"plat_name": choose_platform_tag(supported_tags)}},
)
