"""What pyproject.toml cannot say."""

import sys

from setuptools import Distribution, setup

if sys.version_info >= (3, 15):
    sys.exit("hpcgnn needs Python 3.14, because Ray has no build for 3.15. Try `make install`.")


class WithDataWhenEditable(Distribution):
    """An editable install asks for this name, and would otherwise leave out hpcgnn-pyg.pth."""

    has_data = Distribution.has_data_files


setup(distclass=WithDataWhenEditable)
