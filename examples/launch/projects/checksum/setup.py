from setuptools import Extension, setup

setup(name="example-checksum", version="1.0", py_modules=[], ext_modules=[Extension("checksum", ["checksum.c"])])
