import os
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("seeded")

SURVEY = Path(__file__).parents[2] / "shared" / "data" / "gss_warm.csv"


@pytest.fixture(scope="session")
def survey():
    """The General Social Survey extract, which is not distributed with ordreg."""
    if not SURVEY.exists():
        pytest.skip("the survey file ../shared/data/gss_warm.csv is not distributed with ordreg")
    return pd.read_csv(SURVEY)


@pytest.fixture(autouse=True)
def figures_closed():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
