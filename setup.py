"""Builds the Python package's extension, where ebprof runs. The rest is in pyproject.toml."""

import runpy
from glob import glob

from setuptools import Extension, setup

native = Extension(
    "ebprof._native",
    sources=sorted(glob("sdk/python/native/*.c")),
    depends=sorted(glob("sdk/**/*.h", recursive=True)),
    include_dirs=["sdk/include"],
    extra_compile_args=["-O2", "-fvisibility=hidden", "-fno-plt"],
)
is_supported = runpy.run_path("sdk/python/ebprof/_platform.py")["IS_SUPPORTED"]

setup(
    ext_modules=[native] if is_supported else [],
    # Apart from what make puts in build/.
    options={"build": {"build_base": "build/setuptools"}},
)
